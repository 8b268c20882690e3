"""One segment of the lasso's path, on which the support and its signs are fixed.

With G the support's Gram matrix, c its correlations and s its signed weights, the solution there is

    b(lambda) = b + inverse(G) (c - lambda*s),

so its norm s'b(lambda) is linear in lambda, and its energy is that of least squares plus
lambda^2 * s'inverse(G) s. For a curved loss this is a Newton step.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.design.span import Span
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.model.projection import can_factor, span_at
from sparsefit.records import record

_MOST_REMOVALS = 4


@record
class Segment:
    """At lambda its norm is `norm` - lambda*slope, and its energy is `energy` + lambda^2*slope."""

    norm: float
    energy: float
    slope: float


def along_segment(
    problem: Problem, iterates: Iterates, lambda_on: Callable[[Segment], float]
) -> tuple[Iterates, float] | None:
    """The point at the lambda that is chosen for its segment, with that lambda.

    Coefficients that would reach zero on the way leave. None if that does not settle.
    """
    used = np.flatnonzero(iterates.values[0])
    index, values = iterates.index[used], iterates.values[0, used]
    if not len(index) or not can_factor(problem, len(index)):
        return None
    whole, weights = span_at(problem, iterates, index), problem.penalty.weights[index]
    signs, lengths = np.sign(values), iterates.norms[used]
    has_corner = (weights > 0) | problem.penalty.positive
    noise = 64 * EPSILON * np.linalg.norm(values * lengths)
    span, kept = whole, np.ones(len(index), bool)
    for _ in range(_MOST_REMOVALS):
        removed = whole.factor[:, ~kept] @ values[~kept]
        correlations = iterates.gradients[0, index[kept]] + removed @ whole.factor[:, kept]
        energy = (
            iterates.energies[0] + 2 * iterates.gradients[0, index[~kept]] @ values[~kept] + removed @ removed
        )
        pulls = (signs * weights)[kept]
        step, direction = span.solve(correlations), span.solve(pulls)
        unbounded = values[kept] + step
        lam = float(lambda_on(Segment(pulls @ unbounded, energy - correlations @ step, pulls @ direction)))
        solved = np.zeros(len(index))
        solved[kept] = unbounded - lam * direction
        leaving = kept & has_corner & (signs * solved * lengths <= noise)
        if not leaving.any():
            return (
                (_moved(problem, iterates, index, solved, solved - values), lam) if np.isfinite(lam) else None
            )
        kept &= ~leaving
        if not kept.any():
            return None
        span = Span.of_columns(whole.factor[:, kept].T)
    return None


def _moved(problem: Problem, iterates: Iterates, index: Indices, values: Floats, step: Floats) -> Iterates:
    intercept = iterates.intercepts + iterates.intercept_steps(problem, index, step[None])
    used = np.flatnonzero(values)
    return observe(problem, index[used], values[None, used], intercept=intercept)
