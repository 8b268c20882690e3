"""A run's options as a certificate records them, which is also how the checker reads them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.design.labels import plain_label
from sparsefit.driver import Solver, Stopping
from sparsefit.model.data import Data

_PLAIN_OPTIONS = (
    *("alpha", "lambda_ratio", "l1_bound", "loss", "power", "huber_delta"),
    *("ridge", "l1", "l1_ratio", "smooth", "delta", "algorithm", "step"),
)


def recorded_weights(weights: Floats) -> list[Any] | None:
    """None if all are 1. JSON has no infinity."""
    return ["inf" if w == math.inf else w for w in weights.tolist()] if (weights != 1).any() else None


def recorded_options(solver: Solver, data: Data, stopping: Stopping) -> dict[str, Any]:
    options = data.options
    recorded: dict[str, Any] = {"intercept": options.fits_intercept, "lambda": options.lam}
    for name in ("standardize", "orthonormalize", "positive", "joint"):
        recorded[name] = bool(getattr(options, name))
    recorded |= {name: getattr(options, name) for name in _PLAIN_OPTIONS}
    recorded |= {"tol": stopping.relative, "abs_tol": stopping.absolute, "max_iter": stopping.iterations}
    recorded |= {"time_limit": options.time_limit, "steps": options.steps, "energy": options.energy}
    groups, grouped = data.groups, solver.grouped
    recorded["offset"] = options.has_offset
    recorded["row_weights"] = data.given_weights is not None
    recorded["ties"] = options.ties if "ties" in data.loss_kind.own_options else None
    recorded["strata"] = data.strata is not None
    is_named = options.positive_label is not None
    recorded["positive_label"] = plain_label(data.labels[1]) if data.labels and is_named else None
    recorded["groups"] = (groups.membership() + 1).tolist() if grouped else None
    recorded["group_labels"] = list(map(str, groups.labels)) if grouped else None
    recorded["weights"] = recorded_weights(groups.weights)
    recorded["unpenalized"] = options.unpenalized and [column + 1 for column in options.unpenalized]
    recorded["ridge_on_unweighted"] = groups.ridge_on_unweighted
    return {
        name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in recorded.items()
    }
