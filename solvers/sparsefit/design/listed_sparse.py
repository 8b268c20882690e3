"""Sparse columns that are read where they lie in the matrix.

On text, a few hundred columns hold half of the entries, so copying them in each round would rival a pass.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.sparse_columns import SparseColumns
from sparsefit.records import cached_property


class ListedSparse(SparseColumns):
    """The columns `index` of `whole`, whose compiled form is `stored`. `matrix` is copied out if needed."""

    def __init__(self, whole: Any, stored: Any, index: Indices, means: Floats) -> None:
        self._whole, self._stored, self._index = whole, stored, index
        vars(self).update(means=means, weight=whole.shape[0])

    @cached_property
    def matrix(self) -> Any:
        return self._whole[:, self._index]

    @property
    def height(self) -> int:
        return int(self._whole.shape[0])

    @cached_property
    def _bounds(self) -> tuple[Indices, Indices]:
        starts = self._whole.indptr
        return starts[self._index].astype(np.int64), starts[self._index + 1].astype(np.int64)

    @cached_property
    def entries(self) -> int:
        starts, ends = self._bounds
        return int((ends - starts).sum())

    @property
    def nbytes(self) -> int:
        """Once they are copied, both by column and by row."""
        return 2 * self.entries * int(self._whole.data.itemsize + self._whole.indices.itemsize)

    def _listing(self, index: Indices, means: Floats) -> ListedSparse:
        return ListedSparse(self._whole, self._stored, index, means)

    def centred(self, means: Floats) -> SparseColumns:
        return self._listing(self._index, means)

    def join(self, other: SparseColumns) -> SparseColumns:
        if not (isinstance(other, ListedSparse) and other._whole is self._whole):
            return super().join(other)
        return self._listing(np.append(self._index, other._index), np.append(self.means, other.means))

    def take(self, positions: Indices) -> SparseColumns:
        return self._listing(self._index[positions], self.means[positions])

    def quadratic(self) -> Any:
        return self._stored.listing(*self._bounds, self.means * self.weight**0.5)
