"""Logistic and multinomial regression at one C."""

from __future__ import annotations

from dataclasses import KW_ONLY
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from sparsefit.sklearn.base import parameters
from sparsefit.sklearn.classifier import PENALTY_RATIOS, Classifier, check_inverse_strength, check_penalty
from sparsefit.sklearn.solving import check_ratio


@parameters
class SparseLogisticRegression(Classifier):
    """Minimizes C * sum_i log loss_i + l1_ratio*||w||_1 + (1 - l1_ratio)*||w||^2 / 2.

    This is scikit-learn's `LogisticRegression` with an `l1_ratio` of 1 by default. With three classes or more
    the loss is multinomial, and `joint` selects each feature for all of them or for none.
    """

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float = 1.0
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_penalty(self.penalty, None)
        C = np.inf if self.penalty is None else check_inverse_strength("C", self.C)
        ratio = check_ratio(PENALTY_RATIOS.get(str(self.penalty), self.l1_ratio))
        X, y, weights = self._checked(X, y, sample_weight)
        numbers = self._number_classes(y)
        fit = self._solve(X, numbers, self._row_weights(numbers, weights), C, ratio, self._start(X.shape[1]))
        self.n_iter_ = np.maximum(fit.points["iterations"], 1)
        return self

    def _start(self, width: int) -> SimpleNamespace | None:
        outputs = 1 if len(self.classes_) == 2 else len(self.classes_)
        if not self.warm_start or np.shape(getattr(self, "coef_", ())) != (outputs, width):
            return None
        coef = self.densify().coef_
        intercept = self.intercept_ if self.fit_intercept else np.zeros(outputs)
        if outputs == 1:
            return SimpleNamespace(coef=coef[0], intercept=intercept[0])
        return SimpleNamespace(coef=coef, intercept=intercept)
