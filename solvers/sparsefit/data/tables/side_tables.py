"""A small table, read whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.data.cells import clean_name
from sparsefit.data.messages import listed
from sparsefit.data.source import Source
from sparsefit.data.tables.decimal_marks import settle_side_mark
from sparsefit.data.tables.header import starts_with_lone_zero
from sparsefit.data.tables.opening import data_columns, find_kinds, open_table
from sparsefit.data.tables.table import BLOCK_SIZE, Block, NotNumbers, Vocabulary, place_of_row
from sparsefit.data.tables.text_table import TextTable
from sparsefit.data.vectors import Vector
from sparsefit.dataset import InputOptions
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError

_KEY_NAMES = ("feature", "column", "name", "group")
_USUAL_NAMES = ("y", "coefficient", "weight", "fold", "label")


@contextmanager
def _without_roles() -> Iterator[None]:
    """--categorical and --drop are for the data's columns, and are no remedy here."""
    try:
        yield
    except NotNumbers as error:
        raise InputError(error.without_roles) from None


class SideTable:
    def __init__(
        self,
        source: Source,
        kind: str,
        expected: Sequence[str] = (),
        header: bool | None = None,
        dialect: InputOptions | None = None,
    ) -> None:
        self.source = source
        self.table = open_table(
            source, kind, dialect or InputOptions(header=header), expected or _USUAL_NAMES
        )
        self.named = self.table.columns.named
        self.columns = data_columns([self.table])
        if not self.columns:
            raise InputError(f"{source.name}: has no values. Check the step that wrote it.")

    def narrow(self, value_names: Sequence[str]) -> None:
        """Keep only the keys and the values, in that order, if the header names both."""
        if self.named:
            keys, values = (
                [*filter(None, map(self.table.columns.match, names))] for names in (_KEY_NAMES, value_names)
            )
            values = [name for name in values if name not in keys[:1]]
            if keys and values:
                self.columns = [keys[0], values[0]]

    @_without_roles()
    def key_column(self) -> str | None:
        """Return the column that names each value of the last one, or None if the values stand alone."""
        if len(self.columns) > 2:
            texts, _ = find_kinds([self.table], self.columns)
            if texts or self.named:
                raise InputError(
                    f"{self.source.name}: has the columns {listed(self.columns)}. It must have one or two."
                )
        if len(self.columns) != 1:
            return self.columns[0] if len(self.columns) == 2 else None
        # Row labels are keys if they are names, and are ignored if they only count the rows.
        indexes = self.table.columns.indexes[:1]
        return next(iter(find_kinds([self.table], indexes)[0]), None)

    def texts(self, name: str, required: bool = False) -> list[str]:
        cells: list[str] = []
        for block in self._blocks([], [name]):
            found = [clean_name(cell) for cell in block.texts[0].cells()]
            if required and "" in found:
                raise InputError(f"{block.origin.place(found.index(''))}: the label is missing. Fill it in.")
            cells += found
        return cells

    def first_row(self) -> list[str]:
        block = next(self.table.blocks([], self.columns, BLOCK_SIZE), None)
        return [words.cells()[0] for words in block.texts] if block else []

    def may_have_default_header(self) -> bool:
        """Whether its one column starts with the 0 that pandas heads it with, above no whole number."""
        if not isinstance(self.table, TextTable) or len(self.table.columns.names) > 1:
            return False
        records = self.table.first_records()
        return len(records) > 1 and starts_with_lone_zero(records)

    def vector(self, labels: bool = False, chosen: Sequence[str] = (), decimal: str | None = None) -> Vector:
        names = self.table.columns.find_all(chosen, "--target") or self.columns
        shown = names if self.named else None
        if labels and len(names) == 1:
            vocabulary = Vocabulary()
            codes = [vocabulary.encode_floats(block.texts[0]) for block in self._blocks([], names)]
            return Vector(self.source.name, np.concatenate(codes), shown, list(vocabulary.codes))
        settle_side_mark(self.table, names, decimal)
        values = np.concatenate([block.numbers for block in self._blocks(names, [])])
        if values.shape[1] == 2 and len(values) > 1 and not self.named and self._could_be_decimals(values):
            raise InputError(
                f"{self.source.name}: could be two columns, or one with decimal commas. Add a header line."
            )
        locate = partial(place_of_row, [self.table])
        return Vector(self.source.name, values[:, 0] if len(names) == 1 else values, shown, locate=locate)

    def _could_be_decimals(self, pairs: Floats) -> bool:
        whole = (pairs == np.floor(pairs)).all() and (pairs[:, 1] >= 0).all()
        return bool(whole) and isinstance(self.table, TextTable) and self.table.delimiter == ","

    @_without_roles()
    def _blocks(self, numbers: Sequence[str], texts: Sequence[str]) -> list[Block]:
        limit, row_size = default_memory_limit(), 32 * (len(numbers) + len(texts))
        self.source.require_room(row_size * (self.table.declared_rows or 0), limit)
        blocks = []
        rows = 0
        for block in self.table.blocks(numbers, texts, BLOCK_SIZE):
            blocks.append(block)
            rows += block.rows
            self.source.require_room(row_size * rows, limit)
        if not blocks:
            raise InputError(f"{self.source.name}: has no rows. Check the step that wrote it.")
        return blocks
