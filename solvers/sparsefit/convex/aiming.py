"""Finding the lambda at which a working set's solution has a given energy, with no pass over the matrix.

The energy is linear in lambda^2 on each segment of the path, so a secant ends in a few steps.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sparsefit.convex.descents import Model
from sparsefit.records import record

_MOST_SOLVES = 8
_REACH = 1.5  # The set was chosen for the expected lambda, and does not serve beyond this factor under it.
_FAR = 0.9  # Unless lambda fell to this share, a round's first change of energy is mostly that of its set.


@record
class Aim:
    """A round is to end with this `energy`, which is expected at `lam`, but may go no lower than `least`."""

    energy: float
    lam: float
    least: float


class Aimer:
    """Remembers the slope of the energy from round to round."""

    def __init__(self) -> None:
        self._slope = 0.0

    def solve(
        self,
        solve: Callable[[Model, float], Model],
        model: Model,
        last: float,
        aim: Aim,
        under: float,
        over: float,
    ) -> tuple[Model, float]:
        """From a solution's model at `last`, to one whose energy is at most that far from the aim."""
        lam, goal, least = aim.lam, aim.energy, max(aim.least, aim.lam / _REACH)
        low, high = 0.0, np.inf
        for attempt in range(_MOST_SOLVES):
            before, model = model.energy, solve(model, lam)
            change, excess = model.energy - before, model.energy - aim.energy
            if (attempt or lam < _FAR * last) and change * (lam - last) > 0:
                self._slope = change / (lam - last) / (lam + last)
            last = lam
            if -under <= excess <= over or not model.energy > 0:
                break
            if 0 < excess < under:  # The solves are too inexact to land on the edge.
                goal = max(goal - 4 * excess, aim.energy - under / 2)
            low, high = (low, lam) if model.energy > goal else (lam, high)
            growth = (goal - model.energy) / (self._slope * lam * lam or model.energy)
            lam = max(lam * min(max(1 + growth, 0.0) ** 0.5, _REACH), least)
            if lam == last:
                break
            if not low < lam < high:
                lam = (low + high) / 2
        return model, last
