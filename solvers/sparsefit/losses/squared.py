"""The squared loss, (y - f)^2/2."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import LONGEST, SHORTEST, Floats, two_sum
from sparsefit.errors import InputError
from sparsefit.losses.base import Loss, Targets


def without_offset(targets: Targets) -> Floats:
    return targets.responses if targets.offset is None else targets.responses - targets.offset


def accurate_residual(targets: Targets, intercept: Any, fit: Floats, fit_error: Floats) -> Floats:
    """y - offset - intercept - fit - fit_error, rounded once. Several outputs have a row each."""
    residual, lost = targets.responses if targets.outputs else targets.responses[0], -fit_error
    for term in (intercept, fit, 0.0 if targets.offset is None else targets.offset):
        residual, error = two_sum(residual, -term)
        lost = lost + error
    accurate: Floats = residual + lost
    return accurate


class SquaredLoss(Loss):
    """`responses` are those given less the offset and their `means`; `energies` are sum w*responses^2.

    Those of one fit with several outputs are joined into one row, whose `means` are a vector.
    """

    name = "squared"
    is_quadratic = True
    smoothness = 1.0
    score_name = "mean squared error"

    def __init__(self, targets: Targets, parameter: float | None = None) -> None:
        super().__init__(targets)
        responses, weights = without_offset(targets), targets.weights
        self.means: Floats = np.zeros(len(responses))
        if targets.has_intercept:
            # Measured from one of its own values, a constant response centres to exact zeros.
            origins = responses[:, 0 if weights is None else np.argmax(weights)]
            responses = responses - origins[:, None]
            shifts = responses.mean(axis=1) if weights is None else responses @ weights / weights.sum()
            responses -= shifts[:, None]
            self.means = origins + shifts
        weighted = responses if weights is None else responses * weights
        self.responses: Floats = responses
        self.energies: Floats = np.vecdot(responses, weighted)
        usual = (self.energies > SHORTEST**2) & (self.energies < LONGEST**2)
        if np.count_nonzero(usual) < len(usual) and weighted[~usual].any():
            targets.require_finite()
            name = targets.name_of(int(np.argmax(~usual & weighted.any(axis=1))))
            raise InputError(
                f"{name} has a length outside 1e-150 to 1e150. Change its units.", about_data=True
            )
        if targets.outputs:
            self.means = self.means.reshape(-1, targets.outputs)
            self.responses = responses.reshape(len(self.means), -1)
            self.energies = self.energies.reshape(self.means.shape).sum(axis=1)

    @classmethod
    def formula(cls, fit: str, weight: str) -> str:
        residual = "y - " + fit.replace("+", "-")
        return f"0.5*sum_i {weight}({residual})_i^2" if weight else f"0.5*||{residual}||^2"

    @staticmethod
    def deviances(response: Floats, linear: Floats, parameter: float | None) -> Floats:
        return (response - linear) ** 2

    @property
    def fit_energies(self) -> Floats:
        """The `energies`, but not 0 under an offset: a constant y - offset may be so only by rounding."""
        return self.energies if self.targets.offset is None else np.maximum(self.energies, SHORTEST**2)

    def residuals(self, fitted: Floats) -> Floats:
        """The fitted values are centred like the responses, so they take no intercept."""
        weights, misses = self.targets.weights, self.responses - fitted
        return (
            misses if weights is None else (misses.reshape(-1, len(weights)) * weights).reshape(misses.shape)
        )

    def values(self, fitted: Floats) -> Floats:
        values: Floats = np.vecdot(self.responses - fitted, self.residuals(fitted)) / 2
        return values

    def best_constant(self) -> Any:
        return self.means[0]

    @property
    def residual_size(self) -> float:
        return float(self.energies[0]) ** 0.5
