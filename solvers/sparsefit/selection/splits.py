"""The rows that each fold is fitted to, and those that it is scored on."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any, Protocol

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.errors import InputError
from sparsefit.records import record


class Splits(Protocol):
    @property
    def partitions(self) -> list[Indices]:
        """Numberings of the rows, if each fold's two sides are whole parts of one, and can share a pass."""

    def parts(self, fold: int) -> tuple[int, Container[int], int]:
        """That fold's place in `partitions`, the parts that it is fitted to, and the one it holds out."""

    def training(self, fold: int, weights: Floats) -> Floats:
        """The rows' weights in that fold's fit."""

    def held_out(self, fold: int, weights: Floats) -> Floats:
        """Their weights in its score."""

    def totals(self, weights: Floats) -> tuple[Any, Any]:
        """Each fold's share of the total weight in training, and its held-out weight."""

    def table(self) -> dict[str, Indices]:
        """The columns of folds.csv, where everything counts from 1."""


@record
class NumberedSplits:
    """Each row is held out of the fold of its number, and every other fold is fitted to it."""

    numbers: Indices

    @property
    def partitions(self) -> list[Indices]:
        return [self.numbers]

    def parts(self, fold: int) -> tuple[int, Container[int], int]:
        return 0, set(range(self.numbers.max() + 1)) - {fold}, fold

    def training(self, fold: int, weights: Floats) -> Floats:
        return np.where(self.numbers == fold, 0.0, weights)

    def held_out(self, fold: int, weights: Floats) -> Floats:
        return np.where(self.numbers == fold, weights, 0.0)

    def totals(self, weights: Floats) -> tuple[Any, Any]:
        held_out = np.bincount(self.numbers, weights)
        # Not by subtraction, which would lose the others beside one heavy fold.
        training = np.array([np.delete(held_out, fold).sum() for fold in range(len(held_out))])
        return training / held_out.sum(), held_out

    def table(self) -> dict[str, Indices]:
        return {"row": np.arange(1, len(self.numbers) + 1), "fold": self.numbers + 1}


@record
class RepeatedSplits:
    """The `count` numbered folds of one partition after those of another."""

    partitions: list[Indices]
    count: int

    def _repeat(self, fold: int) -> NumberedSplits:
        return NumberedSplits(self.partitions[fold // self.count])

    def parts(self, fold: int) -> tuple[int, Container[int], int]:
        return fold // self.count, *self._repeat(fold).parts(fold % self.count)[1:]

    def training(self, fold: int, weights: Floats) -> Floats:
        return self._repeat(fold).training(fold % self.count, weights)

    def held_out(self, fold: int, weights: Floats) -> Floats:
        return self._repeat(fold).held_out(fold % self.count, weights)

    def totals(self, weights: Floats) -> tuple[Any, Any]:
        shares, held_out = np.hstack([NumberedSplits(numbers).totals(weights) for numbers in self.partitions])
        return shares, held_out

    def table(self) -> dict[str, Indices]:
        numbers = np.concatenate(self.partitions)
        repeats, rows = np.divmod(np.arange(len(numbers)), len(self.partitions[0]))
        return {"repeat": repeats + 1, "row": rows + 1, "fold": numbers + 1}


@record
class ForwardSplits:
    """Each run of rows after the first is held out of a fit to those before it."""

    runs: Indices

    @property
    def partitions(self) -> list[Indices]:
        return [self.runs]

    def parts(self, fold: int) -> tuple[int, Container[int], int]:
        return 0, range(fold + 1), fold + 1

    def training(self, fold: int, weights: Floats) -> Floats:
        return np.where(self.runs <= fold, weights, 0.0)

    def held_out(self, fold: int, weights: Floats) -> Floats:
        return np.where(self.runs == fold + 1, weights, 0.0)

    def totals(self, weights: Floats) -> tuple[Any, Any]:
        by_run = np.bincount(self.runs, weights)
        return by_run.cumsum()[:-1] / by_run.sum(), by_run[1:]

    def table(self) -> dict[str, Indices]:
        """The first run, which no fold holds out, has the number 0."""
        return {"row": np.arange(1, len(self.runs) + 1), "fold": self.runs}


@record
class ListedSplits:
    """Training and test rows, which may overlap, leave rows out, or repeat one to count it again."""

    pairs: list[tuple[Indices, Indices]]

    @property
    def partitions(self) -> list[Indices]:
        return []

    def parts(self, fold: int) -> tuple[int, Container[int], int]:
        raise LookupError("listed splits have no partitions")

    def training(self, fold: int, weights: Floats) -> Floats:
        return weights * np.bincount(self.pairs[fold][0], minlength=len(weights))

    def held_out(self, fold: int, weights: Floats) -> Floats:
        return weights * np.bincount(self.pairs[fold][1], minlength=len(weights))

    def totals(self, weights: Floats) -> tuple[Any, Any]:
        training, held_out = np.array([[weights[rows].sum() for rows in pair] for pair in self.pairs]).T
        return training / weights.sum(), held_out

    def table(self) -> dict[str, Indices]:
        sides = [rows for pair in self.pairs for rows in pair]
        folds, held_out = np.divmod(np.arange(len(sides)).repeat(list(map(len, sides))), 2)
        return {"fold": folds + 1, "row": np.concatenate(sides) + 1, "held_out": held_out}


def separate_folds(splits: Splits, count: int, weights: Floats) -> float:
    """The `count` of folds, over the mean number of times that a row is held out, of those that ever are.

    Holding a row out again brings no new data, so R repeats of K folds are still K.
    """
    if splits.partitions:
        return count / len(splits.partitions)
    held_out = sum(splits.held_out(fold, weights) for fold in range(count))
    return float(count * weights[held_out > 0].sum() / np.sum(held_out))


def row_pairs(splits: Iterable[Any], height: int) -> list[tuple[Indices, Indices]]:
    """From pairs of training and test rows, each as positions or as a mask."""
    rows = np.arange(height)
    try:
        pairs = [(rows[_index(train)], rows[_index(test)]) for train, test in splits]
        if any(side.ndim != 1 for pair in pairs for side in pair):
            raise ValueError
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
