"""Quasi-Newton steps for several lambdas at once, on one Hessian.

Each lambda repeats: take the exact gradient, minimize the local model and the penalty, and mix the last few
results (Anderson, "Iterative procedures for nonlinear integral equations", 1965; Walker and Ni, 2011). The
gradients of all the lambdas are one matrix product. Since they are exact, a stale Hessian only slows the
steps. Nothing here guarantees descent, so a lambda that stops improving is handed back.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.convex.local_model import LocalModel
from sparsefit.model.penalty import Penalty
from sparsefit.records import record

_MEMORY = 4  # the results that are mixed
_MOST_STEPS = 40
# A lambda has stalled after this many steps in a row that did not cut its best gap by a third.
_PATIENCE = 3
# An iterative inner solver is asked to cut the gap by this factor, about what a step can use.
_INNER_REDUCTION = 0.02


@record
class Outcome:
    """The first `solved` of the points met their goals. The next is its best so far."""

    points: Floats
    solved: int
    steps: int


def _mixed(results: list[Floats], moves: list[Floats], live: Indices) -> Floats:
    """For each lambda, the combination of its results, with weights that sum to 1, whose move is shortest."""
    table = np.stack([move[live] for move in moves], axis=1)
    products = table @ table.transpose(0, 2, 1)
    diagonals = np.einsum("ijj->ij", products)
    diagonals *= 1 + 1e-10
    diagonals += 1e-290
    weights = np.linalg.solve(products, np.ones((len(live), len(moves), 1))).transpose(0, 2, 1)
    weights /= weights.sum(axis=2, keepdims=True)
    return (weights @ np.stack([result[live] for result in results], axis=1))[:, 0]


def solve_in_lockstep(
    model: LocalModel,
    penalty: Penalty,
    lambdas: Floats,
    starts: Floats,
    losses: Floats,
    scales: Floats,
    tolerances: tuple[float, float, float],
) -> Outcome:
    """`losses` estimates each lambda's loss, and `scales` are the lengths of the columns and of the ones.

    The gap must fall to a share of the objective, or to an amount; and the first lambda's by a factor too.
    These are the three `tolerances`.
    """
    relative, absolute, reduction = tolerances
    points, best = starts.copy(), starts.copy()
    best_gaps, idle = np.full(len(lambdas), np.inf), np.zeros(len(lambdas), np.int64)
    live, solved, ceilings = np.arange(len(lambdas)), len(lambdas), np.full(len(lambdas), np.inf)
    results: list[Floats] = []
    moves: list[Floats] = []
    for step in range(_MOST_STEPS + 1):
        current = points[live]
        slopes = model.slopes(current)
        gaps, objectives = model.gaps(lambdas[live], current, slopes, losses[live])
        if not step:
            ceilings[0] = reduction * gaps[0]
        goals = np.minimum(np.maximum(relative * objectives, absolute), ceilings[live])
        idle[live] = np.where(gaps < best_gaps[live] * (2 / 3), 0, idle[live] + 1)
        is_better = gaps < best_gaps[live]
        best[live[is_better]], best_gaps[live[is_better]] = current[is_better], gaps[is_better]
        is_going = ~(gaps <= goals)
        has_stalled = is_going & ((idle[live] >= _PATIENCE) | ~np.isfinite(gaps) | (step == _MOST_STEPS))
        if has_stalled.any():
            solved = int(live[has_stalled][0])
            is_going &= live < solved
        if not is_going.any():
            break
        if not is_going.all():
            live, current, slopes = live[is_going], current[is_going], slopes.take(is_going)
            gaps, goals = gaps[is_going], goals[is_going]
        inner_goals = np.maximum(_INNER_REDUCTION * gaps, goals / 4)
        reached = model.steps(lambdas[live], current, slopes, losses[live], inner_goals)
        result, move = np.empty_like(points), np.empty_like(points)
        result[live], move[live] = reached, (reached - current) * scales
        results, moves = [*results[1 - _MEMORY :], result], [*moves[1 - _MEMORY :], move]
        if len(results) > 1:
            mixed = _mixed(results, moves, live)
            mixed[:, :-1] = penalty.without_crossings(mixed[:, :-1], reached[:, :-1])
            reached = np.where(np.isfinite(mixed).all(axis=1, keepdims=True), mixed, reached)
        points[live] = reached
    return Outcome(best, solved, step)
