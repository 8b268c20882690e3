"""A table on a sheet of a workbook. Its titles, header and text are judged as those of a text file are."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Mask
from sparsefit.data.cells import EITHER_MARK, NumberStyle
from sparsefit.data.messages import counted, quoted
from sparsefit.data.source import Source
from sparsefit.data.tables.header import find_heading
from sparsefit.data.tables.records import Record
from sparsefit.data.tables.sheet import Flaw, read_sheet
from sparsefit.data.tables.table import Block, Columns, NotNumbers, Table, Words, cell_place
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError
from sparsefit.records import record

_SAMPLE_CELLS = 5000
_COMMA = NumberStyle(",", certain=True)
_NUMBERS = {float, int}
_TIMES = {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}


@record
class _SheetRows:
    """Rows of cells, and the number that the sheet shows beside each."""

    name: str
    numbers: Any
    values: Any

    def place(self, row: int) -> str:
        return f"{self.name}, row {self.numbers[row]}"

    def cells(self, row: int) -> list[str]:
        return list(map(_text, self.values[row]))

    def select(self, rows: Any) -> _SheetRows:
        return _SheetRows(self.name, self.numbers[rows], self.values[rows])


class WorkbookTable(Table):
    declared_rows: int

    def __init__(self, source: Source, options: InputOptions, expected: Collection[str]) -> None:
        sheet = read_sheet(source, options.sheet)
        self.source, name = sheet.source, sheet.source.name
        self.margin = _margin(sheet.is_filled)
        kept = np.flatnonzero(sheet.is_filled[:, self.margin :].any(axis=1))
        kept = kept[kept >= (options.skip_rows or 0)]
        rows = _SheetRows(name, kept + 1, sheet.values[kept, self.margin :])
        if not len(rows.numbers):
            raise InputError(f"{name}: has no rows. Check --sheet and --skip-rows.")
        sample = enumerate(rows.numbers[: max(_SAMPLE_CELLS // rows.values.shape[1], 20)].tolist())
        records = [Record(number, number, rows.cells(row)) for row, number in sample]
        heading = find_heading(name, records, options, expected)
        if heading.titles:
            self.notes = [f"{name}: skipped {counted(heading.titles, 'row')} above the table."]
        self.rows = rows.select(rows.numbers > heading.skip)
        self._header_rows = [heading.skip] * bool(heading.names)
        self.declared_rows = len(self.rows.numbers)
        written = heading.names or [""] * rows.values.shape[1]
        self.columns = Columns(self.source, written, bool(heading.names))
        self.style = NumberStyle(options.decimal, certain=True) if options.decimal else EITHER_MARK
        self.numeric: set[str] = set()
        for column in self.columns.names:
            types = set(map(type, self._cells(column)))
            if types <= _NUMBERS:
                self.numeric.add(column)
            elif types & _TIMES and not types & _NUMBERS:
                self.columns.unmeasured[column] = "dates or times"
        top = rows.numbers[heading.titles]
        self.flaws = [flaw for flaw in sheet.flaws if flaw.rows[-1] >= top]
        if heading.names:
            self._refuse_flaws([flaw for flaw in self.flaws if top in flaw.rows], self.columns.names)

    def row_lines(self) -> list[int]:
        return [*self._header_rows, *self.rows.numbers.tolist()]

    def blocks(self, numbers: Sequence[str], texts: Sequence[str], size: int) -> Iterator[Block]:
        self.columns.refuse_unmeasured(numbers)
        self._refuse_flaws(self.flaws, [*numbers, *texts])
        values = np.empty((self.declared_rows, len(numbers)))
        for place, name in enumerate(numbers):
            values[:, place] = self._numbers(name)
        step = max(1, size // (8 * max(1, len(numbers) + len(texts))))
        for top in range(0, self.declared_rows, step):
            rows = slice(top, top + step)
            words = [self._words(self._cells(name)[rows]) for name in texts]
            yield Block(values[rows], words, self.rows.select(rows))

    def _cells(self, name: str) -> Any:
        return self.rows.values[:, self.columns.positions[name]]

    def _words(self, cells: Any) -> Words:
        distinct: dict[str, int] = {}
        codes = [distinct.setdefault(_text(cell, self.style.decimal[0]), len(distinct)) for cell in cells]
        return Words(np.array(codes, np.int64), list(distinct))

    def _numbers(self, name: str) -> Floats:
        """Only numbers that are stored as text have a decimal mark."""
        cells = self._cells(name)
        if name in self.numeric:
            return cells.astype(np.float64)
        is_text = np.array([type(cell) not in _NUMBERS for cell in cells], bool)
        words, place = self._words(cells[is_text]), partial(cell_place, self.rows.select(is_text), name=name)
        values = np.where(is_text, 0.0, cells).astype(np.float64)
        marked = [word.strip() for word in words.distinct if re.search(r"[.,]\d", word)]
        if self.style is EITHER_MARK and marked and None not in map(_COMMA.parse, marked):
            row = words.cells().index(marked[0])
            raise NotNumbers.of(
                f"{place(row)}: the mark in the text {quoted(marked[0])} could be for "
                "decimals or for thousands. Name the decimal mark with --decimal",
                ", or use --categorical",
            )
        values[is_text] = words.numbers(NumberStyle(self.style.decimal[0], certain=True), place)
        return values

    def _refuse_flaws(self, flaws: Sequence[Flaw], names: Sequence[str]) -> None:
        used = {self.margin + self.columns.positions[name]: name for name in names}
        for flaw in flaws:
            for place in filter(used.__contains__, flaw.columns):
                raise InputError(
                    f"{self.source.name}, row {flaw.rows[0]}, column {quoted(used[place])}: {flaw.problem}."
                )


def _margin(is_filled: Mask) -> int:
    """Count the columns to the left of the table. They hold only titles and notes, alone in their rows."""
    in_table = is_filled[is_filled.sum(axis=1) > 1]
    return int((in_table if len(in_table) > 1 else is_filled).any(axis=0).argmax())


def _text(cell: Any, decimal: str = ".") -> str:
    """Return what a CSV file would hold. An error cell gives its code, such as #N/A."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(getattr(cell, "value", cell))
