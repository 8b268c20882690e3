"""Split delimited text into numbered records, slowly: to find a layout, repair one, or word an error."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from itertools import islice

from sparsefit.data.cells import EITHER_MARK
from sparsefit.data.messages import counted
from sparsefit.data.tables.table import Columns
from sparsefit.data.text import Chunk
from sparsefit.errors import InputError
from sparsefit.records import record

csv.field_size_limit(2**31 - 1)


@record
class Record:
    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """The number of cells, not counting blank ones at the end."""
        count = len(self.cells)
        while count and not self.cells[count - 1].strip():
            count -= 1
        return count

    def fitted(self, columns: Columns) -> list[str]:
        """Return a cell for each column. A row may differ from the header only by trailing separators."""
        width, lacking = len(columns.names), columns.names[len(self.cells) :]
        if self.filled > width or (lacking and not (columns.named and columns.unnamed.issuperset(lacking))):
            raise InputError(
                f"{columns.source.name}, line {self.line}: has {counted(len(self.cells), 'cell')}, but the "
                f"table has {counted(width, 'column')}. Correct or delete the line, or set --delimiter."
            )
        return self.cells[:width] + [""] * len(lacking)


@record
class Records:
    """The rows of a chunk that are not blank. A space as the delimiter stands for any run of blanks."""

    name: str
    chunk: Chunk
    delimiter: str

    def __iter__(self) -> Iterator[Record]:
        # The empty string after the last line feed makes a last, empty record, unless a quote is open.
        lines = self.chunk.data.decode().split("\n")
        if self.delimiter == " ":
            lines = [line.replace("\t", " ").strip() for line in lines]
        reader = csv.reader((line + "\n" for line in lines), delimiter=self.delimiter, skipinitialspace=True)
        start = 0
        for cells in reader:
            record = Record(self.chunk.first_line + start, self.chunk.first_line + reader.line_num - 1, cells)
            is_open = cells and reader.line_num == len(lines)
            spanned = lines[start : reader.line_num]
            if is_open or (len(spanned) > 1 and self._has_swallowed_rows(cells, spanned)):
                raise InputError(
                    f"{self.name}, line {record.line}: a quote is never closed. Close or remove it."
                )
            # A lone "" is how a table of one column marks a missing value.
            if record.filled or lines[start] == '""':
                yield record
            start = reader.line_num

    def place(self, row: int) -> str:
        return f"{self.name}, line {next(islice(self, row, None)).line}"

    def _has_swallowed_rows(self, cells: list[str], lines: list[str]) -> bool:
        """Tell whether a quote that was left open ran on to some later quote.

        Then the later one stands in the middle of a cell, or else each line is a row by itself.
        """
        delimiter = self.delimiter
        suspects = [cell for cell in cells if "\n" in cell and cell.count(delimiter) >= len(cells) - 1]
        if any('"' + cell.replace('"', '""').rstrip() not in "\n".join(lines) for cell in suspects):
            return True
        if not suspects or len(cells) == 1:
            return False
        unquoted = delimiter.join(cell if "\n" in cell else cell.replace(delimiter, "") for cell in cells)
        rows = [line.split(delimiter) for line in unquoted.split("\n") if line.strip()]
        numbers = [place for place, cell in enumerate(cells) if cell and EITHER_MARK.parse(cell) is not None]
        return len(rows) > 1 and all(
            len(row) == len(cells) and all(EITHER_MARK.parse(row[place]) is not None for place in numbers)
            for row in rows
        )
