"""Assigning rows to folds, and refusing folds that cannot be fitted or scored."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Indices, Mask
from sparsefit.design.in_memory import label_array
from sparsefit.errors import InputError
from sparsefit.model.problem import Data
from sparsefit.options import check_count
from sparsefit.selection.measures import Measure, Unmeasurable


def _piles(data: Data) -> Indices:
    """A number for each row, of which every fold gets its share: its label, or its event and stratum."""
    # The folds are the same whichever label is positive.
    classes = data.loss_kind.classes(1 - data.response if data.has_reversed_labels else data.response)
    if classes is None:
        return np.zeros(len(data.response), np.int64)
    if data.strata is None:
        return classes
    # A stratum goes by its first row, so that the folds do not depend on how it is spelled.
    first_rows = np.unique(data.strata, return_index=True)[1]
    return classes * len(classes) + first_rows[data.strata]


def assign_folds(data: Data, folds: Any, seed: int) -> Indices:
    """Number each row's fold from 0. `folds` is one label per row, or a count.

    Given a count, shuffled rows are dealt out in turn: those with weight first, and pile by pile.
    """
    height = data.raw.shape[0]
    weighted = np.ones(height, bool) if data.weights is None else data.weights > 0
    if np.ndim(folds) == 0:
        count = check_count("folds", folds, 2)
        if count > weighted.sum():
            raise InputError(
                f"--folds {count} is more than the {weighted.sum()} rows to share out. Use fewer."
            )
        piles = _piles(data)
        shuffled = np.random.default_rng(check_count("seed", seed, 0)).permutation(height)
        keys = np.where(weighted, piles, piles + piles.max() + 1)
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


def _fold_name(fold: int, is_in_fold: Mask, folds: Any) -> str:
    """Its number in folds.csv, and the label that the user gave it."""
    if np.ndim(folds) == 0:
        return f"fold {fold + 1}"
    label = label_array(folds, "the folds")[is_in_fold][:1].tolist()[0]
    return f"fold {fold + 1}" + f" ({label!r})" * (label != fold + 1)


def _require_trainable(data: Data, numbers: Indices, weighted: Mask, folds: Any) -> None:
    classes = data.loss_kind.classes(data.response)
    for number, name in data.loss_kind.needed_classes(data.targets()).items():
        rows = weighted & (classes == number)
        holders = np.unique(numbers[rows])
        if len(holders) != 1:
            continue
        fold = _fold_name(int(holders[0]), rows, folds)
        if np.count_nonzero(rows) == 1:
            raise InputError(
                f"the response has {name} on one row only, so the fit that leaves out {fold} would lack it. "
                "Cross-validation needs two such rows or more.",
                about_data=True,
            )
        raise InputError(
            f"every row with {name} is in {fold}, so the fit that leaves it out would have none. Spread "
            "those rows over the folds, or give --folds a count.",
            about_data=True,
        )


def require_usable(data: Data, numbers: Indices, folds: Any, measure: type[Measure]) -> None:
    """Raise, before any fold is fitted, if one cannot be fitted or scored. `folds` is as it was given."""
    targets = data.targets()
    weights = targets.row_weights
    _require_trainable(data, numbers, weights > 0, folds)
    for fold in range(numbers.max() + 1) if measure.compares_rows else ():
        held_out = np.where(numbers == fold, weights, 0.0)
        try:
            measure(data.loss_kind, targets, held_out, data.options.loss_parameter)
        except Unmeasurable as lack:
            raise InputError(
                f"{_fold_name(fold, held_out > 0, folds)} has {lack}, so --measure {measure.name} cannot "
                "score it. Use fewer or other folds, or --measure deviance.",
                about_data=True,
            ) from None
