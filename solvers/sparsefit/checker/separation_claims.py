"""The test of `no-optimum`: along the recorded direction no row's loss rises, and some row's falls."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.accurate import accurate_fit, added, fit_magnitudes
from sparsefit.checker.losses import loss_of
from sparsefit.checker.statement import Statement

# A margin within this share of the magnitudes of its terms is a tie. It is a fifth of the numerical rank's.
_TIE = 2e-13


def separates(statement: Statement, response: Floats, proof: dict[str, Any], lam: float) -> bool:
    """Whether `proof`, a certificate's `separation`, shows that there is no optimum at `lam`."""
    options, index = statement.options, np.array(proof["columns"], np.int64) - 1
    direction, intercept = np.array(proof["direction"], np.float64), float(proof["intercept"])
    free = statement.free_columns(lam if options["l1_bound"] is None else 1.0)
    is_vector = direction.shape == index.shape == np.unique(index).shape
    is_allowed = is_vector and np.isin(index, free).all() and (options["intercept"] or not intercept)
    if not is_allowed or (options["positive"] and (direction < 0).any()):
        return False
    coefficients = np.zeros(statement.design.shape[1])
    coefficients[index] = direction
    used = statement.row_weights > 0
    changes = added(intercept, *accurate_fit(statement.design, coefficients))
    ties = _TIE * (fit_magnitudes(statement.design, coefficients) + abs(intercept))
    falls = loss_of(statement).escapes(response) * changes > ties
    return bool((falls | (np.abs(changes) <= ties))[used].all() and falls[used].any())
