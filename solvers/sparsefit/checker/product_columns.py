"""The columns of a matrix that has no entries, from its two products alone.

Whatever is proved rests on those: that they are linear, are each other's transposes, and err no more than the
products of a stored matrix would.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.columns import Columns
from sparsefit.checker.statement import Statement

_MARGIN = 4.0  # on a length that is estimated. That leaves one column in 140 short.


class ProductColumns(Columns):
    """The `lengths` are the storage's word. Unless the problem needs them, they are generous estimates, which
    only scale the bounds on rounding."""

    def _measure(self, statement: Statement) -> None:
        standardizes, weights = statement.options["standardize"], self.weights
        measure = self.design.moments if statement.needs_lengths else self.design.rough_moments
        moments = measure(weights, self.centre or standardizes)
        lengths = np.sqrt(moments.squares) * (_MARGIN if moments.is_rough else 1.0)
        self.lengths = np.hypot(lengths, self.total**0.5 * moments.means)
        self.means, self.scales = np.zeros(len(lengths)), np.ones(len(lengths))
        self._set_deviations(moments.means, lengths / self.total**0.5, standardizes)
        # A column far from zero is centred entry by entry, and any other in its products.
        is_far = np.abs(self.means) * self.total**0.5 > 8 * self.lengths
        self._shifted = self.design.shifted(self.means * is_far) if is_far.any() else self.design
        self._small_means = self.means * ~is_far

    def _correlate(self, vectors: Floats) -> Floats:
        rows = vectors.reshape(-1, len(self.weights))
        products = self._shifted.correlate(rows) - np.outer(rows.sum(axis=1), self._small_means)
        return products.reshape(*vectors.shape[:-1], len(self.means))

    def times(self, coefficients: Floats) -> Floats:
        rows = coefficients.reshape(-1, len(self.means))
        index = np.flatnonzero(rows.any(axis=0))
        products = self._shifted.multiply(index, rows[:, index]) - (rows @ self._small_means)[:, None]
        return products.reshape(*coefficients.shape[:-1], len(self.weights))

    def against(self, vector: Floats) -> Floats:
        return np.where(self.lengths > 0, self._correlate(vector), 0.0)

    def residual_products(self, coefficients: Floats, responses: Floats) -> tuple[Floats, Floats]:
        residuals = responses - self.times(coefficients)
        return np.square(residuals) @ self.weights, self.against(residuals * self.weights)


def feature_columns(statement: Statement) -> Columns:
    if statement.design.is_complex:
        from sparsefit.checker.complex_columns import AtomColumns

        return AtomColumns(statement)
    return (Columns if statement.design.has_entries else ProductColumns)(statement)
