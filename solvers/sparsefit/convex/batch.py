"""A chunk of responses at once, from the whole Gram matrix. Each is then certified from its real residual."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, aligned_table
from sparsefit.convex.inner import WORK_SLICE
from sparsefit.convex.steps import ConvexStep
from sparsefit.design.span import Span
from sparsefit.driver import Batch, Stopping, Task
from sparsefit.forms import EnergyBound, NormBound
from sparsefit.kernels import compiled
from sparsefit.model.duality import Evaluation, evaluate, evaluate_projected, lambda_max, with_care
from sparsefit.model.iterates import Iterates, Projection
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.model.projection import can_factor
from sparsefit.options import Options
from sparsefit.solutions import Solutions

_AIM = 64 * EPSILON
_MOST_MAGNIFICATION = 1e4


def convex_batch(problem: Problem, options: Options, stopping: Stopping) -> Batch | None:
    """For the lasso whose every column has a weight."""
    penalty = problem.penalty
    is_plain = penalty.singles and not penalty.smooth and not len(penalty.unweighted)
    if not is_plain or options.algorithm != "auto" or not stopping.iterations:
        return None
    if problem.form.bounds_loss and not np.any(options.energy):
        return None  # Basis pursuit needs a dual point that no residual gives.
    return _penalized if problem.form.has_given_lambda else _Bounded(problem)


def _whole_span(problem: Problem) -> Span | None:
    """That of all the columns, if they are so far from dependent that one factor can serve every response."""
    everything = problem.penalty.everything
    if not can_factor(problem, len(everything)):
        return None
    span = problem.design.span(everything)  # The certificate also counts the dependent columns by it.
    return span if span.rank == len(everything) and span.magnification < _MOST_MAGNIFICATION else None


def _solve_each(task: Task, gram: Floats, gradients: Floats, starts: Floats | None) -> Floats:
    """`gradients` are those at the `starts`, or else at zero. They become those at the solutions."""
    penalty, lambdas = task.problem.penalty, task.lambdas
    active, values = compiled.ActiveSet(), np.empty(gradients.shape) if starts is None else starts
    active.attach(gram, penalty.terms, penalty.everything)
    sizes, work = np.sqrt(task.start.energies), WORK_SLICE / len(lambdas)
    active.solve_each(lambdas, gradients, sizes, values, work, starts is not None)
    return values


def _non_negative(task: Task, span: Span) -> Floats:
    """Least squares under b >= 0, from the fit x that has no constraint.

    The multipliers m of the constraints solve the same kind of problem, with inverse(G) for G and -x for the
    gradient, and b = x + inverse(G) m. Their support is the zeros of b, so the sparser of the two is solved.
    """
    gram, gradients = task.problem.design.whole_gram, task.start.gradients
    free = span.solve(gradients)
    if 2 * np.count_nonzero(free > 0) < free.size:
        starts = np.maximum(free, 0.0)
        return _solve_each(task, gram, gradients - starts @ gram, starts)
    negated = -free
    multipliers = _solve_each(task, span.basis @ span.basis.T, negated, None)
    return np.maximum(-negated, 0.0) * (multipliers == 0)


def _penalized(task: Task) -> Solutions:
    problem, start, lambdas = task.problem, task.start, task.lambdas
    penalty, starts = problem.penalty, start.values if len(start.index) else None
    is_least_squares = starts is None and not (lambdas.any() or penalty.has_ridge or penalty.l1s is not None)
    if is_least_squares and penalty.positive and (span := _whole_span(problem)) is not None:
        values = _non_negative(task, span)
    else:
        values = _solve_each(task, problem.design.whole_gram, start.gradients, starts)
    return _certified(task, observe(problem, penalty.everything, values), lambdas)


class _Bounded:
    """The homotopy runs on columns that are divided by their weights."""

    def __init__(self, problem: Problem) -> None:
        gram, self._scales = problem.design.whole_gram, 1 / problem.penalty.weights
        self._gram = np.multiply(gram, self._scales, out=aligned_table(*gram.shape))
        self._gram *= self._scales[:, None]

    def __call__(self, task: Task) -> Solutions:
        problem, form, energies = task.problem, task.problem.form, task.start.energies
        norms, falls = np.full((2, len(energies)), np.inf)
        if isinstance(form, EnergyBound):
            # The path keeps the energy by subtraction, so it aims a few roundings under the bound.
            falls = (energies - form.bound + _AIM * energies) * (energies > form.bound)
        elif isinstance(form, NormBound):
            norms[:] = form.bound
        gradients, values = task.start.gradients * self._scales, np.empty(task.start.gradients.shape)
        homotopy = compiled.Homotopy(self._gram, problem.penalty.positive)
        ends = homotopy.follow_each(gradients, norms, falls, values, WORK_SLICE / len(norms))
        # Rounding may have taken a norm past its bound.
        reached = np.abs(values).sum(axis=1)
        values *= np.where(reached > norms, norms / reached, 1.0)[:, None]
        values *= self._scales
        iterates = observe(problem, problem.penalty.everything, values)
        # Where lambda is the largest correlation, the residual is a dual point as it is.
        lambdas = lambda_max(problem, iterates)
        if form.bounds_loss:
            return _published(problem, evaluate_projected(problem, iterates, lambdas, None))
        return _certified(task, iterates, np.where(ends > 0, lambdas, 0.0))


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
    refined = np.maximum(values + steps, 0.0) if penalty.positive else values + steps
    if isinstance(problem.form, NormBound):
        is_within = np.abs(refined) @ penalty.weights <= problem.form.bound
        refined = np.where(is_within[:, None], refined, values)
    iterates = observe(problem, penalty.everything, refined)
    projection = _held_apart(problem, iterates)
    return _published(problem, evaluate_projected(problem, iterates, np.zeros(len(values)), projection))


def _unpenalized(problem: Problem, stopping: Stopping, iterates: Iterates) -> Solutions:
    """For responses whose lambda is 0, so that the dual point must be projected."""
    lambdas, span = np.zeros(len(iterates.values)), _whole_span(problem)
    if not problem.penalty.positive and (span is not None or problem.form.has_given_lambda):
        return _published(problem, evaluate(problem, iterates, lambdas))
    projection = _held_apart(problem, iterates) if span is None else _held_together(iterates, span)
    points = evaluate_projected(problem, iterates, lambdas, projection)
    rows = np.flatnonzero(~stopping.is_met(points.figures))
    if not len(rows):
        return _published(problem, points)
    own, values = problem.for_rows(rows), iterates.values[rows]
    if span is None:
        steps = projection.steps[rows]
    else:
        steps = _held_apart(own, observe(own, own.penalty.everything, values)).steps
    return _published_but(problem, points, rows, [_refined(own, values, steps)])


def _with_care(problem: Problem, points: Evaluation, row: int) -> Solutions:
    own, given = problem.for_row(row), points.rows(row, row + 1)
    used = np.flatnonzero(given.iterates.values[0])
    iterates = observe(own, used, given.iterates.values.take(used, axis=1))
    return _published(own, with_care(own, evaluate(own, iterates, given.figures["lambda"].copy()), 0))


def _certified(task: Task, iterates: Iterates, lambdas: Floats) -> Solutions:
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
    return _published_but(problem, points, np.append(near, free), others)


def _published_but(problem: Problem, points: Evaluation, rows: Indices, others: list[Solutions]) -> Solutions:
    """With the points of `others` in place of those rows."""
    points.figures["_is_blurred"][rows] = False
    return _published(problem, points).replaced(rows, others)


def _published(problem: Problem, points: Evaluation) -> Solutions:
    points.figures["iterations"] = 1
    return ConvexStep(problem, points, True).solutions()
