"""A data frame as a table: pandas, polars, or anything else with the Arrow interface."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefit.arrays import Indices
from sparsefit.data.arrow_arrays import PLAIN_TYPES, to_floats
from sparsefit.data.messages import counted, quoted, reason
from sparsefit.data.source import Source
from sparsefit.data.tables.column_types import pandas_roles, unpacked
from sparsefit.data.tables.table import Block, Columns
from sparsefit.data.tables.typed_table import TypedTable
from sparsefit.errors import InputError
from sparsefit.frames import is_frame, is_pandas, is_series
from sparsefit.records import cached_property

FRAME = Source("the data frame")
# The most that is held twice while columns are gathered into a matrix.
_PIECE_CELLS = 1 << 19
_MANY_COLUMNS = 100
_LONG_COLUMN = 1 << 16  # To copy one takes as long as pandas does to find it.
_POLARS_KINDS = {name: np.dtype(name.lower()) for name in ("Float64", "Float32", "Int64")}
_UNCONVERTIBLE = (pa.ArrowException, ValueError, TypeError, OverflowError)


class FrameTable(TypedTable):
    """Columns of plain numbers are only listed: to convert thousands would take longer than their fit."""

    declared_rows: int

    def __init__(self, frame: Any, labels: Sequence[Any], kinds: Sequence[Any], metadata: Any = None) -> None:
        """A column's kind is a NumPy type if it holds plain numbers, and else an Arrow field."""
        self.frame = frame
        self.source = FRAME
        self.declared_rows = len(frame)
        self.columns = Columns(FRAME, list(map(str, labels)), named=True)
        if not self.columns.names:
            raise InputError(f"{FRAME.name}: has no columns. Check the step that made it.")
        self.kinds = dict(zip(self.columns.names, kinds, strict=True))
        others = {name: kind for name, kind in self.kinds.items() if not isinstance(kind, np.dtype)}
        schema = pa.schema([field.with_name(name) for name, field in others.items()], metadata)
        self._sort_fields(others, schema, ())
        self.numeric |= self.kinds.keys() - others.keys()

    @abstractmethod
    def _arrow(self, names: Sequence[str]) -> Any:
        """Return these columns as an Arrow table."""

    @abstractmethod
    def _plain_matrix(self, names: Sequence[str], kind: Any) -> Any:
        """Return columns of plain numbers in a type that holds them all."""

    def _batches(self, stored_names: list[str], rows: int) -> Iterator[Any]:
        return iter(self._arrow(stored_names).to_batches(rows))

    def blocks(self, numbers: Sequence[str], texts: Sequence[str], size: int) -> Iterator[Block]:
        for name in [*numbers, *texts] or self.columns.names[:1]:
            if name not in self.fields:
                self.fields[name] = pa.field(name, pa.float64())  # Any type of numbers reads alike.
        return super().blocks(numbers, texts, size)

    def matrix(self, names: Sequence[str]) -> Any:
        """Return `numeric` columns, with NaN for nulls. It may be the frame's own memory: do not write."""
        kinds = {self.kinds[name] for name in names}
        if all(isinstance(kind, np.dtype) for kind in kinds):
            return self._plain_matrix(names, np.result_type(*kinds))
        return self._column_by_column(names)

    def _column_by_column(self, names: Sequence[str]) -> Any:
        matrix = np.empty((self.declared_rows, len(names)), order="F")
        for place, column in enumerate(self._arrow(names).columns):
            top = 0
            for chunk in column.chunks:
                matrix[top : top + len(chunk), place] = to_floats(unpacked(chunk))
                top += len(chunk)
        return matrix


class _ArrowFrame(FrameTable):
    def __init__(self, table: Any) -> None:
        schema = table.schema
        kinds = [PLAIN_TYPES.get(kind.id) for kind in schema.types]
        for name in chain(*pandas_roles(schema)):
            for place in schema.get_all_field_indices(name):
                kinds[place] = None
        kinds = [schema.field(place) if kind is None else kind for place, kind in enumerate(kinds)]
        super().__init__(table, schema.names, kinds, schema.metadata)

    def _arrow(self, names: Sequence[str]) -> Any:
        return self.frame.select([self.columns.positions[name] for name in names]).rename_columns(names)

    def _plain_matrix(self, names: Sequence[str], kind: Any) -> Any:
        batches = self.frame.select([self.columns.positions[name] for name in names]).to_batches()
        if len(batches) == 1:
            return np.asarray(batches[0].to_tensor(null_to_nan=True, row_major=False))
        matrix = np.empty((self.declared_rows, len(names)), np.result_type(kind, np.float32), order="F")
        height, top = max(_PIECE_CELLS // len(names), 1), 0
        for batch in batches:
            for start in range(0, batch.num_rows, height):
                piece = batch.slice(start, height)
                matrix[top : top + len(piece)] = piece.to_tensor(null_to_nan=True, row_major=False)
                top += len(piece)
        return matrix


class _PandasFrame(FrameTable):
    """Its index labels the rows, and is no column."""

    def __init__(self, frame: Any) -> None:
        labels, kinds = frame.columns.tolist(), frame.dtypes.tolist()
        self._converted = {
            place: arrow_column(frame.iloc[:, place])
            for place, kind in enumerate(kinds)
            if not (isinstance(kind, np.dtype) and kind.kind in "biuf")
        }
        for place, column in self._converted.items():
            kinds[place] = pa.field("", column.type)
        super().__init__(frame, labels, kinds)

    def _arrow(self, names: Sequence[str]) -> Any:
        places = (self.columns.positions[name] for name in names)
        columns = [
            self._converted[place] if place in self._converted else arrow_column(self.frame.iloc[:, place])
            for place in places
        ]
        return pa.table(columns, names=names)

    def _plain_matrix(self, names: Sequence[str], kind: Any) -> Any:
        """A slice of columns is a view, where a list of them would be one more copy."""
        places = np.array([self.columns.positions[name] for name in names])
        if self._is_faster_whole(places, kind):
            matrix = self.frame.to_numpy(kind, copy=True)
            for left in np.flatnonzero(places > np.arange(len(places))).tolist():
                matrix[:, left] = matrix[:, places[left]]
            return matrix[:, : len(places)]
        runs = np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)
        if len(runs) == 1:
            return self.frame.iloc[:, places[0] : places[-1] + 1].to_numpy(kind)
        matrix = np.empty((self.declared_rows, len(names)), kind, order="F")
        # Columns that pandas keeps apart are copied once more to make a piece, unless it has only one.
        width = 1 if self.declared_rows >= _LONG_COLUMN else _PIECE_CELLS // max(self.declared_rows, 1)
        left = 0
        for run in runs:
            for piece in np.split(run, range(width, len(run), width)):
                columns = self.frame.iloc[:, piece[0] : piece[-1] + 1]
                matrix[:, left : left + len(piece)] = columns.to_numpy(kind)
                left += len(piece)
        return matrix

    def _is_faster_whole(self, places: Indices, kind: Any) -> bool:
        """Whether these are nearly all of a wide frame of numbers that keeps each column apart.

        `read_csv` makes such frames, and to slice one costs five times as much as to copy it all.
        """
        is_most = len(places) >= max(_MANY_COLUMNS, 0.9 * len(self.kinds)) and (np.diff(places) > 0).all()
        if not is_most or self._converted or np.result_type(*set(self.kinds.values())) != kind:
            return False
        pair = self.frame.iloc[:, places[0] : places[0] + 2]
        return not np.may_share_memory(pair.to_numpy(), pair.iloc[:, 0].to_numpy())


