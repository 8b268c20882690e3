"""The residuals of a sum over rows that is not quadratic, with each row's rounding bounded on its own.

The dual point is theta = r - h*s, where s is a Newton step. docs/rounding.md derives the bounds.
"""

from __future__ import annotations

import sys
from abc import abstractmethod
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask
from sparsefit.checker.accurate import added
from sparsefit.checker.curvature import Diagonal
from sparsefit.checker.entries import fit_magnitudes
from sparsefit.checker.losses.base import AccurateFit, Bowl
from sparsefit.checker.losses.rows import RowLoss, Rows
from sparsefit.checker.residuals import LossTerm, Move, Residuals
from sparsefit.checker.rounding import growth
from sparsefit.design.memory import CHECKED_CURVED_ROW_BYTES
from sparsefit.records import cached_property

if TYPE_CHECKING:
    from sparsefit.checker.columns import Columns

# The relative error of a row's own arithmetic: a logarithm, an exponential, a product and a difference.
_ROW_ROUNDING = 4 * EPSILON
# A row whose residual is this many times its curvature is so near the edge of the conjugate's domain that
# rounding might cross it. Any ratio far from both 1 and 1/eps would do.
_NEAR_THE_EDGE = 2.0**26


class NewtonRows(Rows):
    @property
    @abstractmethod
    def curvatures(self) -> Floats:
        """h, which weights a Newton step."""

    @abstractmethod
    def gap_terms(self, lost: Floats | float, steps: Floats) -> Floats:
        """At least loss(f) + conjugate(-theta) + theta*f, for theta = (1 - lost)*(r - h*steps)."""

    @property
    def residual_limit(self) -> float:
        """What the size of theta must stay within."""
        return np.inf

    def sharpened(self) -> NewtonRows | None:
        """The same with h near the true second derivative, if it is not that already."""
        return None

    @property
    def gap_rounding(self) -> Floats | float:
        """The error of `gap_terms`, if their parts cancel."""
        return 0.0


class SelfConcordantRows(NewtonRows):
    """The third derivative is at most the second in size, which so changes by at most exp(distance)."""

    @cached_property
    def fit(self) -> Floats:
        return added(*self.terms)

    def curvatures_within(self, distances: Floats | float) -> Floats:
        return self.curvatures * np.exp(distances)

    def bowl(self) -> Bowl:
        return Bowl(self.curvatures / np.e, 1.0)


def _midway(low: float, high: float) -> float:
    """With as many floats on either side, so that 64 bisections close any interval."""
    ranks = [int(np.sign(end)) * int(np.float64(abs(end)).view(np.int64)) for end in (low, high)]
    rank = sum(ranks) // 2
    return float(np.copysign(np.int64(abs(rank)).view(np.float64), rank))


def _on(rows: Mask | slice, *terms: Floats | float) -> list[Floats | float]:
    return [term[rows] if isinstance(term, np.ndarray) else term for term in terms]


