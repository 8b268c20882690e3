"""Solving the quadratic problem on the working set, by whichever method is cheapest just now.

Costs are counted in multiplications of a compiled loop. Descent needs no Gram matrix, but its number of
sweeps depends on the conditioning, so that number is learned from its last run. The active-set solver and
descent on the Gram matrix have to buy that matrix first.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, aligned_table
from sparsefit.convex.working_set import WorkingSet
from sparsefit.design.packed import DenseColumns
from sparsefit.kernels import compiled

WORK_SLICE = 1.5e9  # between two looks at the clock and the signals
_SMALL = 96  # columns, up to which the direct methods cost next to nothing
_BLAS_ADVANTAGE = 12
_CACHED_CELLS = 1 << 20


@dataclass(frozen=True)
class Model:
    """loss(values + d) is about energy/2 - gradient'd + d'Gd/2; `size` is the response's length."""

    values: Floats
    gradient: Floats
    energy: float
    size: float


class InnerSolver:
    def __init__(self, working: WorkingSet) -> None:
        self._working = working
        self._active: Any = None
        self._positions: Indices | None = None  # where the active set's columns have moved since it last ran
        self._sweeps, self._is_hard = 16.0, False
        self._rounded = np.empty((0, 0), np.float32)
        self._recent: deque[tuple[float, Indices, Floats]] = deque(maxlen=2)
        self.work = 0.0  # that descent spent on its last lambda

    def moved(self, positions: Indices) -> None:
        before = self._positions
        self._positions = positions if before is None else np.append(positions, -1)[before]

    def forget_factor(self) -> None:
        self._active = None

    def distrust_descent(self) -> None:
        self._sweeps, self._is_hard = 30 * self._sweeps, True

    def _quadratic(self, on_columns: bool) -> Any:
        """Dense columns that outgrow the caches are rounded to single precision, which halves what a sweep
        reads. That only blurs a step: the gradient that it starts from, and the gap, come from the data."""
        columns, norms = self._working.columns, self._working.norms
        if columns is None or not on_columns:
            return compiled.Quadratic.dense(self._working.gram(), True)
        in_range = np.all((norms < 1e20) & ((norms > 1e-20) | (norms == 0)))
        if (
            not isinstance(columns, DenseColumns)
            or columns.cost < _CACHED_CELLS
            or self._is_hard
            or not in_range
        ):
            return columns.quadratic()
        count, height = columns.table.shape
        if len(self._rounded) < count:
            self._rounded = aligned_table(2 * count, height, np.float32)
        self._rounded[:count] = columns.table
        return compiled.Quadratic.single(self._rounded[:count])

    def solve(
        self, model: Model, lambdas: Floats, remaining: int, relative: float, absolute: float, rough: bool
    ) -> Floats:
        """Solve the first of `lambdas`, and as many more as fit in one slice of work; one row each.

        `remaining` lambdas in all will share what is bought. A `rough` solve takes one Newton round at most.
        """
        working, out = self._working, np.empty((len(lambdas), len(model.values)))
        values, correlation = model.values.copy(), model.gradient.copy()
        done, work, descent, method = 0, WORK_SLICE, None, ""
        while done < len(lambdas) and work > 0:
            chosen, allowance = self._choose(values, remaining - done)
            if chosen == "active-set":
                self.work = 0.0
                return out[
                    : done + self._solve_exactly(lambdas[done:], values, correlation, model.size, out[done:])
                ]
            if chosen != method:
                method, quadratic = chosen, self._quadratic(chosen == "columns")
                descent = compiled.Descent(working.penalty.terms, quadratic, method == "direct")
                descent.start(model.values, model.gradient, model.energy)
                descent.jump(values)
            assert descent is not None
            lam = float(lambdas[done])
            guess = self._extrapolate(lam)
            if guess is not None:
                descent.jump(guess)
            is_small = len(values) <= _SMALL
            descent.solve(
                lam,
                relative * (1e-6 if is_small else 1.0),
                absolute,
                min(allowance, work),
                1 if rough else -1,
            )
            if is_small:
                descent.polish(lam)
            descent.write(values, correlation)
            work -= descent.work
            sweeps = descent.work / self._sweep_cost(method == "columns")
            if not rough or descent.work >= allowance:
                self._sweeps = sweeps if descent.reached else max(2 * self._sweeps, 2 * sweeps)
            self.work = descent.work
            out[done] = values
            if descent.reached or descent.work < allowance:
                done += 1
                self._recent.append((lam, working.index, values.copy()))
            else:
                self._recent.clear()
        return out[: max(done, 1)]

    def _sweep_cost(self, on_columns: bool) -> float:
        columns, count = self._working.columns, len(self._working.index)
        return max(columns.cost if on_columns and columns else count * (count / 2 + 32), 1.0)

    def _choose(self, values: Floats, remaining: int) -> tuple[str, float]:
        """Return the method, and the work after which descent should make way for the next best."""
        working, penalty, count = self._working, self._working.penalty, len(values)
        has_exact = penalty.singles and not penalty.smooth
        if count <= _SMALL:
            return "active-set" if has_exact else "direct", np.inf
        columns, costs = working.columns, {}
        purchase = 0.0
        if columns is not None:
            costs["columns"] = self._sweeps * self._sweep_cost(True)
            advantage = _BLAS_ADVANTAGE if isinstance(columns, DenseColumns) else 1
            purchase = (count**2 - working.known**2) * (columns.cost / count / 2 / advantage + 4)
        if columns is None or working.gram_fits(count):
            support = float(np.count_nonzero(values))
            support += min(count - support, max(support, 32)) / (2 if remaining == 1 else 8)
            costs["gram"] = purchase / remaining + self._sweeps * self._sweep_cost(False)
            if has_exact:
                factored = min(self._active.size, support) if self._active else 0
                purchase += (support**3 - factored**3) / 10
                costs["active-set"] = purchase / remaining + support * (4 * count + support**2 / 40)
            else:
                costs["direct"] = purchase / remaining + support**3 + 60 * self._sweep_cost(False)
        best, *others = sorted(costs, key=costs.__getitem__)
        direct = [costs[name] for name in others if name in ("active-set", "direct")]
        return best, direct[0] if direct and best != "direct" else np.inf

    def _solve_exactly(
        self, lambdas: Floats, values: Floats, correlation: Floats, size: float, out: Floats
    ) -> int:
        self._active = self._active or compiled.ActiveSet()
        positions = np.arange(len(values)) if self._positions is None else self._positions
        self._active.attach(self._working.gram(), self._working.penalty.terms, positions)
        self._positions = None
        self._recent.clear()
        return int(self._active.solve_path(lambdas, values, correlation, size, out, WORK_SLICE))

    def _extrapolate(self, lam: float) -> Floats | None:
        """Continue the line through the last two solutions, without letting a group pass through zero."""
        if len(self._recent) < 2 or not lam < self._recent[1][0] < self._recent[0][0]:
            return None
        penalty = self._working.penalty
        (far_lambda, far_index, far), (near_lambda, near_index, near) = self._recent
        share = (lam - near_lambda) / (near_lambda - far_lambda)
        last = self._working.spread(near_index, near)
        guess = last + min(share, 2.0) * (last - self._working.spread(far_index, far))
        agreement = np.sign(guess) * np.sign(last)
        if not (penalty.singles or penalty.positive or penalty.l1):
            agreement = np.repeat(np.add.reduceat(agreement, penalty.starts[:-1]), np.diff(penalty.starts))
        return np.where(agreement > 0, guess, 0.0)
