"""The inner problems of one step in lockstep: a quadratic model for each lambda, all with one Hessian.

Along a path a few sweeps of descent are often enough, since the steps around them are accelerated. Otherwise
each model is solved to its goal.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.convex.column_set import ColumnSet
from sparsefit.convex.descents import SMALL
from sparsefit.convex.inner import CHURN_ALONG_A_PATH, CHURN_FROM_AFAR, WORK_SLICE, InnerSolver
from sparsefit.design.memory import budget
from sparsefit.kernels import compiled
from sparsefit.threads import WORTH_THREADS, split_among_threads, thread_count
from sparsefit.threads.deadline import within_time

_STEPS_PER_HESSIAN = 6  # that each lambda takes, as measured on paths
# A Gram matrix and its factor cost about one step for so many columns, until the steps grow as costly.
_COLUMNS_PER_STEP, _MOST_COST = 70, 5
_LEAST_COST = 2  # for the weights and the weighted columns
_THOROUGH_SHARE = 1e-6
_THOROUGH_FACTORS = 60  # that a direct solve may make for such a goal, which may lie under its rounding
_MOST_THREADS = 2  # each of which keeps a factor of its own
# On text and on Gaussian groups, fewer sweeps to a step took more time in all, and more saved few steps.
_SWEEPS = 4
# How much less a lambda's sweep costs in lanes. On text, this is where they draw level with a Gram matrix.
_LANE_ADVANTAGE = 32
# Sweeps are given up after a round of more steps than this. More sweeps then did worse than Newton's method.
_SLOW_ROUND = 20


class LockstepInnerSolver(InnerSolver):
    """A method is chosen once for each set and Hessian, and its solvers are kept from step to step."""

    def __init__(self, working: ColumnSet) -> None:
        super().__init__(working)
        self._method = ""
        self._solvers: list[Any] = []  # one for each thread
        self._spare: Any = None  # the second thread's active-set solver
        self._is_reversed = True
        self._may_sweep = True
        # Whether descent must go far past its goal, because gaps have been underestimating the error.
        self.is_thorough = False
        self.is_rough = False  # whether the set is about to change, so that one round of descent will do

    def moved(self, positions: Indices) -> None:
        super().moved(positions)
        self._solvers = []

    def forget_factor(self) -> None:
        super().forget_factor()
        self._solvers, self._spare = [], None

    @property
    def hessian_cost(self) -> float:
        """That of a new Hessian, in steps."""
        if self._method in ("columns", "sweeps", "lanes"):
            return _LEAST_COST
        return min(_LEAST_COST + len(self._working.index) / _COLUMNS_PER_STEP, _MOST_COST)

    def work_harder(self, steps: int, has_stalled: bool) -> bool:
        """Learn from a round. Return whether it stalled on a few sweeps, and so deserves another try."""
        if self._method not in ("sweeps", "lanes") or not (has_stalled or steps > _SLOW_ROUND):
            return False
        self._may_sweep = False
        self._solvers = []
        return has_stalled

    def solve_each(
        self, values: Floats, gradients: Floats, lambdas: Floats, energies: Floats, goals: Floats
    ) -> None:
        """Solve a model about each row of `values`, in place. Rows may be longer than the set."""
        if not self._solvers:
            self._start(values[-1, : len(self._working.index)], len(lambdas))
        method, solvers = self._method, self._solvers[: len(values)]
        if method == "lanes":
            solvers[0].step(lambdas, values, gradients, energies[0] ** 0.5, _SWEEPS)
            return
        # There and back, so that a factor always starts from the support that it has just had.
        self._is_reversed = not self._is_reversed
        gradients, works = gradients.copy(), np.zeros(len(values))
        goals = goals * _THOROUGH_SHARE if self.is_thorough else goals

        work = WORK_SLICE / len(values)
        if self.is_thorough and method == "direct":
            factor_and_sweeps = values.shape[1] ** 3 / 6 + 10 * self._sweep_cost(False)
            work = min(work, _THOROUGH_FACTORS * factor_and_sweeps)

        def descend(solver: Any, row: int) -> None:
            solver.start(values[row], gradients[row], energies[row])
            solver.solve(lambdas[row], 0.0, goals[row], work, 1 if self.is_rough else -1)
            if self.is_thorough:
                solver.polish(lambdas[row])
            solver.write(values[row], gradients[row])
            works[row] = solver.work

        def solve_shares(first: int, end: int) -> None:
            for share, solver in enumerate(solvers[first:end], first):
                rows = slice(len(values) * share // len(solvers), len(values) * (share + 1) // len(solvers))
                if method == "active-set":
                    solver.step_each(
                        lambdas[rows], values[rows], gradients[rows], WORK_SLICE, self._is_reversed
                    )
                elif method == "sweeps":
                    solver.step_each(lambdas[rows], values[rows], gradients[rows], _SWEEPS)
                else:
                    for row in range(rows.start, rows.stop):
                        descend(solver, row)

        within_time(self._most_work(method), split_among_threads, solve_shares, len(solvers), np.inf)
        if method == "windows" and not self.is_rough:
            self._learn(method, solvers[0])
        elif method not in ("active-set", "sweeps") and not self.is_rough:
            self._sweeps += (works.mean() / self._sweep_cost(method == "columns") - self._sweeps) / 2
            if works.max() >= WORK_SLICE / len(values):  # It was cut short, so another method may be cheaper.
                self._sweeps, self._solvers = 2 * self._sweeps, []

    def _method_for(self, values: Floats, count: int) -> str:
        if count == 1:
            return self._choose(values, 1, CHURN_FROM_AFAR)[0]
        working = self._working
        may_sweep = self._may_sweep and len(values) > SMALL and not self.is_thorough
        if working.column_sweep_work() is None or working.penalty.smooth or not may_sweep:
            return self._choose(values, _STEPS_PER_HESSIAN * count, CHURN_ALONG_A_PATH)[0]
        has_lanes = working.in_lanes()
        costs = self._costs(values, _STEPS_PER_HESSIAN * count, CHURN_ALONG_A_PATH)
        del costs["columns"]
        sweeps = _SWEEPS / _LANE_ADVANTAGE if has_lanes else _SWEEPS
        costs["lanes" if has_lanes else "sweeps"] = sweeps * self._sweep_cost(True)
        return min(costs, key=costs.__getitem__)

    def _start(self, values: Floats, count: int) -> None:
        working = self._working
        method = self._method = self._method_for(values, count)
        work = count * len(values) * np.count_nonzero(values)
        is_shared = count > 1 and 2 * work > WORTH_THREADS and not budget().is_limited
        threads = min(thread_count(), _MOST_THREADS) if is_shared else 1
        if method == "lanes":
            self._solvers = [compiled.LaneDescent(working.penalty.terms, working.on_columns(False))]
        elif method == "active-set":
            self._active = self._active or compiled.ActiveSet()
            self._spare = (self._spare or compiled.ActiveSet()) if threads > 1 else None
            self._solvers = [self._active, self._spare][:threads]
            self._attach(self._solvers)
        else:
            self._solvers = [self._descent(method) for _ in range(threads)]
