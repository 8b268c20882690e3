"""The end of basis pursuit: the limit of the lasso's solution as lambda falls to 0, and its dual vector.

Below some lambda the solution is b + lambda*d, where b fits exactly. Groups on which b is zero may be in use
all the way down, so they are pruned, and least squares on the rest gives b. The residual over lambda tends to
a dual point that proves it optimal.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask
from sparsefit.convex.bound import Point, observe_nonzeros, spread_out
from sparsefit.convex.normal_equations import NormalEquations
from sparsefit.model.dual_vector import DualVector, observe_dual, residual_of, violating, with_held
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import Problem
from sparsefit.model.rounding import energy_rounding

_MOST_ROUNDS = 6
# A group is vanishing if the line through two solutions takes it under the first share of its size, or least
# squares under the second.
_VANISHING_ON_LINE, _VANISHING = 0.25, 1e-2
_FIRST_REDUCTION = 1e-4  # by conjugate gradients, before the groups are pruned
_LEAST_GAIN = 100  # A round must divide the energy by this, or the columns do not span the response.


def _inner(problem: Problem, left: Floats, right: Floats) -> Floats:
    """Group by group."""
    penalty = problem.penalty
    return left * right if penalty.singles else np.add.reduceat(left * right, penalty.starts[:-1])


def _pruned(problem: Problem, values: Floats, solution: Floats, share: float, noise: float) -> Floats:
    """Without the groups that keep under that share of the `solution`, or whose fit is under `noise`."""
    penalty = problem.penalty
    values = np.maximum(values, 0.0) if penalty.positive else values
    is_kept: Mask = _inner(problem, values, solution) > share * _inner(problem, solution, solution)
    is_kept &= penalty.group_norms(values * problem.design.norms) > noise
    is_kept |= penalty.weights == 0
    return np.where(is_kept if penalty.singles else np.repeat(is_kept, np.diff(penalty.starts)), values, 0.0)


def _least_squares(
    problem: Problem, values: Floats, solution: Floats, share: float, radius: float
) -> Iterates | None:
    """From `values`, a fit on some of their groups whose residual is within `radius`, but for rounding."""
    iterates, before = observe_nonzeros(problem, values), np.inf
    for attempt in range(_MOST_ROUNDS):
        energy, rounding = float(iterates.energies[0]), float(energy_rounding(problem, iterates)[0])
        if attempt and energy**0.5 <= max(radius, rounding / 2):
            return iterates
        if not (len(iterates.index) and energy < before / _LEAST_GAIN):
            break
        equations = NormalEquations(
            problem, iterates.index[iterates.values[0] > 0] if problem.penalty.positive else iterates.index
        )
        reduction = max(rounding / 8 / max(energy**0.5, rounding), _FIRST_REDUCTION * (not attempt))
        values = spread_out(problem, iterates)
        values[equations.index] += equations.solve(
            iterates.gradients[0, equations.index], reduction, (energy - radius**2) * (not attempt)
        )
        pruned = _pruned(problem, values, solution, share, rounding)
        # What is pruned puts energy back.
        before = energy if np.count_nonzero(pruned) == np.count_nonzero(values) else np.inf
        if (
            before == np.inf
            and attempt == 0
            and energy - (values - spread_out(problem, iterates)) @ iterates.gradients[0]
            > radius**2 + energy / _LEAST_GAIN + rounding**2
        ):
            return None
        iterates = observe_nonzeros(problem, pruned)
    is_within = iterates.energies[0] ** 0.5 <= radius + energy_rounding(problem, iterates)[0]
    return iterates if is_within else None


def exact_fit(problem: Problem, far: Point, near: Point, radius: float, is_thorough: bool) -> Iterates | None:
    """The limit of two solutions, or None if its residual is longer than `radius`.

    If it `is_thorough`, a second attempt keeps the groups that are merely small.
    """
    solution = spread_out(problem, near.iterates)
    limit = solution + near.lam / (far.lam - near.lam) * (solution - spread_out(problem, far.iterates))
    start = _pruned(problem, limit, solution, _VANISHING_ON_LINE, 0.0)
    fit = _least_squares(problem, start, solution, _VANISHING, radius)
    return _least_squares(problem, solution, solution, 0.0, radius) if fit is None and is_thorough else fit


def dual_vectors(problem: Problem, near: Point, fit: Iterates, reduction: float) -> Iterator[DualVector]:
    """Ever better dual points for a fit, from the residual of a solution over its lambda.

    The first is only made orthogonal to the unpenalized columns. The others are moved until the fit's
    groups, and any that would pass their weights, have the correlations that prove it optimal.
    """
    penalty, values = problem.penalty, spread_out(problem, fit)
    dual = observe_dual(problem, residual_of(problem, near.iterates) / near.lam)
    is_used = penalty.group_norms(values) > 0
    is_held = (penalty.weights == 0) & (is_used | (not penalty.positive))
    for _ in range(_MOST_ROUNDS):
        if is_held.any():
            targets = penalty.terms.nearest_subgradient(values, dual.correlations, 1.0)
            dual = _moved(problem, dual, is_held, targets, reduction)
        yield dual
        is_held |= is_used | violating(problem, dual)


def _moved(
    problem: Problem, dual: DualVector, is_held: Mask, targets: Floats, reduction: float
) -> DualVector:
    """The nearest vector that gives these groups their targets. A second step corrects rounding."""
    index = problem.penalty.columns(np.flatnonzero(is_held))
    equations = NormalEquations(problem, index)
    for _ in range(1 if equations.span is None else 2):
        misses = targets[index] - dual.correlations[index]
        step = equations.solve(misses, max(reduction / max(np.abs(misses).max(), reduction), EPSILON))
        dual = observe_dual(problem, dual.theta + problem.design.multiply(index, step[None])[0])
    is_factored = equations.span is not None and equations.span.rank == len(index)
    return with_held(problem, dual, index, targets[index]) if is_factored else dual
