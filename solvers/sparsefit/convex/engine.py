"""The working-set engine.

Each round adds the groups most likely to be needed, solves several lambdas on the set, and checks them all
with one pass over the matrix. That pass gives both the gaps and the next round's candidates.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.convex.candidates import Change, Chooser
from sparsefit.convex.inner import InnerSolver, Model
from sparsefit.convex.working_set import WorkingSet
from sparsefit.design.memory import NONZERO_BYTES, TEMPORARY_CELLS, budget, result_bytes
from sparsefit.design.packed import DenseColumns
from sparsefit.driver import Stopping, Task
from sparsefit.model.duality import Evaluation, evaluate
from sparsefit.model.iterates import Iterates, intercept_step, observe
from sparsefit.model.loss import SquaredLoss
from sparsefit.model.projection import project
from sparsefit.model.rounding import summary_can_certify

_SPAN = 10


class Engine:
    patience = 5

    def __init__(self, task: Task) -> None:
        self._task, self._problem = task, task.problem
        self._stopping = task.stopping
        self._working = WorkingSet(task.problem)
        self._inner = InnerSolver(self._working)
        self._span, self._last_gap = _SPAN, np.inf
        self._chooser = Chooser(task.problem.penalty)
        self._nonzeros = 0

    def retarget(self, stopping: Stopping) -> None:
        self._stopping = stopping

    def advance(self, evaluation: Evaluation, finished: int, lambdas: Floats, idle: int) -> Evaluation:
        row = min(finished, len(evaluation.figures) - 1)
        base, point = evaluation.iterates.rows(row, row + 1), evaluation.figures[row]
        batch = lambdas[: self._next_span(finished, len(evaluation.figures))]
        if finished and budget().is_limited:
            self._count_results(evaluation.figures["nonzeros"][:finished], len(lambdas))
        is_rough = self._update_set(evaluation, row, batch)
        if self._working.is_everything and base.logistic is None:
            height, width = self._problem.design.shape
            has_residuals = budget().is_limited and self._working.packed is not None
            batch = lambdas[: budget().table_lines(max(height, width) if has_residuals else width)]
        if idle:
            self._inner.distrust_descent()
            self._inner.forget_factor()
        # After a round that did not halve the gap, unpenalized columns get a turn of their own.
        is_crawling, self._last_gap = not finished and point["gap"] > self._last_gap / 2, point["gap"]
        iterates = self._polish(base, batch[0]) if is_crawling else None
        if iterates is None:
            share = min(point["gap"] / point["primal"], 1.0) if finished == row else None
            iterates = self._descend(base, batch, len(lambdas), share, is_rough)
        else:
            self._last_gap = np.inf
        result = evaluate(self._problem, iterates, batch[: len(iterates.values)])
        if result.figures["primal"][0] <= point["primal"] * (1 + 1e-6) + 64 * point["rounding_floor"]:
            return result
        return evaluate(self._problem, base, batch[:1])  # Rounding has led the inner solver astray.

    def _count_results(self, counts: Indices, remaining: int) -> None:
        """The points of a path that are finished, with these `counts` of nonzeros, stay in memory."""
        nonzeros = int(counts.sum())
        self._nonzeros += nonzeros
        points, width = len(self._task.lambdas), self._problem.design.shape[1]
        if not budget().fits(result_bytes(points, self._nonzeros)):
            budget().require(
                result_bytes(points, self._nonzeros + remaining * int(counts[-1])),
                f"the coefficients of {points} lambdas",
                "take fewer",
                most=result_bytes(points, self._nonzeros + remaining * width),
            )
        self._working.other_bytes += NONZERO_BYTES * nonzeros
        self._inner.make_room(len(self._working.index))

    def _descend(
        self, base: Iterates, batch: Floats, remaining: int, share: float | None, is_rough: bool
    ) -> Iterates:
        """`share` is the relative gap of `base`, if it was at the batch's first lambda."""
        problem, working, state = self._problem, self._working, base.logistic
        relative, absolute = 0.6 * self._stopping.relative, 0.6 * self._stopping.absolute
        if share is not None and (is_rough or state is not None):
            # While the set is still wrong, or the model is only a local one, precision would be wasted.
            relative = max(relative, 0.03 * share * (1 if is_rough else share**0.5))
        elif share is not None:
            relative = min(relative, 0.1 * share)
        size = float(problem.loss.energies[0]) ** 0.5 if isinstance(problem.loss, SquaredLoss) else 0.0
        values = working.spread(base.index, base.values[0])
        model = Model(values, base.gradients[0, working.index], float(base.energies[0]), size)
        if state is None:
            solved = self._inner.solve(model, batch, remaining, relative, absolute, is_rough)
            return self._observe(
                solved, 0.0, self._task.trusts_summary and summary_can_certify(problem, batch)
            )
        # A row far on the wrong side has a gradient but no curvature, and would draw an endless step.
        working.reweight(np.maximum(state.curvature, 1e-6 * np.abs(state.residual)))
        self._inner.forget_factor()
        return self._search(
            base, values, self._inner.solve(model, batch, 1, relative, absolute, is_rough)[0], batch[0]
        )

    def _observe(self, values: Floats, intercept: float = 0.0, from_summary: bool = False) -> Iterates:
        working = self._working
        groups, norms, packed = working.groups, working.norms, working.packed
        if len(values) > _SPAN and working.penalty.singles and isinstance(packed, DenseColumns):
            used = np.flatnonzero(values.any(axis=0))  # Along a path, most of the set may never enter.
            if 0 < 2 * len(used) < len(groups):
                groups, values, norms = groups[used], values.take(used, axis=1), norms[used]
                packed = DenseColumns(packed.table[used])
        return observe(self._problem, groups, values, norms, packed, intercept, from_summary)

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
        span = min(self._span, budget().table_cells(cells) // max(design.shape))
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
            self._inner.make_room(len(working.index) + len(self._problem.penalty.columns(change.added)))
            self._inner.moved(working.change(change.added, change.kept))
        return change is not None and change.is_rough

    def _polish(self, base: Iterates, lam: float) -> Iterates | None:
        """Step the unpenalized coefficients by QR, which reaches where their Gram matrix cannot."""
        if base.logistic is not None or self._problem.penalty.positive:
            return None
        projection = project(self._problem, base, lam)
        if projection is None:
            return None
        values = self._working.spread(base.index, base.values[0])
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
