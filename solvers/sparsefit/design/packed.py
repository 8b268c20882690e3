"""A few columns, copied out of the matrix into the form that the inner solvers read."""

from __future__ import annotations

from collections.abc import Callable
from math import isqrt
from typing import Any, TypeAlias

import numpy as np

from sparsefit.arrays import Floats, Indices, aligned_table
from sparsefit.design.products import block_product, summed_over_threads, threaded_product
from sparsefit.kernels import compiled
from sparsefit.records import cached_property, record
from sparsefit.threads import split_among_threads

# A Gram matrix's multiplications run this many times faster than those of a matrix times a vector.
_GRAM_ADVANTAGE = 6
# Centring and weighting an entry into fresh memory takes as long as this many of the latter.
_WEIGHTING_WORK = 6
_COPYING_WORK = 3
# A function of the fitted values, such as an exponential, takes as long as this many for each.
_FUNCTION_WORK = 20
# A run of rows is multiplied twice, and should still be in the cache the second time.
_RUN_BYTES = 2 << 20
_RUN_ROWS = 8192
_PANEL_CELLS = 1 << 16
# Added to the diagonal, as a share of it, so that a Gram matrix in single precision stays positive definite.
ROUNDED_RIDGE = 4e-6
SPARSE_ENTRY_WORK = 4.0  # A sparse multiplication takes as long as this many dense ones.
LANES = 8  # the vectors that the sparse kernels carry at once

# From the fitted values on a run of rows, which it may overwrite, to a table of the same shape.
RowFunction: TypeAlias = Callable[[Floats, slice], Floats]


def _sum_over_runs(run: Callable[[slice], Floats], height: int, step: int, work: float) -> Floats:
    def add(first: int, end: int) -> Floats:
        total = run(slice(first, min(first + step, end)))
        for top in range(first + step, end, step):
            total += run(slice(top, min(top + step, end)))
        return total

    return summed_over_threads(add, height, work)


