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
class Tolerances:
    """A gap must fall to a share of the objective or to an amount, and the first also by `reduction`."""

    relative: float
    absolute: float
    reduction: float

    def goals(self, objectives: Floats) -> Floats:
        return np.maximum(self.relative * objectives, self.absolute)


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

    def mixed(self, live: Indices, results: Floats, moves: Floats, noises: Floats) -> Floats:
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
        diagonals += 1e-290 if noises.any() else self._noises[live, :held] + 1e-290
        weights = np.linalg.solve(products, np.ones((len(live), held, 1))).transpose(0, 2, 1)
        weights /= weights.sum(axis=2, keepdims=True)
        mixed: Floats = (weights @ self._results[live, :held])[:, 0]
        return mixed if np.isfinite(mixed).all() else results


class _Standings:
    """For each lambda: its best point and gap, and the steps in a row that have gained little."""

    def __init__(self, starts: Floats) -> None:
        self.points = starts.copy()
        self.gaps = np.full(len(starts), np.inf)
        self.idle = np.zeros(len(starts), np.int64)

    def record(self, live: Indices, points: Floats, gaps: Floats) -> Floats:
        """Return the gaps that the next step will give if it gains as much as the last."""
        before = self.gaps[live]
        self.idle[live] = np.where(gaps < before * (2 / 3), 0, self.idle[live] + 1)
        is_better = gaps < before
        self.points[live[is_better]] = points[is_better]
        self.gaps[live[is_better]] = gaps[is_better]
        return np.where(is_better & np.isfinite(before), gaps * (gaps / before), gaps)

    def distrust(self, live: Indices, least_gaps: Floats) -> None:
        """Gaps in single precision may have been small, or have stood still, by rounding alone."""
        self.idle[live] = 0
        self.gaps[live] = np.maximum(self.gaps[live], least_gaps)


def solve_in_lockstep(
    model: LocalModel, lambdas: Floats, starts: Floats, losses: Floats, tolerances: Tolerances
) -> Outcome:
    """`losses` estimates each lambda's loss. `live` lists the lambdas that are still being stepped."""
    points, scales = starts.copy(), model.scales
    standings, mixer = _Standings(starts), _Mixer(*starts.shape)
    live = np.arange(len(lambdas))
    ceilings = np.full(len(lambdas), np.inf)
    solved = len(lambdas)
    roughly = model.may_round
    for step in range(_MOST_STEPS + 1):
        current = points[live]
        slopes = model.slopes(current, roughly)
        gaps, objectives = model.gaps(lambdas[live], current, slopes, losses[live])
        if not step and tolerances.reduction < 1:
            ceilings[0] = tolerances.reduction * gaps[0]
        goals = np.minimum(tolerances.goals(objectives), ceilings[live])
        expected = standings.record(live, current, gaps)

        is_going = ~(gaps <= goals)
        noises = np.zeros(len(live))
        if roughly:
            rough_gaps = _ROUGH_GAP * objectives
            is_going |= goals < rough_gaps
            noises = _ROUGH_ERROR**2 * (np.square(current * scales).sum(axis=1) + scales[-1] ** 2)
            is_far = (expected > rough_gaps) & (standings.idle[live] < _PATIENCE - 1)
            roughly = bool(is_far.any() and np.isfinite(gaps).all())
            if not roughly:
                standings.distrust(live, rough_gaps / 10)
        is_spent = (standings.idle[live] >= _PATIENCE) | ~np.isfinite(gaps) | (step == _MOST_STEPS)
        if (is_going & is_spent).any():
            solved = int(live[is_going & is_spent][0])
            is_going &= live < solved
        if not is_going.any():
            break

        live, current = live[is_going], current[is_going]
        inner_goals = np.maximum(_INNER_REDUCTION * gaps, goals / 4)[is_going]
        reached = model.steps(lambdas[live], current, slopes.take(is_going), losses[live], inner_goals)
        mixed = mixer.mixed(live, reached, (reached - current) * scales, noises[is_going])
        mixed[:, :-1] = model.penalty.without_crossings(mixed[:, :-1], reached[:, :-1])
        points[live] = mixed
    return Outcome(standings.points, solved, step)
