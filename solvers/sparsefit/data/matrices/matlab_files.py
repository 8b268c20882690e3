"""Read MAT-files of versions 4 to 7. Those of version 7.3 are HDF5."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from typing import IO, Any

import numpy as np

from sparsefit.data.matrices.matlab_classes import (
    NUMERIC_CLASSES,
    TRANSPOSING,
    class_description,
    complex_type,
    joined_parts,
)
from sparsefit.data.matrices.matlab_elements import Elements
from sparsefit.data.matrices.named_arrays import NamedArrays, Stored
from sparsefit.data.source import Source
from sparsefit.records import record

_HEADER_SIZE = 128
# The header ends with the version and two letters, in the writer's byte order.
_BYTE_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}
_VERSION_7_3 = (b"\x00\x02IM", b"\x02\x00MI")
_CLASSES = dict(
    enumerate(
        (
            *("cell", "struct", "object", "char", "sparse", "double", "single", "int8", "uint8", "int16"),
            *("uint16", "int32", "uint32", "int64", "uint64", "function_handle", "opaque"),
        ),
        1,
    )
)
_COMPLEX_FLAG, _LOGICAL_FLAG = 0x800, 0x200
_DISK_REMEDY = "save it to a file with -v7.3, in which a full matrix can stay on disk"


def open_matlab(source: Source) -> NamedArrays:
    with source.reporting(), source.open_raw() as raw:
        header = raw.read(_HEADER_SIZE)
    if header[124:] in _BYTE_ORDERS:
        return _Version5(source, _BYTE_ORDERS[header[124:]])
    if header[124:] in _VERSION_7_3:
        from sparsefit.data.matrices.hdf5_files import Hdf5File

        return Hdf5File(source, is_matlab=True)
    # Version 4 has no header, and starts with a number under 5000.
    if 0 in header[:4]:
        return _Version4(source)
    raise source.damaged("it does not have a MAT-file's header")


@record
class _Heading:
    """What comes before a variable's values."""

    name: str
    kind: str
    shape: tuple[int, ...]
    flags: int

    @classmethod
    def read(cls, elements: Elements) -> _Heading:
        flags, _ = elements.integers().tolist()
        kind = _CLASSES.get(flags & 0xFF)
        if kind is None:
            raise ValueError("a variable is of no known class")
        if kind == "opaque":
            # Tables, strings and the like have no shape here, but a type system and the name of their class.
            name, _, kind = elements.text(), elements.text(), elements.text()
            return cls(name, "object" if kind in (*NUMERIC_CLASSES, "sparse") else kind, (), flags)
        shape = tuple(elements.integers().tolist())
        if len(shape) < 2 or min(shape) < 0:
            raise ValueError(f"a variable has the shape {shape}")
        return cls(elements.text(), kind, shape, flags)


def _past_heading(raw: IO[bytes], start: int, byte_order: str) -> Elements:
    elements = Elements(raw, start, byte_order)
    _Heading.read(elements)
    return elements


class _Version5(NamedArrays):
    transposing = TRANSPOSING

    def __init__(self, source: Source, byte_order: str) -> None:
        self.source, self._byte_order = source, byte_order
        self._variables: dict[str, tuple[int, _Heading]] = {}
        with source.reporting(), source.open_raw() as raw:
            start, size = _HEADER_SIZE, source.size
            while start < size:
                elements = Elements(raw, start, byte_order)
                if elements.end > size:
                    raise source.damaged("it ends within a variable")
                heading = _Heading.read(elements)
                # The contents of all the objects come last, under no name.
                if heading.name:
                    self._variables[heading.name] = start, heading
                start = elements.end

    @property
    def names(self) -> Collection[str]:
        return self._variables

    def _open(self, name: str) -> Stored | str:
        start, heading = self._variables[name]
        if heading.kind == "sparse" or self._is_sparse_logical(start, heading):
            return _SparseVariable(self.source, start, self._byte_order, heading)
        if heading.kind in NUMERIC_CLASSES:
            return _FullVariable(self.source, start, self._byte_order, heading)
        return class_description(heading.kind)

    def _is_sparse_logical(self, start: int, heading: _Heading) -> bool:
        """Octave gives it the class of a full one. Indices then come first, in place of bytes."""
        if heading.kind != "uint8" or not heading.flags & _LOGICAL_FLAG:
            return False
        with self.source.reporting(), self.source.open_raw() as raw:
            return _past_heading(raw, start, self._byte_order).tag()[0].itemsize == 4


