"""Solving Z_S'W Z_S d = g on a set of columns: by a factorization or, if that is dear, by iteration."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Mask
from sparsefit.design.span import Span
from sparsefit.model.problem import Problem
from sparsefit.model.projection import can_factor
from sparsefit.threads.deadline import check_time

_MOST_STEPS = 400
_FEW_COLUMNS = 48  # of an operator, which cost no more to form than conjugate gradients would
_STAGNATION = 0.02  # A step that removes less than this share of the energy will not be followed by enough.


class NormalEquations:
    """On the `chosen` columns, which `index` lists. `span` is None while conjugate gradients serve."""

    def __init__(self, problem: Problem, chosen: Mask) -> None:
        self._problem, self.index = problem, np.flatnonzero(chosen)
        penalty, plan = problem.penalty, problem.plan
        self._whole = penalty.columns(np.flatnonzero(penalty.group_norms(chosen.astype(np.float64))))
        self._purchases = len(self._whole) // plan.outputs
        self._can_factor = can_factor(problem, len(self._whole))
        is_cheap = not plan.buys_columns or self._purchases <= _FEW_COLUMNS
        self.span = self._factored() if self._can_factor and is_cheap else None

    def _factored(self) -> Span:
        """A design factors only whole groups."""
        span = self._problem.design.span(self._whole)
        is_chosen = np.isin(self._whole, self.index)
        return span if is_chosen.all() else Span.of_factor(span.factor[:, is_chosen])

    def solve(self, sides: Floats, reduction: float, energy: float = 0.0) -> Floats:
        """Conjugate gradients stop once what is left of the `sides` has fallen by `reduction`.

        If the step is to remove this `energy` from a residual, they give up when it plainly will not.
        """
        if self.span is None:
            most = min(self._purchases, _MOST_STEPS) if self._can_factor else _MOST_STEPS
            scale = float(np.abs(sides).max()) or 1.0  # Their squares may overflow.
            step, is_finished = self._conjugate_gradients(
                sides / scale, reduction, energy / scale / scale, most
            )
            if is_finished or not self._can_factor:
                return step * scale
            self.span = self._factored()
        return self.span.solve(sides)

    def _conjugate_gradients(
        self, sides: Floats, reduction: float, energy: float, most: int
    ) -> tuple[Floats, bool]:
        design = self._problem.design
        step, left, direction = np.zeros(len(sides)), sides.copy(), sides.copy()
        square = first = left @ left
        for _ in range(most):
            if not square > reduction**2 * first:
                return step, True
            check_time()
            fit = design.multiply(self.index, direction[None])
            weighted = fit if design.weights is None else design.weights * fit
            length = square / np.vdot(fit, weighted)
            if not np.isfinite(length):
                break
            step += length * direction
            energy -= float(length * square)
            if length * square < _STAGNATION * energy:
                return step, True
            left -= length * design.correlate(weighted)[0, self.index]
            square, earlier = left @ left, square
            direction = left + square / earlier * direction
        return step, False
