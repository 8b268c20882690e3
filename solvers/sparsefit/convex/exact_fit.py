"""The end of basis pursuit: the limit of the lasso's solution as lambda falls to 0.

Below some lambda the solution is b + lambda*d, where b fits exactly. Groups on which b is zero may be in use
all the way down, so they are pruned, and least squares on the rest gives b.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Mask
from sparsefit.convex.bound import Point, observe_nonzeros
from sparsefit.convex.normal_equations import NormalEquations
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import Problem
from sparsefit.model.rounding import energy_rounding

_MOST_FITS = 6
_FEW_ENTERING = 3  # groups in one stride of lambda. The next stride would bring about a third as many.
# A group is vanishing if the line through two solutions takes it under the first share of its size, or least
# squares under the second.
_VANISHING_ON_LINE, _VANISHING = 0.25, 1e-2
_LAST_SHARE = 0.01  # of the lambda that would shrink the smallest group away
_FIRST_REDUCTION = 1e-4  # by conjugate gradients, before the groups are pruned
_UNSPANNED = 1e-5  # If least squares leaves this share of the energy, the columns do not span the response.
CROWDED = 0.5  # of the rows. Fewer columns than this are well conditioned, if they are incoherent.


def _shrinkages(problem: Problem) -> Floats:
    """About how much the lasso shrinks each group, for each unit of lambda."""
    lengths = problem.design.norms
    shrinkages: Floats = problem.penalty.weights * len(lengths) / (lengths @ lengths)
    return shrinkages


def has_settled(problem: Problem, far: Point, near: Point) -> bool:
    """Whether hardly a group grew, between two solutions, as one does that has just entered."""
    sizes, earlier = (problem.penalty.group_norms(each.iterates.spread_out()) for each in (near, far))
    return int(np.count_nonzero(sizes > 2 * earlier + near.lam * _shrinkages(problem))) <= _FEW_ENTERING


def last_lambda(problem: Problem, fit: Iterates) -> float:
    """A lambda that is likely to be under the last at which a group of the fit enters."""
    sizes = problem.penalty.group_norms(fit.spread_out())
    return _LAST_SHARE * float(np.min(sizes / _shrinkages(problem), where=sizes > 0, initial=np.inf))


def _pruned(problem: Problem, values: Floats, solution: Floats, share: float, noise: float) -> Floats:
    """Without the groups that keep under that share of the `solution`, or whose fit is under `noise`."""
    penalty = problem.penalty
    values = np.maximum(values, 0.0) if penalty.positive else values
    is_kept = penalty.group_sums((values - share * solution) * (solution / np.abs(solution).max())) > 0
    is_kept &= penalty.group_norms(values * problem.design.norms) > noise
    return np.where(penalty.by_column(is_kept | (penalty.weights == 0)), values, 0.0)


def movable(problem: Problem, values: Floats) -> Mask:
    """The coefficients at which the penalty has no corner."""
    penalty = problem.penalty
    is_used = (penalty.group_norms(values) > 0) | (penalty.weights == 0)
    return values > 0 if penalty.positive else penalty.by_column(is_used)


def _least_squares(
    problem: Problem, start: Iterates, solution: Floats, share: float, radius: float
) -> Iterates | None:
    """A fit on some of the start's groups, whose residual is within `radius` but for rounding."""
    iterates = start
    for attempt in range(_MOST_FITS):
        energy, rounding = float(iterates.energies[0]), float(energy_rounding(problem, iterates)[0])
        values = iterates.spread_out()
        if (attempt and energy**0.5 <= max(radius, rounding / 2)) or not values.any():
            break
        equations = NormalEquations(problem, movable(problem, values))
        gradient, excess = iterates.gradients[0, equations.index], energy - (radius + rounding) ** 2
        reduction = max(rounding / 4 / max(energy**0.5, rounding), 0.0 if attempt else _FIRST_REDUCTION)
        step = equations.solve(gradient, reduction, excess - _UNSPANNED * energy)
        if excess - step @ gradient > _UNSPANNED * energy:
            return None
        values[equations.index] += step
        iterates = observe_nonzeros(problem, _pruned(problem, values, solution, share, rounding))
    return iterates if iterates.energies[0] ** 0.5 <= radius + energy_rounding(problem, iterates)[0] else None


def refined(problem: Problem, start: Iterates, radius: float) -> Iterates | None:
    """Least squares on the start's own groups, if that brings its residual within `radius`."""
    return _least_squares(problem, start, start.spread_out(), 0.0, radius)


def exact_fit(problem: Problem, far: Point, near: Point, radius: float) -> Iterates | None:
    """The limit of two solutions, or None if its residual is longer than `radius`."""
    solution, fit = near.iterates.spread_out(), None
    if (
        near.lam < far.lam
        and not problem.penalty.singles
        and np.count_nonzero(solution) > CROWDED * problem.design.shape[0]
    ):
        # Least squares may have many solutions on so many columns, and would not say which groups vanish.
        limit = solution + near.lam / (far.lam - near.lam) * (solution - far.iterates.spread_out())
        start = observe_nonzeros(problem, _pruned(problem, limit, solution, _VANISHING_ON_LINE, 0.0))
        fit = _least_squares(problem, start, solution, _VANISHING, radius)
    # A tight solution may be close enough to the limit for a group that is merely small to be needed.
    for share in (_VANISHING,) if near.is_rough else (_VANISHING, 0.0):
        fit = fit or _least_squares(problem, near.iterates, solution, share, radius)
    return fit
