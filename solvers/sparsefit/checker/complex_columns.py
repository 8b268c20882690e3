"""The columns of a complex matrix X = R + iI, from the real matrix that has R and I side by side.

A response is two outputs, its real and its imaginary part. Coefficients u + iv fit R u - I v and I u + R v,
and residuals r + is have the correlations R'r + I's and R's - I'r.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.accurate import added
from sparsefit.checker.columns import Columns
from sparsefit.checker.outputs import OutputColumns
from sparsefit.checker.product_columns import feature_columns
from sparsefit.checker.rounding import varies
from sparsefit.checker.statement import Statement

# Each output of a fit sums over both parts: twice the terms, whose magnitudes add up to sqrt(2) times as
# much. The model of rounding grows with the root of the terms.
_REACH = 2.0


def _moduli(values: Floats) -> Floats:
    return np.hypot(values[::2], values[1::2])


def on_parts(table: Floats) -> Floats:
    """From coefficients, as outputs x features, to the coefficients on the parts that give each output."""
    real, imaginary = table[..., ::2, :], table[..., 1::2, :]
    spread = np.empty((*table.shape[:-1], 2 * table.shape[-1]))
    spread[..., ::2, ::2] = spread[..., 1::2, 1::2] = real
    spread[..., ::2, 1::2], spread[..., 1::2, ::2] = -imaginary, imaginary
    return spread


def off_parts(table: Floats) -> Floats:
    """Its transpose: from each output's correlations with the parts, to those with the features."""
    joined = np.empty((*table.shape[:-1], table.shape[-1] // 2))
    joined[..., ::2, :] = table[..., ::2, ::2] + table[..., 1::2, 1::2]
    joined[..., 1::2, :] = table[..., 1::2, ::2] - table[..., ::2, 1::2]
    return joined


class AtomColumns(Columns):
    """The figures of the complex columns, whose `means` are moduli. Products are those of the `parts`."""

    def __init__(self, statement: Statement) -> None:
        self.design = statement.design
        self.parts = parts = feature_columns(replace(statement, design=statement.design.parts))
        self.weights, self.total, self.centre = parts.weights, parts.total, parts.centre
        self.means, self.lengths = _moduli(parts.means), _moduli(parts.lengths)
        self.reaches = _REACH * _moduli(parts.reaches)
        self.scales, self.varies = np.ones(len(self.means)), self.lengths > 0
        if parts.deviations is not None:
            deviations = _moduli(parts.deviations)
            centres = np.abs(parts.centres).reshape(-1, 2).max(axis=1)
            self.varies = varies(deviations, centres)
            if statement.options["standardize"]:
                self.scales = np.where(self.varies, deviations, 1.0)

    @property
    def feature_means(self) -> Any:
        return self.parts.means[::2] + 1j * self.parts.means[1::2]


class ComplexColumns(OutputColumns):
    single: AtomColumns

    def _on_parts(self, coefficients: Floats) -> Floats:
        return on_parts(self._statement.by_output(coefficients))

    def mean_fit(self, coefficients: Floats) -> Floats:
        return self._on_parts(coefficients) @ self.single.parts.means

    def mean_fit_size(self, coefficients: Floats) -> Floats:
        return 2**0.5 * np.abs(self._on_parts(coefficients)) @ np.abs(self.single.parts.means)

    def residual_products(self, coefficients: Floats, responses: Floats) -> tuple[Floats, Floats]:
        energies, correlations = self.single.parts.residual_products(self._on_parts(coefficients), responses)
        return energies.sum(axis=1), off_parts(correlations).reshape(coefficients.shape)

    def times(self, coefficients: Floats) -> Floats:
        return self.single.parts.times(self._on_parts(coefficients))

    def against(self, vector: Floats) -> Floats:
        return off_parts(self.single.parts.against(vector)).ravel()

    def accurate_fit(self, coefficients: Floats) -> tuple[Floats, Floats]:
        heads, tails = zip(*map(self.single.parts.accurate_fit, self._on_parts(coefficients)), strict=True)
        return np.array(heads), np.array(tails)

    def accurate_correlations(self, index: Indices, vector: Floats, means: Floats) -> Floats:
        """The two sums of a correlation may cancel, so they are added before either is rounded."""
        parts = self.single.parts
        outputs, features = np.divmod(index, self.design.shape[1])
        correlations = np.empty(len(index))
        for output in np.unique(outputs):
            own, is_imaginary = features[outputs == output], output % 2
            terms = parts.correlation_terms(2 * own, vector[output])
            other = vector[output - 1] * -1.0 if is_imaginary else vector[output + 1]
            correlations[outputs == output] = added(*terms, *parts.correlation_terms(2 * own + 1, other))
        return correlations

    def _factor(self, index: Indices, weights: Floats) -> Floats:
        """Columns of different responses are orthogonal."""
        outputs, features = np.divmod(index, self.design.shape[1])
        distinct, places = np.unique(features, return_inverse=True)
        self.require_factors([index])
        [shared] = self.single.parts.factors([np.add.outer(2 * distinct, [0, 1]).ravel()], weights)
        real, imaginary = shared[:, 2 * places], shared[:, 2 * places + 1]
        paired = np.where(outputs % 2, np.vstack([-imaginary, real]), np.vstack([real, imaginary]))
        return np.vstack([paired * (outputs // 2 == response) for response in np.unique(outputs // 2)])
