"""A few dense columns, copied out of the matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, aligned_table
from sparsefit.design.products import (
    FUNCTION_WORK,
    RUN_ROWS,
    RowFunction,
    block_product,
    sum_over_runs,
    threaded_product,
)
from sparsefit.kernels import compiled
from sparsefit.records import record
from sparsefit.threads import split_among_threads

# Centring and weighting an entry into fresh memory takes as long as this many multiplications.
_WEIGHTING_WORK = 6
_COPYING_WORK = 3
# A run of rows is multiplied twice, and should still be in the cache the second time.
_RUN_BYTES = 2 << 20
_PANEL_CELLS = 1 << 16
# Added to the diagonal, as a share of it, so that a Gram matrix in single precision stays positive definite.
ROUNDED_RIDGE = 4e-6


def in_panels(function: Callable[[slice], None], count: int, height: int, entry_work: float) -> None:
    """Share that many columns among the threads, in runs that stay in the second-level cache."""
    step = max(_PANEL_CELLS // height // 8, 1) * 8

    def run(first: int, end: int) -> None:
        for left in range(first, end, step):
            function(slice(left, min(left + step, end)))

    split_among_threads(run, count, entry_work * count * height)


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

    def copied(self) -> DenseColumns:
        return DenseColumns(self.table)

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

        step = min(max(_RUN_BYTES // (self.table.itemsize * width) // 512 * 512, 512), RUN_ROWS)
        return sum_over_runs(run, height, step, len(points) * height * (width / 2 + FUNCTION_WORK))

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
