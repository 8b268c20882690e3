"""The elastic net and the lasso at the penalty that cross-validation chooses."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

from sparsefit.sklearn.base import parameters
from sparsefit.sklearn.paths import enet_path, lasso_path
from sparsefit.sklearn.regressor_cv import RegressorCV


@parameters
class ElasticNetCV(RegressorCV):
    """`ElasticNet` at the alpha and l1 ratio with the least mean held-out error.

    `l1_ratio` is a number or a list. `alphas` is a list, or how many to take for each ratio, from the largest
    useful one down to `eps` times it.
    """

    path = staticmethod(enet_path)

    _: KW_ONLY
    l1_ratio: Any = 0.5


class LassoCV(RegressorCV):
    """`Lasso` at the alpha with the least mean held-out error.

    `alphas` is a list, or how many to take from the largest useful one down to `eps` times it.
    """

    path = staticmethod(lasso_path)
