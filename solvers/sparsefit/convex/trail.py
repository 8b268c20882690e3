"""The last few solutions along a path, and the starting points that they suggest for the next lambdas."""

from __future__ import annotations

from collections import deque

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.convex.column_set import ColumnSet
from sparsefit.model.duality import Evaluation
from sparsefit.records import record

_KEPT = 3  # solutions; the line runs through the first and the last
# The line is no guide to a lambda under this share of the last one solved, nor past this many of its lengths.
_REACH = 0.4
_LONGEST = 8


@record
class _Solution:
    lam: float
    index: Indices
    values: Floats
    intercept: Floats | float
    loss: float


def _solution(evaluation: Evaluation, row: int) -> _Solution:
    iterates = evaluation.iterates
    lam = float(evaluation.figures["lambda"][row])
    return _Solution(
        lam, iterates.index, iterates.values[row], iterates.intercepts[row], iterates.losses[row]
    )


class Trail:
    """A point is a row of coefficients on the working set as it now is, followed by the intercepts."""

    def __init__(self, working: ColumnSet) -> None:
        self._working = working
        self._solved: deque[_Solution] = deque(maxlen=_KEPT)
        self._tried: list[_Solution] = []

    def follow(self, evaluation: Evaluation, finished: int) -> None:
        known = [_solution(evaluation, row) for row in range(len(evaluation.figures))]
        self._solved.extend(known[:finished])
        self._tried = known[finished:]

    def forget(self) -> None:
        self._solved.clear()

    def reach(self, lambdas: Floats) -> int:
        """How many of these falling lambdas the line is a guide to."""
        least = _REACH * self._solved[-1].lam if self._solved else 0.0
        return int(np.count_nonzero(lambdas >= least)) if least else 0

    def _point(self, solution: _Solution) -> Floats:
        return np.append(self._working.spread(solution.index, solution.values), solution.intercept)

    def latest(self) -> Floats:
        """The first point that was tried and missed, or else the last that was solved."""
        return self._point(self._tried[0] if self._tried else self._solved[-1])

    def starts(self, lambdas: Floats) -> tuple[Floats, Floats]:
        """A point and a loss for each lambda: those of its last try, or on a line in log(lambda)."""
        known = [*self._solved, *self._tried][-_KEPT:]
        far, near = known[0], known[-1]
        last = self._point(near)
        starts = np.tile(last, (len(lambdas), 1))
        losses = np.full(len(lambdas), near.loss)
        if far.lam > near.lam > 0 and lambdas[-1] < near.lam:
            distances = np.minimum(np.log(lambdas / near.lam) / np.log(near.lam / far.lam), _LONGEST)
            starts += distances[:, None] * (last - self._point(far))
            self._working.penalty.terms.without_crossings(starts, last)
            losses *= np.fmin(near.loss / far.loss, 1.0) ** distances
        for row, solution in enumerate(self._tried[: len(lambdas)]):
            starts[row] = self._point(solution)
            losses[row] = solution.loss
        return starts, losses
