"""The quadratic model of a curved loss on the working set, whose Hessian is kept from step to step.

A point is a row of coefficients on the working set, followed by the intercepts. Its slopes, the negative
gradient, are laid out in the same way.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.convex.column_set import CurvedSet
from sparsefit.convex.lockstep_inner import LockstepInnerSolver
from sparsefit.kernels import compiled
from sparsefit.losses.curvature import Curvature
from sparsefit.model.curved import curved_loss
from sparsefit.model.penalty import Penalty
from sparsefit.model.problem import Problem

_TALL = 16  # rows to a column


class LocalModel:
    def __init__(self, problem: Problem, working: CurvedSet, inner: LockstepInnerSolver) -> None:
        self._design, self.loss = problem.design, curved_loss(problem)
        self._working, self.inner = working, inner
        self._outputs = problem.plan.outputs
        self._terms: Any = None

    @property
    def penalty(self) -> Penalty:
        return self._working.penalty

    @property
    def may_round(self) -> bool:
        """Whether gradients are most of a step's work, so that it pays to take the first ones roughly."""
        is_tall = self._design.shape[0] > _TALL * len(self._working.index)
        return self._working.may_round and is_tall and self.loss.is_sum_over_rows

    def reweight(self, curvature: Curvature) -> None:
        self._terms = None
        self._working.reweight(curvature)
        self.inner.forget_factor()

    def follow_set(self) -> None:
        """Call after the working set has changed."""
        self._terms = None

    @property
    def terms(self) -> Any:
        """The compiled `LocalTerms`."""
        if self._terms is None:
            scales = np.append(self._working.norms, np.full(self._outputs, self._design.total_weight**0.5))
            inverse, means = self._working.intercept_terms()
            self._terms = compiled.LocalTerms(
                self.penalty.terms, scales, inverse, means, self.loss.scale_stiffness
            )
        return self._terms

    def split(self, points: Floats) -> tuple[Floats, Floats]:
        """The coefficients, and the intercepts."""
        intercepts = points[:, -self._outputs :].reshape(len(points), *self._design.intercept_shape)
        return np.ascontiguousarray(points[:, : -self._outputs]), intercepts

    def fitted(self, points: Floats) -> Floats:
        values, intercepts = self.split(points)
        fitted = self._working.multiply(values)
        fitted += self._design.constants(intercepts)
        return fitted

    def slopes_of(self, residuals: Floats) -> Floats:
        sums = residuals.reshape(len(residuals), self._outputs, -1).sum(axis=2)
        return np.hstack([self._working.correlate(residuals), sums])

    def slopes(self, points: Floats, roughly: bool) -> Floats:
        """`roughly` allows single precision."""
        columns = self._working.held(roughly)
        if columns is None or not self.loss.is_sum_over_rows:
            return self.slopes_of(self.loss.residuals(self.fitted(points)))
        return columns.correlate_function(points, self.loss.residuals)

    def step(self, lam: float, point: Floats, slopes: Floats, loss: float, goal: float) -> Floats:
        """The minimizer of the model and the penalty about a point, to within a gap of `goal`.

        The slopes have been centred.
        """
        reached = point.copy()
        self.inner.solve_each(reached[None], slopes[None], *np.array([[lam], [2 * loss], [goal]]))
        self.terms.set_intercepts(point, slopes, reached)
        return reached
