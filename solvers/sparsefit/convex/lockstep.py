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

_MEMORY = 6  # the results that are mixed
_MOST_STEPS = 40
# A lambda has stalled after this many steps in a row that did not cut its best gap by a third.
_PATIENCE = 3
# An iterative inner solver is asked to cut the gap by this factor, about what a step can use.
_INNER_REDUCTION = 0.06
# Gradients are taken in single precision while some relative gap is expected to be above this.
_ROUGH_GAP = 3e-5
# A generous bound on the error of a move in single precision, as a share of the length of the fit.
_ROUGH_ERROR = 1e-5


@record
class Outcome:
    """The first `solved` of the points met their goals. The next is its best so far."""

    points: Floats
    solved: int
    steps: int


class _Mixer:
    """Anderson mixing: for each lambda, the affine combination of its last results whose move is shortest."""

    def __init__(self, count: int, width: int) -> None:
        self._results = np.zeros((count, _MEMORY, width))
        self._moves = np.zeros((count, _MEMORY, width))
        self._noises = np.zeros((count, _MEMORY))
        self._steps = 0

    def mixed(self, live: Indices, results: Floats, moves: Floats, noises: Floats | float) -> Floats:
        """`noises` are the squared errors of the moves, which keep rough results from spoiling exact ones."""
        slot, held = self._steps % _MEMORY, min(self._steps + 1, _MEMORY)
        self._results[live, slot], self._moves[live, slot], self._noises[live, slot] = results, moves, noises
        self._steps += 1
        if held == 1:
            return results
        table = self._moves[live, :held]
        products = table @ table.transpose(0, 2, 1)
        diagonals = np.einsum("ijj->ij", products)
        diagonals *= 1 + 1e-10
        diagonals += 1e-290 if np.any(noises) else self._noises[live, :held] + 1e-290
        weights = np.linalg.solve(products, np.ones((len(live), held, 1))).transpose(0, 2, 1)
        weights /= weights.sum(axis=2, keepdims=True)
        mixed: Floats = (weights @ self._results[live, :held])[:, 0]
        return mixed if np.isfinite(mixed).all() else results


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
    mixer = _Mixer(*starts.shape)
    roughly, rates = model.may_round, np.ones(len(lambdas))
    for step in range(_MOST_STEPS + 1):
        current, was_rough = points[live], roughly
        slopes = model.slopes(current, roughly)
        gaps, objectives = model.gaps(lambdas[live], current, slopes, losses[live])
        if not step:
            ceilings[0] = reduction * gaps[0]
        goals = np.minimum(np.maximum(relative * objectives, absolute), ceilings[live])
        if step:
            rates[live] = np.fmin(gaps / best_gaps[live], 1.0)
        idle[live] = np.where(rates[live] < 2 / 3, 0, idle[live] + 1) if step else 0
        is_better = gaps < best_gaps[live]
        best[live[is_better]], best_gaps[live[is_better]] = current[is_better], gaps[is_better]
        is_going = ~(gaps <= goals)
        if roughly:
            is_going |= goals < _ROUGH_GAP * objectives
            is_far = gaps * rates[live] > _ROUGH_GAP * objectives
            roughly = bool(np.isfinite(gaps).all() and (is_far & (idle[live] < 2)).any())
            if not roughly:
                idle[:] = 0
                best_gaps[live] = np.maximum(best_gaps[live], _ROUGH_GAP / 10 * objectives)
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
        noises = (
            _ROUGH_ERROR**2 * (np.square(current * scales).sum(axis=1) + scales[-1] ** 2)
            if was_rough
            else 0.0
        )
        mixed = mixer.mixed(live, reached, (reached - current) * scales, noises)
        mixed[:, :-1] = penalty.without_crossings(mixed[:, :-1], reached[:, :-1])
        points[live] = mixed
    return Outcome(best, solved, step)
