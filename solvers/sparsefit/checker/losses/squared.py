"""The squared loss, (y - f)^2/2. Its residuals are found for many points in one pass, and are not kept.

With several outputs it is summed over them, and each has an intercept of its own.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.checker.accurate import added, centred
from sparsefit.checker.curvature import EVEN
from sparsefit.checker.losses.base import AccurateFit, Bowl, over_outputs
from sparsefit.checker.losses.rows import RowLoss, Rows
from sparsefit.checker.residuals import LossTerm, Move, Residuals
from sparsefit.checker.rounding import growth
from sparsefit.design.memory import CHECKED_OFFSET_ROW_BYTES, CHECKED_ROW_BYTES
from sparsefit.records import cached_property

if TYPE_CHECKING:
    from sparsefit.checker.columns import Columns
    from sparsefit.checker.statement import Statement


class _Rows(Rows):
    @cached_property
    def residuals(self) -> Floats:
        return self.response - sum(self.terms)

    @property
    def values(self) -> Floats:
        return np.square(self.residuals) / 2

    @property
    def magnitudes(self) -> Floats:
        return np.abs(self.residuals)

    def curvatures_within(self, distances: Floats | float) -> Floats:
        return np.ones(self.response.shape[-1])

    def bowl(self) -> Bowl:
        return Bowl(np.ones(self.response.shape[-1]), np.inf)


class _Residuals(Residuals):
    def __init__(
        self,
        loss: Squared,
        given: Columns,
        columns: Columns,
        responses: Floats,
        coefficients: Floats,
        intercepts: Floats | None,
        fit: AccurateFit | None,
    ) -> None:
        weights = columns.weights
        self._columns = columns
        self.curvature = EVEN
        deviations, means = loss.deviations(responses)
        by_output = loss.by_output
        best = means - given.mean_fit(coefficients)
        # `_stray` is the energy that is due to an intercept other than the best, and `_inner` the rest.
        if fit is None:
            self._inner, self.gradients = columns.residual_products(coefficients, deviations)
            misses = 0 * best if intercepts is None else intercepts - best
        else:
            intercept = 0.0 if intercepts is None else intercepts[0, ..., None]
            terms = responses[0], -loss.offset, -fit[0], -fit[1], -intercept
            self._residual = centred(weights, *terms) if columns.centre else added(*terms)
            self._inner, self.gradients = columns.residual_products(0 * coefficients, self._residual[None])
            is_stray = columns.centre and intercepts is not None
            misses = is_stray * added(*terms)[None] @ weights / columns.total
        self._stray = columns.total * over_outputs(np.add, misses**2)
        self.energy = self._inner + self._stray
        self.length = np.sqrt(self.energy)
        self.loss = self.energy / 2
        self.null_energy = over_outputs(np.add, np.vecdot(weights.T, np.square(deviations)))
        self.response_size = np.sqrt(self.null_energy)

        magnitudes = by_output(np.abs(coefficients))
        count = over_outputs(np.maximum, np.count_nonzero(magnitudes, axis=-1))
        constants = np.abs(means) + np.abs(best if intercepts is None else intercepts)
        terms_size = over_outputs(np.hypot, np.vecdot(magnitudes, by_output(given.reaches)))
        self.sizes = self.summed_sizes = self.response_size + terms_size
        if loss.offset.any():
            # The response less the offset is rounded before it is centred.
            self.sizes = self.sizes + given.total**0.5 * over_outputs(np.hypot, np.abs(means))
        constants = constants + given.mean_fit_size(coefficients)
        self.constant_sizes = given.total**0.5 * over_outputs(np.hypot, constants)
        self.is_accurate = fit is not None
        self._error = growth(count) * self.sizes
        self.constant_error = growth(count) * self.constant_sizes
        if self.is_accurate:
            self._error = 4 * EPSILON * (self.length + count * (self._error + self.constant_error))
            self.constant_error = 0 * self._error

    def _change(self, error: Floats, constant_error: Floats) -> Floats:
        return error * self.length + constant_error * np.sqrt(self._stray) + (error + constant_error) ** 2

    def loss_error(self) -> Floats:
        return self._change(self._error, self.constant_error) + growth(len(self._columns.weights)) * self.loss

    def loss_change(self, share: float) -> Floats:
        return self._change(share * self.sizes, share * self.constant_sizes)

    def moved(self, steps: Floats | None) -> Move:
        correlations = self.gradients
        along = removed = step_error = np.zeros(len(correlations))
        if steps is not None:
            zero = np.zeros((1, len(self._columns.weights)))
            removed, change = self._columns.residual_products(steps, zero)
            correlations = self.gradients + change
            along = np.vecdot(steps, self.gradients)
            step_error = growth(np.count_nonzero(steps, axis=1)) * (np.abs(steps) @ self._columns.reaches)

        def term(rho: Floats) -> Floats:
            """||r - (r - X d)/rho||^2 / 2."""
            lost = 1 - 1 / rho
            squares = lost**2 * self._inner + 2 * lost / rho * along + removed / rho**2
            return (self._stray + np.maximum(squares, 0.0)) / 2

        def term_bound(shift: Floats, stretch: float) -> LossTerm:
            """The term is half a squared distance, whose ends are known to within `error`."""
            error = self._error + self.constant_error + step_error + shift
            return LossTerm(lambda rho: (np.sqrt(2 * term(rho)) + error) ** 2 / 2)

        def vector() -> Floats:
            return self._residual if steps is None else self._residual - self._columns.times(steps[0])

        return Move(correlations, np.sqrt(self._inner) + np.sqrt(removed), LossTerm(term), term_bound, vector)


class Squared(RowLoss[_Rows]):
    formulas = _Rows
    is_quadratic = True
    curvature_bound = 1.0

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement)
        self.row_bytes = CHECKED_ROW_BYTES + (0 if statement.offset is None else CHECKED_OFFSET_ROW_BYTES)

    def deviations(self, responses: Floats) -> tuple[Floats, Floats]:
        """The responses less the offset and less the best constants, and those constants."""
        has_offset = self.offset.any()
        deviations = responses - self.offset if has_offset else responses
        if not self.options["intercept"]:
            return deviations, np.zeros(responses.shape[:-1])
        weights = self.weights.T  # They may have a column for each response.
        total = weights.sum(axis=-1)
        means = np.vecdot(weights, deviations) / total
        deviations = (
            added(responses, -self.offset, -means[..., None]) if has_offset else responses - means[..., None]
        )
        shifts = np.vecdot(weights, deviations) / total
        deviations -= shifts[..., None]
        return deviations, means + shifts

    def residuals(
        self,
        given: Columns,
        columns: Columns,
        responses: Floats,
        coefficients: Floats,
        intercepts: Floats | None,
        fit: AccurateFit | None,
    ) -> Residuals:
        return _Residuals(self, given, columns, responses, coefficients, intercepts, fit)
