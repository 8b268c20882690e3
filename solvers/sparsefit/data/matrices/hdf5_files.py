"""Read HDF5 files, and MAT-files of version 7.3, which are HDF5 with every array transposed.

A file can point to others, by an external link, external storage or a virtual dataset. None is followed.
"""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sparsefit.data.matrices.matlab_classes import (
    NUMERIC_CLASSES,
    TRANSPOSING,
    class_description,
    complex_type,
    joined_parts,
)
from sparsefit.data.matrices.named_arrays import NamedArrays, Stored
from sparsefit.data.source import Source
from sparsefit.errors import InputError

_MOST_LINKS = 16  # on the way to one dataset, as in the HDF5 library
_PARTS = ("real", "imag")
_BROKEN = "a broken link"
_CHECKSUM_BYTES = 4
_TRANSPOSING = "MATLAB, Julia, R and Fortran write HDF5 that way. Save its transpose."


@contextmanager
def opened(source: Source) -> Iterator[Any]:
    """By way of Python's own file, so that a pipe's bytes serve too, and no lock is taken."""
    try:
        import h5py
    except ImportError:
        raise InputError(
            f"{source.name}: is an HDF5 file, as MATLAB's -v7.3 writes too. "
            "Run pip install 'sparsefit[hdf5]', or save it as .npz or with -v7."
        ) from None
    # Each chunk is wanted once, so a cache of them would only take memory.
    with source.reporting(), source.open_raw() as raw, h5py.File(raw, "r", rdcc_nbytes=0) as file:
        yield file


def reach(file: Any, path: str) -> Any:
    """The dataset or group, or else why it is not read. h5py would follow any link on the way."""
    import h5py

    place, steps, links = file, path.split("/"), 0
    while steps:
        step = steps.pop(0)
        if step in ("", "."):
            continue
        link = place.get(step, getlink=True) if isinstance(place, h5py.Group) else None
        if link is None or links > _MOST_LINKS:
            return _BROKEN
        if isinstance(link, h5py.HardLink):
            place = place[step]
        elif isinstance(link, h5py.SoftLink):
            place = file if link.path.startswith("/") else place
            steps, links = [*link.path.split("/"), *steps], links + 1
        else:
            return "a link to another file"
    if isinstance(place, h5py.Dataset) and (place.is_virtual or place.external):
        return "a dataset whose values are in other files"
    return place


def as_numbers(values: Any) -> Any:
    """MATLAB's complex numbers are records of two parts. h5py knows its own."""
    return joined_parts(values["real"], values["imag"]) if values.dtype.names else values


def _number_type(stored: np.dtype[Any]) -> np.dtype[Any]:
    is_complex = stored.names == _PARTS and all(stored[part].kind in "iuf" for part in _PARTS)
    return complex_type(stored["real"]) if is_complex else stored


