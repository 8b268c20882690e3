"""A dual point that rounding in long columns cannot spoil.

The correlation of a column z is known only to about eps*||z||*||y||. For a population or a timestamp that
rivals the threshold, and so sets the dual scale by chance. Such a column is treated like an unpenalized
one: a Newton step takes its correlation to the value that optimality requires. What rounding leaves of the
difference, a further step of length eps*||y|| would remove, and that changes the gap by its square.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, Mask
from sparsefit.design.span import RANK_TOLERANCE, Span
from sparsefit.model.iterates import Iterates, Projection
from sparsefit.model.problem import Problem
from sparsefit.model.projection import (
    can_factor,
    magnifies_rounding,
    require_curvature,
    span_at,
    takes_long_step,
)

# A group is long if ||z||*||y|| is this many times its threshold. The rounding of any other's correlation is
# under 2e-11 of its threshold, far inside the default tolerance.
_LONG = 2.0**16
_MOST_ROUNDS = 4


def long_groups(problem: Problem, lam: float) -> Mask:
    """A ridge bounds a correlation as a threshold of sqrt(ridge)*||y|| would."""
    design, penalty, size = problem.design, problem.penalty, problem.loss.residual_size
    limits = penalty.limits(lam)
    if penalty.has_ridge:
        limits = limits + np.sqrt(penalty.ridges_at(lam)) * size
    long: Mask = (limits > 0) & (penalty.group_norms(design.norms) * size > _LONG * limits)
    return long


def _attainable(span: Span, kept: Indices, leading: Span, targets: Floats) -> Floats:
    """The correlations of all the span's columns, when the `kept` ones have their targets."""
    if len(kept) == len(targets):
        return targets
    mixtures = leading.solve(span.factor.T @ leading.factor)
    lengths = np.linalg.norm(span.factor, axis=0)
    mixtures[np.abs(mixtures) * lengths[kept] <= RANK_TOLERANCE * lengths[:, None]] = 0.0
    correlations = mixtures @ targets[kept]
    correlations[kept] = targets[kept]
    return correlations


def _hold(
    problem: Problem, iterates: Iterates, start: Projection, index: Indices, targets: Floats
) -> Projection | None:
    """Step on from `start` until the columns `index` have their targets, as far as they are independent."""
    span = span_at(problem, iterates, index)
    kept = span.leading_columns()
    leading = span if len(kept) == len(index) else Span.of_factor(span.factor[:, kept])
    if leading.rank < len(kept):
        return None
    require_curvature(problem, index[kept], leading)
    steps = np.zeros(problem.design.shape[1])
    steps[start.index] = start.steps[0]
    steps[index[kept]] += leading.solve(start.correlations[0, index[kept]] - targets[index[kept]])
    moved = np.union1d(start.index, index)
    projection = iterates.after_steps(problem, moved, steps[None, moved])
    projection.correlations[0, index] = _attainable(span, kept, leading, targets[index])
    is_doubtful = (
        magnifies_rounding(problem, iterates, index[kept], leading)
        # The checker may hold others of the dependent columns, and it measures what sets them apart.
        or span.dropped is not None
    )
    if not problem.loss.is_quadratic:
        # A softmax's correlations sum to 0, which can put a long column's zero copy on its threshold.
        is_doubtful |= problem.plan.outputs > 1
        is_doubtful |= takes_long_step(projection)
    return replace(projection, span=replace(leading, dropped=span.dropped), is_doubtful=is_doubtful)


def _may_violate(problem: Problem, iterates: Iterates, correlations: Floats, lam: float) -> Mask:
    """The groups that, were they zero, might want to enter for all that rounding lets one tell."""
    penalty = problem.penalty
    noise = 16 * EPSILON * np.sqrt(iterates.energies) * problem.design.norms
    worst = (correlations if penalty.positive else np.abs(correlations)) + noise
    violating: Mask = penalty.group_norms(penalty.terms.prox(worst, lam, 1.0)) > 0
    return violating


def anchor(
    problem: Problem, iterates: Iterates, lam: float, long: Mask, remainder: Floats | None = None
) -> Projection | None:
    """The dual point of one iterate, with its `long` and its unpenalized groups held. None if that fails.

    `remainder`, on the iterate's columns, leads to better coefficients, whose dual point is taken instead.
    """
    penalty, values = problem.penalty, iterates.spread_out()
    if remainder is None:
        start = iterates.after_steps(problem, iterates.index, np.zeros_like(iterates.values))
    else:
        start = iterates.after_steps(problem, iterates.index, remainder[None])
        values[iterates.index] += remainder
    free = np.zeros(len(long), bool)
    free[penalty.free(lam)] = True
    used = penalty.group_norms(values) > 0
    # Earlier columns get their targets first, should some depend on others.
    held = np.flatnonzero(free & (used | (not penalty.positive)))
    held = np.append(held, np.flatnonzero(long & used))
    targets = penalty.terms.nearest_subgradient(values, start.correlations[0], lam)
    projection: Projection | None = start
    for _ in range(_MOST_ROUNDS):
        index = penalty.columns(held)
        if len(index):
            fits = can_factor(problem, len(index))
            projection = _hold(problem, iterates, start, index, targets) if fits else None
        if projection is None:
            return None
        correlations = projection.correlations[0]
        is_rising = (long | free) & _may_violate(problem, iterates, correlations, lam)
        is_rising[held] = False
        if not is_rising.any():
            is_feasible = not np.any(correlations[penalty.columns(penalty.free(lam))] > 0)
            return replace(projection, anchored=long | free) if is_feasible else None
        rising = np.flatnonzero(is_rising)
        columns = penalty.columns(rising)
        targets[columns] = penalty.terms.nearest_subgradient(values, correlations, lam)[columns]
        held = np.append(held, rising)
    return None
