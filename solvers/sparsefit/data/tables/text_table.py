"""A table in delimited text."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing

from sparsefit.data.messages import counted
from sparsefit.data.source import Source
from sparsefit.data.tables.dialect import (
    find_delimiter,
    find_number_style,
    given_delimiter,
    sample_records,
)
from sparsefit.data.tables.header import find_heading
from sparsefit.data.tables.table import Block, Columns, Table
from sparsefit.data.tables.text_parser import ChunkParser
from sparsefit.data.text import CHUNK_SIZE, Chunk, detect_encoding, parse_in_order, read_chunks
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError

_EXCEL_DELIMITER = re.compile(rb'"?sep=([^\w"\n\x00\x80-\xff])"?\n')
_SAMPLE_SIZE = 1 << 17


class TextTable:
    """Opening works out the layout from the first lines; the options only override it."""

    declared_rows = None

    def __init__(self, source: Source, kind: str, options: InputOptions, expected: Collection[str]) -> None:
        if (options.skip_rows or 0) < 0:
            raise InputError(f"--skip-rows {options.skip_rows}: give 0 or more.")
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
        self.style = find_number_style(source.name, records, self.delimiter, options.decimal)
        heading = find_heading(source.name, records, self.style, options, expected)
        self.skip, self.wordy = heading.skip, heading.wordy
        self.columns = Columns(source, heading.names or [""] * len(self.wordy), heading.names is not None)
        self.numeric = {
            name
            for name, numeric in zip(self.columns.names, heading.numeric.tolist(), strict=True)
            if numeric
        }
        self.factors: set[str] = set()
        self.notes = []
        if heading.titles:
            self.notes.append(
                f"{source.name}: skipped {counted(heading.titles, 'line')} of text above the table."
            )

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

    def complete_columns(self) -> set[str]:
        return set()

    def decoder_bytes(self, names: Sequence[str]) -> int:
        return 0

    def split(self, parts: int) -> Sequence[Table]:
        return [self]

    def blocks(self, numbers: Sequence[str], texts: Sequence[str], size: int) -> Iterator[Block]:
        parser = ChunkParser(self.columns, self.delimiter, self.style, self.wordy, numbers, texts)
        # A cell of two characters takes eight bytes once parsed.
        chunks = read_chunks(self.source, self.encoding, max(min(CHUNK_SIZE, size // 4), 1 << 12), self.skip)
        return (block for block in parse_in_order(parser.parse, chunks) if block.rows)
