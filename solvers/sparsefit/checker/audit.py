"""A certificate for anyone's coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.checker.allowance import HALF_THE_DIGITS, correlation_errors, gap_spread
from sparsefit.checker.claims import VAGUE, Points, targets
from sparsefit.checker.convex_claims import Recomputed
from sparsefit.checker.excess import Witness, excess_bounds, prove_solution
from sparsefit.checker.gap import Gaps
from sparsefit.checker.proof import Proof, careful_proofs, multipliers, proof_of
from sparsefit.checker.referee import Referee
from sparsefit.checker.rounding import RANK_CUT
from sparsefit.checker.screening_claims import is_flat
from sparsefit.checker.separation_claims import separates
from sparsefit.checker.stand_in_claims import exchanges_by_set, is_open_at_optima
from sparsefit.checker.statement import Statement
from sparsefit.checker.support import support_of
from sparsefit.errors import InputError
from sparsefit.records import record
from sparsefit.threads.deadline import is_late

_WORST = 5
# A gap is reported without our own rounding only while that is under this share of the objective.
_GAP_PRECISION = 1e-10
GROUP_LISTS = ("wrongly_in", "wrongly_out", "unproved_in", "unproved_out")


@record
class Proposal:
    """What a solver says of the problem. Whatever is false in it can only make the report less sharp."""

    coefficients: Floats
    intercept: Floats | float | None
    lam: float  # that it found for a bound
    is_cut_short: bool = False
    separation: dict[str, Any] | None = None  # as in a certificate
    stand_ins: Sequence[list[int]] = ()  # as in a model file
    dual_vector: Floats | None = None  # likewise

    @property
    def miss(self) -> str:
        """The status of the solve, if the checker cannot prove it optimal."""
        return "budget-exhausted" if self.is_cut_short else "precision-limit"


def place_of(statement: Statement, group: int) -> dict[str, int]:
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
            **place_of(referee.statement, int(group)),
            "nonzero": bool(gaps.point.norms[0, group] > 0),
            "correlation": units * float(excess[group]),
            "threshold": units * float(penalty.thresholds[0, group]),
            "violation": units * float(violations[group]),
        }
        for group in np.argsort(-violations, kind="stable")[:_WORST]
        if violations[group] > noise[group]
    ]


def broken_rules(statement: Statement, coefficients: Floats, norm: float) -> list[tuple[int | None, str]]:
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
    if statement.bounds_norm and norm > options["l1_bound"]:
        broken.append((None, f"their norm {norm:.15g} exceeds the bound {options['l1_bound']:.15g}"))
    return broken


def _prove(
    referee: Referee, coefficients: Floats, intercepts: Floats | None, lam: float, units: int
) -> Proof:
    """The plain proof, unless rounding has a say in it."""
    options, responses = referee.statement.options, referee.statement.fit_response[None]
    point, is_bounded = referee.point(responses, coefficients, intercepts), referee.statement.bounds_norm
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


def _stand_ins(
    referee: Referee, solution: Witness, sets: Sequence[list[int]], is_zero: Mask
) -> tuple[list[list[int]], bool]:
    """The sets of features that can stand in for one another, and whether that proves a second optimum."""
    statement, proof = referee.statement, solution.proof
    figures = {"lambda": proof.lambdas, "gap": np.array([np.inf]), "status": np.array([""])}
    intercepts = solution.intercepts
    if intercepts is None:
        intercepts = np.zeros((1, *statement.intercept_shape))
    points = Points(figures, statement.fit_response[None], solution.coefficients, intercepts)
    found = Recomputed(referee, points, units=1)
    exchanges = list(exchanges_by_set(found, [np.array(members) for members in sets]))
    moves, undecided = list(chain(*exchanges)), ~statement.in_every_output(is_zero)
    has_second = bool(moves) and is_open_at_optima(found, proof, moves, undecided)
    return [members for members, own in zip(sets, exchanges, strict=True) if own], has_second


def largest_first(lists: dict[str, Mask], sizes: Floats, others: Floats) -> dict[str, Indices]:
    """Each mask's groups, by the greater of their two sizes."""
    order = np.argsort(-np.maximum(sizes, others), kind="stable")
    return {name: order[mask[order]] for name, mask in lists.items()}


def _differences(
    referee: Referee, given: Witness, solution: Witness | None, sets: Sequence[list[int]]
) -> dict[str, Any]:
    """The groups on which the given support is wrong, or differs from the solution's without a proof."""
    statement = referee.statement
    # The given point may pass an l1 bound by rounding, which a witness must not.
    witnesses = [solution, None if statement.bounds_norm else given]
    nearest = min(filter(None, witnesses), key=lambda each: each.proof.bound[0], default=None)
    if nearest is None:
        return {"undecided": len(statement.group_weights)}
    support = support_of(referee, nearest)
    sizes, nearest_sizes = given.proof.gaps.point.norms[0], nearest.proof.gaps.point.norms[0]
    is_in, is_in_nearest = sizes > 0, nearest_sizes > 0
    is_undecided = ~(support.is_zero | support.is_nonzero)
    lists = {
        "wrongly_in": is_in & support.is_zero,
        "wrongly_out": ~is_in & support.is_nonzero,
        "unproved_in": is_in & ~is_in_nearest & is_undecided,
        "unproved_out": ~is_in & is_in_nearest & is_undecided,
    }
    is_unique = False if is_flat(referee, float(nearest.proof.lambdas[0])) else support.is_unique or None
    stand_ins: list[list[int]] = []
    if solution is not None and sets and not is_late():
        with suppress(InputError):  # Their factors pass the memory limit.
            stand_ins, has_second = _stand_ins(referee, solution, sets, support.is_zero)
            is_unique = False if has_second else is_unique
    groups = largest_first(lists, sizes, nearest_sizes)
    return groups | {"undecided": int(is_undecided.sum()), "unique": is_unique, "stand_ins": stand_ins}


