"""The quadratic model of a curved loss on the working set, whose Hessian is kept from step to step.

A point is a row of coefficients on the working set, followed by the intercept. Its slopes, the negative
gradient, are laid out in the same way.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.convex.lockstep_inner import LockstepInnerSolver
from sparsefit.convex.working_set import WorkingSet
from sparsefit.kernels import compiled
from sparsefit.model.curved import curved_loss
from sparsefit.model.penalty import Penalty
from sparsefit.model.problem import Problem

_TALL = 16  # rows to a column


class LocalModel:
    def __init__(self, problem: Problem, working: WorkingSet, inner: LockstepInnerSolver) -> None:
        self._design, self.loss = problem.design, curved_loss(problem)
        self._working, self.inner = working, inner
        self._weights: Floats | None = None
        self._terms: Any = None

    @property
    def penalty(self) -> Penalty:
        return self._working.penalty

    @property
    def may_round(self) -> bool:
        """Whether gradients are most of a step's work, so that it pays to take the first ones roughly."""
        return self._working.may_round and self._design.shape[0] > _TALL * len(self._working.index)

    def reweight(self, weights: Floats) -> None:
        self._weights, self._terms = weights, None
        self._working.reweight(weights)
        self.inner.forget_factor()

    def follow_set(self) -> None:
        """Call after the working set has changed."""
        self._terms = None

    @property
    def terms(self) -> Any:
        """The compiled `LocalTerms`."""
        if self._terms is None:
            assert self._weights is not None
            working, design = self._working, self._design
            total, means = np.inf, np.zeros(len(working.index))
            if design.layout.centre:
                total = float(self._weights.sum())
                means = working.correlate(self._weights[None])[0] / total
            scales = np.append(working.norms, design.total_weight**0.5)
            self._terms = compiled.LocalTerms(self.penalty.terms, scales, means, total)
        return self._terms

    def fitted(self, points: Floats) -> Floats:
        fitted = self._working.multiply(np.ascontiguousarray(points[:, :-1]))
        fitted += points[:, -1:]
        return fitted

    def slopes_of(self, residuals: Floats) -> Floats:
        return np.column_stack([self._working.correlate(residuals), residuals.sum(axis=1)])

    def slopes(self, points: Floats, roughly: bool) -> Floats:
        """`roughly` allows single precision."""
        columns = self._working.held(roughly)
        if columns is None:
            return self.slopes_of(self.loss.residuals(self.fitted(points)))
        return columns.correlate_function(points, self.loss.residuals)

    def step(self, lam: float, point: Floats, slopes: Floats, loss: float, goal: float) -> Floats:
        """The minimizer of the model and the penalty about a point, to within a gap of `goal`.

        The slopes have been centred.
        """
        reached = point.copy()
        self.inner.solve_each(reached[None], slopes[None], *np.array([[lam], [2 * loss], [goal]]))
        self.terms.set_intercept(point, slopes, reached)
        return reached