class NewtonLoss(RowLoss[NewtonRows]):
    row_bytes = CHECKED_CURVED_ROW_BYTES

    def response_size(self, response: Floats) -> float:
        """About the length that the residual would have if the fit were right to no digit."""
        return float(np.sqrt(self.null_energy(response, self.options["intercept"])))

    def best_constant(self, response: Floats, *fit: Floats | float) -> float:
        """The intercept at which the residuals sum to 0: Newton's method, with bisection where it is slow."""
        used = self.weights > 0
        weights = self.weights[used]
        response = response[used]
        terms = _on(used, *fit, self.offset)
        low, high = -sys.float_info.max, sys.float_info.max
        constant, least = 0.0, np.inf
        while low < constant < high:
            rows = self.at(response, constant, *terms)
            total = float(weights @ rows.residuals)
            noise = EPSILON * weights @ (np.abs(rows.residuals) + rows.curvatures * rows.magnitudes)
            stepped = float(constant + total / (weights @ rows.curvatures))
            if abs(total) <= noise < np.inf or stepped == constant:
                break
            low, high = (constant, high) if total > 0 else (low, constant)
            is_fast = abs(total) < least / 2 and low < stepped < high
            constant = stepped if is_fast else _midway(low, high)
            least = min(least, abs(total))
        return constant

    def residuals(
        self,
        given: Columns,
        columns: Columns,
        responses: Floats,
        coefficients: Floats,
        intercepts: Floats | None,
        fit: AccurateFit | None,
    ) -> Residuals:
        [response], [b] = responses, coefficients
        terms = fit or (columns.times(b), float(b @ columns.means))
        if intercepts is not None:
            intercept = float(intercepts[0])
        else:
            intercept = self.best_constant(response, *terms) if columns.centre else 0.0
        # A mean is taken from its column's entries, and then added to the intercept.
        constants = abs(intercept) + 2 * np.abs(b) @ np.abs(given.means)
        magnitudes = fit_magnitudes(given.design, b) + np.abs(self.offset) + constants
        count = np.count_nonzero(b)
        share = growth(count) * (1 if fit is None else 4 * EPSILON * count)
        return _Residuals(self, columns, response, intercept, terms, magnitudes, share, fit is not None)


