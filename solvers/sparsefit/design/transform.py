"""The matrix T that scales each column, or mixes the columns of each group."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices


class Transform:
    """`matrix` is None for the identity, a vector for a diagonal, or a sparse block-diagonal matrix."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix
        # Cutting a block out of a sparse matrix takes longer than using it, and a round asks for one often.
        self._latest: tuple[Indices, Any] | None = None

    def block(self, index: Indices | None = None) -> Any:
        """T[index, index], in the same form as T. `index` lists whole groups."""
        if self._matrix is None or index is None:
            return self._matrix
        if self._matrix.ndim == 1:
            return self._matrix[index]
        latest = self._latest
        if latest is None or not np.array_equal(latest[0], index):
            latest = self._latest = index.copy(), self._matrix[index][:, index]
        return latest[1]

    def apply(self, table: Floats, index: Indices | None = None, transpose: bool = False) -> Floats:
        """table @ T[index, index], or its transpose."""
        block = self.block(index)
        if block is None:
            return table
        if block.ndim == 1:
            return np.ascontiguousarray(table * block)
        return np.ascontiguousarray(((block if transpose else block.T) @ table.T).T)

    def on_both_sides(self, products: Floats, index: Indices) -> Floats:
        """T' products T, on that block of T."""
        return np.ascontiguousarray(self.apply(self.apply(products, index).T, index))
