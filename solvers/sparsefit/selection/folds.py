"""Assigning rows to folds."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Indices
from sparsefit.design.in_memory import label_array
from sparsefit.errors import InputError
from sparsefit.model.problem import Data
from sparsefit.options import check_count


def assign_folds(data: Data, folds: Any, seed: int) -> Indices:
    """Number each row's fold from 0. `folds` is one label per row, or a count.

    Given a count, shuffled rows are dealt out in turn: those with weight first, and for a response of labels
    label by label, so that every fold gets its share of each.
    """
    height = data.raw.shape[0]
    weighted = np.ones(height, bool) if data.weights is None else data.weights > 0
    if np.ndim(folds) == 0:
        count = check_count("folds", folds, 2)
        if count > weighted.sum():
            raise InputError(
                f"--folds {count} is more than the {weighted.sum()} rows to share out. Use fewer."
            )
        strata = data.loss_kind.strata(data.response)
        if strata is not None and np.bincount(strata[weighted], minlength=2).min() < 2:
            raise InputError(
                "the response has a label on one row only, so one fold would be fitted without it.",
                about_data=True,
            )
        shuffled = np.random.default_rng(check_count("seed", seed, 0)).permutation(height)
        keys = ~weighted if strata is None else np.where(weighted, strata, strata + strata.max() + 1)
        numbers = np.empty(height, np.int64)
        numbers[shuffled[np.argsort(keys[shuffled], kind="stable")]] = np.arange(height) % count
        return numbers
    labels = label_array(folds, "the folds")
    if labels.shape != (height,):
        raise InputError(
            f"the folds have {labels.size} labels for {height} rows. Give one for each.", about_data=True
        )
    distinct = np.unique(labels[weighted])
    if len(distinct) < 2:
        raise InputError("--fold-column puts all the rows in one fold. Cross-validation needs two or more.")
    # A fold with no weight changes nothing, so its rows may join any other.
    return np.minimum(np.searchsorted(distinct, labels), len(distinct) - 1)
