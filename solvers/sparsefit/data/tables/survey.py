"""One pass over a table to learn all that encoding it needs: the rows kept, the levels and the means."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from functools import partial

import numpy as np

from sparsefit.arrays import Floats, Mask
from sparsefit.data.cells import only_mark
from sparsefit.data.messages import quoted
from sparsefit.data.row_values import RowValues, read_row_file
from sparsefit.data.tables.decimal_marks import settle_marks
from sparsefit.data.tables.factors import LevelCounter
from sparsefit.data.tables.missing import Means, MissingCounts
from sparsefit.data.tables.roles import Roles
from sparsefit.data.tables.table import BLOCK_SIZE, Block, Table, Vocabulary, all_finite, place_of_row
from sparsefit.data.tables.totals import refuse_totals
from sparsefit.data.vectors import Vector
from sparsefit.dataset import LABEL_INPUTS, InputOptions
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError
from sparsefit.options import flag
from sparsefit.records import record

# Each row's response and the like stay in memory even when the matrix does not, in a few copies.
_BYTES_PER_ROW_VALUE = 32


@record
class _RowColumn:
    """The response or one of `ROW_INPUTS`: gathered from `names` in the table, or read from a `file`."""

    names: list[str]
    file: Vector | None
    vocabulary: Vocabulary | None
    parts: list[Floats] = field(default_factory=list)

    def vector(self, tables: Sequence[Table], rows: int) -> Vector:
        source = tables[0].source
        if self.file:
            file = self.file.upright(rows)
            file.require_rows(rows, source.name)
            return file
        values = np.concatenate(self.parts)
        levels = list(self.vocabulary.codes) if self.vocabulary else None
        origin = f"{source.name}, column {quoted(self.names[0])}"
        locate = partial(place_of_row, tables)
        return Vector(origin, values[:, 0] if len(self.names) == 1 else values, self.names, levels, locate)


def _without_default_header(file: Vector, tables: Sequence[Table]) -> Vector:
    """Drop a first row of 0, 1, ..., the names that pandas gives, if the file is one row too long."""
    first = np.ravel(file.values[0])
    counting = np.array_equal(first, np.arange(len(first))) and (file.levels or ["0"])[0] == "0"
    if file.names or not counting:
        return file
    rows = sum(block.rows for table in tables for block in table.blocks([], [], BLOCK_SIZE))
    return file.select(slice(1, None)) if rows and len(file.values) == rows + 1 else file


class Survey:
    """Feed it every block of `numbers` and `texts`, in order. The features come first in both."""

    def __init__(
        self, tables: Sequence[Table], roles: Roles, options: InputOptions, features: Sequence[str]
    ) -> None:
        first = tables[0]
        self.source, self.rule, self.features = first.source, options.missing, list(features)
        self.factors = [LevelCounter(first, name, name in roles.categorical) for name in roles.factors]
        self.numbers, self.texts = list(features), list(roles.factors)
        self.tables = tables
        self.row_columns: dict[str, _RowColumn] = {}
        paths = {"response": options.response, **options.row_inputs}
        columns = {"response": roles.targets} | {option: [name] for option, name in roles.row_inputs.items()}
        labelled = {*LABEL_INPUTS, *(["response"] if options.labels else [])}
        for option in paths:
            (self.texts if option in labelled else self.numbers).extend(columns.get(option, ()))
        self.decimal_marks = settle_marks(tables, self.numbers, {})
        decimal = options.decimal or only_mark(self.decimal_marks)
        for option, path in paths.items():
            labels = option in labelled
            if names := columns.get(option):
                self.row_columns[option] = _RowColumn(names, None, Vocabulary() if labels else None)
            elif option in roles.given or path is not None:
                chosen = options.target if option == "response" else ()
                file = roles.given.get(option) or read_row_file(
                    path or "", flag(option), self.source, labels, decimal, chosen
                )
                if options.header:
                    file = _without_default_header(file, tables)
                count = file.upright().values[0].size
                self.row_columns[option] = _RowColumn([file.origin] * count, file, None)
        self.missing = MissingCounts()
        self.means = Means(features) if self.rule == "mean" else None
        self.kept: list[Mask] = []
        self.rows = 0
        self._room = default_memory_limit()

    def require_room(self, rows: int) -> None:
        size = rows * _BYTES_PER_ROW_VALUE * sum(len(column.names) for column in self.row_columns.values())
        if size > self._room:
            raise InputError(
                f"{self.source.name}: has {rows} rows or more, too many for their responses to fit in memory."
            )

    def add(self, block: Block) -> Mask:
        """Take account of a block, and return which of its rows are kept."""
        self.require_room(self.rows + block.rows)
        features = block.numbers[:, : len(self.features)]
        values = self._row_values(block)
        codes = [
            factor.vocabulary.encode(words) for factor, words in zip(self.factors, block.texts, strict=False)
        ]
        # A row with no response, event, stratum, weight, fold or offset cannot be filled in.
        unusable = np.hstack([np.isnan(part) for part in values.values()])
        kept = np.ones(block.rows, bool)
        if unusable.any() or not all_finite(block.numbers) or any(part.min() < 0 for part in codes):
            block.refuse_infinity(self.numbers)
            missing = np.column_stack([np.isnan(features), *(part < 0 for part in codes), unusable])
            names = [*self.features, *(factor.name for factor in self.factors)]
            names += [name for column in self.row_columns.values() for name in column.names]
            self.missing.add(missing, names, block.origin)
            kept = ~np.asarray((unusable if self.rule == "mean" else missing).any(axis=1))
        weights = values["row_weights"][:, 0] if "row_weights" in values else np.ones(block.rows)
        if (weights < 0).any():
            place = block.origin.place(int((weights < 0).argmax()))
            raise InputError(f"{place}: its row weight is negative. Weights must be 0 or more.")
        for factor, part in zip(self.factors, codes, strict=True):
            factor.add(part, kept)
        if self.means:
            self.means.add(features[kept], weights[kept])
        self.kept.append(kept)
        self.rows += block.rows
        return kept

    def _row_values(self, block: Block) -> dict[str, Floats]:
        values = {}
        next_number, next_text = len(self.features), len(self.factors)
        for option, column in self.row_columns.items():
            count = len(column.names)
            if column.file:
                # A file that is too short is reported at the end, when the number of rows is known.
                part = np.zeros((block.rows, count), column.file.values.dtype)
                known = column.file.upright().values[self.rows : self.rows + block.rows].reshape(-1, count)
                part[: len(known)] = known
            elif column.vocabulary:
                part = column.vocabulary.encode_floats(block.texts[next_text])[:, None]
                next_text += 1
            else:
                part = block.numbers[:, next_number : next_number + count].copy()
                next_number += count
            column.parts.append(part)
            values[option] = part
        return values

    def finish(self) -> tuple[RowValues, Mask]:
        """Raise if the table cannot be fitted. Otherwise return its row values and the rows that are kept."""
        if not self.rows:
            raise InputError(f"{self.source.name}: has no rows of data. Check the step that wrote it.")
        vectors = {
            option: column.vector(self.tables, self.rows) for option, column in self.row_columns.items()
        }
        if vectors["response"].levels is None and not np.iscomplexobj(vectors["response"].values):
            refuse_totals(self.tables, self.features, vectors["response"].values.reshape(self.rows, -1)[:, 0])
        for factor in self.factors:
            factor.check()
        kept = np.concatenate(self.kept)
        for name, count in self.missing.by_column.items():
            if count == self.rows:
                raise InputError(
                    f"{self.source.name}, column {quoted(name)}: has no values. Fill it in, or --drop it."
                )
        if self.rule == "error" and not kept.all():
            raise self.missing.error(int((~kept).sum()), self.rows)
        if not kept.any():
            raise InputError(
                f"{self.source.name}: every row has a missing value ({self.missing.summary()}). "
                "--drop the worst columns, or use --missing mean."
            )
        return RowValues(vectors.pop("response"), vectors), kept
