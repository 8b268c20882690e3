"""What the estimators share: checked inputs and a linear function, and the attributes of a regressor."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self, TypeVar, dataclass_transform

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, RegressorMixin, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from sparsefit.arrays import Floats
from sparsefit.errors import InputError
from sparsefit.fit import Fit
from sparsefit.frames import require_one_order
from sparsefit.model.groups import checked_weights
from sparsefit.options import check_number
from sparsefit.sklearn.solving import PARAMETERS, detached_fit, mixed_penalty
from sparsefit.threads import limit_threads
from sparsefit.wording import naming_keywords

Kind = TypeVar("Kind", bound=type)


def total_weight(y: Any, weights: Floats | None) -> float:
    return float(y.shape[0] if weights is None else weights.sum())


@dataclass_transform(eq_default=False)
def parameters(kind: Kind) -> Kind:
    """Give an estimator the `__init__` that scikit-learn asks for, which stores each field as it is given."""
    dataclass(eq=False, repr=False)(kind)
    return kind


@parameters
class LinearEstimator(BaseEstimator):  # type: ignore[misc]
    _: KW_ONLY
    fit_intercept: bool = True

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Floats | None]:
        """The solver's first pass checks that X is finite."""
        require_one_order({"X": X, "y": y, "sample_weight": sample_weight})
        X, y = validate_data(
            self,
            X,
            y,
            accept_sparse=("csc", "csr"),
            y_numeric=is_regressor(self),
            multi_output=get_tags(self).target_tags.multi_output,
            ensure_all_finite=False,
        )
        if sample_weight is None:
            return X, y, None
        weights = np.full(X.shape[0], sample_weight) if np.isscalar(sample_weight) else sample_weight
        weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
        if not weights.any():
            raise InputError("sample_weight is all zero. At least one weight must be non-zero.")
        with naming_keywords(PARAMETERS):
            return X, y, checked_weights("row_weights", weights, X.shape[0], "row", infinite=False)

    def _linear_function(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=("csc", "csr"), reset=False)
        with limit_threads(None):
            return safe_sparse_dot(X, self.coef_.T, dense_output=True) + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@parameters
class ConvexEstimator(LinearEstimator):
    _: KW_ONLY
    max_iter: int = 1000
    tol: float = 1e-8

    def _shared_options(self, weights: Floats | None) -> dict[str, Any]:
        return {
            "intercept": self.fit_intercept,
            "row_weights": weights,
            "positive": getattr(self, "positive", False),
            "tol": self.tol,
            "max_iter": self.max_iter,
        }


class Regressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    def _keep(self, fit: Fit, y: Any, weights: Floats | None) -> Self:
        """The fit has a point for each column of y, or one for them all."""
        points, is_single = fit.points, len(fit.model.rows) == 1
        self.coef_ = fit.model.rows.dense(0) if is_single else fit.coef.toarray()
        self.intercept_ = fit.model.intercepts[0] if y.ndim == 1 else fit.model.intercepts.flatten()
        self.certificate_ = fit.certificate
        # The first check of the gap counts as an iteration, as it does in scikit-learn.
        iterations = np.maximum(points["iterations"], "gap" in points).tolist()
        self.n_iter_ = iterations[0] if is_single else iterations
        if "gap" in points:
            gaps = points["gap"] / total_weight(y, weights)
            self.dual_gap_ = gaps[0] if is_single else gaps
        return self

    @property
    def sparse_coef_(self) -> Any:
        return csr_array(np.atleast_2d(self.coef_))

    def predict(self, X: Any) -> Any:
        return self._linear_function(X)


class ConvexRegressor(Regressor, ConvexEstimator):
    def _solve(
        self,
        solver: str,
        X: Any,
        y: Any,
        weights: Floats | None,
        alpha: float,
        l1_ratio: float,
        **options: Any,
    ) -> Self:
        with naming_keywords():
            penalty = mixed_penalty(check_number("alpha", alpha) * total_weight(y, weights), l1_ratio)
        fit = detached_fit(solver, X, y, **self._shared_options(weights), **penalty, **options)
        return self._keep(fit, y, weights)

    def _warm_start(self, shape: tuple[int, ...]) -> Floats | None:
        """The last coefficients, if they are wanted and have this shape."""
        return self.coef_ if self.warm_start and np.shape(getattr(self, "coef_", ())) == shape else None


@parameters
class DescentKeywords:
    """Those of scikit-learn's coordinate descent, which change nothing here."""

    _: KW_ONLY
    copy_X: bool = True
    selection: str = "cyclic"
    random_state: Any = None
