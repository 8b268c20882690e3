"""A few sparse columns, copied out of the matrix and centred only implicitly."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, aligned_table
from sparsefit.design.products import (
    FUNCTION_WORK,
    RUN_ROWS,
    RowFunction,
    sum_over_runs,
)
from sparsefit.kernels import compiled
from sparsefit.records import cached_property, record

SPARSE_ENTRY_WORK = 4.0  # A sparse multiplication takes as long as this many dense ones.
LANES = 8  # the vectors that the sparse kernels carry at once


def interleaved(vectors: Floats) -> Floats:
    """Up to `LANES` vectors, entry by entry, as the sparse kernels take them."""
    table = aligned_table(vectors.shape[1], LANES)
    table[:, : len(vectors)], table[:, len(vectors) :] = vectors.T, 0.0
    return table.reshape(-1)


@record
class SparseColumns:
    """Column j is `matrix[:, j] - means[j] * u`, where u is all ones, or the root weights once weighted.

    The means are zero or make the columns orthogonal to u, so the Gram matrix is X'X - ||u||^2 * m m'.
    """

    matrix: Any
    means: Floats
    weight: float  # ||u||^2
    is_dense = False
    is_rounded = False

    @property
    def height(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def entries(self) -> int:
        return int(self.matrix.nnz)

    @property
    def cost(self) -> float:
        return SPARSE_ENTRY_WORK * (self.entries + 8 * len(self.means))

    @property
    def nbytes(self) -> int:
        """With the copy that is held by rows."""
        return 2 * int(self.matrix.data.nbytes + self.matrix.indices.nbytes)

    def dense(self) -> Floats:
        table: Floats = self.matrix.T.toarray(order="C")
        return table - self.means[:, None]

    def copied(self) -> SparseColumns:
        """The same, with no hold on the matrix that they came from."""
        return SparseColumns(self.matrix, self.means, self.weight)

    def centred(self, means: Floats) -> SparseColumns:
        return SparseColumns(self.matrix, means, self.weight)

    def mixed(self, transform: Any) -> SparseColumns:
        if transform.ndim == 2:
            matrix = (self.matrix @ transform).tocsc().sorted_indices()
            return SparseColumns(matrix, self.means @ transform, self.weight)
        self.matrix.data *= np.repeat(transform, np.diff(self.matrix.indptr))
        return SparseColumns(self.matrix, self.means * transform, self.weight)

    def weighted(self, weights: Floats | None, centre: bool) -> SparseColumns:
        if weights is None:
            return self
        matrix, total = self.matrix.copy(), float(weights.sum())
        matrix.data *= np.sqrt(weights)[matrix.indices]
        return SparseColumns(matrix, weights @ self.matrix / total if centre else self.means, total)

    def join(self, other: SparseColumns) -> SparseColumns:
        from scipy.sparse import hstack

        matrix = hstack([self.matrix, other.matrix], format="csc")
        return SparseColumns(matrix, np.concatenate([self.means, other.means]), self.weight)

    def take(self, positions: Indices) -> SparseColumns:
        return SparseColumns(self.matrix[:, positions], self.means[positions], self.weight)

    def subset(self, positions: Indices) -> SparseColumns:
        return self.take(positions)

    @cached_property
    def _transpose(self) -> Any:
        """The rows, as the columns of a compiled matrix."""
        transpose = self.matrix.tocsr().T
        return SparseColumns(transpose, np.zeros(transpose.shape[1]), 0.0).quadratic()

    def multiply(self, values: Floats) -> Floats:
        if len(values) > 1 and "_transpose" in vars(self):
            fitted = np.empty((len(values), self.height))
            for first in range(0, len(values), LANES):
                part = slice(first, first + LANES)
                compiled.sparse_correlate_eight(
                    self._transpose, interleaved(values[part]), fitted[part], 0, fitted.shape[1]
                )
        else:
            fitted = compiled.sparse_multiply(self.quadratic(), np.arange(len(self.means)), values)
        return fitted - (values @ self.means)[:, None]

    def correlate(self, vectors: Floats) -> Floats:
        return np.ascontiguousarray(vectors @ self.matrix) - vectors.sum(axis=1)[:, None] * self.means

    def correlate_function(self, points: Floats, function: RowFunction) -> Floats:
        """As for dense columns."""
        values, (count, length) = points[:, :-1], points.shape
        shifts, transpose = values @ self.means - points[:, -1], self._transpose
        parts = [slice(first, first + LANES) for first in range(0, count, LANES)]
        lanes = [interleaved(values[part]) for part in parts]

        def run(rows: slice) -> Floats:
            fitted = np.empty((count, rows.stop - rows.start))
            for part, own in zip(parts, lanes, strict=True):
                compiled.sparse_correlate_eight(transpose, own, fitted[part], rows.start, rows.stop)
            fitted -= shifts[:, None]
            table, sums = function(fitted, rows), np.empty(points.shape)
            for part in parts:
                own = aligned_table(length - 1, LANES)
                own[:] = 0.0
                compiled.sparse_spread_eight(transpose, table[part], own.reshape(-1), rows.start)
                sums[part, :-1] = own.T[: len(table[part])]
            sums[:, -1] = table.sum(axis=1)
            return sums

        work = 2 * len(parts) * self.cost + count * self.height * FUNCTION_WORK
        sums = sum_over_runs(run, self.height, RUN_ROWS, work)
        sums[:, :-1] -= sums[:, -1:] * self.means
        return sums

    def norms(self) -> Floats:
        return np.sqrt(np.maximum(self.quadratic().diagonal(len(self.means)), 0.0))

    def gram_rows(self, first: int, end: int, out: Floats) -> None:
        compiled.sparse_gram_rows(self.quadratic(), self._transpose, out, first, end)
        if self.means.any():
            out[:, :end] -= np.outer(self.weight * self.means[first:end], self.means[:end])

    def quadratic(self) -> Any:
        matrix = self.matrix
        starts, rows = matrix.indptr.astype(np.int64, copy=False), matrix.indices.astype(np.int32, copy=False)
        return compiled.Quadratic.sparse(
            starts, rows, matrix.data, self.means * self.weight**0.5, matrix.shape[0]
        )
