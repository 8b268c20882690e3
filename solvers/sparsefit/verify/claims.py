"""Comparing what a result says with what the data says."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.records import record
from sparsefit.verify.columns import orthonormalizer
from sparsefit.verify.gap import Gaps, Referee
from sparsefit.verify.residuals import Residuals
from sparsefit.verify.statement import Statement

# Maps a name to a column with one entry for each point.
Figures = dict[str, Any]


@record
class Claimed:
    """`coefficients(first, end)` returns those points' coefficients as a dense table."""

    certificate: dict[str, Any]
    figures: Figures
    intercepts: Floats
    coefficients: Callable[[int, int], Floats]


@record
class Test:
    """One claim, tested at several points."""

    claim: str
    holds: Any
    recorded: Any
    found: Any


def _agree(name: str, figures: Figures, found: Any, slack: Any) -> Test:
    return Test(name, np.abs(figures[name] - found) <= slack + 1e-12 * np.abs(found), figures[name], found)


def targets(options: dict[str, Any], primal: Floats) -> Floats:
    return np.maximum(options["tol"] * primal, options["abs_tol"])


def _duality_tests(
    claimed: Claimed, options: dict[str, Any], figures: Figures, gaps: Gaps, units: int
) -> Iterator[Test]:
    primal, gap, bound = units * gaps.primal, units * gaps.gap, options["l1_bound"]
    # A Gram matrix may stand in for the data only while its rounding is within the tolerance.
    declared = 2 * np.minimum(figures["rounding_floor"], targets(options, primal))
    primal_slack, gap_slack = units * gaps.primal_slack + declared, units * gaps.gap_slack + declared
    if bound is not None:
        yield Test("l1 bound", gaps.norm <= bound * (1 + 1e-9), np.full(len(gap), bound), gaps.norm)
        primal, gap = gaps.residuals.loss, gap + figures["lambda"] * np.maximum(bound - gaps.norm, 0.0)
    yield _agree("primal", figures, primal, primal_slack)
    # Where a recorded scale is absent, the solver fell back on the dual point 0.
    yield _agree("gap", figures, np.where(np.isfinite(figures["dual_scale"]), gap, primal), gap_slack)
    yield _agree("dual", figures, figures["primal"] - figures["gap"], 8 * EPSILON * np.abs(figures["primal"]))
    if claimed.certificate["kind"] in ("fit", "cv") and not options["ridge"]:
        scale = np.where(
            np.isfinite(figures["dual_scale"]) & ~gaps.exact_fit, figures["dual_scale"], gaps.rho
        )
        yield _agree("dual_scale", {"dual_scale": scale}, gaps.rho, gaps.rho_slack + 1e-9 * gaps.rho)
    if claimed.certificate["kind"] in ("fit", "cv") and options["loss"] == "squared":
        worst = gaps.violations.max(axis=1)
        slack = gaps.residuals.error * gaps.lengths.max() + 1e-7 * (worst + gaps.excess.max(axis=1))
        yield _agree("kkt_violation", figures, units * worst, units * slack)
    if units == 2:
        return
    status, target = figures["status"], targets(options, primal)
    says_met = np.maximum(figures["gap"], figures["rounding_floor"]) <= targets(options, figures["primal"])
    proved = gaps.exact_fit | (says_met & (gap <= target + np.minimum(gap_slack, 32 * target + primal_slack)))
    yield Test("status optimal: gap against its target", (status != "optimal") | proved, target, gap)
    excused = bool(claimed.certificate.get("cv", {}).get("fold_fits_missed"))
    is_miss = np.isin(status, ("budget-exhausted", "precision-limit"))
    yield Test(
        "status",
        (status == "optimal") | (is_miss & (excused | ~says_met)) | (status == "interrupted"),
        status,
        gap,
    )


