"""From the folds that were asked for to those that are fitted, and the refusal of any that cannot be."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.labels import label_array
from sparsefit.design.memory import budget
from sparsefit.errors import InputError
from sparsefit.model.data import Data
from sparsefit.options import check_count
from sparsefit.records import record
from sparsefit.selection.dealing import runs_in_time, shuffled_rows, time_order, whole_groups
from sparsefit.selection.measures import Measure, Unmeasurable
from sparsefit.selection.splits import (
    ForwardSplits,
    NumberedSplits,
    RepeatedSplits,
    Splits,
    row_pairs,
    splits_of,
)

DEFAULT_FOLDS = 10
MOST_REPEATS = 1000
# For each repeat: a row's fold, and its three columns of folds.csv with their temporaries.
_SAVED_ROW_BYTES = 64


def is_splits(folds: Any) -> bool:
    """Whether these are folds as scikit-learn has them: a splitter, or pairs of training and test rows."""
    if isinstance(folds, list | tuple):
        return any(isinstance(fold, list | tuple) for fold in folds[:1])
    return isinstance(folds, Iterator) or (hasattr(folds, "split") and not isinstance(folds, str | bytes))


@record
class FoldRequest:
    """`folds` is a count, what `is_splits`, or None. `labels` and `times` have a value for each row."""

    folds: Any = None
    labels: Any = None
    times: Any = None
    repeats: int = 1
    seed: int = 0

    def check(self) -> None:
        """What needs no data."""
        is_listed = is_splits(self.folds)
        if self.times is not None and (self.labels is not None or is_listed):
            other = "--fold-column" if self.labels is not None else "splits that are given"
            raise InputError(f"--time-column cannot be combined with {other}: each decides the folds.")
        if is_listed and self.labels is not None and not hasattr(self.folds, "split"):
            raise InputError(
                "--fold-column cannot be combined with a list of splits: each decides the folds."
            )
        if check_count("repeats", self.repeats, 1) > MOST_REPEATS:
            raise InputError(f"--repeats may be at most {MOST_REPEATS}.")
        is_fixed = is_listed or self.times is not None or (self.labels is not None and self.folds is None)
        if self.repeats > 1 and is_fixed:
            raise InputError(
                "--repeats shuffles the folds again, and these are not shuffled, so each repeat would be the "
                "same. Leave it out, or give --folds a count and no times."
            )


@record
class Folding:
    """The folds of one run. `scheme` is the certificate's: None for shuffled or labelled rows, and else
    "groups", "forward", "given" for splits that share out the rows, or "listed" for any others."""

    splits: Splits
    count: int  # in one repeat
    scheme: str | None = None
    repeats: int = 1
    seed: int | None = None  # of the shuffles, if there are any
    labels: list[Any] | None = None  # the user's, for each fold

    def name(self, fold: int) -> str:
        """As folds.csv has it, with the label that the user gave it."""
        repeat, number = divmod(fold, self.count)
        name = f"fold {number + 1}" + f" of repeat {repeat + 1}" * (self.repeats > 1)
        label = number + 1 if self.labels is None else self.labels[number]
        return name if label == number + 1 else f"{name} ({label!r})"

    def claims(self) -> dict[str, Any]:
        """The certificate's fields that do not apply are left out."""
        claims = {"scheme": self.scheme, "repeats": self.repeats if self.repeats > 1 else None}
        claims |= {"folds": self.count, "seed": self.seed}
        return {name: value for name, value in claims.items() if value is not None}


def classes_of(data: Data) -> Indices | None:
    """The folds are the same whichever label is positive."""
    return data.loss_kind.classes(1 - data.response if data.has_reversed_labels else data.response)


def _piles(data: Data) -> Indices:
    """A number for each row, of which every fold gets its share: its label, or its event and stratum."""
    classes = classes_of(data)
    if classes is None:
        return np.zeros(len(data.response), np.int64)
    if data.strata is None:
        return classes
    # A stratum goes by its first row, so that the folds do not depend on how it is spelled.
    first_rows = np.unique(data.strata, return_index=True)[1]
    return classes * len(classes) + first_rows[data.strata]


def _one_for_each_row(values: Any, name: str, height: int) -> Any:
    labels = label_array(values, name)
    if labels.shape != (height,):
        raise InputError(
            f"{name} have {labels.size} labels for {height} rows. Give one for each.", about_data=True
        )
    return labels


def _labelled(labels: Any, weighted: Mask) -> Folding:
    distinct = np.unique(labels[weighted])
    if len(distinct) < 2:
        raise InputError(
            "the folds' labels put all the rows in one fold. Cross-validation needs two or more."
        )
    # A fold with no weight changes nothing, so its rows may join any other.
    numbers = np.minimum(np.searchsorted(distinct, labels), len(distinct) - 1)
    return Folding(NumberedSplits(numbers), len(distinct), labels=distinct.tolist())