class _Residuals(Residuals):
    """For one point, whose fit errs by at most `share` of the `magnitudes` of its terms.

    Vectors leave out the rows with no weight, whose loss may overflow.
    """

    curvature: Diagonal

    def __init__(
        self,
        loss: NewtonLoss,
        columns: Columns,
        response: Floats,
        intercept: float,
        terms: tuple[Floats | float, ...],
        magnitudes: Floats,
        share: float,
        is_accurate: bool,
    ) -> None:
        used = slice(None) if columns.weights.all() else columns.weights > 0
        weights = columns.weights[used]
        rows = loss.at(response[used], intercept, *_on(used, *terms, loss.offset))
        self._columns = columns
        self._used = used
        self._weights = weights
        self._magnitudes = magnitudes[used] + rows.magnitudes
        self._fit_errors = share * magnitudes[used] + _ROW_ROUNDING * rows.magnitudes
        steepest = rows.curvatures_within(self._fit_errors)

        self.loss = np.array([weights @ rows.values])
        self.length = np.array([self._length(rows.residuals)])
        self.energy = self.length**2
        self.stiffness = float(np.sqrt(steepest.max()))
        self.imbalance = float(weights @ rows.residuals) if columns.centre else 0.0
        self.is_accurate = is_accurate
        self.null_energy = np.array([loss.null_energy(response, columns.centre)])
        self.response_size = np.array([loss.response_size(response)])
        self.sizes = np.array([self._length(np.sqrt(steepest) * self._magnitudes)])
        self.constant_sizes = self.constant_error = np.zeros(1)
        self.summed_sizes = self.length
        self._step_by(rows)

    def _step_by(self, rows: NewtonRows) -> None:
        self._rows = rows
        self.curvature = Diagonal(self._on_all_rows(self._weights * rows.curvatures))
        self._unmoved = self._move(np.zeros(len(self._weights)))
        self.gradients = self._unmoved.correlations

    def sharpened(self) -> Residuals | None:
        rows = self._rows.sharpened()
        if rows is None:
            return None
        sharpened = copy(self)
        sharpened._step_by(rows)
        return sharpened

    def _length(self, vector: Floats) -> float:
        """Scaled first, as the square of a large count may overflow."""
        largest = np.abs(vector).max()
        if not 0 < largest < np.inf:
            return float(largest)
        return float(largest * np.sqrt(self._weights @ np.square(vector / largest)))

    def _on_all_rows(self, vector: Floats) -> Floats:
        whole = np.zeros(len(self._columns.weights))
        whole[self._used] = vector
        return whole

    def _change(self, slopes: Floats, distances: Floats) -> float:
        """Of a sum that curves as the loss does and has these slopes, if the fit moves by the distances."""
        curvatures = self._rows.curvatures_within(distances)
        return float(self._weights @ (distances * (np.abs(slopes) + curvatures * distances)))

    def loss_error(self) -> Floats:
        summing = growth(len(self._weights)) * self.loss
        return self._change(self._rows.residuals, self._fit_errors) + summing

    def loss_change(self, share: float) -> Floats:
        return np.array([self._change(self._rows.residuals, share * self._magnitudes)])

    def residual_change(self, share: float) -> Floats:
        return super().residual_change(share) + share * self.length

    def scale_change(self, length: Floats) -> Floats:
        if self._rows.residual_limit == np.inf:
            return super().scale_change(length)
        return length / np.sqrt(self._weights.min()) / self._rows.residual_limit

    def moved(self, steps: Floats | None) -> Move:
        return self._unmoved if steps is None else self._move(self._columns.times(steps[0])[self._used])

    def _theta(self, steps: Floats) -> Floats:
        return self._rows.residuals - self._rows.curvatures * steps

    def _move(self, steps: Floats) -> Move:
        rows, weights = self._rows, self._weights
        # The intercept's step is rounded too. One of at most `constant` would make theta sum to 0 exactly.
        constant = 0.0
        if self._columns.centre:
            total = self.curvature.weights.sum()
            steps = steps + (weights @ self._theta(steps) / total if total else 0.0)
            spread = weights @ (np.abs(rows.residuals) + rows.curvatures * np.abs(steps))
            constant = growth(len(weights)) * spread / total if spread else 0.0
        theta = self._theta(steps)
        correlations = self._columns.against(self._on_all_rows(weights * theta))[None]
        length = self._length(theta) + constant / growth(len(weights)) * self._length(rows.curvatures)
        least_scale = max(np.abs(theta).max() / rows.residual_limit, 1.0)
        return Move(
            correlations,
            np.array([length]),
            LossTerm(partial(self._term, steps, constant), least_scale),
            partial(self._term_bound, steps, constant),
            lambda: self._on_all_rows(self._theta(steps)),
        )

    def _term(self, steps: Floats, constant: float, rho: Floats) -> Floats:
        if not np.isfinite(constant):
            return np.array([np.inf])
        return np.array([max(self._weights @ self._rows.gap_terms(1 - 1 / rho[0], steps), 0.0)])

    def _term_bound(self, steps: Floats, constant: float, shift: Floats, stretch: float) -> LossTerm:
        """The term is convex in theta, so each row's is largest at an end of theta's range."""
        rows, weights = self._rows, self._weights
        margins = constant + _ROW_ROUNDING * (rows.magnitudes + np.abs(steps))
        if shift[0]:
            by_curvature = 1 / np.sqrt(weights * rows.curvatures)
            margins += shift[0] * np.fmin(by_curvature, 2 * stretch / np.sqrt(weights.min()))
        if rows.residual_limit < np.inf:
            reach = (
                float(np.max(np.abs(self._theta(steps)) + rows.curvatures * margins)) / rows.residual_limit
            )
        else:
            reach = float(not np.all(np.abs(rows.residuals) < _NEAR_THE_EDGE * rows.curvatures))

        def at(rho: Floats) -> Floats:
            lost = 1 - 1 / rho[0]
            leans = np.copysign(_ROW_ROUNDING, rows.residuals)
            terms = rows.gap_terms(lost + leans, steps + margins)
            terms = np.maximum(terms, rows.gap_terms(lost - leans, steps - margins))
            slopes = (lost + _ROW_ROUNDING) * np.abs(rows.residuals)
            slopes += rows.curvatures * (np.abs(steps) + margins)
            total = (1 + growth(len(weights))) * max(weights @ (terms + rows.gap_rounding), 0.0)
            return np.array([total + self._change(slopes, self._fit_errors)])

        return LossTerm(at, max(reach * (1 + 2 * _ROW_ROUNDING), 1.0))
