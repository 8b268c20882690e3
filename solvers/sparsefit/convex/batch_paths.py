"""A chunk of responses under a bound on the norm or the energy, by following each one's path."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, aligned_table
from sparsefit.convex.batch_gaps import certified, published, published_but, stepped
from sparsefit.convex.inner import WORK_SLICE
from sparsefit.driver import Stopping, Task
from sparsefit.forms import EnergyBound, NormBound
from sparsefit.kernels import compiled
from sparsefit.model.duality import (
    evaluate_projected,
    lambda_max,
    without_dual,
)
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.model.quadratic import squared_loss
from sparsefit.solutions import Solutions

_AIM = 64 * EPSILON
_NO_ROWS = np.empty((0, 1))
_VANISHING = 1e-11  # of the largest term of a fit. If a true one is lost, its response is solved alone.
_ROOM = 64  # The checker's bound on rounding is up to this many times our estimate.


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


class BoundedBatch:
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
            return certified(task, iterates, np.where(ends > 0, lambdas, 0.0))
        points = evaluate_projected(problem, iterates, lambdas, None)
        if not len(exact):
            return published(problem, points)
        # A coefficient that vanishes with lambda is left with the rounding of the others.
        sizes = np.abs(values[exact]) * iterates.norms
        kept = values[exact] * (sizes > _VANISHING * sizes.max(axis=1, keepdims=True))
        fits = _exact_fits(
            problem.for_rows(exact), task.stopping, kept, directions[exact] / problem.penalty.weights
        )
        return published_but(problem, points, exact, [fits])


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
    values = stepped(problem, values, steps)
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
