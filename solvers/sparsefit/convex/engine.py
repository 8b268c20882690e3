"""The working-set engine.

Each round adds the groups most likely to be needed, solves several lambdas on the set, and checks them all
with one pass over the matrix. That pass gives both the gaps and the next round's candidates.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.convex.candidates import Change, Chooser
from sparsefit.convex.inner import InnerSolver, Model
from sparsefit.convex.working_set import WorkingSet
from sparsefit.design.base import TEMPORARY_CELLS
from sparsefit.driver import Stopping, Task
from sparsefit.model.duality import Evaluation, evaluate, projection_for, summary_can_certify
from sparsefit.model.iterates import Iterates, intercept_step, observe
from sparsefit.model.loss import SquaredLoss

_SPAN = 10


class Engine:
    patience = 5

    def __init__(self, task: Task) -> None:
        self._task, self._problem = task, task.problem
        self._stopping = task.stopping
        self._working = WorkingSet(task.problem)
        self._inner = InnerSolver(self._working)
        self._span = _SPAN
        self._chooser = Chooser(task.problem.penalty)

    def retarget(self, stopping: Stopping) -> None:
        self._stopping = stopping

    def advance(self, evaluation: Evaluation, finished: int, lambdas: Floats, idle: int) -> Evaluation:
        problem, working, stopping = self._problem, self._working, self._stopping
        row = min(finished, len(evaluation.figures) - 1)
        base, point = evaluation.iterates.rows(row, row + 1), evaluation.figures[row]
        batch = lambdas[: self._next_span(finished, len(evaluation.figures))]
        is_rough = self._update_set(evaluation, row, batch)
        if working.is_everything and base.logistic is None:
            batch = lambdas[: max(TEMPORARY_CELLS // problem.design.shape[1], 1)]
        values = working.spread(base.index, base.values[0])
        # While the set is still wrong, or the model is only a local one, precision would be wasted.
        relative, absolute = 0.6 * stopping.relative, 0.6 * stopping.absolute
        if finished == row and (base.logistic is not None or is_rough):
            share = min(point["gap"] / point["primal"], 1.0)
            relative = max(relative, 0.03 * share * (1 if is_rough else share**0.5))
        elif finished == row:
            relative = min(relative, 0.1 * point["gap"] / point["primal"])
        if idle:
            self._inner.distrust_descent()
            self._inner.forget_factor()
            if idle % 2 == 0 and (polished := self._polish(base, values, batch[0])) is not None:
                return evaluate(problem, polished, batch[:1])
        gradient, energy = base.gradients[0, working.index], float(base.energies[0])
        if base.logistic is not None:
            state = base.logistic
            # A row far on the wrong side has a gradient but no curvature, and would draw an endless step.
            working.reweight(np.maximum(state.curvature, 1e-6 * np.abs(state.residual)))
            self._inner.forget_factor()
            model = Model(values, gradient, energy, 0.0)
            proposal = self._inner.solve(model, batch, 1, relative, absolute, is_rough)[0]
            return evaluate(problem, self._search(base, values, proposal, batch[0]), batch)
        assert isinstance(problem.loss, SquaredLoss)
        model = Model(values, gradient, energy, float(problem.loss.energies[0]) ** 0.5)
        solved = self._inner.solve(model, batch, len(lambdas), relative, absolute, is_rough)
        batch = batch[: len(solved)]
        from_summary = self._task.trusts_summary and summary_can_certify(problem, batch)
        return evaluate(problem, self._observe(solved, from_summary=from_summary), batch)

    def _observe(self, values: Floats, intercept: float = 0.0, from_summary: bool = False) -> Iterates:
        working = self._working
        return observe(
            self._problem, working.groups, values, working.norms, working.packed, intercept, from_summary
        )

    def _next_span(self, finished: int, tried: int) -> int:
        """Check more lambdas per pass while they succeed, and fewer when they do not."""
        if not isinstance(self._problem.loss, SquaredLoss):
            return 1
        if tried > 1:
            self._span = (
                min(self._span * 4 // 3 + 1, 3 * _SPAN) if finished == tried else max(self._span * 3 // 4, 2)
            )
        design = self._problem.design
        cells = TEMPORARY_CELLS if design.raw.memory_limit is None else design.raw.memory_limit // 200
        span = min(self._span, cells // max(design.shape))
        if self._inner.work:
            # Looking far ahead crowds the set, which costs more than the passes saved once descent is slow.
            span = min(span, 2 * int(4 * design.raw.pass_cost / self._inner.work) + 4)
        return max(span, 1)

    def _wants_everything(self) -> bool:
        design, count = self._problem.design, len(self._task.lambdas)
        gram_cost = design.shape[1] * max(design.raw.pass_cost, 16 * design.shape[1])
        return design.keeps_gram or bool(self._problem.penalty.smooth) or gram_cost <= 1e6 * min(count, 20)

    def _update_set(self, evaluation: Evaluation, row: int, batch: Floats) -> bool:
        """Return whether the set is likely to change again."""
        working = self._working
        if working.is_everything:
            return False
        if self._wants_everything() or not batch[-1]:
            change: Change | None = Change(np.flatnonzero(~working.contains), None, False)
        else:
            change = self._chooser.choose(working, evaluation, row, batch)
        if change is not None:
            self._inner.moved(working.change(change.added, change.kept))
        return change is not None and change.is_rough

    def _polish(self, base: Iterates, values: Floats, lam: float) -> Iterates | None:
        """Step the unpenalized coefficients by QR, which reaches where their Gram matrix cannot."""
        if base.logistic is not None or self._problem.penalty.positive:
            return None
        projection = projection_for(self._problem, base, lam)
        if projection is None:
            return None
        return self._observe((values + self._working.spread(projection.index, projection.steps[0]))[None])

    def _search(self, base: Iterates, values: Floats, proposal: Floats, lam: float) -> Iterates:
        """Halve a Newton step of the logistic loss until the objective does not rise."""
        problem, working, state = self._problem, self._working, base.logistic
        assert state is not None
        step, terms = (proposal - values)[None], working.penalty.terms
        change = (
            working.packed.multiply(step) if working.packed else problem.design.multiply(working.index, step)
        )[0]
        shift = intercept_step(problem, state, change)
        ceiling = (state.value + terms.evaluate(values, lam)) * (1 + 16 * EPSILON)
        for share in (*0.5 ** np.arange(60), 0.0):
            trial = values + share * step[0]
            if (
                state.loss.value(state.fitted + share * (change + shift)) + terms.evaluate(trial, lam)
                <= ceiling
            ):
                break
        return self._observe(trial[None], float(base.intercepts[0] + share * shift))