def _unread_kind(dataset: Any) -> str | None:
    import h5py

    if dataset.shape is None:
        return "an empty dataset"
    dtype = _number_type(dataset.dtype)
    # Such text is kept in a heap, on which the library loops for ever if one of its lengths is damaged.
    if dtype.hasobject and h5py.check_string_dtype(dtype):
        return "text of variable length"
    if dtype.kind not in "biufcS":
        return "a table of records" if dtype.names else "a dataset of neither numbers nor text"
    # NetCDF 4 is HDF5, and its stored numbers need not be the values.
    attributes = dataset.attrs
    if "scale_factor" in attributes or "add_offset" in attributes:
        return "a dataset packed with a scale_factor or an add_offset"
    if dtype.kind in "iuf":
        codes = (attributes[name] for name in ("_FillValue", "missing_value") if name in attributes)
        if not all(np.isnan(code).all() for code in codes):
            return "a dataset with a code for missing values"
    if dataset.size and not dataset.id.get_storage_size():
        return "a dataset that was created and never written"
    settings = dataset.id.get_create_plist()
    for number in (settings.get_filter(place)[0] for place in range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            return f"compressed by filter {number}, unknown to h5py"
    return None


class Hdf5File(NamedArrays):
    """Its names are paths, with no leading slash."""

    def __init__(self, source: Source, is_matlab: bool = False) -> None:
        self.source, self._is_matlab = source, is_matlab
        self.transposing = TRANSPOSING if is_matlab else _TRANSPOSING
        self._names: dict[str, None] = {}
        with opened(source) as file:
            if is_matlab:
                # The contents of cells and objects are under #refs# and #subsystem#.
                self._names = dict.fromkeys(name for name in file if not name.startswith("#"))
            else:
                self._list_paths(file)

    def _list_paths(self, file: Any) -> None:
        """The visit goes through hard links alone, and to each group once."""
        paths: list[bytes] = []
        file.id.links.visit(paths.append)
        names = [path.decode(errors="replace") for path in paths]
        groups = set(map(posixpath.dirname, names))
        self._names = dict.fromkeys(name for name in names if name not in groups)
        if "OCTAVE_NEW_FORMAT" in getattr(reach(file, min(names, default="")), "attrs", ()):
            raise InputError(f"{self.source.name}: is in Octave's own HDF5 layout. Save it with -v7.")

    @property
    def names(self) -> Collection[str]:
        return self._names

    def key(self, name: str) -> str | None:
        """A path may also be that of a group, or lead through a link to one."""
        path = posixpath.normpath("/" + name).lstrip("/")
        if path in self._names:
            return path
        if self._is_matlab or not path or not name.isprintable():
            return None
        with opened(self.source) as file:
            found = reach(file, path)
            return None if isinstance(found, str) and found == _BROKEN else path

    def _open(self, name: str) -> Stored | str:
        import h5py

        with opened(self.source) as file:
            found = reach(file, name)
            if isinstance(found, str):
                return found
            is_matlab = self._is_matlab or "MATLAB_class" in found.attrs
            if is_matlab:
                kind = found.attrs["MATLAB_class"]
                kind = kind.decode(errors="replace") if isinstance(kind, bytes) else str(kind)
                if kind not in NUMERIC_CLASSES:
                    return class_description(kind)
                if "MATLAB_sparse" in found.attrs:
                    return _SparseGroup.of(self.source, name, found)
                if found.attrs.get("MATLAB_empty"):
                    return "an empty array"
            if not isinstance(found, h5py.Dataset):
                return "a group" if isinstance(found, h5py.Group) else "a named type"
            return _unread_kind(found) or Hdf5Array(self.source, name, found, is_matlab)


class Hdf5Array(Stored):
    """`shape` and `chunks` are as the writer saw them. It holds no open file, and can go to a worker."""

    disk_remedy = "save it to a file, which can stay on disk"

    def __init__(self, source: Source, name: str, dataset: Any, is_transposed: bool) -> None:
        import h5py

        self.source, self.name, self.is_transposed = source, name, is_transposed
        direction = -1 if is_transposed else 1
        self.shape, self.chunks = dataset.shape[::direction], dataset.chunks and dataset.chunks[::direction]
        self.dtype = _number_type(dataset.dtype)
        self.chunk_bytes = int(np.prod(dataset.chunks or 0, dtype=float)) * dataset.dtype.itemsize
        self._item_bytes = dataset.dtype.itemsize + (self.dtype.itemsize if dataset.dtype.names else 0)
        # The library converts some types, such as integers of 12 bits, as it reads them.
        is_native = self.dtype.kind in "iuf" and dataset.id.get_type() == h5py.h5t.py_create(self.dtype)
        self._offset = dataset.id.get_offset() if is_native else None

    def read(self, file: Any, place: tuple[slice, ...] = ()) -> Any:
        dataset = reach(file, self.name)
        values = as_numbers(np.asarray(dataset[place[::-1] if self.is_transposed else place]))
        return values.T if self.is_transposed else values

    def _check_chunks(self) -> None:
        """HDF5 trusts their sizes: as of 2.0 it crashes on a chunk that is shorter than its checksum."""
        if not self.chunks:
            return
        size = self.source.size
        with opened(self.source) as file:
            dataset = reach(file, self.name)
            is_filtered = bool(dataset.id.get_create_plist().get_nfilters())
            least = 1 + _CHECKSUM_BYTES * dataset.fletcher32 if is_filtered else self.chunk_bytes
            # The visit ends at the first answer that is not None.
            if dataset.id.chunk_iter(lambda chunk: None if least <= chunk.size <= size else True):
                raise self.source.damaged("a chunk has an impossible size")

    def load(self, limit: int, remedy: str = "") -> Any:
        self.source.require_room(max(self.size * self._item_bytes, self.chunk_bytes), limit, remedy)
        self._check_chunks()
        with opened(self.source) as file:
            return self.read(file)

    def on_disk(self, limit: int) -> Any:
        if self.source.path is None:
            return None
        if self._offset is not None:
            if self._offset + self.size * self.dtype.itemsize > self.source.size:
                raise self.source.damaged(f"it is too small for the shape {self.shape} that it declares")
            return self.mapped(self._offset, "F" if self.is_transposed else "C")
        from sparsefit.data.matrices.hdf5_shards import chunked_shards

        self._check_chunks()
        return chunked_shards(self, limit)


class _SparseGroup(Stored):
    """Compressed columns: the pointers `jc` and, unless all is zero, the rows `ir` and the `data`."""

    is_sparse = True

    def __init__(self, source: Source, name: str, height: int, parts: dict[str, Hdf5Array]) -> None:
        self.source, self.name, self._parts = source, name, parts
        self.shape = height, parts["jc"].size - 1
        self.dtype = parts["data"].dtype if "data" in parts else np.dtype(np.float64)

    @classmethod
    def of(cls, source: Source, name: str, group: Any) -> _SparseGroup | str:
        parts = {}
        for part in filter(list(group).__contains__, ("jc", "ir", "data")):
            dataset = reach(group.file, f"{name}/{part}")
            if kind := dataset if isinstance(dataset, str) else _unread_kind(dataset):
                return kind
            parts[part] = Hdf5Array(source, f"{name}/{part}", dataset, is_transposed=False)
        return cls(source, name, int(np.asarray(group.attrs["MATLAB_sparse"]).item()), parts)

    def load(self, limit: int, remedy: str = "") -> Any:
        from sparsefit.data.matrices.sparse_files import checked_columns

        self.source.require_room(sum(part.size * part.dtype.itemsize for part in self._parts.values()), limit)
        values, rows, pointers = (
            self._parts[part].load(limit).ravel() if part in self._parts else np.empty(0, np.int32)
            for part in ("data", "ir", "jc")
        )
        return checked_columns(self.source, self.shape, values, rows, pointers, limit)
