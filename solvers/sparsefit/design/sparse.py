"""A SciPy sparse matrix, held by columns and never made dense."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from sparsefit.arrays import Floats, Indices
from sparsefit.design.listed_sparse import ListedSparse
from sparsefit.design.moments import Moments
from sparsefit.design.operator import Result
from sparsefit.design.sparse_columns import LANES, SparseColumns, interleaved
from sparsefit.design.watch import Probed
from sparsefit.errors import InputError
from sparsefit.kernels import compiled
from sparsefit.threads import split_among_threads

LARGEST_SIDE = 2**31 - 1
_COLUMN_ENTRIES = 5  # that take as long as starting on a column


def check_structure(matrix: Any) -> None:
    """Refuse indices that would lead a kernel, or SciPy's own routines, outside their arrays."""
    if matrix.format == "coo":
        lists = list(zip(matrix.coords, matrix.shape, strict=True))
        sound = all(index.shape == matrix.data.shape for index, _ in lists)
    else:
        block = matrix.blocksize if matrix.format == "bsr" else (1, 1)
        sides = [side // size for side, size in zip(matrix.shape, block, strict=True)]
        major, minor = sides[::-1] if matrix.format == "csc" else sides
        starts, lists = matrix.indptr, [(matrix.indices, minor)]
        sound = starts.shape == (major + 1,) and starts.dtype.kind == "i" and starts[0] == 0
        sound = sound and (starts[1:] >= starts[:-1]).all()
        sound = sound and starts[-1] <= len(matrix.indices) == len(matrix.data)
    for index, side in lists:
        sound = sound and index.dtype.kind == "i" and index.ndim == 1
        # Read as unsigned, a negative index is too large as well.
        sound = sound and (index.size == 0 or index.view(index.dtype.str.replace("i", "u")).max() < side)
    if not sound:
        raise InputError(
            "the sparse matrix is malformed: its indices do not fit its shape. Build it again.",
            about_data=True,
        )


def _canonical(matrix: Any) -> Any:
    """Return float64 columns with sorted, distinct rows, sharing the caller's arrays where they qualify."""
    if max(matrix.shape) > LARGEST_SIDE:
        raise InputError(
            f"a sparse matrix may have at most {LARGEST_SIDE} rows and columns, not {matrix.shape}.",
            about_data=True,
        )
    if matrix.format not in ("csc", "csr", "coo", "bsr"):
        matrix = matrix.tocoo()
    check_structure(matrix)
    if matrix.dtype != np.float64:
        # Before duplicates are summed, which a small integer type could overflow.
        data = matrix.data.astype(np.float64)
        parts = (matrix.coords,) if matrix.format == "coo" else (matrix.indices, matrix.indptr)
        matrix = type(matrix)((data, *parts), shape=matrix.shape)
    matrix = matrix.tocsc()
    arrays: Any = tuple(np.ascontiguousarray(array) for array in (matrix.data, matrix.indices, matrix.indptr))
    matrix = scipy.sparse.csc_array(arrays, shape=matrix.shape)
    if not compiled.is_ascending(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)):
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


class SparseDesign(Probed):
    is_sparse = True

    def __init__(self, matrix: Any) -> None:
        self.matrix = _canonical(matrix)
        self.shape = self.matrix.shape
        whole = SparseColumns(self.matrix, np.zeros(self.shape[1]), self.shape[0])
        self._compiled, self.pass_cost = whole.quadratic(), whole.cost

    def correlate(self, vectors: Floats) -> Floats:
        out = np.empty((len(vectors), self.shape[1]))
        for first in range(0, len(vectors), LANES):
            self._correlate_few(vectors[first : first + LANES], out[first : first + LANES])
        return self.remember(vectors, out)

    def sample(self) -> Floats:
        """The first entry of each column that is full, since no other can be shifted in place."""
        starts = self.matrix.indptr
        entries: Floats = self.matrix.data[starts[:-1][np.diff(starts) == self.shape[0]]]
        return entries

    def _correlate_few(self, vectors: Floats, out: Floats) -> None:
        if len(vectors) == 1:
            kernel, side, target = compiled.sparse_correlate, np.ascontiguousarray(vectors[0]), out[0]
        else:
            kernel, side, target = compiled.sparse_correlate_eight, interleaved(vectors), out
        starts, width = self.matrix.indptr, self.shape[1]

        def column_at(work: int) -> int:
            # Threads get like shares of the work.
            return bisect_left(range(width), work, key=lambda j: int(starts[j]) + _COLUMN_ENTRIES * j)

        def run(first: int, end: int) -> None:
            first, end = column_at(first), column_at(end)
            if first < end:
                kernel(self._compiled, side, target[..., first:end], first, end)

        split_among_threads(run, self.matrix.nnz + _COLUMN_ENTRIES * width, self.pass_cost)

    def multiply(self, index: Indices, values: Floats) -> Floats:
        product: Floats = compiled.sparse_multiply(self._compiled, index, np.ascontiguousarray(values))
        return product

    def columns(self, index: Indices) -> SparseColumns:
        return ListedSparse(self.matrix, self._compiled, index.copy(), np.zeros(len(index)))

    def moments(self, weights: Floats, centre: bool = True) -> Moments:
        origins, sums = np.empty(self.shape[1]), np.zeros((3, self.shape[1]))
        compiled.add_sparse_moments(self._compiled, weights, centre, origins, sums)
        return Moments.about(origins, float(weights.sum()), sums, centre).remeasured(
            origins, weights, self.columns
        )

    def frobenius_norm(self) -> float:
        return float(np.linalg.norm(self.matrix.data))

    def checksum(self, first_row: int = 0) -> int:
        return int(compiled.sparse_checksum(self._compiled, self.shape[1], first_row))

    def shifted(self, shift: Floats) -> SparseDesign:
        """Only columns that are nearly full lie far from zero, so this adds few entries."""
        moved, height = np.flatnonzero(shift), self.shape[0]
        rows = np.tile(np.arange(height), len(moved))
        return self.patched(rows, np.repeat(moved, height), np.repeat(-shift[moved], height))

    def patched(self, rows: Indices, columns: Indices, changes: Floats) -> SparseDesign:
        return SparseDesign(
            self.matrix + scipy.sparse.csc_array((changes, (rows, columns)), shape=self.shape)
        )

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *vectors: Any,
        height: int | None = None,
    ) -> Result:
        return function(self.matrix, *vectors)
