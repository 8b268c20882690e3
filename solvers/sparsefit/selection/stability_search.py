"""Finding a lambda at which a fit has as many features as its quota, and never more.

Several features may enter between two lambdas of a grid, so there is no grid. Each feature has a margin,
which is about linear in lambda and passes through zero where it enters. The line through two fits' margins
predicts the order of entry. The next fit is just after the entry of the last feature that is wanted.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats, Mask
from sparsefit.convex.rounds import Rounds
from sparsefit.convex.solver import engine_for
from sparsefit.convex.steps import ConvexStep, convex_steps
from sparsefit.driver import Task
from sparsefit.model.duality import evaluate
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import MANY, Problem
from sparsefit.records import cached_property, record
from sparsefit.selection.run import Run

LEAST_RATIO = 1e-4  # of lambda_max: no lower lambda is tried
# Features that enter within this share of lambda are tied, and are all left out if they would pass the quota.
TIE = 1e-4
_LONGEST_FALL = 0.3  # of lambda in one step, since a line is no guide beyond
_PATIENCE = 6  # predictions, after which every other step is a bisection
_LAMBDA_BITS = 24


def by_unit(problem: Problem, table: Floats) -> Floats:
    """From a number for each group of the penalty, to each feature's or group's largest in any output."""
    count = len((problem.single or problem).penalty.weights)
    return table if len(table) == count else table.reshape(count, -1).max(axis=1)


def _rounded(lam: float) -> float:
    """So that the last digits of a prediction, which depend on the storage, do not reach the result."""
    mantissa, exponent = math.frexp(lam)
    return math.ldexp(math.ceil(math.ldexp(mantissa, _LAMBDA_BITS)), exponent - _LAMBDA_BITS)


@record
class Point:
    lam: float
    step: ConvexStep
    is_cut_short: bool = False  # Time ran out in the search, however well this fit is solved.

    @property
    def iterates(self) -> Iterates:
        return self.step.points.iterates

    @cached_property
    def values(self) -> Floats:
        values = np.zeros(self.step.problem.design.shape[1])
        values[self.iterates.index] = self.iterates.values[0]
        return values

    @cached_property
    def selected(self) -> Mask:
        """Of the penalized features or groups."""
        problem = self.step.problem
        return by_unit(problem, problem.penalty.group_norms(self.values) * (problem.penalty.weights > 0)) > 0

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.selected))


class Search:
    """One engine serves all the fits, and keeps its Gram matrix or Hessian between them.

    `stiffness` is the loss's curvature for a column of unit length, as it was last seen along the path.
    """

    def __init__(self, run: Run, problem: Problem, start: Iterates, stiffness: float = 0.0) -> None:
        self._run, self._problem, self._start, self.stiffness = run, problem, start, stiffness
        self._task = Task(problem, run.data.options, run.stopping, start, np.ones(MANY), True, True)
        self._engine = engine_for(self._task)
        self._squares = problem.design.norms**2

    def _solve(self, lam: float, start: Iterates) -> Point:
        task = replace(self._task, start=start, lambdas=np.array([lam]))
        return Point(lam, deque(convex_steps(task, self._engine.advance, Rounds.patience), maxlen=1)[0])

    def _margins(self, point: Point) -> Floats:
        """The lambda at which a feature would enter if its own coefficient were zero, less the point's."""
        pulls = point.iterates.gradients + self.stiffness * self._squares * point.values
        return by_unit(self._problem, self._problem.penalty.terms.entry_levels(pulls)[0]) - point.lam

    def _learn_stiffness(self, near: Point, far: Point) -> None:
        moved = near.values - far.values
        length = float(self._squares @ moved**2)
        if length:
            self.stiffness = max(float((far.iterates.gradients[0] - near.iterates.gradients[0]) @ moved), 0.0)
            self.stiffness /= length

    def _predict(self, near: Point, far: Point | None, quota: int) -> tuple[float, float]:
        """The lambdas at which the last feature of the quota enters, and the one after it."""
        if far is not None:
            self._learn_stiffness(near, far)
        margins = self._margins(near)
        entries = near.lam + margins
        if far is not None:
            slopes = (self._margins(far) - margins) / (near.lam - far.lam)
            entries = np.where(slopes > 0, near.lam + margins / slopes, np.where(near.selected, np.inf, 0.0))
        entries = np.sort(np.append(entries, np.zeros(quota + 1)))
        return float(entries[-quota]), float(entries[-quota - 1])

    def _next_lambda(self, near: Point, far: Point | None, quota: int, low: float, high: float) -> float:
        """Strictly between `low` and `high`, which are more than a tie apart."""
        last, first = self._predict(near, far, quota)
        upper = min(last, high)
        lam = (upper + max(first, low, upper / 2)) / 2
        if first >= low and last - first < TIE * last:
            # Try just above a tie and then just below, which closes the bracket.
            lam = last * (1 + TIE / 3) if high > last * (1 + TIE / 2) else last * (1 - TIE / 3)
        if not low * (1 + TIE / 4) < lam < high * (1 - TIE / 4):
            lam = math.sqrt(low * high) if low else high / 2
        return max(lam, _LONGEST_FALL * high) if not low else lam

    def _null(self) -> Point:
        null, tops = self._run.begin(self._problem)
        lam = _rounded(float(tops[0]) or 1.0)
        return Point(lam, ConvexStep(self._problem, evaluate(self._problem, null, np.array([lam])), True))

    def find(self, quota: int, top: float, lam: float, slack: int = 0) -> Point:
        """Begin at `lam`, where the start is or nearly is the solution. `top` is lambda_max.

        The point has `quota` features, or fewer at a tie, at the least lambda, or once time is up.
        With a `slack`, one that misses the quota by that many on either side will do.
        """
        low, high, least = 0.0, top, _rounded(LEAST_RATIO * top)
        within: Point | None = None  # the fit at `high`
        near, far = self._solve(_rounded(lam), self._start), None
        for turn in range(MANY):
            if abs(near.count - quota) <= slack:
                return near
            if near.count < quota:
                within, high = near, near.lam
            else:
                low = near.lam
            if high <= max(low * (1 + TIE), least):
                break
            if self._run.stopping.is_over():
                return replace(within or self._null(), is_cut_short=True)
            if turn >= _PATIENCE and turn % 2:
                lam = math.sqrt(low * high) if low else _LONGEST_FALL * high
            else:
                lam = self._next_lambda(near, far, quota, low, high)
            near, far = self._solve(_rounded(max(lam, least)), near.iterates), near
        return within or self._null()
