"""The loss's side of a recheck: its value, its gradient, and the dual points near its residual."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.records import record
from sparsefit.verify.accurate import added, centred
from sparsefit.verify.columns import Columns
from sparsefit.verify.rounding import growth


@record
class Move:
    """A vector theta, which is the residual less a Newton step, and orthogonal to any intercept."""

    correlations: Floats  # X'W theta
    length: Floats  # of the vectors that those were taken with
    error: Floats | float  # how far rounding has put theta from what `loss_gap` takes it for
    loss_gap: Callable[[Floats], Floats]  # the loss's term of the gap at theta/rho
    vector: Callable[[], Floats]  # theta itself, for one point whose fit is accurate


class Residuals:
    """One row for each point. Lengths are weighted, and so comparable with those of the columns.

    `sizes` is the length that the residual would have if none of its terms cancelled, and `offsets` the same
    for the intercept's terms. `error` and `offset_error` bound what those cost this computation.
    """

    loss: Floats
    energy: Floats
    null_energy: Floats
    gradients: Floats
    curvature: Floats
    smoothness: float  # a bound on the loss's second derivative
    stray: Floats  # the energy that is due to an intercept other than the best
    imbalance = 0.0  # what the intercept's optimality condition misses by, unless `stray` has that
    arithmetic_error: Floats | float = 0.0  # of the loss's term of the gap, if its parts cancel

    def _measure(
        self, columns: Columns, coefficients: Floats, size: Floats, intercepts: Floats, is_accurate: bool
    ) -> None:
        magnitudes, count = np.abs(coefficients), np.count_nonzero(coefficients, axis=1)
        self.sizes = size + magnitudes @ columns.reaches
        self.offsets = columns.total**0.5 * (np.abs(intercepts) + magnitudes @ np.abs(columns.means))
        self.is_accurate = is_accurate
        self.error, self.offset_error = growth(count) * self.sizes, growth(count) * self.offsets
        if is_accurate:
            self.error = 4 * EPSILON * (np.sqrt(self.energy) + count * (self.error + self.offset_error))
            self.offset_error = 0 * self.error

    def energy_error(self, error: Floats, offset_error: Floats) -> Floats:
        """What errors of these lengths in the fit can do to the loss, or to half the energy."""
        return error * np.sqrt(self.energy) + offset_error * np.sqrt(self.stray) + (error + offset_error) ** 2

    def loss_error(self) -> Floats:
        """A bound on this computation's error in the loss."""
        return self.energy_error(self.error, self.offset_error) + growth(len(self.curvature)) * self.loss

    def moved(self, steps: Floats | None) -> Move:
        """`steps` are coefficients on the columns, one row for each point."""
        raise NotImplementedError


class SquaredResiduals(Residuals):
    """Without `intercepts`, the best are assumed. `fit` is A b for one point, as a head and a tail.

    `given` are the columns that the coefficients are on, and `columns` those to correlate with.
    """

    smoothness = 1.0

    def __init__(
        self,
        given: Columns,
        columns: Columns,
        responses: Floats,
        coefficients: Floats,
        intercepts: Floats | None,
        fit: tuple[Floats, Floats] | None,
    ) -> None:
        weights, means = columns.weights, np.zeros(len(responses))
        self._columns, self.curvature = columns, weights
        deviations = responses
        if columns.centre:
            means = responses @ weights / columns.total
            deviations = responses - means[:, None]
            shifts = deviations @ weights / columns.total
            deviations -= shifts[:, None]
            means += shifts
        best = means - coefficients @ given.means
        if fit is None:
            self._inner, self.gradients = columns.residual_products(coefficients, deviations)
            self.stray = columns.total * (0 * best if intercepts is None else intercepts - best) ** 2
        else:
            terms = responses[0], -fit[0], -fit[1], 0.0 if intercepts is None else -intercepts[0]
            self._residual = centred(weights, *terms) if columns.centre else added(*terms)
            self._inner, self.gradients = columns.residual_products(0 * coefficients, self._residual[None])
            is_stray = columns.centre and intercepts is not None
            self.stray = np.full(1, is_stray * (weights @ added(*terms)) ** 2 / columns.total)
        self.energy = self._inner + self.stray
        self.loss, self.null_energy = self.energy / 2, np.square(deviations) @ weights
        offsets = np.abs(means) + np.abs(best if intercepts is None else intercepts)
        self._measure(given, coefficients, np.sqrt(self.null_energy), offsets, fit is not None)

    def moved(self, steps: Floats | None) -> Move:
        correlations = self.gradients
        along = removed = error = np.zeros(len(correlations))
        if steps is not None:
            zero = np.zeros((1, len(self.curvature)))
            removed, change = self._columns.residual_products(steps, zero)
            correlations, along = self.gradients + change, np.vecdot(steps, self.gradients)
            error = growth(np.count_nonzero(steps, axis=1)) * (np.abs(steps) @ self._columns.reaches)

        def loss_gap(rho: Floats) -> Floats:
            """||r - (r - X d)/rho||^2 / 2."""
            lost = 1 - 1 / rho
            squares = lost**2 * self._inner + 2 * lost / rho * along + removed / rho**2
            return (self.stray + np.maximum(squares, 0.0)) / 2

        def vector() -> Floats:
            return self._residual if steps is None else self._residual - self._columns.times(steps[0])

        return Move(correlations, np.sqrt(self._inner) + np.sqrt(removed), error, loss_gap, vector)


