"""An estimator's calls of the library: errors in its own words, a warning for a miss, and no hold on X."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sparsefit import api, opening
from sparsefit.arrays import Floats
from sparsefit.certificate import Certificate
from sparsefit.design.storage import open_design
from sparsefit.errors import InputError
from sparsefit.fit import Fit
from sparsefit.options import Options
from sparsefit.registry import SOLVERS
from sparsefit.selection.run import Run
from sparsefit.solutions import FIRST_MISS, STATUS_WORDS, is_miss
from sparsefit.wording import naming_keywords

# What the estimators call the library's keywords.
PARAMETERS = {
    "lam": "alpha",
    "ridge": "alpha",
    "lambdas": "alphas",
    "intercept": "fit_intercept",
    "row_weights": "sample_weight",
    "group_size": "groups",
    "group_weights": "weights",
    "steps": "n_nonzero_coefs",
    "energy": "tol",
    "folds": "cv",
}


def check_ratios(name: str, ratios: Any) -> Floats:
    """One l1 ratio or several, as a vector."""
    values = np.array(ratios, object, ndmin=1)
    if not len(values) or not all(isinstance(value, Real) and 0 <= float(value) <= 1 for value in values):
        raise InputError(f"`{name}` must be from 0 to 1, not {ratios!r}.")
    return values.astype(np.float64)


def check_ratio(ratio: Any) -> float:
    if np.ndim(ratio):
        raise InputError(f"`l1_ratio` must be one number, not {ratio!r}. The CV estimators take a list.")
    return float(check_ratios("l1_ratio", ratio)[0])


def mixed_penalty(strength: float, l1_ratio: float) -> dict[str, float]:
    """The library's options for strength*(l1_ratio*penalty + (1 - l1_ratio)/2*||b||^2)."""
    return {"lam": strength * l1_ratio, "ridge": strength * (1 - l1_ratio)}


def warn_of_misses(statuses: Any) -> None:
    """For the fits along paths, whose certificates are not kept."""
    missed = np.count_nonzero(statuses >= FIRST_MISS)
    if missed:
        worst = STATUS_WORDS[statuses.max()]
        message = f"sparsefit missed its target in {missed} of {statuses.size} fits along the grid: {worst}."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def detached_fit(solver: str, X: Any, y: Any, **options: Any) -> Fit:
    """A fit whose certificate has every field computed, and neither keeps X and y nor reads them again."""
    with naming_keywords(PARAMETERS), open_design(X) as design:
        fit = api.solve(solver, design, y, **options)
        fit.certificate = Certificate(fit.certificate.to_dict())
    if is_miss(fit.certificate.status) and fit.certificate.status != "no-optimum":
        warnings.warn(f"sparsefit missed its target: {fit.certificate!r}", ConvergenceWarning, stacklevel=4)
    return fit


@contextmanager
def open_run(solver: str, X: Any, y: Any, has_folds: bool, **options: Any) -> Iterator[Run]:
    with (
        naming_keywords(PARAMETERS),
        open_design(X) as design,
        opening.open_run(SOLVERS[solver], design, y, Options(**options), None, has_folds) as run,
    ):
        yield run
