"""The logistic loss, log(1 + exp(-s*f)), where the sign s is 1 for the second label and -1 for the first."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.errors import InputError
from sparsefit.kernels import compiled
from sparsefit.losses.base import Targets
from sparsefit.losses.escapes import RowEscapes
from sparsefit.losses.rows import RowLoss, RowState

_TINY = float(np.finfo(np.float64).tiny)


class LogisticLoss(RowLoss):
    name = "logistic"
    ratio_name = "odds ratio"
    has_labels = True
    separated = "the labels"
    own_options = ("positive_label",)
    smoothness = 0.25
    null_energy = 0.0

    def __init__(self, targets: Targets, parameter: float | None = None) -> None:
        super().__init__(targets)
        self._totals = self.weights @ (1 - self.response), self.weights @ self.response
        if targets.has_intercept and not all(self._totals):
            raise InputError(
                f"{targets.name_of()} has one label in every row that is fitted, so no intercept is the "
                "best. The logistic loss needs weight on both labels.",
                about_data=True,
            )

    @classmethod
    def formula(cls, fit: str, weight: str) -> str:
        return f"sum_i {weight}log(1 + exp(-y_i*({fit})_i))"

    @staticmethod
    def mean(linear: Floats) -> Floats:
        small = np.exp(-np.abs(linear))
        return np.where(linear >= 0, 1.0, small) / (1 + small)

    @staticmethod
    def deviances(response: Floats, linear: Floats, parameter: float | None) -> Floats:
        return 2 * (np.maximum((1 - 2 * response) * linear, 0.0) + np.log1p(np.exp(-np.abs(linear))))

    @staticmethod
    def row_residuals(y: Floats, f: Floats, parameter: Any) -> Floats:
        return compiled.sigmoid_misses(y, f)

    def write_terms(self, y: Floats, f: Floats, out: Floats) -> None:
        compiled.softplus_terms(y, f, *out)

    def best_constant(self) -> float:
        odds, offset = float(np.log(self._totals[1] / self._totals[0])), self.targets.offset
        return odds if offset is None else self.constant_between(odds - offset.max(), odds - offset.min())

    @property
    def residual_size(self) -> float:
        return float(self.weights.sum()) ** 0.5

    @property
    def escapes(self) -> RowEscapes:
        return RowEscapes(2 * self.response - 1, self.weights)

    def slack_terms(self, state: RowState, change: Floats, rho: Floats) -> Floats:
        """The exact term: the Kullback-Leibler divergence of the dual probability from the fitted one."""
        signs = 2 * self.response - 1
        wrong, right = np.abs(state.row_residuals), self.mean(signs * state.linear)
        ratio = (1 - signs * right * change) / rho[:, None]
        dual_wrong, dual_right = wrong * ratio, right + wrong * (1 - ratio)
        log_right = np.where(
            dual_wrong < 0.5, np.log1p(-np.minimum(dual_wrong, 0.5)), np.log(np.maximum(dual_right, _TINY))
        )
        terms = dual_wrong * np.log(np.maximum(ratio, _TINY)) + dual_right * (log_right + state.losses)
        return np.where(np.minimum(dual_wrong, dual_right) < 0, np.inf, terms)
