"""A chunk of responses at once, from the whole Gram matrix. Each is then certified from its real residual."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, aligned_table
from sparsefit.convex.inner import WORK_SLICE
from sparsefit.convex.steps import ConvexStep
from sparsefit.design.span import Span
from sparsefit.driver import Batch, Stopping, Task
from sparsefit.forms import EnergyBound, NormBound
from sparsefit.kernels import compiled
from sparsefit.model.duality import Evaluation, evaluate, evaluate_projected, lambda_max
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


def _penalized(task: Task) -> Solutions:
    problem, start, lambdas = task.problem, task.start, task.lambdas
    penalty, gram, is_warm = problem.penalty, problem.design.whole_gram, bool(len(start.index))
    values, gradients = start.values if is_warm else np.empty(start.gradients.shape), start.gradients
    is_least_squares = not (is_warm or lambdas.any() or penalty.has_ridge or penalty.l1s is not None)
    if is_least_squares and penalty.positive and (span := _whole_span(problem)) is not None:
        # The positive part of the fit with no constraint has nearly the right support.
        values, is_warm = np.maximum(span.solve(gradients), 0.0), True
        gradients = gradients - values @ gram
    active = compiled.ActiveSet()
    active.attach(gram, penalty.terms, penalty.everything)
    active.solve_each(lambdas, gradients, np.sqrt(start.energies), values, WORK_SLICE / len(lambdas), is_warm)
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
    excess = np.where(iterates.values > 0, gradients, np.maximum(gradients, 0.0))
    coordinates = excess @ span.basis
    changes = np.vecdot(coordinates, coordinates)
    return Projection(iterates.index, coordinates @ span.basis.T, gradients - excess, changes, span)


def _held_apart(problem: Problem, iterates: Iterates) -> Projection:
    """Each response is projected on its own columns."""
    steps, correlations = np.zeros((2, *iterates.values.shape))
    holder = compiled.Holder(problem.design.whole_gram, problem.penalty.positive)
    changes = holder.project_each(iterates.values, iterates.gradients, steps, correlations)
    return Projection(iterates.index, steps, correlations, changes)


def _refined(problem: Problem, values: Floats) -> Solutions:
    """A Gram matrix leaves an error that can hide an exact fit. The steps of a projection undo it."""
    penalty = problem.penalty
    refined = values + _held_apart(problem, observe(problem, penalty.everything, values)).steps
    refined = np.maximum(refined, 0.0) if penalty.positive else refined
    if isinstance(problem.form, NormBound):
        refined = np.where(
            (np.abs(refined) @ penalty.weights <= problem.form.bound)[:, None], refined, values
        )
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
    return _published_but(problem, points, np.flatnonzero(~stopping.is_met(points.figures)), _refined)


def _certified(task: Task, iterates: Iterates, lambdas: Floats) -> Solutions:
    problem, rows = task.problem, np.flatnonzero(lambdas == 0)
    if not len(rows) or not len(problem.penalty.free(0.0)):
        return _published(problem, evaluate(problem, iterates, lambdas))
    if len(rows) == len(lambdas):
        return _unpenalized(problem, task.stopping, iterates)

    def apart(own: Problem, values: Floats) -> Solutions:
        return _unpenalized(own, task.stopping, observe(own, own.penalty.everything, values))

    return _published_but(problem, evaluate_projected(problem, iterates, lambdas, None), rows, apart)


def _published_but(
    problem: Problem, points: Evaluation, rows: Indices, certify: Callable[[Problem, Floats], Solutions]
) -> Solutions:
    """Those rows are left to `certify`, which gets their problem and their coefficients."""
    points.figures["_is_blurred"][rows] = False
    others = [certify(problem.for_rows(rows), points.iterates.values[rows])] if len(rows) else []
    return _published(problem, points).replaced(rows, others)


def _published(problem: Problem, points: Evaluation) -> Solutions:
    points.figures["iterations"] = 1
    return ConvexStep(problem, points, True).solutions()
