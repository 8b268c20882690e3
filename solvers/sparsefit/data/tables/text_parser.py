"""Turn a chunk of delimited text into a Block.

`_parse_records` defines what a chunk means and words every error. Arrow is ten times faster, so it goes
before it, and gives way whenever the chunk is anything but regular. A compiled loop, three times faster
again, goes first, and takes only plain decimals.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.data.arrow_arrays import one_array, read_csv, read_number_lines, to_matrix, to_words
from sparsefit.data.cells import MISSING_NUMBER, NumberStyle
from sparsefit.data.messages import counted
from sparsefit.data.tables.records import Record, Records
from sparsefit.data.tables.table import Block, Columns, Words, not_a_number
from sparsefit.data.text import Chunk, count_bytes
from sparsefit.errors import InputError
from sparsefit.kernels import compiled

# Above this many columns, work done column by column costs more than the cells do.
_WIDE = 1000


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
        as_text = wordy.copy()
        as_text[self.texts] = True
        self.convert = {"null_values": sorted(MISSING_NUMBER), "decimal_point": style.decimal}
        self.blank_row = re.compile(rb'\n(?:[ \t"%b]|\xc2\xa0)+\n' % re.escape(delimiter.encode()))
        # Arrow's cost per column swamps a wide table, so its longest run of numbers is parsed as one column.
        self.run = _longest_run(~as_text) if self.width > _WIDE else range(0)
        outside = (self.numbers < self.run.start) | (self.numbers >= self.run.stop)
        # Places among the numbers: those that Arrow parses by column, and those such as 1,234.5 or TRUE.
        self.plain = np.flatnonzero(outside & ~as_text[self.numbers])
        self.spelled = np.flatnonzero(as_text[self.numbers])
        self.plain_names = [str(self._outer_position(position)) for position in self.numbers[self.plain]]
        self.types = dict.fromkeys(self.plain_names, pa.float64())
        for position in (*self.numbers[self.spelled], *self.texts):
            self.types[str(self._outer_position(position))] = pa.string()
        # Where each cell goes, if every cell is a plain number and none is wanted twice.
        self.places: Indices | None = None
        if not as_text.any() and delimiter.isascii() and len(set(numbers)) == len(numbers):
            self.places = np.full(self.width, -1)
            self.places[self.numbers] = np.arange(len(numbers))
        # Asked for no column, Arrow would read them all.
        self.types = self.types or {"0": pa.string()}

    def parse(self, chunk: Chunk) -> Block:
        records = Records(self.columns.source.name, chunk, self.delimiter)
        if self.places is not None:
            marks = ord(self.delimiter), ord(self.style.decimal)
            lines = count_bytes(chunk.data, b"\n")
            numbers = compiled.read_decimal_lines(chunk.data, lines, *marks, self.places, len(self.numbers))
            if numbers is not None:
                return Block(numbers, [], records)
        with suppress(pa.ArrowInvalid, _Irregular):
            return self._parse_with_arrow(chunk.data, records)
        return self._parse_records(records)

    def _parse_with_arrow(self, data: bytes, records: Records) -> Block:
        separator = self.delimiter.encode()
        if self.width - len(self.run) > _WIDE:
            raise _Irregular
        if b'"' in data and (
            count_bytes(data, b'"') % 2 or (separator != b" " and separator + b' "' in data)
        ):
            raise _Irregular
        if separator == b" " and any(blanks in data for blanks in (b"  ", b"\t", b" \n", b"\n ")):
            raise _Irregular
        outer_lines = data
        if self.run:
            middle, outer_lines = self._cut_run(data, separator)
        parse: dict[str, Any] = {"delimiter": self.delimiter}
        parse |= {"newlines_in_values": True} if b'"' in outer_lines else {"quote_char": False}
        convert = {"column_types": self.types, "include_columns": list(self.types), **self.convert}
        table = read_csv(outer_lines, self._outer_position(self.width), parse, convert)

        def words(position: int) -> Words:
            return Words(*to_words(one_array(table[str(self._outer_position(position))])))

        numbers = plain = to_matrix(table.select(self.plain_names))
        if self.run and len(middle) != len(plain):
            raise _Irregular
        # Arrow takes a row of bare separators for missing values.
        witness = middle if self.run else plain
        if np.isnan(witness[:, :1]).all(axis=1).any() and self.blank_row.search(b"\n" + data):
            raise _Irregular
        if self.run:
            numbers = middle.take(self.numbers - self.run.start, axis=1, mode="clip")
            numbers[:, self.plain] = plain
        elif len(self.spelled):
            numbers = np.empty((len(plain), len(self.numbers)))
            numbers[:, self.plain] = plain
        for place, position in zip(self.spelled, self.numbers[self.spelled].tolist(), strict=True):
            numbers[:, place] = words(position).numbers(self.style, self.columns.names[position], records)
        return Block(numbers, [words(position) for position in self.texts], records)

    def _outer_position(self, position: int) -> int:
        """Return a column's position once the run is cut out and one empty cell is left in its place."""
        return position if position < self.run.start or not self.run else position - len(self.run) + 1

    def _cut_run(self, data: bytes, separator: bytes) -> tuple[Floats, bytes]:
        """Return the numbers of the run, and the lines without them."""
        middles, outer_lines = [], []
        for line in filter(None, data.split(b"\n")):
            if count_bytes(line, separator) != self.width - 1:
                raise _Irregular
            *left, rest = line.split(separator, self.run.start)
            middle, *right = rest.rsplit(separator, self.width - self.run.stop)
            middles.append(middle)
            outer_lines.append(separator.join([*left, b'""', *right]))
        lines = separator.join([*middles, b""]).translate(bytes.maketrans(separator, b"\n"))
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
                f"{self.columns.source.name}, line {record.line}: has {counted(len(record.cells), 'cell')}, "
                f"but the table has {counted(self.width, 'column')}. "
                "Correct or delete the line, or set --delimiter."
            )
        return record.cells + [""] * len(lacking)


def _longest_run(mask: Mask) -> range:
    bounds = np.concatenate([[-1], np.flatnonzero(~mask), [len(mask)]])
    longest = int(np.diff(bounds).argmax())
    return range(int(bounds[longest]) + 1, int(bounds[longest + 1]))
