"""A chunk of responses at once, from the whole Gram matrix. Each is then certified from its real residual."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, aligned_table
from sparsefit.convex.inner import WORK_SLICE
from sparsefit.convex.steps import ConvexStep
from sparsefit.design.span import Span
from sparsefit.driver import Batch, Stopping, Task
from sparsefit.forms import EnergyBound, NormBound
from sparsefit.kernels import compiled
from sparsefit.model.duality import (
    Evaluation,
    evaluate,
    evaluate_projected,
    lambda_max,
    with_care,
    without_dual,
)
from sparsefit.model.iterates import Iterates, Projection
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.model.projection import can_factor
from sparsefit.model.quadratic import squared_loss
from sparsefit.options import Options
from sparsefit.solutions import Solutions

_AIM = 64 * EPSILON
_MOST_MAGNIFICATION = 1e4
_NO_ROWS = np.empty((0, 1))
_VANISHING = 1e-11  # of the largest term of a fit. If a true one is lost, its response is solved alone.
_ROOM = 64  # The checker's bound on rounding is up to this many times our estimate.


def is_plain_lasso(problem: Problem, options: Options, stopping: Stopping) -> bool:
    """Whether it is the lasso, every column has a weight, and the algorithm is left to us."""
    penalty = problem.penalty
    is_plain = penalty.singles and not penalty.smooth and not len(penalty.unweighted)
    return is_plain and options.algorithm == "auto" and stopping.iterations > 0


def convex_batch(problem: Problem, options: Options, stopping: Stopping) -> Batch | None:
    if not is_plain_lasso(problem, options, stopping):
        return None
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


def follow_paths(
    homotopy: Any,
    problem: Problem,
    stopping: Stopping,
    gradients: Floats,
    lambdas: Floats,
    directions: Floats = _NO_ROWS,
) -> tuple[Floats, Floats]:
    """Each response's coefficients at its lambda or its bound, and the lambda at which its path stopped.

    The homotopy's columns are divided by their weights. `directions` gets each path's last, if it has rows.
    """
    form, energies, weights = problem.form, squared_loss(problem).energies, problem.penalty.weights
    norms, falls = np.full((2, len(energies)), np.inf)
    if isinstance(form, EnergyBound):
        # The path keeps the energy by subtraction, so it aims a few roundings under the bound.
        falls = (energies - form.bound + _AIM * energies) * (energies > form.bound)
        falls[(falls > 0) & (form.bound == 0)] = np.inf
    elif isinstance(form, NormBound):
        norms[:] = form.bound
    values, work = np.empty(gradients.shape), WORK_SLICE / len(norms) * bool(stopping.iterations)
    ends = homotopy.follow_each(gradients / weights, lambdas, norms, falls, work, values, directions)
    if isinstance(form, NormBound):  # Rounding may have taken a norm past its bound.
        reached = np.abs(values).sum(axis=1)
        values *= np.where(reached > norms, norms / reached, 1.0)[:, None]
    values /= weights
    return values, ends


class _Bounded:
    def __init__(self, problem: Problem) -> None:
        gram, weights = problem.design.whole_gram, problem.penalty.weights
        self._gram = np.divide(gram, weights, out=aligned_table(*gram.shape))
        self._gram /= weights[:, None]

    def __call__(self, task: Task) -> Solutions:
        problem, gradients = task.problem, task.start.gradients
        form, count = problem.form, len(gradients)
        exact = np.flatnonzero(np.full(count, isinstance(form, EnergyBound) and form.bound == 0))
        directions = np.zeros(gradients.shape) if len(exact) else _NO_ROWS
        homotopy = compiled.Homotopy(self._gram, problem.penalty.positive)
        values, ends = follow_paths(homotopy, problem, task.stopping, gradients, np.zeros(count), directions)
        iterates = observe(problem, problem.penalty.everything, values)
        # Where lambda is the largest correlation, the residual is a dual point as it is.
        lambdas = lambda_max(problem, iterates)
        if not form.bounds_loss:
            return _certified(task, iterates, np.where(ends > 0, lambdas, 0.0))
        points = evaluate_projected(problem, iterates, lambdas, None)
        if not len(exact):
            return published(problem, points)
        # A coefficient that vanishes with lambda is left with the rounding of the others.
        sizes = np.abs(values[exact]) * iterates.norms
        kept = values[exact] * (sizes > _VANISHING * sizes.max(axis=1, keepdims=True))
        fits = _exact_fits(
            problem.for_rows(exact), task.stopping, kept, directions[exact] / problem.penalty.weights
        )
        return _published_but(problem, points, exact, [fits])


def _exact_fits(problem: Problem, stopping: Stopping, values: Floats, directions: Floats) -> Solutions:
    """Basis pursuit. On the path's last stretch the residual is lambda*Z d, so Z d is the dual vector.

    This is the gap of `model/dual_vector.py`. A response that it does not prove with room to spare has none.
    """
    design, penalty, loss = problem.design, problem.penalty, squared_loss(problem)
    everything, count = penalty.everything, len(values)
    # With no correlation but the support's to follow, the projection's step is that of least squares on it.
    pulls = np.where(values != 0, observe(problem, everything, values).gradients, -np.inf)
    steps, unused = np.zeros((2, *values.shape))
    compiled.Holder(design.whole_gram, True).project_each(values, pulls, steps, unused)
    values = np.maximum(values + steps, 0.0) if penalty.positive else values + steps
    iterates = observe(problem, everything, values)
    points = without_dual(problem, iterates, np.zeros(count))
    figures, primals = points.figures, points.figures["primal"]

    thetas = design.multiply(everything, directions)
    thetas /= penalty.terms.entry_levels(design.correlate(thetas * design.row_weights)).max(
        axis=1, keepdims=True
    )
    weighted = thetas * design.row_weights
    lengths = np.sqrt(np.vecdot(thetas, weighted))
    gaps = np.maximum(primals - np.vecdot(weighted, loss.responses), 0.0)
    sizes = np.sqrt(loss.energies) + np.linalg.norm(values * iterates.norms, axis=1)
    floors = EPSILON * ((lengths * np.max(iterates.norms / penalty.weights) + 4) * primals + sizes * lengths)
    is_clear = np.maximum(gaps, _ROOM * floors) < np.minimum(stopping.target(primals) / 2, primals)
    rows = np.flatnonzero(is_clear & np.isfinite(figures["gap"]) & ~figures["_is_blurred"])
    for name, column in (("gap", gaps), ("dual", primals - gaps), ("rounding_floor", floors)):
        figures[name][rows] = column[rows]
    figures["dual_scale"][rows], figures["_is_delicate"][rows] = 1.0, False
    solutions = published(problem, points)
    solutions.dual_vectors.update(zip(rows.tolist(), thetas[rows], strict=True))
    return solutions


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
    return published(problem, evaluate_projected(problem, iterates, np.zeros(len(values)), projection))


def _unpenalized(problem: Problem, stopping: Stopping, iterates: Iterates) -> Solutions:
    """For responses whose lambda is 0, so that the dual point must be projected."""
    lambdas, span = np.zeros(len(iterates.values)), _whole_span(problem)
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
    return _published_but(problem, points, rows, [_refined(own, values, steps)])


def _with_care(problem: Problem, points: Evaluation, row: int) -> Solutions:
    own, given = problem.for_row(row), points.rows(row, row + 1)
    used = np.flatnonzero(given.iterates.values[0])
    iterates = observe(own, used, given.iterates.values.take(used, axis=1))
    return published(own, with_care(own, evaluate(own, iterates, given.figures["lambda"].copy()), 0))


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
    return published(problem, points).replaced(rows, others)


def published(problem: Problem, points: Evaluation) -> Solutions:
    points.figures["iterations"] = 1
    return ConvexStep(problem, points, True).solutions()
