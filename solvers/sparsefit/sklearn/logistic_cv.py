"""Logistic and multinomial regression at the C and l1 ratio that cross-validation chooses."""

from __future__ import annotations

from dataclasses import KW_ONLY
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import UNUSED, MethodMapping, process_routing

from sparsefit.arrays import Floats, Indices
from sparsefit.errors import InputError
from sparsefit.selection.held_out import FoldFitter
from sparsefit.selection.splits import splits_of
from sparsefit.sklearn.base import parameters
from sparsefit.sklearn.classifier import (
    PENALTY_RATIOS,
    Classifier,
    check_inverse_strength,
    check_penalty,
    least_equivalent,
)
from sparsefit.sklearn.logistic import SparseLogisticRegression
from sparsefit.sklearn.scoring import fold_scorer, on_rows
from sparsefit.sklearn.solving import check_ratios, open_run, warn_of_misses
from sparsefit.sklearn.splitting import (
    Pairs,
    is_routing,
    refuse_unrouted,
    split,
    splitter_router,
    threads_of,
    weighted_folds,
)
from sparsefit.threads import limit_threads


def _is_default(value: Any) -> bool:
    """scikit-learn writes "warn" for a default that it is about to change."""
    return value is None or (isinstance(value, str) and value == "warn")


def _grid(Cs: Any) -> Floats:
    values = (
        np.logspace(-4, 4, max(int(Cs), 0)) if isinstance(Cs, Integral) else np.array(Cs, object, ndmin=1)
    )
    if not len(values):
        raise InputError(f"`Cs` must be a count above zero or a list of values, not {Cs!r}.")
    return np.array([check_inverse_strength("Cs", C) for C in values])


