"""The dual point that proves an exact fit optimal.

As lambda falls to 0, the lasso's residual over lambda tends to one. What it still lacks is made up by holding
correlations at their targets: those of the fit's groups, and of any group that would pass its weight.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.convex.bound import Point
from sparsefit.convex.exact_fit import CROWDED, movable
from sparsefit.convex.normal_equations import NormalEquations
from sparsefit.model.dual_vector import DualVector, observe_dual, residual_of, violating, with_held
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import Problem

_MOST_MOVES = 10
# A rough dual point is given up to this much room under the weights, and is then corrected in rough moves.
_MOST_MARGIN, _ROUGH_REDUCTION = 0.1, 0.1


def _moved(
    problem: Problem, dual: DualVector, is_held: Mask, targets: Floats, reduction: float
) -> DualVector:
    """The nearest vector that gives these columns their targets. A second step corrects rounding."""
    if not is_held.any():
        return dual
    equations = NormalEquations(problem, is_held)
    index = equations.index
    for _ in range(1 if equations.span is None else 2):
        step = equations.solve(targets[index] - dual.correlations[index], reduction)
        dual = observe_dual(problem, dual.theta + problem.design.multiply(index, step[None])[0])
    is_factored = equations.span is not None and equations.span.rank == len(index)
    return with_held(problem, dual, index, targets[index]) if is_factored else dual


def _aim_at(
    problem: Problem, targets: Floats, groups: Indices, values: Floats, dual: DualVector, lam: float
) -> None:
    """Set these groups' targets to the nearest correlations at which the `values` are optimal for `lam`."""
    index, terms = problem.penalty.columns(groups), problem.penalty.restricted(groups).terms
    targets[index] = terms.nearest_subgradient(values[index], dual.correlations[index], lam)


def dual_vectors(problem: Problem, near: Point, fit: Iterates, tolerance: float) -> Iterator[DualVector]:
    """Those that are worth certifying, from a solution `near` the fit. The first is the least changed."""
    penalty, values = problem.penalty, fit.spread_out()
    dual = observe_dual(problem, residual_of(problem, near.iterates) / near.lam)
    is_held, weights = movable(problem, values), penalty.by_column(penalty.weights)
    targets = np.zeros(len(values))
    if not near.is_rough:
        yield _moved(problem, dual, (weights == 0) & (is_held | (dual.correlations > 0)), targets, tolerance)
    is_used = penalty.group_norms(values) > 0
    _aim_at(problem, targets, np.flatnonzero(is_used), values, dual, 1.0)

    def largest_miss() -> float:
        index = np.flatnonzero(is_held & (weights > 0))
        return float(
            np.max(np.abs(targets[index] - dual.correlations[index]) / weights[index], initial=tolerance)
        )

    margin, is_finished = min(largest_miss(), _MOST_MARGIN) * near.is_rough, False
    for _ in range(_MOST_MOVES):
        is_past = violating(problem, dual, 1 - margin / 2)
        # Under b >= 0, any correlation below 0 will do for a coefficient that is zero.
        is_rising = (
            penalty.by_column(is_past | is_used)
            & ~is_held
            & ((dual.correlations > 0) | (not penalty.positive))
        )
        if is_finished and not is_rising.any():
            return
        entering = np.flatnonzero(is_past & ~is_used)
        _aim_at(problem, targets, entering, values, dual, 1 - margin)
        is_held |= is_rising
        if near.is_rough and np.count_nonzero(is_held) > CROWDED * problem.design.shape[0]:
            return
        is_finished = not (margin and is_rising.any())
        dual = _moved(
            problem, dual, is_held, targets, tolerance / largest_miss() if is_finished else _ROUGH_REDUCTION
        )
        if is_finished or largest_miss() <= tolerance:
            yield dual
