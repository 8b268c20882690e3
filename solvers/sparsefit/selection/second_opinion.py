"""Putting a fit whose gap is near its rounding before the checker, ahead of any claim.

The solver estimates its rounding, and the checker bounds it. Far from the rounding they cannot disagree. Near
it the checker has the last word, so that no fit is called optimal that `verify` could not prove. It also has
better dual points, and may prove a fit that the solver could not.
"""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.claims import Points
from sparsefit.checker.convex_claims import Recomputed
from sparsefit.checker.energy_claims import EnergyRecomputed
from sparsefit.checker.referee import Referee
from sparsefit.checker.statement import Statement
from sparsefit.driver import Solver, Stopping
from sparsefit.errors import InputError
from sparsefit.model.data import Data
from sparsefit.selection.recording import recorded_options
from sparsefit.solutions import STATUS_WORDS, Solutions, Status
from sparsefit.threads.deadline import OutOfTime, is_late

# The checker's own rounding is about a thousandth of this share of the objective, on the easiest problem.
_LEAST_PROVABLE = 2.0**-40


def statement_of(data: Data, options: dict[str, Any]) -> Statement:
    weights = np.ones(data.raw.shape[0]) if data.weights is None else data.weights
    return Statement.of(
        data.raw, data.response, weights, options, data.offset, data.strata, data.shown_outputs
    )


def _overrule(point: Any, found: Recomputed | EnergyRecomputed) -> bool:
    """Replace the figures that the checker does not bear out. Return whether there were any."""
    is_loose = abs(point["primal"] - found.primal[0]) > found.allowed[0] + found.primal_error[0]
    is_loose |= abs(point["residual_energy"] - found.energy[0]) > found.energy_allowed[0]
    is_unproved = point["status"] < Status.PRECISION_LIMIT and not found.is_status_proved()[0]
    if not (is_loose or is_unproved) and found.is_gap_proved()[0]:
        return False
    point["primal"], point["residual_energy"] = found.primal[0], found.energy[0]
    is_at_zero = np.isfinite(point["gap"]) and np.isinf(point["dual_scale"])  # whose gap is the objective
    point["gap"] = point["primal"] if is_at_zero else max(point["gap"], found.bound[0])
    point["dual"] = point["primal"] - point["gap"] if np.isfinite(point["gap"]) else 0.0
    if is_unproved:
        point["status"] = Status.PRECISION_LIMIT
    return True


def _acquit(point: Any, found: Recomputed | EnergyRecomputed, stopping: Stopping) -> bool:
    """Call a miss optimal, with the checker's figures, if that proves it. Return whether it does."""
    [primal], [gap] = found.primal, found.recordable_gap()
    if not (found.is_optimal[0] and gap <= stopping.target(primal)):
        return False
    point["primal"], point["gap"], point["dual"] = primal, gap, primal - gap
    point["residual_energy"], point["rounding_floor"] = found.energy[0], min(point["rounding_floor"], gap)
    point["status"] = Status.OPTIMAL
    return True


def _is_worth_an_appeal(point: Any, stopping: Stopping) -> bool:
    """Whether the solver found a dual point, and gave up on a target that rounding need not forbid."""
    has_dual = np.isfinite(point["gap"] + point["dual_scale"])
    is_provable = stopping.target(point["primal"]) >= _LEAST_PROVABLE * point["primal"]
    return bool(point["status"] == Status.PRECISION_LIMIT and has_dual and is_provable)


def _recomputed(
    referee: Referee, responses: Floats, one: Solutions, status: int
) -> Recomputed | EnergyRecomputed:
    """With as much care as that status needs."""
    own = one.figures
    claims = {"lambda": own["lambda"], "gap": own["gap"], "status": STATUS_WORDS[[status]]}
    points = Points(claims, responses, one.rows.dense(0)[None], own["intercept"], one.dual_vectors)
    if referee.statement.bounds_energy:
        return EnergyRecomputed(referee, points)
    return Recomputed(referee, points, 1)


def _withdraw(point: Any, stopping: Stopping) -> bool:
    """Leave of a proof that nobody checked only what the solver's margins allow. Return if it was one."""
    if point["status"] not in (Status.OPTIMAL, Status.ENERGY_NOT_REACHED):
        return False
    if point["_checkable_gap"]:
        point["rounding_floor"] = point["_checkable_gap"]
    else:
        point["gap"], point["dual"], point["dual_scale"] = max(point["gap"], point["primal"]), 0.0, np.inf
    if max(point["gap"], point["rounding_floor"]) > stopping.target(point["primal"]):
        cause = Status.BUDGET_EXHAUSTED if stopping.is_over() else Status.PRECISION_LIMIT
        point["status"] = Status.INTERRUPTED if stopping.is_cancelled else cause
    return True


def consult_checker(
    solver: Solver, data: Data, stopping: Stopping, solutions: Solutions, response: int, share: float
) -> bool:
    """Correct the delicate points and the misses in place, and return whether any needed it.

    `share` scales the ridge and the l1 term, as in a fold. A point for which the limits of time or memory
    leave no room is not called optimal. Once one miss stands, so does the result's, and no more are appealed.
    """
    options = recorded_options(solver, data, stopping)
    statement = statement_of(data, options | {name: share * options[name] for name in ("ridge", "l1")})
    responses = statement.responses_apart([response]) if data.many else statement.fit_response[None]
    figures, is_changed, takes_appeals = solutions.figures, False, True
    is_delicate = figures["_is_delicate"] & (figures["status"] <= Status.BUDGET_EXHAUSTED)
    left = deque(np.flatnonzero(is_delicate | (figures["status"] == Status.PRECISION_LIMIT)))
    referee = None
    with suppress(InputError, OutOfTime):
        while left and not (stopping.is_cancelled or is_late()):
            point = figures[left[0]]
            is_appeal = takes_appeals and _is_worth_an_appeal(point, stopping)
            if is_appeal or point["_is_delicate"]:
                referee = referee or Referee(statement)
                status = Status.OPTIMAL if is_appeal else point["status"]
                found = _recomputed(referee, responses, solutions.take([left[0]]), status)
                is_changed |= (is_appeal and _acquit(point, found, stopping)) or _overrule(point, found)
            takes_appeals &= point["status"] != Status.PRECISION_LIMIT
            left.popleft()
    for row in left:
        is_changed |= _withdraw(figures[row], stopping)
    return is_changed
