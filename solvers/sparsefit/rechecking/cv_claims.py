"""Checking a cross-validation's folds, its choice, and, by fitting the folds again, its curve."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON
from sparsefit.checker.claims import Findings
from sparsefit.checker.curve_claims import CURVE_CLAIMS, REFITTED_CLAIMS, ClaimedCurve
from sparsefit.checker.statement import Statement
from sparsefit.dataset import Dataset
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.monitor import Monitor
from sparsefit.rechecking.comparing import differences, gather, table_differences
from sparsefit.rechecking.fold_claims import check_folds, claimed_rows
from sparsefit.rechecking.refitting import check_by_refitting, separation_failures
from sparsefit.rechecking.subject import Misshapen, Subject
from sparsefit.registry import SOLVERS
from sparsefit.results.csv_text import CsvText
from sparsefit.results.tables import Columns
from sparsefit.selection.measures import measure_for
from sparsefit.solutions import is_miss


def _curve_failures(certificate: dict[str, Any], curve: Columns, over: str) -> Iterator[str]:
    """What must hold of any curve, whatever the fits were."""
    levels, nonzeros, cv = curve[over], curve["nonzeros"], certificate["cv"]
    folds = cv["folds"] * cv.get("repeats", 1)
    outputs = certificate["problem"]["outputs"] or 1
    most = np.full(len(levels), outputs * certificate["problem"]["shape"][1])
    if over == "steps":
        most = np.minimum(most, outputs * levels)
        yield from table_differences("cv.csv", curve, {over: np.arange(len(levels))}, CsvText())
    elif not (np.isfinite(levels).all() and levels[-1] >= 0 and (np.diff(levels) <= 0).all()):
        yield "cv.csv:lambda: must fall, and not below 0"
    if not ((nonzeros == np.round(nonzeros)) & (nonzeros >= 0) & (nonzeros <= most)).all():
        yield "cv.csv:nonzeros: has a count that no fit can have"
    for name in ("mean_error", "standard_error"):
        if not (curve[name] >= 0).all():
            yield f"cv.csv:{name}: has a value that is not 0 or more"
    try:
        measure = measure_for(cv["measure"], LOSSES[certificate["problem"]["options"]["loss"]])
    except InputError as error:
        yield f"cv.measure: {error}"
    else:
        # The folds' shares of the weight sum to 1 only to within their rounding.
        if measure.is_share and not (curve["mean_error"] <= 1 + (folds + 2) * EPSILON).all():
            yield f"cv.csv:mean_error: has a value above 1, which {measure.name} cannot give"
    missed = cv["fold_fits_missed"]
    if missed > folds * len(levels) or (missed and not is_miss(certificate["status"])):
        yield f"cv.fold_fits_missed: {missed} does not suit the folds and the status {certificate['status']}"


def _check_choice(certificate: dict[str, Any], curve: ClaimedCurve, over: str) -> Findings:
    cv = certificate["cv"]
    select = "1se" if cv["select"] == "1se" else "min"
    errors = curve.mean_error
    levels = curve.levels.tolist()
    least = int(errors.argmin())
    simplest = int(np.argmax(errors <= errors[least] + curve.standard_error[least]))
    chosen = simplest if select == "1se" else least
    expected = {
        "over": over,
        "select": select,
        "minimum": levels[least],
        "one_standard_error": levels[simplest],
        "mean_error": errors[chosen].item(),
        "standard_error": curve.standard_error[chosen].item(),
        "at_edge": least in (0, len(levels) - 1),
    }
    findings = Findings(unchecked=["cv.select"] if levels[least] == levels[simplest] else [])
    for name, value in expected.items():
        findings.failures += differences(f"cv {name}", cv[name], value)
    refitted = certificate["problem"]["options"][over]
    findings.failures += differences(f"problem.options.{over}", refitted, levels[chosen])
    return findings


def check_cv(
    subject: Subject, statement: Statement, dataset: Dataset, refits: bool, monitor: Monitor
) -> Findings:
    certificate, cv = subject.certificate, subject.certificate["cv"]
    over = "lambda" if SOLVERS[certificate["solver"]].lambda_units else "steps"
    table, folds = subject.curve_tables(over)
    if not len(table[over]):
        raise Misshapen("cv.csv: has no rows")
    findings = Findings(list(_curve_failures(certificate, table, over)))
    rows = claimed_rows(cv, folds, len(statement.row_weights))
    gather(findings, check_folds(certificate, rows, statement, dataset))
    curve = ClaimedCurve(
        certificate["solver"],
        table[over] if over == "lambda" else np.arange(len(table[over])),
        table["mean_error"],
        table["standard_error"],
        table["nonzeros"].astype(np.float64),
        rows,
        cv["fold_fits_missed"],
        cv["measure"],
    )
    gather(findings, _check_choice(certificate, curve, over))
    if "fold" in certificate.get("separation", {}) and not findings.failures:
        findings.failures += separation_failures(certificate["separation"], statement, dataset.filled, curve)
    if refits and not findings.failures:
        gather(findings, check_by_refitting(statement, dataset.filled, curve, monitor))
    else:
        findings.unchecked += REFITTED_CLAIMS
    if over == "lambda" and CURVE_CLAIMS[0] in findings.unchecked:
        findings.unchecked.append("cv.csv:lambda")  # Only its errors tie a lambda to the data.
    return findings
