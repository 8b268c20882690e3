"""Checking a path's information criterion at every point, and the point that it marks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.check import findings_of
from sparsefit.checker.claims import SUMMING, Figures, Findings, Test, agree
from sparsefit.checker.fits import Fits
from sparsefit.checker.freedom import freedom_bounds
from sparsefit.checker.proof import EXACT_FIT
from sparsefit.checker.referee import Referee
from sparsefit.checker.stages import deviances_of, first_statement
from sparsefit.checker.statement import Statement
from sparsefit.errors import InputError
from sparsefit.options import Options
from sparsefit.rechecking.comparing import differences
from sparsefit.rechecking.stage_claims import fits_of
from sparsefit.registry import SOLVERS
from sparsefit.results.model_file import SavedModel
from sparsefit.selection.criteria import best_point, check_criterion


def _log_supports(statement: Statement, fits: Fits) -> Floats:
    """log(choose(P, k)), of the P groups that are neither free nor excluded."""
    single = statement.single
    is_candidate = np.isfinite(single.group_weights) & (single.group_weights > 0)
    groups = single.group_of[statement.feature_of[fits.columns]]
    sizes = [int(is_candidate[np.unique(groups[values != 0])].sum()) for values in fits.values]
    return np.array([math.log(math.comb(int(is_candidate.sum()), size)) for size in sizes])


def _criteria(
    certificate: dict[str, Any], referee: Referee, fits: Fits, figures: Figures
) -> tuple[Floats, Floats]:
    """From the recorded deviances and degrees of freedom, with the size of the terms that were summed."""
    statement, name = referee.statement, certificate["selection"]["criterion"]
    size = referee.loss.sample_size(statement.fit_response)
    degrees, fit = figures["degrees_of_freedom"], figures["deviance"]
    if referee.loss.is_quadratic:
        fit = np.where(degrees <= size / 2, size * np.log(fit / size), np.inf)
    charge = degrees * (2.0 if name == "aic" else math.log(size))
    sizes = np.abs(fit) + charge + size
    if name == "ebic":
        given = (
            first_statement(statement, certificate["adaptive"]) if "adaptive" in certificate else statement
        )
        charge = charge + 2 * _log_supports(given, fits)
        sizes += 2 * math.lgamma(statement.width + 1)
    return fit + charge, sizes


def _tests(certificate: dict[str, Any], statement: Statement, fits: Fits, figures: Figures) -> Iterator[Test]:
    referee, name = Referee(statement), certificate["selection"]["criterion"]
    deviances, slack, energy = deviances_of(referee, fits)
    least = 2 * EXACT_FIT * energy * referee.loss.is_quadratic
    yield agree("deviance", figures, np.maximum(deviances, least), slack + np.finfo(np.float64).tiny)
    has_penalty = "refit" not in certificate and not SOLVERS[certificate["solver"]].is_pursuit
    bounds = np.full((len(deviances), 2), np.inf)
    for point in np.flatnonzero(figures["status"] != "no-optimum").tolist():
        lam = figures["lambda"].item(point) if has_penalty else None
        bounds[point] = freedom_bounds(referee, fits.take([point]), lam)
    degrees = figures["degrees_of_freedom"]
    holds = (bounds[:, 0] <= degrees) & (degrees <= bounds[:, 1])
    yield Test("degrees_of_freedom", holds, degrees, bounds.mean(axis=1), bounds[:, 1] - bounds[:, 0] > 1e-2)
    values, sizes = _criteria(certificate, referee, fits, figures)
    is_close = np.isfinite(values) & (np.abs(figures[name] - values) <= SUMMING * sizes)
    yield Test(name, is_close | (figures[name] == values), figures[name], values)


def check_selection(
    certificate: dict[str, Any], statement: Statement, model: SavedModel, figures: Figures
) -> Findings:
    selection, solver = certificate["selection"], SOLVERS[certificate["solver"]]
    posing = {name: statement.options[name] for name in ("loss", "power", "huber_delta", "smooth", "delta")}
    try:
        check_criterion(selection["criterion"], solver, Options(**posing))
    except InputError as error:
        return Findings([f"selection.criterion: {error}"])
    own = findings_of(_tests(certificate, statement, fits_of(model.linear), figures), len(figures["status"]))
    findings = Findings(*([f"path.csv:{line}" for line in lines] for lines in (own.failures, own.unchecked)))
    if not findings.failures:
        expected = best_point(selection["criterion"], figures, over_lambda=not solver.is_pursuit)
        findings.failures += differences("selection", selection, expected)
        marks = {selection["criterion"]: expected["point"] - 1}
        findings.failures += differences("model.json:marks", model.marks, marks)
    return findings
