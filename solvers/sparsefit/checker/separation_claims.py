"""The test of `no-optimum`: along the recorded direction no term of the loss rises, and some term falls."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.accurate import accurate_fit, added
from sparsefit.checker.entries import fit_magnitudes
from sparsefit.checker.losses import loss_of
from sparsefit.checker.statement import Statement

# A margin within this share of the magnitudes of its terms is a tie. It is a fifth of the numerical rank's.
_TIE = 2e-13


def separates(statement: Statement, response: Floats, proof: dict[str, Any], lam: float) -> bool:
    """Whether `proof`, a certificate's `separation`, shows that there is no optimum at `lam`."""
    options, index = statement.options, np.array(proof["columns"], np.int64) - 1
    direction, intercepts = (np.array(proof[name], object) for name in ("direction", "intercept"))
    shape = statement.intercept_shape
    if direction.shape != (*shape, np.unique(index).size) or intercepts.shape != shape:
        return False
    direction, intercepts = direction.astype(np.float64), intercepts.astype(np.float64)
    free = statement.single.free_columns(1.0 if statement.bounds_norm else lam)
    is_allowed = direction.shape[-1:] == index.shape and np.isin(index, free).all()
    if not is_allowed or (intercepts.any() and not options["intercept"]):
        return False
    if options["positive"] and (direction < 0).any():
        return False
    design = statement.design
    changes, ties = np.empty((2, *shape, design.shape[0]))
    for output in np.ndindex(shape):
        coefficients = np.zeros(design.shape[1])
        coefficients[index] = direction[output]
        changes[output] = added(intercepts[output], *accurate_fit(design, coefficients))
        ties[output] = _TIE * (fit_magnitudes(design, coefficients) + abs(intercepts[output]))
    return loss_of(statement).falls_along(response, changes, ties)
