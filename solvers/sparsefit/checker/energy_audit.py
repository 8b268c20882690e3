"""A certificate for anyone's coefficients under an energy bound.

A solver's dual point bounds the optimum from below, and its coefficients, if they meet the bound, from above.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.audit import Proposal, broken_rules, largest_first, report_of
from sparsefit.checker.claims import targets
from sparsefit.checker.energy import EnergyProof, EnergyReferee
from sparsefit.checker.excess import excess_bounds
from sparsefit.checker.gap import Primal
from sparsefit.checker.referee import Referee
from sparsefit.checker.rounding import RANK_CUT
from sparsefit.checker.statement import Statement
from sparsefit.errors import InputError
from sparsefit.threads.deadline import is_late


def _best_proof(judge: EnergyReferee, point: Primal, lam: float, stored: Floats | None) -> EnergyProof:
    proofs = judge.careful_proofs(point, lam, stored)
    best = next(proofs)
    with suppress(InputError):  # A costlier dual point may not fit in the memory limit.
        while not (best.is_optimal[0] or is_late()) and (better := next(proofs, None)):
            best = better
    return best


def _point(referee: Referee, coefficients: Floats, intercept: Floats | float | None) -> Primal:
    intercepts = None if intercept is None else np.array([intercept])
    return referee.accurate_point(referee.statement.fit_response[None], coefficients[None], intercepts)


def _largest_level(referee: Referee, point: Primal) -> float:
    """The least lambda at which the point's own residual is a dual point."""
    gaps = referee.plain_gaps(point, np.ones(1))
    ratios = gaps.penalty.ratios(gaps.penalty.pulls(gaps.dual_point.correlations))
    return float(ratios.max(where=gaps.penalty.is_limited, initial=0.0))


def _differences(given: Primal, solution: Primal) -> dict[str, Any]:
    """Where the supports differ, the largest first. This gap proves no group zero."""
    sizes, others = given.norms[0], solution.norms[0]
    lists = {"unproved_in": (sizes > 0) & (others == 0), "unproved_out": (sizes == 0) & (others > 0)}
    return largest_first(lists, sizes, others)


def energy_audit(
    statement: Statement, coefficients: Floats, intercept: Floats | float | None, proposal: Proposal | None
) -> dict[str, Any]:
    """The fields of `audit`."""
    bound = statement.options["energy"]
    with np.errstate(all="ignore"):
        referee = Referee(statement)
        judge, point = EnergyReferee(referee, np.array([bound])), _point(referee, coefficients, intercept)
        given = _best_proof(judge, point, _largest_level(referee, point), None)
        energy, primal = float(point.residuals.energy[0]), float(given.primal[0])
        feasible = bool(given.is_feasible[0] and np.isfinite(primal))
        solution, solve = None, "not-run"
        if proposal is not None:
            solved = _point(referee, proposal.coefficients, proposal.intercept)
            solution = _best_proof(judge, solved, proposal.lam, proposal.dual_vector)
            solve = "optimal" if solution.is_optimal[0] else proposal.miss
        lower, gap = excess_bounds(given, solution if solution and solution.is_feasible[0] else None)
        target = targets(statement.options, given.primal)[0]
        broken = broken_rules(statement, coefficients, primal)
        if not judge.is_within(point.residuals)[0]:
            rule = f"their residual energy {energy!r} exceeds the bound {bound!r}. Judge them at their own."
            broken.append((None, rule))
        figures = {
            "lambda": (solution if solution and solution.bound[0] < given.bound[0] else given).lambdas[0],
            "primal": primal,
            "dual": primal - gap,
            "gap": gap,
            "relative_gap": gap / primal if primal else gap,
            "excess_lower": lower if feasible else np.nan,
            "excess_upper": gap,
            "own_gap": given.bound[0],
            "dual_scale": np.nan,
            "kkt_violation": np.nan,
            "residual_energy": energy,
            "energy_excess": max(energy - bound, 0.0),
        }
        report = {
            "status": "optimal" if feasible and gap <= target else "not-proved",
            "feasible": feasible,
            "suboptimal": bool(feasible and lower > target),
            "solve": solve,
            **report_of(statement, coefficients, figures),
            "broken": broken,
        }
        if not feasible:
            return report
        report["dependent_columns"] = referee.dependent_columns(1.0, RANK_CUT)
        report["undecided"] = len(statement.group_weights)
        return report | (_differences(point, solution.gaps.point) if solution else {})
