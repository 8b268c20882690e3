"""A Cox model's cumulative baseline hazard, from its definition, with a bound on its rounding.

At a time with d events of mean weight m, let D be the sum of w*exp(f) over those events, and R that over the
other rows at risk. The hazard rises by sum_l m/(R + c_l*D) over l = 0..d-1, where Efron's c_l is 1 - l/d and
Breslow's is 1. Every sum is taken in logarithms.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.checker.entries import fit_magnitudes, plain_fits
from sparsefit.checker.statement import Statement


class Hazard:
    """A cell holds the rows with weight of one stratum and time. The cells are in that order."""

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        kept = np.flatnonzero(statement.row_weights > 0)
        keys = np.column_stack([statement.stratum_of[kept], statement.response[kept, 0]])
        cells, cell_of, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        self._rows = kept[np.argsort(cell_of.ravel(), kind="stable")]
        self._cell_starts = sizes.cumsum() - sizes
        self._is_event = statement.response[self._rows, 1] == 1
        self._weights = statement.row_weights[self._rows]
        self._counts = np.add.reduceat(self._is_event.astype(np.int64), self._cell_starts)

        numbers, firsts = np.unique(cells[:, 0], return_index=True)
        self._bounds = np.append(firsts, len(cells))
        self.strata = numbers.astype(np.int64)
        self.ends = cells[self._bounds[1:] - 1, 1]
        self.times = cells[self._counts > 0, 1]
        self.starts = np.append(0, np.cumsum(self._counts > 0))[self._bounds]

    def fitted(self, coefficients: Floats) -> Floats:
        """A b + offset, for each row of coefficients."""
        fitted, offset = plain_fits(self._statement.design, coefficients), self._statement.offset
        return fitted if offset is None else fitted + offset

    def log_curves(self, fitted: Floats) -> Floats:
        """log H at each of `times`, for each row of fitted values."""
        logs = fitted[:, self._rows] + np.log(self._weights)
        peaks = logs.max(axis=1, keepdims=True)
        logs -= peaks
        events = np.logaddexp.reduceat(np.where(self._is_event, logs, -np.inf), self._cell_starts, axis=1)
        rests = np.logaddexp.reduceat(np.where(self._is_event, -np.inf, logs), self._cell_starts, axis=1)
        everyone = np.logaddexp(events, rests)
        later = np.full_like(rests, -np.inf)
        for first, end in pairwise(self._bounds.tolist()):
            from_the_end = np.logaddexp.accumulate(everyone[:, end - 1 : first : -1], axis=1)
            later[:, first : end - 1] = from_the_end[:, ::-1]
        rests = np.logaddexp(rests, later)

        counts = self._counts
        cell = np.repeat(np.arange(len(counts)), counts)  # of each term
        first_terms = counts.cumsum() - counts
        ranks = np.arange(len(cell)) - first_terms[cell]
        shares = 1 - ranks / counts[cell] * (self._statement.options["ties"] == "efron")
        means = np.add.reduceat(self._weights * self._is_event, self._cell_starts)[cell] / counts[cell]
        terms = np.log(means) - np.logaddexp(rests[:, cell], events[:, cell] + np.log(shares))
        curves: Floats = np.logaddexp.reduceat(terms, first_terms[counts > 0], axis=1)
        for first, end in pairwise(self.starts.tolist()):
            curves[:, first:end] = np.logaddexp.accumulate(curves[:, first:end], axis=1)
        return curves - peaks

    def allowances(self, coefficients: Floats, fitted: Floats) -> Floats:
        """For each point, how far two evaluations of log H, or of the mean of f, can differ by rounding.

        A fitted value with k terms errs by (k + 1)*eps/2 of |A||b| + |offset|, and moves log H by no more. A
        few more roundings of that size come from the weights and the shift. The shifted logarithms are at
        most L = range(f) + 2*max|log w| + log n in size, and each evaluation is two running sums of at most n
        steps, which each err by eps*(L + 2).
        """
        statement, rows = self._statement, self._rows
        sizes = fit_magnitudes(statement.design, np.abs(coefficients).max(axis=0))
        sizes = sizes if statement.offset is None else sizes + np.abs(statement.offset)
        terms = np.count_nonzero(coefficients, axis=1)
        spans = np.ptp(fitted[:, rows], axis=1) + 2 * np.abs(np.log(self._weights)).max() + np.log(len(rows))
        allowances: Floats = EPSILON * ((terms + 16) * sizes[rows].max() + 4 * (len(rows) + 4) * (spans + 2))
        return allowances
