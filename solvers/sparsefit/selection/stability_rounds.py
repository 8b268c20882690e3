"""Fitting many halves in rounds, each of which reads the matrix twice for all of them.

One pass copies out the columns that any half is working on. Each half then searches its own few columns, on
its own rows. A second pass checks every half against all the columns, and yields the next round's.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.memory import budget, setting_aside
from sparsefit.design.moments import Moments
from sparsefit.design.packed import Packed
from sparsefit.errors import InputError
from sparsefit.model.duality import evaluate
from sparsefit.model.observation import observe_coefficients
from sparsefit.model.problem import Problem
from sparsefit.model.projection import FlatLoss
from sparsefit.monitor import Monitor
from sparsefit.selection.run import Run
from sparsefit.selection.stability_fits import (
    HalfFit,
    columns_of,
    failure_of,
    has_no_optimum,
    on_rows,
    problem_of,
    rows_of,
)
from sparsefit.selection.stability_screen import Screen, dual_residual, first_residual
from sparsefit.selection.stability_search import WIDEST_GRAM, Point, Search
from sparsefit.solutions import Status
from sparsefit.threads import WORTH_SIDE_BY_SIDE, limit_threads, threaded_map
from sparsefit.threads.deadline import OutOfTime

# A half works on this many candidates for each one of its quota, and this many more.
_SET_FACTOR = 2
_SET_MARGIN = 10
# The first set is ranked before anything is fitted. Past this quota it nearly always lacks some feature, so
# its search stops within this share of the quota.
_SMALL_QUOTA = 20
_FIRST_SLACK = 0.2
_SHRINKING_ROUNDS = 2  # After these a set only grows, so that the rounds end.
_RANKING_STEPS = 2.0**20  # Levels that agree to this many parts are ranked by position, and not by rounding.
# The copies of a half's columns that are held at once: in the round's table, its own, and the solver's.
_COPIES = 4
# Under this many multiplications in a pass, all the columns cost less than a round.
_WORTH_ROUNDS = 2e5


@dataclass(eq=False, repr=False)
class _Half:
    """`residual` is the dual point of its last fit, until the pass has checked it."""

    number: int
    rows: Indices
    units: Indices
    rounds: int = 0
    top: float = 0.0
    stiffness: float = 0.0
    residual: Floats | None = None
    fit: HalfFit | None = None
    is_rough: bool = False
    is_finished: bool = False

    def finish(self, fit: HalfFit | None) -> None:
        self.fit, self.is_finished = fit, True


class SharedRounds:
    """`whole` and `moments` are of all the rows, and `candidates` marks the groups that can be selected."""

    def __init__(self, run: Run, whole: Problem, moments: Moments, candidates: Mask, quota: int) -> None:
        self._run, self._monitor = replace(run, monitor=None), run.monitor or Monitor()
        self._whole, self._moments = whole, moments
        self._candidates, self._quota = candidates, quota
        self._is_free = run.data.groups.weights == 0
        self._size = _SET_FACTOR * quota + _SET_MARGIN
        self._column_bytes = whole.plan.column_bytes
        self._room = min(budget().room, whole.plan.memory_limit) / _COPIES

    def fit(self, rows: Sequence[Indices]) -> list[HalfFit | None]:
        """A fit for the half with each of these `rows`, or None if it needs the whole matrix."""
        count = np.count_nonzero(self._candidates)
        is_small = count <= WIDEST_GRAM and self._whole.plan.pass_work < _WORTH_ROUNDS
        is_narrow = is_small or count <= self._size
        units = np.flatnonzero(self._is_free | self._candidates if is_narrow else self._is_free)
        halves = [_Half(number, own, units, rounds=int(is_narrow)) for number, own in enumerate(rows)]
        screen = None if is_narrow else Screen(self._run.data, self._whole, self._moments, rows)
        while active := [half for half in halves if not half.is_finished]:
            for part in self._parts_that_fit(active):
                self._solve_each(part)
            active = [half for half in active if not half.is_finished]
            if active:
                assert screen is not None
                self._check(screen, active)
        return [half.fit for half in halves]

    def _parts_that_fit(self, halves: list[_Half]) -> Iterator[list[_Half]]:
        """Runs of halves whose columns can be held together."""
        sizes = np.diff(self._run.data.groups.starts)
        part: list[_Half] = []
        held = np.zeros(len(sizes), bool)
        total = 0
        for half in halves:
            own = sizes[half.units]
            if self._run.stopping.is_over():
                half.finish(HalfFit.empty(self._run.data, Status.BUDGET_EXHAUSTED))
                continue
            if own.sum() * self._column_bytes > self._room:
                half.finish(None)
                continue
            total += own[~held[half.units]].sum()
            if total * self._column_bytes > self._room:
                yield part
                part, held[:], total = [], False, own.sum()
            part.append(half)
            held[half.units] = True
        if part:
            yield part

    def _solve_each(self, halves: list[_Half]) -> None:
        data = self._run.data
        columns = np.unique(np.concatenate([columns_of(data.groups, half.units) for half in halves]))
        packed = data.raw.columns(columns) if len(columns) else DenseColumns(np.empty((0, 0)))
        work = packed.cost / max(len(columns), 1) * max(len(half.units) for half in halves)
        is_shared = work > WORTH_SIDE_BY_SIDE and len(halves) > 1 and not budget().is_limited
        # Each half gets one thread, so that its rounding does not depend on how many there are.
        with setting_aside(2 * packed.nbytes), limit_threads(None if is_shared else 1):
            for done, _ in enumerate(threaded_map(partial(self._advance, packed, columns), halves), 1):
                self._monitor.progress(f"halves, round {halves[0].rounds + 1}", done, len(halves))

    def _advance(self, packed: Packed, held: Indices, half: _Half) -> None:
        data = on_rows(self._run.data, half.rows, half.units)
        if self._run.stopping.is_over():
            half.finish(HalfFit.empty(data, Status.BUDGET_EXHAUSTED))
            return
        try:
            if not len(half.units):
                half.residual = first_residual(data)
                return
            columns = columns_of(self._run.data.groups, half.units)
            data = replace(data, raw=rows_of(packed, np.searchsorted(held, columns), half.rows))
            self._solve(half, replace(self._run, data=data), problem_of(data), columns)
        except OutOfTime:
            half.finish(HalfFit.empty(data, Status.BUDGET_EXHAUSTED))
        except FlatLoss:
            half.finish(None)
        except InputError:
            if not has_no_optimum(data):
                raise
            half.finish(HalfFit.empty(data, Status.NO_OPTIMUM))

    def _solve(self, half: _Half, run: Run, problem: Problem, columns: Indices) -> None:
        is_complete = np.count_nonzero(self._candidates[half.units]) == np.count_nonzero(self._candidates)
        if half.fit is None:
            start, tops = run.begin(problem)
            if failure := failure_of(problem):
                return half.finish(HalfFit.empty(run.data, failure))
            half.top = lam = float(tops[0]) or 1.0  # If nothing can enter, any lambda will do.
            if not half.rounds:
                half.residual = dual_residual(problem, start, lam)
                return None
        else:
            lam, table = half.fit.lam, np.zeros((len(half.fit.values), len(columns)))
            table[:, np.isin(columns, half.fit.columns)] = half.fit.values
            intercept = half.fit.intercept.reshape(problem.design.intercept_shape)
            start = observe_coefficients(problem, table.ravel(), intercept)
        half.is_rough = half.rounds == 1 and self._quota > _SMALL_QUOTA and not is_complete
        search = Search(run, problem, self._quota, half.top, half.stiffness)
        # On a set that may yet grow, the bracket repays itself by what it learns for the next round.
        point = search.by_homotopy(start) if is_complete and half.fit is None else None
        point = point or search.find(start, lam, int(_FIRST_SLACK * self._quota) * half.is_rough)
        half.fit, half.stiffness = HalfFit.of(run, point, half.units, columns), search.stiffness
        if not half.is_rough and point.step.evaluation().figures["_is_delicate"].item():
            return half.finish(None)  # The checker must see it, with all its columns.
        if is_complete:
            return half.finish(half.fit)
        if not half.is_rough and not _has_plain_proof(point, half.fit):
            return half.finish(None)
        half.residual = dual_residual(problem, point.iterates, point.lam)
        return None

    def _check(self, screen: Screen, halves: list[_Half]) -> None:
        residuals: list[Any] = [half.residual for half in halves]
        products = screen.correlate([half.number for half in halves], residuals)
        for half, residual, own in zip(halves, residuals, products, strict=True):
            self._follow(half, np.where(self._candidates, screen.levels(half.number, residual, own), 0.0))
            half.residual = None
            half.rounds += 1

    def _follow(self, half: _Half, levels: Floats) -> None:
        """Finish the half if no other column would enter, and else choose its next set."""
        fit, inside = half.fit, levels[half.units]
        levels[half.units] = 0.0
        violators = 0 if fit is None else int(np.count_nonzero(levels > fit.lam))
        if fit is not None and not violators and not half.is_rough:
            return half.finish(fit)
        chosen = self._is_free.copy()
        if half.rounds < _SHRINKING_ROUNDS:
            levels[half.units] = inside
            count = self._size
        else:
            chosen[half.units] = True
            count = min(2 * violators + _SET_MARGIN, len(half.units))
        if fit is not None:
            chosen[fit.selected] = True
        is_unknown = np.isinf(levels)
        chosen |= is_unknown
        chosen[_highest(np.where(is_unknown, 0.0, levels), count)] = True
        if not chosen.any():
            chosen[np.argmax(self._candidates)] = True
        half.units = np.flatnonzero(chosen)
        return None


def _has_plain_proof(point: Point, fit: HalfFit) -> bool:
    """Whether its gap is that of `dual_residual`. Where rounding is at work, the solver takes another."""
    plain = evaluate(point.step.problem, point.iterates, np.array([point.lam])).figures
    is_same = fit.gap == plain["gap"].item() and not plain["_is_blurred"].item()
    return is_same and not plain["_exact_fit"].item()


def _highest(levels: Floats, count: int) -> Indices:
    """The positions of up to that many of the highest positive levels."""
    count = min(count, len(levels))
    steps = np.ceil(levels * (_RANKING_STEPS / (levels.max() or 1.0)) - 0.5)
    edge = np.partition(steps, -count)[-count]
    above = np.flatnonzero(steps > edge)
    tied = np.flatnonzero((steps == edge) & (levels > 0))
    return np.append(above, tied[: count - len(above)])
