"""Solving the quadratic problem on the working set, by whichever method is cheapest just now.

Costs are counted in multiplications of a compiled loop. Descent needs no Gram matrix, but its number of
sweeps depends on the conditioning, so that number is learned from its last run. The active-set solver and
descent on the Gram matrix have to buy that matrix first.
"""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, aligned_table
from sparsefit.convex.column_set import ColumnSet
from sparsefit.convex.descents import SMALL, Descents, Model, PartneredDescent
from sparsefit.convex.thinning import ThinningDescent
from sparsefit.design.memory import budget
from sparsefit.kernels import compiled
from sparsefit.threads import thread_count, with_partner
from sparsefit.threads.deadline import within_time

WORK_SLICE = 2.5e9  # between two looks at the clock and the signals
_WORTH_A_THREAD = 3e6  # work on one lambda
_WORTH_A_PARTNER = 4e5  # work on one sweep
# A Gram matrix of more columns outgrows the cache, and its entries are twice the size of rounded columns'.
_CACHED_GRAM, _UNCACHED_GRAM_PRICE = 400, 2.5
_FIRST_SWEEPS = 16.0  # that descent is taken to need, until it has run
_FIRST_PASSES = 3.0  # likewise, of windows
_MOST_PASSES = 100
_UNFINISHED = 4  # times as many sweeps as it had, after a solve that did not finish
_DISTRUST = 30  # times as many, after a round without progress
_DIRECT_SWEEPS = 60  # that go with the Newton steps of one direct solve
_LONGEST_EXTRAPOLATION = 2.0  # in lengths of the last step along the path
# The active-set solver's work on changes of support in one solve, over the cube of the support.
CHURN_FROM_AFAR = 1 / 40
CHURN_ALONG_A_PATH = 1 / 1000


