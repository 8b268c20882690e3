"""The loop that every convex algorithm runs in: certify, settle what is finished, advance the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask, Records
from sparsefit.driver import Stopping, Task
from sparsefit.kernels import compiled
from sparsefit.model.curved import curved_loss
from sparsefit.model.duality import Evaluation, as_published, evaluate, with_care
from sparsefit.model.margins import checkable_gaps, is_beyond_factoring, mark_if_thin
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.model.rounding import summary_can_certify
from sparsefit.records import cached_property, record
from sparsefit.solutions import Solutions
from sparsefit.threads import interruptible
from sparsefit.threads.deadline import OutOfTime

_REFINING_ROUNDS = 3
_LEAST_SHARE = 0.05  # of its target, under which a smaller gap would hardly help the checker
_SLOW_SECONDS = 0.06  # A longer round is run on another thread, so that Ctrl-C is answered.

# advance(last evaluation, how many of its rows are finished, lambdas left, rounds without progress)
Advance = Callable[[Evaluation, int, Floats, int], Evaluation]


@record
class ConvexStep:
    problem: Problem
    points: Evaluation
    settled: bool
    is_path: bool = False

    @cached_property
    def _published(self) -> Evaluation:
        return as_published(self.problem, self.points)

    def solutions(self) -> Solutions:
        iterates = self.points.iterates
        solutions = self.problem.solutions(iterates.index, iterates.values, self._published.figures)
        if self.points.dual_vector is not None:
            solutions.dual_vectors[0] = self.points.dual_vector
        return solutions

    def evaluation(self) -> Evaluation:
        self.points.iterates.refine(self.problem)
        return self._published

    def trace(self) -> Iterator[dict[str, Any]]:
        if self.is_path and not self.settled:
            return
        for point in (self._published if self.settled else self.points).figures:
            row = {"lambda": point["lambda"].item()} if self.is_path else {}
            row["iteration"] = point["iterations"].item()
            row |= {name: point[name].item() for name in ("primal", "dual", "gap", "nonzeros")}
            if self.problem.is_complex:
                row["nonzeros"] = (row["nonzeros"] + 1) // 2  # They were counted by parts.
            if self.problem.form.bounds_loss:
                row["energy"] = point["residual_energy"].item()
            row["seconds"] = None  # The driver has the clock.
            yield row


@dataclass(eq=False, repr=False)
class Progress:
    """`idle` counts the rounds in a row that improved neither the gap nor, beyond rounding, the objective.

    Where a gap needs extra care, the solver sees little of what it gains, and may creep on for ever.
    `blind` counts those rounds since the gap last halved.
    """

    gap: float = np.inf
    primal: float = np.inf
    idle: int = 0
    blind: int = 0
    halved: float = np.inf

    def record(self, figures: Records, is_blind: bool = False) -> None:
        """Of the first point."""
        gap, primal = figures["gap"].item(0), figures["primal"].item(0)
        noise = max(8 * EPSILON * primal, figures["rounding_floor"].item(0))
        self.idle = 0 if gap < self.gap or primal < self.primal - noise else self.idle + 1
        self.gap, self.primal = min(gap, self.gap), min(primal, self.primal)
        if gap < self.halved / 2:
            self.halved, self.blind = gap, 0
        elif is_blind:
            self.blind += 1

    def has_stalled(self, patience: int) -> bool:
        return self.idle >= patience or self.blind >= 3 * patience


class Pacer:
    """Runs an engine's rounds, on another thread once they prove slow."""

    def __init__(self, task: Task) -> None:
        self._stopping, self._plan = task.stopping, task.problem.plan
        self._is_slow = self._plan.has_slow_passes

    def run(self, advance: Callable[..., Evaluation], *arguments: Any) -> Evaluation:
        began = self._stopping.elapsed()
        # Passes over files report their progress, which belongs on the caller's thread.
        is_apart = self._is_slow and not self._plan.streams
        evaluation = interruptible(advance, *arguments) if is_apart else advance(*arguments)
        self._is_slow = self._is_slow or self._stopping.elapsed() - began > _SLOW_SECONDS
        return evaluation


def _has_vanished(problem: Problem, evaluation: Evaluation) -> bool:
    """Whether an objective that can fall for ever is so small that its curvature will soon underflow."""
    if problem.loss.is_quadratic:
        return False
    vanished = EPSILON**2 * (curved_loss(problem).null_energy or problem.design.total_weight)
    return bool(evaluation.figures["primal"][0] < vanished and problem.loss.escapes is not None)


