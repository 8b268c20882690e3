"""The one loop that runs every solver. It owns the budgets and interrupts; the solver judges each point."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from sparsefit.arrays import Floats, Mask, Records
from sparsefit.errors import InputError, Interrupted
from sparsefit.kernels import compiled
from sparsefit.model.data import Data
from sparsefit.model.duality import Evaluation
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import Problem
from sparsefit.monitor import Monitor
from sparsefit.options import Options, flag
from sparsefit.records import record
from sparsefit.solutions import FIRST_MISS, Solutions, Status

DEFAULT_TOLERANCE = 1e-8
DEFAULT_BUDGET = 10_000
TEXTBOOK_BUDGET = 100_000
COMMON_OPTIONS = frozenset(
    {
        "intercept",
        "standardize",
        "row_weights",
        "offset",
        "max_iter",
        "time_limit",
        "threads",
        "memory_limit",
        "scheduler",
    }
)
LAMBDA_OPTIONS = frozenset({"lam", "alpha", "lambda_ratio"})


@dataclass(eq=False, repr=False)
class Stopping:
    """The targets and budgets of one run, shared by all its threads.

    With many responses, `steps` and `energy` may have a value for each.
    """

    relative: float
    absolute: float
    iterations: int
    steps: int | None
    energy: float | None
    seconds: float | None
    started: float = field(default_factory=time.perf_counter)
    cancelled: bool = False
    whole: Stopping | None = None  # of the run that this is for a part of

    @classmethod
    def of(cls, options: Options) -> Stopping:
        # --abs-tol alone replaces the default tolerance, which might otherwise stop the run short of it.
        default = DEFAULT_TOLERANCE if options.abs_tol is None else 0.0
        steps = options.for_each["steps"].max().item() if "steps" in options.for_each else options.steps
        budget = max(DEFAULT_BUDGET, steps or 0) if options.algorithm == "auto" else TEXTBOOK_BUDGET
        relative = default if options.tol is None else options.tol
        iterations = budget if options.max_iter is None else options.max_iter
        return cls(
            relative, options.abs_tol or 0.0, iterations, options.steps, options.energy, options.time_limit
        )

    def for_part(self, options: Options) -> Stopping:
        """With the targets in the options of some of the responses."""
        if np.iterable(self.steps) or np.iterable(self.energy):
            return replace(self, steps=options.steps, energy=options.energy, whole=self)
        return self

    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    def seconds_left(self) -> float | None:
        return None if self.seconds is None else self.seconds - self.elapsed()

    @property
    def is_cancelled(self) -> bool:
        return (self.whole or self).cancelled

    def is_over(self) -> bool:
        return self.is_cancelled or (self.seconds is not None and self.elapsed() >= self.seconds)

    def target(self, objective: Any) -> Any:
        """The gap that is asked for, of one objective or of each."""
        return np.maximum(self.relative * objective, self.absolute)

    def is_met(self, figures: Records) -> Mask:
        """A gap below its rounding floor proves no more than the floor does."""
        result: Mask = compiled.meets_target(figures, self.relative, self.absolute)
        return result


class Step(Protocol):
    """A frozen state of a solver. It is `settled` if the solver has finished with its points."""

    @property
    def settled(self) -> bool: ...

    def solutions(self) -> Solutions:
        """Its points, with figures from fresh residuals."""

    def trace(self) -> Iterator[dict[str, Any]]: ...

    def evaluation(self) -> Evaluation | None:
        """Its duality gap, if the solver has one."""


@record
class Task:
    """One response to solve, at each of `lambdas`. On a path, a pursuit settles every step."""

    problem: Problem
    options: Options
    stopping: Stopping
    start: Iterates
    lambdas: Floats
    is_path: bool = False
    trusts_summary: bool = False
    # Whether its iterates go to `evaluate` alone, and so may have rough gradients until it refines them.
    may_coarsen: bool = False


class Solver(ABC):
    """An entry of the registry."""

    name: str
    description: str
    example: str  # its arguments in --help
    accepts: frozenset[str]
    grouped = False
    is_pursuit = False
    refits = False  # whether each step fits all its atoms by least squares
    # 2 if the objective has no 1/2, which doubles lambda, primal and dual; 0 if there is no lambda.
    lambda_units = 1

    def check(self, options: Options) -> None:
        for name in options.given:
            if name not in self.accepts:
                raise InputError(
                    f"{flag(name)} does not apply to {self.name}. "
                    f"`sparsefit {self.name} --help` lists what does."
                )

    @abstractmethod
    def null_fit(self, problem: Problem, from_summary: bool, stopping: Stopping) -> Iterates:
        """The solution at lambda_max and above."""

    @abstractmethod
    def steps(self, task: Task) -> Iterator[Step]: ...

    @abstractmethod
    def judge(self, figures: Records, stopping: Stopping) -> Any:
        """The status of each point that the solver has finished with."""

    @abstractmethod
    def batch(self, problem: Problem, options: Options, stopping: Stopping) -> Batch | None:
        """A first attempt at a chunk of responses at once, from the whole Gram matrix, if there is one."""

    def masked_batch(self, problem: Problem, data: Data, stopping: Stopping) -> MaskedBatch | None:
        """The same for responses that each have their own row weights."""
        return None

    @abstractmethod
    def unstarted(self, problem: Problem, zero: Iterates, lambdas: Floats) -> Solutions:
        """The responses that time did not reach, at zero and with their true figures."""

    def needs_care(self, figures: Records, stopping: Stopping) -> Any:
        """Which of a batch's responses should be solved again on their own."""
        return figures["status"] >= FIRST_MISS


@record
class Attempt:
    """The figures of a response that `is_unsound` are not to be published: it must be solved alone."""

    solutions: Solutions
    null_energies: Floats
    is_unsound: Mask
    top: float = 0.0  # the greatest lambda_max, if the solver has one


# The task has a row of its start, and a lambda, for each response.
Batch = Callable[[Task], Solutions]
MaskedBatch = Callable[[Data, Stopping], Attempt]


@record
class Outcome:
    solutions: Solutions
    last: Step
    interrupted: bool


def drive(solver: Solver, task: Task, monitor: Monitor | None = None) -> Outcome:
    """Run until the solver settles, time is up, or `Interrupted` is raised."""
    stopping, kept, cause = task.stopping, [], None
    last: Step | None = None
    try:
        for step in solver.steps(task):
            if step.settled:
                kept.append(step.solutions())
            last = step
            if monitor is not None:
                for row in step.trace():
                    clock = {"seconds": stopping.elapsed()} if "seconds" in row else {}
                    reads = task.problem.design.reads
                    monitor.trace(row | clock | ({"passes": reads} if reads else {}))
                if task.is_path and not solver.is_pursuit:
                    monitor.progress("path", sum(len(part.figures) for part in kept), len(task.lambdas))
            if not step.settled and stopping.is_over():
                cause = Status.BUDGET_EXHAUSTED
                break
    except Interrupted:
        if last is None:
            raise
        cause = Status.INTERRUPTED
    assert last is not None
    settled = sum(len(part.figures) for part in kept)
    if not last.settled:
        kept.append(last.solutions())
    solutions = Solutions.join(kept)
    statuses = solutions.figures["status"]
    statuses[:] = solver.judge(solutions.figures, stopping)
    if cause == Status.INTERRUPTED:
        statuses[-1] = cause
    elif cause is not None and stopping.energy is None:
        statuses[settled:][statuses[settled:] >= FIRST_MISS] = cause
    return Outcome(solutions, last, cause == Status.INTERRUPTED)
