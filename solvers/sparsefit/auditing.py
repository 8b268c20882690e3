"""Putting anyone's coefficients, and the problem that they are for, before the checker."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from sparsefit.api import posed_by
from sparsefit.arrays import Floats
from sparsefit.checker.audit import audit
from sparsefit.design.in_memory import is_sparse, real_array
from sparsefit.driver import Solver
from sparsefit.errors import InputError
from sparsefit.keywords import CertifyKeywords
from sparsefit.model.problem import Data
from sparsefit.options import Options, flag
from sparsefit.rechecking import statement_of
from sparsefit.registry import SOLVERS, find_solver
from sparsefit.selection.run import Run


def certifying_solver(name: str | None, options: Options) -> Solver:
    """The solver whose objective the options pose."""
    given = options.given()
    for option in given:
        if option != "lam" and option not in CertifyKeywords.__annotations__:
            raise InputError(f"{flag(option)} does not apply to certify, which solves nothing. Leave it out.")
    is_grouped = not (SOLVERS["group-lasso"].accepts - SOLVERS["lasso"].accepts).isdisjoint(given)
    solver = find_solver(name or ("group-lasso" if is_grouped else "lasso"))
    if not solver.lambda_units:
        raise InputError(
            f"{solver.name} claims no optimum, so there is nothing to certify. Choose a solver with a lambda."
        )
    # The tolerances judge the coefficients, so they apply even if the solver would not stop by them.
    solver.check(replace(options, tol=None, abs_tol=None))
    return solver


def _checked_point(data: Data, coef: Any, intercept: Any) -> tuple[Floats, float | None]:
    """The coefficients and the intercept. Other libraries keep one fit's as a table of one row or column."""
    width = data.raw.shape[1]
    has_intercept = data.options.fits_intercept
    table = real_array(coef.toarray() if is_sparse(coef) else coef, "`coef`")
    values = np.array(np.squeeze(table), np.float64, ndmin=1)
    if has_intercept and intercept is None and values.shape == (width + 1,):
        intercept = values[0]
        values = values[1:]
    if values.shape != (width,):
        raise InputError(f"`coef` has shape {table.shape}. It needs {width} values, one for each column.")
    if not np.isfinite(values).all():
        raise InputError(f"`coef` is not finite for column {np.isfinite(values).argmin() + 1}. Correct it.")
    if intercept is None:
        if has_intercept and not data.loss_kind.is_quadratic:
            raise InputError(f"--loss {data.options.loss} needs the intercept too. Give `intercept_value`.")
        return values, None
    number = np.squeeze(intercept)[()]
    if not (isinstance(number, Real) and math.isfinite(number)):
        raise InputError(f"`intercept_value` must be a finite number, not {intercept!r}.")
    if number and not has_intercept:
        raise InputError("`intercept_value` is given, and the problem has none. Add `intercept=True`.")
    return values, float(number) if has_intercept else None


def audit_coefficients(run: Run, coef: Any, intercept: Any, features: Sequence[Any] | None) -> dict[str, Any]:
    """The fields of their certificate."""
    width = run.data.raw.shape[1]
    names = [f"x{column + 1}" for column in range(width)] if features is None else list(map(str, features))
    if len(names) != width:
        raise InputError(f"`features` has {len(names)} names for {width} columns. Give one for each.")
    values, intercept = _checked_point(run.data, coef, intercept)
    posed = posed_by(run)
    options = posed["problem"]["options"]
    statement = statement_of(run.data, options)
    report = posed | audit(statement, values, intercept, posed["lambda"], run.solver.lambda_units)
    labels = options["group_labels"]
    for item in report["violated"]:
        item["name"] = names[item["group"] - 1] if labels is None else f"group {labels[item['group'] - 1]}"
    report["broken"] = [
        rule if column is None else f"{names[column]} {rule}" for column, rule in report["broken"]
    ]
    return report
