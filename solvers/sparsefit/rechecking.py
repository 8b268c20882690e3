"""Putting every claim of a `Fit` to its test, or naming it as unchecked."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.check import check_claims
from sparsefit.checker.claims import Claimed
from sparsefit.checker.statement import Statement
from sparsefit.design.digest import data_digest
from sparsefit.design.in_memory import is_sparse
from sparsefit.design.operator import Operator
from sparsefit.fit import Fit
from sparsefit.model.problem import Data
from sparsefit.monitor import Monitor
from sparsefit.options import Options
from sparsefit.rechecking_cv import check_cv, differences
from sparsefit.registry import SOLVERS
from sparsefit.solutions import SparseRows
from sparsefit.verdict import Verdict


def statement_of(data: Data, options: dict[str, Any]) -> Statement:
    """`options` is a certificate's `problem.options`."""
    weights = np.ones(data.raw.shape[0]) if data.weights is None else data.weights
    return Statement(data.raw, data.response, weights, options, data.offset)


def _beyond_data(certificate: dict[str, Any]) -> Iterator[str]:
    """What a run measured of itself, and what it was asked. The other claims are tested given these."""
    yield from ("seconds", "passes", "objective", "problem.options")
    if not (SOLVERS[certificate["solver"]].is_pursuit and certificate["kind"] == "path"):
        yield "iterations"
    if certificate["kind"] in ("path", "cv"):
        yield "grid"
    if certificate.get("dependent_columns", 0) is None:
        yield "dependent_columns"
    if "separation" in certificate:
        yield from ("separation.direction", "separation.intercept")


def _data_failures(fit: Fit, data: Data) -> Iterator[str]:
    problem = fit.certificate.problem
    shape = [*data.raw.shape, data.response.shape[1]]
    recorded = [*problem["shape"], problem["responses"]]
    if shape != recorded:
        yield f"data: has rows, columns and responses {shape}, and the fit is for {recorded}"
    elif data_digest(data.raw, data.response, data.weights, data.offset, data.exposure) != problem["digest"]:
        yield "data: its digest is not the recorded one, so some number in it differs"
    yield from differences("labels", fit.labels, data.labels)


def _headline_failures(certificate: dict[str, Any], points: dict[str, Any]) -> Iterator[str]:
    """The certificate's own figures are those of one of the points."""
    for name in points:
        if name in certificate:
            value = points[name].item(certificate.get("point", 1) - 1)
            is_shown = name == "status" or math.isfinite(value)
            yield from differences(name, certificate[name], value if is_shown else None)
    if "counts" in certificate:
        yield from differences("counts", certificate["counts"], dict(Counter(points["status"])))
        yield from differences("points", certificate["points"], len(points["status"]))
    gap = certificate["gap"]
    primal = certificate["primal"]
    if gap is not None and primal is not None:
        yield from differences("relative_gap", certificate["relative_gap"], gap / primal if primal else 0.0)


def _coefficient_failures(fit: Fit) -> Iterator[str]:
    """`coef` is what people read, and the model is what predicts and is checked."""
    rows = fit.model.rows
    if is_sparse(fit.coef):
        is_same = not (fit.coef != rows.to_scipy()).nnz
    else:
        is_same = np.array_equal(fit.coef, rows.dense(0))
    if not is_same:
        yield "coef: differs from the coefficients that were certified"


def dense_points(rows: SparseRows, first: int, end: int) -> Floats:
    part = rows.take(np.arange(first, end))
    table = np.zeros((end - first, rows.width))
    table[part.owners(), part.columns] = part.values
    return table


def _claimed(fit: Fit, certificate: dict[str, Any]) -> Claimed:
    undecided = None if fit.undecided is None else fit.undecided.tolist()
    return Claimed(
        certificate, fit.points, fit.model.intercepts, partial(dense_points, fit.model.rows), undecided
    )


def check_exactly(statement: Statement, claimed: Claimed, monitor: Monitor, verdict: Verdict) -> None:
    """Record the largest gap, and the most columns that had to be taken as dependent at any point."""
    from sparsefit.checker.exact import exact_gaps

    unproved = []
    for point, found in enumerate(exact_gaps(statement, claimed)):
        monitor.progress("exact", point + 1, len(claimed.intercepts))
        verdict.exact_gap = max(verdict.exact_gap or 0.0, found.gap)
        verdict.exact_dependent_columns = max(verdict.exact_dependent_columns, found.dependent_columns)
        if claimed.figures["status"][point] == "optimal" and not found.is_proved:
            unproved.append(
                f"exact: at point {point + 1} the gap is only bounded by {found.gap!r}, above the tolerance"
            )
    verdict.failures += unproved[:1]


def recheck(
    fit: Fit,
    design: Operator,
    response: Any,
    vectors: dict[str, Any],
    exact: bool,
    refit_folds: bool,
    monitor: Monitor,
) -> Verdict:
    """`vectors` are the keywords that give a value for each row."""
    certificate = fit.certificate.to_dict()
    options = certificate["problem"]["options"]
    loss = {name: options.get(name) for name in ("loss", "power", "huber_delta")}
    data = Data.of(design, response, Options(**loss, **vectors), grouped=False)
    verdict = Verdict(list(_data_failures(fit, data)), list(_beyond_data(certificate)))
    if verdict.failures:
        return verdict
    verdict.failures += _headline_failures(certificate, fit.points)
    verdict.failures += _coefficient_failures(fit)
    statement = statement_of(data, options)
    claimed = _claimed(fit, certificate)
    if exact:
        check_exactly(statement, claimed, monitor, verdict)
    findings = check_claims(statement, claimed, partial(monitor.progress, "points"))
    verdict.failures += findings.failures
    verdict.unchecked += findings.unchecked
    if fit.curve is not None:
        refits = refit_folds and verdict.verified
        findings = check_cv(certificate, fit.curve, statement, fit.filled, refits, monitor)
        verdict.failures += findings.failures
        verdict.unchecked += findings.unchecked
    return verdict
