"""Orthogonal matching pursuit."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, Self

from sklearn.base import MultiOutputMixin

from sparsefit.sklearn.base import Regressor, parameters
from sparsefit.sklearn.solving import detached_fit


@parameters
class OrthogonalMatchingPursuit(MultiOutputMixin, Regressor):  # type: ignore[misc]
    """Takes `n_nonzero_coefs` atoms, a tenth of the features by default, or stops at residual energy `tol`.

    Atoms are compared at unit length. scikit-learn assumes that they have it, so the two agree if they do.
    """

    _: KW_ONLY
    n_nonzero_coefs: int | None = None
    tol: float | None = None
    precompute: Any = "auto"

    def fit(self, X: Any, y: Any) -> Self:
        X, y, _ = self._checked(X, y, None)
        steps = max(X.shape[1] // 10, 1) if self.n_nonzero_coefs is None else self.n_nonzero_coefs
        self.n_nonzero_coefs_ = steps if self.tol is None else None
        options = {"steps": self.n_nonzero_coefs_, "energy": self.tol, "intercept": self.fit_intercept}
        return self._keep(detached_fit("omp", X, y, **options), y, None)
