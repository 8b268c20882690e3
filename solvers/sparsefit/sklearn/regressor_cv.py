"""Choosing a regressor's alpha and l1 ratio on the library's folds, by scikit-learn's rule."""

from __future__ import annotations

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.errors import InputError
from sparsefit.selection.held_out import FoldFitter
from sparsefit.selection.splits import splits_of
from sparsefit.sklearn.base import ConvexRegressor, DescentKeywords, parameters
from sparsefit.sklearn.paths import DEFAULT_ALPHAS, alpha_grid, is_count
from sparsefit.sklearn.solving import check_ratios, open_run, warn_of_misses
from sparsefit.sklearn.splitting import Pairs, split, splitter_router, threads_of, weighted_folds
from sparsefit.threads import limit_threads


@parameters
class RegressorCV(DescentKeywords, ConvexRegressor):
    """The least plain mean of the folds' squared errors wins. A fold with no weight has the error NaN."""

    _: KW_ONLY
    eps: float = 1e-3
    alphas: Any = DEFAULT_ALPHAS
    cv: Any = None
    positive: bool = False
    n_jobs: int | None = None
    precompute: Any = "auto"
    verbose: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """`params`, such as `groups`, go to the splitter."""
        return self._choose_and_solve("lasso", *self._checked(X, y, sample_weight), params)

    def _choose_and_solve(
        self, solver: str, X: Any, y: Any, weights: Floats | None, metadata: dict[str, Any], **options: Any
    ) -> Self:
        ratios = check_ratios("l1_ratio", getattr(self, "l1_ratio", 1.0))
        pairs, _ = split(self, X, y, weights, metadata)
        with limit_threads(threads_of(self.n_jobs)):
            grids, errors = self._errors(solver, X, y, pairs, ratios, self._shared_options(weights) | options)
            means = np.nanmean(errors, axis=2)
            if not np.isfinite(means).any():
                raise InputError("the held-out error overflows float64 at every alpha. Rescale `y`.")
            best = np.unravel_index(means.argmin(), means.shape)
            self.alpha_, ratio = float(grids[best]), float(ratios[best[0]])
            self.alphas_ = grids if len(ratios) > 1 and is_count(self.alphas) else grids[0]
            self.mse_path_ = errors.squeeze()
            if hasattr(self, "l1_ratio"):
                self.l1_ratio_ = ratio
            return self._solve(solver, X, y, weights, self.alpha_, ratio, **options)

    def _errors(
        self, solver: str, X: Any, y: Any, pairs: Pairs, ratios: Floats, options: dict[str, Any]
    ) -> tuple[Floats, Floats]:
        """Return the alphas, ratios x alphas, and the errors, ratios x alphas x folds."""
        with open_run(solver, X, y, has_folds=True, **options) as run:
            weights = run.data.targets().row_weights
            folds, total = weighted_folds(pairs, weights), weights.sum()
            fitter = FoldFitter(run, splits_of([pairs[fold] for fold in folds], weights), None)
            top = run.begin(fitter.problem)[1][0] / total
            grids = np.array([alpha_grid(self.alphas, self.eps, ratio, top) for ratio in ratios])
            jobs = [
                partial(fitter.with_ratio(ratio).score, fold, total * grid)
                for ratio, grid in zip(ratios.tolist(), grids, strict=True)
                for fold in range(len(folds))
            ]
            found, statuses = zip(*fitter.run_all(jobs), strict=True)
        warn_of_misses(np.array(statuses))
        errors = np.full((*grids.shape, len(pairs)), np.nan)
        errors[:, :, folds] = np.reshape(found, (len(ratios), len(folds), -1)).swapaxes(1, 2)
        return grids, errors

    def get_metadata_routing(self) -> Any:
        return splitter_router(self)
