"""The columns of a fit with several outputs. Each output has the same ones, so one copy serves them all.

A row of coefficients or of correlations holds one output after another. A fit or a residual is a table with a
row for each output, so that the last axis of any vector is the data's rows.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.columns import Columns
from sparsefit.checker.masked_columns import MaskedColumns
from sparsefit.checker.product_columns import feature_columns
from sparsefit.checker.statement import Statement


class OutputColumns(Columns):
    """The first output's columns have the numbers of the features."""

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self.single = single = feature_columns(statement)
        self.design = single.design
        self.weights = single.weights
        self.total = single.total
        self.centre = single.centre
        features = statement.feature_of
        self.means = single.means[features]
        self.lengths = single.lengths[features]
        self.reaches = single.reaches[features]
        self.scales = single.scales[features]
        self.varies = single.varies[features]

    def residual_products(self, coefficients: Floats, responses: Floats) -> tuple[Floats, Floats]:
        energies, correlations = self.single.residual_products(
            self._statement.by_output(coefficients), responses
        )
        return energies.sum(axis=1), correlations.reshape(coefficients.shape)

    @property
    def of_features(self) -> Columns:
        return self.single

    @property
    def feature_means(self) -> Any:
        return self.single.feature_means

    def mean_fit(self, coefficients: Floats) -> Floats:
        return self.single.mean_fit(self._statement.by_output(coefficients))

    def mean_fit_size(self, coefficients: Floats) -> Floats:
        return self.single.mean_fit_size(self._statement.by_output(coefficients))

    def times(self, coefficients: Floats) -> Floats:
        return self.single.times(self._statement.by_output(coefficients))

    def against(self, vector: Floats) -> Floats:
        return self.single.against(vector).ravel()

    def accurate_fit(self, coefficients: Floats) -> tuple[Floats, Floats]:
        heads, tails = zip(
            *map(self.single.accurate_fit, self._statement.by_output(coefficients)), strict=True
        )
        return np.array(heads), np.array(tails)

    def accurate_correlations(self, index: Indices, vector: Floats, means: Floats) -> Floats:
        outputs, features = np.divmod(index, self.design.shape[1])
        correlations = np.empty(len(index))
        for output in np.unique(outputs):
            own = outputs == output
            correlations[own] = self.single.accurate_correlations(features[own], vector[output], means[own])
        return correlations

    def factors(self, sets: list[Indices], weights: Floats) -> list[Floats]:
        return [self._factor(index, weights) for index in sets]

    def _shared_factor(self, index: Indices, weights: Floats) -> tuple[Floats, Indices]:
        """That of the columns' features, factored once for all outputs; and each column's output."""
        outputs, features = np.divmod(index, self.design.shape[1])
        distinct, places = np.unique(features, return_inverse=True)
        self.require_factors([index])
        [shared] = self.single.factors([distinct], weights)
        return shared[:, places], outputs

    def _factor(self, index: Indices, weights: Floats) -> Floats:
        """Columns of different outputs are orthogonal."""
        shared, outputs = self._shared_factor(index, weights)
        return np.vstack([shared * (outputs == output) for output in np.unique(outputs)])

    def contrast_factor(self, index: Indices, weights: Floats) -> Floats:
        """For the fit less its mean over the outputs, which is all that a softmax sees of it."""
        shared, outputs = self._shared_factor(index, weights)
        count = self._statement.output_count
        return np.vstack([shared * ((outputs == output) - 1 / count) for output in range(count)])


def columns_of(statement: Statement) -> Columns:
    if statement.design.is_complex:
        from sparsefit.checker.complex_columns import ComplexColumns

        return ComplexColumns(statement)
    if statement.row_weights.ndim > 1:
        return MaskedColumns(statement)
    return feature_columns(statement) if statement.outputs is None else OutputColumns(statement)
