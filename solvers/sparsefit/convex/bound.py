"""The search for the lambda at which the penalized solution meets a bound, on its norm or on its energy.

As lambda falls the norm rises and the energy falls, so the engine is run at lambdas that a secant chooses.
`norm_search.py` and `energy_search.py` say what is measured, and make a feasible point of the solutions.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.convex.rounds import Engine
from sparsefit.convex.segment import Segment, along_segment
from sparsefit.convex.steps import ConvexStep, Progress, convex_steps, mark_thin_margins, past_rounding
from sparsefit.driver import Task
from sparsefit.forms import PENALIZED
from sparsefit.kernels import compiled
from sparsefit.model.duality import Evaluation, evaluate, lambda_max
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.model.projection import NO_PROJECTION
from sparsefit.records import record

_PATIENCE = 8
_CREEPING = 0.01  # a step's share of the bracket
# As shares of lambda_max: below the first, the search is helped by steps along a segment of the path, and
# below the second it tries lambda 0.
_SMALL_LAMBDA, _LEAST_LAMBDA = 1e-4, 1e-13
STRIDE = 4.0  # the most that lambda is divided by in one step


@record
class Point:
    """`level` rises as lambda falls. That of a rough solution may be on the wrong side of the goal."""

    lam: float
    level: float
    iterates: Iterates
    is_rough: bool = False


def observe_nonzeros(problem: Problem, values: Floats, intercept: Floats | float = 0.0) -> Iterates:
    groups = np.flatnonzero(problem.penalty.group_norms(values))
    return observe(problem, groups, values[None, problem.penalty.columns(groups)], intercept=intercept)


def mixture(problem: Problem, first: Iterates, second: Iterates, share: float) -> Iterates:
    """The point that `share` of the way from the first to the second."""
    values = (1 - share) * first.spread_out() + share * second.spread_out()
    return observe_nonzeros(problem, values, (1 - share) * first.intercepts[0] + share * second.intercepts[0])


def _crossing(far: Point, near: Point, goal: float, power: float) -> float:
    if far.level == near.level or not near.lam:
        return 0.0
    step = (goal - near.level) / (near.level - far.level) * (1 - (far.lam / near.lam) ** power)
    return float(near.lam * max(1 + step, 0.0) ** (1 / power))


class Search(ABC):
    """`task.start` must be the solution at lambda_max.

    `_short` is the nearest solution whose level falls short of the goal, and `_past` the nearest beyond it.
    """

    def __init__(self, task: Task, bound: float, engine_for: Callable[[Task], Engine]) -> None:
        self._task, self._problem, self._stopping, self._bound = task, task.problem, task.stopping, bound
        self._penalized = replace(task, problem=replace(task.problem, form=PENALIZED))
        self._engine = engine_for(self._penalized)
        self._top = float(lambda_max(task.problem, task.start)[0])
        self._first = self._short = Point(self._top, self._level(task.start), task.start)
        self._past: Point | None = None
        self._earlier_short: Point | None = None
        self._earlier_past: Point | None = None
        self._recent = deque([self._short], maxlen=2)
        self._progress = Progress()
        self._is_exhausted = False  # There is no other lambda to try.
        self._has_missed = False  # whether the latest solve fell short of its tolerance

    @abstractmethod
    def _level(self, iterates: Iterates) -> float: ...

    @abstractmethod
    def _improve(self, last: Evaluation) -> Evaluation:
        """Solve at another lambda, and return the best that can then be made of the solutions."""

    @abstractmethod
    def _has_arrived(self) -> bool:
        """Until it has, lambda falls by a steady factor, and that has an end of its own."""

    def steps(self) -> Iterator[ConvexStep]:
        stopping = self._stopping
        evaluation = self._certified(self._task.start, self._top)
        for iteration in range(stopping.iterations + 1):
            figures, progress = evaluation.figures, self._progress
            figures["iterations"] = iteration
            # On solutions that are wrong, the search could creep on for ever.
            progress.record(figures, is_blind=self._has_missed)
            is_floored = figures["gap"][0] <= figures["rounding_floor"][0]
            if not self._has_arrived():
                progress.idle, progress.blind, is_floored = 0, 0, False
            is_stuck = self._is_exhausted or progress.has_stalled(_PATIENCE) or is_floored
            settled = bool(iteration == stopping.iterations or is_stuck or self._is_met(evaluation))
            mark_thin_margins(self._problem, evaluation, stopping)
            yield ConvexStep(self._problem, evaluation, settled)
            if settled:
                return
            evaluation = self._improve(evaluation)

    def _is_met(self, evaluation: Evaluation) -> bool:
        return bool(self._stopping.is_met(evaluation.figures)[0])

    def _certified(self, iterates: Iterates, lam: float) -> Evaluation:
        evaluation = evaluate(self._problem, iterates, np.array([lam]))
        return past_rounding(self._problem, evaluation, self._stopping, is_idle=False)

    def _is_small(self, lam: float) -> bool:
        return lam <= _SMALL_LAMBDA * self._top

    def _is_hard(self, evaluation: Evaluation) -> bool:
        """Whether rounding may keep the secant from meeting the tolerance."""
        is_small = self._is_small(self._recent[-1].lam)
        return bool(is_small or self._progress.idle or compiled.is_near_floor(evaluation.figures)[0])

    def _along_segment(
        self, iterates: Iterates, lambda_on: Callable[[Segment], float]
    ) -> tuple[Iterates, float] | None:
        try:
            return along_segment(self._problem, iterates, lambda_on)
        except NO_PROJECTION:
            return None

    def _is_at_bottom(self, lam: float) -> bool:
        """A long column inflates lambda_max, so measure from what that would be were it like the shortest."""
        if not self._is_small(lam):
            return False
        penalty = self._problem.penalty
        lengths = self._problem.design.norms / penalty.by_column(penalty.weights)
        lengths = lengths[np.isfinite(lengths) & (lengths > 0)]
        return bool(
            lam <= _LEAST_LAMBDA * self._top * (lengths.min() / lengths.max() if len(lengths) else 1.0)
        )

    def _secant(self, goal: float, power: float) -> float:
        """Where the line through the last two levels, against lambda to that power, meets the goal; or 0.

        Across a sharp kink that keeps landing just inside the far end of the bracket. The line through that
        end and the solution before it on its side then stands in.
        """
        lam = _crossing(self._recent[0], self._recent[-1], goal, power)
        if self._past is None or not self._progress.idle:
            return lam
        if self._recent[-1] is self._short:
            before, end = self._earlier_past, self._past
        else:
            before, end = self._earlier_short, self._short
        is_creeping = abs(lam - end.lam) < _CREEPING * (self._short.lam - self._past.lam)
        return _crossing(before, end, goal, power) if is_creeping and before is not None else lam

    def _within_bracket(self, lam: float, least_fall: float) -> float:
        """Until the goal is passed, lambda falls by at least that share."""
        short, past = self._short, self._past
        if past is not None:
            return lam if past.lam < lam < short.lam else (past.lam + short.lam) / 2
        latest = self._recent[-1].lam
        if self._is_at_bottom(latest):
            return 0.0
        return max(min(lam, (1 - least_fall) * short.lam), latest / STRIDE)

    def _solve(self, lam: float, start: Iterates, relative: float, absolute: float) -> Evaluation:
        """The penalized problem, to these tolerances."""
        tighter = replace(self._stopping, relative=relative, absolute=absolute)
        inner = replace(self._penalized, stopping=tighter, start=start, lambdas=np.array([lam]), is_path=True)
        self._engine.retarget(tighter)
        solved = deque(convex_steps(inner, self._engine.advance, self._engine.patience), maxlen=1)[0].points
        self._has_missed = not tighter.is_met(solved.figures)[0]
        return solved

    def _record(self, lam: float, iterates: Iterates, is_rough: bool = False) -> Point:
        self._recent.append(Point(lam, self._level(iterates), iterates, is_rough))
        return self._recent[-1]

    def _bracket(self, point: Point, goal: float) -> None:
        if point.level <= goal:
            self._earlier_short, self._short = self._short, point
        else:
            self._earlier_past, self._past = self._past, point
