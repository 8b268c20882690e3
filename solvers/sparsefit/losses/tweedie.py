"""The Tweedie loss with the log link and a power P in (1, 2]; P = 2 is the gamma loss.

y*exp((1 - P)*f)/(P - 1) + exp((2 - P)*f)/(2 - P), less its value at f = log(y)
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from sparsefit.arrays import LONGEST, Floats
from sparsefit.errors import InputError
from sparsefit.kernels import compiled
from sparsefit.losses.base import Targets
from sparsefit.losses.escapes import RowEscapes
from sparsefit.losses.rows import RowLoss


def _integral(rate: float, x: Floats) -> Floats:
    """That of exp(rate*t) from 0 to x."""
    return np.expm1(rate * x) / rate if rate else x


class TweedieLoss(RowLoss):
    name = "tweedie"
    ratio_name = "mean ratio"
    parameter_name: ClassVar[str | None] = "power"
    has_log_link = True
    why_no_likelihood: ClassVar[str | None] = (
        "its likelihood depends on a dispersion that the fit does not estimate"
    )

    def __init__(self, targets: Targets, parameter: float | None = None) -> None:
        super().__init__(targets, parameter)
        self.power = parameter or 1.0
        if self.power == 2:
            targets.refuse(targets.responses <= 0, "At power 2, the gamma loss, it must be above 0.")
        targets.refuse(targets.responses < 0, f"The {self.name} loss needs values of 0 or more.")
        targets.refuse(targets.responses > LONGEST, "It may be at most 1e150: change its units.")
        if targets.has_intercept and not self.weights @ self.response:
            raise InputError(
                f"{targets.name_of()} is 0 in every row that is fitted, so no intercept is the best.",
                about_data=True,
            )

    @classmethod
    def check_parameter(cls, parameter: float) -> None:
        if not 1 < parameter <= 2:
            raise InputError(f"--power must be above 1 and at most 2, not {parameter:g}.")

    @classmethod
    def formula(cls, fit: str, weight: str) -> str:
        return f"0.5*sum_i {weight}tweedie_deviance(y_i, exp({fit})_i, power)"

    @staticmethod
    def mean(linear: Floats) -> Floats:
        return np.exp(linear)

    @staticmethod
    def deviances(response: Floats, linear: Floats, parameter: Any) -> Floats:
        """In terms of d = f - log(y), so that nothing large cancels."""
        excess = linear - np.log(np.where(response > 0, response, 1.0))
        integrals = _integral(2 - parameter, excess) - _integral(1 - parameter, excess)
        if response.all():
            return 2 * response ** (2 - parameter) * integrals
        at_zero = np.exp((2 - parameter) * linear) / (2 - parameter)
        return 2 * np.where(response > 0, response ** (2 - parameter) * integrals, at_zero)

    @staticmethod
    def row_residuals(y: Floats, f: Floats, parameter: Any) -> Floats:
        observed = compiled.exponentiate(np.log(y).astype(f.dtype) + (1 - parameter) * f)
        return observed - compiled.exponentiate((2 - parameter) * f)

    def write_terms(self, y: Floats, f: Floats, out: Floats) -> None:
        observed = np.exp(np.log(y) + (1 - self.power) * f)
        expected = np.exp((2 - self.power) * f)
        out[0] = self.deviances(y, f, self.power) / 2
        out[1] = observed - expected
        out[2] = (self.power - 1) * observed + (2 - self.power) * expected

    def best_constant(self) -> float:
        """log(sum w*y*exp((1 - P)*offset) / sum w*exp((2 - P)*offset)), summed as logarithms."""
        offset = 0.0 if self.targets.offset is None else self.targets.offset
        observed = np.log(self.weights) + np.log(self.response) + (1 - self.power) * offset
        return _log_sum(observed) - _log_sum(np.log(self.weights) + (2 - self.power) * offset)

    @property
    def null_energy(self) -> float:
        return float(self.weights @ self.response ** (2 - self.power))

    @property
    def residual_size(self) -> float:
        return float(self.weights @ self.response ** (4 - 2 * self.power)) ** 0.5

    @property
    def escapes(self) -> RowEscapes | None:
        if self.response.all():
            return None
        return RowEscapes(np.where(self.response > 0, 0.0, -1.0), self.weights)


def _log_sum(logarithms: Floats) -> float:
    largest = logarithms.max()
    return float(largest + np.log(np.exp(logarithms - largest).sum()))
