"""What the engines share: a working set that each round prepares, and the tolerances of its inner problem.

The set is that of celer (Massias, Gramfort and Salmon, 2018), chosen ahead along the path as by the strong
rules (Tibshirani and others, 2012).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from sparsefit.arrays import Floats, Indices
from sparsefit.convex.aiming import Aim
from sparsefit.convex.candidates import Change, Chooser
from sparsefit.convex.column_set import ColumnSet
from sparsefit.convex.inner import InnerSolver
from sparsefit.convex.working_set import WorkingSet
from sparsefit.design.memory import NONZERO_BYTES, budget, result_bytes
from sparsefit.driver import Stopping, Task
from sparsefit.model.duality import Evaluation
from sparsefit.model.problem import Problem

# The inner problem gets this share of the tolerance, since its gap is only an estimate of the true one.
_INNER_SHARE = 0.6
# While the set is still wrong, a round cuts the gap by no more than this: precision would be wasted.
_ROUGH_REDUCTION = 0.03
_LEAST_REDUCTION = 0.1


def working_set_for(problem: Problem) -> ColumnSet:
    if problem.single is None:
        return WorkingSet(problem)
    if problem.design.raw.parts_per_entry > 1:
        from sparsefit.convex.complex_set import ComplexSet

        return ComplexSet(problem)
    from sparsefit.convex.output_set import OutputSet, SoftmaxSet  # The commonest run is spared the import.

    return OutputSet(problem) if problem.loss.is_quadratic else SoftmaxSet(problem)


class Engine(ABC):
    patience = 5

    def __init__(self, task: Task) -> None:
        self._task, self._problem = task, task.problem
        self._stopping = task.stopping

    def retarget(self, stopping: Stopping) -> None:
        self._stopping = stopping

    @abstractmethod
    def advance(self, evaluation: Evaluation, finished: int, lambdas: Floats, idle: int) -> Evaluation:
        """One round, as `steps.Advance` describes it."""

    def approach(self, evaluation: Evaluation, aim: Aim) -> Evaluation:
        """One round of the squared loss, which chooses its own lambda and is evaluated there."""
        raise NotImplementedError


class Rounds(Engine):
    def __init__(self, task: Task, working: ColumnSet, inner: InnerSolver) -> None:
        super().__init__(task)
        self._working, self._inner = working, inner
        self._chooser = Chooser(task.problem.penalty, task.problem.plan)
        self._nonzeros = 0

    def _prepare(
        self, evaluation: Evaluation, finished: int, batch: Floats, remaining: int, idle: int
    ) -> bool:
        """Make the set ready for `batch`. Return whether it is likely to change again."""
        working = self._working
        if finished and budget().is_limited:
            self._count_results(evaluation.figures["nonzeros"][:finished], remaining)
        if idle:
            self._inner.distrust_descent()
            self._inner.forget_factor()
        if working.is_everything:
            return False
        if self._wants_everything(remaining) or not batch[-1]:
            change: Change | None = Change((~working.contains).nonzero()[0], None, False)
        else:
            change = self._chooser.choose(
                working, evaluation, min(finished, len(evaluation.figures) - 1), batch
            )
        if change is not None:
            self._inner.make_room(len(working.index) + len(self._problem.penalty.columns(change.added)))
            self._inner.moved(working.change(change.added, change.kept))
        return change is not None and change.is_rough

    def _tolerances(self, share: float | None, is_rough: bool) -> tuple[float, float]:
        """The inner problem's, relative and absolute. `share` is the relative gap at its first lambda."""
        relative = _INNER_SHARE * self._stopping.relative
        if share is not None and is_rough:
            relative = max(relative, _ROUGH_REDUCTION * share)
        elif share is not None:
            relative = min(relative, _LEAST_REDUCTION * share)
        return relative, _INNER_SHARE * self._stopping.absolute

    @staticmethod
    def _is_no_worse(result: Evaluation, start: Any) -> bool:
        """False if rounding has led the inner solver astray from the figures that it started at."""
        return bool(
            result.figures["primal"][0] <= start["primal"] * (1 + 1e-6) + 64 * start["rounding_floor"]
        )

    def _wants_everything(self, remaining: int = 1) -> bool:
        problem = self._problem
        if self._working.makes_gram_rows or not problem.penalty.has_zeros:
            return True
        return problem.plan.is_gram_cheap(len(self._task.lambdas))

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
