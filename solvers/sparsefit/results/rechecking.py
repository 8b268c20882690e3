"""Putting every claim of a result folder to its test, or naming it as unchecked."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from sparsefit.checker.check import check_claims
from sparsefit.checker.claims import Claimed, Figures
from sparsefit.checker.columns import vector_bytes
from sparsefit.checker.statement import Statement
from sparsefit.data.dataset import Dataset
from sparsefit.design.digest import data_digest
from sparsefit.design.memory import budget, solving_bytes
from sparsefit.design.operator import Operator
from sparsefit.losses import LOSSES
from sparsefit.model.offset import offset_of
from sparsefit.monitor import Monitor
from sparsefit.rechecking import check_exactly, dense_points
from sparsefit.results.coefficients import parse_coefficients
from sparsefit.results.comparing import differences, gather, text_in
from sparsefit.results.cv_claims import check_cv
from sparsefit.results.form_claims import beyond_data, coefficient_file
from sparsefit.results.loading import SavedResult
from sparsefit.results.model_claims import check_model
from sparsefit.results.option_claims import check_options
from sparsefit.results.point_claims import (
    Misshapen,
    headline_failures,
    read_coefficients,
    read_figures,
    table_failures,
)
from sparsefit.results.saving import TABLES
from sparsefit.results.tables import Columns
from sparsefit.verdict import Verdict


def _statement_of(problem: dict[str, Any], dataset: Dataset, design: Operator) -> Statement:
    weights = np.ones(design.shape[0]) if dataset.row_weights is None else dataset.row_weights
    response = dataset.response.reshape(design.shape[0], -1)
    offset = offset_of(dataset.offset, dataset.exposure, design.shape[0])
    return Statement(design, response, weights, problem["options"], offset)


def require_room(
    size: float, certificate: dict[str, Any], dataset: Dataset, design: Operator, refit_folds: bool
) -> None:
    """Refuse unless a result of `size` bytes fits beside the vectors that its check will need."""
    statement = _statement_of(certificate["problem"], dataset, design)
    refits = refit_folds and certificate["kind"] == "cv"
    size += vector_bytes(statement, has_folds=refits)
    if refits:
        is_quadratic = LOSSES[statement.options["loss"]].is_quadratic
        size += solving_bytes(design.shape, is_quadratic, dataset.row_weights is not None, has_folds=False)
    budget().require(size, "the result and the vectors that check it")


def _shape_failures(saved: SavedResult, statement: Statement) -> Iterator[str]:
    problem, design = saved.certificate["problem"], statement.design
    shape = [*design.shape, statement.response.shape[1]]
    recorded = [*problem["shape"], problem["responses"]]
    if shape != recorded:
        yield f"data: has rows, columns and responses {shape}, and the result is for {recorded}"
    else:
        yield from differences("model.json:width", saved.model.linear.rows.width, design.shape[1])


def _claimed(saved: SavedResult, coefficients: Columns, figures: Figures) -> Claimed:
    """The coefficients are the table's, which is what people read."""
    file = coefficient_file(saved.certificate)
    try:
        rows, intercepts = parse_coefficients(coefficients, saved.model, text_in(saved, file).guard)
    except ValueError as error:
        raise Misshapen(f"{file}: {error}") from None
    return Claimed(saved.certificate, figures, intercepts, partial(dense_points, rows), saved.model.undecided)


def _check_points(
    saved: SavedResult,
    statement: Statement,
    dataset: Dataset,
    exact: bool,
    monitor: Monitor,
    verdict: Verdict,
) -> None:
    figures, coefficients = read_figures(saved), read_coefficients(saved)
    gather(verdict, check_model(saved, dataset, figures))
    verdict.failures += headline_failures(saved, figures)
    verdict.failures += table_failures(saved, coefficients, figures)
    claimed = _claimed(saved, coefficients, figures)
    if exact:
        check_exactly(statement, claimed, monitor, verdict)
    findings = check_claims(statement, claimed, partial(monitor.progress, "points"))
    if not saved.model.is_single:
        table = TABLES[saved.model.kind][0]
        findings.unchecked += [f"{table}:{name}" for name in findings.unchecked if name in figures]
    gather(verdict, findings)


def recheck(
    saved: SavedResult, dataset: Dataset, design: Operator, monitor: Monitor, exact: bool, refit_folds: bool
) -> Verdict:
    """`saved` must have no `form_failures`."""
    certificate, problem = saved.certificate, saved.certificate["problem"]
    statement = _statement_of(problem, dataset, design)
    verdict = Verdict(list(_shape_failures(saved, statement)), list(beyond_data(saved)))
    if not verdict.failures:
        gather(verdict, check_options(certificate, dataset, design.shape[1]))
    if verdict.failures:
        return verdict
    verdict.failures += differences("problem.dropped", problem["dropped"], dataset.dropped)
    try:
        _check_points(saved, statement, dataset, exact, monitor, verdict)
        digest = data_digest(
            design, statement.response, dataset.row_weights, dataset.offset, dataset.exposure
        )
        if digest != problem["digest"]:
            verdict.failures.insert(
                0, "data: its digest is not the recorded one, so some number in it differs"
            )
        if certificate["kind"] == "cv":
            refits = refit_folds and not verdict.failures and not saved.altered
            gather(verdict, check_cv(saved, statement, dataset, refits, monitor))
    except Misshapen as error:
        verdict.failures.append(str(error))
    except Exception as error:
        if not saved.altered:
            raise
        verdict.failures.append(f"the result cannot be read back: {error}")
    return verdict
