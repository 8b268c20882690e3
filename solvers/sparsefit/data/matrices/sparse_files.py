"""Build sparse matrices from untrusted indices. SciPy's compiled routines do not check them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from sparsefit.data.matrices.numpy_files import Archive
from sparsefit.data.messages import size_text
from sparsefit.data.source import Source
from sparsefit.data.vectors import require_numbers
from sparsefit.errors import InputError

# A fit keeps a few float64 vectors as long as each side, however few entries there are.
_BYTES_PER_SIDE = 256
BYTES_PER_ENTRY = 12
_INDEX_KEYS = ("shape", "indices", "indptr", "row", "col", "coords", "offsets")


def check_shape(source: Source, shape: tuple[int, int], limit: int) -> None:
    if min(shape) < 1:
        raise InputError(f"{source.name}: is empty, with shape {shape}. It needs a row and a column.")
    if _BYTES_PER_SIDE * max(shape) > limit:
        raise InputError(
            f"{source.name}: declares {shape[0]} rows and {shape[1]} columns, too many for the memory "
            f"limit of {size_text(limit)}. Check its indices, or raise --memory-limit."
        )


def read_sparse_archive(archive: Archive, limit: int) -> Any:
    """Read what `scipy.sparse.save_npz` wrote, after the checks that `load_npz` leaves out."""
    source = archive.source
    arrays = {key: stored for key in ("data", "format", *_INDEX_KEYS) if (stored := archive.find(key))}
    source.require_room(sum(stored.size * stored.dtype.itemsize for stored in arrays.values()), limit)
    require_numbers(source.name, arrays["data"].dtype)
    if any(stored.dtype.kind not in "iu" for key, stored in arrays.items() if key in _INDEX_KEYS):
        raise source.damaged("its shape or its indices are not whole numbers")
    with source.reporting(), source.open_raw() as raw:
        matrix: Any = sparse.load_npz(raw)
        if matrix.format not in ("csr", "csc", "coo") or matrix.ndim != 2:
            raise InputError(f"{source.name}: is not a CSR, CSC or COO matrix. Save matrix.tocsr() instead.")
        check_shape(source, matrix.shape, limit)
        if matrix.format != "coo":
            _check_structure(source, matrix, arrays["data"].size)
    return canonical(matrix)


def checked_columns(
    source: Source, shape: tuple[int, ...], values: Any, rows: Any, pointers: Any, limit: int
) -> Any:
    """From MATLAB's compressed columns, whose `values` and `rows` may have room to spare."""
    with source.reporting():
        height, width = shape
        check_shape(source, (height, width), limit)
        if rows.dtype.kind not in "iu" or pointers.dtype.kind not in "iu" or len(pointers) != width + 1:
            raise source.damaged("a sparse matrix's indices do not suit its shape")
        count = int(pointers[-1])
        rows, values = rows[:count], values[:count].astype(values.dtype.newbyteorder("="), copy=False)
        # Checked before they are narrowed, which could bring a wrong one into range.
        for indices, end in ((rows, height), (pointers, len(rows) + 1)):
            if len(indices) and not 0 <= indices.min() <= indices.max() < end:
                raise source.damaged("a sparse matrix has an index that is out of range")
        index_type = np.int32 if max(count, height, width) < 2**31 else np.int64
        rows, pointers = rows.astype(index_type, copy=False), pointers.astype(index_type, copy=False)
        matrix = sparse.csc_array((values, rows, pointers), shape=(height, width))
        _check_structure(source, matrix, count)
    return canonical(matrix)


def _check_structure(source: Source, matrix: Any, entries: int) -> None:
    if matrix.nnz != entries or (matrix.indptr[1:] < matrix.indptr[:-1]).any():
        raise source.damaged("its index pointers do not rise from 0 to the number of entries")
    matrix.check_format(full_check=True)


def canonical(matrix: Any) -> Any:
    """As CSR or CSC of floats, with no entry repeated."""
    if matrix.dtype != np.float32 and matrix.dtype.kind != "c":
        matrix.data = matrix.data.astype(np.float64, copy=False)
    matrix = sparse.csr_array(matrix) if matrix.format == "csr" else sparse.csc_array(matrix)
    matrix.sum_duplicates()
    return matrix
