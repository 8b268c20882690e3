"""Cox's partial likelihood at one fit, from running sums over the sorted rows.

With E = w*exp(f), a time with d tied events of total weight W has d terms, each of weight W/d. Term l has the
sum S = R + c*D, where D sums E over those events and R over the rest of the risk set. Efron's c is 1 - l/d,
and Breslow's is 1. Sums are kept apart from their powers of two, so none overflows and rescaling is exact.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.checker.entries import dense_columns, over_strips
from sparsefit.checker.losses.softmax_sums import SoftmaxSum
from sparsefit.checker.rounding import growth
from sparsefit.design.memory import SVD_SPAN_SQUARES, budget, square_bytes
from sparsefit.records import cached_property

if TYPE_CHECKING:
    from sparsefit.checker.columns import Columns

_LOG_TWO = np.log(2.0)
# A ratio of 2^900 still fits in a float when it is multiplied by a count of rows, and 1 is lost beside it.
_LARGE_POWER = 900
_ROOT_COPIES = 3  # the root of the Hessian, and two while it is factored


def _running(decays: Floats, values: Floats) -> Floats:
    """x[k] = decays[k]*x[k-1] + values[k], by pairs: linear work, and at most 2*log2(n) additions deep."""
    if len(values) < 2:
        return values
    sums = values.copy()
    sums[1::2] = _running(decays[1::2] * decays[:-1:2], values[1::2] + decays[1::2] * values[:-1:2])
    sums[2::2] += decays[2::2] * sums[1:-1:2]
    return sums


def _scaled(values: Floats | float, powers: Floats) -> Floats:
    """values*2^powers, for whole numbers of any size."""
    scaled: Floats = np.ldexp(values, np.clip(powers, -4096, 4096).astype(np.int32))
    return scaled


def _strip_of(index: Indices, block: Any) -> list[Floats]:
    return [dense_columns(block, index)]


class RiskSets:
    """The rows that are ever at risk, in `order`: by stratum, latest first, and events last at each time.

    They form runs: the events of one time, or the censored rows between two such. The risk set of a run of
    events is that run and those before it in its stratum. Each event stands for one term.
    """

    def __init__(self, response: Floats, weights: Floats, strata: Indices, is_efron: bool) -> None:
        times = response[0]
        is_event = (response[1] == 1) & (weights > 0)
        first_events = np.full(strata.max() + 1, np.inf)
        np.minimum.at(first_events, strata[is_event], times[is_event])
        rows = np.flatnonzero((weights > 0) & (times >= first_events[strata]))
        self.height = len(weights)
        self.order = rows[np.lexsort((is_event[rows], -times[rows], strata[rows]))]
        self.weights = weights[self.order]
        self.is_event = is_event[self.order]

        opens_stratum = np.diff(strata[self.order], prepend=-1) != 0
        opens_time = self.is_event & (np.diff(times[self.order], prepend=-np.inf) != 0)
        opens_run = opens_stratum | opens_time | np.diff(self.is_event, prepend=False)
        self.stratum_starts = np.flatnonzero(opens_stratum)
        self.stratum_of = np.cumsum(opens_stratum) - 1
        self.starts = np.flatnonzero(opens_run)
        self.run_of = np.cumsum(opens_run) - 1
        self.is_first = opens_stratum[self.starts]

        self.sizes = np.bincount(self.run_of)[self.run_of]
        self.run_weights = self.by_run(self.weights)[self.run_of]
        self.is_tied = self.is_event & (self.sizes > 1)
        self.term_weights = self.is_event * self.run_weights / self.sizes
        ranks = np.arange(len(self.order)) - self.starts[self.run_of]
        self.kept = (self.sizes - is_efron * ranks) / self.sizes  # c

    def by_run(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts)

    def greatest_so_far(self, values: Floats) -> Floats:
        """For each run, the greatest of the runs' values in its stratum up to there.

        Complex numbers are ordered by their real parts first, so the maximum starts afresh in each stratum.
        """
        greatest: Floats = np.maximum.accumulate(self.stratum_of[self.starts] + 1j * values).imag
        return greatest

    def ranges(self, values: Floats) -> tuple[Floats, Floats]:
        """For each sorted row, the least and the greatest value in its stratum."""
        least = np.minimum.reduceat(values, self.stratum_starts)
        greatest = np.maximum.reduceat(values, self.stratum_starts)
        return least[self.stratum_of], greatest[self.stratum_of]

    def on_all_rows(self, values: Floats) -> Floats:
        whole = np.zeros(self.height)
        whole[self.order] = values
        return whole


class PartialLikelihood(SoftmaxSum):
    """`fit` is sorted. Its conversion to base 2 moves each entry by a rounding, which the caller allows for.

    A run's sums are in units of the largest power of two in its stratum so far.
    """

    def __init__(self, sets: RiskSets, fit: Floats) -> None:
        self._sets = sets
        self.rounding = 2 * (growth(sets.sizes.max()) + np.log2(2 * len(sets.starts)) * EPSILON)
        # Where a product underflows, it errs by less than this.
        self._underflow = sys.float_info.min * (1 + sets.weights.sum())

        exponents = fit / _LOG_TWO
        fractions, weight_powers = np.frexp(sets.weights)
        self._fractions = fractions * np.exp2(exponents - np.floor(exponents))
        powers = np.floor(exponents) + weight_powers
        run_powers = np.maximum.reduceat(powers, sets.starts)
        self._powers = powers - run_powers[sets.run_of]
        self._own_risks = _scaled(self._fractions, self._powers)  # in units of the run's own largest power
        self._own_masses = sets.by_run(self._own_risks)

        units = sets.greatest_so_far(run_powers)
        self._drops = units - run_powers
        self._decays = np.where(sets.is_first, 0.0, _scaled(1.0, np.roll(units, 1) - units))
        self._risks = _scaled(self._own_risks, -self._drops[sets.run_of])  # E
        self._masses = _scaled(self._own_masses, -self._drops)  # D
        self._rests = self._before(self._masses)  # R
        self._sums = self._in_terms(self._rests, self._masses)  # S
        self._hazards = sets.term_weights / self._sums

    def _before(self, totals: Floats) -> Floats:
        """For each run, the sum over those before it in its stratum."""
        return self._decays * np.roll(_running(self._decays, totals), 1)

    def _after(self, figures: Floats) -> Floats:
        """For each run, the sum of the figures of the terms after it, which are in the inverse units."""
        decays = np.roll(self._decays, -1)
        return decays * np.roll(_running(decays[::-1], self._sets.by_run(figures)[::-1])[::-1], -1)

    def _in_terms(self, rests: Floats, totals: Floats) -> Floats:
        sets = self._sets
        return rests[sets.run_of] + sets.kept * totals[sets.run_of]

    def _shared_out(self, figures: Floats) -> Floats:
        """For each row, the sum over the terms that it is in of their figures times its part of their S."""
        sets = self._sets
        return self._risks * (self._after(figures) + sets.by_run(sets.kept * figures))[sets.run_of]

    @cached_property
    def _expected(self) -> Floats:
        return self._shared_out(self._hazards)

    @cached_property
    def _tied_logs(self) -> tuple[Floats, Floats]:
        """u, the logarithm of a tied event's share of D over its share of W, and a bound on its error."""
        sets = self._sets
        logs = np.log(sets.run_weights / sets.weights * self._fractions / self._own_masses[sets.run_of])
        shifts = self._powers * _LOG_TWO
        errors = growth(sets.sizes) + 2 * EPSILON * (np.abs(logs) + np.abs(shifts))
        return np.where(sets.is_tied, logs + shifts, 0.0), np.where(sets.is_tied, errors, 0.0)

    @cached_property
    def _ratios(self) -> tuple[Floats, Floats]:
        """R/(c*D) for each term, as a number and a power of two."""
        sets = self._sets
        ratios = (self._rests / self._own_masses)[sets.run_of] / sets.kept
        return ratios[sets.is_event], self._drops[sets.run_of][sets.is_event]

    @cached_property
    def value(self) -> float:  # type: ignore[override]
        """sum w*(exp(u) - 1 - u) + sum W/d*log(1 + R/(c*D)). No term is negative."""
        sets, logs = self._sets, self._tied_logs[0]
        ratios, powers = self._ratios
        is_large = powers > _LARGE_POWER
        terms = np.where(is_large, np.log(ratios) + powers * _LOG_TWO, np.log1p(_scaled(ratios, powers)))
        value = sets.weights @ (np.expm1(logs) - logs) + sets.term_weights[sets.is_event] @ terms
        return np.inf if np.isnan(value) else float(value)

    @cached_property
    def value_error(self) -> float:  # type: ignore[override]
        logs, errors = self._tied_logs
        tied = self._sets.weights @ (errors * (np.abs(np.expm1(logs)) + errors * np.exp(logs + errors)))
        return float(tied + (self.rounding + growth(len(logs))) * self.value + self._underflow)

    @cached_property
    def odds(self) -> float:  # type: ignore[override]
        """A term's is q + (1 + q)*R/(c*D), where q is the weighted mean of 4*sinh(u/2)^2."""
        sets = self._sets
        squares = sets.by_run(sets.weights * np.square(2 * np.sinh(self._tied_logs[0] / 2)))
        means = (squares[sets.run_of] / sets.run_weights)[sets.is_event]
        return float(sets.term_weights[sets.is_event] @ (means + (1 + means) * _scaled(*self._ratios)))

    @cached_property
    def odds_error(self) -> float:  # type: ignore[override]
        sets = self._sets
        share = 2 * (self.rounding + growth(len(sets.order)) + self._tied_logs[1].max())
        return float(share * (self.odds + sets.weights @ sets.is_tied) + self._underflow)

    @cached_property
    def _residuals(self) -> tuple[Floats, Floats]:
        """The martingale residuals and their errors. An untied event's own term cancels nothing."""
        sets, run_of = self._sets, self._sets.run_of
        shares = sets.weights / sets.run_weights
        risk_shares = self._own_risks / self._own_masses[run_of]
        gains = shares * (sets.by_run(self._hazards) * self._rests)[run_of]
        inside = sets.is_tied * (sets.by_run(sets.kept * self._hazards) * self._masses)[run_of]
        losses = self._risks * self._after(self._hazards)[run_of]
        errors = self.rounding * (gains + losses + inside * (shares + risk_shares)) + self._underflow
        return gains - losses + inside * (shares - risk_shares), errors

    @cached_property
    def residuals(self) -> Floats:  # type: ignore[override]
        return self._sets.on_all_rows(self._residuals[0])

    @cached_property
    def residual_errors(self) -> Floats:  # type: ignore[override]
        return self._sets.on_all_rows(self._residuals[1])

    @cached_property
    def diagonal(self) -> Floats:  # type: ignore[override]
        """Each row's expected events."""
        return self._sets.on_all_rows(self._expected)

    @cached_property
    def parts(self) -> Floats:  # type: ignore[override]
        return self.diagonal + self._sets.on_all_rows(self._sets.weights * self._sets.is_event)

    def _centred(self, vector: Floats) -> Floats:
        """Sorted, and less the middle of each stratum's range. A constant there leaves exact zeros."""
        values = vector[self._sets.order].astype(np.float64, copy=False)
        least, greatest = self._sets.ranges(values)
        return values - (least + (greatest - least) / 2)

    def spread(self, steps: Floats) -> float:
        least, greatest = self._sets.ranges(steps[self._sets.order])
        return float(np.max(greatest - least))

    def bent(self, steps: Floats) -> Floats:
        values = self._centred(steps)
        totals = self._sets.by_run(self._risks * values)
        means = self._in_terms(self._before(totals), totals) / self._sums
        return self._sets.on_all_rows(self._expected * values - self._shared_out(self._hazards * means))

    @cached_property
    def _joins(self) -> Floats:
        """For each run, the weight in s'Hs of the squared step from the earlier runs' mean to its own."""
        sets, rests, masses = self._sets, self._rests, self._masses
        in_own_terms = sets.by_run(sets.kept * self._hazards / self._sums)
        return rests * masses * (self._after(self._hazards) / (rests + masses) + in_own_terms)

    def _root(self, vector: Floats) -> Floats:
        """A vector whose squared length is s'Hs. A term's variance is within its runs or between them."""
        sets, values = self._sets, self._centred(vector)
        means = sets.by_run(self._own_risks * values) / self._own_masses
        earlier_means = self._before(self._masses * means) / np.where(self._rests > 0, self._rests, 1.0)
        within = np.sqrt(self._expected) * (values - means[sets.run_of])
        return np.append(within[sets.sizes > 1], np.sqrt(self._joins) * (means - earlier_means))

    def deviation(self, steps: Floats) -> float:
        return float(np.hypot.reduce(self._root(steps), initial=0.0))

    def factor(self, columns: Columns, index: Indices) -> Floats:
        sets = self._sets
        length = int(np.count_nonzero(sets.sizes > 1)) + len(sets.starts)
        tables = 8 * len(index) * (sets.height + _ROOT_COPIES * length)
        need = tables + square_bytes(min(len(index), length), SVD_SPAN_SQUARES)
        budget().require(need, f"the QR factorization of {len(index)} columns")
        table = np.vstack(over_strips(columns.design, index, _strip_of))
        roots = np.column_stack([self._root(column) for column in table.T])
        factor: Floats = np.linalg.qr(roots, mode="r") * (columns.lengths[index] > 0)
        return factor

    def even(self) -> PartialLikelihood:
        return PartialLikelihood(self._sets, np.zeros(len(self._sets.order)))
