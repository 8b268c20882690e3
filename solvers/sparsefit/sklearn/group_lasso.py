"""The group lasso, at one alpha or at the one that cross-validation chooses."""

from __future__ import annotations

from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Self

from sklearn.base import MultiOutputMixin

from sparsefit.model.column_names import by_position
from sparsefit.options import Options
from sparsefit.sklearn.base import ConvexRegressor, parameters
from sparsefit.sklearn.regressor_cv import RegressorCV
from sparsefit.sklearn.solving import PARAMETERS
from sparsefit.wording import naming_keywords


def _group_options(estimator: GroupLasso | GroupLassoCV, X: Any) -> dict[str, Any]:
    """By position. X is as the caller gave it, with any names."""
    names = list(getattr(X, "column_names", getattr(X, "columns", ()))) or None
    keyword = "group_size" if isinstance(estimator.groups, Integral) else "groups"
    with naming_keywords(PARAMETERS):
        given = Options(group_weights=estimator.weights, **{keyword: estimator.groups})
        placed = by_position(given, names, estimator.n_features_in_, grouped=True)
    return {name: getattr(placed, name) for name in ("groups", "group_size", "group_weights")}


@parameters
class GroupLasso(MultiOutputMixin, ConvexRegressor):  # type: ignore[misc]
    """Minimizes ||y - X w||^2 / (2n) + alpha * sum_g weights[g]*||w_g||.

    `groups` is a size for equal runs, one label per feature, or lists of features; a Series or a dictionary
    is matched by name. `weights` is one number per group, "sqrt-size", or None for ones.
    """

    groups: Any = 1
    alpha: float = 1.0
    _: KW_ONLY
    weights: Any = None
    warm_start: bool = False
    positive: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        matrix, y, weights = self._checked(X, y, sample_weight)
        start = self._warm_start((matrix.shape[1],)) if y.ndim == 1 else None
        groups = _group_options(self, X)
        return self._solve("group-lasso", matrix, y, weights, self.alpha, 1.0, warm_start=start, **groups)


@parameters
class GroupLassoCV(RegressorCV):
    """`GroupLasso` at the alpha with the least mean held-out error. `alphas` and `eps` are `LassoCV`'s."""

    groups: Any = 1
    _: KW_ONLY
    weights: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """`params` go to the splitter: a `groups` among them is of rows, not of features."""
        checked = self._checked(X, y, sample_weight)
        return self._choose_and_solve("group-lasso", *checked, params, **_group_options(self, X))
