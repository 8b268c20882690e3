"""The quadratic model of a curved loss on the working set, whose Hessian is kept from step to step.

A point is a row of coefficients on the working set, followed by the intercept.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Mask
from sparsefit.convex.lockstep_inner import LockstepInnerSolver
from sparsefit.convex.working_set import WorkingSet
from sparsefit.kernels import compiled
from sparsefit.model.curved import curved_loss
from sparsefit.model.penalty import Penalty
from sparsefit.model.problem import Problem
from sparsefit.records import record

_TALL = 16  # rows to a column


@record
class Slopes:
    """The negative gradients of some points: along the centred columns, and along the intercept."""

    columns: Floats
    intercepts: Floats

    def take(self, rows: Mask) -> Slopes:
        return Slopes(self.columns[rows], self.intercepts[rows])


class LocalModel:
    """The columns are centred under the Hessian's weights, so that the intercept is solved apart."""

    def __init__(self, problem: Problem, working: WorkingSet, inner: LockstepInnerSolver) -> None:
        self._design, self.loss = problem.design, curved_loss(problem)
        self._working, self._inner = working, inner
        self._weights: Floats | None = None
        self._means: Floats | None = None
        self._total = np.inf

    @property
    def penalty(self) -> Penalty:
        return self._working.penalty

    @property
    def scales(self) -> Floats:
        """The lengths of the columns, and of the column of ones."""
        return np.append(self._working.norms, self._design.total_weight**0.5)

    @property
    def may_round(self) -> bool:
        """Whether gradients are most of a step's work, so that it pays to take the first ones roughly."""
        return self._working.may_round and self._design.shape[0] > _TALL * len(self._working.index)

    def reweight(self, weights: Floats) -> None:
        self._weights, self._means = weights, None
        self._total = float(weights.sum()) if self._design.layout.centre else np.inf
        self._working.reweight(weights)
        self._inner.forget_factor()

    def follow_set(self) -> None:
        """Call after the working set has changed."""
        self._means = None

    @property
    def means(self) -> Floats:
        if self._means is None:
            assert self._weights is not None
            self._means = self._working.correlate(self._weights[None])[0] / self._total
        return self._means

    def fitted(self, points: Floats) -> Floats:
        fitted = self._working.multiply(np.ascontiguousarray(points[:, :-1]))
        fitted += points[:, -1:]
        return fitted

    def slopes_of(self, residuals: Floats) -> Slopes:
        return self._centred(self._working.correlate(residuals), residuals.sum(axis=1))

    def _centred(self, correlations: Floats, sums: Floats) -> Slopes:
        if not self._design.layout.centre:
            return Slopes(correlations, 0 * sums)
        correlations -= sums[:, None] * self.means
        return Slopes(correlations, sums)

    def slopes(self, points: Floats, roughly: bool) -> Slopes:
        """`roughly` allows single precision."""

        def residuals(fitted: Floats, rows: slice) -> Floats:
            fitted += points[:, -1:].astype(fitted.dtype)
            return self.loss.residuals(fitted, rows)

        table = self._working.correlate_function(np.ascontiguousarray(points[:, :-1]), residuals, roughly)
        return self._centred(np.ascontiguousarray(table[:, :-1]), table[:, -1])

    def gaps(self, lambdas: Floats, points: Floats, slopes: Slopes, losses: Floats) -> tuple[Floats, Floats]:
        """Estimate each point's gap and objective in the problem restricted to the set, given its loss."""
        working, penalty, gradients = self._working, self._working.penalty, slopes.columns
        ones = np.ones(len(lambdas))
        measured = compiled.measure(
            penalty.terms,
            lambdas,
            penalty.everything,
            points[:, :-1],
            working.norms,
            gradients,
            gradients,
            ones,
        )
        rho, charge, scaled, unscaled, _, _, sizes, _ = measured
        gaps = np.minimum(scaled + (1 - 1 / rho) ** 2 * losses, unscaled)
        # Projecting off the intercept and the unpenalized columns moves the others' correlations.
        loose = np.abs(slopes.intercepts) / self._design.total_weight**0.5
        free = penalty.columns(penalty.free(lambdas[-1]))
        if len(free):
            lengths = np.where(working.norms[free] > 0, working.norms[free], np.inf)
            pulls = gradients[:, free] * (
                (points[:, free] != 0) | (gradients[:, free] > 0) | (not penalty.positive)
            )
            loose += np.linalg.norm(pulls / lengths, axis=1)
        return gaps + loose * sizes / 4 + slopes.intercepts**2 / self._total, losses + charge

    def steps(self, lambdas: Floats, points: Floats, slopes: Slopes, losses: Floats, goals: Floats) -> Floats:
        """The minimizer of the model and the penalty about each point, to within a gap of `goals`."""
        values = points[:, :-1]
        solved = np.empty_like(points)
        solved[:, :-1] = self._inner.solve_each(lambdas, values, slopes.columns, 2 * losses, goals)
        solved[:, -1] = points[:, -1]
        if self._design.layout.centre:
            solved[:, -1] += slopes.intercepts / self._total - (solved[:, :-1] - values) @ self.means
        return solved
