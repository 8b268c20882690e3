"""Putting anyone's coefficients, and the problem that they are for, before the checker."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.api import posed_by
from sparsefit.checker.audit import audit
from sparsefit.checker.columns import require_vectors
from sparsefit.checker.statement import Statement
from sparsefit.data import read_numbers
from sparsefit.dataset import Dataset
from sparsefit.design import memory
from sparsefit.design.in_memory import keyed_numbers
from sparsefit.driver import Solver
from sparsefit.errors import InputError
from sparsefit.frames import by_label
from sparsefit.given_coefficients import checked_outputs, checked_point, in_order
from sparsefit.keywords import CertifyKeywords
from sparsefit.losses import LOSSES
from sparsefit.monitor import Monitor
from sparsefit.options import Options, flag
from sparsefit.paths import is_path
from sparsefit.posing import open_matrix, with_dataset
from sparsefit.registry import infer_solver
from sparsefit.selection.run import Run
from sparsefit.threads import limit_threads


def certifying_solver(name: str | None, options: Options) -> Solver:
    """The solver whose objective the options pose."""
    for option in options.given:
        if option != "lam" and option not in CertifyKeywords.__annotations__:
            raise InputError(f"{flag(option)} does not apply to certify, which solves nothing. Leave it out.")
    solver = infer_solver(name, options)
    if not solver.lambda_units:
        raise InputError(
            f"{solver.name} claims no optimum, so there is nothing to certify. Choose a solver with a lambda."
        )
    # The tolerances judge the coefficients, so they apply even if the solver would not stop by them.
    solver.check(replace(options, tol=None, abs_tol=None))
    return solver


def _names(features: Sequence[Any] | None, width: int) -> list[str]:
    names = [f"x{column + 1}" for column in range(width)] if features is None else list(map(str, features))
    if len(names) != width:
        raise InputError(f"`features` has {len(names)} names for {width} columns. Give one for each.")
    return names


def _require_room(shape: tuple[int, int], options: Options) -> None:
    """Refuse a run that cannot fit before its coefficients are read, which takes less than its vectors."""
    height, width = shape
    is_quadratic = LOSSES[options.loss].is_quadratic
    solving = memory.solving_bytes(
        shape, LOSSES[options.loss], options.row_weights is not None, has_folds=False
    )
    row = memory.CHECKED_CURVED_ROW_BYTES
    if is_quadratic:
        row = memory.CHECKED_ROW_BYTES + memory.CHECKED_OFFSET_ROW_BYTES * (options.offset is not None)
    checking = row * height + memory.CHECKED_COLUMN_BYTES * width
    first_set = memory.square_bytes(min(width, memory.FIRST_SET_COLUMNS))
    size = solving + max(checking, first_set)
    memory.budget().require(size, f"the vectors for {height} rows and {width} columns")


@contextmanager
def opened_with_coefficients(
    matrix: Any,
    coef: Any,
    intercept: Any,
    options: Options,
    features: Sequence[Any] | None,
    monitor: Monitor | None,
) -> Iterator[tuple[Any, Any, Any]]:
    """Yield the matrix, the coefficients and the intercept. Their file is read once it is sure to fit."""
    if options.joint or LOSSES[options.loss].has_output_for_each_label:
        yield matrix, coef, intercept  # The outputs are known only once the run is open.
        return
    coef = by_label("`coef`", coef, list(map(str, features or ())))
    if not (is_path(coef) or isinstance(coef, Mapping)):
        yield matrix, coef, intercept
        return
    path = os.fspath(coef) if is_path(coef) else "`coef`"
    with limit_threads(options.threads), open_matrix(matrix, options, monitor) as design:
        is_dataset = isinstance(matrix, Dataset)
        _require_room(design.shape, with_dataset(options, matrix, False) if is_dataset else options)
        given = read_numbers(path) if is_path(coef) else keyed_numbers(path, coef)
        values, found = in_order(path, given, _names(features, design.shape[1]), options.fits_intercept)
        intercept = found if intercept is None else intercept
        if intercept is None and options.fits_intercept:
            if not LOSSES[options.loss].is_quadratic:
                raise InputError(
                    f"{path}: has no (intercept), which this problem needs. Add it as the first row."
                )
            (monitor or Monitor()).note(f"{path} has no (intercept), so the best one is assumed.")
        yield replace(matrix, matrix=design) if is_dataset else design, values, intercept


def audit_coefficients(
    run: Run, coef: Any, intercept: Any, features: Sequence[Any] | None, outputs: list[str]
) -> dict[str, Any]:
    """The fields of their certificate."""
    width = run.data.raw.shape[1]
    names = _names(features, width)
    posed = posed_by(run)
    options = posed["problem"]["options"]
    data = run.data
    weights = np.ones(data.raw.shape[0]) if data.weights is None else data.weights
    statement = Statement(data.raw, data.response, weights, options, data.offset, data.strata, data.outputs)
    if data.outputs is None:
        values, intercept = checked_point(data, coef, intercept)
    else:
        require_vectors(statement)
        values, intercept = checked_outputs(run, coef, intercept, outputs, names)
    report = posed | audit(statement, values, intercept, posed["lambda"], run.solver.lambda_units)
    labels = options["group_labels"]
    for item in report["violated"]:
        item["name"] = names[item["group"] - 1] if labels is None else f"group {labels[item['group'] - 1]}"
        if "output" in item:
            item["name"] += f" for {outputs[item['output'] - 1]}"
    report["broken"] = [
        rule if column is None else f"{names[column]} {rule}" for column, rule in report["broken"]
    ]
    return report
