"""Checking a cross-validation's folds, its choice, and, by fitting the folds again, its curve."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparsefit.api import open_run
from sparsefit.monitor import Monitor
from sparsefit.options import Options
from sparsefit.registry import SOLVERS
from sparsefit.selection.held_out import FoldFitter
from sparsefit.solutions import is_miss
from sparsefit.verify.claims import Findings
from sparsefit.verify.convex_folds import REFIT_TOLERANCE
from sparsefit.verify.curve_claims import CURVE_CLAIMS, REFITTED_CLAIMS, ClaimedCurve, CurveCheck
from sparsefit.verify.fold import Fits, Fold
from sparsefit.verify.fold_numbers import could_be_shuffled, labelled_folds, shuffled_folds
from sparsefit.verify.separation_claims import separates
from sparsefit.verify.statement import Statement
from sparsefit_cli.files.dataset import Dataset
from sparsefit_cli.files.results.comparing import differences, gather, table_differences
from sparsefit_cli.files.results.csv_text import CsvText
from sparsefit_cli.files.results.loading import SavedResult
from sparsefit_cli.files.results.option_claims import recorded_options
from sparsefit_cli.files.results.point_claims import Misshapen, read_columns
from sparsefit_cli.files.results.tables import Columns


def _check_folds(cv: dict[str, Any], table: Columns, statement: Statement, dataset: Dataset) -> Findings:
    findings, height = Findings(), len(statement.row_weights)
    expected = {"row": np.arange(1, height + 1)}
    if dataset.folds is not None:
        expected["fold"] = labelled_folds(statement, dataset.folds)
        findings.failures += differences("cv.folds", cv["folds"], int(expected["fold"].max()))
        findings.failures += differences("cv.seed", cv.get("seed"), None)
    elif not 2 <= cv["folds"] <= np.count_nonzero(statement.row_weights):
        findings.failures.append(f"cv.folds: the rows cannot be dealt into {cv['folds']}")
    else:
        expected["fold"] = shuffled_folds(statement, cv["folds"], cv.get("seed", 0))
        # 0.1.0 recorded no seed, so any but the default leaves only the folds' sizes to check.
        is_unknown = "seed" not in cv and not np.array_equal(table["fold"], expected["fold"])
        if is_unknown and could_be_shuffled(statement, cv["folds"], table["fold"]):
            del expected["fold"]
            findings.unchecked.append("folds.csv:fold")
    findings.failures += table_differences("folds.csv", table, expected, CsvText())
    return findings


def _curve_failures(certificate: dict[str, Any], curve: Columns, over: str) -> Iterator[str]:
    """What must hold of any curve, whatever the fits were."""
    levels, nonzeros, cv = curve[over], curve["nonzeros"], certificate["cv"]
    most = np.full(len(levels), certificate["problem"]["shape"][1])
    if over == "steps":
        most = np.minimum(most, levels)
        yield from table_differences("cv.csv", curve, {over: np.arange(len(levels))}, CsvText())
    elif not (np.isfinite(levels).all() and levels[-1] >= 0 and (np.diff(levels) <= 0).all()):
        yield "cv.csv:lambda: must fall, and not below 0"
    if not ((nonzeros == np.round(nonzeros)) & (nonzeros >= 0) & (nonzeros <= most)).all():
        yield "cv.csv:nonzeros: has a count that no fit can have"
    for name in ("mean_error", "standard_error"):
        if not (curve[name] >= 0).all():
            yield f"cv.csv:{name}: has a value that is not 0 or more"
    missed = cv["fold_fits_missed"]
    if missed > cv["folds"] * len(levels) or (missed and not is_miss(certificate["status"])):
        yield f"cv.fold_fits_missed: {missed} does not suit the folds and the status {certificate['status']}"


def _check_choice(certificate: dict[str, Any], curve: Columns, over: str) -> Findings:
    cv, errors, levels = certificate["cv"], curve["mean_error"], curve[over].tolist()
    least = int(errors.argmin())
    simplest = int(np.argmax(errors <= errors[least] + curve["standard_error"][least]))
    chosen = simplest if cv["select"] == "1se" else least
    expected = {
        "over": over,
        "select": "1se" if cv["select"] == "1se" else "min",
        "minimum": levels[least],
        "one_standard_error": levels[simplest],
        "mean_error": errors[chosen].item(),
        "standard_error": curve["standard_error"][chosen].item(),
        "at_edge": least in (0, len(levels) - 1),
    }
    findings = Findings(unchecked=["cv.select"] * (least == simplest))
    for name, value in expected.items():
        findings.failures += differences(f"cv {name}", cv[name], value)
    refitted = certificate["problem"]["options"][over]
    findings.failures += differences(f"problem.options.{over}", refitted, levels[chosen])
    return findings


def _refit_options(certificate: dict[str, Any], dataset: Dataset, curve: ClaimedCurve) -> Options:
    """A convex fit is solved in full, whatever cut the recorded one short. A pursuit's budget defines it."""
    solver, recorded = SOLVERS[curve.solver], certificate["problem"]["options"]
    options = replace(recorded_options(certificate, dataset), lam=None)
    if not solver.is_pursuit:
        return replace(options, tol=min(recorded["tol"] or REFIT_TOLERANCE, REFIT_TOLERANCE))
    if solver.lambda_units:
        return replace(options, max_iter=recorded["max_iter"])
    return replace(options, steps=len(curve.levels) - 1)


