"""The tests of a duality gap, and of what is said to follow from it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.verify.allowance import allowance_for, scale_error
from sparsefit.verify.claims import Claimed, Figures, Test, agree, targets
from sparsefit.verify.columns import orthonormalizer
from sparsefit.verify.gap import Gaps, Referee


def duality_tests(
    claimed: Claimed, referee: Referee, figures: Figures, gaps: Gaps, units: int
) -> Iterator[Test]:
    options, allowance = referee.statement.options, allowance_for(referee, gaps)
    primal, gap, bound = units * gaps.primal, units * gaps.gap, options["l1_bound"]
    # A Gram matrix may stand in for the data only while its rounding is within the tolerance.
    declared = 2 * np.minimum(figures["rounding_floor"], targets(options, primal))
    primal_slack, gap_slack = units * allowance.primal + declared, units * allowance.gap + declared
    if bound is not None:
        yield Test("l1 bound", gaps.norm <= bound * (1 + 1e-9), np.full(len(gap), bound), gaps.norm)
        primal, gap = gaps.residuals.loss, gap + figures["lambda"] * np.maximum(bound - gaps.norm, 0.0)
    yield agree("primal", figures, primal, primal_slack)
    # Where a recorded scale is absent, the solver fell back on the dual point 0.
    yield agree("gap", figures, np.where(np.isfinite(figures["dual_scale"]), gap, primal), gap_slack)
    yield agree("dual", figures, figures["primal"] - figures["gap"], 8 * EPSILON * np.abs(figures["primal"]))
    if claimed.certificate["kind"] in ("fit", "cv") and not options["ridge"]:
        scale = np.where(
            np.isfinite(figures["dual_scale"]) & ~gaps.exact_fit, figures["dual_scale"], gaps.rho
        )
        yield agree("dual_scale", {"dual_scale": scale}, gaps.rho, allowance.rho + 1e-9 * gaps.rho)
    if claimed.certificate["kind"] in ("fit", "cv") and options["loss"] == "squared":
        worst = gaps.violations.max(axis=1)
        slack = gaps.residuals.error * gaps.lengths.max() + 1e-7 * (worst + gaps.excess.max(axis=1))
        slack += scale_error(referee) * gaps.excess.max(axis=1) * gaps.rho + allowance.rho * worst
        yield agree("kkt_violation", figures, units * worst, units * slack)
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


def lambda_tests(
    claimed: Claimed, referee: Referee, figures: Figures, responses: Floats, units: int
) -> Iterator[Test]:
    """The lambda must be the one that the options ask for, and lambda_max what the data gives."""
    certificate, statement = claimed.certificate, referee.statement
    options, weights = statement.options, statement.group_weights
    if options["lambda"] is not None:
        yield agree("lambda", figures, options["lambda"], 0.0)
    if options["alpha"] is not None:
        yield agree("lambda", figures, units * options["alpha"] * referee.columns.total, 0.0)
    if certificate["kind"] != "responses" and options["lambda_ratio"] is not None:
        yield agree("lambda", figures, options["lambda_ratio"] * certificate["lambda_max"], 0.0)
    if options["l1_bound"] is not None:
        active = bool(figures["lambda"].max() > 0 and certificate["lambda_max"] > 0)
        many = certificate["kind"] == "responses"
        yield Test(
            "bound_active", many or certificate["bound_active"] == active, certificate["bound_active"], active
        )
    # Otherwise lambda_max depends on a fit of the unweighted groups that no projection gives.
    is_projection = options["loss"] == "squared" and not (
        options["ridge"] or options["l1"] or options["positive"]
    )
    if not weights.all() and not is_projection:
        return
    tops, slack = (units * figure for figure in _lambda_max(referee, responses, figures))
    if certificate["kind"] != "responses":
        yield agree("lambda_max", certificate, tops, slack)
        return
    yield Test("lambda_max", tops <= certificate["lambda_max"] + slack, certificate["lambda_max"], tops)
    if options["lambda_ratio"] is not None:
        yield agree("lambda", figures, options["lambda_ratio"] * tops, options["lambda_ratio"] * slack)


def _lambda_max(referee: Referee, responses: Floats, figures: Figures) -> tuple[Floats, Floats]:
    """Return it for each response, and what rounding can account for."""
    statement, intercepts = referee.statement, None
    if statement.options["loss"] == "logistic" and statement.options["intercept"]:
        share = responses @ statement.row_weights / referee.columns.total
        intercepts = np.log(share / (1 - share))
    zeros = np.zeros((len(responses), statement.design.shape[1]))
    null = referee.gaps(responses, zeros, intercepts, np.ones(len(responses)))
    inverse = np.where(statement.group_weights > 0, 1 / statement.group_weights, 0.0)
    tops, error = np.max(null.excess * inverse, axis=1), null.residuals.error * null.residuals.condition**2
    if not statement.group_weights.all():  # Their fit is known only down to the rounding floor.
        error = error + 1e-2 * np.sqrt(np.minimum(figures["rounding_floor"].max(), 1e-12 * null.primal))
    return tops, (1e-7 + scale_error(referee)) * tops + 1e3 * error * np.max(null.lengths * inverse)


def screening_tests(claimed: Claimed, referee: Referee, gaps: Gaps, units: int) -> Iterator[Test]:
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
    if certificate["unique"] and not options["ridge"] and options["smooth"] != "pseudo-huber":
        yield Test("unique", _are_independent(referee, index), True, "undecided columns that are dependent")
    if certificate["unique"] is False:
        free = statement.free_columns(certificate["lambda"])
        yield Test("unique", not _are_independent(referee, free), False, "no dependent unpenalized columns")


def _are_independent(referee: Referee, index: Indices) -> bool:
    statement = referee.statement
    if not 0 < len(index) <= statement.design.shape[0]:
        return not len(index)
    return orthonormalizer(referee.columns.factors([index], statement.row_weights)[0])[0].shape[1] == len(
        index
    )
