"""The multinomial loss, log(sum_k exp(f_k)) - f_y, with an output for each label.

Tables have a row for each label. Adding one number to all the outputs of a data row changes nothing, so each
is taken less its largest.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, Mask
from sparsefit.checker.accurate import added
from sparsefit.checker.entries import dense_columns, fit_magnitudes
from sparsefit.checker.losses.base import AccurateFit, Bowl, Loss, OverFits
from sparsefit.checker.losses.softmax_sums import SoftmaxResiduals, SoftmaxSum
from sparsefit.checker.residuals import Residuals
from sparsefit.checker.rounding import growth
from sparsefit.checker.span import Span
from sparsefit.design.memory import CHECKED_CURVED_ROW_BYTES
from sparsefit.records import cached_property

if TYPE_CHECKING:
    from sparsefit.checker.columns import Columns
    from sparsefit.checker.statement import Statement

_STRIP_CELLS = 1 << 20
# Below this a float has lost digits, so a probability's error is absolute.
_LEAST_NORMAL = float(np.finfo(np.float64).tiny)


class _Rows:
    """Each row's figures before weights, formed so that nothing cancels. Fits may be stacked."""

    def __init__(self, labels: Floats, fit: Floats) -> None:
        outputs = np.arange(fit.shape[-2])[:, None]
        self.is_seen: Mask = outputs == labels
        self.is_top: Mask = outputs == fit.argmax(axis=-2, keepdims=True)
        self.margins = fit - fit.max(axis=-2, keepdims=True)
        self._exponentials = np.exp(self.margins)
        self._rest = _summed(self._exponentials, ~self.is_top)

    @property
    def values(self) -> Floats:
        return (np.log1p(self._rest) - _summed(self.margins, self.is_seen))[..., 0, :]

    @cached_property
    def probabilities(self) -> Floats:
        return self._exponentials / (1 + self._rest)

    @cached_property
    def complements(self) -> Floats:
        """1 - p. Only the top probability can be over 1/2."""
        return np.where(self.is_top, self._rest / (1 + self._rest), 1 - self.probabilities)

    @property
    def residuals(self) -> Floats:
        return np.where(self.is_seen, self.complements, -self.probabilities)


def _summed(table: Floats, where: Mask) -> Floats:
    """Over the labels."""
    total: Floats = np.where(where, table, 0.0).sum(axis=-2, keepdims=True)
    return total


def _stacked(upper: Floats, lower: Floats) -> Any:
    return np.linalg.qr(np.vstack([upper, lower]), mode="r")


def _block_factor(
    outputs: Indices,
    features: Indices,
    means: Floats,
    block: Any,
    weights: Floats,
    probabilities: Floats,
    complements: Floats,
) -> Any:
    """A row's Hessian is sum_k p_k (e_k - p)(e_k - p)', so each label gives its root one row.

    The outputs that have no feature come first, and stand for intercepts.
    """
    ones = np.ones((len(weights), len(outputs) - len(features)))
    table = np.column_stack([ones, dense_columns(block, features) - means])

    def root(label: int) -> Floats:
        deviations = np.where(outputs == label, complements[outputs].T, -probabilities[outputs].T)
        return np.sqrt(weights * probabilities[label])[:, None] * deviations * table

    return reduce(_stacked, map(root, range(len(probabilities))), np.zeros((0, len(outputs))))


