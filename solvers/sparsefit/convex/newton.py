"""The engine for every loss that is not quadratic: proximal Newton on a working set.

The method is that of Lee, Sun and Saunders, "Proximal Newton-type methods for minimizing composite
functions" (2014). Along a path, a round starts several lambdas from a line through earlier solutions and
solves them in lockstep, on a Hessian that is kept for as long as it serves. Far from a solution, or when that
stalls, it takes Newton steps with a fresh Hessian and a line search, which converge from anywhere. One pass
over the matrix then checks the round.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.convex.local_model import LocalModel
from sparsefit.convex.lockstep import solve_in_lockstep
from sparsefit.convex.lockstep_inner import LockstepInnerSolver
from sparsefit.convex.rounds import Rounds
from sparsefit.convex.working_set import WorkingSet
from sparsefit.design.packed import LANES
from sparsefit.driver import Task
from sparsefit.losses.base import LossState
from sparsefit.model.curved import curved_loss
from sparsefit.model.duality import Evaluation, evaluate
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe
from sparsefit.model.projection import FlatLoss, project
from sparsefit.records import record

_SPAN = LANES  # lambdas to a round
# No lambda of a round is under this share of the last one solved: the line is no guide beyond.
_REACH = 0.4
# A round takes about this many steps on a fresh Hessian. Another is bought once more have paid for it.
_FRESH_STEPS = 4
_MOST_ROUNDED_STEPS = 25  # on a fresh Hessian
_NEWTON_STEPS = 6  # to a round
# Below this relative gap, a Newton step that is taken whole shows that its Hessian can be kept.
_NEAR = 0.03
_SUFFICIENT_DECREASE = 0.01  # Armijo's share of the decrease that the model predicts
_LEAST_DAMPING = 1e-6
# After this many rounds that did not halve the gap, Newton's method is only following rounding.
_MOST_CRAWLS = 40


@record
class _Solution:
    lam: float
    index: Indices
    values: Floats
    intercept: float
    loss: float


class NewtonEngine(Rounds):
    _inner: LockstepInnerSolver

    def __init__(self, task: Task) -> None:
        working = WorkingSet(task.problem)
        inner = LockstepInnerSolver(working)
        super().__init__(task, working, inner)
        self._loss = curved_loss(task.problem)
        self._model = LocalModel(task.problem, working, inner)
        self._solved: deque[_Solution] = deque(maxlen=3)
        self._damping, self._is_stale = _LEAST_DAMPING, True
        self._wasted_steps, self._lambda = 0, np.nan
        self._crawls, self._halved_gap = 0, np.inf  # the rounds since the gap last halved, and that gap

    def advance(self, evaluation: Evaluation, finished: int, lambdas: Floats, idle: int) -> Evaluation:
        known = [self._solution(evaluation, row) for row in range(len(evaluation.figures))]
        self._solved.extend(known[:finished])
        row = min(finished, len(known) - 1)
        base, point = known[row], evaluation.figures[row]
        share = min(point["gap"] / point["primal"], 1.0) if finished == row else None
        self._count_crawls(point, is_new=bool(finished))
        if self._crawls > _MOST_CRAWLS:
            return evaluation  # The caller sees no progress, and ends this lambda.
        batch = self._next_batch(lambdas)
        is_rough = self._prepare(evaluation, finished, batch, len(lambdas), idle)
        self._model.follow_set()
        self._inner.is_thorough = self._crawls > 0 and not is_rough
        if idle or self._inner.is_thorough:
            self._stop_rounding()
        relative, absolute = self._tolerances(share, is_rough)
        # A first lambda that is being tried again was nearer its goal by our estimate than by its true gap.
        tolerances = relative, absolute, 0.1 if share is not None and not is_rough else np.inf
        points = np.empty((0, 0))
        is_near = self._is_in_reach(batch[0]) or (share is not None and share < _NEAR)
        if is_near and not idle and not self._inner.is_thorough:
            points = self._in_lockstep(batch, *self._starts(batch, known[finished:]), tolerances)
        if not len(points):
            start = self._point(base)
            if self._inner.is_thorough:
                start = self._with_free_columns_stepped(
                    evaluation.iterates.rows(row, row + 1), start, batch[0]
                )
            # After a step by QR, the Gram matrix may only undo it.
            is_polished = self._crawls % 2 and not np.array_equal(start, self._point(base))
            points = start[None] if is_polished else self._from_afar(batch[:1], start, tolerances)
        return self._checked(points, batch, evaluation, row)

    def _count_crawls(self, point: Any, is_new: bool) -> None:
        if is_new or point["lambda"] != self._lambda:
            self._crawls, self._halved_gap, self._lambda = 0, np.inf, point["lambda"]
        elif point["gap"] < self._halved_gap / 2:
            self._crawls, self._halved_gap = 0, point["gap"]
        else:
            self._crawls += 1

    def _with_free_columns_stepped(self, iterates: Iterates, start: Floats, lam: float) -> Floats:
        """A Newton step on the unpenalized columns by QR, which reaches where their Gram matrix cannot."""
        problem, model = self._problem, self._model
        try:
            projection = None if problem.penalty.positive else project(problem, iterates, lam)
        except FlatLoss:
            return start
        if projection is None:
            return start
        move = np.append(
            self._working.spread(projection.index, projection.steps[0]),
            iterates.intercept_steps(problem, projection.index, projection.steps),
        )
        fitted = model.fitted(start[None])
        length = self._step_length(lam, start, move, fitted, model.fitted(move[None]), self._loss.at(fitted))
        return start + length * move if length else start

    def _stop_rounding(self) -> None:
        """Single precision may be what holds the steps back."""
        if self._working.may_round:
            self._working.stop_rounding()
            self._inner.forget_factor()

    def _checked(self, points: Floats, batch: Floats, before: Evaluation, row: int) -> Evaluation:
        working, values = self._working, np.ascontiguousarray(points[:, :-1])
        iterates = observe(
            self._problem, working.groups, values, working.norms, working.packed, points[:, -1]
        )
        result = evaluate(self._problem, iterates, batch[: len(points)])
        if self._is_no_worse(result, before.figures[row]):
            return result
        self._solved.clear()
        return evaluate(self._problem, before.iterates.rows(row, row + 1), batch[:1])

    @staticmethod
    def _solution(evaluation: Evaluation, row: int) -> _Solution:
        iterates, lam = evaluation.iterates, float(evaluation.figures["lambda"][row])
        return _Solution(
            lam, iterates.index, iterates.values[row], iterates.intercepts[row], iterates.losses[row]
        )

    def _point(self, solution: _Solution) -> Floats:
        return np.append(self._working.spread(solution.index, solution.values), solution.intercept)

    def _is_in_reach(self, lam: float) -> bool:
        return bool(self._solved) and 0 < _REACH * self._solved[-1].lam <= lam

    def _next_batch(self, lambdas: Floats) -> Floats:
        batch = lambdas[: self._affordable_span(_SPAN)]
        return batch[: max(sum(map(self._is_in_reach, batch.tolist())), 1)]

    def _starts(self, batch: Floats, tried: list[_Solution]) -> tuple[Floats, Floats]:
        """A point and a loss for each lambda: those of its last try, or on a line in log(lambda)."""
        known = [*self._solved, *tried][-len(tried) - 3 :]
        near, far = known[-1], known[max(len(known) - 3, 0)]
        last = self._point(near)
        starts, losses = np.tile(last, (len(batch), 1)), np.full(len(batch), near.loss)
        if far.lam > near.lam > 0 and batch[-1] < near.lam:
            distances = np.minimum(np.log(batch / near.lam) / np.log(near.lam / far.lam), _SPAN)
            starts += distances[:, None] * (last - self._point(far))
            starts[:, :-1] = self._working.penalty.without_crossings(starts[:, :-1], last[None, :-1])
            losses *= np.fmin(near.loss / far.loss, 1.0) ** distances
        for row, solution in enumerate(tried[: len(batch)]):
            starts[row], losses[row] = self._point(solution), solution.loss
        return starts, losses

    def _in_lockstep(
        self, batch: Floats, starts: Floats, losses: Floats, tolerances: tuple[float, float, float]
    ) -> Floats:
        """The solutions of as many of the first lambdas as could be solved."""
        model, working = self._model, self._working
        if self._is_stale:
            middle = (len(batch) - 1) * 2 // 3
            weights = self._loss.at(model.fitted(starts[middle : middle + 1])).newton_weights(self._damping)
            if not 0 < weights.sum() < np.inf:
                return starts[:0]
            model.reweight(weights)
        scales = np.append(working.norms, self._problem.design.total_weight**0.5)
        outcome = solve_in_lockstep(model, working.penalty, batch, starts, losses, scales, tolerances)
        if self._is_stale and (not outcome.solved or outcome.steps > _MOST_ROUNDED_STEPS):
            self._stop_rounding()
        self._wasted_steps = max(outcome.steps - _FRESH_STEPS, 0) + (
            0 if self._is_stale else self._wasted_steps
        )
        self._is_stale = self._wasted_steps > self._inner.hessian_cost or outcome.solved < len(batch)
        return outcome.points[: outcome.solved]

    def _from_afar(self, batch: Floats, start: Floats, tolerances: tuple[float, float, float]) -> Floats:
        """Newton steps for one lambda, each with a fresh Hessian and a line search, until it is near."""
        model, points = self._model, start[None]
        relative, absolute, _ = tolerances
        fitted = model.fitted(points)
        state = self._loss.at(fitted)
        for step in range(_NEWTON_STEPS):
            model.reweight(state.newton_weights(self._damping))
            slopes = model.slopes_of(state.residuals)
            gaps, objectives = model.gaps(batch, points, slopes, state.values)
            goals = np.maximum(relative * objectives, absolute)
            if step and gaps[0] <= goals[0]:
                break
            share = np.fmin(gaps / objectives, 1.0)
            inner_goals = np.maximum(_NEAR * share**1.5 * objectives, np.minimum(goals, gaps / 10))
            move = model.steps(batch, points, slopes, state.values, inner_goals) - points
            change = model.fitted(move)
            length = self._step_length(batch[0], points[0], move[0], fitted, change, state)
            self._damping = (
                max(self._damping / 10, _LEAST_DAMPING) if length == 1 else min(10 * self._damping, 1)
            )
            points, fitted = points + length * move, fitted + length * change
            state = self._loss.at(fitted)
            if length == 1 and share[0] < _NEAR:
                self._is_stale = False
                finished = self._in_lockstep(batch, points, state.values, (relative, absolute, np.inf))
                if len(finished):
                    return finished
        else:
            if share[0] < _NEAR:
                self._stop_rounding()
        self._is_stale = True
        return points

    def _step_length(
        self, lam: float, point: Floats, move: Floats, fitted: Floats, change: Floats, state: LossState
    ) -> float:
        """Halve the step until the objective falls by a share of what its slope promises."""
        terms, values, step = self._working.penalty.terms, point[:-1], move[:-1]
        charge = terms.evaluate(np.ascontiguousarray(values), lam)
        promised = max(state.residuals[0] @ change[0] + charge - terms.evaluate(values + step, lam), 0.0)
        ceiling, length = (state.values[0] + charge) * (1 + 16 * EPSILON), 1.0
        while length > EPSILON**2:
            objective = self._loss.values(fitted + length * change)[0] + terms.evaluate(
                values + length * step, lam
            )
            if objective <= ceiling - _SUFFICIENT_DECREASE * length * promised:
                return length
            length /= 2
        return 0.0
