"""The registry's entries for the three pursuits. Their loops are imported only when one runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Records
from sparsefit.driver import COMMON_OPTIONS, LAMBDA_OPTIONS, Batch, MaskedBatch, Solver, Stopping, Task
from sparsefit.errors import InputError
from sparsefit.model.data import Data
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe_zero
from sparsefit.model.problem import Problem
from sparsefit.options import Options
from sparsefit.records import record
from sparsefit.solutions import Solutions, Status

if TYPE_CHECKING:
    from sparsefit.pursuit.loop import Pursuer, PursuitStep

_PURSUIT_OPTIONS = COMMON_OPTIONS | {"steps", "energy"}


def _pursuer_for(problem: Problem) -> type[Pursuer]:
    """On real atoms, several complex responses are a joint pursuit of their parts."""
    if not problem.is_complex or (problem.design.raw.parts_per_entry == 1 and problem.plan.outputs > 2):
        from sparsefit.pursuit.loop import Pursuer

        return Pursuer
    from sparsefit.pursuit.complex_pursuer import ComplexPursuer

    return ComplexPursuer


@record
class PursuitSolver(Solver):
    name: str
    description: str
    example: str
    accepts: frozenset[str]
    refits: bool
    lambda_units: int
    is_pursuit = True

    def check(self, options: Options) -> None:
        if options.joint and self.lambda_units:
            raise InputError(
                f"--joint does not apply to {self.name}, which charges for each coefficient on its own. "
                "The lasso takes it with a penalty, and mp and omp without one."
            )
        if options.joint and options.positive and not self.lambda_units:
            raise InputError(
                f"--positive cannot be combined with --joint for {self.name}: each response would drop "
                "atoms of its own, and they would share no support. The lasso takes both."
            )
        super().check(options)

    def null_fit(self, problem: Problem, from_summary: bool, stopping: Stopping) -> Iterates:
        return observe_zero(problem, from_summary, coarsens=self._suits_shortlist(problem))

    def _suits_shortlist(self, problem: Problem) -> bool:
        return problem.plan.shortlists and problem.single is None and not problem.penalty.positive

    def steps(self, task: Task) -> Iterator[PursuitStep]:
        lam = float(task.lambdas[0]) if self.lambda_units else None
        copy = task.problem.design.single.coarse_copy if self._suits_shortlist(task.problem) else None
        if copy is None:
            return _pursuer_for(task.problem)(task, self.refits, lam).steps()
        from sparsefit.pursuit.shortlist import ShortlistPursuer

        return ShortlistPursuer(task, self.refits, lam, copy).steps()

    def judge(self, figures: Records, stopping: Stopping) -> Any:
        if stopping.energy is not None:
            reached = figures["residual_energy"] <= stopping.energy * (1 + 8 * EPSILON)
            return np.where(reached, Status.ENERGY_REACHED, Status.ENERGY_NOT_REACHED)
        natural_end = Status.STALLED if self.lambda_units else Status.ORTHOGONAL
        statuses = np.where(figures["_spent"], natural_end, Status.BUDGET_EXHAUSTED)
        return np.where(figures["iterations"] == stopping.steps, Status.STEPS_REACHED, statuses)

    def batch(self, problem: Problem, options: Options, stopping: Stopping) -> Batch | None:
        from sparsefit.pursuit.batch import pursuit_batch

        return pursuit_batch(problem, self.refits, bool(self.lambda_units))

    def masked_batch(self, problem: Problem, data: Data, stopping: Stopping) -> MaskedBatch | None:
        from sparsefit.pursuit import masked

        is_suited = not self.lambda_units and masked.suits_masked_batch(problem)
        return masked.MaskedPursuits(problem, self.refits) if is_suited else None

    def unstarted(self, problem: Problem, zero: Iterates, lambdas: Floats) -> Solutions:
        from sparsefit.pursuit.batch import at_zero

        return at_zero(problem, zero, lambdas, self.refits, bool(self.lambda_units))

    def needs_care(self, figures: Records, stopping: Stopping) -> Any:
        from sparsefit.pursuit.targets import step_limit

        stopped_short = super().needs_care(figures, stopping) & (figures["iterations"] < step_limit(stopping))
        inexact = figures["orthogonality"] > figures["rounding_level"]
        return stopped_short | (inexact & self.refits)


MP = PursuitSolver(
    "mp",
    "Matching pursuit: add the best atom, step by step.",
    "sample_data/atoms.npz --steps 4",
    _PURSUIT_OPTIONS | {"joint", "positive"},
    refits=False,
    lambda_units=0,
)
OMP = PursuitSolver(
    "omp",
    "Orthogonal matching pursuit: refit after each atom.",
    "sample_data/diabetes.csv --intercept --steps 3",
    _PURSUIT_OPTIONS | {"joint", "positive"},
    refits=True,
    lambda_units=0,
)
PENALIZED_MP = PursuitSolver(
    "penalized-mp",
    "Matching pursuit with an l1 charge on each increment.",
    "sample_data/data.npz --lambda 2",
    _PURSUIT_OPTIONS | LAMBDA_OPTIONS,
    refits=False,
    lambda_units=2,
)
