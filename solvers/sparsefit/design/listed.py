"""Columns that are read where they lie, in a dense matrix that is stored by column.

Writing a large copy into fresh memory takes as long as ten products with it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, aligned_table
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.products import summed_over_threads
from sparsefit.kernels import compiled
from sparsefit.records import cached_property
from sparsefit.threads import split_among_threads

_MEMORY_WORK = 2  # for each entry, since they are seldom in the cache


class ListedColumns(DenseColumns):
    """Column j is (lines[index[j]] - means[j]) * scales[j]. The `table` is copied out if it is needed."""

    def __init__(self, lines: Any, index: Indices, means: Floats, scales: Floats) -> None:
        self._lines, self._index, self._means, self._scales = lines, index, means, scales

    @cached_property
    def table(self) -> Floats:
        table = aligned_table(*self.shape)
        self.write(slice(None), table)
        return table

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self._index), self._lines.shape[1]

    @property
    def nbytes(self) -> int:
        """Once they are copied."""
        return 8 * int(self.cost)

    @property
    def is_rounded(self) -> bool:
        return False

    def write(self, part: slice, out: Floats) -> None:
        compiled.write_listed(out, self._lines, self._index[part], self._means[part], self._scales[part])

    def subset(self, positions: Indices | slice) -> ListedColumns:
        return ListedColumns(
            self._lines, self._index[positions], self._means[positions], self._scales[positions]
        )

    take = subset

    def after(self, count: int) -> ListedColumns:
        return self.subset(slice(count, None))

    def multiply(self, values: Floats) -> Floats:
        values = values * self._scales

        def multiply(first: int, end: int) -> Floats:
            fitted = np.empty((len(values), self.shape[1]))
            compiled.combine(fitted, values[:, first:end], self._lines, self._index[first:end])
            return fitted

        fitted = summed_over_threads(multiply, len(self._index), _MEMORY_WORK * self.cost)
        return fitted - (values @ self._means)[:, None]

    def correlate(self, vectors: Floats) -> Floats:
        sums, vectors = -np.outer(vectors.sum(axis=1), self._means), np.ascontiguousarray(vectors)

        def correlate(first: int, end: int) -> None:
            compiled.add_dots(sums[:, first:end], vectors, self._lines, self._index[first:end])

        split_among_threads(correlate, len(self._index), _MEMORY_WORK * self.cost)
        return sums * self._scales
