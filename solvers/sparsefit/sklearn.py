"""Estimators for scikit-learn, in its conventions: the loss is divided by the total sample weight.

After `fit`, `certificate_` is the sparsefit certificate, in sparsefit's undivided units. `tol` bounds the
gap relative to the objective, which is stricter than scikit-learn's bound at the same value. `copy_X`,
`precompute`, `selection` and `random_state` are accepted so that existing code runs, and change nothing.
"""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from sparsefit import api
from sparsefit.arrays import Floats
from sparsefit.design.in_memory import real_array
from sparsefit.design.operator import Operator
from sparsefit.design.storage import open_design
from sparsefit.errors import InputError
from sparsefit.fit import Fit
from sparsefit.frames import require_one_order
from sparsefit.model.column_names import by_position
from sparsefit.options import Options, check_count, check_number
from sparsefit.solutions import is_miss
from sparsefit.threads import limit_threads, threaded_map
from sparsefit.wording import naming_keywords

__all__ = ["ElasticNet", "GroupLasso", "Lasso", "LassoCV", "OrthogonalMatchingPursuit"]
_DEFAULT_ALPHAS = 100
# What the estimators call the library's keywords.
_PARAMETERS = {
    "lam": "alpha",
    "ridge": "alpha",
    "lambdas": "alphas",
    "intercept": "fit_intercept",
    "row_weights": "sample_weight",
    "group_size": "groups",
    "group_weights": "weights",
    "steps": "n_nonzero_coefs",
    "energy": "tol",
}


def _warn_of_miss(fit: Fit) -> None:
    if is_miss(fit.certificate.status):
        warnings.warn(f"sparsefit missed its target: {fit.certificate!r}", ConvergenceWarning, stacklevel=4)


def _detached_fit(solver: str, X: Any, y: Any, **options: Any) -> Fit:
    """A fit with every field computed, which neither keeps X and y nor reads them again."""
    with naming_keywords(_PARAMETERS), open_design(X) as design:
        fit = api.solve(solver, design, y, **options)
        fit.detach()
    return fit


