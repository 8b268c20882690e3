"""The forms that a problem may take: the loss plus the penalty, or either one under a bound on the other."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask
from sparsefit.records import record


@record
class PenalizedFigures:
    """The gap of some points in the penalized problem at `lambdas`. `charge` is the penalty's value."""

    lambdas: Floats
    loss: Floats
    charge: Floats
    norm: Floats | None  # the penalty without lambda, if the form asks for it
    gap: Floats
    floor: Floats
    loss_error: Floats | float  # what the fit's rounding does to the loss, if the form bounds that


class Form(Protocol):
    # False if lambda is a multiplier that has to be found. The objective is then not the penalized one.
    has_given_lambda: bool
    # True if the loss is a constraint. A point may then be infeasible, and an exact fit is not yet optimal.
    bounds_loss: bool

    def figures(self, penalized: PenalizedFigures) -> tuple[Floats, Floats, Floats]:
        """The objective, the gap and its rounding floor, in this form."""

    def formula(self, loss: str, norm: str) -> tuple[list[str], list[str]]:
        """The objective's terms and the constraints, given the text of the loss and of the penalty's norm."""

    def for_rows(self, rows: Any) -> Form:
        """That of some of several responses, each of which may have its own bound."""


class Penalized:
    """Minimize loss + lambda*norm."""

    has_given_lambda = True
    bounds_loss = False

    def figures(self, penalized: PenalizedFigures) -> tuple[Floats, Floats, Floats]:
        return penalized.loss + penalized.charge, penalized.gap, penalized.floor

    def formula(self, loss: str, norm: str) -> tuple[list[str], list[str]]:
        return [loss, f"lambda*{norm}"], []

    def for_rows(self, rows: Any) -> Form:
        return self


class NormBound:
    """Minimize the loss subject to norm <= bound, which is a number or one for each point."""

    has_given_lambda = False
    bounds_loss = False

    def __init__(self, bound: float | Floats) -> None:
        self.bound = bound

    def figures(self, penalized: PenalizedFigures) -> tuple[Floats, Floats, Floats]:
        """For any lambda, loss(b) - optimum <= gap_lambda(b) + lambda*(bound - norm(b)).

        A norm that passes the bound by rounding makes the last term negative. That pays for the floor first.
        """
        assert penalized.norm is not None
        total = penalized.gap + penalized.lambdas * (self.bound - penalized.norm)
        floor = penalized.floor + 4 * EPSILON * penalized.lambdas * self.bound + np.minimum(total, 0.0)
        return penalized.loss, np.maximum(total, 0.0), floor

    def formula(self, loss: str, norm: str) -> tuple[list[str], list[str]]:
        return [loss], [f"{norm} <= l1_bound"]

    def for_rows(self, rows: Any) -> Form:
        return NormBound(np.take(self.bound, rows, mode="clip"))


class EnergyBound:
    """Minimize the norm subject to ||r||^2 <= bound, which is a number or one for each point."""

    has_given_lambda = False
    bounds_loss = True

    def __init__(self, bound: float | Floats) -> None:
        self.bound = bound

    def figures(self, penalized: PenalizedFigures) -> tuple[Floats, Floats, Floats]:
        """For any lambda > 0, norm(b) - optimum <= (gap_lambda(b) + (bound - ||r||^2)/2) / lambda.

        The gap is infinite where it would be no less than the norm, which is that of the dual point 0.
        """
        norm, lambdas = penalized.norm, penalized.lambdas
        assert norm is not None
        gap = np.maximum(penalized.gap + (self.bound / 2 - penalized.loss), 0.0) / lambdas
        floor = (penalized.floor + 2 * EPSILON * self.bound + penalized.loss_error) / lambdas
        floor = np.where(lambdas > 0, np.fmin(floor, norm), EPSILON * norm)
        return norm, np.where(gap < norm, gap, np.inf), floor

    def is_met(self, energies: Floats, roundings: Floats) -> Mask:
        """Whether each residual is no longer than the bound allows, but for a rounding of that length."""
        is_met: Mask = np.sqrt(energies) <= np.sqrt(self.bound) + roundings
        return is_met

    def formula(self, loss: str, norm: str) -> tuple[list[str], list[str]]:
        return [norm], [f"{loss.removeprefix('0.5*')} <= energy"]

    def for_rows(self, rows: Any) -> Form:
        return EnergyBound(np.take(self.bound, rows, mode="clip"))


PENALIZED = Penalized()
