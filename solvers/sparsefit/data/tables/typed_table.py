"""A table that states the type of each column: Parquet, or Arrow in a file or in memory."""

from __future__ import annotations

import copy
import sys
import threading
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefit.data.arrow_arrays import to_floats
from sparsefit.data.cells import NumberStyle
from sparsefit.data.messages import quoted
from sparsefit.data.source import Source
from sparsefit.data.tables import parquet_memory
from sparsefit.data.tables.column_types import (
    is_factor,
    is_numeric,
    pandas_roles,
    unmeasured,
    unpacked,
    words_of,
)
from sparsefit.data.tables.table import Block, Columns, CountedRows, Table, Words, cell_place
from sparsefit.design.memory import ARROW_BATCHES, budget
from sparsefit.errors import InputError

# Parquet is read through a buffer for each column, so that a row group is never held whole.
_COLUMN_BUFFER = 1 << 16
_BATCH_ROWS, _BATCH_CELLS = 1 << 13, 1 << 20
_REGISTRY_LOCK = threading.Lock()


class TypedTable(Table):
    """An index that pandas saved labels the rows, unless it is among the names that are `expected`."""

    style = NumberStyle()
    first_row = 0

    def __init__(self, source: Source, schema: Any, expected: Collection[str]) -> None:
        if not schema.names:
            raise InputError(f"{source.name}: has no columns. Check the step that wrote it.")
        self.source = source
        self.columns = Columns(source, schema.names, named=True)
        self._sort_fields(self.columns.names, schema, expected)

    def _sort_fields(self, names: Iterable[str], schema: Any, expected: Collection[str]) -> None:
        self.fields = dict(zip(names, schema, strict=True))
        indexes, categoricals = pandas_roles(schema)
        mentioned = {*map(self.columns.match, expected), *self.columns.indexes}
        self.factors: set[str] = set()
        self.numeric: set[str] = set()
        for name, field in self.fields.items():
            if field.name in indexes and name not in mentioned:
                self.columns.indexes.append(name)
            if is_factor(field) or field.name in categoricals:
                self.factors.add(name)
            elif is_numeric(field):
                self.numeric.add(name)
            elif values := unmeasured(field):
                self.columns.unmeasured[name] = values

    @abstractmethod
    def _batches(self, stored_names: list[str], rows: int) -> Iterator[Any]:
        """Yield record batches of these columns, in this order, with at most this many rows."""

    def blocks(self, numbers: Sequence[str], texts: Sequence[str], size: int) -> Iterator[Block]:
        self.columns.refuse_unmeasured(numbers)
        # With no column to read, some column must still tell the number of rows.
        names = list(dict.fromkeys([*numbers, *texts])) or self.columns.names[:1]
        stored_names = [self.fields[name].name for name in names]
        first = self.first_row
        with self.source.reporting():
            for batch in self._batches(stored_names, max(1, size // (8 * len(names)))):
                if not batch.num_rows:
                    continue
                arrays = dict(zip(names, map(unpacked, batch.columns), strict=True))
                origin = CountedRows(self.source.name, first)
                values = np.empty((batch.num_rows, len(numbers)), order="F")
                for place, name in enumerate(numbers):
                    if name in self.numeric:
                        values[:, place] = to_floats(arrays[name])
                    else:
                        words = self._words(name, arrays[name])
                        values[:, place] = words.numbers(self.style, partial(cell_place, origin, name=name))
                yield Block(values, [self._words(name, arrays[name]) for name in texts], origin)
                first += batch.num_rows

    def _words(self, name: str, array: Any) -> Words:
        try:
            return words_of(self.fields[name], array)
        except (ValueError, NotImplementedError, ImportError):
            values = unmeasured(self.fields[name]) or "bytes that are not UTF-8 text"
            raise InputError(
                f"{self.source.name}, column {quoted(name)}: holds {values}. "
                "Convert it to numbers or text, or --drop it."
            ) from None


class _ParquetTable(TypedTable):
    def __init__(self, source: Source, expected: Collection[str]) -> None:
        self.source = source
        with self._open() as file:
            super().__init__(source, file.schema_arrow, expected)
            self.row_groups = range(file.num_row_groups)
            self.group_rows: list[int] = [
                file.metadata.row_group(group).num_rows for group in self.row_groups
            ]
            self.text_leaves = [
                leaf
                for leaf in range(len(file.schema))
                if file.schema.column(leaf).physical_type == "BYTE_ARRAY" and not self._has_deltas(file, leaf)
            ]
        if min(self.group_rows, default=0) < 0:
            raise source.damaged("it declares a negative number of rows")
        self.declared_rows = sum(self.group_rows)

    def _has_deltas(self, file: Any, leaf: int) -> bool:
        """Arrow cannot read text in the DELTA encodings as a dictionary."""
        chunks = (file.metadata.row_group(group).column(leaf) for group in self.row_groups)
        return any(encoding.startswith("DELTA") for chunk in chunks for encoding in chunk.encodings)

    def _open(self, **options: Any) -> Any:
        from pyarrow import parquet

        stored = pa.OSFile(self.source.path) if self.source.path else pa.BufferReader(self.source.data)
        return parquet.ParquetFile(stored, pre_buffer=False, buffer_size=_COLUMN_BUFFER, **options)

    def complete_columns(self) -> set[str]:
        with self.source.reporting(), self._open() as file:
            groups = [file.metadata.row_group(group) for group in self.row_groups]
            chunks = (group.column(leaf) for group in groups for leaf in range(group.num_columns))
            with_nulls = {
                chunk.path_in_schema for chunk in chunks if chunk.is_stats_set and chunk.statistics.null_count
            }
        return {name for name in self.numeric if self.fields[name].name not in with_nulls}

    def decoder_bytes(self, names: Sequence[str]) -> int:
        stored_names = {self.fields[name].name for name in names}
        with self.source.reporting(), self._open() as file:
            return parquet_memory.decoder_bytes(file, self.row_groups, stored_names)

    def split(self, parts: int) -> Sequence[Table]:
        step = max(1, -(-len(self.row_groups) // parts))
        tables = []
        for start in range(0, len(self.row_groups), step):
            table = copy.copy(self)
            table.row_groups = self.row_groups[start : start + step]
            table.first_row = sum(self.group_rows[: table.row_groups.start])
            table.declared_rows = sum(self.group_rows[group] for group in table.row_groups)
            tables.append(table)
        return tables or [self]

    def _batches(self, stored_names: list[str], rows: int) -> Iterator[Any]:
        # The decoder's scratch space is a few batches, and larger batches than this are no faster.
        rows = min(rows, max(_BATCH_ROWS, _BATCH_CELLS // len(stored_names)))
        # Text stays dictionary-encoded: a long value repeated in every row would otherwise fill memory.
        with self._open(read_dictionary=self.text_leaves, page_checksum_verification=True) as file:
            for group in self.row_groups:
                remaining = self.group_rows[group]
                for batch in file.iter_batches(rows, [group], stored_names):
                    remaining -= batch.num_rows
                    if remaining < 0:
                        break
                    # Arrow's kernels trust dictionary indices, which come straight from the file.
                    batch.validate(full=bool(self.text_leaves))
                    yield batch if batch.schema.names == stored_names else batch.select(stored_names)
                if remaining:
                    raise self.source.damaged(f"row group {group + 1} does not have the rows it declares")


@contextmanager
def _without_interval_type() -> Iterator[None]:
    """Have Arrow leave pandas' intervals in the metadata, as it does where pandas is not loaded.

    The type that pandas registers cannot be read back inside a dictionary, as `pandas.cut` makes it.
    """
    with _REGISTRY_LOCK, ExitStack() as stack:
        if types := sys.modules.get("pandas.core.arrays.arrow.extension_types"):
            with suppress(KeyError):
                pa.unregister_extension_type("pandas.interval")
                stack.callback(pa.register_extension_type, types.ArrowIntervalType(pa.int64(), "left"))
        yield


class _ArrowTable(TypedTable):
    def __init__(self, source: Source, expected: Collection[str]) -> None:
        self.source = source
        super().__init__(source, self._open().schema, expected)

    def _open(self, opener: Any = pa.memory_map) -> Any:
        stored = opener(self.source.path) if self.source.path else pa.BufferReader(self.source.data)
        is_file = stored.read(6) == b"ARROW1"
        stored.seek(0)
        with _without_interval_type():
            return pa.ipc.open_file(stored) if is_file else pa.ipc.open_stream(stored)

    def _stored_batches(self, opener: Any) -> Iterator[Any]:
        reader = self._open(opener)
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            return map(reader.get_batch, range(reader.num_record_batches))
        return iter(reader)

    def decoder_bytes(self, names: Sequence[str]) -> int:
        """Writers make every batch but the last of one length, so the first stands for all."""
        with self.source.reporting():
            first = next(self._stored_batches(pa.memory_map), None)
            return 0 if first is None else ARROW_BATCHES * int(first.get_total_buffer_size())

    def _batches(self, stored_names: list[str], rows: int) -> Iterator[Any]:
        # A map is faster, but what was read through it stays resident to the end of the file.
        for whole in self._stored_batches(pa.OSFile if budget().is_limited else pa.memory_map):
            batch = whole.select(stored_names)
            batch.validate(full=True)
            for start in range(0, batch.num_rows, rows):
                yield batch.slice(start, rows)


def open_typed_table(source: Source, kind: str, expected: Collection[str]) -> Table:
    with source.reporting():
        return _ParquetTable(source, expected) if kind == "parquet" else _ArrowTable(source, expected)
