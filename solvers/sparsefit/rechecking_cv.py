"""Checking a cross-validation's folds, its choice, and, by fitting the folds again, its curve."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparsefit.api import open_run
from sparsefit.checker.claims import Findings
from sparsefit.checker.convex_folds import REFIT_TOLERANCE
from sparsefit.checker.curve_claims import REFITTED_CLAIMS, ClaimedCurve, CurveCheck
from sparsefit.checker.fold import Filled, Fits, Fold
from sparsefit.checker.fold_numbers import shuffled_folds
from sparsefit.checker.separation_claims import separates
from sparsefit.checker.statement import Statement
from sparsefit.monitor import Monitor
from sparsefit.options import DEFAULTS, Options
from sparsefit.registry import SOLVERS
from sparsefit.selection.cross_validation import Curve
from sparsefit.selection.held_out import FoldFitter

# Recorded options that steer a run, and those that are not recorded as they are given.
_NOT_POSING = (
    "unpenalized",
    "tol",
    "abs_tol",
    "max_iter",
    "time_limit",
    "algorithm",
    "step",
    "row_weights",
    "offset",
)


def differences(name: str, recorded: Any, found: Any) -> Iterator[str]:
    if recorded != found:
        yield f"{name}: recorded {recorded}, recomputed {found}"


def choice_of(curve: ClaimedCurve, select: str) -> tuple[dict[str, Any], Any]:
    """What a certificate's `cv` should say of this curve, and the level that the rule chooses."""
    errors = curve.mean_error
    levels = curve.levels.tolist()
    least = int(errors.argmin())
    simplest = int(np.argmax(errors <= errors[least] + curve.standard_error[least]))
    chosen = simplest if select == "1se" else least
    expected = {
        "minimum": levels[least],
        "one_standard_error": levels[simplest],
        "mean_error": errors[chosen].item(),
        "standard_error": curve.standard_error[chosen].item(),
        "at_edge": least in (0, len(levels) - 1),
    }
    return expected, levels[chosen]


def _choice_failures(certificate: dict[str, Any], curve: ClaimedCurve) -> Iterator[str]:
    cv = certificate["cv"]
    expected, level = choice_of(curve, cv["select"])
    yield from differences("cv.folds", cv["folds"], curve.folds.max())
    for name, value in expected.items():
        yield from differences(f"cv.{name}", cv[name], value)
    refitted = certificate["problem"]["options"][cv["over"]]
    yield from differences(f"problem.options.{cv['over']}", refitted, level)


def separation_failures(
    proof: dict[str, Any], statement: Statement, filled: Filled, curve: ClaimedCurve
) -> Iterator[str]:
    is_held_out = curve.folds == proof["fold"]
    with np.errstate(all="ignore"):
        fold = Fold(statement, is_held_out, filled)
        is_proved = is_held_out.any() and separates(fold.statement, fold.response, proof, curve.levels.min())
    if not (is_proved and curve.missed):
        yield "separation: its direction does not lower the loss without end in the training rows of its fold"


def _refit_options(statement: Statement, curve: ClaimedCurve) -> Options:
    """A convex fit is solved in full, whatever cut the recorded one short. A pursuit's budget defines it."""
    solver = SOLVERS[curve.solver]
    recorded = statement.options
    options = Options(
        penalty_weights=None if recorded["weights"] is None else statement.group_weights,
        row_weights=statement.row_weights if recorded["row_weights"] else None,
        offset=statement.offset,
        unpenalized=recorded["unpenalized"] and [column - 1 for column in recorded["unpenalized"]],
        **{name: value for name, value in recorded.items() if name in DEFAULTS and name not in _NOT_POSING},
    )
    if not solver.is_pursuit:
        return replace(options, tol=min(recorded["tol"] or REFIT_TOLERANCE, REFIT_TOLERANCE))
    if solver.lambda_units:
        return replace(options, max_iter=recorded["max_iter"])
    return replace(options, steps=len(curve.levels) - 1)


def check_by_refitting(
    statement: Statement, filled: Filled, curve: ClaimedCurve, monitor: Monitor
) -> Findings:
    options = _refit_options(statement, curve)
    with open_run(SOLVERS[curve.solver], statement.design, statement.response[:, 0], options, None) as run:
        groups = replace(run.data.groups, ridge_on_unweighted=statement.options["ridge_on_unweighted"])
        posed = replace(run, data=replace(run.data, groups=groups))
        fitter = FoldFitter(posed, curve.folds - 1, filled)

        def refit(fold: int) -> Fits:
            levels = curve.levels
            solutions = fitter.fit_without(fold - 1, levels)[1] if fold else fitter.fit_whole(levels)
            return Fits(*solutions.rows.packed(), solutions.figures["intercept"], solutions.rows.width)

        return CurveCheck(statement, filled, curve, refit).run(partial(monitor.progress, "folds"))


def _as_attributes(lines: list[str]) -> list[str]:
    """The checker names the curve's claims by the file that the command keeps them in."""
    return [line.replace("cv.csv:", "curve.") for line in lines]


def check_cv(
    certificate: dict[str, Any],
    curve: Curve,
    statement: Statement,
    filled: Filled,
    refits: bool,
    monitor: Monitor,
) -> Findings:
    cv = certificate["cv"]
    claimed = ClaimedCurve(
        certificate["solver"],
        curve.levels,
        curve.mean_error,
        curve.standard_error,
        curve.nonzeros.astype(np.float64),
        curve.folds,
        cv["fold_fits_missed"],
    )
    failures = list(_choice_failures(certificate, claimed))
    unchecked = ["curve.fold_errors"]
    if "seed" not in cv:
        unchecked.append("curve.folds")
    elif not np.array_equal(curve.folds, shuffled_folds(statement, cv["folds"], cv["seed"])):
        failures.append(f"curve.folds: are not those that the seed {cv['seed']} deals")
    if "fold" in certificate.get("separation", {}) and not failures:
        failures += separation_failures(certificate["separation"], statement, filled, claimed)
    if refits and not failures:
        findings = check_by_refitting(statement, filled, claimed, monitor)
        failures += findings.failures
        unchecked += findings.unchecked
    else:
        unchecked += REFITTED_CLAIMS
    return Findings(_as_attributes(failures), _as_attributes(unchecked))
