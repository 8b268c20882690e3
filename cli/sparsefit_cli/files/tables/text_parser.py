"""Turn a chunk of delimited text into a Block.

`_parse_records` defines what a chunk means and words every error. Arrow is ten times faster, so it goes
first, and gives way whenever the chunk is anything but regular.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefit.arrays import Floats, Mask
from sparsefit.errors import InputError
from sparsefit_cli.files.arrow_arrays import one_array, read_csv, read_number_lines, to_floats, to_words
from sparsefit_cli.files.cells import MISSING_NUMBER, NumberStyle
from sparsefit_cli.files.messages import counted
from sparsefit_cli.files.tables.records import Record, Records
from sparsefit_cli.files.tables.table import WIDE, Block, Columns, Words, not_a_number
from sparsefit_cli.files.text import Chunk


class _Irregular(Exception):
    """The chunk needs the record-by-record parser."""


class ChunkParser:
    def __init__(
        self,
        columns: Columns,
        delimiter: str,
        style: NumberStyle,
        wordy: Mask,
        numbers: Sequence[str],
        texts: Sequence[str],
    ) -> None:
        self.columns, self.delimiter, self.style = columns, delimiter, style
        self.width = len(columns.names)
        self.numbers = np.array([columns.positions[name] for name in numbers], np.int64)
        self.texts = [columns.positions[name] for name in texts]
        self.as_text = wordy.copy()
        self.as_text[self.texts] = True
        self.convert = {"null_values": sorted(MISSING_NUMBER), "decimal_point": style.decimal}
        self.blank_row = re.compile(rb'\n(?:[ \t"%b]|\xc2\xa0)+\n' % re.escape(delimiter.encode()))
        # Arrow's cost per column swamps a wide table, so its longest run of numbers is parsed as one column.
        self.run = _longest_run(~self.as_text) if self.width > WIDE else range(self.width, self.width)

    def parse(self, chunk: Chunk) -> Block:
        records = Records(self.columns.source.name, chunk, self.delimiter)
        with suppress(pa.ArrowInvalid, _Irregular):
            return self._parse_with_arrow(chunk.data, records)
        return self._parse_records(records)

    def _parse_with_arrow(self, data: bytes, records: Records) -> Block:
        separator = self.delimiter.encode()
        if self.width - len(self.run) > WIDE:
            raise _Irregular
        if b'"' in data and (data.count(b'"') % 2 or (separator != b" " and separator + b' "' in data)):
            raise _Irregular
        if separator == b" " and any(blanks in data for blanks in (b"  ", b"\t", b" \n", b"\n ")):
            raise _Irregular
        inside = (self.numbers >= self.run.start) & (self.numbers < self.run.stop)
        if self.run:
            middle, data = self._cut_run(data, separator)
        table = self._read_outer(data, {*self.numbers[~inside].tolist(), *self.texts})
        if not self.run:
            numbers = np.empty((table.num_rows, len(self.numbers)), order="F")
        elif table.num_rows != len(middle):
            raise _Irregular
        else:
            numbers = middle.take(self.numbers - self.run.start, axis=1, mode="clip")
        arrays = {
            int(name): one_array(column)
            for name, column in zip(table.column_names, table.columns, strict=True)
        }

        # Arrow takes a row of bare separators for missing values.
        first = next(iter(arrays.values()))
        if (first.null_count or first.type == pa.string()) and self.blank_row.search(
            b"\n" + records.chunk.data
        ):
            raise _Irregular
        for place in np.flatnonzero(~inside).tolist():
            position = int(self.numbers[place])
            array = arrays[self._outer_position(position)]
            if self.as_text[position]:
                numbers[:, place] = Words(*to_words(array)).numbers(
                    self.style, self.columns.names[position], records
                )
            else:
                numbers[:, place] = to_floats(array)
        texts = [Words(*to_words(arrays[self._outer_position(position)])) for position in self.texts]
        return Block(numbers, texts, records)

    def _outer_position(self, position: int) -> int:
        """Return a column's position once the run is cut out and one empty cell is left in its place."""
        return position if position < self.run.start else position - len(self.run) + 1

    def _read_outer(self, data: bytes, positions: set[int]) -> Any:
        types = {
            str(self._outer_position(position)): pa.string() if self.as_text[position] else pa.float64()
            for position in positions
        }
        if self.run or not types:
            types.setdefault(str(self.run.start if self.run else 0), pa.string())
        convert = {"column_types": types, "include_columns": list(types), **self.convert}
        width = self.width - len(self.run) + bool(self.run)
        return read_csv(data, width, {"delimiter": self.delimiter, "newlines_in_values": True}, convert)

    def _cut_run(self, data: bytes, separator: bytes) -> tuple[Floats, bytes]:
        """Return the numbers of the run, and the lines without them."""
        middles, outer_lines = [], []
        for line in filter(None, data.split(b"\n")):
            if line.count(separator) != self.width - 1:
                raise _Irregular
            *left, rest = line.split(separator, self.run.start)
            middle, *right = rest.rsplit(separator, self.width - self.run.stop)
            middles.append(middle)
            outer_lines.append(separator.join([*left, b'""', *right]))
        lines = separator.join([*middles, b""]).replace(separator, b"\n")
        values = read_number_lines(
            lines, {"delimiter": self.delimiter, "ignore_empty_lines": False}, self.convert
        )
        if len(values) != len(middles) * len(self.run):
            raise _Irregular
        return values.reshape(len(middles), -1), b"\n".join([*outer_lines, b""])

    def _parse_records(self, records: Records) -> Block:
        positions = self.numbers.tolist()
        number_rows = []
        vocabularies: list[dict[str, int]] = [{} for _ in self.texts]
        code_rows = []
        for row, record in enumerate(records):
            cells = record.cells if len(record.cells) == self.width else self._fit_width(record)
            numbers = [self.style.parse(cells[position]) for position in positions]
            if None in numbers:
                position = positions[numbers.index(None)]
                raise not_a_number(records.place(row), self.columns.names[position], cells[position])
            number_rows.append(numbers)
            pairs = zip(vocabularies, self.texts, strict=True)
            code_rows.append([known.setdefault(cells[position], len(known)) for known, position in pairs])
        codes = np.array(code_rows, np.int64).reshape(len(code_rows), len(self.texts))
        texts = [Words(codes[:, place], list(known)) for place, known in enumerate(vocabularies)]
        return Block(np.array(number_rows, np.float64).reshape(len(codes), len(positions)), texts, records)

    def _fit_width(self, record: Record) -> list[str]:
        """Allow a row to differ from the header only by trailing separators."""
        lacking = self.columns.names[len(record.cells) :]
        if record.filled > self.width or (
            lacking and not (self.columns.named and self.columns.unnamed.issuperset(lacking))
        ):
            raise InputError(
                f"{self.columns.source.name}, line {record.line}: has {counted(len(record.cells), 'cell')}, but the "
                f"table has {counted(self.width, 'column')}. Correct or delete the line, or set --delimiter."
            )
        return record.cells + [""] * len(lacking)


def _longest_run(mask: Mask) -> range:
    bounds = np.concatenate([[-1], np.flatnonzero(~mask), [len(mask)]])
    longest = int(np.diff(bounds).argmax())
    return range(int(bounds[longest]) + 1, int(bounds[longest + 1]))