class _Estimator(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def _checked(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Floats | None, float]:
        """Also return the total weight. The solver's first pass checks that X is finite."""
        require_one_order({"X": X, "y": y, "sample_weight": sample_weight})
        multiple = isinstance(self, MultiOutputMixin)
        X, y = validate_data(
            self,
            X,
            y,
            accept_sparse=("csc", "csr"),
            y_numeric=True,
            multi_output=multiple,
            ensure_all_finite=False,
        )
        if sample_weight is None:
            return X, y, None, len(y)
        weights = np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight
        weights = check_array(weights, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
        if not weights.any():
            raise InputError("sample_weight is all zero. At least one weight must be non-zero.")
        return X, y, weights, float(weights.sum())

    def _keep(self, fit: Fit, total_weight: float) -> Self:
        _warn_of_miss(fit)
        points, is_single = fit.points, len(fit.model.rows) == 1
        self.coef_ = fit.model.rows.dense(0) if is_single else fit.coef.toarray()
        self.intercept_ = np.array(fit.model.intercepts)[0 if is_single else slice(None)]
        self.certificate_ = fit.certificate
        # The first check of the gap counts as an iteration, as it does in scikit-learn.
        iterations = np.maximum(points["iterations"], "gap" in points).tolist()
        self.n_iter_ = iterations[0] if is_single else iterations
        if "gap" in points:
            self.dual_gap_ = (points["gap"] / total_weight)[0 if is_single else slice(None)]
        return self

    def _shared_options(self, weights: Floats | None) -> dict[str, Any]:
        options = {"intercept": self.fit_intercept, "row_weights": weights, "positive": self.positive}
        return options | {"tol": self.tol, "max_iter": self.max_iter}

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=("csc", "csr"), reset=False)
        with limit_threads(None):
            return X @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class _Penalized(MultiOutputMixin, _Estimator):  # type: ignore[misc]
    def _solve(
        self, solver: str, X: Any, y: Any, weights: Floats | None, total: float, **options: Any
    ) -> Self:
        if self.warm_start and y.ndim == 1 and np.shape(getattr(self, "coef_", ())) == (X.shape[1],):
            options["warm_start"] = self.coef_
        return self._keep(_detached_fit(solver, X, y, **self._shared_options(weights), **options), total)


class ElasticNet(_Penalized):
    """Minimizes ||y - X w||^2 / (2n) + alpha*l1_ratio*||w||_1 + alpha*(1 - l1_ratio)*||w||^2 / 2."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-8,
        warm_start: bool = False,
        positive: bool = False,
        copy_X: bool = True,
        precompute: Any = False,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        self.alpha, self.l1_ratio, self.fit_intercept = alpha, l1_ratio, fit_intercept
        self.max_iter, self.tol, self.warm_start, self.positive = max_iter, tol, warm_start, positive
        self.copy_X, self.precompute, self.selection, self.random_state = (
            copy_X,
            precompute,
            selection,
            random_state,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weights, total = self._checked(X, y, sample_weight)
        if not 0 <= self.l1_ratio <= 1:
            raise InputError(f"l1_ratio must be from 0 to 1, not {self.l1_ratio}.")
        with naming_keywords():
            lam = check_number("alpha", self.alpha) * total
        return self._solve(
            "lasso", X, y, weights, total, lam=lam * self.l1_ratio, ridge=lam * (1 - self.l1_ratio)
        )


class Lasso(ElasticNet):
    """Minimizes ||y - X w||^2 / (2n) + alpha*||w||_1."""

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-8,
        warm_start: bool = False,
        positive: bool = False,
        copy_X: bool = True,
        precompute: Any = False,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.max_iter, self.tol = alpha, fit_intercept, max_iter, tol
        self.warm_start, self.positive, self.copy_X = warm_start, positive, copy_X
        self.precompute, self.selection, self.random_state = precompute, selection, random_state


class GroupLasso(_Penalized):
    """Minimizes ||y - X w||^2 / (2n) + alpha * sum_g weights[g]*||w_g||.

    `groups` is a size for equal runs, one label per feature, or lists of features; a Series or a dictionary
    is matched by name. `weights` is one number per group, "sqrt-size", or None for ones.
    """

    def __init__(
        self,
        groups: Any = 1,
        alpha: float = 1.0,
        *,
        weights: Any = None,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-8,
        warm_start: bool = False,
        positive: bool = False,
    ) -> None:
        self.groups, self.alpha, self.weights, self.fit_intercept = groups, alpha, weights, fit_intercept
        self.max_iter, self.tol, self.warm_start, self.positive = max_iter, tol, warm_start, positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        checked = self._checked(X, y, sample_weight)
        is_size = isinstance(self.groups, Integral)
        names = list(getattr(X, "column_names", getattr(X, "columns", ()))) or None
        with naming_keywords(_PARAMETERS):
            given = Options(
                group_weights=self.weights, **{"group_size" if is_size else "groups": self.groups}
            )
            placed = by_position(given, names, self.n_features_in_, grouped=True)
        groups = {name: getattr(placed, name) for name in ("groups", "group_size", "group_weights")}
        return self._solve("group-lasso", *checked, alpha=self.alpha, **groups)


class LassoCV(_Estimator):
    """The lasso at the alpha with the least mean held-out error over any scikit-learn splitter.

    `alphas` is a list, or how many to take from the largest useful one down to `eps` times it.
    """

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = _DEFAULT_ALPHAS,
        cv: Any = None,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-8,
        positive: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.eps, self.alphas, self.cv, self.fit_intercept, self.max_iter = (
            eps,
            alphas,
            cv,
            fit_intercept,
            max_iter,
        )
        self.tol, self.positive, self.n_jobs, self.random_state = tol, positive, n_jobs, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` goes to the splitter."""
        X, y, given, total = self._checked(X, y, sample_weight)
        splits = list(check_cv(self.cv).split(X, y, groups))
        threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
        with naming_keywords(_PARAMETERS), limit_threads(threads), open_design(X) as design:
            self._choose_alpha(X, design, y, given, total, splits)
            fit = _detached_fit("lasso", design, y, alpha=self.alpha_, **self._shared_options(given))
        return self._keep(fit, total)

    def _choose_alpha(
        self, X: Any, design: Operator, y: Any, given: Floats | None, total: float, splits: list[Any]
    ) -> None:
        weights, options = np.ones(len(y)) if given is None else given, self._shared_options(given)
        alphas = _DEFAULT_ALPHAS if self.alphas is None else self.alphas
        if isinstance(alphas, Integral):
            top = api.lasso(design, y, lambda_ratio=1.0, **options).certificate.lambda_max or 1.0
            self.alphas_ = top / total * np.geomspace(1.0, self.eps, check_count("lambdas", alphas, 1))
        else:
            self.alphas_ = -np.sort(-np.array(real_array(alphas, "--lambdas"), np.float64, ndmin=1))

        def held_out_errors(split: tuple[Any, Any]) -> Any:
            train, test = (np.arange(len(y))[part] for part in split)
            own = weights * np.bincount(train, minlength=len(y))
            path = api.path(design, y, self.alphas_ * own.sum(), **self._shared_options(own))
            _warn_of_miss(path)
            return np.average((path.predict(X[test]) - y[test, None]) ** 2, axis=0, weights=weights[test])

        self.mse_path_ = np.column_stack(list(threaded_map(held_out_errors, splits)))
        self.alpha_ = float(self.alphas_[self.mse_path_.mean(axis=1).argmin()])


class OrthogonalMatchingPursuit(MultiOutputMixin, _Estimator):  # type: ignore[misc]
    """Takes `n_nonzero_coefs` atoms, a tenth of the features by default, or stops at residual energy `tol`.

    Atoms are compared at unit length. scikit-learn assumes that they have it, so the two agree if they do.
    """

    def __init__(
        self,
        *,
        n_nonzero_coefs: int | None = None,
        tol: float | None = None,
        fit_intercept: bool = True,
        precompute: Any = "auto",
    ) -> None:
        self.n_nonzero_coefs, self.tol, self.fit_intercept = n_nonzero_coefs, tol, fit_intercept
        self.precompute = precompute

    def fit(self, X: Any, y: Any) -> Self:
        X, y, _, total = self._checked(X, y, None)
        steps = max(X.shape[1] // 10, 1) if self.n_nonzero_coefs is None else self.n_nonzero_coefs
        self.n_nonzero_coefs_ = steps if self.tol is None else None
        options = {"steps": self.n_nonzero_coefs_, "energy": self.tol, "intercept": self.fit_intercept}
        return self._keep(_detached_fit("omp", X, y, **options), total)
