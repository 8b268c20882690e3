"""Checking the fits that model.json keeps beside its own: a cv's path, a first fit, and penalized fits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.checker.check import findings_of
from sparsefit.checker.claims import Findings, Test
from sparsefit.checker.fold import Fold
from sparsefit.checker.fold_proofs import prove_fits
from sparsefit.checker.referee import Referee
from sparsefit.checker.stages import are_optimal, are_refits
from sparsefit.checker.statement import Statement
from sparsefit.prediction import LinearModel
from sparsefit.rechecking.baseline_claims import baseline_failures
from sparsefit.rechecking.comparing import differences, gather
from sparsefit.rechecking.model_claims import linear_failures
from sparsefit.rechecking.stage_claims import check_deviances, fits_of
from sparsefit.registry import SOLVERS
from sparsefit.results.model_file import SavedModel
from sparsefit.solutions import is_miss


def check_kept(model: SavedModel, statement: Statement, strata: Any) -> Findings:
    """What each set says of itself, whether or not its fits are optimal."""
    findings = Findings()
    for name in model.kept:
        kept = model.kept_model(name)
        prefix = f"model.json:kept.{name}."
        findings.failures += linear_failures(prefix, kept.linear, model.has_intercept)
        lines = baseline_failures(kept, statement, strata, needs_baseline=name == "path")
        findings.failures += [line.replace("model.json:", prefix) for line in lines]
        if kept.profile is not None:
            own = check_deviances(f"{prefix}deviances", statement, kept.linear, kept.profile.deviances)
            gather(findings, own)
        elif name == "penalized" and model.profile is not None:
            findings.failures.append(f"{prefix}deviances: is missing")
    return findings


def _path_tests(model: SavedModel, statement: Statement, levels: Any) -> Iterator[Test]:
    path, name = model.kept["path"], "model.json:kept.path"
    fits = fits_of(model.kept.get("penalized_path", path).linear)
    is_met = np.ones(len(levels), bool)
    for status, points in path.misses.items():
        is_met[points] = False
        yield Test(f"{name}.misses", is_miss(status), status, "a status that is a miss", is_vague=True)
    if SOLVERS[model.solver].is_pursuit:
        # A pursuit has no gap, so a step that rounding hides is neither right nor wrong.
        whole = Fold(statement, np.zeros(len(statement.row_weights)), None)
        is_proved = prove_fits(model.solver, whole, fits, levels).meets_target & is_met
        yield Test(name, True, None, None, ~is_proved)
        return
    is_proved = are_optimal(Referee(statement), fits, levels)
    if "penalized_path" in model.kept:
        is_proved &= are_refits(statement, fits, fits_of(path.linear), np.flatnonzero(is_met))
    yield Test(name, is_proved | ~is_met, "a fit that meets the tolerance", "no such proof", ~is_met)


def _copy_failures(name: str, path: LinearModel, point: int, one: LinearModel) -> Iterator[str]:
    is_same = np.array_equal(path.rows.dense(point), one.rows.dense(0))
    if not (is_same and np.array_equal(path.intercepts[point], one.intercepts[0])):
        yield f"model.json:kept.{name}: differs at point {point + 1} from the fit that was chosen there"


def check_path(
    model: SavedModel, statement: Statement, levels: Any, nonzeros: Any, marks: dict[str, int], select: str
) -> Findings:
    """A cv's path, against the chosen mix's rows of cv.csv."""
    path = model.kept["path"]
    failures = [
        *differences("model.json:kept.path.levels", path.levels, levels.tolist()),
        *differences("model.json:marks", model.marks, marks),
    ]
    if failures:
        return Findings(failures)
    counts = np.diff(model.kept.get("penalized_path", path).linear.shown_rows.starts)
    failures += differences("cv.csv:nonzeros", nonzeros.tolist(), counts.tolist())
    failures += _copy_failures("path", path.linear, marks[select], model.linear)
    if "penalized_path" in model.kept:
        whole, one = (model.kept[name].linear for name in ("penalized_path", "penalized"))
        failures += _copy_failures("penalized_path", whole, marks[select], one)
    findings = findings_of(_path_tests(model, statement, levels), len(levels))
    return Findings(failures + findings.failures, findings.unchecked)
