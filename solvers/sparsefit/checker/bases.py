"""An orthonormal basis Z = X K of one group's centred columns, with Z'WZ = W*I for total weight W.

A basis maps along the last axis of a table. Directions that a group lacks are columns of zeros.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.span import Span


class Basis(Protocol):
    condition: float
    dropped: float  # the largest singular value that was taken for zero

    def rank_at(self, cut: float) -> int: ...

    def coordinates(self, coefficients: Floats) -> Floats:
        """Those on Z of the fit X b."""

    def correlations(self, correlations: Floats) -> Floats:
        """c K."""

    def coefficients(self, coordinates: Floats) -> Floats:
        """Coefficients on X with the fit of these coordinates."""


class FactoredBasis:
    """From the triangular factor of the columns."""

    def __init__(self, factor: Floats, total: float) -> None:
        span = Span(factor / total**0.5)
        self.condition, self.dropped, self.rank_at = span.condition, span.dropped or 0.0, span.rank_at
        self.matrix = np.pad(span.basis, ((0, 0), (0, factor.shape[1] - span.rank)))
        self._inverse = span.factor.T @ (span.factor @ self.matrix)

    def coordinates(self, coefficients: Floats) -> Floats:
        return coefficients @ self._inverse

    def correlations(self, correlations: Floats) -> Floats:
        return correlations @ self.matrix

    def coefficients(self, coordinates: Floats) -> Floats:
        return coordinates @ self.matrix.T


class IndicatorBasis:
    """For the indicators of a factor's levels, which have these `shares` of the weight.

    Scaled by sqrt(shares), their Gram matrix over W is I - u u', with u = sqrt(shares). A reflection turns u
    into one axis, along which the variance is the share of the rows that have no level.
    """

    condition, dropped = 1.0, 0.0

    def __init__(self, shares: Floats, uncovered: float) -> None:
        self._roots = np.sqrt(shares)
        axis = int(np.argmax(shares))
        self._normal = self._roots / np.linalg.norm(self._roots)
        self._normal[axis] += 1
        self._normal /= np.linalg.norm(self._normal)
        self._deviations = np.sign(shares)
        self._deviations[axis] = uncovered**0.5

    def rank_at(self, cut: float) -> int:
        return int(np.count_nonzero(self._deviations))

    def _reflected(self, table: Floats) -> Floats:
        return table - 2 * np.multiply.outer(table @ self._normal, self._normal)

    def coordinates(self, coefficients: Floats) -> Floats:
        return self._reflected(coefficients * self._roots) * self._deviations

    def correlations(self, correlations: Floats) -> Floats:
        return _over(self._reflected(_over(correlations, self._roots)), self._deviations)

    def coefficients(self, coordinates: Floats) -> Floats:
        return _over(self._reflected(_over(coordinates, self._deviations)), self._roots)


def _over(table: Floats, divisors: Floats) -> Floats:
    return table / np.where(divisors > 0, divisors, np.inf)
