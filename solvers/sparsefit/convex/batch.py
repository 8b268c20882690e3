"""A chunk of responses at once, from the whole Gram matrix. Each is then certified from its real residual."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.convex.batch_gaps import certified, whole_span
from sparsefit.convex.batch_paths import BoundedBatch
from sparsefit.convex.inner import WORK_SLICE
from sparsefit.design.span import Span
from sparsefit.driver import Batch, Stopping, Task
from sparsefit.kernels import compiled
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.options import Options
from sparsefit.solutions import Solutions


def is_plain_lasso(problem: Problem, options: Options, stopping: Stopping) -> bool:
    """Whether it is the lasso, every column has a weight, and the algorithm is left to us."""
    penalty = problem.penalty
    is_plain = penalty.singles and not penalty.smooth and not len(penalty.unweighted)
    return is_plain and options.algorithm == "auto" and stopping.iterations > 0


def convex_batch(problem: Problem, options: Options, stopping: Stopping) -> Batch | None:
    if not is_plain_lasso(problem, options, stopping):
        return None
    return _penalized if problem.form.has_given_lambda else BoundedBatch(problem)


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
    if is_least_squares and penalty.positive and (span := whole_span(problem)) is not None:
        values = _non_negative(task, span)
    else:
        values = _solve_each(task, problem.design.whole_gram, start.gradients, starts)
    return certified(task, observe(problem, penalty.everything, values), lambdas)
