"""Which fold each row must be in. Folds count from 1, as in folds.csv."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Indices
from sparsefit.checker.losses import loss_of
from sparsefit.checker.statement import Statement


def _piles(statement: Statement) -> Indices:
    """Number the rows with weight, then the rest; each kind by kind if the loss tells kinds of row apart."""
    kinds, places = np.unique(loss_of(statement).row_kinds(statement.fit_response), return_inverse=True)
    return np.where(statement.row_weights > 0, places, len(kinds) + places)


def shuffled_folds(statement: Statement, count: int, seed: int, repeats: int = 1) -> Indices:
    """For each repeat, shuffle the rows, and deal out one pile after another."""
    height, piles = len(statement.row_weights), _piles(statement)
    random = np.random.default_rng(seed)
    table = np.empty((repeats, height), np.int64)
    for numbers in table:
        shuffled = random.permutation(height)
        dealt = shuffled[np.lexsort((np.arange(height), piles[shuffled]))]
        numbers[dealt] = np.arange(height) % count + 1
    return table


def could_be_shuffled(statement: Statement, count: int, numbers: Indices) -> bool:
    """Whether each fold has as many rows of each pile as it gets under every seed."""
    piles, example = _piles(statement), shuffled_folds(statement, count, 0)[0]
    return np.array_equal(numbers[np.lexsort((numbers, piles))], example[np.lexsort((example, piles))])


def labelled_folds(statement: Statement, labels: Any) -> Indices:
    """Number the labels in sorted order. One that has no weight joins the next, or else the last."""
    weighted = np.unique(labels[statement.row_weights > 0])
    return np.searchsorted(weighted[:-1], labels) + 1
