"""The rows that each fold is fitted to, and those that it is scored on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.errors import InputError
from sparsefit.records import record


class Splits(Protocol):
    @property
    def numbers(self) -> Indices | None:
        """Each row's fold, if it is held out of exactly one, and every other is fitted to it."""

    def training(self, fold: int, weights: Floats) -> Floats:
        """The rows' weights in that fold's fit."""

    def held_out(self, fold: int, weights: Floats) -> Floats:
        """Their weights in its score."""

    def totals(self, weights: Floats) -> tuple[Any, Any]:
        """Each fold's share of the total weight in training, and its held-out weight."""


@record
class NumberedSplits:
    numbers: Indices

    def training(self, fold: int, weights: Floats) -> Floats:
        return np.where(self.numbers == fold, 0.0, weights)

    def held_out(self, fold: int, weights: Floats) -> Floats:
        return np.where(self.numbers == fold, weights, 0.0)

    def totals(self, weights: Floats) -> tuple[Any, Any]:
        held_out = np.bincount(self.numbers, weights)
        # Not by subtraction, which would lose the others beside one heavy fold.
        training = np.array([np.delete(held_out, fold).sum() for fold in range(len(held_out))])
        return training / held_out.sum(), held_out


@record
class ListedSplits:
    """Training and test rows, which may overlap, leave rows out, or repeat one to count it again."""

    pairs: list[tuple[Indices, Indices]]
    numbers: None = None

    def training(self, fold: int, weights: Floats) -> Floats:
        return weights * np.bincount(self.pairs[fold][0], minlength=len(weights))

    def held_out(self, fold: int, weights: Floats) -> Floats:
        return weights * np.bincount(self.pairs[fold][1], minlength=len(weights))

    def totals(self, weights: Floats) -> tuple[Any, Any]:
        training, held_out = np.array([[weights[rows].sum() for rows in pair] for pair in self.pairs]).T
        return training / weights.sum(), held_out


def row_pairs(splits: Iterable[Any], height: int) -> list[tuple[Indices, Indices]]:
    """From pairs of training and test rows, each as positions or as a mask."""
    rows = np.arange(height)
    try:
        pairs = [(rows[_index(train)], rows[_index(test)]) for train, test in splits]
    except IndexError as error:
        raise InputError(f"--folds must give positions among the {height} rows, or masks: {error}.") from None
    except (TypeError, ValueError):
        raise InputError("--folds must list pairs: each fold's training rows, and its test rows.") from None
    if not pairs:
        raise InputError("--folds gives no split. An iterator of splits serves only once, so give a list.")
    return pairs


def _index(rows: Any) -> Any:
    return list(rows) if isinstance(rows, tuple) else rows  # NumPy would take a tuple for several axes.


def splits_of(pairs: list[tuple[Indices, Indices]], weights: Floats) -> Splits:
    """Numbered where that says the same, since such folds can share one pass over the matrix."""
    listed, once = ListedSplits(pairs), np.ones(len(weights))
    if sum(len(test) for _, test in pairs) != len(weights):
        return listed
    numbers = np.full(len(weights), -1)
    for fold, (_, test) in enumerate(pairs):
        numbers[test] = fold
        if not weights[test].any() or np.any(listed.training(fold, once) + listed.held_out(fold, once) != 1):
            return listed
    return NumberedSplits(numbers) if numbers.min() >= 0 else listed
