"""Backtracking along a proximal Newton step (Armijo, 1966, in the form of Lee, Sun and Saunders, 2014)."""

from __future__ import annotations

from sparsefit.arrays import EPSILON, Floats
from sparsefit.convex.local_model import LocalModel
from sparsefit.losses.base import LossState
from sparsefit.records import record

_SUFFICIENT_DECREASE = 0.01  # as a share of what the slope promises


@record
class Position:
    """One point of a local model, as a table of one row, with its fitted values and the loss's state."""

    points: Floats
    fitted: Floats
    state: LossState

    @classmethod
    def of(cls, model: LocalModel, point: Floats) -> Position:
        fitted = model.fitted(point[None])
        return cls(point[None], fitted, model.loss.at(fitted))


def search_line(model: LocalModel, lam: float, start: Position, move: Floats) -> tuple[Position, float]:
    """Halve the move until the objective falls enough. Return where that leads, and the share taken."""
    charge_at = model.penalty.terms.evaluate
    values, step = model.split(start.points)[0][0], model.split(move[None])[0][0]
    change = model.fitted(move[None])
    charge = charge_at(values, lam)
    promised = max(start.state.residuals[0] @ change[0] + charge - charge_at(values + step, lam), 0.0)
    ceiling = (start.state.values[0] + charge) * (1 + 16 * EPSILON)
    length = 1.0
    while length > EPSILON**2:
        fitted = start.fitted + length * change
        objective = model.loss.values(fitted)[0] + charge_at(values + length * step, lam)
        if objective <= ceiling - _SUFFICIENT_DECREASE * length * promised:
            return Position(start.points + length * move, fitted, model.loss.at(fitted)), length
        length /= 2
    return start, 0.0
