"""The end of basis pursuit: the limit of the lasso's solution as lambda falls to 0, and its dual vector.

Below some lambda the solution is b + lambda*d, where b fits exactly. Groups on which b is zero may be in use
all the way down, so they are pruned, and least squares on the rest gives b. The residual over lambda tends to
a dual point that proves it optimal.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsefit.arrays import Floats, Mask
from sparsefit.convex.bound import Point, observe_nonzeros, spread_out
from sparsefit.convex.normal_equations import NormalEquations
from sparsefit.model.dual_vector import DualVector, observe_dual, residual_of, violating, with_held
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import Problem
from sparsefit.model.rounding import energy_rounding

_MOST_FITS, _MOST_MOVES = 6, 10
_FEW_ENTERING = 3  # groups in one stride of lambda. The next stride would bring about a third as many.
# A group is vanishing if the line through two solutions takes it under the first share of its size, or least
# squares under the second.
_VANISHING_ON_LINE, _VANISHING = 0.25, 1e-2
_FIRST_REDUCTION = 1e-4  # by conjugate gradients, before the groups are pruned
_UNSPANNED = 1e-5  # If least squares leaves this share of the energy, the columns do not span the response.
_CROWDED = 0.5  # of the rows. Fewer columns than this are well conditioned, if they are incoherent.
# A rough dual point is given up to this much room under the weights, and is then corrected in rough moves.
_MOST_MARGIN, _ROUGH_REDUCTION = 0.1, 0.1


def _by_column(problem: Problem, by_group: Floats | Mask) -> np.ndarray:
    return by_group if problem.penalty.singles else np.repeat(by_group, np.diff(problem.penalty.starts))


def has_settled(problem: Problem, far: Point, near: Point) -> bool:
    """Whether hardly a group grew, between two solutions, as one does that has just entered."""
    penalty = problem.penalty
    sizes, earlier = (penalty.group_norms(spread_out(problem, point.iterates)) for point in (near, far))
    # The lasso shrinks a group by about this much, and holds those that will vanish at less.
    shrinkage = (
        near.lam * penalty.weights * len(problem.design.norms) / (problem.design.norms @ problem.design.norms)
    )
    return np.count_nonzero(sizes > 2 * earlier + shrinkage) <= _FEW_ENTERING


def _pruned(problem: Problem, values: Floats, solution: Floats, share: float, noise: float) -> Floats:
    """Without the groups that keep under that share of the `solution`, or whose fit is under `noise`."""
    penalty = problem.penalty
    values = np.maximum(values, 0.0) if penalty.positive else values
    is_kept = penalty.group_sums((values - share * solution) * solution) > 0
    is_kept &= penalty.group_norms(values * problem.design.norms) > noise
    return np.where(_by_column(problem, is_kept | (penalty.weights == 0)), values, 0.0)


def _movable(problem: Problem, values: Floats) -> Mask:
    penalty = problem.penalty
    is_used = (penalty.group_norms(values) > 0) | (penalty.weights == 0)
    return values > 0 if penalty.positive else _by_column(problem, is_used)


def _least_squares(
    problem: Problem, start: Iterates, solution: Floats, share: float, radius: float
) -> Iterates | None:
    """A fit on some of the start's groups, whose residual is within `radius` but for rounding."""
    iterates = start
    for attempt in range(_MOST_FITS):
        energy, rounding = float(iterates.energies[0]), float(energy_rounding(problem, iterates)[0])
        values = spread_out(problem, iterates)
        if (attempt and energy**0.5 <= max(radius, rounding / 2)) or not values.any():
            break
        equations = NormalEquations(problem, _movable(problem, values))
        gradient, excess = iterates.gradients[0, equations.index], energy - (radius + rounding) ** 2
        reduction = max(rounding / 4 / max(energy**0.5, rounding), 0.0 if attempt else _FIRST_REDUCTION)
        step = equations.solve(gradient, reduction, excess - _UNSPANNED * energy)
        if excess - step @ gradient > _UNSPANNED * energy:
            return None
        values[equations.index] += step
        iterates = observe_nonzeros(problem, _pruned(problem, values, solution, share, rounding))
    return iterates if iterates.energies[0] ** 0.5 <= radius + energy_rounding(problem, iterates)[0] else None


