"""The span of a few columns, from their triangular factor."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.checker.rounding import RANK_CUT


class Span:
    """Given R with R'R = X'X, the columns of X @ basis are orthonormal and span what X does.

    `condition` is the condition number that this undoes, and `dropped` the largest singular value of the unit
    columns that counts as zero, or None if none does.
    """

    def __init__(self, factor: Floats) -> None:
        self.factor = factor
        self.lengths: Floats = np.hypot.reduce(factor, axis=0, initial=0.0)
        divisors = np.where(self.lengths > 0, self.lengths, np.inf)
        _, self._values, directions = np.linalg.svd(factor / divisors, full_matrices=False)
        self.rank = self.rank_at(RANK_CUT)
        kept = self._values[: self.rank]
        self.basis: Floats = (directions[: self.rank] / divisors).T / kept
        self.condition = float(kept[0] / kept[-1]) if self.rank else 1.0
        is_deficient = self.rank < np.count_nonzero(self.lengths)
        self.dropped = float(self._values[self.rank :].max(initial=0.0)) if is_deficient else None

    def rank_at(self, cut: float) -> int:
        return int(np.count_nonzero(self._values > cut * self._values.max(initial=0.0)))

    def solve(self, correlations: Floats) -> Floats:
        """The steps d for which X'X d is each row of correlations."""
        return correlations @ self.basis @ self.basis.T

    def dependent(self) -> Mask:
        """The columns that are zero, or that take part in a combination that is."""
        directions = self.basis * self.lengths[:, None] * self._values[: self.rank]
        null = np.eye(len(directions)) - directions @ directions.T
        return np.asarray(np.linalg.norm(null, axis=1) > RANK_CUT)

    def first_independent(self) -> Indices:
        """The columns that are left when each that depends on those before it is struck out."""
        if self.dropped is None:
            return np.flatnonzero(self.lengths)
        rest = self.factor / np.where(self.lengths > 0, self.lengths, np.inf)
        kept: list[int] = []
        for column in range(rest.shape[1]):
            length = np.linalg.norm(rest[:, column])
            if length > RANK_CUT and len(kept) < self.rank:
                kept.append(column)
                direction = rest[:, column] / length
                rest[:, column:] -= np.outer(direction, direction @ rest[:, column:])
        return np.array(kept, np.int64)
