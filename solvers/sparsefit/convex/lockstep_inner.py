"""The inner problems of one step in lockstep: a quadratic model for each lambda, all with one Hessian."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.convex.inner import WORK_SLICE, InnerSolver
from sparsefit.convex.working_set import WorkingSet
from sparsefit.design.memory import budget
from sparsefit.kernels import compiled
from sparsefit.threads import WORTH_THREADS, split_among_threads, thread_count
from sparsefit.threads.deadline import within_time

_STEPS_PER_HESSIAN = 6  # that each lambda takes, as measured on paths
# A Gram matrix and its factor cost about one step for so many columns, until the steps grow as costly.
_COLUMNS_PER_STEP, _MOST_COST = 70, 5
# There the support changes little between solves, and a sparse Gram matrix is formed far faster than sweeps.
_ALONG_A_PATH = 1 / 1000, 12
_THOROUGH_SHARE = 1e-6
_MOST_THREADS = 2  # each of which keeps a factor of its own


class LockstepInnerSolver(InnerSolver):
    """A method is chosen once for each set and Hessian, and its solvers are kept from step to step."""

    def __init__(self, working: WorkingSet) -> None:
        super().__init__(working)
        self._method = ""
        self._solvers: list[Any] = []  # one for each thread
        self._spare: Any = None  # the second thread's active-set solver
        self._is_reversed = True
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
        return (
            1.0
            if self._method == "columns"
            else min(len(self._working.index) / _COLUMNS_PER_STEP, _MOST_COST)
        )

    def solve_each(
        self, lambdas: Floats, values: Floats, gradients: Floats, energies: Floats, goals: Floats
    ) -> Floats:
        """Solve a model about each row of `values`, to a gap of its goal."""
        out, gradients = np.array(values, order="C"), np.array(gradients, order="C")
        if not self._solvers:
            self._start(out[-1], len(lambdas))
        goals = goals * _THOROUGH_SHARE if self.is_thorough else goals
        method, solvers = self._method, self._solvers[: len(out)]
        # There and back, so that a factor always starts from the support that it has just had.
        self._is_reversed = not self._is_reversed
        order, works = -1 if self._is_reversed else 1, np.zeros(len(out))

        def solve(solver: Any, row: int) -> None:
            if method == "active-set":
                solver.step(lambdas[row], out[row], gradients[row], WORK_SLICE)
            else:
                solver.start(out[row], gradients[row], energies[row])
                solver.solve(lambdas[row], 0.0, goals[row], WORK_SLICE / len(out), 1 if self.is_rough else -1)
                if self.is_thorough:
                    solver.polish(lambdas[row])
                solver.write(out[row], gradients[row])
                works[row] = solver.work

        def solve_shares(first: int, end: int) -> None:
            for share in range(first, end):
                rows = range(len(out) * share // len(solvers), len(out) * (share + 1) // len(solvers))
                for row in rows[::order]:
                    solve(solvers[share], row)

        within_time(self._most_work(method), split_among_threads, solve_shares, len(solvers), np.inf)
        if method != "active-set" and not self.is_rough:
            self._sweeps += (works.mean() / self._sweep_cost(method == "columns") - self._sweeps) / 2
        return out

    def _start(self, values: Floats, count: int) -> None:
        working = self._working
        self.churn, self.sparse_advantage = (InnerSolver.churn, 1) if count == 1 else _ALONG_A_PATH
        self._method = self._choose(values, 1 if count == 1 else _STEPS_PER_HESSIAN * count)[0]
        work = count * len(values) * np.count_nonzero(values)
        is_shared = count > 1 and 2 * work > WORTH_THREADS and not budget().is_limited
        threads = min(thread_count(), _MOST_THREADS) if is_shared else 1
        if self._method != "active-set":
            quadratic, is_direct = self._quadratics(self._method), self._method == "direct"
            self._solvers = [
                compiled.Descent(working.penalty.terms, quadratic(), is_direct) for _ in range(threads)
            ]
            return
        positions = np.arange(len(values)) if self._positions is None else self._positions
        self._solvers = [self._attached()]
        self._spare = (self._spare or compiled.ActiveSet()) if threads > 1 else None
        if self._spare is not None:
            self._spare.attach(working.gram(), working.penalty.terms, positions)
            self._solvers.append(self._spare)
