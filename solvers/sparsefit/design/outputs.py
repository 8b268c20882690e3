"""Several outputs on one matrix: the view I (x) Z, which is never formed.

Its rows are those of one output after another. Its columns are ordered so that the penalty's groups are
contiguous, and coefficients are written out one output after another.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.accurate import accurate_product
from sparsefit.design.output_columns import OutputColumns, Places
from sparsefit.design.softmax_gram import softmax_factor, softmax_gram
from sparsefit.design.span import Span
from sparsefit.design.standardized import Standardized
from sparsefit.design.view import View
from sparsefit.losses.curvature import Curvature, SoftmaxCurvature


class Outputs(View):
    """Column c is the column `features[c]` of `single`, in the output `outputs[c]`."""

    def __init__(self, single: Standardized, features: Indices, outputs: Indices, count: int) -> None:
        self._single, self._features, self._outputs, self._count = single, features, outputs, count
        self.raw, self.summary, self.pass_cost = single.raw, single.summary, count * single.pass_cost
        self.shape = count * single.shape[0], count * single.shape[1]
        self.weights = None if single.weights is None else np.tile(single.weights, count)
        self.total_weight, self.held_bytes = single.total_weight, single.held_bytes
        self.intercept_shape = (count,)
        excluded = single.layout.excluded
        self.layout = replace(single.layout, excluded=None if excluded is None else excluded[features])
        # Where each column is in a table of one output after another.
        self._stacked = outputs * single.shape[1] + features

    @property
    def single(self) -> Standardized:
        return self._single

    def places(self, index: Indices, features: Indices | None = None) -> Places:
        """Where these columns are among `features`, which are by default just those that they need."""
        own = self._features[index]
        features = np.unique(own) if features is None else features
        slots = np.empty(self.single.shape[1], np.int64)
        slots[features] = np.arange(len(features))
        return Places(features, slots[own], self._outputs[index], self._count)

    def source(self, index: Indices) -> Indices:
        return self._outputs[index] * self.single.shape[1] + self.single.source(self._features[index])

    def to_input_units(self, index: Indices, values: Floats) -> Floats:
        return self.single.to_input_units(self._features[index], values)

    def from_input_units(self, coefficients: Floats) -> Floats:
        return self.single.from_input_units(coefficients.reshape(self._count, -1)).ravel()[self._stacked]

    def offsets(self, index: Indices, values: Floats) -> tuple[Floats, Floats]:
        places = self.places(index)
        offsets, sizes = self.single.offsets(places.features, places.by_output(values))
        return offsets.reshape(-1, self._count), sizes.reshape(-1, self._count)

    def constants(self, intercepts: Floats) -> Floats:
        return intercepts.repeat(self.single.shape[0], axis=-1)

    def written_fit(self, index: Indices, values: Floats) -> tuple[Floats, Floats]:
        places = self.places(index)
        table = places.by_output(self.to_input_units(index, values))
        fit, error = accurate_product(self.raw, self.single.source(places.features), table)
        return fit.ravel(), error.ravel()

    def multiply(self, index: Indices, values: Floats) -> Floats:
        places = self.places(index)
        return self.single.multiply(places.features, places.by_output(values)).reshape(len(values), -1)

    def _joined(self, correlations: Floats) -> Floats:
        return correlations.reshape(-1, self.shape[1]).take(self._stacked, axis=1)

    def correlate(self, vectors: Floats) -> Floats:
        return self._joined(self.single.correlate(vectors.reshape(-1, self.single.shape[0])))

    def fresh_products(
        self, index: Indices, values: Floats, responses: Floats, packed: Any = None
    ) -> tuple[Floats, Floats]:
        places, columns = (self.places(index), None) if packed is None else (packed.places, packed.columns)
        responses = responses.reshape(-1, self.single.shape[0])
        table = places.by_output(values)
        energies, correlations = self.single.fresh_products(places.features, table, responses, columns)
        return energies.reshape(-1, self._count).sum(axis=1), self._joined(correlations)

    def summarized_products(self, index: Indices, values: Floats) -> tuple[Floats, Floats, Floats]:
        places = self.places(index)
        energies, correlations, scales = self.single.summarized_products(
            places.features, places.by_output(values)
        )
        scales = np.hypot.reduce(scales.reshape(-1, self._count), axis=1)
        return energies.reshape(-1, self._count).sum(axis=1), self._joined(correlations), scales

    @property
    def correlation_sizes(self) -> Floats:
        return self.single.correlation_sizes[self._features]

    def columns(self, index: Indices) -> Any:
        places = self.places(index)
        return OutputColumns(self.single.columns(places.features), places)

    @property
    def norms(self) -> Floats:
        return self.single.norms[self._features]

    @property
    def exact_norms(self) -> Floats:
        return self.single.exact_norms[self._features]

    def gram(self, index: Indices, weights: Floats | None = None, beside: float = 0) -> Floats:
        places = self.places(index)
        return places.expanded(self.single.gram(places.features, weights, beside))

    def span(self, index: Indices, curvature: Curvature | None = None) -> Span:
        """Under the rows' own weights, `index` must have every output of its features."""
        places = self.places(index)
        if curvature is None:
            return places.span(self.single.span(places.features))
        assert isinstance(curvature, SoftmaxCurvature)
        # The loss is flat along equal coefficients, so all the outputs of a feature are never independent.
        if np.bincount(places.slots).max() < self._count:
            found = Span.of_gram(softmax_gram(self.single, places, curvature))
            if found is not None:
                return found
        return Span.of_factor(softmax_factor(self.single, places, curvature))