def _splits_by(splitter: Any, data: Data, groups: Any) -> list[Any]:
    """A splitter sees the number of rows, their classes or else the response, and their groups."""
    classes = classes_of(data)
    response = data.response[:, 0] if classes is None else classes
    try:
        return list(splitter.split(np.empty((len(response), 0)), response, groups))
    except ValueError as error:
        hint = " Its groups are those of --fold-column." * ("groups" in str(error))
        raise InputError(
            f"--folds {type(splitter).__name__} cannot split these rows: {error}{hint}"
        ) from None


def _given(data: Data, folds: Any, groups: Any, weights: Floats) -> Folding:
    pairs = row_pairs(_splits_by(folds, data, groups) if hasattr(folds, "split") else folds, len(weights))
    for number, (training, held_out) in enumerate(pairs, 1):
        shared = np.intersect1d(training, held_out)
        if len(shared):
            raise InputError(
                f"fold {number} of --folds has the row at position {shared[0]} among both its training rows "
                "and its test rows, so its error would not be held out. Put that row on one side."
            )
        for rows, side in ((training, "training"), (held_out, "test")):
            if not weights[rows].any():
                raise InputError(f"fold {number} of --folds has no {side} row with weight. Leave it out.")
    if len({np.unique(held_out[weights[held_out] > 0]).tobytes() for _, held_out in pairs}) < 2:
        raise InputError(
            "--folds tests on one set of rows, which gives no standard error. Cross-validation needs two "
            "or more."
        )
    splits = splits_of(pairs, weights)
    return Folding(splits, len(pairs), "given" if splits.partitions else "listed")


def assign_folds(data: Data, request: FoldRequest) -> Folding:
    height, weights = data.raw.shape[0], data.targets().row_weights
    weighted = weights > 0
    labels = None if request.labels is None else _one_for_each_row(request.labels, "the folds", height)
    if is_splits(request.folds):
        return _given(data, request.folds, labels, weights)
    if labels is not None and request.folds is None:
        return _labelled(labels, weighted)
    count = check_count("folds", DEFAULT_FOLDS if request.folds is None else request.folds, 2)
    if request.times is not None:
        order = time_order(_one_for_each_row(request.times, "the times", height))
        return Folding(ForwardSplits(runs_in_time(order, weighted, count)), count, "forward")
    seed, repeats = check_count("seed", request.seed, 0), int(request.repeats)
    budget().require(
        _SAVED_ROW_BYTES * height * (repeats - 1), f"the folds of {repeats} repeats", "repeat less"
    )
    random = np.random.default_rng(seed)
    if labels is None:
        dealt = [shuffled_rows(_piles(data), weighted, count, random) for _ in range(repeats)]
    else:
        dealt = [whole_groups(labels, classes_of(data), weighted, count, random) for _ in range(repeats)]
    splits = NumberedSplits(dealt[0]) if repeats == 1 else RepeatedSplits(dealt, count)
    return Folding(splits, count, None if labels is None else "groups", repeats, seed)


def _lack_of_class(folding: Folding, fold: int, rows: Mask, name: str) -> InputError:
    """`rows` are those of a class, none of which that fold is fitted to."""
    where = folding.name(fold)
    if np.count_nonzero(rows) == 1:
        fault = (
            f"the response has {name} on one row only, so the fit that leaves out {where} would lack it. "
            "Cross-validation needs two such rows or more."
        )
    elif folding.scheme == "forward":
        fault = f"no row before {where} has {name}, so its fit would have none. Use fewer folds."
    elif folding.scheme == "listed":
        fault = f"no training row of {where} has {name}, so its fit would have none. Use other splits."
    else:
        remedy = "Spread those rows over the folds, or give --folds a count"
        if folding.scheme == "groups":
            remedy = "Those rows must be in several groups of --fold-column, or try another --seed"
        fault = (
            f"every row with {name} is in {where}, so the fit that leaves it out would have none. {remedy}."
        )
    return InputError(fault, about_data=True)


def require_usable(data: Data, folding: Folding, measure: type[Measure]) -> None:
    """Raise, before any fold is fitted, if one cannot be fitted or scored."""
    targets = data.targets()
    weights, splits = targets.row_weights, folding.splits
    folds = range(folding.count * folding.repeats)
    classes = data.loss_kind.classes(data.response)
    for number, name in data.loss_kind.needed_classes(targets).items():
        rows = (weights > 0) & (classes == number)
        for fold in folds if rows.any() else ():
            if not splits.training(fold, weights)[rows].any():
                raise _lack_of_class(folding, fold, rows, name)
    for fold in folds if measure.compares_rows else ():
        try:
            measure(data.loss_kind, targets, splits.held_out(fold, weights), data.options.loss_parameter)
        except Unmeasurable as lack:
            raise InputError(
                f"{folding.name(fold)} has {lack}, so --measure {measure.name} cannot "
                "score it. Use fewer or other folds, or --measure deviance.",
                about_data=True,
            ) from None
