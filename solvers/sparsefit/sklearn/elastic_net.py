"""The elastic net and the lasso at one alpha."""

from __future__ import annotations

from dataclasses import KW_ONLY, field
from typing import Any, ClassVar, Self

from sklearn.base import MultiOutputMixin
from sklearn.utils.metadata_routing import UNUSED

from sparsefit.sklearn.base import ConvexRegressor, DescentKeywords, parameters
from sparsefit.sklearn.paths import enet_path
from sparsefit.sklearn.solving import check_ratio


@parameters
class ElasticNet(MultiOutputMixin, DescentKeywords, ConvexRegressor):  # type: ignore[misc]
    """Minimizes ||y - X w||^2 / (2n) + alpha*l1_ratio*||w||_1 + alpha*(1 - l1_ratio)*||w||^2 / 2."""

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    path = staticmethod(enet_path)

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    warm_start: bool = False
    positive: bool = False
    precompute: Any = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        start = self._warm_start((X.shape[1],)) if y.ndim == 1 else None
        return self._solve("lasso", X, y, weights, self.alpha, check_ratio(self.l1_ratio), warm_start=start)


@parameters
class Lasso(ElasticNet):
    """Minimizes ||y - X w||^2 / (2n) + alpha*||w||_1."""

    l1_ratio: float = field(default=1.0, init=False)
