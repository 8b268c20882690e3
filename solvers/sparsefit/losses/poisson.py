"""The Poisson loss, exp(f) - y*f + y*log(y) - y. It is the Tweedie loss at power 1, with cheaper formulas."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.losses.tweedie import TweedieLoss


def _losses(y: Floats, f: Floats, means: Floats) -> Floats:
    """y*(exp(d) - 1 - d) with d = f - log(y), so that nothing large cancels; the mean where y is 0."""
    is_zero = y == 0
    excess = f - np.log(y + is_zero)
    return np.where(is_zero, means, y * (np.expm1(excess) - excess))


class PoissonLoss(TweedieLoss):
    name = "poisson"
    parameter_name = None

    @classmethod
    def formula(cls, fit: str, weight: str) -> str:
        return f"0.5*sum_i {weight}poisson_deviance(y_i, exp({fit})_i)"

    @staticmethod
    def deviances(response: Floats, linear: Floats, parameter: Any) -> Floats:
        return 2 * _losses(response, linear, np.exp(linear))

    @staticmethod
    def row_residuals(y: Floats, f: Floats, parameter: Any) -> Floats:
        return np.subtract(y, np.exp(f, out=f), out=f)

    @staticmethod
    def row_curvatures(y: Floats, f: Floats, parameter: Any) -> Floats:
        return np.exp(f)

    def row_terms(self, y: Floats, f: Floats) -> tuple[Floats, Floats, Floats]:
        means = np.exp(f)
        return _losses(y, f, means), y - means, means
