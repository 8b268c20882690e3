"""The Poisson loss, exp(f) - y*f + y*log(y) - y. It is the Tweedie loss at power 1, with cheaper formulas."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.kernels import compiled
from sparsefit.losses.tweedie import TweedieLoss


def _losses(y: Floats, f: Floats, means: Floats) -> Floats:
    """y*(exp(d) - 1 - d) with d = f - log(y), so that nothing large cancels; the mean where y is 0."""
    is_zero = y == 0
    return np.where(is_zero, means, y * compiled.exp_remainders(f - np.log(y + is_zero)))


class PoissonLoss(TweedieLoss):
    name = "poisson"
    ratio_name = "rate ratio"
    parameter_name = None
    why_no_likelihood = None

    @classmethod
    def formula(cls, fit: str, weight: str) -> str:
        return f"0.5*sum_i {weight}poisson_deviance(y_i, exp({fit})_i)"

    @staticmethod
    def deviances(response: Floats, linear: Floats, parameter: Any) -> Floats:
        table = np.ascontiguousarray(linear).reshape(-1, linear.shape[-1])
        return 2 * _losses(response, table, np.exp(table)).reshape(linear.shape)

    @staticmethod
    def row_residuals(y: Floats, f: Floats, parameter: Any) -> Floats:
        return np.subtract(y.astype(f.dtype, copy=False), compiled.exponentiate(f), out=f)

    def write_terms(self, y: Floats, f: Floats, out: Floats) -> None:
        means = compiled.exponentiate(f.copy())
        out[0], out[1], out[2] = _losses(y, f, means), y - means, means
