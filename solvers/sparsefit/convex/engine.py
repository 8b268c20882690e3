"""The working-set engine.

Each round adds the groups most likely to be needed, solves several lambdas on the set, and checks them all
with one pass over the matrix. That pass gives both the gaps and the next round's candidates.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.convex.inner import InnerSolver, Model
from sparsefit.convex.working_set import WorkingSet
from sparsefit.design.base import TEMPORARY_CELLS
from sparsefit.driver import Stopping, Task
from sparsefit.model.duality import Evaluation, evaluate, projection_for, summary_can_certify
from sparsefit.model.iterates import Iterates, intercept_step, observe
from sparsefit.model.loss import SquaredLoss

_FIRST_GROUPS = 100
# A group is a candidate once its correlation is, or is expected to be, this near its threshold.
_NEAR = 0.9
_SPAN = 10


class Engine:
    patience = 5

    def __init__(self, task: Task) -> None:
        self._task, self._problem = task, task.problem
        self._stopping = task.stopping
        self._working = WorkingSet(task.problem)
        self._inner = InnerSolver(self._working)
        self._span = _SPAN
        self._earlier: tuple[float, Floats] | None = None  # a lambda already solved, and its gradient

    def retarget(self, stopping: Stopping) -> None:
        self._stopping = stopping

    def advance(self, evaluation: Evaluation, finished: int, lambdas: Floats, idle: int) -> Evaluation:
        problem, working, stopping = self._problem, self._working, self._stopping
        row = min(finished, len(evaluation.figures) - 1)
        base, point = evaluation.iterates.rows(row, row + 1), evaluation.figures[row]
        batch = lambdas[: self._next_span(finished, len(evaluation.figures))]
        incomplete = self._select(evaluation, row, batch)
        if working.is_everything and base.logistic is None:
            batch = lambdas[: max(TEMPORARY_CELLS // problem.design.shape[1], 1)]
        values = working.spread(base.index, base.values[0])
        # While the set is still wrong, or the model is only a local one, precision would be wasted.
        relative, absolute = 0.3 * stopping.relative, 0.3 * stopping.absolute
        if finished == row and (base.logistic is not None or (incomplete and len(batch) == 1)):
            share = min(point["gap"] / point["primal"], 1.0)
            relative = max(relative, 0.03 * share * (1 if incomplete else share**0.5))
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
            proposal = self._inner.solve(model, batch, 1, relative, absolute)[0]
            return evaluate(problem, self._search(base, values, proposal, batch[0]), batch)
        assert isinstance(problem.loss, SquaredLoss)
        model = Model(values, gradient, energy, float(problem.loss.energies[0]) ** 0.5)
        solved = self._inner.solve(model, batch, len(lambdas), relative, absolute)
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
            self._span = min(self._span + 2, 2 * _SPAN) if finished == tried else max(self._span * 3 // 4, 2)
        design = self._problem.design
        cells = TEMPORARY_CELLS if design.raw.memory_limit is None else design.raw.memory_limit // 200
        return max(min(self._span, cells // max(design.shape)), 1)

    def _wants_everything(self) -> bool:
        design, count = self._problem.design, len(self._task.lambdas)
        gram_cost = design.shape[1] * max(design.raw.pass_cost, 16 * design.shape[1])
        return design.keeps_gram or bool(self._problem.penalty.smooth) or gram_cost <= 1e6 * min(count, 20)

    def _pressures(self, evaluation: Evaluation, row: int, lam: float) -> Floats:
        """Each group's correlation over its threshold: the most seen in the unfinished rows, or expected at
        `lam` by continuing the correlations along a line."""
        terms, gradients, seen = (
            self._problem.penalty.terms,
            evaluation.iterates.gradients,
            evaluation.figures["lambda"],
        )
        tiny = np.finfo(np.float64).tiny
        latest, expected = float(seen[-1]), gradients[-1:]
        earlier = (float(seen[len(seen) // 3]), gradients[len(seen) // 3]) if len(seen) > 2 else self._earlier
        if lam < latest and earlier is not None and earlier[0] > latest:
            expected = expected + min((latest - lam) / (earlier[0] - latest), 4.0) * (expected - earlier[1])
        if lam < latest:
            self._earlier = latest, gradients[-1]
        pressures: Floats = terms.entry_levels(expected)[0] / max(lam, tiny)
        if lam < latest or len(seen) > 1:
            for level, own in zip(terms.entry_levels(gradients[row:]), seen[row:], strict=True):
                np.maximum(pressures, level / max(own, tiny), out=pressures)
        return pressures

    def _select(self, evaluation: Evaluation, row: int, batch: Floats) -> bool:
        """Update the working set; return whether it is likely to be far from complete even so."""
        penalty, working, iterates = self._problem.penalty, self._working, evaluation.iterates
        if working.is_everything:
            return False
        if self._wants_everything() or not batch[-1]:
            self._inner.moved(working.change(np.flatnonzero(~working.contains)))
            return False
        pressures = self._pressures(evaluation, row, float(batch[-1]))
        used = iterates.values[row] != 0
        owners = (
            iterates.groups if penalty.singles else iterates.groups.repeat(penalty.sizes(iterates.groups))
        )
        support: Indices = owners[used] if penalty.singles else np.unique(owners[used])
        pressures[support] = pressures[penalty.unweighted] = np.inf
        kept = pressures[working.groups] > 0.95 * _NEAR
        pressures[working.groups] = 0.0
        candidates = np.flatnonzero(pressures > _NEAR)
        pressures = pressures[candidates]
        violators = np.count_nonzero(pressures > 1)
        first = _FIRST_GROUPS * len(penalty.weights) // int(penalty.starts[-1]) + 10
        quota = max(first, len(support) * (1 if len(batch) == 1 else 2)) + np.count_nonzero(
            pressures == np.inf
        )
        if len(candidates) > quota:
            candidates = np.sort(candidates[np.argpartition(pressures, -quota)[-quota:]])
        if not len(working.groups) and not len(candidates):
            candidates = penalty.everything[:1]
        if violators or not len(working.groups) or len(batch) > 1:
            crowded = 4 * (len(kept) - np.count_nonzero(kept)) > len(kept) and len(candidates) > 0
            self._inner.moved(working.change(candidates, kept if crowded else None))
        return bool(violators > 0.05 * len(support))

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
