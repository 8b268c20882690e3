"""Complex coefficients as real pairs: the view I (x) [[R, -I], [I, R]] of Z = R + iI, which is never formed.

A complex response is two outputs, its real part and then its imaginary part, and so are its coefficients. A
feature's columns are contiguous: the real parts of its coefficients, response by response, and then the
imaginary parts. They are orthogonal and equally long, so the length of their group is a modulus.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask, both_parts, from_pairs, side_by_side, to_pairs
from sparsefit.design.column_moments import ColumnMoments
from sparsefit.design.complex_storage import ComplexDesign, pooled
from sparsefit.design.layout import Layout
from sparsefit.design.moments import Moments
from sparsefit.design.operator import Operator
from sparsefit.design.output_columns import Places
from sparsefit.design.outputs import Outputs
from sparsefit.design.span import Span
from sparsefit.design.standardized import Standardized
from sparsefit.design.statistics import Summary
from sparsefit.losses.curvature import Curvature
from sparsefit.records import cached_property, record


def _signs(slots: Indices) -> Floats:
    """Those of the parts in the real part of a product, R u - I v."""
    return 1.0 - 2.0 * (slots % 2)


def paired_gram(gram: Floats) -> Floats:
    """The Gram matrix of one response's columns, from that of the parts."""
    paired = np.empty(gram.shape)
    paired[::2, ::2] = paired[1::2, 1::2] = gram[::2, ::2] + gram[1::2, 1::2]
    paired[1::2, ::2] = gram[::2, 1::2] - gram[1::2, ::2]
    paired[::2, 1::2] = -paired[1::2, ::2]
    return paired


