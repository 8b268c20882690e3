"""Cox's loss: minus the log partial likelihood, less its least possible value.

Cox, "Regression models and life-tables" (1972). Tied times follow Efron (1977) or Breslow (1974), and weights
are those of R's `coxph`. `kernels/source/risk_sets.py` has the formulas.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, aligned_table
from sparsefit.errors import InputError
from sparsefit.kernels import compiled
from sparsefit.losses.base import CurvedLoss, Targets
from sparsefit.losses.curvature import Curvature
from sparsefit.losses.escapes import Conditions, SoftmaxEscapes
from sparsefit.losses.softmax_sums import SoftmaxSumState
from sparsefit.records import cached_property, record
from sparsefit.threads import split_among_threads

EVENT_REMEDY = "Recode it as 1 or true for an event, and 0 or false for a censored time."
_ROW_WORK = 50  # multiplications that one row's share of the sums takes as long as
_ROOT_WORK = 10
# From this damping on, a Newton step takes a diagonal that is safely above the Hessian.
_DIAGONAL_DAMPING = 1e-2


def _blocks(times: Floats, is_event: Any, strata: Indices, rows: Indices) -> tuple[Indices, ...]:
    """The `order`, `starts`, `ties` and `opens` of these rows' risk sets."""
    order = rows[np.lexsort((is_event[rows], -times[rows], strata[rows]))]
    # A row that is censored before every event of its stratum is never at risk.
    events = np.flatnonzero(is_event[order])
    following = events[np.minimum(np.searchsorted(events, np.arange(len(order))), len(events) - 1)]
    order = order[(following >= np.arange(len(order))) & (strata[order[following]] == strata[order])]
    is_event, strata = is_event[order], strata[order]
    is_tied = is_event[1:] & is_event[:-1] & (np.diff(times[order]) == 0) & (np.diff(strata) == 0)
    ties = np.flatnonzero(is_event & ~np.append(False, is_tied))
    starts = np.append(0, np.flatnonzero(is_event & ~np.append(is_tied, False)) + 1)
    return order, starts, ties, np.append(1, np.diff(strata[ties]) != 0).astype(np.int64)


class _RiskEscapes(SoftmaxEscapes):
    """Each event must gain at least as much as all who are at risk then. A censored row may always fall."""

    def __init__(self, events: Floats, order: Indices, blocks: list[Indices]) -> None:
        super().__init__(events[None] - 1, np.bincount(order, minlength=len(events)) > 0)
        self._order, self._blocks = order, blocks

    def conditions(self) -> Conditions:
        """Risk sets are nested, so one event of each block is put above the rest of its block, and above the
        like event of the next later time. That is one condition for each row."""
        starts, ties, opens = self._blocks
        places, leaders = np.arange(len(self._order)), ties.repeat(np.diff(starts))
        others, linked = places[places != leaders], np.flatnonzero(opens == 0)
        above, below = np.append(leaders[others], ties[linked]), np.append(others, ties[linked - 1])
        return Conditions(self._order[above], self._order[below], below > above)

    def holds_along_chains(self, least: Floats, most: Floats) -> bool:
        starts, ties, opens = self._blocks
        strata = np.split(np.maximum.reduceat(least[0, self._order], starts[:-1]), np.flatnonzero(opens)[1:])
        at_risk = np.concatenate([np.maximum.accumulate(own) for own in strata]).repeat(np.diff(starts))
        is_event = np.arange(len(self._order)) >= ties.repeat(np.diff(starts))
        return bool((most[0, self._order] >= at_risk)[is_event].all())


