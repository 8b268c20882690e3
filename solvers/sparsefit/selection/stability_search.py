"""Finding a lambda at which a fit has as many features as its quota, and never more.

Several features may enter between two lambdas of a grid, so there is no grid. Each feature has a margin,
which is about linear in lambda and passes through zero where it enters. The line through two fits' margins
predicts the order of entry. The next fit is just after the entry of the last feature that is wanted.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.convex.inner import WORK_SLICE
from sparsefit.convex.rounds import Engine
from sparsefit.convex.solver import engine_for
from sparsefit.convex.steps import ConvexStep, convex_steps
from sparsefit.design.memory import FACTOR_SQUARES, GROWING_GRAM_SQUARES, budget, square_bytes
from sparsefit.driver import Task
from sparsefit.kernels import compiled
from sparsefit.model.duality import Evaluation, evaluate
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe
from sparsefit.model.problem import MANY, Problem
from sparsefit.records import cached_property, record
from sparsefit.selection.run import Run
from sparsefit.selection.stability_homotopy import follow_to_quota

LEAST_RATIO = 1e-4  # of lambda_max: no lower lambda is tried
# Features that enter within this share of lambda are tied, and are all left out if they would pass the quota.
TIE = 1e-4
_LONGEST_FALL = 0.3  # of lambda in one step, since a line is no guide beyond
_PATIENCE = 6  # predictions, after which every other step is a bisection
_MOST_TRIALS = 100
_LAMBDA_BITS = 24
WIDEST_GRAM = 600  # columns; past this the engine's working set costs less than the whole Gram matrix


def by_unit(problem: Problem, table: Floats) -> Floats:
    """From a number for each group of the penalty, to each feature's or group's largest in any output."""
    count = len(problem.one_output.penalty.weights)
    return table if len(table) == count else table.reshape(count, -1).max(axis=1)


def _rounded(lam: float) -> float:
    """So that the last digits of a prediction, which depend on the storage, do not reach the result."""
    mantissa, exponent = math.frexp(lam)
    return math.ldexp(math.ceil(math.ldexp(mantissa, _LAMBDA_BITS)), exponent - _LAMBDA_BITS)


@record
class Trial:
    """Coefficients on all of the problem's columns, and the correlations of their residual."""

    problem: Problem
    lam: float
    values: Floats
    gradient: Floats

    @cached_property
    def selected(self) -> Mask:
        """Of the penalized features or groups."""
        penalty = self.problem.penalty
        return by_unit(self.problem, penalty.group_norms(self.values) * penalty.weights) > 0

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.selected))


@record
class Point(Trial):
    """A trial that has its certificate."""

    step: ConvexStep
    is_cut_short: bool = False  # Time ran out in the search, however well this fit is solved.

    @classmethod
    def of(cls, step: ConvexStep, lam: float) -> Point:
        iterates = step.points.iterates
        return cls(step.problem, lam, iterates.spread_out(), iterates.gradients[0], step)

    @property
    def iterates(self) -> Iterates:
        return self.step.points.iterates


Tried = TypeVar("Tried", bound=Trial)