@parameters
class SparseLogisticRegressionCV(Classifier):
    """`SparseLogisticRegression` at the C and l1 ratio with the best mean `scoring`, accuracy by default.

    This is scikit-learn's `LogisticRegressionCV` with an l1 ratio of 1 by default. `Cs` is a list, or how
    many to take from 1e-4 to 1e4. Without `refit`, the model is the mean of each fold's best, which solves no
    one problem, so `certificate_` is None. A fold with no weight has NaN for its scores and coefficients.
    """

    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    _: KW_ONLY
    Cs: Any = 10
    l1_ratios: Any = None
    cv: Any = None
    scoring: Any = None
    refit: bool = True
    use_legacy_attributes: bool | str = True
    penalty: str = "deprecated"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """`params`, such as `groups`, go to the splitter and the scorer."""
        check_penalty(self.penalty)
        given = 1.0 if _is_default(self.l1_ratios) else self.l1_ratios
        self.l1_ratios_ = check_ratios("l1_ratios", PENALTY_RATIOS.get(self.penalty, given))
        self.Cs_ = _grid(self.Cs)
        X, y, sample_weights = self._checked(X, y, sample_weight)
        numbers = self._number_classes(y)
        weights = self._row_weights(numbers, sample_weights)
        pairs, metadata = split(self, X, y, sample_weights, params)
        folds = weighted_folds(pairs, weights)
        with limit_threads(threads_of(self.n_jobs)):
            paths, iterations = self._fit_folds(X, numbers, weights, pairs, folds)
            scores = np.full(iterations.shape, np.nan)
            for fold in folds:
                scores[fold] = self._score_fold(X, y, pairs[fold][1], paths[fold], metadata)
            C, l1_ratio, mean_of_best = self._choose(paths, scores)
            if self.refit:
                self._solve(X, numbers, weights, C, l1_ratio, None)
            else:
                self.coef_, self.intercept_ = self._parts(mean_of_best)
                self.certificate_ = None
        self._keep_search(C, l1_ratio, paths, scores, iterations)
        return self

    def _fit_folds(
        self, X: Any, numbers: Indices, weights: Floats, pairs: Pairs, folds: Indices
    ) -> tuple[Floats, Indices]:
        """Return a table of coefficients, and the iterations, for each of folds x ratios x Cs.

        A table has a row for each output, which ends with its intercept if there is one.
        """
        for fold in folds:
            train = pairs[fold][0]
            self._require_every_class(numbers[train], weights[train], f"`cv` trains its fold {fold + 1} with")
        order = np.argsort(self.Cs_, kind="stable")
        places = [(kept, ratio) for kept in range(len(folds)) for ratio in range(len(self.l1_ratios_))]
        with open_run("lasso", X, numbers, has_folds=True, **self._loss_options(weights)) as run:
            fitter = FoldFitter(run, splits_of([pairs[fold] for fold in folds], weights), None)
            # The fitter scales lambda by a fold's share of the weight, and C is the same in every fold.
            lambdas = 1 / np.outer(fitter.shares, self.Cs_[order])
            jobs = [
                partial(fitter.with_ratio(self.l1_ratios_.item(ratio)).stages_without, kept, lambdas[kept])
                for kept, ratio in places
            ]
            fits = [own.penalized for _, own in fitter.run_all(jobs)]
        warn_of_misses(np.array([solutions.figures["status"] for solutions in fits]))
        shape, outputs = (len(pairs), len(self.l1_ratios_), len(order)), run.data.outputs or 1
        paths, iterations = np.full((*shape, outputs, X.shape[1] + 1), np.nan), np.zeros(shape, np.int64)
        for (kept, ratio), solutions in zip(places, fits, strict=True):
            coefficients = solutions.rows.to_scipy().toarray().reshape(len(order), outputs, -1)
            coefficients = np.array(list(map(least_equivalent, coefficients, self.Cs_[order])))
            intercepts = solutions.figures["intercept"].reshape(len(order), outputs)
            paths[folds[kept], ratio, order] = np.dstack([coefficients, intercepts])
            iterations[folds[kept], ratio, order] = np.maximum(solutions.figures["iterations"], 1)
        return paths if self.fit_intercept else paths[..., :-1], iterations

    def _parts(self, table: Floats) -> tuple[Floats, Floats]:
        """The coefficients and the intercepts."""
        return (table[:, :-1], table[:, -1]) if self.fit_intercept else (table, np.zeros(len(table)))

    def _score_fold(self, X: Any, y: Any, test: Indices, tables: Floats, metadata: dict[str, Any]) -> Floats:
        X, y, own = X[test], y[test], on_rows(metadata, test, len(y))
        if self._scoring == "accuracy" and own.keys() <= {"sample_weight"}:
            return self._accuracies(X, y, tables, own.get("sample_weight"))
        scorer = fold_scorer(get_scorer(self._scoring), self.classes_)
        scores = np.empty(tables.shape[:2])
        for ratio, strength in np.ndindex(scores.shape):
            model = SparseLogisticRegression(C=self.Cs_.item(strength), l1_ratio=self.l1_ratios_.item(ratio))
            model.classes_ = self.classes_
            model.coef_, model.intercept_ = self._parts(tables[ratio, strength])
            scores[ratio, strength] = scorer(model, X, y, **own)
        return scores

    def _accuracies(self, X: Any, y: Any, tables: Floats, weights: Floats | None) -> Floats:
        """From one product. On small data, a scorer's checks of each model take longer than all the fits."""
        coefficients, intercepts = self._parts(tables.reshape(-1, tables.shape[-1]))
        linear = (X @ coefficients.T + intercepts).T.reshape(*tables.shape[:-1], len(y))
        best = linear.argmax(axis=2) if tables.shape[2] > 1 else (linear[:, :, 0] > 0).astype(np.int64)
        accuracies: Floats = np.average(self.classes_[best] == y, axis=2, weights=weights)
        return accuracies

    def _choose(self, paths: Floats, scores: Floats) -> tuple[float, float, Floats]:
        """Return C, the l1 ratio, and the mean of the folds' tables at what was chosen for each."""
        folds = np.flatnonzero(~np.isnan(scores).all(axis=(1, 2)))
        if not len(folds):
            raise InputError("`scoring` is NaN in every fold. Take folds whose test rows hold every class.")
        # Among equals the first C wins, and then the first ratio.
        merits = np.where(np.isnan(scores), -np.inf, scores)[folds].swapaxes(1, 2).reshape(len(folds), -1)
        best = merits.sum(axis=0).argmax() if self.refit else merits.argmax(axis=1)
        strengths, ratios = np.divmod(best, len(self.l1_ratios_))
        table = paths[folds, ratios, strengths].mean(axis=0)
        return float(self.Cs_[strengths].mean()), float(self.l1_ratios_[ratios].mean()), table

    def _keep_search(self, C: float, l1_ratio: float, paths: Any, scores: Any, iterations: Any) -> None:
        """In either of scikit-learn's two layouts."""
        self.C_: Any = C
        self.l1_ratio_: Any = l1_ratio
        self.coefs_paths_, self.scores_, self.n_iter_ = paths, scores, iterations
        if not self.use_legacy_attributes:
            return
        # By class; the ratios come after the Cs, and have an axis only if they were given.
        paths, scores, iterations = (
            table[:, 0] if _is_default(self.l1_ratios) else table.swapaxes(1, 2)
            for table in (paths, scores, iterations)
        )
        classes = self.classes_[-len(self.coef_) :]
        self.C_, self.l1_ratio_ = np.full(len(classes), C), np.full(len(classes), l1_ratio)
        self.coefs_paths_ = dict(zip(classes, np.moveaxis(paths, -2, 0), strict=True))
        self.scores_ = dict.fromkeys(classes, scores)
        self.n_iter_ = iterations[None]

    @property
    def _scoring(self) -> Any:
        return "accuracy" if _is_default(self.scoring) else self.scoring

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> Any:
        """By `scoring`."""
        metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
        if not is_routing():
            refuse_unrouted(score_params)
        elif metadata or score_params:
            metadata = process_routing(self, "score", **metadata, **score_params).scorer.score
        return get_scorer(self._scoring)(self, X, y, **metadata)

    def get_metadata_routing(self) -> Any:
        calls = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
        return splitter_router(self).add(scorer=get_scorer(self._scoring), method_mapping=calls)
