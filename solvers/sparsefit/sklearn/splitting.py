"""From an estimator's `cv` and the metadata given to `fit` to the library's folds."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from sparsefit.arrays import Floats, Indices
from sparsefit.errors import InputError
from sparsefit.selection.splits import row_pairs
from sparsefit.sklearn.solving import PARAMETERS
from sparsefit.wording import naming_keywords

Pairs = list[tuple[Indices, Indices]]
_DEFAULT_FOLDS = 5


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def refuse_unrouted(metadata: dict[str, Any]) -> None:
    if metadata:
        raise InputError(
            f"`{next(iter(metadata))}` can be passed on only by metadata routing. "
            "Call `sklearn.set_config(enable_metadata_routing=True)`, or leave it out."
        )


def splitter_router(estimator: Any) -> Any:
    # Only a splitter takes metadata, and `check_cv` would use up an iterator of splits.
    splitter = check_cv(estimator.cv if hasattr(estimator.cv, "split") else None)
    router = MetadataRouter(owner=type(estimator).__name__).add_self_request(estimator)
    return router.add(splitter=splitter, method_mapping=MethodMapping().add(caller="fit", callee="split"))


def split(
    estimator: Any, X: Any, y: Any, weights: Floats | None, metadata: dict[str, Any]
) -> tuple[Pairs, dict[str, Any]]:
    """Return each fold's training and test rows, and the metadata for a scorer.

    Without routing, `groups` goes to the splitter, and the weights to the scorer.
    """
    weighting = {} if weights is None else {"sample_weight": weights}
    if not is_routing():
        refuse_unrouted({name: value for name, value in metadata.items() if name != "groups"})
        for_splitter, for_scorer = metadata, weighting
    elif metadata or weighting:
        routed = process_routing(estimator, "fit", **weighting, **metadata)
        for_splitter, for_scorer = routed.splitter.split, routed.scorer.score if "scorer" in routed else {}
    else:
        for_splitter, for_scorer = {}, {}
    cv = estimator.cv
    if cv is None and is_classifier(estimator):
        # scikit-learn refuses more stratified folds than the largest class has rows.
        cv = int(np.clip(np.unique(y, return_counts=True)[1].max(), 2, _DEFAULT_FOLDS))
    if hasattr(cv, "split") or not np.iterable(cv):
        cv = list(check_cv(cv, y, classifier=is_classifier(estimator)).split(X, y, **for_splitter))
    with naming_keywords(PARAMETERS):
        return row_pairs(cv, len(y)), for_scorer


def weighted_folds(pairs: Pairs, weights: Floats) -> Indices:
    """The folds with weight both in training and in testing. No other has a score."""
    folds = np.flatnonzero([weights[train].any() and weights[test].any() for train, test in pairs])
    if not len(folds):
        raise InputError(
            "`cv` has no fold with weight on both its training rows and its test rows. "
            "Shuffle the folds, or leave out the rows whose `sample_weight` is 0."
        )
    return folds


def threads_of(n_jobs: int | None) -> int | None:
    return n_jobs if n_jobs and n_jobs > 0 else None
