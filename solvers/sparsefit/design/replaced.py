"""A matrix in which a few columns are replaced by others that are held in memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.dense import DenseDesign
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.in_memory import is_sparse
from sparsefit.design.moments import Moments
from sparsefit.design.operator import Operator, Result
from sparsefit.design.packed import Packed
from sparsefit.design.sparse_columns import SparseColumns


def _with_columns(matrix: Any, index: Indices, table: Floats) -> Any:
    """A copy of the matrix whose column `index[k]` is the row `table[k]`."""
    if not is_sparse(matrix):
        matrix = matrix.astype(np.float64)
        matrix[:, index] = table.T
        return matrix
    from scipy.sparse import csc_array, hstack

    width = matrix.shape[1]
    order = np.arange(width)
    order[index] = width + np.arange(len(index))
    return hstack([matrix, csc_array(table.T)], format="csc")[:, order].sorted_indices()


def _on_block(
    function: Callable[..., Result], index: Indices, block: Any, table: Floats, *vectors: Any
) -> Result:
    return function(_with_columns(block, index, table), *vectors)


class Replaced(Operator):
    """Column `index[k]` is the row `table[k]`, and the others are those of `rest`."""

    def __init__(self, rest: Operator, index: Indices, table: Floats) -> None:
        self._rest, self._index, self._table = rest, index, table
        self.shape, self.pass_cost = rest.shape, rest.pass_cost
        self.is_sparse, self.memory_limit = rest.is_sparse, rest.memory_limit
        self.has_entries, self.is_thread_safe = rest.has_entries, rest.is_thread_safe
        self._rows = np.full(rest.shape[1], -1)
        self._rows[index] = np.arange(len(index))

    @property
    def reads(self) -> int:
        return self._rest.reads

    def can_form(self, count: int) -> bool:
        return self._rest.can_form(count)

    def narrowed(self, index: Indices) -> Operator:
        return Replaced(self._rest.narrowed(index), self._index, self._table)

    def _among(self, index: Indices) -> tuple[Indices, Floats]:
        """Where in `index` the replaced columns are, and those columns."""
        places = np.flatnonzero(self._rows[index] >= 0)
        return places, self._table[self._rows[index[places]]]

    def correlate(self, vectors: Floats) -> Floats:
        correlations = self._rest.correlate(vectors)
        correlations[:, self._index] = vectors @ self._table.T
        return correlations

    def multiply(self, index: Indices, values: Floats) -> Floats:
        places, table = self._among(index)
        others = values.copy()
        others[:, places] = 0.0
        return self._rest.multiply(index, others) + values[:, places] @ table

    def columns(self, index: Indices) -> Packed:
        packed, (places, table) = self._rest.columns(index), self._among(index)
        if isinstance(packed, DenseColumns):
            packed.table[places] = table
            return packed
        return SparseColumns(_with_columns(packed.matrix, places, table), packed.means, packed.weight)

    def moments(self, weights: Floats, centre: bool = True) -> Moments:
        moments = self._rest.moments(weights, centre)
        moments.overwrite(self._index, DenseDesign(self._table.T).moments(weights, centre))
        return moments

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *vectors: Any,
        height: int | None = None,
    ) -> Result:
        on_block = partial(_on_block, function, self._index)
        return self._rest.reduce(on_block, merge, self._table, *vectors, height=height)
