"""The groups that the inner solvers work on, with their columns and their Gram matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask, aligned_table
from sparsefit.design.memory import default_memory_limit
from sparsefit.design.packed import Packed, extend_gram
from sparsefit.design.standardized import LONGEST
from sparsefit.design.storage import refuse_entries
from sparsefit.errors import InputError
from sparsefit.kernels import compiled
from sparsefit.model.penalty import NO_GROUPS
from sparsefit.model.problem import Problem
from sparsefit.threads.deadline import within_time

_LONGEST_PRODUCT = 2e10  # multiplications in one call of BLAS, which no signal can interrupt


class WorkingSet:
    """Holds the groups' columns while they are small beside the matrix, and otherwise their Gram matrix
    alone.

    The Gram matrix is computed when first asked for, and extended rather than recomputed.
    """

    def __init__(self, problem: Problem) -> None:
        self._design, self._whole = problem.design, problem.penalty
        self.groups, self.index, self.norms = NO_GROUPS, NO_GROUPS, np.empty(0)
        self.penalty = self._whole
        self.contains: Mask = np.zeros(len(self._whole.weights), bool)
        self.packed: Packed | None = None
        # `_weighted` is `packed` under the weights of the loss's curvature.
        self._weighted: Packed | None = None
        self._curvature: Floats | None = None
        self._gram, self.known = np.empty((0, 0)), 0
        raw = self._design.raw
        self._room = max(raw.pass_cost / 8, 2**23) if raw.memory_limit is None else raw.memory_limit / 48
        self._holds_columns = not self._design.keeps_gram

    @property
    def is_everything(self) -> bool:
        return len(self.groups) == len(self.contains)

    def gram_fits(self, count: int) -> bool:
        """Whether there is memory for a Gram matrix of this size and its factor."""
        return count <= 1000 or 32 * count**2 <= (self._design.raw.memory_limit or default_memory_limit())

    def change(self, added: Indices, kept: Mask | None = None) -> Indices:
        """Keep the marked groups and add others; return each old column's new position, or -1."""
        positions = np.arange(len(self.index))
        if kept is not None:
            stay = self.penalty.columns(np.flatnonzero(kept))
            positions[:] = -1
            positions[stay] = np.arange(len(stay))
            self._keep(kept, stay)
        if len(added) and self._holds_columns and not self._columns_fit(len(self._whole.columns(added))):
            self._holds_columns, self.packed, self._weighted = False, None, None
        if len(added) and not self._holds_columns:
            width = self._design.shape[1]
            if width <= 4 * (len(self.index) + len(added)) and self.gram_fits(width):
                added = np.flatnonzero(~self.contains)  # One pass now spares one in each later round.
            self.known = 0
        if len(added):
            self._add(added)
        self.penalty = self._whole.restricted(self.groups)
        return positions

    def _columns_fit(self, extra: int) -> bool:
        raw, count = self._design.raw, len(self.index) + extra
        if raw.is_sparse or count * raw.shape[0] <= self._room:
            return True
        if 2 * count < raw.shape[0] and self.gram_fits(count):
            return False
        if raw.memory_limit is not None and 16 * count * raw.shape[0] > raw.memory_limit:
            raise InputError(
                f"the fit needs {count} columns at once, which --memory-limit cannot hold. "
                f"Raise it to {16 * count * raw.shape[0] // 10**6 + 1}MB or more, or use a larger lambda."
            )
        return True

    def _keep(self, kept: Mask, stay: Indices) -> None:
        self.contains[self.groups[~kept]] = False
        self.groups, self.index, self.norms = self.groups[kept], self.index[stay], self.norms[stay]
        if self.packed is not None:
            shared, self.packed = self._weighted is self.packed, self.packed.take(stay)
            self._weighted = self.packed if shared else self._weighted and self._weighted.take(stay)
        stay = stay[stay < self.known]
        compiled.keep_square(self._gram, stay)
        self.known = len(stay)

    def _add(self, added: Indices) -> None:
        design, index = self._design, self._whole.columns(added)
        if self._holds_columns:
            fresh: Any = design.columns(index)
            weighted: Any = fresh.weighted(design.weights, design.layout.centre)
            norms = weighted.norms()
            self.packed = fresh if self.packed is None else self.packed.join(fresh)
            if self._curvature is not None:
                self._weighted, self.known = None, 0
            elif design.weights is None:
                self._weighted = self.packed
            else:
                self._weighted = weighted if self._weighted is None else self._weighted.join(weighted)
        else:
            norms = design.norms[index]
        if not norms.max() < LONGEST:
            refuse_entries(design.raw)
        self.contains[added] = True
        self.groups, self.index = np.concatenate([self.groups, added]), np.concatenate([self.index, index])
        self.norms = np.concatenate([self.norms, norms])

    def reweight(self, curvature: Floats) -> None:
        """Weigh the rows by a loss's curvature from now on."""
        self._curvature, self._weighted, self.known = curvature, None, 0

    @property
    def columns(self) -> Packed | None:
        """The weighted columns, if they are held."""
        if self._weighted is None and self.packed is not None:
            self._weighted = self.packed.weighted(self._curvature, self._design.layout.centre)
        return self._weighted

    def gram(self) -> Floats:
        design, count, columns = self._design, len(self.index), self.columns
        if self.known < count and columns is None:
            self._gram = design.whole_gram if design.keeps_gram else design.gram(self.index, self._curvature)
        elif self.known < count and columns is not None:
            if len(self._gram) < count:
                # An odd number of cache lines to a row, so that a column does not fall into one cache set.
                capacity = 8 * ((min(2 * count, count + 1024, design.shape[1]) // 8 + 1) | 1)
                grown = aligned_table(capacity, capacity)
                grown[: self.known, : self.known] = self._gram[: self.known, : self.known]
                self._gram = grown
            step = max(int(_LONGEST_PRODUCT / columns.cost), 64)
            for first in range(self.known, count, step):
                end = min(first + step, count)
                within_time((end - first) * columns.cost, extend_gram, columns, self._gram, first, end)
        self.known = count
        return self._gram[:count, :count]

    def spread(self, index: Indices, values: Floats) -> Floats:
        """Coefficients given on other columns, as a vector on these."""
        if index is self.index:
            return values.copy()
        whole = np.zeros(self._design.shape[1])
        whole[index] = values
        return whole[self.index]
