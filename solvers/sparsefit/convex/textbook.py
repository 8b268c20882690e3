"""Cyclic coordinate descent and proximal gradient, exactly as they are taught."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.convex.steps import Advance
from sparsefit.convex.working_set import WorkingSet
from sparsefit.design.memory import CHOLESKY_SPAN_SQUARES, budget, square_bytes
from sparsefit.driver import Task
from sparsefit.errors import InputError
from sparsefit.kernels import compiled
from sparsefit.model.curved import CurvedIterates
from sparsefit.model.duality import Evaluation, evaluate
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.threads import serial_blas
from sparsefit.threads.deadline import check_time, within_time

_LANCZOS_STEPS = 100  # about as many as full precision takes


def coordinate_descent(task: Task) -> Advance:
    """One iteration minimizes over each group in turn. For one column, b_j = S(a_j'r_j, lambda) / ||a_j||^2,
    where r_j is the residual with that column's part added back."""
    problem, working = task.problem, WorkingSet(task.problem)
    working.change(problem.penalty.everything)
    quadratic = (
        working.columns.quadratic() if working.columns else compiled.Quadratic.dense(working.gram(), True)
    )
    descent = compiled.Descent(problem.penalty.terms, quadratic, False)

    def advance(evaluation: Evaluation, finished: int, lambdas: Floats, idle: int) -> Evaluation:
        base = evaluation.iterates
        values = working.spread(base.index, base.values[0])
        descent.start(values, base.gradients[0], base.energies[0])
        descent.cycle(lambdas[0])
        descent.write(values, np.empty_like(values))
        return evaluate(problem, observe(problem, working.groups, values[None], working.norms), lambdas[:1])

    return advance


def squared_spectral_norm(problem: Problem) -> float:
    """||Z||_2^2: from the Gram matrix if that is small, else by Lanczos iteration to full precision."""
    design, plan = problem.design, problem.plan
    width = design.shape[1]
    if (width <= 500 or plan.keeps_gram) and budget().fits(square_bytes(width, CHOLESKY_SPAN_SQUARES)):
        return float(within_time(width**3, np.linalg.eigvalsh, design.whole_gram)[-1])
    if not design.norms.any():
        return 0.0
    from scipy.sparse.linalg import LinearOperator, eigsh

    everything, zero, scale = np.arange(width), np.zeros((1, design.shape[0])), design.norms.max() ** 2

    def apply(vector: Floats) -> Floats:
        check_time(_LANCZOS_STEPS * plan.pass_work)
        return design.fresh_products(everything, -vector.reshape(1, -1), zero)[1][0] / scale

    operator = LinearOperator((width, width), apply, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(width)
    with serial_blas():  # SciPy's own may have been loaded just now.
        return float(eigsh(operator, k=1, v0=start, return_eigenvectors=False)[0] * scale)


def proximal_gradient(task: Task) -> Advance:
    """b = prox(b + step * Z'r), with a fixed step of at most 1/(L*||Z||_2^2), where L bounds the loss's
    second derivative. The intercept of a curved loss takes the step 1/(L*n)."""
    problem, design, penalty = task.problem, task.problem.design, task.problem.penalty
    bound = problem.loss.smoothness
    assert bound is not None
    longest = 1 / (bound * squared_spectral_norm(problem) or 1.0)
    step = task.options.step or longest
    if step > longest * (1 + 1e-12):
        raise InputError(f"--step {step} may diverge: it exceeds 1/||A||^2 = {longest!r}. Use that or less.")

    def advance(evaluation: Evaluation, finished: int, lambdas: Floats, idle: int) -> Evaluation:
        base = evaluation.iterates
        gradient, intercept = base.gradients[0], float(base.intercepts[0])
        if isinstance(base, CurvedIterates) and design.layout.centre:
            gradient = design.correlate(base.state.residuals)[0]
            intercept += base.state.residuals.sum() / (bound * design.total_weight)
        moved = step * gradient
        moved[base.index] += base.values[0]
        values = penalty.terms.prox(moved, lambdas[0], step)
        return evaluate(
            problem, observe(problem, penalty.everything, values[None], intercept=intercept), lambdas[:1]
        )

    return advance
