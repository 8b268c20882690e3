"""Estimating a Cox model's baseline hazard from the rows that it was fitted to.

With E = w*exp(f), let T be its sum over the rows at risk at a time, and D that over the time's d events,
whose mean weight is m. The cumulative hazard rises there by sum_l m/(T - (l/d)*D) over l = 0..d-1 with
Efron's ties, and by d*m/T with Breslow's. Only logarithms are kept, so no fitted value is too large.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, offsets
from sparsefit.design.operator import Operator
from sparsefit.losses.base import Targets
from sparsefit.prediction import LinearModel
from sparsefit.results.baseline import Baseline, stored_curves
from sparsefit.results.documents import LONGEST_LIST

# While a sum's first term is within exp(-this) of its largest, any term that underflows is negligible.
_SAFE_SPAN = 600.0


class _Runs:
    """Consecutive runs of the given sizes. Those of one size are summed together, as the rows of a table."""

    def __init__(self, sizes: Indices) -> None:
        starts = offsets(sizes)[:-1]
        self._tables = [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes[sizes > 0])]

    def log_sums(self, logs: Floats) -> Floats:
        """log(cumsum(exp(logs))) within each run."""
        sums = np.empty_like(logs)
        for places in self._tables:
            table = logs[places]
            peaks = table.max(axis=1, keepdims=True)
            table -= peaks
            if table[:, 0].min() > -_SAFE_SPAN:
                sums[places] = np.log(np.exp(table).cumsum(axis=1)) + peaks
            else:
                sums[places] = np.logaddexp.accumulate(table, axis=1) + peaks  # several times slower
        return sums


class _EventTimes:
    """The rows that have weight, in an order that lets every point's curve be two running sums.

    `order` has the last stratum and the latest time first, and a time's events after its censored rows. Each
    risk set is then a start of its stratum's run. The events are listed the other way round.
    """

    def __init__(self, targets: Targets) -> None:
        times, flags = targets.responses
        kept = np.flatnonzero(targets.row_weights)
        numbers = np.zeros(len(kept), np.int64) if targets.strata is None else targets.strata[kept]
        self.strata, strata, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
        rising = np.lexsort((-flags[kept], times[kept], strata))
        rows, strata = kept[rising], strata[rising]
        times, weights = times[rows], targets.row_weights[rows]
        self.ends = times[sizes.cumsum() - 1]

        events = np.flatnonzero(flags[rows])
        is_first = np.append(True, (np.diff(times[events]) != 0) | (np.diff(strata[events]) != 0))
        firsts = np.flatnonzero(is_first)
        counts = np.diff(firsts, append=len(events))
        self.times = times[events[firsts]]
        self.starts = offsets(np.bincount(strata[events[firsts]], minlength=len(sizes)))

        self._order = rows[::-1].copy()
        self._log_weights = np.log(weights[::-1])
        self._row_runs = _Runs(sizes[::-1])
        self._event_runs = _Runs(np.bincount(strata[events]))
        self._last_events = firsts + counts - 1
        self._log_means = np.log(np.add.reduceat(weights[events], firsts) / counts).repeat(counts)
        self._risk_ends = len(rows) - 1 - events[firsts].repeat(counts)

        # Efron's terms with l > 0, and where the rest of each one's risk set ends, if it has any.
        ranks = np.arange(len(events)) - firsts.repeat(counts)
        self._tied = np.flatnonzero(ranks * (targets.ties == "efron"))
        ties = counts.repeat(counts)[self._tied]
        self._shares = ranks[self._tied] / ties
        self._rest_ends = self._risk_ends[self._tied] - ties
        self._has_rest = self._rest_ends >= len(rows) - sizes.cumsum()[strata[events[self._tied]]]

    def log_hazards(self, linear: Floats) -> Floats:
        """At each of `times`, from every row's fitted value."""
        sums = self._row_runs.log_sums(linear[self._order] + self._log_weights)
        at_risk = sums[self._risk_ends]
        rests = np.where(self._has_rest, sums[self._rest_ends], -np.inf)
        at_risk[self._tied] += np.log1p(self._shares * np.expm1(rests - at_risk[self._tied]))
        return self._event_runs.log_sums(self._log_means - at_risk)[self._last_events]


def estimate_baseline(
    model: LinearModel, design: Operator, targets: Targets, labels: list[Any] | None, packs: bool = False
) -> Baseline:
    """`labels` are what the numbers of the strata stand for. A stratum with no weight is left out.

    Short curves are kept to all their digits, unless it `packs` them.
    """
    events = _EventTimes(targets)
    offset = 0.0 if targets.offset is None else targets.offset
    curves = (events.log_hazards(fitted + offset) for part in model.linear_parts(design) for fitted in part)
    strata = None if labels is None else [labels[number] for number in events.strata]
    stored = stored_curves(curves, len(model.rows), len(events.times), 0 if packs else LONGEST_LIST)
    return Baseline(strata, events.ends, events.starts, events.times, stored)
