"""Huber's loss: r^2/2 up to |r| = D, then D*(|r| - D/2), for the residual r = y - f."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.losses.base import Targets
from sparsefit.losses.curvature import Curvature
from sparsefit.losses.rows import RowLoss, RowState
from sparsefit.losses.squared import SquaredLoss, accurate_residual, without_offset


class HuberLoss(RowLoss):
    name = "huber"
    parameter_name = "huber_delta"
    is_strictly_convex = False
    smoothness = 1.0
    score_name = "mean Huber deviance"
    why_no_likelihood = "it is the likelihood of no model whose scale is known"

    def __init__(self, targets: Targets, parameter: float | None = None) -> None:
        super().__init__(targets, parameter)
        self._delta = parameter or 0.0
        self._squared = SquaredLoss(targets)
        # Added to the fit, a large offset would round it.
        self.response, self.offset = without_offset(targets)[0], None

    @classmethod
    def formula(cls, fit: str, weight: str) -> str:
        return f"sum_i {weight}huber((y - {fit.replace('+', '-')})_i, huber_delta)"

    @staticmethod
    def deviances(response: Floats, linear: Floats, parameter: Any) -> Floats:
        sizes = np.abs(response - linear)
        inner = np.minimum(sizes, parameter)
        return inner * (2 * sizes - inner)

    @staticmethod
    def row_residuals(y: Floats, f: Floats, parameter: Any) -> Floats:
        return np.clip(np.subtract(y, f, out=f), -parameter, parameter, out=f)

    def write_terms(self, y: Floats, f: Floats, out: Floats) -> None:
        """The curvature is that of the quadratic that lies above the loss, whose own is 0 outside."""
        out[0] = self.deviances(y, f, self.parameter) / 2
        out[1] = self.row_residuals(y, f.copy(), self.parameter)
        out[2] = self._delta / np.maximum(np.abs(y - f), self._delta)

    def at(self, fitted: Floats) -> RowState:
        state = super().at(fitted)
        return _HuberState(self, state.linear, state.losses, state.row_residuals, state.row_curvatures)

    def at_sum(self, intercept: float, fit: Floats, fit_error: Floats) -> RowState:
        residual = self.linear(accurate_residual(self.targets, intercept, fit, fit_error)[None])
        tables = np.empty((3, *residual.shape))
        self.write_terms(residual, np.zeros_like(residual), tables)
        return _HuberState(self, self.response - residual, *tables)

    def best_constant(self) -> float:
        values = self.response[self.weights > 0]
        return self.constant_between(values.min(), values.max())

    def fit_energies(self, lengths: Floats) -> Floats:
        return self._squared.fit_energies

    @property
    def null_energy(self) -> float:
        return float(self._squared.energies[0])

    @property
    def residual_size(self) -> float:
        return self._squared.residual_size


class _HuberState(RowState):
    def newton_curvature(self, damping: float) -> Curvature:
        return Curvature(self._curvatures[0] * np.where(self.row_curvatures[0] == 1, 1.0, damping))

    def bowl(self) -> tuple[Floats, float]:
        reach = (self.loss.parameter or 0.0) / 2
        return self.loss.weights * (np.abs(self.row_residuals[0]) < reach), reach

    def least_scales(self, change: Floats) -> Floats:
        duals = np.abs(self.row_residuals - self.row_curvatures * change) * (self.loss.weights > 0)
        return np.maximum(duals.max(axis=1) / self.loss.parameter, 1.0)

    def slack(self, change: Floats, rho: Floats) -> Floats:
        """The exact term. With c the clipped residual and t the dual value, (c - t)^2/2 + (r - c)*(c - t)."""
        clipped = self.row_residuals
        moves = clipped - (clipped - self.row_curvatures * change) / rho[:, None]
        beyond = self.loss.response - self.linear - clipped
        return self._summed(moves * moves / 2 + np.maximum(beyond * moves, 0.0))
