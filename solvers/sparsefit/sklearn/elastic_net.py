"""The elastic net and the lasso at one alpha."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from sklearn.base import MultiOutputMixin
from sklearn.utils.metadata_routing import UNUSED

from sparsefit.sklearn.base import Regressor
from sparsefit.sklearn.paths import enet_path
from sparsefit.sklearn.solving import check_ratio


class ElasticNet(MultiOutputMixin, Regressor):  # type: ignore[misc]
    """Minimizes ||y - X w||^2 / (2n) + alpha*l1_ratio*||w||_1 + alpha*(1 - l1_ratio)*||w||^2 / 2."""

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    path = staticmethod(enet_path)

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
        precompute: Any = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.precompute = precompute
        self.copy_X = copy_X
        self.selection = selection
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        start = self._warm_start((X.shape[1],)) if y.ndim == 1 else None
        return self._solve("lasso", X, y, weights, self.alpha, check_ratio(self.l1_ratio), warm_start=start)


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
        precompute: Any = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.precompute = precompute
        self.copy_X = copy_X
        self.selection = selection
        self.random_state = random_state