class _Terms(SoftmaxSum):
    """`fit` is 0 on the rows with no weight."""

    def __init__(self, labels: Floats, fit: Floats, weights: Floats, has_intercepts: bool) -> None:
        self.rows = rows = _Rows(labels, fit)
        self._labels = labels
        self._weights = weights
        self._has_intercepts = has_intercepts
        # A probability, or its complement, is a ratio of two sums of exponentials.
        own_rounding = 2 * growth(len(fit))
        self.rounding = own_rounding + growth(fit.size)
        self.value = float(weights @ rows.values)
        self.value_error = self.rounding * self.value + _LEAST_NORMAL * weights.sum()
        self.odds = float(np.sum(weights * rows.complements / rows.probabilities, where=rows.is_seen))
        self.odds_error = (self.rounding + own_rounding) * self.odds + _LEAST_NORMAL * weights.sum()
        self.residuals = weights * rows.residuals
        self.parts = np.abs(self.residuals)
        self.residual_errors = own_rounding * self.parts + _LEAST_NORMAL * weights
        # The sizes in a row of H sum to this, which so bounds H (Gershgorin).
        self.diagonal = 2 * weights * rows.probabilities * rows.complements
        if has_intercepts and self.is_finite:
            self.intercepts = Span(self._intercept_factor())

    def _intercept_factor(self) -> Floats:
        """H is also the sum, over the pairs of labels, of p_k*p_l times the square of their difference."""
        probabilities = self.rows.probabilities
        first, second = np.triu_indices(len(probabilities), 1)
        products = (self._weights * probabilities) @ probabilities.T
        identity = np.eye(len(probabilities))
        factor: Floats = np.sqrt(products[first, second])[:, None] * (identity[first] - identity[second])
        return factor

    def _centred(self, steps: Floats) -> Floats:
        """s - p's, taken about the top label so that it keeps its digits where that is almost certain."""
        steps = np.where(self._weights > 0, steps - _summed(steps, self.rows.is_top), 0.0)
        centred: Floats = steps - np.sum(self.rows.probabilities * steps, axis=0)
        return centred

    def bent(self, steps: Floats) -> Floats:
        return self._weights * self.rows.probabilities * self._centred(steps)

    def deviation(self, steps: Floats) -> float:
        return float(np.linalg.norm(np.sqrt(self._weights * self.rows.probabilities) * self._centred(steps)))

    def spread(self, steps: Floats) -> float:
        return float(np.ptp(steps, axis=0)[self._weights > 0].max())

    def factor(self, columns: Columns, index: Indices) -> Floats:
        outputs, features = np.divmod(index, columns.design.shape[1])
        # One intercept is redundant. Leaving out the most curved keeps the others furthest from dependent.
        constants = np.argsort(self.diagonal.sum(axis=1))[:-1] if self._has_intercepts else outputs[:0]
        outputs = np.append(constants, outputs)
        columns.require_factors([outputs])
        factor = columns.design.narrowed(features).reduce(
            partial(_block_factor, outputs, features, columns.means[index]),
            _stacked,
            self._weights,
            self.rows.probabilities,
            self.rows.complements,
            height=max(_STRIP_CELLS // len(outputs), len(outputs)),
        )
        factor = np.vstack([factor, np.zeros((len(constants) + 1, len(outputs)))])
        return factor[len(constants) :, len(constants) :] * (columns.lengths[index] > 0)

    def without_flat_part(self, measure: Callable[[Indices], Floats], width: int, index: Indices) -> Floats:
        """A feature's correlations sum to 0 over the outputs."""
        outputs, features = np.divmod(index, width)
        copies = np.add.outer(width * np.arange(len(self.diagonal)), features)
        table = measure(copies.ravel()).reshape(copies.shape)
        correlations: Floats = (table - table.mean(axis=0))[outputs, np.arange(len(index))]
        return correlations

    def even(self) -> _Terms:
        return _Terms(self._labels, np.zeros_like(self.diagonal), self._weights, self._has_intercepts)


def _strip_deviances(fits: Floats, labels: Floats, shares: Floats) -> Floats:
    return 2 * _Rows(labels, fits).values @ shares


class Multinomial(Loss):
    has_labels = True
    is_strictly_convex = False
    sees_only_contrasts = True
    # A variance is at most a quarter of the range squared, and that is at most twice the length squared.
    curvature_bound = 0.5
    row_bytes = CHECKED_CURVED_ROW_BYTES

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement)
        self._count = statement.output_count

    def _null_intercepts(self, labels: Floats) -> Floats:
        """The best, when every coefficient is 0."""
        if not self.options["intercept"]:
            return np.zeros(self._count)
        totals = np.bincount(labels.astype(np.int64), self.weights, self._count)
        return np.log(totals / totals.max())

    def residuals(
        self,
        given: Columns,
        columns: Columns,
        responses: Floats,
        coefficients: Floats,
        intercepts: Floats | None,
        fit: AccurateFit | None,
    ) -> Residuals:
        [labels], [b] = responses, coefficients
        table, means = self.by_output(b), self.by_output(columns.means)
        assert intercepts is not None or not (columns.centre and b.any())
        constants = self._null_intercepts(labels) if intercepts is None else intercepts[0]
        parts = fit or (columns.times(b), np.vecdot(table, means)[:, None])
        # What the outputs share may be far larger than their differences, so it goes before they are rounded.
        shared = added(constants[:, None], *parts).max(axis=0)
        fitted = np.where(self.weights > 0, added(constants[:, None], *parts, -shared), 0.0)
        terms = _Terms(labels, fitted, self.weights, columns.centre)
        # A mean is taken from its column's entries, and then added to the intercept.
        constant_sizes = np.abs(constants) + 2 * np.vecdot(np.abs(table), np.abs(means))
        magnitudes = fit_magnitudes(columns.design, table) + constant_sizes[:, None]
        counts = np.count_nonzero(table, axis=1, keepdims=True)
        shares = growth(counts) * (1 if fit is None else 4 * EPSILON * counts)
        # The fit is rounded once as it is summed, and once more as its largest is taken from it.
        rounded = np.abs(fitted) - terms.rows.margins
        errors = shares * magnitudes + EPSILON * rounded
        energy = self.null_energy(labels, columns.centre)
        return SoftmaxResiduals(terms, columns, 1 + magnitudes + rounded, errors, energy, fit is not None)

    def null_energy(self, response: Floats, centre: bool) -> float:
        return float(self.weights.sum())

    def falls_along(self, response: Floats, changes: Floats, ties: Floats) -> bool:
        """No label may gain on a row's own, and some must lose."""
        rows = np.flatnonzero(self.weights)
        own = response[rows].astype(np.int64), rows
        leads, limits = changes[own] - changes[:, rows], ties[own] + ties[:, rows]
        return bool((leads >= -limits).all() and (leads > limits).any())

    def deviances(self, response: Floats, over_fits: OverFits, held_out: Floats) -> Floats:
        deviances: Floats = over_fits(_strip_deviances, np.add, response, held_out / held_out.sum())
        return deviances

    def deviance_change(self, response: Floats, fit: Floats, held_out: Floats, distance: float) -> float:
        """A change d of the fit changes a row's loss by at most |r|*|d| + curvature_bound*|d|^2/2."""
        used = held_out > 0
        slope = np.linalg.norm(np.sqrt(held_out[used]) * _Rows(response[used], fit[:, used]).residuals)
        return float(distance * (2 * slope + self.curvature_bound * distance) / held_out.sum())

    def bowl(self, response: Floats, fit: Floats) -> Bowl:
        """For a change less its mean over the labels, which is all that the loss sees of it.

        Its variance under p is at least its squared length times the least p. A length of sqrt(1/2) spans at
        most 1, and so changes no probability by more than a factor of e.
        """
        least = _Rows(response, fit).probabilities.min(axis=0)
        return Bowl(np.where(self.weights > 0, self.weights * least / np.e, 0.0), 0.5**0.5)

    def response_magnitudes(self, response: Floats) -> Floats:
        return np.ones((self._count, len(response)))