def _check_by_refitting(
    certificate: dict[str, Any], statement: Statement, dataset: Dataset, curve: ClaimedCurve, monitor: Monitor
) -> Findings:
    options = _refit_options(certificate, dataset, curve)
    with open_run(SOLVERS[curve.solver], statement.design, statement.response[:, 0], options, None) as run:
        fitter = FoldFitter(run, curve.folds - 1, dataset.filled)

        def refit(fold: int) -> Fits:
            levels = curve.levels
            solutions = fitter.fit_without(fold - 1, levels)[1] if fold else fitter.fit_whole(levels)
            return Fits(*solutions.rows.packed(), solutions.figures["intercept"], solutions.rows.width)

        return CurveCheck(statement, dataset.filled, curve, refit).run(partial(monitor.progress, "folds"))


def _separation_failures(
    proof: dict[str, Any], statement: Statement, dataset: Dataset, curve: ClaimedCurve
) -> Iterator[str]:
    is_held_out = curve.folds == proof["fold"]
    with np.errstate(all="ignore"):
        fold = Fold(statement, is_held_out, dataset.filled)
        is_proved = is_held_out.any() and separates(fold.statement, fold.response, proof, curve.levels.min())
    if not (is_proved and curve.missed):
        yield "separation: its direction does not lower the loss without end in the training rows of its fold"


def check_cv(
    saved: SavedResult, statement: Statement, dataset: Dataset, refits: bool, monitor: Monitor
) -> Findings:
    certificate, cv = saved.certificate, saved.certificate["cv"]
    over = "lambda" if SOLVERS[certificate["solver"]].lambda_units else "steps"
    table = read_columns(saved, "cv.csv", (over, "mean_error", "standard_error", "nonzeros"))
    folds = read_columns(saved, "folds.csv", ("row", "fold"))
    if not len(table[over]):
        raise Misshapen("cv.csv: has no rows")
    findings = Findings(list(_curve_failures(certificate, table, over)))
    gather(findings, _check_folds(cv, folds, statement, dataset))
    gather(findings, _check_choice(certificate, table, over))
    curve = ClaimedCurve(
        certificate["solver"],
        table[over] if over == "lambda" else np.arange(len(table[over])),
        table["mean_error"],
        table["standard_error"],
        table["nonzeros"],
        folds["fold"].astype(np.int64),
        cv["fold_fits_missed"],
    )
    if "fold" in certificate.get("separation", {}) and not findings.failures:
        findings.failures += _separation_failures(certificate["separation"], statement, dataset, curve)
    if refits and not findings.failures:
        gather(findings, _check_by_refitting(certificate, statement, dataset, curve, monitor))
    else:
        findings.unchecked += REFITTED_CLAIMS
    if over == "lambda" and CURVE_CLAIMS[0] in findings.unchecked:
        findings.unchecked.append("cv.csv:lambda")  # Only its errors tie a lambda to the data.
    return findings
