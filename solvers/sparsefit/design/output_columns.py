"""A few columns of the view with several outputs. Each feature is copied once for all of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, aligned_table
from sparsefit.design.packed import Packed
from sparsefit.design.span import Span
from sparsefit.design.sparse_columns import SparseColumns
from sparsefit.kernels import compiled
from sparsefit.losses.curvature import SoftmaxCurvature
from sparsefit.records import cached_property, record


@record
class Places:
    """Column c is the feature `features[slots[c]]`, in the output `outputs[c]` of `count`."""

    features: Indices
    slots: Indices
    outputs: Indices
    count: int

    def by_output(self, values: Floats) -> Floats:
        """Rows of coefficients, as a table on the features with a row for each point and output."""
        table = np.zeros((len(values), self.count, len(self.features)))
        table[:, self.outputs, self.slots] = values
        return table.reshape(len(values) * self.count, -1)

    def by_column(self, table: Floats) -> Floats:
        """The reverse. The table may have more columns than there are features."""
        return table.reshape(-1, self.count * table.shape[1]).take(
            self.outputs * table.shape[1] + self.slots, axis=1
        )

    def _stacked(self, table: Floats) -> Floats:
        """I (x) table, on these columns."""
        is_own = self.outputs == np.arange(self.count)[:, None, None]
        return (table[:, self.slots] * is_own).reshape(-1, len(self.slots))

    def span(self, of_features: Span) -> Span:
        """That of these columns, which must be every output of their features."""
        return Span(
            self._stacked(of_features.factor), self._stacked(of_features.basis.T).T, of_features.dropped
        )

    def expanded(self, gram: Floats) -> Floats:
        """These columns' Gram matrix, from the features'."""
        return gram[np.ix_(self.slots, self.slots)] * (self.outputs == self.outputs[:, None])

    def quadratic(self, base: Any) -> Any:
        return compiled.Stacked(base, self.slots, self.outputs, self.count)


@record
class OutputColumns:
    columns: Packed  # the features'
    places: Places
    is_dense = False

    def multiply(self, values: Floats) -> Floats:
        return self.columns.multiply(self.places.by_output(values)).reshape(len(values), -1)

    def correlate(self, vectors: Floats) -> Floats:
        return self.places.by_column(
            self.columns.correlate(vectors.reshape(len(vectors) * self.places.count, -1))
        )

    def correlate_function(self, points: Floats, function: Callable[[Floats, slice], Floats]) -> Floats:
        """As for one output, with a column of ones for each. The function gets points x outputs x rows."""
        count = self.places.count

        def on_outputs(fitted: Floats, rows: slice) -> Floats:
            return function(fitted.reshape(len(points), count, -1), rows).reshape(fitted.shape)

        table = np.column_stack([self.places.by_output(points[:, :-count]), points[:, -count:].ravel()])
        sums = self.columns.correlate_function(table, on_outputs)
        return np.hstack([self.places.by_column(sums), sums[:, -1].reshape(-1, count)])


@record
class SoftmaxColumns:
    """The Hessian of a softmax on some columns. The features' `columns` carry the root row weights.

    `couplings` are Z'H times each output's constant. They are solved for if there is a `basis` for them.
    """

    columns: Packed
    places: Places
    curvature: SoftmaxCurvature
    couplings: Floats
    basis: Floats | None

    @cached_property
    def _tables(self) -> tuple[Floats, Any, Floats]:
        given = self.curvature.probabilities
        shares, rounded = aligned_table(*given.shape), aligned_table(len(given), given.shape[1], np.float32)
        shares[:] = rounded[:] = given
        if self.basis is None:
            return shares, rounded, np.zeros(self.couplings.T.shape)
        couplings = self.couplings.T
        if isinstance(self.columns, SparseColumns):  # The kernel does not centre them.
            means = self.columns.means[self.places.slots]
            couplings = couplings + means[:, None] * self.curvature.constant_gram()[self.places.outputs]
        return shares, rounded, np.ascontiguousarray(couplings @ self.basis)

    def quadratic(self) -> Any:
        return compiled.Softmax(
            self.columns.quadratic(), self.places.slots, self.places.outputs, *self._tables
        )