class InnerSolver:
    def __init__(self, working: ColumnSet) -> None:
        self._working = working
        self._active: Any = None
        self._positions: Indices | None = None  # where the active set's columns have moved since it last ran
        self._studied: tuple[Any, Indices] | None = None  # the same for the last descent on groups, with it
        self._sweeps, self._is_hard = _FIRST_SWEEPS, False
        self._passes, self._are_local = _FIRST_PASSES, False
        self._recent: deque[tuple[float, Indices, Floats]] = deque(maxlen=2)
        self._churn = CHURN_FROM_AFAR
        self.work = 0.0  # that descent spent on its last lambda
        self.correlation: Floats = np.empty(0)  # the model's, at the last solution

    def moved(self, positions: Indices) -> None:
        before, self._are_local = self._positions, False
        self._positions = positions if before is None else np.append(positions, -1)[before]
        if self._studied is not None:
            self._studied = self._studied[0], np.append(positions, -1)[self._studied[1]]

    def forget_factor(self) -> None:
        self._active = self._studied = None

    def make_room(self, count: int) -> None:
        """Let go of what would not fit beside a working set of this many columns."""
        if not self._working.factor_fits(count):
            self._active = None

    def distrust_descent(self) -> None:
        self._sweeps, self._is_hard = _DISTRUST * self._sweeps, True

    def solve(
        self, model: Model, lambdas: Floats, remaining: int, relative: float, absolute: float, rough: bool
    ) -> Floats:
        """Solve the first of `lambdas`, and as many more as fit in one slice of work; one row each.

        `remaining` lambdas in all will share what is bought. A `rough` solve takes about one Newton round.
        """
        out = np.empty((len(lambdas), len(model.values)))
        values, correlation = model.values.copy(), model.gradient.copy()
        self.correlation = correlation
        if remaining > 1:
            self._churn = CHURN_ALONG_A_PATH
        done, work, method = 0, WORK_SLICE, ""
        while done < len(lambdas) and work > 0:
            chosen, allowance = self._choose(values, remaining - done, self._churn)
            if chosen == "active-set":
                self.work = 0.0
                return out[
                    : done + self._solve_exactly(lambdas[done:], values, correlation, model.size, out[done:])
                ]
            if chosen != method:
                method, descents = chosen, self._descents(chosen, model, len(lambdas))
            # Slow lambdas go two at a time, the second from a longer extrapolation.
            count = min(thread_count(), 2) if self.work > _WORTH_A_THREAD and len(self._recent) == 2 else 1
            group = lambdas[done : done + count].tolist()
            starts = [self._extrapolate(lam, values) for lam in group]
            limits = relative, absolute, min(allowance, work), 1 if rough else -1
            finished = within_time(self._most_work(method), descents.run, group, starts, *limits)
            self.work = max(descent.work for descent in finished)
            work -= self.work
            if method == "columns" and not (self._working.penalty.singles or budget().is_limited):
                self._studied = finished[-1], np.arange(len(values))
            for lam, descent in zip(group, finished, strict=True):
                descent.write(values, correlation)
                out[done] = values
                is_cut_short = not descent.reached and descent.work >= allowance
                if not rough or is_cut_short:
                    self._learn(method, descent)
                if is_cut_short:
                    self._recent.clear()
                    break
                done += 1
                self._recent.append((lam, self._working.index, values.copy()))
        return out[: max(done, 1)]

    def _learn(self, method: str, descent: Any) -> None:
        if method == "windows":
            passes = max(descent.passes, 1)
            self._passes = passes if descent.reached else 2 * max(self._passes, passes)
        else:
            sweeps = descent.work / self._sweep_cost(method == "columns")
            self._sweeps = sweeps if descent.reached else _UNFINISHED * max(self._sweeps, sweeps)

    def _attach(self, solvers: list[Any]) -> None:
        """Bring active-set solvers to the set as it now is."""
        positions = np.arange(len(self._working.index)) if self._positions is None else self._positions
        columns, terms = self._working.for_gram_rows(), self._working.penalty.terms
        for solver in solvers:
            if columns is None:
                solver.attach(self._working.gram(), terms, positions)
            else:
                solver.attach_columns(columns, aligned_table(len(columns), len(columns)), terms, positions)
        self._positions = None

    def _descents(self, method: str, model: Model, count: int) -> Descents:
        """For that many lambdas."""
        is_large = method in ("columns", "gram") and self._sweep_cost(method == "columns") > _WORTH_A_PARTNER
        quadratic = self._quadratic(method) if is_large and count == 1 and thread_count() > 1 else None
        if quadratic is not None and quadratic.is_stored:
            return PartneredDescent(model, partial(self._descent, method), quadratic)
        return Descents(model, partial(self._descent, method))

    def _descent(self, method: str, quadratic: Any = None) -> Any:
        if method == "windows":
            from sparsefit.convex.windows import Windows

            return Windows(self._working.for_windows(), self._working.penalty)  # type: ignore[arg-type]
        quadratic = quadratic or self._quadratic(method)
        descent = compiled.Descent(self._working.penalty.terms, quadratic, method == "direct")
        if self._studied is not None and method == "columns" and not self._is_hard:
            descent.learn_from(*self._studied)
        if method == "direct" and not self._working.penalty.singles:
            return ThinningDescent(self._working, descent)
        return descent

    def _quadratic(self, method: str) -> Any:
        if method in ("gram", "direct"):
            self.make_room(len(self._working.index))
            return self._working.on_gram()
        return self._working.on_columns(may_round=not self._is_hard)

    def _most_work(self, method: str) -> float:
        """A slice of work is looked at only between steps, and one may take a sweep for every column."""
        return len(self._working.index) * self._sweep_cost(method == "columns")

    def _sweep_cost(self, on_columns: bool) -> float:
        work = self._working.column_sweep_work() if on_columns else None
        return max(self._working.gram_sweep_work() if work is None else work, 1.0)

    def _choose(self, values: Floats, remaining: int, churn: float) -> tuple[str, float]:
        """Return the method, and the work after which descent should make way for the next best."""
        if len(values) <= SMALL or self._working.makes_gram_rows:
            return "active-set" if self._has_exact else "direct", np.inf
        costs = self._costs(values, remaining, churn)
        best, *others = sorted(costs, key=costs.__getitem__)
        direct = [costs[name] for name in others if name in ("active-set", "direct", "windows")]
        return best, direct[0] if direct and best != "direct" else np.inf

    @property
    def _has_exact(self) -> bool:
        return self._working.penalty.is_lasso_like

    def _costs(self, values: Floats, remaining: int, churn: float) -> dict[str, float]:
        """One solve's work by each method that there is room for, if `remaining` share what is bought."""
        working, count = self._working, len(values)
        has_columns, costs = working.column_sweep_work() is not None, {}
        purchase = working.gram_work()
        if has_columns:
            costs["columns"] = self._sweeps * self._sweep_cost(True)
        if not has_columns or working.gram_fits(count):
            support = float(np.count_nonzero(values))
            support += min(count - support, max(support, 32)) / (2 if remaining == 1 else 8)
            price = _UNCACHED_GRAM_PRICE if count > _CACHED_GRAM else 1
            costs["gram"] = purchase / remaining + price * self._sweeps * self._sweep_cost(False)
            has_room = working.factor_fits(count)
            if has_room and self._has_exact:
                factored = min(self._active.size, support) if self._active else 0
                if working.penalty.l1_ratio < 1:
                    purchase += (
                        remaining * support**3 / 10
                    )  # A ridge that moves needs a new factor each time.
                else:
                    purchase += (support**3 - factored**3) / 10
                costs["active-set"] = purchase / remaining + support * (4 * count + churn * support**2)
            elif has_room:
                costs["direct"] = purchase / remaining + support**3 + _DIRECT_SWEEPS * self._sweep_cost(False)
        return self._with_windows(costs)

    def _with_windows(self, costs: dict[str, float]) -> dict[str, float]:
        """While windows serve, they take the place of any dense Gram matrix, which would dwarf the columns.

        Whether the columns suit them is found out only once descent is not the cheapest.
        """
        columns = self._working.for_windows() if self._passes < _MOST_PASSES else None
        if columns is None:
            return costs
        from sparsefit.convex.windows import are_local, windows_work

        work = windows_work(columns, self._passes)
        if costs["columns"] <= min(work, *costs.values()):
            return costs | {"windows": work}
        self._are_local = self._are_local or are_local(columns, self._working.penalty)
        if self._are_local:
            return {"columns": costs["columns"], "windows": work}
        self._passes = np.inf
        return costs

    def _solve_exactly(
        self, lambdas: Floats, values: Floats, correlation: Floats, size: float, out: Floats
    ) -> int:
        self._recent.clear()
        arguments = lambdas, values, correlation, size, out, WORK_SLICE
        self._active = self._active or compiled.ActiveSet()
        self._attach([self._active])
        solve = self._active.solve_path
        if len(values) ** 2 > _WORTH_A_PARTNER:
            solve = partial(with_partner, self._active.partner, solve)
        return int(within_time(self._most_work("active-set"), solve, *arguments))

    def _extrapolate(self, lam: float, latest: Floats) -> Floats:
        """Continue the line through the last two solutions, without letting a group pass through zero."""
        if len(self._recent) < 2 or not lam < self._recent[1][0] < self._recent[0][0]:
            return latest
        penalty = self._working.penalty
        (far_lambda, far_index, far), (near_lambda, near_index, near) = self._recent
        share = (lam - near_lambda) / (near_lambda - far_lambda)
        last = self._working.spread(near_index, near)
        guess = last + min(share, _LONGEST_EXTRAPOLATION) * (last - self._working.spread(far_index, far))
        penalty.terms.without_crossings(guess[None], last)
        return guess
