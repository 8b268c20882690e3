"""The elastic net and the lasso at the penalty that cross-validation chooses."""

from __future__ import annotations

from typing import Any, Self

from sparsefit.sklearn.paths import DEFAULT_ALPHAS, enet_path, lasso_path
from sparsefit.sklearn.regressor_cv import RegressorCV


class ElasticNetCV(RegressorCV):
    """`ElasticNet` at the alpha and l1 ratio with the least mean held-out error.

    `l1_ratio` is a number or a list. `alphas` is a list, or how many to take for each ratio, from the largest
    useful one down to `eps` times it.
    """

    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = DEFAULT_ALPHAS,
        cv: Any = None,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-8,
        positive: bool = False,
        n_jobs: int | None = None,
        precompute: Any = "auto",
        verbose: int = 0,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.positive = positive
        self.n_jobs = n_jobs
        self.precompute = precompute
        self.verbose = verbose
        self.copy_X = copy_X
        self.selection = selection
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """`params`, such as `groups`, go to the splitter."""
        return self._choose_and_solve("lasso", *self._checked(X, y, sample_weight), params)


class LassoCV(RegressorCV):
    """`Lasso` at the alpha with the least mean held-out error.

    `alphas` is a list, or how many to take from the largest useful one down to `eps` times it.
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = DEFAULT_ALPHAS,
        cv: Any = None,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-8,
        positive: bool = False,
        n_jobs: int | None = None,
        precompute: Any = "auto",
        verbose: int = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.positive = positive
        self.n_jobs = n_jobs
        self.precompute = precompute
        self.verbose = verbose
        self.copy_X = copy_X
        self.selection = selection
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """`params`, such as `groups`, go to the splitter."""
        return self._choose_and_solve("lasso", *self._checked(X, y, sample_weight), params)
