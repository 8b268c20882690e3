"""Checking the weights that model.json gives the levels of its factors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.checker.columns import block_height
from sparsefit.checker.statement import Statement
from sparsefit.results.model_file import SavedModel


def _column_sums(block: Any, weights: Floats) -> Any:
    return weights @ block


def level_failures(model: SavedModel, statement: Statement) -> Iterator[str]:
    """A weight is a sum over n rows, so here it errs by n*eps/2 of the total weight at most.

    The fit had it from a mean and a sum of squares, in three terms that each err by (3n/2 + 8)*eps of that.
    """
    if model.level_weights is None:
        return
    from sparsefit.data.tables.level_weights import level_weights

    total = float(statement.row_weights.sum())
    allowance = (5 * len(statement.row_weights) + 24) * EPSILON * total
    height = block_height(statement.design.shape[1])
    sums = statement.design.reduce(_column_sums, np.add, statement.row_weights, height=height)
    for name, found in level_weights(model.encoding, sums, total).items():
        recorded = model.level_weights[name]
        for level in np.flatnonzero(np.abs(np.subtract(recorded, found)) > allowance)[:1]:
            yield (
                f"model.json:level_weights.{name}, entry {level + 1}: "
                f"recorded {recorded[level]!r}, recomputed {found[level]!r}"
            )
