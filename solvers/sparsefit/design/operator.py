"""The operator: what solvers see of a matrix, whether it is stored, computed or a view of another.

Vectors are rows: a batch of L residuals is L x n, and L coefficient vectors on k columns are L x k.
"""

from __future__ import annotations

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.memory import budget
from sparsefit.design.moments import Moments
from sparsefit.design.packed import Packed
from sparsefit.threads.deadline import check_time

Result = TypeVar("Result")
# From a column to its row of A'WA, as the start and the values of each run outside which that is zero.
GramRuns = Callable[[int], Iterator[tuple[int, Floats]]]

_UNIT_VECTOR_CELLS = 1 << 20  # the numbers in one batch of products with unit vectors


class Operator(ABC):
    """An n x p matrix A, never modified. It need only `multiply` and `correlate`.

    The rest follows from products with unit vectors, and a storage overrides what it can do faster. The
    costs are read by `plan` alone.
    """

    shape: tuple[int, int]
    pass_cost: float  # in dense multiplications
    is_sparse = False
    # For a dense matrix in memory, how many times a pass's cost it takes to pick out the columns one by one.
    picking_cost: float | None = None
    # False if each column or row costs a product, and the certificate rests on products that are not ours.
    has_entries = True
    is_thread_safe = True
    # For data on disk, the bytes that the run may hold. None for data in memory.
    memory_limit: int | None = None
    # A complex matrix has real `parts`, each of whose entries is one of that many.
    is_complex = False
    parts_per_entry = 1

    @property
    def parts(self) -> Operator:
        """The real matrix that holds the entries."""
        return self

    @property
    def reads(self) -> int:
        """The passes over the files so far; 0 for data in memory."""
        return 0

    def record(self) -> dict[str, Any] | None:
        """What a certificate must say of a matrix that has no entries."""
        return None

    def gram_runs(self, weights: Floats | None) -> GramRuns | None:
        """None unless that is cheaper than a column and a pass."""
        return None

    @abstractmethod
    def correlate(self, vectors: Floats) -> Floats:
        """vectors @ A."""

    def add_correlations(self, total: Floats, vectors: Floats) -> None:
        """total += vectors @ A."""
        total += self.correlate(vectors)

    @abstractmethod
    def multiply(self, index: Indices, values: Floats) -> Floats:
        """values @ A[:, index]'."""

    def columns(self, index: Indices) -> Packed:
        """A copy of A[:, index]."""
        table = np.empty((len(index), self.shape[0]))
        step = budget().temporary_lines(max(self.shape), _UNIT_VECTOR_CELLS)
        for first in range(0, len(index), step):
            part = index[first : first + step]
            table[first : first + step] = self.multiply(part, np.eye(len(part)))
        return DenseColumns(table)

    @property
    def column_lines(self) -> Any:
        """A', if its rows lie in memory as plain numbers of single or double precision; otherwise None."""
        return None

    def frobenius_norm(self) -> float | None:
        """None unless it costs far less than `moments`."""
        return None

    def can_form(self, count: int) -> bool:
        """Whether this many columns can be read entry by entry at a fair price."""
        return True

    def narrowed(self, index: Indices) -> Operator:
        """The same matrix for a `reduce` that looks only at these columns. The others may be zeros."""
        return self

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *vectors: Any,
        height: int | None = None,
    ) -> Result:
        """Merge, top to bottom, `function(block, *slices)` over blocks of rows.

        A block is a NumPy matrix of about `height` rows or a SciPy one. The slices are its part of the
        last axis of each of `vectors`. On a cluster both callables are pickled.
        """
        rows = self.shape[0]
        step = min(height or rows, budget().temporary_lines(max(self.shape), _UNIT_VECTOR_CELLS))

        def run(top: int) -> Result:
            check_time((rows - top) * self.pass_cost)
            block = self.correlate(np.eye(min(step, rows - top), rows, top))
            return function(block, *slices_of(vectors, top, top + step))

        return functools.reduce(merge, map(run, range(0, rows, step)))

    def moments(self, weights: Floats, centre: bool = True) -> Moments:
        """Without `centre` the means are given as zero, and the squares are about zero."""
        return self.reduce(lambda block, part: _stored(block).moments(part, centre), Moments.merge, weights)

    def rough_moments(self, weights: Floats, centre: bool) -> Moments:
        """The same, for a caller that can do with estimates of the squares."""
        return self.moments(weights, centre)

    def checksum(self, first_row: int = 0) -> int:
        """The sum, modulo 2^64, of a hash of each nonzero and its place: the same in any storage."""
        rows = first_row + np.arange(self.shape[0])
        return self.reduce(lambda block, own: _stored(block).checksum(own[0]), operator.add, rows) % 2**64

    def replaced(self, index: Indices, table: Floats) -> Operator:
        """A with the rows of `table` in place of the columns `index`."""
        from sparsefit.design.replaced import Replaced

        return Replaced(self, index, table)

    def shifted(self, shift: Floats) -> Operator:
        """A with `shift` subtracted from each row, entry by entry."""
        index = np.flatnonzero(shift)
        return self.replaced(index, self.columns(index).dense() - shift[index, None])

    def patched(self, rows: Indices, columns: Indices, changes: Floats) -> Operator:
        """A with `changes` added at the given places, each of which is listed once."""
        index, places = np.unique(columns, return_inverse=True)
        table = self.columns(index).dense()
        table[places, rows] += changes
        return self.replaced(index, table)

    def residual_products(
        self, index: Indices, values: Floats, intercepts: Floats, responses: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """With r = response - intercept - A b for each b in `values`: sum w*r^2, sum w*r and A'(w*r).

        The rows of `values` take the `responses` in turn.
        """
        step = max(budget().temporary_lines(self.shape[0]), 1 if budget().is_limited else 8)
        parts = []
        for first in range(0, len(values), step):
            rows = slice(first, first + step)
            fitted = self.multiply(index, values[rows])
            if np.count_nonzero(intercepts):
                fitted += intercepts[rows, None]
            own = responses[rows] if len(responses) == len(values) else responses
            if 1 < len(responses) < len(values) and step < len(values):
                own = responses.take(range(first, first + len(fitted)), axis=0, mode="wrap")
            parts.append(self.products_of(fitted, own, weights))
        if len(parts) == 1:
            return parts[0]
        energies, sums, correlations = map(np.concatenate, zip(*parts, strict=True))
        return energies, sums, correlations

    def products_of(
        self, fitted: Floats, responses: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """The same from fitted values, which are overwritten."""
        turns = fitted.reshape(-1, *responses.shape)
        residuals = np.subtract(responses, turns, out=turns).reshape(fitted.shape)
        weighted = residuals if weights is None else residuals * weights
        return np.vecdot(residuals, weighted), weighted.sum(axis=1), self.correlate(weighted)


def _stored(block: Any) -> Operator:
    from sparsefit.design.in_memory import in_memory

    return in_memory(block)


def slices_of(vectors: tuple[Any, ...], first: int, end: int) -> list[Any]:
    return [None if vector is None else vector[..., first:end] for vector in vectors]


def add_each(left: Any, right: Any) -> Any:
    """Merge two blocks' tuples of sums."""
    return tuple(one + other for one, other in zip(left, right, strict=True))