def _pursuit_tests(
    claimed: Claimed, referee: Referee, figures: Figures, coefficients: Floats, residuals: Residuals
) -> Iterator[Test]:
    solver, options, lengths = (
        claimed.certificate["solver"],
        referee.statement.options,
        referee.columns.lengths,
    )
    inverse = np.where(lengths > 0, 1 / lengths, 0.0)
    correlations, slack = np.abs(residuals.gradients) * inverse, 4 * residuals.error + residuals.offset_error
    last = np.clip(figures["last_atom"].astype(np.int64), 0, len(lengths))
    on_last = np.where(last > 0, correlations[np.arange(len(last)), last - 1], 0.0)
    on_chosen = np.where(coefficients != 0, correlations, 0.0).max(axis=1) if solver == "omp" else on_last
    yield _agree("largest_correlation", figures, correlations.max(axis=1), slack)
    yield _agree("orthogonality", figures, on_chosen, slack)
    steps, status, energy = figures["iterations"], figures["status"], residuals.energy
    yield Test("steps, at least the nonzeros", figures["nonzeros"] <= steps, steps, figures["nonzeros"])
    if solver == "penalized-mp":
        correlations = correlations - figures["lambda"][:, None] / 2 * referee.columns.scales * inverse
    # An atom that omp skips as dependent lies within an angle of 1e-8 of the chosen atoms' span.
    is_spent = correlations.max(axis=1) <= 4 * slack + (solver == "omp") * 1e-7 * np.sqrt(energy)
    goal = -1.0 if options["energy"] is None else options["energy"]
    reached = figures["residual_energy"] <= goal * (1 + 8 * EPSILON)
    on_the_way = claimed.certificate["kind"] == "path" and steps < claimed.certificate["iterations"]
    holds = {
        "steps-reached": on_the_way | ((steps == options["steps"]) & (goal < 0)),
        "energy-reached": reached,
        "energy-not-reached": ~reached & (goal >= 0),
        "stalled" if solver == "penalized-mp" else "orthogonal": is_spent & (goal < 0),
        "budget-exhausted": (steps >= options["max_iter"]) | (options["time_limit"] is not None) | ~is_spent,
        "interrupted": True,
    }
    yield Test(
        "status", np.any([(status == word) & truth for word, truth in holds.items()], axis=0), status, energy
    )


def _lambda_tests(
    claimed: Claimed, referee: Referee, figures: Figures, responses: Floats, units: int
) -> Iterator[Test]:
    """The lambda must be the one that the options ask for, and lambda_max what the data gives."""
    certificate, statement = claimed.certificate, referee.statement
    options, weights = statement.options, statement.group_weights
    if options["lambda"] is not None:
        yield _agree("lambda", figures, options["lambda"], 0.0)
    if options["alpha"] is not None:
        yield _agree("lambda", figures, units * options["alpha"] * referee.columns.total, 0.0)
    if certificate["kind"] != "responses" and options["lambda_ratio"] is not None:
        yield _agree("lambda", figures, options["lambda_ratio"] * certificate["lambda_max"], 0.0)
    if certificate["kind"] in ("fit", "cv") and weights.all():
        intercepts = None
        if options["loss"] == "logistic" and options["intercept"]:
            share = responses @ statement.row_weights / referee.columns.total
            intercepts = np.log(share / (1 - share))
        null = referee.gaps(responses, np.zeros((1, statement.design.shape[1])), intercepts, np.ones(1))
        top, slack = np.max(null.excess / weights), null.residuals.error[0] * np.max(null.lengths / weights)
        yield _agree("lambda_max", certificate, np.array([units * top]), 1e-7 * top + units * 1e3 * slack)


