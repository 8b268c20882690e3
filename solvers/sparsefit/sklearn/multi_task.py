"""Several responses with one support."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from sparsefit.design.in_memory import is_sparse
from sparsefit.errors import InputError
from sparsefit.losses.base import Targets
from sparsefit.losses.squared import SquaredLoss
from sparsefit.sklearn.base import ConvexRegressor, DescentKeywords, parameters, total_weight
from sparsefit.sklearn.paths import enet_path


@parameters
class MultiTaskLasso(DescentKeywords, ConvexRegressor):
    """Minimizes ||Y - X W||_F^2 / (2n) + alpha * sum_j ||W_j||, where W_j is feature j's row of W."""

    l1_ratio = 1.0
    path = staticmethod(enet_path)

    alpha: float = 1.0
    _: KW_ONLY
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight)
        if y.ndim == 1:
            raise InputError("`y` must have a column for each task. For mono-task outputs, use Lasso.")
        y = y.toarray() if is_sparse(y) else y
        shape = y.shape[1], X.shape[1]
        self._solve("lasso", X, y, weights, self.alpha, 1.0, joint=True, warm_start=self._warm_start(shape))
        self.coef_ = self.coef_.reshape(shape)
        # The tolerance on scikit-learn's scale: that of the residual energy with no feature selected.
        null = SquaredLoss(Targets(np.array(y.T, np.float64, order="C"), weights, None, self.fit_intercept))
        self.eps_ = self.tol * float(null.energies.sum()) * len(y) / total_weight(y, weights)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags
