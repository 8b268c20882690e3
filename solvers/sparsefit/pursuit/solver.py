"""The registry's entries for the three pursuits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Records
from sparsefit.driver import COMMON_OPTIONS, LAMBDA_OPTIONS, Batch, Solver, Stopping, Task
from sparsefit.errors import InputError
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe_zero
from sparsefit.model.problem import Problem
from sparsefit.options import Options
from sparsefit.pursuit.atoms import Atoms, atoms_of
from sparsefit.pursuit.loop import Pursuer, PursuitStep, greedy_loop, step_limit
from sparsefit.pursuit.measure import States
from sparsefit.solutions import Solutions, Status

_PURSUIT_OPTIONS = COMMON_OPTIONS | {"steps", "energy"}
_MOST_BATCH_STEPS = 10_000  # keeps a chunk short enough to interrupt


def _pursuer_for(problem: Problem) -> type[Pursuer]:
    """On real atoms, several complex responses are a joint pursuit of their parts."""
    if not problem.is_complex or (problem.design.raw.parts_per_entry == 1 and problem.plan.outputs > 2):
        return Pursuer
    from sparsefit.pursuit.complex_pursuer import ComplexPursuer

    return ComplexPursuer


@dataclass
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
        super().check(options)

    def null_fit(self, problem: Problem, from_summary: bool, stopping: Stopping) -> Iterates:
        return observe_zero(problem, from_summary)

    def steps(self, task: Task) -> Iterator[PursuitStep]:
        return _pursuer_for(task.problem)(
            task, self.refits, float(task.lambdas[0]) if self.lambda_units else None
        ).steps()

    def judge(self, figures: Records, stopping: Stopping) -> Any:
        if stopping.energy is not None:
            reached = figures["residual_energy"] <= stopping.energy * (1 + 8 * EPSILON)
            return np.where(reached, Status.ENERGY_REACHED, Status.ENERGY_NOT_REACHED)
        natural_end = Status.STALLED if self.lambda_units else Status.ORTHOGONAL
        statuses = np.where(figures["_spent"], natural_end, Status.BUDGET_EXHAUSTED)
        return np.where(figures["iterations"] == stopping.steps, Status.STEPS_REACHED, statuses)

    def batch(self, problem: Problem, options: Options, stopping: Stopping) -> Batch | None:
        if options.lambda_ratio is not None:
            return None  # Each response has its own thresholds.
        if problem.is_complex:
            return None  # The compiled loop is real.
        atoms = Atoms(problem)

        def solve(chunk: Problem, zero: Iterates, lambdas: Floats) -> Solutions:
            lam = float(lambdas[0]) if self.lambda_units else None
            thresholds, values = (lam or 0.0) / 2 * atoms.inverse_norms, np.empty(zero.gradients.shape)
            loop = greedy_loop(atoms, thresholds, self.refits, stopping)
            limit = min(step_limit(stopping), _MOST_BATCH_STEPS)
            steps, last_atoms = loop.run_each(
                zero.gradients, atoms.inverse_norms, zero.energies, limit, values
            )
            states = States(
                chunk, atoms, self.refits, lam, thresholds, atoms.slots, values, steps, last_atoms
            )
            return states.solutions()

        return solve

    def unstarted(self, problem: Problem, zero: Iterates, lambdas: Floats) -> Solutions:
        atoms, count = atoms_of(problem), len(lambdas)
        if self.lambda_units and np.ptp(lambdas):  # Each response has its own thresholds.
            rows = ((problem.for_row(row), zero.rows(row, row + 1), lambdas[[row]]) for row in range(count))
            return Solutions.join([self.unstarted(*row) for row in rows])
        lam = float(lambdas[0]) if self.lambda_units else None
        thresholds, steps = (lam or 0.0) / 2 * atoms.inverse_norms, np.zeros(count, np.int64)
        context = problem, atoms, self.refits, lam, thresholds
        products = zero.energies, zero.gradients * atoms.column_scales
        return States(*context, zero.index, zero.values, steps, steps - 1, products).solutions()

    def needs_care(self, figures: Records, stopping: Stopping) -> Any:
        stopped_short = super().needs_care(figures, stopping) & (figures["iterations"] < step_limit(stopping))
        inexact = figures["orthogonality"] > figures["rounding_level"]
        return stopped_short | (inexact & self.refits)


MP = PursuitSolver(
    "mp",
    "Matching pursuit: add the best atom, step by step.",
    "sample_data/atoms.npz --steps 4",
    _PURSUIT_OPTIONS | {"joint"},
    refits=False,
    lambda_units=0,
)
OMP = PursuitSolver(
    "omp",
    "Orthogonal matching pursuit: refit after each atom.",
    "sample_data/diabetes.csv --intercept --steps 3",
    _PURSUIT_OPTIONS | {"joint"},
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