class _Variable(Stored):
    disk_remedy = _DISK_REMEDY

    def __init__(self, source: Source, start: int, byte_order: str, heading: _Heading) -> None:
        self.source, self._heading = source, heading
        self.name, self.shape = heading.name, heading.shape
        self._start, self._byte_order = start, byte_order
        self._is_complex = bool(heading.flags & _COMPLEX_FLAG)
        self.dtype = np.dtype(np.complex128 if self._is_complex else np.float64)


class _FullVariable(_Variable):
    """Its type is the stored one: MATLAB saves whole doubles as the smallest integers that hold them."""

    def __init__(self, source: Source, start: int, byte_order: str, heading: _Heading) -> None:
        super().__init__(source, start, byte_order, heading)
        with source.reporting(), source.open_raw() as raw:
            elements = _past_heading(raw, self._start, self._byte_order)
            part, length = self._tag(elements)
        self.dtype = complex_type(part) if self._is_complex else part
        self._offset = elements.end - elements.left if elements.is_plain else None
        if not self._is_complex and elements.left - length >= 8:
            raise source.damaged("a variable is longer than its values")

    def _tag(self, elements: Elements) -> tuple[np.dtype[Any], int]:
        dtype, length = elements.tag()
        if length != self.size * dtype.itemsize:
            raise ValueError(f"a variable does not have the values of its shape, {self.shape}")
        return dtype, length

    def load(self, limit: int, remedy: str = "") -> Any:
        # The two parts are held beside the complex array that is made of them.
        self.source.require_room(self.size * self.dtype.itemsize * (1 + self._is_complex), limit, remedy)
        with self.source.reporting(), self.source.open_raw() as raw:
            elements = _past_heading(raw, self._start, self._byte_order)
            values = elements.values(*self._tag(elements))
            if self._is_complex:
                values = joined_parts(values, elements.values(*self._tag(elements)))
            elements.finish()
            return values.reshape(self.shape, order="F")

    def on_disk(self, limit: int) -> Any:
        if self._offset is None or self._is_complex or self.source.path is None:
            return None
        return self.mapped(self._offset, "F")


class _SparseVariable(_Variable):
    is_sparse = True

    def load(self, limit: int, remedy: str = "") -> Any:
        from sparsefit.data.matrices.sparse_files import checked_columns

        with self.source.reporting(), self.source.open_raw() as raw:
            elements = _past_heading(raw, self._start, self._byte_order)
            self.source.require_room(elements.left, limit)
            rows, pointers = elements.integers(np.inf), elements.integers(np.inf)
            dtype, length = elements.tag()
            # MATLAB stores a byte for each logical entry, under a tag that says they are doubles.
            if self._heading.flags & _LOGICAL_FLAG and length == len(rows):
                dtype = np.dtype(np.uint8)
            values = elements.values(dtype, length)
            if self._is_complex:
                values = joined_parts(values, elements.values(*elements.tag()))
            elements.finish()
        return checked_columns(self.source, self.shape, values, rows, pointers, limit)


class _Version4(NamedArrays):
    """SciPy reads this version in plain Python. Its headers do not show which variables are complex."""

    transposing = TRANSPOSING

    def __init__(self, source: Source) -> None:
        from scipy.io import whosmat

        self.source = source
        with source.reporting(), source.open_raw() as raw, warnings.catch_warnings(action="error"):
            self._variables = {name: (shape, kind) for name, shape, kind in whosmat(raw)}  # type: ignore[arg-type]

    @property
    def names(self) -> Collection[str]:
        return self._variables

    def _open(self, name: str) -> Stored | str:
        shape, kind = self._variables[name]
        if kind == "char":
            return class_description(kind)
        return _OldVariable(self.source, name, tuple(map(int, shape)), kind == "sparse")


class _OldVariable(Stored):
    disk_remedy = _DISK_REMEDY

    def __init__(self, source: Source, name: str, shape: tuple[int, ...], is_sparse: bool) -> None:
        self.source, self.name, self.shape, self.is_sparse = source, name, shape, is_sparse
        self.dtype = np.dtype(np.float64)

    def load(self, limit: int, remedy: str = "") -> Any:
        from scipy.io import loadmat

        from sparsefit.data.matrices.sparse_files import canonical, check_shape

        source = self.source
        # SciPy copies the bytes that it has read.
        source.require_room(
            2 * (source.size if self.is_sparse else min(source.size, 8 * self.size)), limit, remedy
        )
        with source.reporting(), source.open_raw() as raw, warnings.catch_warnings(action="error"):
            warnings.simplefilter("ignore", DeprecationWarning)  # Of the class of a sparse matrix.
            values = loadmat(raw, variable_names=[self.name])[self.name]  # type: ignore[arg-type]
        if not self.is_sparse:
            return values
        check_shape(source, values.shape, limit)
        return canonical(values)
