"""The forms that a problem may take: with the penalty in the objective, or as a constraint."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from sparsefit.arrays import EPSILON, Floats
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


class Form(Protocol):
    # False if lambda is a multiplier that has to be found. The objective is then not the penalized one.
    has_given_lambda: bool

    def figures(self, penalized: PenalizedFigures) -> tuple[Floats, Floats, Floats]:
        """The objective, the gap and its rounding floor, in this form."""

    def formula(self, norm: str) -> tuple[list[str], list[str]]:
        """The terms and the constraints that it adds to the loss, given the text of the penalty's norm."""


class Penalized:
    """Minimize loss + lambda*norm."""

    has_given_lambda = True

    def figures(self, penalized: PenalizedFigures) -> tuple[Floats, Floats, Floats]:
        return penalized.loss + penalized.charge, penalized.gap, penalized.floor

    def formula(self, norm: str) -> tuple[list[str], list[str]]:
        return [f"lambda*{norm}"], []


class NormBound:
    """Minimize the loss subject to norm <= bound."""

    has_given_lambda = False

    def __init__(self, bound: float) -> None:
        self.bound = bound

    def figures(self, penalized: PenalizedFigures) -> tuple[Floats, Floats, Floats]:
        """For any lambda, loss(b) - optimum <= gap_lambda(b) + lambda*(bound - norm(b)).

        A norm that passes the bound by rounding makes the last term negative. That pays for the floor first.
        """
        assert penalized.norm is not None
        total = penalized.gap + penalized.lambdas * (self.bound - penalized.norm)
        floor = penalized.floor + 4 * EPSILON * penalized.lambdas * self.bound + np.minimum(total, 0.0)
        return penalized.loss, np.maximum(total, 0.0), floor

    def formula(self, norm: str) -> tuple[list[str], list[str]]:
        return [], [f"{norm} <= l1_bound"]


PENALIZED = Penalized()
