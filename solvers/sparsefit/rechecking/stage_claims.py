"""Checking `adaptive` and `refit`: the first fit and the weights that follow from it, and each refit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.check import findings_of
from sparsefit.checker.claims import Figures, Findings, Test, agree, unchecked
from sparsefit.checker.convex_claims import status_tests
from sparsefit.checker.fits import Fits
from sparsefit.checker.referee import Referee
from sparsefit.checker.screening_claims import dependence_test
from sparsefit.checker.stages import (
    Refit,
    adapted_weights,
    are_optimal,
    deviances_of,
    first_lambda_test,
    first_statement,
)
from sparsefit.checker.statement import Statement
from sparsefit.prediction import LinearModel
from sparsefit.rechecking.comparing import differences, gather
from sparsefit.rechecking.point_claims import STATUS_CODES
from sparsefit.rechecking.subject import Misshapen
from sparsefit.results.model_file import SavedModel
from sparsefit.selection.path import default_ratio
from sparsefit.solutions import is_miss


def fits_of(model: LinearModel) -> Fits:
    return Fits(*model.rows.packed(), model.intercepts, model.rows.width)


def check_deviances(name: str, statement: Statement, model: LinearModel, recorded: Floats) -> Findings:
    with np.errstate(all="ignore"):
        found, slack, _ = deviances_of(Referee(statement), fits_of(model))
    return findings_of([Test(name, np.abs(recorded - found) <= slack, recorded, found)], len(found))


def _adaptive_tests(certificate: dict[str, Any], statement: Statement, first: Fits) -> Iterator[Test]:
    adaptive = certificate["adaptive"]
    lam, ratio, status = adaptive["lambda"], adaptive["lambda_ratio"], adaptive["status"]
    referee = Referee(first_statement(statement, adaptive))
    expected = default_ratio(statement.design.shape)
    yield Test("adaptive.lambda_ratio", ratio == expected, ratio, expected)
    count = int(first.nonzeros(statement.is_complex)[0])
    yield Test("adaptive.nonzeros", adaptive["nonzeros"] == count, adaptive["nonzeros"], count)
    yield Test("adaptive.gamma", adaptive["gamma"] > 0, adaptive["gamma"], "a number above 0", not count)
    if is_miss(status):
        is_passed_on = STATUS_CODES[certificate["status"]] >= STATUS_CODES[status]
        yield Test("adaptive.status", is_passed_on, status, "no worse than the result's", is_vague=True)
        yield from map(unchecked, ("adaptive.lambda", "model.json:kept.first"))
    else:
        is_proved = status == "optimal" and are_optimal(referee, first, np.array([lam]))[0]
        yield Test("adaptive.status", is_proved, status, "no such proof for the first fit")
        yield first_lambda_test(referee, first, lam, ratio)
    found, shares = adapted_weights(referee, first, adaptive["gamma"])
    recorded = statement.single.group_weights
    is_close = (recorded == found) | (np.isfinite(found) & (np.abs(recorded - found) <= shares * found))
    group = int(is_close.argmin())
    yield Test(f"problem.options.weights, entry {group + 1}", is_close[group], recorded[group], found[group])
    if adaptive["weights"] is not None:
        yield unchecked("adaptive.weights")  # They say what was asked.


def check_adaptive(certificate: dict[str, Any], statement: Statement, first: LinearModel) -> Findings:
    return findings_of(_adaptive_tests(certificate, statement, fits_of(first)))


def penalized_claims(certificate: dict[str, Any], figures: Figures) -> tuple[dict[str, Any], Figures]:
    """The certificate and the figures as they would be without the refit."""
    statuses = figures["penalized_status"]
    certificate = certificate | {"status": max(statuses, key=STATUS_CODES.__getitem__)}
    if "refit" in certificate.get("separation", {}):
        del certificate["separation"]
    return certificate, figures | {"status": statuses}


def _unsolved_tests(refit: Refit, fit: Fits, start: Fits, own: Figures, proof: Any) -> Iterator[Test]:
    is_kept = np.array_equal(fit.dense(), start.dense()) and np.array_equal(fit.intercepts, start.intercepts)
    yield Test("coefficients", is_kept, "others", "the penalized ones, as there is no optimum")
    yield from (Test(name, own[name] == np.inf, own[name], "none") for name in ("primal", "gap"))
    if proof is None or not refit.is_separated_by(proof):
        yield unchecked("status")


def _solved_tests(refit: Refit, fit: Fits, own: Figures, dependent: int | None) -> Iterator[Test]:
    unknown = {"rounding_floor": np.zeros(1), "iterations": np.zeros(1)}
    found = refit.recomputed(fit, own | unknown)
    is_feasible = found is not None and found.plain.is_feasible[0]
    yield Test(
        "coefficients", is_feasible, "some", "that they leave the penalized fit's support, or its signs"
    )
    if found is None:
        return
    yield agree("primal", own, found.primal, found.allowed + found.primal_error)
    # A miss's gap may be blurred by nearly dependent columns.
    is_miss = own["status"] != "optimal"
    yield Test("gap", (found.is_gap_proved() | is_miss) & (own["gap"] >= 0), own["gap"], found.bound, is_miss)
    yield from status_tests(found, has_other_misses=True)
    if dependent is not None:
        yield dependence_test({"dependent_columns": dependent}, found.referee, 0.0)


def _check_point(
    certificate: dict[str, Any], statement: Statement, figures: Figures, fits: tuple[Fits, Fits], point: int
) -> Findings:
    start, fit = (own.take([point]) for own in fits)
    own = {name: figures[f"refit_{name}"][[point]] for name in ("status", "primal", "gap")}
    refit, proof = Refit.of(statement, start), certificate.get("separation")
    is_headline = certificate.get("point", 1) == point + 1
    dependent = certificate["refit"]["dependent_columns"] if is_headline else None
    if own["status"][0] != "no-optimum":
        return findings_of(_solved_tests(refit, fit, own, dependent))
    findings = findings_of(_unsolved_tests(refit, fit, start, own, proof))
    findings.failures += differences("dependent_columns", dependent, None)
    if proof is not None and proof.get("refit") == point + 1 and findings.unchecked:
        findings.failures.append(
            "separation: its direction does not lower the loss without end on the support"
        )
    return findings


def _status_failures(certificate: dict[str, Any], figures: Figures) -> Iterator[str]:
    pairs = list(zip(figures["penalized_status"], figures["refit_status"], strict=True))
    if not STATUS_CODES.keys() >= {status for pair in pairs for status in pair}:
        raise Misshapen("refit: has a status that no run ends with")
    worse = [max(pair, key=STATUS_CODES.__getitem__) for pair in pairs]
    yield from differences("status", figures["status"].tolist(), worse)
    unsolved = [point + 1 for point, pair in enumerate(pairs) if pair[1] == "no-optimum"]
    if unsolved and "no-optimum" not in figures["penalized_status"]:
        yield from differences(
            "separation.refit", certificate.get("separation", {}).get("refit"), unsolved[0]
        )
    elif "refit" in certificate.get("separation", {}):
        yield "separation.refit: does not belong in this result"


def check_refits(
    certificate: dict[str, Any],
    statement: Statement,
    figures: Figures,
    penalized: LinearModel,
    model: SavedModel,
) -> Findings:
    refits = model.linear
    findings = Findings(list(_status_failures(certificate, figures)))
    fits = fits_of(penalized), fits_of(refits)
    is_path = certificate["kind"] == "path"
    prefix = "path.csv:refit_" if is_path else "refit."
    for point in range(len(refits.intercepts)):
        own = _check_point(certificate, statement, figures, fits, point)
        place = f" (at point {point + 1})" * is_path
        failures = [f"refit {line}{place}" for line in own.failures]
        gather(findings, Findings(failures, [prefix + name for name in own.unchecked]))
        if failures:
            break
    if model.profile is not None:
        recorded = model.profile.deviances
        gather(findings, check_deviances("model.json:profile.deviances", statement, refits, recorded))
    if certificate["refit"]["dependent_columns"] is None:
        findings.unchecked.append("refit.dependent_columns")
    return findings
