"""The share of comparable pairs of rows that a risk puts in the wrong order: 1 - C, and so 1 - AUC.

Rows i and j of one stratum are comparable if i has an event and j is known to last longer: its time is later,
or the same and censored. The pair weighs w_i*w_j, and is wrong if risk_i < risk_j. Equal risks count half.
This is Harrell's C, as R's `survival::concordance` has it.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices

# The entries of a table that is worked on at once, which bounds the memory of those made from it.
_TABLE_ENTRIES = 1 << 15


class Pairs:
    """The comparable pairs of some rows, whose `weight` is 0 if there is none."""

    def __init__(self, times: Floats, events: Floats, weights: Floats, strata: Indices | None = None) -> None:
        # A row's stage is below another's if it has an event and the two are comparable.
        stages = 2 * np.unique(times, return_inverse=True)[1] + (events == 0)
        stages = np.searchsorted(np.unique(stages[events == 1]), stages)
        self._bits = int(stages.max()).bit_length()
        self._strata = np.zeros(len(times), np.int64) if strata is None else strata
        self._keys = (self._strata << self._bits) + stages
        self._weights = weights / weights.max()  # Their products neither overflow nor vanish.
        self._event_weights = self._weights * events
        self._rising = np.argsort(self._keys, kind="stable")
        self.weight = float(self._weight_in_order(self._rising[None])[0])

    def _weight_in_order(self, orders: Indices) -> Floats:
        """For each order of the rows, stratum by stratum, the weight of the pairs whose event comes first.

        A pair is counted at the highest bit in which its stages differ. Each round moves the rows with that
        bit set to the end, so the rows that agree on all higher bits are always a run, in the given order.
        """
        totals = np.zeros(len(orders))
        for bit in reversed(range(self._bits)):
            keys = self._keys[orders] >> bit
            is_later = (keys & 1).astype(bool)
            earlier = np.cumsum(np.where(is_later, 0.0, self._event_weights[orders]), axis=1)
            ends_run = np.diff(keys >> 1, axis=1) != 0
            earlier[:, 1:] -= np.maximum.accumulate(earlier[:, :-1] * ends_run, axis=1)
            totals += np.vecdot(earlier, self._weights[orders] * is_later)
            orders = np.take_along_axis(orders, np.argsort(is_later, axis=1, kind="stable"), axis=1)
        return totals

    def _wrong_weight(self, risks: Floats, rows: Indices) -> Floats:
        """With equal risks left in the order of `rows`."""
        strata = np.broadcast_to(self._strata[rows], risks.shape)
        return self._weight_in_order(rows[np.lexsort((risks[:, rows], strata))])

    def discordance(self, risks: Floats) -> Floats:
        """1 - C for each row of `risks`, in O(n log n). It is NaN if a risk is."""
        step, shares = max(_TABLE_ENTRIES // risks.shape[1], 1), []
        for first in range(0, len(risks), step):
            part = risks[first : first + step]
            wrong = self._wrong_weight(part, self._rising[::-1])
            ranked = np.sort(part)
            if (ranked[:, 1:] == ranked[:, :-1]).any():
                wrong = (wrong + self._wrong_weight(part, self._rising)) / 2
            shares.append(np.minimum(wrong / self.weight, 1.0))
        return np.where(np.isnan(risks).any(axis=1), np.nan, np.concatenate(shares))
