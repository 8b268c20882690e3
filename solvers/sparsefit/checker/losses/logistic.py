"""The logistic loss, log(1 + exp(f)) - y*f, for outcomes 0 and 1."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.checker.losses.newton import NewtonLoss, SelfConcordantRows
from sparsefit.records import cached_property


class _Rows(SelfConcordantRows):
    """`_right` is the probability of the outcome that was seen, and `_wrong` that of the other."""

    @property
    def _signs(self) -> Floats:
        return 2 * self.response - 1

    @cached_property
    def values(self) -> Floats:
        return np.logaddexp(0.0, -self._signs * self.fit)

    @cached_property
    def _right(self) -> Floats:
        return np.exp(-self.values)

    @cached_property
    def _wrong(self) -> Floats:
        return np.exp(-np.logaddexp(0.0, self._signs * self.fit))

    @cached_property
    def residuals(self) -> Floats:
        return self._signs * self._wrong

    @cached_property
    def curvatures(self) -> Floats:
        return self._right * self._wrong

    @property
    def magnitudes(self) -> Floats:
        return 1 + np.abs(self.fit)

    def curvatures_within(self, distances: Floats | float) -> Floats:
        return np.fmin(super().curvatures_within(distances), Logistic.curvature_bound)

    def gap_terms(self, lost: Floats | float, steps: Floats) -> Floats:
        """The Kullback-Leibler divergence of the dual probabilities from the fitted ones."""
        change = -lost - (1 - lost) * self._signs * self._right * steps
        dual_wrong = self._wrong * (1 + change)
        dual_right = self._right - self._wrong * change
        log_dual_right = np.where(dual_wrong < 0.5, np.log1p(-dual_wrong), np.log(dual_right))
        terms = np.where(dual_wrong > 0, dual_wrong * np.log1p(change), 0.0)
        terms += np.where(dual_right > 0, dual_right * (log_dual_right + self.values), 0.0)
        return np.where((dual_wrong >= 0) & (dual_right >= 0), terms, np.inf)

    @property
    def gap_rounding(self) -> Floats:
        return EPSILON * self.values


class Logistic(NewtonLoss):
    formulas = _Rows
    has_labels = True
    curvature_bound = 0.25

    def null_energy(self, response: Floats, centre: bool) -> float:
        return float(self.weights.sum())

    def escapes(self, response: Floats) -> Floats:
        return 2 * response - 1
