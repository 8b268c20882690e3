"""Row weights for each of many responses. A sample of weight 0 was not seen, and may hold anything."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.design.in_memory import is_sparse, number_array, real_array
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.options import Options


def checked_masks(options: Options, response: Any) -> Floats | None:
    """The row weights if they are a table, which must have the response's shape."""
    given: Any = options.row_weights
    if given is None or (masks := real_array(given, "--row-weights")).ndim != 2:
        return None
    has_labels = LOSSES[options.loss].has_labels
    shape = np.shape(response if has_labels else number_array(response, "the response"))
    if masks.shape != shape and (*shape, 1) != masks.shape:
        raise InputError(
            f"--row-weights has shape {masks.shape} and the response {shape}. Give a weight for each row, "
            "or for each row of each response."
        )
    if masks.shape[1] > 1 and (options.has_outputs or LOSSES[options.loss].response_names):
        other = "--joint" if options.joint else f"--loss {options.loss}"
        raise InputError(
            f"--row-weights has a column for each response, and under {other} they are one fit, whose rows "
            "each have one weight."
        )
    table: Floats = (masks.toarray() if is_sparse(masks) else masks).astype(np.float64)
    totals = np.ones(len(table)) @ table
    if not (table.min(initial=0.0) >= 0 and np.isfinite(totals).all()):
        for row, response in np.argwhere(~((table >= 0) & np.isfinite(table)))[:1]:
            raise InputError(
                f"--row-weights is {table[row, response]} for row {row + 1} of response {response + 1}. "
                "Weights must be finite and 0 or more."
            )
    if not totals.any():
        raise InputError("--row-weights are all 0, so there is nothing to fit.")
    for response in np.flatnonzero((totals > 0) & ~((totals > 1e-100) & (totals < 1e100)))[:1]:
        raise InputError(
            f"--row-weights sum to {totals[response]} for response {response + 1}. The sum must be 0, or "
            "from 1e-100 to 1e100."
        )
    return table


def with_unseen_filled(response: Any, weights: Floats | None, loss_name: str) -> Any:
    """Put a value that the loss takes where the weight is 0, so that what was there has no effect.

    Under weights that all responses share, only what is not finite is replaced.
    """
    loss = LOSSES[loss_name]
    if weights is None or (weights.ndim == 1 and (loss.has_labels or weights.all())):
        return response
    if loss.has_labels:
        table = np.asarray(response)
        return np.where(weights > 0, table, table.flat[(weights > 0).argmax()])
    table = number_array(response, "the response")
    is_kept = weights > 0 if weights.ndim > 1 else (np.isfinite(table).T | (weights > 0)).T
    return np.where(is_kept, table, float(not loss.is_quadratic))
