"""A certificate for anyone's coefficients."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.allowance import HALF_THE_DIGITS, correlation_errors, gap_spread
from sparsefit.checker.claims import VAGUE, targets
from sparsefit.checker.gap import Gaps
from sparsefit.checker.proof import Proof, careful_proofs, multipliers, proof_of
from sparsefit.checker.referee import Referee
from sparsefit.checker.rounding import RANK_CUT
from sparsefit.checker.statement import Statement

_WORST = 5
# A gap is reported without our own rounding only while that is under this share of the objective.
_GAP_PRECISION = 1e-10


def _place(statement: Statement, group: int) -> dict[str, int]:
    """From 1: which of the features' groups it is, and whose copy if each output has one."""
    count = len(statement.single.group_weights)
    output, own = divmod(group, count)
    return {"group": own + 1} | ({"output": output + 1} if count < len(statement.group_weights) else {})


def _violated(referee: Referee, gaps: Gaps, units: int) -> list[dict[str, Any]]:
    violations, noise = referee.violations(gaps)[0], correlation_errors(referee, gaps)[0]
    penalty = gaps.penalty
    excess = penalty.excess(penalty.pulls(gaps.dual_point.correlations))[0]
    return [
        {
            **_place(referee.statement, int(group)),
            "nonzero": bool(gaps.point.norms[0, group] > 0),
            "correlation": units * float(excess[group]),
            "threshold": units * float(penalty.thresholds[0, group]),
            "violation": units * float(violations[group]),
        }
        for group in np.argsort(-violations, kind="stable")[:_WORST]
        if violations[group] > noise[group]
    ]


def _broken(statement: Statement, coefficients: Floats, norm: float) -> list[tuple[int | None, str]]:
    """The first few constraints that fail, each with its feature if it has one."""
    excluded, options = np.isinf(statement.group_weights[statement.group_of]), statement.options
    rules = {
        "must be zero, as its weight is inf": excluded & (coefficients != 0),
        "must not be negative": options["positive"] & (coefficients < 0),
    }
    broken: list[tuple[int | None, str]] = [
        (int(feature), rule)
        for rule, fails in rules.items()
        for feature in np.unique(statement.feature_of[fails])[:_WORST]
    ]
    if options["l1_bound"] is not None and norm > options["l1_bound"]:
        broken.append((None, f"their norm {norm:.15g} exceeds the bound {options['l1_bound']:.15g}"))
    return broken


def _prove(
    referee: Referee, coefficients: Floats, intercepts: Floats | None, lam: float, units: int
) -> Proof:
    """The plain proof, unless rounding has a say in it."""
    options, responses = referee.statement.options, referee.statement.fit_response[None]
    point, is_bounded = referee.point(responses, coefficients, intercepts), options["l1_bound"] is not None
    levels = np.array(multipliers(referee, point) if is_bounded else [lam])[:, None]
    proofs = [proof_of(referee, referee.plain_gaps(point, level), level, units) for level in levels]
    proof = min(proofs, key=lambda each: each.bound[0])
    is_precise = proof.primal_error[0] <= HALF_THE_DIGITS / 16 * proof.primal[0]
    blur = gap_spread(referee, proof.gaps, correlation_errors(referee, proof.gaps))[0]
    is_clear_miss = units * (proof.gap[0] - blur) > targets(options, units * proof.primal)[0]
    if is_precise and (proof.is_optimal[0] or (is_clear_miss and blur <= VAGUE * proof.gap[0])):
        return proof
    point = referee.accurate_point(responses, coefficients, intercepts)
    for proof in careful_proofs(referee, point, None if is_bounded else lam, units):
        if proof.is_optimal[0]:
            break
    return proof


def audit(
    statement: Statement, coefficients: Floats, intercept: Floats | float | None, lam: float, units: int
) -> dict[str, Any]:
    """Without an intercept to judge, the best is assumed. Under an l1 bound, `lam` is found here."""
    intercepts = None if intercept is None else np.array([intercept])
    with np.errstate(all="ignore"):
        referee = Referee(statement)
        proof = _prove(referee, coefficients[None], intercepts, lam / units, units)
        primal, gap = units * proof.primal[0], units * proof.gap[0]
        is_understated = units * proof.bound[0] > gap + _GAP_PRECISION * primal
        if not proof.is_optimal[0] and (is_understated or gap <= targets(statement.options, primal)):
            gap = units * proof.bound[0]
        feasible = bool(proof.is_feasible[0] and np.isfinite(primal))
        figures = {
            "lambda": units * proof.lambdas[0],
            "primal": primal,
            "dual": primal - gap,
            "gap": gap,
            "relative_gap": gap / primal if primal else 0.0,
            "dual_scale": proof.gaps.rho[0],
            "kkt_violation": units * referee.violations(proof.gaps).max(),
            "residual_energy": proof.gaps.residuals.energy[0],
        }
        return {
            "status": "optimal" if feasible and proof.is_optimal[0] else "not-proved",
            "feasible": feasible,
            **{name: float(value) if np.isfinite(value) else None for name, value in figures.items()},
            "nonzeros": int(np.count_nonzero(coefficients)),
            "dependent_columns": referee.dependent_columns(proof.lambdas[0], RANK_CUT) if feasible else None,
            "broken": [] if feasible else _broken(statement, coefficients, proof.norm[0]),
            "violated": _violated(referee, proof.gaps, units) if feasible else [],
        }
