"""The validation curve, and the choice that is made from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.records import cached_property
from sparsefit.selection.folds import Folding
from sparsefit.selection.measures import MEASURES


@dataclass(frozen=True)
class Curve:
    """The validation curve, simplest model first. `levels` are lambdas or numbers of steps, as `over` says.

    `fold_errors` is folds x levels, under `measure`; less is better. `mean_error` averages the folds by their
    weights, and `standard_error` is sqrt(that average of the squared deviations / (K - 1)). Repeats add
    folds, one after another, and leave K as it is.

    If `l1_ratio` was given, this is the curve of the best mix, and `mixes` has that of each.
    """

    over: str
    levels: Any
    fold_errors: Floats
    mean_error: Floats
    standard_error: Floats
    nonzeros: Indices
    folding: Folding
    measure: str = "deviance"
    l1_ratio: float | None = None
    mixes: tuple[Curve, ...] = ()

    @cached_property
    def folds(self) -> Indices | None:
        """Each row's, from 1, with a row for each repeat. The first run of forward folds has 0. None for
        splits that do not share out the rows."""
        if not self.folding.splits.partitions:
            return None
        numbers, repeats = self.folding.splits.table()["fold"], self.folding.repeats
        return numbers if repeats == 1 else numbers.reshape(repeats, -1)

    @property
    def seed(self) -> int | None:
        """Of the shuffle; None if the folds were given."""
        return self.folding.seed

    def table(self) -> dict[str, Any]:
        """The columns of cv.csv, with one mix after another."""
        if self.mixes:
            tables = [mix.table() for mix in self.mixes]
            return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        mix = {} if self.l1_ratio is None else {"l1_ratio": np.full(len(self.levels), self.l1_ratio)}
        errors = {"mean_error": self.mean_error, "standard_error": self.standard_error}
        return {self.over: self.levels} | mix | errors | {"nonzeros": self.nonzeros}

    @property
    def fold_scores(self) -> Floats:
        """Folds x levels, and more is better: the accuracy, the AUC or C, and else minus the error."""
        return MEASURES[self.measure].is_share - self.fold_errors

    @property
    def minimum(self) -> int:
        return int(np.argmin(self.mean_error))

    @property
    def one_standard_error(self) -> int:
        return simplest_within_error(self.mean_error, self.standard_error)


def simplest_within_error(mean_error: Floats, standard_error: Floats) -> int:
    """The simplest model whose error is within one standard error of the minimum."""
    return int(np.argmax(mean_error <= (mean_error + standard_error)[np.argmin(mean_error)]))


def average_errors(errors: Floats, fold_weights: Any, separate: float) -> tuple[Floats, Floats]:
    """The mean of the errors, which are mixes x folds x levels, and its standard error for that many
    `separate` folds. Both are inf where an error is."""
    shares = fold_weights / fold_weights.sum()
    mean = shares @ errors
    is_finite = np.isfinite(mean)
    # Counts of errors often tie. The simplest such model is the minimum, however its K terms were rounded.
    least = mean.min(where=is_finite, initial=np.inf)
    mean[mean <= least * (1 + (len(shares) + 2) * EPSILON)] = least
    # An error is a square already, so squaring it would overflow from a response of 1e77. hypot does not.
    deviations = np.sqrt(shares / (separate - 1))[:, None] * (errors - mean[:, None])
    return np.where(is_finite, mean, np.inf), np.where(is_finite, np.hypot.reduce(deviations, axis=1), np.inf)
