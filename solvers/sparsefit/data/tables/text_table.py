"""A table in delimited text."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import compress

import numpy as np

from sparsefit.data.cells import EITHER_MARK, NumberStyle
from sparsefit.data.messages import counted, quoted
from sparsefit.data.source import Source
from sparsefit.data.tables.dialect import find_delimiter, given_delimiter, sample_records
from sparsefit.data.tables.header import find_heading
from sparsefit.data.tables.records import Record, Records
from sparsefit.data.tables.table import Block, Columns, Table
from sparsefit.data.tables.text_parser import parse_block
from sparsefit.data.text import CHUNK_SIZE, Chunk, detect_encoding, parse_in_order, read_chunks
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError

_EXCEL_DELIMITER = re.compile(rb'"?sep=([^\w"\n\x00\x80-\xff])"?\n')
_SAMPLE_SIZE = 1 << 17


class TextTable(Table):
    """Opening works out the layout from the first lines; the options only override it."""

    def __init__(self, source: Source, kind: str, options: InputOptions, expected: Collection[str]) -> None:
        # The mark stays open until `settle_marks` is told which columns are numbers.
        self.style = NumberStyle(options.decimal, certain=True) if options.decimal else EITHER_MARK
        self.source = source
        self.encoding = options.encoding or detect_encoding(source)
        sample = self._read_sample(options.skip_rows or 0)
        delimiter = options.delimiter or ("\t" if kind == "tsv" else None)
        if declared := _EXCEL_DELIMITER.match(sample.data):
            delimiter = delimiter or declared[1].decode()
            sample = Chunk(sample.data[declared.end() :], sample.first_line + 1)
        if delimiter:
            self.delimiter = given_delimiter(delimiter)
            records = sample_records(source.name, sample, self.delimiter)
        else:
            self.delimiter, records = find_delimiter(source.name, sample, options.decimal)
        if not records:
            raise InputError(f"{source.name}: has no rows. Check the step that wrote it, and --skip-rows.")
        heading = find_heading(source.name, records, options, expected)
        self.skip = heading.skip
        self.columns = Columns(source, heading.names or [""] * len(heading.numeric), bool(heading.names))
        self.numeric = set(compress(self.columns.names, heading.numeric))
        note = f"{source.name}: skipped {counted(heading.titles, 'line')} of text above the table."
        self.notes = [note] if heading.titles else []

    def first_records(self) -> list[Record]:
        return sample_records(self.source.name, self._read_sample(self.skip), self.delimiter)

    def row_lines(self) -> list[int]:
        numbers, blanks = [self.skip] * self.columns.named, b" \t" + self.delimiter.encode()
        for chunk in read_chunks(self.source, self.encoding, skip=self.skip):
            lines = enumerate(chunk.data.split(b"\n"), chunk.first_line)
            numbers += [number for number, line in lines if line.strip(blanks)]
        return numbers

    def _read_sample(self, skip: int) -> Chunk:
        """Return the first lines: several of them, however long they are."""
        data = b""
        with closing(read_chunks(self.source, self.encoding, _SAMPLE_SIZE, skip)) as chunks:
            for count, chunk in enumerate(chunks):
                data += chunk.data
                if count == 4 or (len(data) < 2 * _SAMPLE_SIZE and data.count(b"\n") > 100 and data.strip()):
                    break
        if data.count(0) > len(data) // 8:
            raise InputError(f"{self.source.name}: is not text. Set --input-format or --encoding.")
        return Chunk(data, skip + 1)

    def blocks(self, numbers: Sequence[str], texts: Sequence[str], size: int) -> Iterator[Block]:
        number_positions = np.array([self.columns.positions[name] for name in numbers], np.int64)
        text_positions = [self.columns.positions[name] for name in texts]

        def parse(chunk: Chunk) -> Block:
            records = Records(self.source.name, chunk, self.delimiter)
            block = parse_block(records, self.columns, self.style, number_positions, text_positions)
            if self.delimiter == ";" and not self.style.certain:
                _refuse_late_thousands(block, numbers)
            return block

        # A cell of two characters takes eight bytes as a number, and as many again on the way there.
        chunks = read_chunks(self.source, self.encoding, max(min(CHUNK_SIZE, size // 8), 1 << 12), self.skip)
        return (block for block in parse_in_order(parse, chunks) if block.rows)


def _refuse_late_thousands(block: Block, names: Sequence[str]) -> None:
    """The first rows showed no mark, and semicolons are the custom where 1.234 is over a thousand."""
    rows, columns = np.nonzero(block.numbers > np.floor(block.numbers))
    sizes = np.abs(block.numbers[rows, columns])
    is_doubtful = (sizes > 1) & (sizes < 1000) & (sizes.round(3) == sizes)
    if is_doubtful.all() and (sizes.round(2) != sizes).any():
        raise doubtful_mark(block.origin.place(rows[0]), names[columns[0]], str(sizes[0]))


def doubtful_mark(place: str, name: str, cell: str) -> InputError:
    return InputError(
        f"{place}, column {quoted(name)}: the mark in {quoted(cell)} could be for decimals or for "
        "thousands. Name the decimal mark with --decimal ',' or --decimal '.'."
    )
