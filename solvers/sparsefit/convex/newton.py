"""The engine for every loss that is not quadratic: proximal Newton on a working set.

The method is that of Lee, Sun and Saunders, "Proximal Newton-type methods for minimizing composite
functions" (2014). Along a path, a round starts several lambdas from a line through earlier solutions and
solves them in lockstep, on a Hessian that is kept for as long as it serves. Far from a solution, or when that
stalls, it takes Newton steps with a fresh Hessian and a line search, which converge from anywhere. One pass
over the matrix then checks the round.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.convex.column_set import CurvedSet
from sparsefit.convex.line_search import Position, search_line
from sparsefit.convex.local_model import LocalModel
from sparsefit.convex.lockstep import Tolerances, solve_in_lockstep
from sparsefit.convex.lockstep_inner import LockstepInnerSolver
from sparsefit.convex.rounds import Rounds, working_set_for
from sparsefit.convex.trail import Trail
from sparsefit.design.sparse_columns import LANES
from sparsefit.driver import Task
from sparsefit.model.duality import Evaluation, evaluate
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe
from sparsefit.model.projection import FlatLoss, project

# A round takes about this many steps on a fresh Hessian. Another is bought once more have paid for it.
_FRESH_STEPS = 4
_MOST_ROUNDED_STEPS = 25  # on a fresh Hessian; more suggest that single precision has spoiled it
_NEWTON_STEPS = 6  # to a round, unless the set is about to change
# Below this relative gap, a Newton step that is taken whole shows that its Hessian can be kept.
_NEAR = 0.03
_FAR = 0.1
_LEAST_DAMPING = 1e-6
# A lambda that is tried again was nearer its goal by our estimate than by its true gap, and must gain this.
_RETRY_REDUCTION = 0.1
# After this many rounds that did not halve the gap, Newton's method is only following rounding.
_MOST_CRAWLS = 40


@dataclass
class _Pace:
    """`crawls` counts the rounds at one lambda since its gap last halved, to `gap`."""

    lam: float = np.nan
    gap: float = np.inf
    crawls: int = 0

    def after(self, point: Any) -> _Pace:
        if point["lambda"] != self.lam:
            return _Pace(point["lambda"])
        if point["gap"] < self.gap / 2:
            return _Pace(self.lam, point["gap"])
        return _Pace(self.lam, self.gap, self.crawls + 1)


class NewtonEngine(Rounds):
    _inner: LockstepInnerSolver

    def __init__(self, task: Task) -> None:
        working = working_set_for(task.problem)
        assert isinstance(working, CurvedSet)
        inner = LockstepInnerSolver(working)
        super().__init__(task, working, inner)
        self._model = LocalModel(task.problem, working, inner)
        self._trail = Trail(working)
        self._pace = _Pace()
        self._damping = _LEAST_DAMPING
        self._is_stale = True  # whether the next round needs a new Hessian
        self._wasted_steps = 0  # on the present one

    def advance(self, evaluation: Evaluation, finished: int, lambdas: Floats, idle: int) -> Evaluation:
        row = min(finished, len(evaluation.figures) - 1)
        point = evaluation.figures[row]
        self._pace = (_Pace() if finished else self._pace).after(point)
        if self._pace.crawls > _MOST_CRAWLS:
            return evaluation  # The caller sees no progress, and ends this lambda.
        self._trail.follow(evaluation, finished)
        reach = self._trail.reach(lambdas[: self._problem.plan.batch_size(LANES)])
        batch = lambdas[: max(reach, 1)]
        is_rough = self._prepare(evaluation, finished, batch, len(lambdas), idle)
        self._model.follow_set()

        share = min(point["gap"] / point["primal"], 1.0) if finished == row else None
        reduction = _RETRY_REDUCTION if share is not None and not is_rough else np.inf
        tolerances = Tolerances(*self._tolerances(share, is_rough), reduction)
        if is_rough:
            self._pace = _Pace(point["lambda"])
        is_crawling = self._inner.is_thorough = self._pace.crawls > 0
        # Far from the solution the set may be wrong, though few groups violate yet. So one step will do.
        is_far = share is not None and share > _FAR and not self._working.is_everything
        is_rough = self._inner.is_rough = is_rough or (is_far and not is_crawling)
        points = np.empty((0, 0))
        if idle or is_crawling:
            self._stop_rounding()
        elif reach or (share is not None and share < _NEAR and not is_rough):
            points = self._in_lockstep(batch, *self._trail.starts(batch), tolerances)
        # The two take turns, since a step on the Gram matrix may only undo one by QR.
        if is_crawling and self._pace.crawls % 2:
            points = self._with_free_columns_stepped(evaluation.iterates.rows(row, row + 1), batch[0])
        if not len(points):
            points = self._from_afar(batch[:1], tolerances._replace(reduction=np.inf), is_rough)
        return self._checked(points, batch, evaluation, row)

    def _stop_rounding(self) -> None:
        """Single precision may be what holds the steps back."""
        if self._working.may_round:
            self._working.stop_rounding()
            self._inner.forget_factor()

    def _checked(self, points: Floats, batch: Floats, before: Evaluation, row: int) -> Evaluation:
        problem, working = self._problem, self._working
        values, intercepts = self._model.split(points)
        iterates = observe(problem, working.groups, values, working.norms, working.packed, intercepts)
        result = evaluate(problem, iterates, batch[: len(points)])
        if self._is_no_worse(result, before.figures[row]):
            return result
        self._trail.forget()
        return evaluate(problem, before.iterates.rows(row, row + 1), batch[:1])

    def _in_lockstep(self, batch: Floats, starts: Floats, losses: Floats, tolerances: Tolerances) -> Floats:
        """The solutions of as many of the first lambdas as could be solved."""
        is_fresh = self._is_stale
        if is_fresh:
            # Past the middle, since the Hessian may serve the next round too.
            central = Position.of(self._model, starts[(len(batch) - 1) * 2 // 3])
            curvature = central.state.newton_curvature(self._damping)
            if not curvature.is_usable:
                return starts[:0]
            self._model.reweight(curvature)
            self._wasted_steps = 0
        outcome = solve_in_lockstep(self._model, batch, starts, losses, tolerances)
        if self._inner.work_harder(outcome.steps, outcome.solved < len(batch)):
            outcome = solve_in_lockstep(self._model, batch, outcome.points, losses, tolerances)
        if is_fresh and (not outcome.solved or outcome.steps > _MOST_ROUNDED_STEPS):
            self._stop_rounding()
        self._wasted_steps += max(outcome.steps - _FRESH_STEPS, 0)
        self._is_stale = self._wasted_steps > self._inner.hessian_cost or outcome.solved < len(batch)
        return outcome.points[: outcome.solved]

    def _from_afar(self, batch: Floats, tolerances: Tolerances, is_rough: bool) -> Floats:
        """Newton steps for one lambda, each with a fresh Hessian and a line search, until it is near."""
        model = self._model
        here = Position.of(model, self._trail.latest())
        for step in range(1 if is_rough else _NEWTON_STEPS):
            model.reweight(here.state.newton_curvature(self._damping))
            point, loss = here.points[0], here.state.values[0]
            slopes = model.slopes_of(here.state.residuals)[0]
            gap, objective = model.terms.assess(batch[0], point, slopes, loss)
            goal = tolerances.goal(objective)
            if step and gap <= goal:
                break
            share = np.fmin(np.divide(gap, objective), 1.0)
            # The inner problem's goal falls faster than the gap, so that the steps converge superlinearly.
            inner_goal = max(_NEAR * share**1.5 * objective, min(goal, gap / 10))
            move = model.step(batch[0], point, slopes, loss, inner_goal) - point
            here, length = search_line(model, batch[0], here, move)
            self._damping = float(np.clip(self._damping * (0.1 if length == 1 else 10), _LEAST_DAMPING, 1))
            if length == 1 and share < _NEAR and not is_rough:
                self._is_stale, self._wasted_steps = False, 0
                finished = self._in_lockstep(batch, here.points, here.state.values, tolerances)
                if len(finished):
                    return finished
        self._is_stale = True
        return here.points

    def _with_free_columns_stepped(self, iterates: Iterates, lam: float) -> Floats:
        """A Newton step on the unpenalized columns by QR, which reaches where their Gram matrix cannot."""
        problem, nothing = self._problem, np.empty((0, 0))
        try:
            projection = None if problem.penalty.positive else project(problem, iterates, lam)
        except FlatLoss:
            return nothing
        if projection is None:
            return nothing
        steps = self._working.spread(projection.index, projection.steps[0])
        move = np.append(steps, iterates.intercept_steps(problem, projection.index, projection.steps))
        reached, length = search_line(self._model, lam, Position.of(self._model, self._trail.latest()), move)
        return reached.points if length else nothing
