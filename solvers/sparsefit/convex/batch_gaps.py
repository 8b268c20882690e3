"""The gaps of a chunk of responses, each from its real residual and with a dual point of its own."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.convex.steps import ConvexStep
from sparsefit.design.span import Span
from sparsefit.driver import Stopping, Task
from sparsefit.forms import NormBound
from sparsefit.kernels import compiled
from sparsefit.model.duality import (
    Evaluation,
    evaluate,
    evaluate_projected,
    with_care,
)
from sparsefit.model.iterates import Iterates, Projection
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.model.projection import can_factor
from sparsefit.solutions import Solutions

_MOST_MAGNIFICATION = 1e4


def whole_span(problem: Problem) -> Span | None:
    """That of all the columns, if they are so far from dependent that one factor can serve every response."""
    everything = problem.penalty.everything
    if not can_factor(problem, len(everything)):
        return None
    span = problem.design.span(everything)  # The certificate also counts the dependent columns by it.
    return span if span.rank == len(everything) and span.magnification < _MOST_MAGNIFICATION else None


def stepped(problem: Problem, values: Floats, steps: Floats) -> Floats:
    """Their sum, which rounding may not take below 0 under b >= 0."""
    return np.maximum(values + steps, 0.0) if problem.penalty.positive else values + steps


def _held_together(iterates: Iterates, span: Span) -> Projection:
    """Under b >= 0: take from the residual what is needed to remove each correlation that b could follow.

    Where those are rounding, this is the dual point of `_held_apart`, to rounding.
    """
    gradients = iterates.gradients
    excess = gradients * ((iterates.values > 0) | (gradients > 0))
    coordinates = excess @ span.basis
    changes = np.vecdot(coordinates, coordinates)
    return Projection(iterates.index, coordinates @ span.basis.T, gradients - excess, changes, span)


def _held_apart(problem: Problem, iterates: Iterates) -> Projection:
    """Each response is projected on its own columns."""
    steps, correlations = np.zeros((2, *iterates.values.shape))
    holder = compiled.Holder(problem.design.whole_gram, problem.penalty.positive)
    changes = holder.project_each(iterates.values, iterates.gradients, steps, correlations)
    return Projection(iterates.index, steps, correlations, changes)


def _refined(problem: Problem, values: Floats, steps: Floats) -> Solutions:
    """A Gram matrix leaves an error that can hide an exact fit. The steps of a projection undo it."""
    penalty = problem.penalty
    refined = stepped(problem, values, steps)
    if isinstance(problem.form, NormBound):
        is_within = np.abs(refined) @ penalty.weights <= problem.form.bound
        refined = np.where(is_within[:, None], refined, values)
    iterates = observe(problem, penalty.everything, refined)
    projection = _held_apart(problem, iterates)
    return published(problem, evaluate_projected(problem, iterates, np.zeros(len(values)), projection))


def _unpenalized(problem: Problem, stopping: Stopping, iterates: Iterates) -> Solutions:
    """For responses whose lambda is 0, so that the dual point must be projected."""
    lambdas, span = np.zeros(len(iterates.values)), whole_span(problem)
    if not problem.penalty.positive and (span is not None or problem.form.has_given_lambda):
        return published(problem, evaluate(problem, iterates, lambdas))
    projection = _held_apart(problem, iterates) if span is None else _held_together(iterates, span)
    points = evaluate_projected(problem, iterates, lambdas, projection)
    rows = np.flatnonzero(~stopping.is_met(points.figures))
    if not len(rows):
        return published(problem, points)
    own, values = problem.for_rows(rows), iterates.values[rows]
    if span is None:
        steps = projection.steps[rows]
    else:
        steps = _held_apart(own, observe(own, own.penalty.everything, values)).steps
    return published_but(problem, points, rows, [_refined(own, values, steps)])


def _with_care(problem: Problem, points: Evaluation, row: int) -> Solutions:
    own, given = problem.for_row(row), points.rows(row, row + 1)
    used = np.flatnonzero(given.iterates.values[0])
    iterates = observe(own, used, given.iterates.values.take(used, axis=1))
    return published(own, with_care(own, evaluate(own, iterates, given.figures["lambda"].copy()), 0))


def certified(task: Task, iterates: Iterates, lambdas: Floats) -> Solutions:
    problem, stopping = task.problem, task.stopping
    is_free = (lambdas == 0) & bool(len(problem.penalty.free(0.0)))
    if is_free.all():
        return _unpenalized(problem, stopping, iterates)
    points = evaluate_projected(problem, iterates, lambdas, None)
    # Rounding alone may be what keeps these from their target.
    is_near = compiled.is_near_floor(points.figures) & ~stopping.is_met(points.figures) & ~is_free
    near, free = np.flatnonzero(is_near & (not stopping.is_over())), np.flatnonzero(is_free)
    others = [_with_care(problem, points, row) for row in near.tolist()]
    if len(free):
        own = problem.for_rows(free)
        others.append(
            _unpenalized(own, stopping, observe(own, own.penalty.everything, iterates.values[free]))
        )
    return published_but(problem, points, np.append(near, free), others)


def published_but(problem: Problem, points: Evaluation, rows: Indices, others: list[Solutions]) -> Solutions:
    """With the points of `others` in place of those rows."""
    points.figures["_is_blurred"][rows] = False
    return published(problem, points).replaced(rows, others)


def published(problem: Problem, points: Evaluation) -> Solutions:
    points.figures["iterations"] = 1
    return ConvexStep(problem, points, True).solutions()
