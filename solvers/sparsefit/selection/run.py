"""What every kind of run starts from and ends with, and the plainest of them: one fit."""

from __future__ import annotations

from dataclasses import field, replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, to_pairs
from sparsefit.driver import Solver, Step, Stopping, Task, drive
from sparsefit.errors import InputError
from sparsefit.model.data import Data
from sparsefit.model.duality import lambda_max
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe_coefficients
from sparsefit.model.problem import Problem
from sparsefit.monitor import Monitor
from sparsefit.options import LEVELS
from sparsefit.records import record
from sparsefit.solutions import Solutions, Status

_RIDGE_GRID_RATIO = 1e-3  # as in glmnet


@record
class Run:
    solver: Solver
    data: Data
    stopping: Stopping
    monitor: Monitor | None

    def begin(self, problem: Problem) -> tuple[Iterates, Floats]:
        """The fit at lambda_max, and lambda_max, for each response."""
        from_summary = problem.design.summary is not None and not self.data.many
        null = self.solver.null_fit(problem, from_summary, self.stopping)
        return null, self.tops(problem, null)

    def tops(self, problem: Problem, null: Iterates) -> Floats:
        """Without an l1 share nothing is ever zero, so a grid then starts where it would for a small one."""
        units = self.solver.lambda_units
        if not problem.penalty.l1_ratio:
            problem = problem.with_ratio(_RIDGE_GRID_RATIO)
        return units * lambda_max(problem, null) if units else np.zeros(len(null.losses))

    def require_level(self) -> None:
        options = self.data.options
        is_bounded = options.bounds_energy and not self.solver.is_pursuit
        if (
            self.solver.lambda_units
            and not is_bounded
            and all(getattr(options, name) is None for name in LEVELS)
        ):
            raise InputError(
                f"{self.solver.name} needs --lambda, --alpha or --lambda-ratio. If unsure, "
                "`sparsefit cv` chooses."
            )

    def lambdas(self, problem: Problem, tops: Floats) -> Floats:
        """The lambda that the options ask for, given each response's lambda_max."""
        return self.data.options.lambdas(tops, problem.design.total_weight * self.solver.lambda_units)

    def confirm(self, solutions: Solutions, response: int = 0, share: float = 1.0) -> bool:
        """Let the checker correct any points that are near their rounding; return whether all stood."""
        if self.solver.is_pursuit:
            return True
        is_at_limit = solutions.figures["status"] == Status.PRECISION_LIMIT.value
        if not np.count_nonzero(solutions.figures["_is_delicate"] | is_at_limit):
            return True
        from sparsefit.selection.second_opinion import consult_checker  # Most runs are spared the checker.

        return not consult_checker(self.solver, self.data, self.stopping, solutions, response, share)

    def started_from(self, warm_start: Any) -> Run:
        options = replace(self.data.options, warm_start=warm_start)
        return replace(self, data=replace(self.data, options=options))

    def start(self, problem: Problem, null: Iterates) -> Iterates:
        warm = self.data.options.warm_start
        if warm is None:
            return null
        data, outputs = self.data, self.data.shown_outputs
        coefficients = data.given_numbers(getattr(warm, "coef", warm), "--warm-start")
        shape = (*([] if outputs is None else [outputs]), data.raw.shape[1])
        if coefficients.shape != shape or not np.all(np.abs(coefficients) < 1e300):
            raise InputError(
                f"--warm-start needs one fit with {' x '.join(map(str, shape))} finite coefficients, "
                f"none past 1e300, and this has shape {coefficients.shape}."
            )
        if data.is_complex:  # The squared loss takes the best intercept.
            coefficients, warm = to_pairs(np.atleast_2d(coefficients)), None
        intercept = np.asarray(getattr(warm, "intercept", null.intercepts[0]), np.float64)
        start = observe_coefficients(problem, np.array(coefficients, dtype=np.float64).ravel(), intercept)
        if not null.losses[0]:
            return null  # It is exact, and from anywhere else no relative gap could be reached.
        if problem.loss.smoothness is None and not start.losses[0] <= null.losses[0]:
            return null  # Down an exponential, a Newton step gains only a factor e.
        return start if np.isfinite(start.energies[0] + start.losses[0]) else null


@record
class Result:
    """`kind` is "fit", "path", "responses" or "cv". `last` is the final step of a run with one answer."""

    kind: str
    run: Run
    problem: Problem
    solutions: Solutions
    lambda_max: float
    last: Step | None = None
    details: dict[str, Any] = field(default_factory=dict)


def fit_one(run: Run, problem: Problem | None = None) -> Result:
    problem = problem or run.data.problem()
    null, tops = run.begin(problem)
    task = Task(problem, run.data.options, run.stopping, run.start(problem, null), run.lambdas(problem, tops))
    outcome = drive(run.solver, task, run.monitor)
    last = outcome.last if run.confirm(outcome.solutions) else None  # A gap that fell proves no zeros.
    return Result("fit", run, problem, outcome.solutions, float(tops[0]), last)