class Search:
    """`top` is lambda_max, and `stiffness` the loss's curvature for a column of unit length, as last seen.

    One engine serves all the fits, and keeps its Gram matrix or Hessian between them. For a small lasso the
    active-set solver is asked directly, since its trials take less time than their certificates would.
    """

    def __init__(self, run: Run, problem: Problem, quota: int, top: float, stiffness: float = 0.0) -> None:
        self._run, self._problem, self._quota, self._top = run, problem, quota, top
        self.stiffness = stiffness
        self._squares = problem.design.norms**2
        self._engine: Engine | None = None

    def _solve(self, lam: float, start: Iterates) -> Point:
        task = Task(
            self._problem, self._run.data.options, self._run.stopping, start, np.array([lam]), True, True
        )

        def advance(*arguments: Any) -> Evaluation:
            self._engine = self._engine or engine_for(replace(task, lambdas=np.full(MANY, lam)))
            return self._engine.advance(*arguments)

        return Point.of(deque(convex_steps(task, advance, Engine.patience), maxlen=1)[0], lam)

    def _observe(self, columns: Indices, values: Floats) -> Iterates:
        return observe(self._problem, columns, values, from_summary=self._problem.design.summary is not None)

    def _margins(self, trial: Trial) -> Floats:
        """The lambda at which a feature would enter if its own coefficient were zero, less the trial's."""
        pulls = trial.gradient + self.stiffness * self._squares * trial.values
        return by_unit(self._problem, self._problem.penalty.terms.entry_levels(pulls[None])[0]) - trial.lam

    def _learn_stiffness(self, near: Trial, far: Trial) -> None:
        moved = near.values - far.values
        length = float(self._squares @ moved**2)
        if length:
            self.stiffness = max(float((far.gradient - near.gradient) @ moved), 0.0) / length

    def _predict(self, near: Trial, far: Trial | None) -> tuple[float, float]:
        """The lambdas at which the last feature of the quota enters, and the one after it."""
        if far is not None:
            self._learn_stiffness(near, far)
        margins = self._margins(near)
        entries = near.lam + margins
        if far is not None:
            slopes = (self._margins(far) - margins) / (near.lam - far.lam)
            entries = np.where(slopes > 0, near.lam + margins / slopes, np.where(near.selected, np.inf, 0.0))
        entries = np.sort(np.concatenate([entries, np.zeros(self._quota + 1)]))
        return float(entries[-self._quota]), float(entries[-self._quota - 1])

    def _next_lambda(self, near: Trial, far: Trial | None, low: float, high: float) -> float:
        """Strictly between `low` and `high`, which are more than a tie apart."""
        last, first = self._predict(near, far)
        upper = min(last, high)
        lam = (upper + max(first, low, upper / 2)) / 2
        if first >= low and last - first < TIE * last:
            # Try just above a tie and then just below, which closes the bracket.
            lam = last * (1 + TIE / 3) if high > last * (1 + TIE / 2) else last * (1 - TIE / 3)
        if not low * (1 + TIE / 4) < lam < high * (1 - TIE / 4):
            lam = math.sqrt(low * high) if low else high / 2
        return lam if low else max(lam, _LONGEST_FALL * high)

    def _bracket(self, solve: Callable[[float, Tried], Tried], near: Tried, slack: int) -> Tried | None:
        """None if every trial passed the quota."""
        low, high, least = 0.0, self._top, _rounded(LEAST_RATIO * self._top)
        far = None
        within = None  # the trial at `high`
        for turn in range(_MOST_TRIALS):
            if abs(near.count - self._quota) <= slack:
                return near
            if near.count < self._quota:
                within, high = near, near.lam
            else:
                low = near.lam
            if high <= max(low * (1 + TIE), least) or self._run.stopping.is_over():
                break
            if turn >= _PATIENCE and turn % 2:
                lam = math.sqrt(low * high) if low else _LONGEST_FALL * high
            else:
                lam = self._next_lambda(near, far, low, high)
            near, far = solve(_rounded(max(lam, least)), near), near
        return within

    def _suits_active_set(self) -> bool:
        problem = self._problem
        is_lasso = problem.loss.is_quadratic and problem.penalty.is_lasso_like and problem.single is None
        is_small = problem.design.shape[1] <= WIDEST_GRAM and not problem.plan.streams
        has_room = budget().fits(square_bytes(problem.design.shape[1], GROWING_GRAM_SQUARES + FACTOR_SQUARES))
        return is_lasso and is_small and has_room and self._run.stopping.iterations > 0

    def _by_active_set(self, start: Iterates, lam: float, slack: int) -> Point | None:
        problem, active = self._problem, compiled.ActiveSet()
        active.attach(problem.design.whole_gram, problem.penalty.terms, problem.penalty.everything)

        def solve(lam: float, near: Trial) -> Trial:
            values, gradient = near.values.copy(), near.gradient.copy()
            size, out = problem.loss.residual_size, np.empty((1, len(values)))
            active.solve_path(np.array([lam]), values, gradient, size, out, WORK_SLICE)
            return Trial(problem, lam, values, gradient)

        first = solve(lam, Trial(problem, lam, start.spread_out(), start.gradients[0]))
        found = self._bracket(solve, first, slack)
        if found is None:
            return None
        point = self._solve(found.lam, self._observe(problem.penalty.everything, found.values[None]))
        return point if point.count == found.count else None

    def _null(self) -> Point:
        null, tops = self._run.begin(self._problem)
        lam = _rounded(float(tops[0]) or 1.0)
        return Point.of(ConvexStep(self._problem, evaluate(self._problem, null, np.array([lam])), True), lam)

    def by_homotopy(self, null: Iterates) -> Point | None:
        """A quicker way than `find`, for a small and plain lasso. None for any other, and near a tie."""
        problem, penalty = self._problem, self._problem.penalty
        is_plain = not penalty.has_ridge and penalty.l1s is None and (penalty.weights == 1).all()
        if not (is_plain and self._suits_active_set()):
            return None
        end, values, slopes = follow_to_quota(problem, null, self._quota, LEAST_RATIO * self._top)
        used = np.flatnonzero(values)
        if len(used) != self._quota:
            return None
        lam = _rounded(end)
        point = self._solve(lam, self._observe(used, (values - (lam - end) * slopes)[:, used]))
        is_tied = (self._margins(point)[~point.selected] > -TIE * lam).any()
        return point if point.count == self._quota and not is_tied else None

    def find(self, start: Iterates, lam: float, slack: int = 0) -> Point:
        """Begin at `lam`, where `start` is or nearly is the solution.

        The point has the quota of features, or fewer at a tie, at the least lambda, or once time is up.
        With a `slack`, one that misses the quota by that many on either side will do.
        """
        lam = _rounded(lam)
        point = self._by_active_set(start, lam, slack) if self._suits_active_set() else None
        if point is None:
            point = self._bracket(
                lambda lam, near: self._solve(lam, near.iterates), self._solve(lam, start), slack
            )
        point = point or self._null()
        is_cut_short = point.count != self._quota and self._run.stopping.is_over()
        return replace(point, is_cut_short=True) if is_cut_short else point
