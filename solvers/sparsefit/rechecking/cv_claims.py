"""Checking a cross-validation's folds, its choice, and, by fitting the folds again, its curve."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON
from sparsefit.checker.claims import Findings
from sparsefit.checker.curve_claims import CURVE_CLAIMS, MISSES_CLAIM, NONZEROS_CLAIM, ClaimedCurve
from sparsefit.checker.fold_rows import FoldRows
from sparsefit.checker.stages import first_statement
from sparsefit.checker.statement import Statement
from sparsefit.dataset import Dataset
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.monitor import Monitor
from sparsefit.rechecking.comparing import differences, gather, table_differences
from sparsefit.rechecking.fold_claims import check_folds, claimed_rows
from sparsefit.rechecking.kept_claims import check_path
from sparsefit.rechecking.refitting import check_by_refitting, separation_failures
from sparsefit.rechecking.subject import Misshapen, Subject
from sparsefit.registry import SOLVERS
from sparsefit.results.csv_text import CsvText
from sparsefit.results.tables import Columns
from sparsefit.selection.cross_validation import listed_ratios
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
    if missed > folds * len(levels) * len(cv.get("l1_ratios", [1])) or (
        missed and not is_miss(certificate["status"])
    ):
        yield f"cv.fold_fits_missed: {missed} does not suit the folds and the status {certificate['status']}"


def _mixes(cv: dict[str, Any], table: Columns, l1_ratio: float) -> dict[float, Columns]:
    """The rows of cv.csv for each mix."""
    if "l1_ratios" not in cv:
        return {l1_ratio: table}
    ratios = listed_ratios(cv["l1_ratios"]) or []
    count = len(table["l1_ratio"]) // len(ratios)
    if not np.array_equal(table["l1_ratio"], np.repeat(ratios, count)):
        raise Misshapen("cv.csv:l1_ratio: must have as many rows for each of cv.l1_ratios, in their order")
    return {
        ratio: {name: column[count * place :][:count] for name, column in table.items()}
        for place, ratio in enumerate(ratios)
    }


def _marks(curve: Columns) -> dict[str, int]:
    errors = curve["mean_error"]
    least = int(errors.argmin())
    return {"min": least, "1se": int(np.argmax(errors <= errors[least] + curve["standard_error"][least]))}


def _check_choice(certificate: dict[str, Any], curve: Columns, over: str, l1_ratio: float) -> Findings:
    """`curve` is that of the best mix."""
    cv, options = certificate["cv"], certificate["problem"]["options"]
    select, levels, marks = "1se" if cv["select"] == "1se" else "min", curve[over].tolist(), _marks(curve)
    expected = {
        "over": over,
        "select": select,
        "minimum": levels[marks["min"]],
        "one_standard_error": levels[marks["1se"]],
        "mean_error": curve["mean_error"].item(marks[select]),
        "standard_error": curve["standard_error"].item(marks[select]),
        "at_edge": marks["min"] in (0, len(levels) - 1),
    }
    expected |= {"l1_ratio": l1_ratio} if "l1_ratios" in cv else {}
    findings = Findings(unchecked=["cv.select"] if levels[marks["min"]] == levels[marks["1se"]] else [])
    for name, value in expected.items():
        findings.failures += differences(f"cv {name}", cv[name], value)
    findings.failures += differences(f"problem.options.{over}", options[over], levels[marks[select]])
    findings.failures += differences("problem.options.l1_ratio", options["l1_ratio"], l1_ratio)
    return findings


def _claimed_curve(certificate: dict[str, Any], table: Columns, over: str, rows: FoldRows) -> ClaimedCurve:
    return ClaimedCurve(
        certificate["solver"],
        table[over] if over == "lambda" else np.arange(len(table[over])),
        table["mean_error"],
        table["standard_error"],
        table["nonzeros"].astype(np.float64),
        rows,
        certificate["cv"]["fold_fits_missed"],
        certificate["cv"]["measure"],
    )


def check_cv(
    subject: Subject, statement: Statement, dataset: Dataset, refits: bool, monitor: Monitor
) -> Findings:
    certificate, cv, model = subject.certificate, subject.certificate["cv"], subject.model
    over = "lambda" if SOLVERS[certificate["solver"]].lambda_units else "steps"
    table, folds = subject.curve_tables(over)
    if not len(table[over]):
        raise Misshapen("cv.csv: has no rows")
    mixes = _mixes(cv, table, statement.options["l1_ratio"])
    findings = Findings([line for own in mixes.values() for line in _curve_failures(certificate, own, over)])
    rows = claimed_rows(cv, folds, len(statement.row_weights))
    gather(findings, check_folds(certificate, rows, statement, dataset))
    best = min(mixes, key=lambda ratio: (mixes[ratio]["mean_error"].min(), -ratio))
    gather(findings, _check_choice(certificate, mixes[best], over, best))
    curves = {ratio: _claimed_curve(certificate, own, over, rows) for ratio, own in mixes.items()}
    if "path" in model.kept and not findings.failures:
        levels, counts = curves[best].levels, mixes[best]["nonzeros"]
        gather(findings, check_path(model, statement, levels, counts, _marks(mixes[best]), cv["select"]))
        curves[best] = replace(curves[best], nonzeros=None)
    given = first_statement(statement, certificate["adaptive"]) if "adaptive" in certificate else statement
    if "fold" in certificate.get("separation", {}) and not findings.failures:
        findings.failures += separation_failures(
            certificate["separation"], given, dataset.filled, curves[best]
        )
    for ratio, curve in curves.items():
        if refits and not findings.failures:
            mixed = replace(given, options=given.options | {"l1_ratio": ratio})
            own = check_by_refitting(certificate, mixed, dataset.filled, curve, monitor)
            place = f" (of l1_ratio {ratio:g})" * (len(curves) > 1)
            gather(findings, Findings([line + place for line in own.failures], own.unchecked))
        else:
            names = [*CURVE_CLAIMS, *[NONZEROS_CLAIM] * (curve.nonzeros is not None), MISSES_CLAIM]
            gather(findings, Findings(unchecked=names))
    if CURVE_CLAIMS[0] in findings.unchecked:
        # Only its errors tie a lambda or a mix to the data.
        findings.unchecked += ["cv.csv:lambda"] * (over == "lambda") + ["cv.l1_ratios"] * (len(curves) > 1)
    return findings
