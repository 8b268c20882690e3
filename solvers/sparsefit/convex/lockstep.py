"""Quasi-Newton steps for several lambdas at once, on one Hessian.

Each lambda repeats: take the exact gradient, minimize the local model and the penalty, and mix the last few
results by Anderson's method. The gradients of all the lambdas are one matrix product. Since they are exact, a
stale Hessian only slows the steps. Nothing here guarantees descent, so a lambda that stops improving is
handed back.
"""

from __future__ import annotations

from typing import NamedTuple

from sparsefit.arrays import Floats
from sparsefit.convex.local_model import LocalModel
from sparsefit.kernels import compiled
from sparsefit.records import record


class Tolerances(NamedTuple):
    """A gap must fall to a share of the objective or to an amount, and the first also by `reduction`."""

    relative: float
    absolute: float
    reduction: float

    def goal(self, objective: float) -> float:
        return max(self.relative * objective, self.absolute)


@record
class Outcome:
    """The first `solved` of the points met their goals. The others are the best so far."""

    points: Floats
    solved: int
    steps: int


def solve_in_lockstep(
    model: LocalModel, lambdas: Floats, starts: Floats, losses: Floats, tolerances: Tolerances
) -> Outcome:
    """`losses` estimates each lambda's loss."""
    state = compiled.Lockstep(model.terms, lambdas, starts, losses, *tolerances, model.may_round)
    while state.live and state.review(model.slopes(state.points[: state.live], state.is_rough)):
        live = slice(state.live)
        model.inner.solve_each(state.reached[live], state.slopes[live], *state.inner[:, live])
        state.mix()
    return Outcome(state.best, state.solved, state.steps)