class _PolarsFrame(FrameTable):
    """A wide one of plain numbers. To hand all its columns to Arrow takes twice as long as to copy them."""

    def _selected(self, names: Sequence[str]) -> Any:
        return self.frame[[self._labels[self.columns.positions[name]] for name in names]]

    @cached_property
    def _labels(self) -> list[str]:
        return self.frame.columns

    def _arrow(self, names: Sequence[str]) -> Any:
        return _through_arrow(self._selected(names)).rename_columns(names)

    def _plain_matrix(self, names: Sequence[str], kind: Any) -> Any:
        return self._selected(names).to_numpy(order="fortran")


def arrow_column(values: Any) -> Any:
    """Convert a Series, an array or a list. Values of mixed types become the text that a CSV file holds."""
    if hasattr(values, "sparse") or getattr(getattr(values, "dtype", None), "kind", "") == "c":
        values = np.asarray(values)
    if isinstance(values, np.ndarray) and values.dtype.kind == "c":
        # As records, they are refused by name if the column is used.
        return pa.StructArray.from_arrays([values.real.copy(), values.imag.copy()], ["real", "imaginary"])
    try:
        return pa.array(values, from_pandas=True)
    except _UNCONVERTIBLE:
        if getattr(getattr(values, "dtype", None), "kind", "") == "f":
            return pa.array(np.asarray(values, np.float64))  # Long doubles, or the other byte order.
        texts = pa.array([None if value is None else _text(value) for value in values], pa.string())
        return texts.dictionary_encode() if hasattr(values, "cat") else texts


def _text(value: Any) -> str:
    return str(value).encode(errors="backslashreplace").decode()


def _through_arrow(frame: Any) -> Any:
    if isinstance(frame, pa.Table):
        return frame
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            f"{FRAME.name}: a {type(frame).__name__} does not hand over its columns. Collect or compute it "
            "first, into a pandas, polars or Arrow table."
        )
    try:
        return pa.RecordBatchReader.from_stream(frame).read_all()
    except _UNCONVERTIBLE as error:
        names = list(getattr(frame, "columns", ()))
        if len(names) > 1:
            for name in names:
                _through_arrow(frame[[name]])
        place = f"{FRAME.name}, column {quoted(names[0])}" if len(names) == 1 else FRAME.name
        raise InputError(f"{place}: Arrow cannot read it ({reason(error)}). Convert or remove it.") from None


def _is_polars(frame: Any) -> bool:
    return (type(frame).__module__.partition(".")[0], type(frame).__name__) == ("polars", "DataFrame")


def open_frame(frame: Any) -> FrameTable:
    if is_pandas(frame) and not hasattr(frame, "compute"):
        return _PandasFrame(frame)
    if _is_polars(frame) and frame.width >= _MANY_COLUMNS:
        kinds = [_POLARS_KINDS.get(type(kind).__name__) for kind in frame.dtypes]
        if all(kind is not None for kind in kinds):
            return _PolarsFrame(frame, frame.columns, kinds)
    return _ArrowFrame(_through_arrow(frame))


def open_rows(rows: Any) -> FrameTable:
    """Open a frame; one row, as a Series or a dictionary of values; or a dictionary of columns."""
    if is_frame(rows):
        return open_frame(rows)
    assert is_series(rows) or isinstance(rows, Mapping)
    cells = list(rows.items())
    columns = [
        arrow_column(value if hasattr(value, "__len__") and not isinstance(value, str | bytes) else [value])
        for value in (value[()] if isinstance(value, np.ndarray) else value for _, value in cells)
    ]
    for (name, _), column in zip(cells, columns, strict=True):
        if len(column) != len(columns[0]):
            raise InputError(
                f"{FRAME.name}, column {quoted(name)}: has {counted(len(column), 'value')}, and "
                f"{quoted(cells[0][0])} has {len(columns[0])}. Give every column the same number."
            )
    return _ArrowFrame(pa.table(columns, names=[str(name) for name, _ in cells]))