def _solution(
    referee: Referee, proposal: Proposal | None, lam: float, units: int
) -> tuple[str, Witness | None]:
    """How the solve ended, by our own account, and its coefficients if they are of any use."""
    if proposal is None:
        return "not-run", None
    statement = referee.statement
    intercepts = None if proposal.intercept is None else np.array([proposal.intercept])
    level = max(proposal.lam, 0.0) if statement.bounds_norm else lam
    solution = prove_solution(referee, proposal.coefficients[None], intercepts, level, units)
    if proposal.separation and separates(statement, statement.fit_response, proposal.separation, lam):
        return "no-optimum", solution
    if solution is not None and solution.proof.is_optimal[0]:
        return "optimal", solution
    return proposal.miss, solution


def _own_gap(statement: Statement, proof: Proof, units: int) -> float:
    """That of the coefficients' own residual."""
    primal, gap = units * proof.primal[0], units * proof.gap[0]
    is_understated = units * proof.bound[0] > gap + _GAP_PRECISION * primal
    if not proof.is_optimal[0] and (is_understated or gap <= targets(statement.options, primal)):
        gap = units * proof.bound[0]
    return float(gap)


def report_of(statement: Statement, coefficients: Floats, figures: dict[str, Any]) -> dict[str, Any]:
    """These figures, with null for any that is not finite, and no claim on the support."""
    return {
        **{name: float(value) if np.isfinite(value) else None for name, value in figures.items()},
        "nonzeros": int(statement.count_nonzeros(coefficients.reshape(1, -1))[0]),
        "dependent_columns": None,
        "broken": [],
        "violated": [],
        **dict.fromkeys(GROUP_LISTS, np.zeros(0, np.int64)),
        "undecided": None,
        "unique": None,
        "stand_ins": [],
    }


def audit(
    statement: Statement,
    coefficients: Floats,
    intercept: Floats | float | None,
    lam: float,
    units: int,
    proposal: Proposal | None = None,
) -> dict[str, Any]:
    """Without an intercept to judge, the best is assumed. Under an l1 bound, `lam` is found here.

    The lists in `GROUP_LISTS` are arrays of the statement's groups, from 0, the largest first.
    """
    intercepts = None if intercept is None else np.array([intercept])
    with np.errstate(all="ignore"):
        referee = Referee(statement)
        proof = _prove(referee, coefficients[None], intercepts, lam / units, units)
        primal, own_gap = units * proof.primal[0], _own_gap(statement, proof, units)
        feasible = bool(proof.is_feasible[0] and np.isfinite(primal))
        solve, solution = _solution(referee, proposal if feasible else None, lam / units, units)
        lower, upper = (units * bound for bound in excess_bounds(proof, solution.proof if solution else None))
        gap, target = min(own_gap, upper), targets(statement.options, primal)
        status = "optimal" if feasible and (proof.is_optimal[0] or upper <= target) else "not-proved"
        status = solve if solve == "no-optimum" else status
        # An l1 bound's lambda is that of whichever dual point is the better.
        is_solved = solution is not None and solution.proof.bound[0] < proof.bound[0]
        figures = {
            "lambda": units * (solution.proof if solution and is_solved else proof).lambdas[0],
            "primal": primal,
            "dual": primal - gap,
            "gap": gap,
            "relative_gap": gap / primal if primal else 0.0,
            "excess_lower": lower if feasible else np.nan,
            "excess_upper": upper if feasible else np.nan,
            "own_gap": own_gap,
            "dual_scale": proof.gaps.rho[0],
            "kkt_violation": units * referee.violations(proof.gaps).max(),
            "residual_energy": proof.gaps.residuals.energy[0],
        }
        report = {
            "status": status,
            "feasible": feasible,
            "suboptimal": bool(feasible and status == "not-proved" and lower > target),
            "solve": solve,
            **report_of(statement, coefficients, figures),
        }
        if not feasible:
            return report | {"broken": broken_rules(statement, coefficients, proof.norm[0])}
        report["dependent_columns"] = referee.dependent_columns(proof.lambdas[0], RANK_CUT)
        report["violated"] = _violated(referee, proof.gaps, units)
        if proposal is not None and status == "no-optimum":
            return report | {"separation": proposal.separation}
        given = Witness(coefficients[None], intercepts, proof)
        return report | _differences(referee, given, solution, proposal.stand_ins if proposal else ())