def exact_fit(problem: Problem, far: Point, near: Point, radius: float) -> Iterates | None:
    """The limit of two solutions, or None if its residual is longer than `radius`."""
    solution, fit = spread_out(problem, near.iterates), None
    if (
        near.lam < far.lam
        and not problem.penalty.singles
        and np.count_nonzero(solution) > _CROWDED * problem.design.shape[0]
    ):
        # Least squares may have many solutions on so many columns, and would not say which groups vanish.
        limit = solution + near.lam / (far.lam - near.lam) * (solution - spread_out(problem, far.iterates))
        start = observe_nonzeros(problem, _pruned(problem, limit, solution, _VANISHING_ON_LINE, 0.0))
        fit = _least_squares(problem, start, solution, _VANISHING, radius)
    # A tight solution may be close enough to the limit for a group that is merely small to be needed.
    for share in (_VANISHING,) if near.is_rough else (_VANISHING, 0.0):
        fit = fit or _least_squares(problem, near.iterates, solution, share, radius)
    return fit


def _moved(problem: Problem, dual: DualVector, chosen: Mask, targets: Floats, reduction: float) -> DualVector:
    """The nearest vector that gives these columns their targets. A second step corrects rounding."""
    equations = NormalEquations(problem, chosen)
    index = equations.index
    for _ in range(1 if equations.span is None else 2):
        step = equations.solve(targets[index] - dual.correlations[index], reduction)
        dual = observe_dual(problem, dual.theta + problem.design.multiply(index, step[None])[0])
    is_factored = equations.span is not None and equations.span.rank == len(index)
    return with_held(problem, dual, index, targets[index]) if is_factored else dual


def dual_vectors(problem: Problem, near: Point, fit: Iterates, tolerance: float) -> Iterator[DualVector]:
    """Dual points for a fit, from the residual of a solution over its lambda.

    The first is only made orthogonal to the unpenalized columns. The others are moved until the fit's groups
    have the correlations that prove it optimal, with any group that passes its weight held back.
    """
    penalty, values, height = problem.penalty, spread_out(problem, fit), problem.design.shape[0]
    theta = residual_of(problem, near.iterates) / near.lam
    dual = observe_dual(problem, theta)
    is_used, is_free = _movable(problem, values), _by_column(problem, penalty.weights == 0)
    if not near.is_rough:
        is_held = is_free & (is_used | (dual.correlations > 0))
        yield _moved(problem, dual, is_held, np.zeros(len(values)), tolerance) if is_held.any() else dual
    targets = penalty.terms.nearest_subgradient(values, dual.correlations, 1.0)
    weights = _by_column(problem, np.where(penalty.weights > 0, penalty.weights, np.inf))
    margin = min(np.max(np.abs(targets - dual.correlations) / weights), _MOST_MARGIN) * near.is_rough
    is_held = is_used.copy()
    is_finished = False
    for _ in range(_MOST_MOVES):
        is_rising = _by_column(problem, violating(problem, dual, 1 - margin / 2)) & ~is_held
        if penalty.positive:  # Any correlation under 0 will do for a zero.
            is_rising = (is_rising | _by_column(problem, penalty.group_norms(values) > 0)) & ~is_held
            is_rising &= dual.correlations > 0
        if is_finished and not is_rising.any():
            return
        is_held |= is_rising
        if np.count_nonzero(is_held) > height * (_CROWDED if margin else 1.0) and near.is_rough:
            return
        targets[is_rising] = penalty.terms.nearest_subgradient(values, dual.correlations, 1 - margin)[
            is_rising
        ]
        miss = np.max(np.abs(targets - dual.correlations) / weights, where=is_held, initial=tolerance)
        is_finished = not (margin and is_rising.any())
        dual = _moved(problem, dual, is_held, targets, tolerance / miss if is_finished else _ROUGH_REDUCTION)
        yield dual