class LogisticResiduals(Residuals):
    """For one point. theta is y - p less a Newton step, which keeps it a difference of probabilities."""

    smoothness = 0.25

    def __init__(
        self,
        given: Columns,
        columns: Columns,
        responses: Floats,
        coefficients: Floats,
        intercepts: Floats | None,
        fit: tuple[Floats, Floats] | None,
    ) -> None:
        weights, intercept = columns.weights, 0.0 if intercepts is None else intercepts[0]
        if fit is None:
            fitted = intercept + coefficients[0] @ columns.means + columns.times(coefficients[0])
        else:
            fitted = added(intercept, *fit)
        self._columns, self._signs = columns, 2 * responses[0] - 1
        self._log_right = -np.logaddexp(0.0, -self._signs * fitted)
        self._right = np.exp(self._log_right)
        self._wrong = np.exp(-np.logaddexp(0.0, self._signs * fitted))
        self.curvature = weights * self._right * self._wrong
        self.loss, self.energy = np.array([-weights @ self._log_right]), np.array([weights @ self._wrong**2])
        self.null_energy, self.arithmetic_error = np.array([columns.total]), EPSILON * self.loss
        self.imbalance = float(weights @ (self._signs * self._wrong)) * columns.centre
        self.stray = self.energy  # An error in the intercept moves the energy as any other does.
        self._unmoved = self._move(np.zeros(len(weights)))
        self.gradients = self._unmoved.correlations
        self._measure(given, coefficients, np.sqrt(self.energy), np.array([intercept]), fit is not None)

    def moved(self, steps: Floats | None) -> Move:
        return self._unmoved if steps is None else self._move(self._columns.times(steps[0]))

    def _move(self, step: Floats) -> Move:
        weights = self._columns.weights
        if self._columns.centre and self.curvature.any():
            step = step + (self.imbalance - self.curvature @ step) / self.curvature.sum()
        kept = 1 - self._signs * self._right * step
        theta = self._signs * self._wrong * kept

        def loss_gap(rho: Floats) -> Floats:
            """The weighted Kullback-Leibler divergence of the dual probabilities from the fitted ones."""
            used = weights > 0
            ratio, wrong = (kept / rho)[used], self._wrong[used]
            dual_wrong, dual_right = wrong * ratio, self._right[used] + wrong * (1 - ratio)
            is_unbalanced = self.imbalance and not self.curvature.any()
            if is_unbalanced or not min(dual_wrong.min(), dual_right.min()) >= 0:
                return np.array([np.inf])
            log_dual_right = np.where(dual_wrong < 0.5, np.log1p(-dual_wrong), np.log(dual_right))
            terms = np.where(dual_wrong > 0, dual_wrong * np.log(ratio), 0.0)
            terms += np.where(dual_right > 0, dual_right * (log_dual_right - self._log_right[used]), 0.0)
            return np.array([max(weights[used] @ terms, 0.0)])

        length = np.sqrt([weights @ theta**2])
        return Move(self._columns.against(weights * theta)[None], length, 0.0, loss_gap, lambda: theta)


LOSSES: dict[str, Callable[..., Residuals]] = {"squared": SquaredResiduals, "logistic": LogisticResiduals}
