"""Which fold each row must be in. Folds count from 1, as in folds.csv."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Indices, Mask
from sparsefit.checker.losses import loss_of
from sparsefit.checker.statement import Statement


def _piles(statement: Statement) -> list[Mask]:
    """The rows with weight, then the rest; each kind by kind if the loss tells kinds of row apart."""
    weighted, kinds = statement.row_weights > 0, loss_of(statement).row_kinds(statement.fit_response)
    return [part & (kinds == kind) for part in (weighted, ~weighted) for kind in np.unique(kinds)]


def shuffled_folds(statement: Statement, count: int, seed: int) -> Indices:
    """Shuffle the rows, and deal out one pile after another."""
    height = len(statement.row_weights)
    shuffled = np.random.default_rng(seed).permutation(height)
    dealt = np.concatenate([shuffled[pile[shuffled]] for pile in _piles(statement)])
    numbers = np.empty(height, np.int64)
    numbers[dealt] = np.arange(height) % count + 1
    return numbers


def could_be_shuffled(statement: Statement, count: int, numbers: Indices) -> bool:
    """Whether each fold has as many rows of each pile as it gets under every seed."""
    if len(numbers) != len(statement.row_weights):
        return False
    example = shuffled_folds(statement, count, 0)
    return all(np.array_equal(np.sort(numbers[pile]), np.sort(example[pile])) for pile in _piles(statement))


def labelled_folds(statement: Statement, labels: Any) -> Indices:
    """Number the labels in sorted order. One that has no weight joins the next, or else the last."""
    weighted = np.unique(labels[statement.row_weights > 0])
    return np.searchsorted(weighted[:-1], labels) + 1
