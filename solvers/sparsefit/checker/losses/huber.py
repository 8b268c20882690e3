"""Huber's loss of e = y - f: e^2/2 up to |e| = D, and then D*(|e| - D/2)."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.accurate import added
from sparsefit.checker.losses.base import Bowl
from sparsefit.checker.losses.newton import NewtonLoss, NewtonRows
from sparsefit.records import cached_property

# The share of its weight that a row beyond D keeps in a sharp step. It only has to keep the step defined.
_FLAT_SHARE = 2.0**-20


class _Rows(NewtonRows):
    @property
    def residual_limit(self) -> float:
        return float(self.options["huber_delta"])

    @cached_property
    def _misses(self) -> Floats:
        return added(self.response, *(-term for term in self.terms))

    @property
    def magnitudes(self) -> Floats:
        return np.abs(self._misses)

    @cached_property
    def residuals(self) -> Floats:
        return np.clip(self._misses, -self.residual_limit, self.residual_limit)

    @property
    def values(self) -> Floats:
        return self.residuals * (self._misses - self.residuals / 2)

    @property
    def _secants(self) -> Floats:
        return np.minimum(self.residual_limit / self.magnitudes, 1.0)

    @cached_property
    def curvatures(self) -> Floats:
        """r/e, which unlike the second derivative leaves no row out of a Newton step."""
        return self._secants

    def sharpened(self) -> NewtonRows:
        return _SharpRows(self.options, self.response, self.terms)

    def curvatures_within(self, distances: Floats | float) -> Floats:
        return np.minimum(2 * self._secants, 1.0)

    def bowl(self) -> Bowl:
        reach = self.residual_limit / 2
        return Bowl(np.where(self.magnitudes <= reach, 1.0, 0.0), reach)

    def gap_terms(self, lost: Floats | float, steps: Floats) -> Floats:
        """(r - theta)*(e - r) + (r - theta)^2/2, for |theta| <= D."""
        differences = lost * self.residuals + (1 - lost) * self.curvatures * steps
        return differences * (self._misses - self.residuals + differences / 2)


class _SharpRows(_Rows):
    """Moving theta on a row beyond D costs in first order, so this moves it almost only on the others."""

    @cached_property
    def curvatures(self) -> Floats:
        return np.where(self._secants == 1, 1.0, _FLAT_SHARE * self._secants)


class Huber(NewtonLoss):
    formulas = _Rows
    is_strictly_convex = False
    curvature_bound = 1.0