def _confirmed(task: Task, evaluation: Evaluation, is_start: bool) -> Evaluation:
    """Go back to the data if a summary stood in for it and proves too little.

    A start that misses its target needs no proof: it is about to be improved.
    """
    problem, seen = task.problem, evaluation.iterates
    if seen.summary_scales is None:
        return evaluation
    lambdas = evaluation.figures["lambda"].copy()
    is_enough = (
        summary_can_certify(problem, lambdas) if task.stopping.is_met(evaluation.figures).all() else is_start
    )
    return evaluation if is_enough else evaluate(problem, observe(problem, seen.groups, seen.values), lambdas)


def past_rounding(problem: Problem, evaluation: Evaluation, stopping: Stopping, is_idle: bool) -> Evaluation:
    """Take more care over the leading rows, where rounding may be what meets or misses the target."""
    figures = evaluation.figures
    is_met = stopping.is_met(figures)
    doubtful = np.where(is_met, figures["_is_blurred"], compiled.is_near_floor(figures))
    if is_idle and not is_met[0]:
        doubtful[0] = True
    if evaluation.iterates.summary_scales is not None:
        doubtful &= is_met
    for row in range(len(figures) if np.count_nonzero(doubtful) else 0):
        if doubtful[row]:
            evaluation = with_care(problem, evaluation, row)
        if not stopping.is_met(evaluation.figures)[row]:
            break
    return evaluation


def mark_thin_margins(problem: Problem, evaluation: Evaluation, stopping: Stopping) -> Mask:
    """Return which of the gaps that are left to the checker are worth making smaller first."""
    figures = evaluation.figures
    targets = stopping.target(figures["primal"])
    checkable = checkable_gaps(problem, evaluation, problem.design.length_bound)
    if not (checkable <= targets)[figures["gap"] <= targets].all():
        checkable = checkable_gaps(problem, evaluation)
    is_thin = mark_if_thin(figures, checkable, targets)
    is_worth_it: Mask = is_thin & (figures["gap"] > _LEAST_SHARE * targets)
    return is_worth_it


def convex_steps(task: Task, advance: Advance, patience: int) -> Iterator[ConvexStep]:
    """A lambda is finished when its gap meets the target, reaches its floor, stops improving for `patience`
    rounds, or has used its iterations. When time is up, those left are certified at the last iterate."""
    problem, stopping, lambdas = task.problem, task.stopping, task.lambdas
    evaluation, progress, iteration = evaluate(problem, task.start, lambdas[:1]), Progress(), 0
    pacer = Pacer(task)
    while True:
        is_last_chance = not stopping.iterations or stopping.is_over()
        evaluation = _confirmed(task, evaluation, is_start=not iteration and not is_last_chance)
        plain = evaluation
        evaluation = past_rounding(problem, plain, stopping, progress.idle > 0)
        figures = evaluation.figures
        done = stopping.is_met(figures)
        if evaluation.iterates.summary_scales is None:
            if is_beyond_factoring(problem, evaluation):
                done &= ~mark_thin_margins(problem, evaluation, stopping)
            # An objective under the floor may be one refinement short of an exact fit.
            may_refine = (figures["primal"] <= figures["rounding_floor"]) & (iteration < _REFINING_ROUNDS)
            done |= (figures["gap"] <= figures["rounding_floor"]) & ~may_refine
        progress.record(figures, is_blind=evaluation is not plain)
        figures["iterations"], figures["iterations"][0] = min(iteration, 1), iteration
        over = task.is_path and stopping.is_over()
        is_spent = over or iteration >= stopping.iterations
        if is_spent or progress.has_stalled(patience) or _has_vanished(problem, evaluation):
            done[0] = True
        finished = len(done) if np.count_nonzero(done) == len(done) else int(done.argmin())
        if finished:
            yield ConvexStep(problem, evaluation.rows(0, finished), True, task.is_path)
            lambdas, progress, iteration = lambdas[finished:], Progress(), int(finished < len(done))
        if not len(lambdas) or stopping.cancelled:
            return
        if not finished and not task.is_path:
            yield ConvexStep(problem, evaluation, False)
        if over or not stopping.iterations:
            evaluation = evaluate(problem, evaluation.iterates.rows(len(done) - 1, len(done)), lambdas[:1])
        else:
            try:
                evaluation = pacer.run(advance, evaluation, finished, lambdas, progress.idle)
            except OutOfTime:
                if finished:
                    row = min(finished, len(done) - 1)
                    evaluation = evaluate(problem, evaluation.iterates.rows(row, row + 1), lambdas[:1])
                continue
            iteration += 1
