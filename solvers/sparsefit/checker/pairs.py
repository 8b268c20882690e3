"""Weighing the pairs of rows that a ranking has the wrong way round, for AUC and the C-index."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices


class ComparablePairs:
    """Rows i and j of one stratum, where i has an event, and j a later time or the same one censored.

    Number the (time, is censored) in order. Such a pair lies in the two halves of exactly one aligned run of
    2, 4, 8, ... of those numbers, so for each length of run the first halves are sorted and searched.
    """

    def __init__(self, times: Floats, events: Floats, weights: Floats, strata: Indices) -> None:
        self._weights = weights / weights.max()
        self._is_event = events == 1
        self._numbers = 2 * np.unique(times, return_inverse=True)[1] + ~self._is_event
        self._levels = int(self._numbers.max()).bit_length()
        self._numbers += np.unique(strata, return_inverse=True)[1] << self._levels
        self._total = self._wrong_weight(np.zeros(len(times)), np.ones(len(times)))

    def _wrong_weight(self, first_risks: Floats, second_risks: Floats) -> float:
        distinct, ranks = np.unique(np.stack([first_risks, second_risks]), return_inverse=True)
        total = 0.0
        for level in range(self._levels):
            runs, halves = np.divmod(self._numbers >> level, 2)
            firsts, seconds = (halves == 0) & self._is_event, halves == 1
            bases = runs * len(distinct)
            keys = bases + ranks
            order = np.argsort(keys[0, firsts])
            table = keys[0, firsts][order]
            sums = np.append(0.0, np.cumsum(self._weights[firsts][order]))
            start = sums[table.searchsorted(bases[seconds])]
            for side in ("left", "right"):  # A tie is counted on one side only.
                below = sums[table.searchsorted(keys[1, seconds], side)] - start
                total += below @ self._weights[seconds] / 2
        return total

    def wrong_share(self, first_risks: Floats, second_risks: Floats) -> float:
        """The share, by w_i*w_j, of the pairs with first_risks[i] < second_risks[j]. A tie counts half."""
        return float(np.divide(self._wrong_weight(first_risks, second_risks), self._total))
