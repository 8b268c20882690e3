"""Newton's method on the unpenalized columns of a curved loss, whose step is that of the dual projection."""

from __future__ import annotations

from contextlib import suppress

from sparsefit.arrays import Floats, Indices
from sparsefit.model.iterates import Iterates, Projection
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.model.projection import NO_PROJECTION, newton_step, require_factor

_LEAST_LENGTH = 1e-9  # of a step
_MOST_STEPS = 5
_LAST_GAIN = 3e-5  # of the loss. What is left after such a step is of the order of its square.


def fitted_values(problem: Problem, iterates: Iterates) -> Floats:
    design = problem.design
    return design.multiply(iterates.index, iterates.values) + design.constants(iterates.intercepts)


def stepped(
    problem: Problem, iterates: Iterates, fitted: Floats, step: Projection, free: Indices
) -> Iterates:
    """The step is halved until the loss does not rise. Only the `free` groups may be in use."""
    length = 1.0
    while length and not problem.loss.values(fitted + length * step.change)[0] <= iterates.losses[0]:
        length = length / 2 if length > _LEAST_LENGTH else 0.0
    intercepts = iterates.intercepts + length * iterates.intercept_steps(problem, step.index, step.steps)
    values = iterates.spread_out()
    values[step.index] += length * step.steps[0]
    return observe(problem, free, values[None, problem.penalty.columns(free)], intercept=intercepts)


def near_minimum(problem: Problem, iterates: Iterates, free: Indices) -> Iterates:
    """From near it, these few steps cost less than setting up an engine."""
    index = problem.penalty.columns(free)
    require_factor(problem, len(index))
    with suppress(*NO_PROJECTION):
        for _ in range(_MOST_STEPS):
            step = newton_step(problem, iterates, index)
            gain = step.steps[0] @ iterates.gradients[0, index] / 2
            iterates = stepped(problem, iterates, fitted_values(problem, iterates), step, free)
            if gain <= _LAST_GAIN * iterates.losses[0]:
                break
    return iterates
