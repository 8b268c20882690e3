"""The Poisson loss, exp(f) - y*f + y*log(y) - y. It is the Tweedie loss at power 1, with cheaper formulas."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.losses.tweedie import TweedieLoss


class PoissonLoss(TweedieLoss):
    name = "poisson"
    parameter_name = None

    @classmethod
    def formula(cls, fit: str, weight: str) -> str:
        return f"0.5*sum_i {weight}poisson_deviance(y_i, exp({fit})_i)"

    @staticmethod
    def deviances(response: Floats, linear: Floats, parameter: Any) -> Floats:
        """y*(exp(d) - 1 - d) with d = f - log(y), so that nothing large cancels; exp(f) where y is 0."""
        is_zero = response == 0
        excess = linear - np.log(response + is_zero)
        return 2 * np.where(is_zero, np.exp(linear), response * (np.expm1(excess) - excess))

    @staticmethod
    def row_residuals(y: Floats, f: Floats, parameter: Any) -> Floats:
        return np.subtract(y, np.exp(f, out=f), out=f)

    @staticmethod
    def row_curvatures(y: Floats, f: Floats, parameter: Any) -> Floats:
        return np.exp(f)
