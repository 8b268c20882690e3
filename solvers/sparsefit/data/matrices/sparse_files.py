"""Build sparse matrices from untrusted indices. SciPy's compiled routines do not check them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from sparsefit.data.matrices.numpy_files import Archive
from sparsefit.data.messages import quoted, size_text
from sparsefit.data.source import Source
from sparsefit.data.vectors import require_real
from sparsefit.errors import InputError

# A fit keeps a few float64 vectors as long as each side, however few entries there are.
_BYTES_PER_SIDE = 256
BYTES_PER_ENTRY = 12


def check_shape(source: Source, shape: tuple[int, int], limit: int) -> None:
    if min(shape) < 1:
        raise InputError(f"{source.name}: is empty, with shape {shape}. It needs a row and a column.")
    if _BYTES_PER_SIDE * max(shape) > limit:
        raise InputError(
            f"{source.name}: declares {shape[0]} rows and {shape[1]} columns, too many for the memory "
            f"limit of {size_text(limit)}. Check its indices, or raise --memory-limit."
        )


def from_entries(source: Source, shape: tuple[int, int], rows: Any, columns: Any, values: Any) -> Any:
    """Return a CSC matrix from 0-based positions. Entries at the same position are added."""
    _check_indices(source, rows, shape[0], len(values), "row")
    _check_indices(source, columns, shape[1], len(values), "column")
    index = np.int32 if max(shape) < 2**31 else np.int64
    return sparse.csc_array((values, (rows.astype(index), columns.astype(index))), shape=shape)


def read_sparse_archive(archive: Archive, limit: int) -> Any:
    """Read what `scipy.sparse.save_npz` wrote."""
    source = archive.source
    room = limit

    def load(key: str) -> Any:
        nonlocal room
        stored = archive.find(key)
        if stored is None:
            raise source.damaged(f"a sparse matrix with no array {key!r}")
        source.require_room(limit - room + stored.size * stored.dtype.itemsize, limit)
        room -= stored.size * stored.dtype.itemsize
        return stored.load(limit)

    with source.reporting():
        layout = str(load("format").astype(str).item())
        sides = load("shape")
    if layout not in ("csr", "csc", "coo"):
        raise InputError(f"{source.name}: is in sparse format {quoted(layout)}. Save matrix.tocsr() instead.")
    if sides.shape != (2,) or sides.dtype.kind not in "iu":
        raise source.damaged("its shape is not two whole numbers")
    shape = int(sides[0]), int(sides[1])
    check_shape(source, shape, limit)
    values = load("data")
    require_real(source.name, values.dtype)
    if values.ndim != 1:
        raise source.damaged("its values are not a vector")
    if values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    if layout != "coo":
        return _compressed(source, layout, shape, values, load("indices"), load("indptr"))
    positions = load("coords") if "coords" in archive.members else (load("row"), load("col"))
    if isinstance(positions, np.ndarray) and positions.shape[:1] != (2,):
        raise source.damaged("its coordinates are not two vectors")
    return from_entries(source, shape, positions[0], positions[1], values)


def _compressed(
    source: Source, layout: str, shape: tuple[int, int], values: Any, indices: Any, starts: Any
) -> Any:
    runs, length = shape if layout == "csr" else shape[::-1]
    _check_indices(source, indices, length, len(values), "column" if layout == "csr" else "row")
    _check_indices(source, starts, len(values) + 1, runs + 1, "pointer")
    if starts[0] != 0 or starts[-1] != len(values) or (starts[1:] < starts[:-1]).any():
        raise source.damaged("its index pointers do not rise from 0 to the number of entries")
    index = np.int32 if max(*shape, len(values)) < 2**31 else np.int64
    build = sparse.csr_array if layout == "csr" else sparse.csc_array
    matrix = build((values, indices.astype(index, copy=False), starts.astype(index, copy=False)), shape=shape)
    matrix.sum_duplicates()
    return matrix


def _check_indices(source: Source, indices: Any, bound: int, count: int, kind: str) -> None:
    if indices.shape != (count,) or indices.dtype.kind not in "iu":
        raise source.damaged(f"its {kind} indices are not {count} whole numbers")
    if count and (indices.min() < 0 or indices.max() >= bound):
        entry = np.flatnonzero((indices < 0) | (indices >= bound))[0]
        raise source.damaged(f"the {kind} index of entry {entry + 1} is out of range")