def _screening_tests(claimed: Claimed, referee: Referee, gaps: Gaps, units: int) -> Iterator[Test]:
    """A group is zero in every optimum if its correlation is below its threshold all over a ball about the
    dual point, and the optimum is unique if the other groups' columns are independent."""
    certificate, statement = claimed.certificate, referee.statement
    options, weights = statement.options, statement.group_weights
    radius = np.sqrt(2 * (max(certificate["gap"], 0.0) + 16 * EPSILON * certificate["primal"]) / units) / (
        2 if options["loss"] == "logistic" else 1
    )
    scale = certificate["dual_scale"] or np.inf
    # Rescaling lowers an excess past l1 by more than in proportion, so this errs towards accepting.
    centre = gaps.excess[0] / scale - options["l1"] * np.sqrt(np.bincount(statement.group_of)) * (
        1 - 1 / scale
    )
    proved = (centre + radius * gaps.lengths < gaps.thresholds[0]) & (not options["smooth"])
    proved |= np.isinf(weights) | ((gaps.lengths == 0) & (weights > 0))
    if certificate["proved_zero"] is not None and not options["smooth"]:
        yield Test(
            "proved_zero",
            certificate["proved_zero"] <= proved.sum(),
            certificate["proved_zero"],
            proved.sum(),
        )
    index = np.flatnonzero(~proved[statement.group_of])
    if certificate["unique"] and len(index) and not options["ridge"] and options["smooth"] != "pseudo-huber":
        rank = 0
        if len(index) <= statement.design.shape[0]:
            rank = orthonormalizer(referee.columns.factors([index], statement.row_weights)[0])[0].shape[1]
        yield Test(
            "unique: columns that must be independent, against their rank",
            rank == len(index),
            len(index),
            rank,
        )


def _tests(claimed: Claimed, referee: Referee, first: int, end: int) -> Iterator[Test]:
    certificate, statement = claimed.certificate, referee.statement
    figures = {name: column[first:end] for name, column in claimed.figures.items()}
    coefficients, intercepts = claimed.coefficients(first, end), claimed.intercepts[first:end]
    own = slice(first, end) if certificate["kind"] == "responses" else slice(1)
    responses = np.array(statement.response[:, own].T, dtype=np.float64)
    solver = certificate["solver"]
    if solver in ("mp", "omp"):
        residuals = referee.residuals(responses, coefficients, intercepts, None)
    else:
        units = 2 if solver == "penalized-mp" else 1
        gaps = referee.gaps(responses, coefficients, intercepts, figures["lambda"] / units)
        if statement.options["l1_bound"] is not None and gaps.rho.max() > 1 + 1e-6:
            # Under a bound any lambda gives a gap. One at rounding level is raised to our own correlations.
            gaps = referee.gaps(responses, coefficients, intercepts, figures["lambda"] * gaps.rho)
        residuals = gaps.residuals
        yield from _duality_tests(claimed, statement.options, figures, gaps, units)
        yield from _lambda_tests(claimed, referee, figures, responses, units)
        if certificate["kind"] in ("fit", "cv"):
            yield from _screening_tests(claimed, referee, gaps, units)
    error = residuals.error + residuals.offset_error
    slack = error * (error + 2 * np.sqrt(residuals.energy))
    if "rounding_floor" in figures:
        slack = slack + 2 * np.minimum(
            figures["rounding_floor"], targets(statement.options, figures["primal"])
        )
    yield _agree("residual_energy", figures, residuals.energy, slack)
    yield _agree("nonzeros", figures, np.count_nonzero(coefficients, axis=1), 0)
    if solver in ("mp", "omp", "penalized-mp"):
        yield from _pursuit_tests(claimed, referee, figures, coefficients, residuals)


def failed_claims(
    statement: Statement, claimed: Claimed, progress: Callable[[int, int], None] | None = None
) -> list[str]:
    """Describe each claim that does not hold, at the first point where it fails."""
    failures: dict[str, str] = {}
    count = len(claimed.intercepts)
    with np.errstate(all="ignore"):
        referee = Referee(statement)
        step = referee.points_at_once(claimed.figures.get("lambda", np.ones(1)))
        for first in range(0, count, step):
            for test in _tests(claimed, referee, first, min(first + step, count)):
                holds, recorded, found = np.broadcast_arrays(
                    *map(np.atleast_1d, (test.holds, test.recorded, test.found))
                )
                for row in np.flatnonzero(~holds)[:1]:
                    place = f" at point {first + row + 1}" if count > 1 else ""
                    failures.setdefault(
                        test.claim, f"{test.claim}{place}: recorded {recorded[row]}, recomputed {found[row]}"
                    )
            if progress is not None:
                progress(min(first + step, count), count)
    return list(failures.values())