@record
class ComplexPlaces(Places):
    """`features` are both parts of each column. A coefficient's slot is that of its own part."""

    @property
    def by_response(self) -> Places:
        """The same columns, as copies of those of one response."""
        return Places(self.features, self.slots, self.outputs // 2, self.count // 2)

    def by_output(self, values: Floats) -> Floats:
        table = np.zeros((len(values), self.count, len(self.features)))
        table[:, self.outputs & ~1, self.slots] = values * _signs(self.slots)
        table[:, self.outputs | 1, self.slots ^ 1] = values
        return table.reshape(len(values) * self.count, -1)

    def by_column(self, table: Floats) -> Floats:
        table = table.reshape(-1, self.count, table.shape[1])
        real, imaginary = table[:, self.outputs & ~1, self.slots], table[:, self.outputs | 1, self.slots ^ 1]
        return np.ascontiguousarray(real * _signs(self.slots) + imaginary)

    def expanded(self, gram: Floats) -> Floats:
        return self.by_response.expanded(paired_gram(gram))


class _PartMoments(ColumnMoments):
    """Each part has its own mean. The two of a column share its scale, and halve its squared length."""

    def _for_scaling(self, moments: Moments) -> Moments:
        squares, spreads = (pooled(sums).repeat(2) for sums in (moments.squares, moments.spreads))
        return replace(moments, squares=squares, spreads=spreads)

    def _varying(self, moments: Moments) -> Mask:
        return super()._varying(moments).reshape(-1, 2).all(axis=1).repeat(2)

    def lengths(self, moments: Moments) -> Floats:
        moduli = np.hypot(moments.means[::2], moments.means[1::2]).repeat(2)
        return super().lengths(replace(moments, means=moduli)) / 2**0.5

    @property
    def shown(self) -> Moments:
        own = self.measured
        means: Any = own.means[::2] + 1j * own.means[1::2]
        return Moments(own.weight, means, own.squares[::2], own.spreads[::2])

    def constant_columns(self) -> Indices:
        return super().constant_columns()[::2] // 2


class StandardizedParts(Standardized):
    """The real and imaginary parts of Z's columns, side by side. Spans are over the complex numbers."""

    _moments_kind = _PartMoments

    def __init__(
        self, raw: Operator, weights: Floats | None, layout: Layout, summary: Summary | None
    ) -> None:
        order = None if layout.order is None else both_parts(layout.order)
        excluded = None if layout.excluded is None else layout.excluded.repeat(2)
        super().__init__(raw.parts, weights, replace(layout, order=order, excluded=excluded), summary)
        self._complex = raw if self._shifted is raw.parts else ComplexDesign(self._shifted)

    def _find_span(self, index: Indices, weights: Floats | None) -> Span:
        factor, slots = super()._find_span(index, weights).factor, np.arange(len(index))
        paired = np.vstack([factor * _signs(slots), factor[:, slots ^ 1]])
        return Span.of_gram(paired.T @ paired) or Span.of_factor(paired)

    def _complex_means(self) -> Any:
        return None if self._small_means is None else self._small_means.view(np.complex128)

    def complex_product(self, index: Indices, values: Floats) -> Any:
        """values @ Z[:, index]', for coefficients whose parts alternate as those of `index` do."""
        atoms, means = self.source(index)[::2] // 2, self._complex_means()
        table: Any = np.ascontiguousarray(self._transform.apply(values, index)).view(np.complex128)
        product = self._complex.multiply(atoms, table)
        return product if means is None else product - (table @ means[atoms])[:, None]

    def complex_correlations(self, vectors: Any) -> Floats:
        """vectors @ conj(Z), with the parts alternating."""
        self._products += 1
        products, means = self._complex.correlate(vectors), self._complex_means()
        if means is not None:
            products = products - vectors.sum(axis=1)[:, None] * means.conj()
        return self._transform.apply(self.layout.ordered(side_by_side(products)))


class ComplexOutputs(Outputs):
    """For that many `responses`, which share their support."""

    _single: StandardizedParts

    def __init__(self, single: StandardizedParts, responses: int) -> None:
        parts, owners = np.divmod(np.arange(responses * single.shape[1]), responses)
        super().__init__(single, parts, 2 * owners + parts % 2, 2 * responses)
        self._responses = responses
        self.shape = self.shape[0], len(parts)

    def places(self, index: Indices, features: Indices | None = None) -> ComplexPlaces:
        own = self._features[index]
        if features is None:
            is_used = np.zeros(self.single.shape[1] // 2, bool)
            is_used[own // 2] = True
            features = both_parts(np.flatnonzero(is_used))
        slots = np.empty(self.single.shape[1], np.int64)
        slots[features] = np.arange(len(features))
        return ComplexPlaces(features, slots[own], self._outputs[index], self._count)

    def source(self, index: Indices) -> Indices:
        width = self.single.shape[1] // 2
        return self._outputs[index] * width + self.single.source(self._features[index]) // 2

    def from_input_units(self, coefficients: Floats) -> Floats:
        table = side_by_side(from_pairs(coefficients.reshape(self._count, -1)))
        return self.single.from_input_units(table).T.ravel()

    def multiply(self, index: Indices, values: Floats) -> Floats:
        table = values
        if self._responses > 1 or not np.array_equal(index, both_parts(index[::2] // 2)):
            places = self.places(index).by_response
            index, table = places.features, places.by_output(values)
        return to_pairs(self._single.complex_product(index, table)).reshape(len(values), -1)

    def correlate(self, vectors: Floats) -> Floats:
        products = self._single.complex_correlations(from_pairs(vectors.reshape(-1, self.single.shape[0])))
        by_part = products.reshape(len(vectors), self._responses, -1).swapaxes(1, 2)
        return np.ascontiguousarray(by_part).reshape(len(vectors), -1)

    @cached_property
    def _everywhere(self) -> ComplexPlaces:
        return self.places(np.arange(self.shape[1]))

    def _joined(self, correlations: Floats) -> Floats:
        return self._everywhere.by_column(correlations)

    def fresh_products(
        self, index: Indices, values: Floats, responses: Floats, packed: Any = None
    ) -> tuple[Floats, Floats]:
        if self.raw.memory_limit is not None:  # The parts take both products in one pass over the files.
            return super().fresh_products(index, values, responses, packed)
        fitted = self.multiply(index, values) if packed is None else packed.multiply(values)
        energies, _, correlations = self.products_of(fitted, responses, self.weights)
        return energies, correlations

    @property
    def correlation_sizes(self) -> Floats:
        sizes = self.single.correlation_sizes
        return np.hypot(sizes[::2], sizes[1::2]).repeat(self._count)

    @cached_property
    def norms(self) -> Floats:
        return 2**0.5 * self.single.norms.repeat(self._responses)

    @cached_property
    def exact_norms(self) -> Floats:
        return 2**0.5 * self.single.exact_norms.repeat(self._responses)

    def span(self, index: Indices, curvature: Curvature | None = None) -> Span:
        places = self.places(index).by_response
        return places.span(self.single.span(places.features))
