"""The test of `no-optimum`: along the recorded direction no row's loss rises, and some row's falls."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.verify.accurate import accurate_fit, added
from sparsefit.verify.statement import Statement

# A margin within this share of the magnitudes of its terms is a tie. It is a fifth of the numerical rank's.
_TIE = 2e-13


def _magnitudes(index: Indices, direction: Floats, block: Any) -> list[Floats]:
    return [abs(block[:, index].astype(np.float64)) @ np.abs(direction)]


def separates(statement: Statement, outcomes: Floats, proof: dict[str, Any], lam: float) -> bool:
    """Whether `proof`, a certificate's `separation`, shows that there is no optimum at `lam`."""
    options, index = statement.options, np.array(proof["columns"], np.int64) - 1
    direction, intercept = np.array(proof["direction"], np.float64), float(proof["intercept"])
    free = statement.free_columns(lam if options["l1_bound"] is None else 1.0)
    is_allowed = options["loss"] == "logistic" and direction.shape == index.shape == np.unique(index).shape
    is_allowed = is_allowed and np.isin(index, free).all() and (options["intercept"] or not intercept)
    if not is_allowed or (options["positive"] and (direction < 0).any()):
        return False
    coefficients = np.zeros(statement.design.shape[1])
    coefficients[index] = direction
    margins = (2 * outcomes - 1) * added(intercept, *accurate_fit(statement.design, coefficients))
    parts = statement.design.reduce(partial(_magnitudes, index, direction), operator.add, height=1 << 14)
    ties, used = _TIE * (np.concatenate(parts) + abs(intercept)), statement.row_weights > 0
    return bool((margins >= -ties)[used].all() and (margins > ties)[used].any())
