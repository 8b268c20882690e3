"""Products with Z that come from the summary, and so take no pass."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.bad_entries import refuse_entries
from sparsefit.design.layout import Layout
from sparsefit.design.operator import Operator
from sparsefit.design.statistics import Summary
from sparsefit.design.transform import Transform
from sparsefit.records import cached_property


class Summarized:
    """The summary is of [A Y], for the matrix `raw` and the responses. `View` says what each product is."""

    def __init__(self, raw: Operator, summary: Summary, layout: Layout, transform: Transform) -> None:
        if not np.isfinite(summary.scatter).all():
            refuse_entries(raw)
        self._width, self._layout, self._transform = raw.shape[1], layout, transform
        # The Gram matrix, centred only if Z is, and the lengths that scale its rounding.
        self._products, squares = summary.scatter, summary.sizes
        if not layout.centre and summary.means.any():
            self._products = summary.scatter + summary.weight * np.outer(summary.means, summary.means)
            squares = squares + summary.weight * summary.means**2
        self._sizes = np.sqrt(squares)

    def gram(self, index: Indices) -> Floats:
        source = self._layout.source(index)
        return self._transform.on_both_sides(self._products[np.ix_(source, source)], index)

    @cached_property
    def correlation_sizes(self) -> Floats:
        matrix = self._transform.block()
        magnitudes = Transform(None if matrix is None else abs(matrix))
        return magnitudes.apply(self._layout.ordered(self._sizes[: self._width]))

    def products(self, index: Indices, values: Floats) -> tuple[Floats, Floats, Floats]:
        width, size, points = self._width, len(self._products), np.arange(len(values))
        whole = np.zeros((len(values), size))
        whole[:, self._layout.source(index)] = -self._transform.apply(values, index, transpose=True)
        whole[points, width + points % (size - width)] = 1.0
        products = whole @ self._products
        correlations = np.ascontiguousarray(self._transform.apply(self._layout.ordered(products[:, :width])))
        return np.maximum(np.vecdot(products, whole), 0.0), correlations, np.abs(whole) @ self._sizes
