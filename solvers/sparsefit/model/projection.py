"""Making the dual point orthogonal to the unpenalized columns, which rescaling alone cannot do."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.memory import CHOLESKY_SPAN_SQUARES, SPAN_SQUARES, SVD_SPAN_SQUARES, budget, span_bytes
from sparsefit.design.span import Span
from sparsefit.errors import InputError
from sparsefit.model.iterates import Iterates, intercept_step
from sparsefit.model.problem import Problem
from sparsefit.records import record
from sparsefit.threads.deadline import OutOfTime, check_time

_MOST_CELLS = 5000 * 5000  # of a triangular factor


class FlatLoss(Exception):
    """The curvature has underflowed along some combination of columns, so no Newton step can hold it."""


# Either leaves only the dual point 0.
NO_PROJECTION = (FlatLoss, OutOfTime)


@record
class Projection:
    """The dual point is r - W Z[:, index] d, where d, a Newton step on those columns, is in `steps`."""

    index: Indices
    steps: Floats
    correlations: Floats  # of the dual point
    energies: Floats  # ||Z d||^2, for the squared loss
    change: Floats | None = None  # Z d, for the logistic loss
    span: Span | None = None  # of the columns that were held
    # The groups whose correlations are clear of rounding, if long ones were anchored.
    anchored: Mask | None = None


def _is_small_enough(problem: Problem, count: int) -> bool:
    return min(problem.design.shape[0], count) * count <= _MOST_CELLS


def _factoring_bytes(problem: Problem, count: int, squares: float) -> float:
    """Beyond the span itself, which is set aside."""
    return span_bytes(problem.design.shape[0], count, squares - SPAN_SQUARES)


def can_factor(problem: Problem, count: int) -> bool:
    need = _factoring_bytes(problem, count, CHOLESKY_SPAN_SQUARES)
    return _is_small_enough(problem, count) and budget().fits(need)


def require_factor(problem: Problem, count: int) -> None:
    if not _is_small_enough(problem, count):
        raise InputError(
            f"{count} unpenalized columns on {problem.design.shape[0]} rows are too many to certify; the "
            "limit is about 5000. Give them a positive lambda or weight, or add a small --ridge."
        )
    budget().require(
        _factoring_bytes(problem, count, CHOLESKY_SPAN_SQUARES),
        f"the factors of {count} unpenalized columns",
        "add a small --ridge",
        most=span_bytes(problem.design.shape[0], count, SVD_SPAN_SQUARES),
    )


def span_at(problem: Problem, iterates: Iterates, index: Indices) -> Span:
    """The columns' span under the loss's curvature."""
    check_time()
    if iterates.logistic is None:
        return problem.design.span(index)
    span = problem.design.span(index, iterates.logistic.curvature)
    if span.rank < len(index) and span.rank < problem.design.span(index).rank:
        raise FlatLoss
    return span


def after_steps(problem: Problem, iterates: Iterates, index: Indices, steps: Floats) -> Projection:
    design, state = problem.design, iterates.logistic
    if state is None:
        energies, removed = design.residual_products(index, steps, np.zeros((1, design.shape[0])))
        return Projection(index, steps, iterates.gradients + removed, energies)
    change = design.multiply(index, steps)[0]
    dual = state.residual - state.curvature * (change + intercept_step(problem, state, change))
    return Projection(index, steps, design.correlate(dual[None]), np.zeros(1), change)


def _project(problem: Problem, iterates: Iterates, index: Indices, held: Mask, span: Span) -> Projection:
    steps = np.zeros((len(iterates.values), len(index)))
    steps[:, held] = span.solve(iterates.gradients[:, index[held]])
    projection = after_steps(problem, iterates, index, steps)
    projection.correlations[:, index[held]] = 0.0
    return replace(projection, span=span)


def project(problem: Problem, iterates: Iterates, lam: float) -> Projection | None:
    """None if there is nothing to project.

    Under b >= 0 the constraint is Z_j'theta <= 0, so only the columns that need it are held to zero.
    """
    free = problem.penalty.free(lam)
    if not len(free) or not iterates.gradients.any():
        return None
    index = problem.penalty.columns(free)
    require_factor(problem, len(index))
    span = span_at(problem, iterates, index)
    if not problem.penalty.positive:
        return _project(problem, iterates, index, np.ones(len(index), bool), span)
    assert len(iterates.values) == 1
    held = np.isin(index, iterates.index[iterates.values[0] > 0])
    while True:
        projection = _project(problem, iterates, index, held, Span.of_factor(span.factor[:, held]))
        rising = projection.correlations[0, index] > 0
        if not rising.any():
            return projection
        held |= rising
