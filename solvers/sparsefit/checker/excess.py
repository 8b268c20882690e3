"""How far coefficients are above the optimum, given other coefficients that are said to be near it.

Nothing about those is trusted. Their objective is recomputed, and lies above the optimum; so is their dual
point, whose objective lies below it.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.claims import targets
from sparsefit.checker.gap import Primal
from sparsefit.checker.proof import Proof, careful_proofs
from sparsefit.checker.referee import Referee
from sparsefit.checker.rounding import growth
from sparsefit.errors import InputError
from sparsefit.records import record
from sparsefit.threads.deadline import is_late

# Costlier dual points are tried until the gap is under this share of the objective, and of the tolerance.
_TIGHT_GAP = 1e-11
_TARGET_SHARE = 1 / 16


@record
class Witness:
    """Any coefficients, as a table of one row, with what the checker has proved of them."""

    coefficients: Floats
    intercepts: Floats | None
    proof: Proof


def _norm_bound(referee: Referee, point: Primal) -> float:
    """At least the norm that an l1 bound limits."""
    weights = np.nan_to_num(referee.statement.group_weights, posinf=0.0)
    return float((point.norms + point.norm_errors)[0] @ weights * (1 + growth(len(weights))))


def prove_solution(
    referee: Referee, coefficients: Floats, intercepts: Floats | None, lam: float, units: int
) -> Witness | None:
    """None if it is infeasible, and so says nothing of the optimum. `lam` is the lasso's."""
    options, responses = referee.statement.options, referee.statement.fit_response[None]
    point, limit = referee.accurate_point(responses, coefficients, intercepts), options["l1_bound"]
    if limit is not None and _norm_bound(referee, point) > limit:
        # A point that passes the bound, if only by rounding, may lie below the optimum.
        coefficients = coefficients * (limit / _norm_bound(referee, point) * (1 - growth(coefficients.size)))
        point = referee.accurate_point(responses, coefficients, intercepts)
        if _norm_bound(referee, point) > limit:
            return None
    best = None
    with suppress(InputError):  # A costlier dual point may not fit in the memory limit.
        for best in careful_proofs(referee, point, lam, units):
            target = _TARGET_SHARE * targets(options, units * best.primal)[0] / units
            if best.bound[0] <= min(_TIGHT_GAP * best.primal[0], target) or best.is_exact_fit[0] or is_late():
                break
    if best is None or not (best.is_feasible[0] and np.isfinite(best.primal + best.bound).all()):
        return None
    return Witness(coefficients, intercepts, best)


def excess_bounds(given: Proof, solution: Proof | None) -> tuple[float, float]:
    """Bounds on P(given) - optimum, from P(solution) - gap(solution) <= optimum <= P(solution)."""
    if solution is None:
        return 0.0, float(given.bound[0])
    difference = float(given.primal[0] - solution.primal[0])
    error = float(given.primal_error[0] + solution.primal_error[0])
    upper = min(max(difference + error + float(solution.bound[0]), 0.0), float(given.bound[0]))
    return min(max(difference - error, 0.0), upper), upper
