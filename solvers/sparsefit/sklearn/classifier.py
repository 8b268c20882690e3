"""What the two logistic estimators share: classes and their weights, the fit at one C, and predictions."""

from __future__ import annotations

from dataclasses import KW_ONLY
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from sparsefit.arrays import Floats, Indices
from sparsefit.certificate import Certificate
from sparsefit.design.in_memory import is_sparse
from sparsefit.errors import InputError
from sparsefit.fit import Fit
from sparsefit.sklearn.base import ConvexEstimator, parameters
from sparsefit.sklearn.solving import detached_fit, mixed_penalty

# The l1 ratio that each value of `penalty` stands for. The others leave it to the ratio's own keyword.
PENALTY_RATIOS = {"l1": 1.0, "l2": 0.0}


def check_penalty(penalty: Any, *others: None) -> None:
    if penalty not in (*PENALTY_RATIOS, "elasticnet", "deprecated", *others):
        raise InputError(f'`penalty` must be "l1", "l2" or "elasticnet", not {penalty!r}.')


def check_inverse_strength(name: str, C: Any) -> float:
    if not (isinstance(C, Real) and float(C) > 0):
        raise InputError(f"`{name}` must be above zero, not {C!r}.")
    return float(C)


def least_equivalent(coefficients: Floats, C: float) -> Floats:
    """With no penalty, adding one vector to every class changes nothing. scikit-learn's then sum to zero."""
    is_free = np.isinf(C) and len(coefficients) > 1
    return coefficients - coefficients.mean(axis=0) if is_free else coefficients


@parameters
class Classifier(ClassifierMixin, ConvexEstimator):  # type: ignore[misc]
    _: KW_ONLY
    joint: bool = False
    class_weight: Any = None
    n_jobs: int | None = None
    solver: str = "lbfgs"
    dual: bool = False
    intercept_scaling: float = 1.0
    random_state: Any = None
    verbose: int = 0

    def _number_classes(self, y: Any) -> Indices:
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"`y` has only one class, {self.classes_.item(0)!r}, and two are needed.")
        return numbers

    def _row_weights(self, numbers: Indices, weights: Floats | None) -> Floats:
        """Each row's own weight, times its class's."""
        weights = np.ones(len(numbers)) if weights is None else weights
        self._require_every_class(numbers, weights, "`sample_weight` leaves")
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = np.bincount(numbers, weights)
            factors = totals.mean() / totals
        else:
            factors = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        if not np.all((factors > 0) & np.isfinite(factors)):
            raise InputError(f"`class_weight` must be finite and above zero, not {self.class_weight!r}.")
        weighted: Floats = weights * factors[numbers]
        return weighted

    def _require_every_class(self, numbers: Indices, weights: Floats, cause: str) -> None:
        totals = np.bincount(numbers, weights, len(self.classes_))
        if not totals.all():
            raise InputError(
                f"{cause} no weight on the class {self.classes_.item(totals.argmin())!r}, so it cannot be "
                "fitted. Drop that class, or merge it with another."
            )

    def _loss_options(self, weights: Floats) -> dict[str, Any]:
        loss = (
            {"loss": "multinomial", "joint": self.joint} if len(self.classes_) > 2 else {"loss": "logistic"}
        )
        return self._shared_options(None if np.all(weights == 1) else weights) | loss

    def _solve(self, X: Any, numbers: Indices, weights: Floats, C: float, l1_ratio: float, start: Any) -> Fit:
        options = self._loss_options(weights) | mixed_penalty(1 / C, l1_ratio)
        fit = detached_fit("lasso", X, numbers, warm_start=start, **options)
        if fit.certificate.status == "no-optimum":
            raise InputError(
                "the classes are separated, so no fit is best without a penalty. Give a finite `C`."
            )
        self.coef_: Any = least_equivalent(fit.model.rows.dense(0).reshape(-1, X.shape[1]), C)
        self.intercept_ = fit.model.intercepts.flatten()
        self.certificate_: Certificate | None = fit.certificate
        return fit

    def decision_function(self, X: Any) -> Any:
        """A column for each class, or with two classes the log odds of the second."""
        scores = self._linear_function(X)
        return scores.ravel() if len(self.classes_) == 2 else scores

    def _class_scores(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return np.column_stack([np.zeros(len(scores)), scores]) if scores.ndim == 1 else scores

    def predict(self, X: Any) -> Any:
        best = self._class_scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Any:
        return softmax(self._class_scores(X), axis=1)

    def predict_log_proba(self, X: Any) -> Any:
        return log_softmax(self._class_scores(X), axis=1)

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse array."""
        check_is_fitted(self)
        self.coef_ = csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        check_is_fitted(self)
        self.coef_ = self.coef_.toarray() if is_sparse(self.coef_) else self.coef_
        return self
