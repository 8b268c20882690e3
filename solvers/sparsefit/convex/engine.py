"""The engine for the squared loss.

Each round adds the groups most likely to be needed, solves several lambdas on the set, and checks them all
with one pass over the matrix. That pass gives both the gaps and the next round's candidates.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.convex.aiming import Aim, Aimer
from sparsefit.convex.descents import Model
from sparsefit.convex.inner import InnerSolver
from sparsefit.convex.rounds import Rounds, working_set_for
from sparsefit.design.memory import budget
from sparsefit.driver import Task
from sparsefit.model.coarse import CoarseIterates
from sparsefit.model.duality import Evaluation, evaluate, norms_of
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe
from sparsefit.model.projection import project
from sparsefit.model.rounding import summary_can_certify

_SPAN, _WIDEST_SPAN = 16, 32  # lambdas to a round: at first, and at most
_DISK_SPAN = 34  # both, where each pass reads files
_SPAN_STEP = 8  # A pass takes vectors so many at a time, and a remainder costs nearly as much.
_MANY_LAMBDAS = 10
_GRAM_ENTRY_WORK = 30  # that an active set spends in a round, for each entry of its Gram matrix
# On wide data, a tiny lambda would fill every early working set with columns that fit the noise. So far below
# the largest correlation, a round solves for that over the stride.
_FAR, _STRIDE = 500, 6
_TIED = 1e-3
_MOST_GROWTH = 4  # of a set that is given every column at once
_ROUGH_AIM = 0.01  # the share of an energy by which a round may miss it, while the set is still wrong
_AIM_SHARE = 0.2  # otherwise, the share of the tolerance by which it may fall short


class QuadraticEngine(Rounds):
    def __init__(self, task: Task) -> None:
        working = working_set_for(task.problem)
        super().__init__(task, working, InnerSolver(working))
        plan = task.problem.plan
        self._widest_span = _DISK_SPAN if plan.streams else _WIDEST_SPAN
        self._span = _DISK_SPAN if plan.streams else max(_SPAN // plan.outputs, _SPAN_STEP)
        self._last_gap = np.inf
        self._stage = np.inf  # the last lambda that was solved for
        self._aimer = Aimer()

    def advance(self, evaluation: Evaluation, finished: int, lambdas: Floats, idle: int) -> Evaluation:
        row = min(finished, len(evaluation.figures) - 1)
        base, point = evaluation.iterates.rows(row, row + 1), evaluation.figures[row]
        batch = lambdas[: self._next_span(finished, len(evaluation.figures))]
        stage = self._next_stage(base, float(batch[0]))
        if stage > batch[0]:
            self._prepare(evaluate(self._problem, base, np.array([self._stage])), 0, np.array([stage]), 1, 0)
            self._stage = stage
            return evaluate(self._problem, self._descend(base, np.array([stage]), 1, 1.0, True), batch[:1])
        self._stage = float(batch[-1])
        is_rough = self._prepare(evaluation, finished, batch, len(lambdas), idle)
        if self._working.is_everything:
            batch = lambdas[: self._span_without_choosing()]
        # After a round that did not halve the gap, unpenalized columns get a turn of their own.
        is_crawling = not finished and point["gap"] > self._last_gap / 2
        iterates = self._polish(base, batch[0]) if is_crawling else None
        self._last_gap = point["gap"] if iterates is None else np.inf
        if iterates is None:
            share = min(point["gap"] / point["primal"], 1.0) if finished == row else None
            iterates = self._descend(base, batch, len(lambdas), share, is_rough)
        result = evaluate(self._problem, iterates, batch[: len(iterates.values)])
        return result if self._is_no_worse(result, point) else evaluate(self._problem, base, batch[:1])

    def _wants_everything(self, remaining: int = 1) -> bool:
        """A long path that already holds a good share of the columns is spared choosing among the rest."""
        working, (height, width) = self._working, self._problem.design.shape
        is_near_whole = width <= min(height, _MOST_GROWTH * len(working.index))
        is_far_along = remaining > 2 * _MANY_LAMBDAS and is_near_whole
        is_exact = working.penalty.is_lasso_like and not self._inner.work
        if is_far_along and is_exact and working.gram_fits(width) and working.factor_fits(width):
            return True
        return super()._wants_everything()

    def _next_stage(self, base: Iterates, lam: float) -> float:
        """The lambda to solve for on the way to `lam`. Only a start from zero, or a path, is led down."""
        problem, (height, width) = self._problem, self._problem.design.shape
        if not (lam and height < width) or self._stage < _STRIDE * lam or self._wants_everything():
            return lam
        levels = problem.penalty.terms.entry_levels(base.gradients)[0]
        # Nothing happens between the level of a very long column in use and that of the next to enter.
        levels[base.groups[problem.penalty.restricted(base.groups).group_norms(base.values[0]) > 0]] = 0.0
        levels[np.abs(levels / self._stage - 1) < _TIED] = 0.0  # Its copies follow it down, and never enter.
        top = float(levels.max())
        if self._stage == np.inf:
            is_cold = top > _FAR * lam and not norms_of(problem, base)[0]
            self._stage = top if is_cold else lam
        return max(min(top / _STRIDE, self._stage / 2), lam) if self._stage > lam else lam

    def approach(self, evaluation: Evaluation, aim: Aim) -> Evaluation:
        point, stopping, self._stage = evaluation.figures[0], self._stopping, 0.0
        last, charge = float(point["lambda"]), point["primal"] - point["residual_energy"] / 2
        is_rough = self._prepare(evaluation, 0, np.array([aim.lam]), 1, 0) or aim.least == aim.lam < last
        share = 1.0 if aim.lam < last else min(point["gap"] / point["primal"], 1.0)
        relative, absolute = self._tolerances(share, is_rough)
        # The gap is divided by lambda, and is held to a share of the norm alone.
        relative *= 1.0 if is_rough else charge / point["primal"]

        def solve(model: Model, lam: float) -> Model:
            [values] = self._inner.solve(model, np.array([lam]), 1, relative, absolute * lam, is_rough)
            change = (model.values - values) @ (model.gradient + self._inner.correlation)
            return Model(values, self._inner.correlation, float(model.energy + change), model.size)

        over = _ROUGH_AIM * aim.energy * is_rough
        under = max(over, _AIM_SHARE * max(stopping.relative * charge, stopping.absolute * aim.lam))
        model, lam = self._aimer.solve(solve, self._model(evaluation.iterates), last, aim, under, over)
        return evaluate(self._problem, self._observe(model.values[None]), np.array([lam]))

    def _model(self, base: Iterates) -> Model:
        working = self._working
        values = working.spread(base.index, base.values[0])
        gradient = base.gradient_on(working.groups, working.packed, self._problem)
        return Model(values, gradient, float(base.energies[0]), self._problem.loss.residual_size)

    def _descend(
        self, base: Iterates, batch: Floats, remaining: int, share: float | None, is_rough: bool
    ) -> Iterates:
        problem, model = self._problem, self._model(base)
        solved = self._inner.solve(model, batch, remaining, *self._tolerances(share, is_rough), is_rough)
        return self._observe(solved, self._task.trusts_summary and summary_can_certify(problem, batch))

    def _observe(self, values: Floats, from_summary: bool = False) -> Iterates:
        working = self._working
        groups, norms, packed = working.groups, working.norms, working.packed
        if len(values) > _MANY_LAMBDAS and working.penalty.singles and packed is not None and packed.is_dense:
            used = np.flatnonzero(values.any(axis=0))  # Along a path, most of the set may never enter.
            if 0 < 2 * len(used) < len(groups):
                groups, values, norms = groups[used], values.take(used, axis=1), norms[used]
                packed = packed.subset(used)
        copy = self._problem.design.single.coarse_copy if self._task.may_coarsen else None
        if copy is not None and packed is not None:
            return CoarseIterates.on_columns(self._problem, copy, groups, norms, values, packed)
        return observe(self._problem, groups, values, norms, packed, from_summary=from_summary)

    def _next_span(self, finished: int, tried: int) -> int:
        """Check more lambdas per pass while they succeed, and fewer when they do not."""
        if tried > 1:
            self._span = (
                min(self._span * 4 // 3 + 1, self._widest_span)
                if finished == tried
                else max(self._span * 3 // 4, 2)
            )
        plan = self._problem.plan
        is_rounded = self._span > _SPAN_STEP and not plan.streams
        span = _SPAN_STEP * int(self._span / _SPAN_STEP + 0.5) if is_rounded else self._span
        span = plan.batch_size(span, self._working.spare_bytes() if plan.streams else 0)
        if self._inner.work:
            # Looking far ahead crowds the set, which costs more than the passes saved once descent is slow.
            span = min(span, 2 * int(4 * plan.outputs * plan.pass_work / self._inner.work) + 4)
        elif _GRAM_ENTRY_WORK * len(self._working.index) ** 2 > plan.pass_work and not plan.streams:
            span = min(span, _SPAN_STEP)  # So it does once an active set's solves outweigh a pass.
        return max(span, 1)

    def _span_without_choosing(self) -> int:
        """Once the set is every column, a round may take as many lambdas as there is room for."""
        height, width = self._problem.design.shape
        is_from_rows = self._working.packed is not None or not self._problem.plan.summarizes
        has_residuals = budget().is_limited and is_from_rows
        return budget().table_lines(max(height, width) if has_residuals else width)

    def _polish(self, base: Iterates, lam: float) -> Iterates | None:
        """Step the unpenalized coefficients by QR, which reaches where their Gram matrix cannot."""
        if self._problem.penalty.positive:
            return None
        projection = project(self._problem, base, lam)
        if projection is None:
            return None
        values = self._working.spread(base.index, base.values[0])
        return self._observe((values + self._working.spread(projection.index, projection.steps[0]))[None])