class CoxLoss(CurvedLoss):
    name = "cox"
    ratio_name = "hazard ratio"
    response_names = ("time", "event")
    own_options = ("ties", "strata")
    has_constant = False
    is_sum_over_rows = False
    is_strictly_convex = False
    null_energy = 0.0
    least_curvature = 2.0**-36
    separated = "events from others at risk at the time"
    score_name = "mean partial likelihood deviance"
    refused_options = {"intercept": "the baseline hazard takes its place"}  # noqa: RUF012

    def __init__(self, targets: Targets, parameter: float | None = None) -> None:
        super().__init__(targets)
        self.check_response(targets)
        times, events = targets.responses
        self.weights = targets.row_weights
        self.observed = self.weights * events
        if not self.observed.any():
            raise InputError(
                "no row that is fitted has an event, so there is nothing to learn from. An event is 1, and a "
                "censored time 0.",
                about_data=True,
            )
        strata = np.zeros(len(times), np.int64) if targets.strata is None else targets.strata
        self.order, *self._blocks = _blocks(times, events == 1, strata, np.flatnonzero(self.weights))
        starts, ties, opens = self._blocks
        is_efron = targets.ties == "efron"
        self.risk_sets = compiled.RiskSets(self.order, *self._blocks, self.weights[self.order], is_efron)
        if opens.all() and np.array_equal(starts[:-1], ties):
            # No risk set holds more than its own events, so the loss can be 0.
            self.null_energy = self.sample_size
        self.scale_stiffness = len(self.order) / int(opens.sum())  # the size of a stratum

    @classmethod
    def check_response(cls, targets: Targets, parameter: float | None = None) -> None:
        targets.require_finite()
        is_time = np.array([[True], [False]])
        targets.refuse(
            is_time & (targets.responses < 0), "A time cannot be negative: correct or remove that row."
        )
        is_flag = (targets.responses == 0) | (targets.responses == 1)
        targets.refuse(~is_time & ~is_flag, EVENT_REMEDY)

    @classmethod
    def formula(cls, fit: str, weight: str) -> str:
        return f"0.5*cox_deviance(time, event, {fit}{', w' * bool(weight)}, ties)"

    @staticmethod
    def mean(linear: Floats) -> Floats:
        """The relative risk."""
        return np.exp(linear)

    @classmethod
    def held_out_deviance(
        cls, whole: Targets, held_out: Floats, parameter: Any
    ) -> Callable[[Floats], Floats]:
        """That of all the rows less that of the others (Verweij and van Houwelingen, 1993)."""
        everyone, others = cls(whole), cls(replace(whole, weights=whole.row_weights - held_out))
        return lambda fitted: 2 * (everyone.values(fitted) - others.values(fitted)) / held_out.sum()

    def best_constant(self) -> float:
        return 0.0

    @staticmethod
    def written_intercepts(intercepts: Floats) -> Floats:
        return np.zeros_like(intercepts)

    @property
    def residual_size(self) -> float:
        return self.sample_size**0.5

    @property
    def sample_size(self) -> float:
        """The weight of the events."""
        return float(self.observed.sum())

    @property
    def escapes(self) -> SoftmaxEscapes:
        return _RiskEscapes(self.targets.responses[1], self.order, self._blocks)

    @classmethod
    def classes(cls, response: Floats) -> Indices:
        return (response[:, 1] == 1).astype(np.int64)

    @classmethod
    def needed_classes(cls, targets: Targets) -> dict[int, str]:
        return {1: "an event"}

    def linear(self, fitted: Floats) -> Floats:
        linear = np.array(fitted, np.float64, order="C", ndmin=2)
        if self.targets.offset is not None:
            linear += self.targets.offset
        return linear

    def expected(self, linear: Floats, totals: Floats | None = None) -> Floats:
        """Each row's expected events: its weighted risk times its cumulative hazard.

        Each point's row of `totals` gets its loss and its `odds`.
        """
        table = aligned_table(*linear.shape)

        def fill(first: int, end: int) -> None:
            own = None if totals is None else totals[first:end].reshape(-1)
            self.risk_sets.expect(linear[first:end], table[first:end], own)

        split_among_threads(fill, len(linear), _ROW_WORK * linear.size)
        return table

    def residuals(self, fitted: Floats, rows: slice = slice(None)) -> Floats:
        """Martingale residuals."""
        return np.subtract(self.observed, self.expected(self.linear(fitted)), out=fitted, casting="same_kind")

    def values(self, fitted: Floats) -> Floats:
        return self.at(fitted).values

    def at(self, fitted: Floats) -> CoxState:
        linear = self.linear(fitted)
        totals = np.empty((len(linear), 2))
        expected = self.expected(linear, totals)
        # A loss that cannot be 0 must not pass for an exact fit when it underflows.
        values = np.maximum(totals[:, 0], 0.0 if self.null_energy else sys.float_info.min)
        return CoxState(self, linear, values, totals[:, 1], expected)

    def at_sum(self, intercept: Any, fit: Floats, fit_error: Floats) -> CoxState:
        """A constant changes nothing, and a large one would take digits from the rest."""
        return self.at((fit - fit[self.order[0]]) + fit_error)


@record
class CoxState(SoftmaxSumState):
    loss: CoxLoss
    linear: Floats
    values: Floats
    odds: Floats
    expected: Floats

    def rows(self, first: int, end: int) -> CoxState:
        return CoxState(
            self.loss, *(table[first:end] for table in (self.linear, self.values, self.odds, self.expected))
        )

    @cached_property
    def residuals(self) -> Floats:  # type: ignore[override]
        return self.loss.observed - self.expected

    @property
    def imbalances(self) -> Floats:
        return np.zeros(len(self.values))

    def intercept_steps(self, change: Floats | None) -> Floats:
        return np.zeros(len(self.values))

    def bent(self, change: Floats) -> Floats:
        means, change = np.empty_like(self.linear), np.ascontiguousarray(change)
        self.loss.risk_sets.expect_means(self.linear, change, means)
        return self.expected * change - means

    def spans(self, change: Floats) -> Floats:
        return np.ptp(change[:, self.loss.order], axis=1)

    def energies(self) -> Floats:
        weights = self.loss.weights
        return np.vecdot(self.residuals, self.residuals / np.where(weights > 0, weights, np.inf))

    def curvature(self, point: int) -> Curvature:
        risk_sets, length = self.loss.risk_sets, len(self.loss.order)
        merges, expected = risk_sets.merges(self.linear[point]), self.expected[point]

        def root(table: Floats) -> Floats:
            out = aligned_table(len(table), length, table.dtype)
            split_among_threads(
                lambda first, end: risk_sets.root(merges, table, out, first, end),
                len(table),
                _ROOT_WORK * out.size,
            )
            return out

        return Curvature(expected, root)

    def newton_curvature(self, damping: float) -> Curvature:
        if damping < _DIAGONAL_DAMPING:
            return self.curvature(0)
        return Curvature(np.maximum(self.expected[0], damping * np.abs(self.residuals[0])))

    def sensitivities(self) -> tuple[Floats, Floats, Floats]:
        """An exponential rounds as if the fit were off by one rounding of 1, and its sum by about as much."""
        weights, total = self.loss.weights, self.loss.targets.total_weight
        lengths = np.sqrt(np.square(self.linear) @ weights + total)
        squares = np.vecdot(self.expected, self.expected / np.where(weights > 0, weights, np.inf))
        return lengths, self.expected.sum(axis=1) / total, np.sqrt(squares / total)