def in_panels(function: Callable[[slice], None], count: int, height: int, entry_work: float) -> None:
    """Share that many columns among the threads, in runs that stay in the second-level cache."""
    step = max(_PANEL_CELLS // height // 8, 1) * 8

    def run(first: int, end: int) -> None:
        for left in range(first, end, step):
            function(slice(left, min(left + step, end)))

    split_among_threads(run, count, entry_work * count * height)


def interleaved(vectors: Floats) -> Floats:
    """Up to `LANES` vectors, entry by entry, as the sparse kernels take them."""
    table = aligned_table(vectors.shape[1], LANES)
    table[:, : len(vectors)], table[:, len(vectors) :] = vectors.T, 0.0
    return table.reshape(-1)


@record
class DenseColumns:
    """Column j is the row `table[j]`. `buffer`, if any, starts with the table and has room to grow.

    A table in single precision gives products in single precision.
    """

    table: Floats
    buffer: Floats | None = None
    is_dense = True

    @classmethod
    def empty(cls, height: int, kind: Any = np.float64) -> DenseColumns:
        return cls(np.empty((0, height), kind))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape

    @property
    def cost(self) -> float:
        """The multiplications in one product."""
        return self.shape[0] * self.shape[1]

    @property
    def nbytes(self) -> int:
        return len(self.table) * self.table.strides[0]

    @property
    def is_rounded(self) -> bool:
        return self.table.itemsize == 4

    def rounded(self) -> DenseColumns:
        return DenseColumns.empty(self.shape[1], np.float32).join(self)

    def dense(self) -> Floats:
        return self.table

    def centred(self, means: Floats) -> DenseColumns:
        """Subtract the means, in place."""
        np.subtract(self.table, means[:, None], out=self.table)
        return self

    def mixed(self, transform: Any) -> DenseColumns:
        """Multiply on the right by a sparse matrix, or in place by a diagonal given as a vector."""
        if transform.ndim == 2:
            return DenseColumns(np.ascontiguousarray(transform.T @ self.table))
        np.multiply(self.table, transform[:, None], out=self.table)
        return self

    def weighted(self, weights: Floats | None, centre: bool) -> DenseColumns:
        """Columns whose plain Gram matrix is the weighted one, about the weighted means if `centre`."""
        if weights is None:
            return self
        table = aligned_table(len(self.table), len(weights), self.table.dtype)
        weights = weights.astype(table.dtype, copy=False)
        roots = np.sqrt(weights)

        def weigh(first: int, end: int) -> None:
            part = self.table[first:end]
            if centre:
                means = block_product(weights[None], part.T)[0] / weights.sum()
                part = np.subtract(part, means[:, None], out=table[first:end])
            np.multiply(part, roots, out=table[first:end])

        split_among_threads(weigh, len(table), _WEIGHTING_WORK * table.size)
        return DenseColumns(table)

    def join(self, other: DenseColumns) -> DenseColumns:
        """Append columns. The result may share this object's buffer, so use only the result."""
        return self.extended(other.shape[0], other.write, _COPYING_WORK)

    def write(self, part: slice, out: Floats) -> None:
        out[:] = self.table[part]

    def extended(self, count: int, write: Callable[[slice, Floats], None], entry_work: float) -> DenseColumns:
        """The same for `count` columns that are made a few at a time, and so are written to memory once."""
        (old, height), buffer = self.table.shape, self.buffer
        if buffer is None or len(buffer) < old + count:
            buffer = aligned_table(4 * (old + count), height, self.table.dtype)
            buffer[:old] = self.table
        room = buffer[old : old + count]
        in_panels(lambda part: write(part, room[part]), count, height, entry_work)
        return DenseColumns(buffer[: old + count], buffer)

    def after(self, count: int) -> DenseColumns:
        """A view of all but the first `count` columns."""
        return DenseColumns(self.table[count:])

    def take(self, positions: Indices) -> DenseColumns:
        """Keep the columns at these ascending positions, in place."""
        compiled.gather_rows(self.table.view(np.uint8), positions, self.table.view(np.uint8))
        return DenseColumns(self.table[: len(positions)], self.buffer)

    def subset(self, positions: Indices) -> DenseColumns:
        return DenseColumns(self.table[positions])

    def multiply(self, values: Floats) -> Floats:
        return threaded_product(values, self.table)

    def correlate(self, vectors: Floats) -> Floats:
        return threaded_product(vectors, self.table.T)

    def correlate_function(self, points: Floats, function: RowFunction) -> Floats:
        """`correlate(function(multiply(points)))` in one pass, as if there were a last column of ones."""
        width, height = self.table.shape

        def run(rows: slice) -> Floats:
            block, sums = self.table[:, rows], np.zeros(points.shape)
            fitted = aligned_table(len(points), block.shape[1], block.dtype)
            compiled.combine(fitted, points, block)
            compiled.add_dots(sums, function(fitted, rows), block)
            return sums

        step = min(max(_RUN_BYTES // (self.table.itemsize * width) // 512 * 512, 512), _RUN_ROWS)
        return _sum_over_runs(run, height, step, len(points) * height * (width / 2 + _FUNCTION_WORK))

    def norms(self) -> Floats:
        return np.sqrt(np.vecdot(self.table, self.table))

    def gram_rows(self, first: int, end: int, out: Floats) -> None:
        """Write rows first..end of the Gram matrix, up to column `end`."""
        rows = self.table[first:end]
        np.matmul(rows, self.table[:first].T, out=out[:, :first])
        np.matmul(rows, rows.T, out=out[:, first:end])
        if self.is_rounded:
            np.einsum("ii->i", out[:, first:end])[:] *= 1 + ROUNDED_RIDGE

    def quadratic(self) -> Any:
        if self.is_rounded:
            return compiled.Quadratic.single(self.table)
        return compiled.Quadratic.dense(self.table, False)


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
    def cost(self) -> float:
        return SPARSE_ENTRY_WORK * (self.matrix.nnz + 8 * len(self.means))

    @property
    def nbytes(self) -> int:
        """With the copy that is held by rows."""
        return 2 * int(self.matrix.data.nbytes + self.matrix.indices.nbytes)

    def dense(self) -> Floats:
        table: Floats = self.matrix.T.toarray(order="C")
        return table - self.means[:, None]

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

    subset = take

    @cached_property
    def _transpose(self) -> Any:
        """The rows, as the columns of a compiled matrix."""
        transpose = self.matrix.tocsr().T
        return SparseColumns(transpose, np.zeros(transpose.shape[1]), 0.0).quadratic()

    def multiply(self, values: Floats) -> Floats:
        if len(values) > 1 and "_transpose" in vars(self):
            fitted = np.empty((len(values), self.matrix.shape[0]))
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

        height = self.matrix.shape[0]
        sums = _sum_over_runs(
            run, height, _RUN_ROWS, 2 * len(parts) * self.cost + count * height * _FUNCTION_WORK
        )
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


Packed: TypeAlias = DenseColumns | SparseColumns


def extend_gram(columns: Packed, gram: Floats, first: int, end: int) -> None:
    """Fill in rows and columns first..end of a Gram matrix whose corner before `first` is known."""

    def fill(low: int, high: int) -> None:
        # Threads get equal areas of the triangle, not equal numbers of rows.
        top, bottom = (isqrt(first**2 + area) for area in (low, high))
        if top < bottom:
            columns.gram_rows(top, bottom, gram[top:bottom])
            compiled.mirror(gram, top, bottom)

    area = end**2 - first**2
    split_among_threads(fill, area, area / 2 * columns.cost / max(end, 1) / _GRAM_ADVANTAGE)
