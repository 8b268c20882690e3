"""Making the dual point orthogonal to the unpenalized columns, which rescaling alone cannot do."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from sparsefit.arrays import Indices, Mask
from sparsefit.design.memory import CHOLESKY_SPAN_SQUARES, SPAN_SQUARES, SVD_SPAN_SQUARES, budget, span_bytes
from sparsefit.design.span import Span
from sparsefit.errors import InputError
from sparsefit.losses.curvature import Curvature
from sparsefit.model.curved import curved_loss
from sparsefit.model.iterates import Iterates, Projection
from sparsefit.model.problem import Problem
from sparsefit.threads.deadline import OutOfTime, check_time

_MOST_CELLS = 5000 * 5000  # of a triangular factor
# In hostile problems, the held columns that the checker could not prove magnified rounding by over 1e7.
_DOUBTFUL_MAGNIFICATION = 1e4
# A step of 1 in a row's fit can take the dual point to the edge of its domain, which rounding may then cross.
_DOUBTFUL_STEP = 0.5


class FlatLoss(Exception):
    """The curvature is lost along some combination of columns, so no Newton step can hold it."""


# Either leaves only the dual point 0.
NO_PROJECTION = (FlatLoss, OutOfTime)


def _is_small_enough(problem: Problem, count: int) -> bool:
    return min(problem.design.shape[0], count) * count <= _MOST_CELLS


def _factoring_bytes(problem: Problem, count: int, squares: float) -> float:
    """Beyond the span itself, which is set aside."""
    return span_bytes(problem.design.shape[0], count, squares - SPAN_SQUARES)


def can_factor(problem: Problem, count: int) -> bool:
    need = _factoring_bytes(problem, count, CHOLESKY_SPAN_SQUARES)
    return _is_small_enough(problem, count) and problem.design.raw.can_form(count) and budget().fits(need)


def _is_underdetermined(problem: Problem, count: int) -> bool:
    height, width = problem.design.shape
    return problem.loss.is_quadratic and height < count == width


def require_factor(problem: Problem, count: int) -> None:
    if not _is_small_enough(problem, count):
        raise InputError(
            f"{count} unpenalized columns on {problem.design.shape[0]} rows are too many to certify; the "
            "limit is about 5000. Give them a positive weight, and a positive lambda or a small --ridge."
            + " For the exact fit of least norm, give --energy 0."
            * _is_underdetermined(problem, count)
        )
    budget().require(
        _factoring_bytes(problem, count, CHOLESKY_SPAN_SQUARES),
        f"the factors of {count} unpenalized columns",
        "give them a positive weight and a small --ridge",
        most=span_bytes(problem.design.shape[0], count, SVD_SPAN_SQUARES),
    )


def require_curvature(problem: Problem, index: Indices, span: Span) -> None:
    """Raise if some step in the span of these columns curves by less than the loss's `least_curvature`."""
    root = 0.0 if problem.loss.is_quadratic else curved_loss(problem).least_curvature ** 0.5
    # This bounds the steps' length under the row weights, and spares most fits the second factorization.
    if not root or root * problem.design.norms[index] @ np.linalg.norm(span.basis, axis=1) <= 1:
        return
    if root * np.linalg.norm(problem.design.span(index, None).factor @ span.basis) > 1:
        raise FlatLoss


def magnifies_rounding(problem: Problem, iterates: Iterates, index: Indices, span: Span) -> bool:
    """Whether holding these columns does so too much to trust: by their condition, or by flat rows."""
    lengths = np.sqrt(np.max(iterates.errors(problem, None).stiffness)) * problem.design.norms[index]
    worst = np.maximum(span.magnification, np.linalg.norm(lengths[:, None] * span.basis))
    return not worst <= _DOUBTFUL_MAGNIFICATION


def takes_long_step(projection: Projection) -> bool:
    """For a curved loss."""
    return not np.abs(projection.change).max() <= _DOUBTFUL_STEP


def _span_under(problem: Problem, index: Indices, curvature: Curvature | None) -> Span:
    check_time()
    span = problem.design.span(index, curvature)
    is_short = curvature is not None and span.rank < len(index)
    if is_short and span.rank < problem.design.span(index, curved_loss(problem).even_curvature).rank:
        raise FlatLoss
    return span


def span_at(problem: Problem, iterates: Iterates, index: Indices) -> Span:
    """The columns' span under the loss's curvature at the first point."""
    return _span_under(problem, index, iterates.curvatures[0])


def _project(
    problem: Problem, iterates: Iterates, index: Indices, held: Mask, spans: Iterable[Span]
) -> Projection:
    """There is one span for all the points, or one for each."""
    steps, gradients = np.zeros((len(iterates.values), len(index))), iterates.gradients[:, index[held]]
    is_doubtful = False
    for row, span in enumerate(spans):
        require_curvature(problem, index[held], span)
        if not problem.loss.is_quadratic:
            is_doubtful |= magnifies_rounding(problem, iterates, index[held], span)
        steps[row:, held] = span.solve(gradients[row:])
    projection = iterates.after_steps(problem, index, steps)
    projection.correlations[:, index[held]] = 0.0
    is_doubtful |= not problem.loss.is_quadratic and takes_long_step(projection)
    return replace(projection, span=span, is_doubtful=is_doubtful)


def newton_step(problem: Problem, iterates: Iterates, index: Indices) -> Projection:
    """The projection on just these columns, for one point."""
    return _project(problem, iterates, index, np.ones(len(index), bool), [span_at(problem, iterates, index)])


def project(problem: Problem, iterates: Iterates, lam: float) -> Projection | None:
    """None if there is nothing to project.

    Under b >= 0 the constraint is Z_j'theta <= 0, so only the columns that need it are held to zero.
    """
    free = problem.penalty.free(lam)
    if not len(free) or not iterates.gradients.any():
        return None
    index = problem.penalty.columns(free)
    require_factor(problem, len(index))
    if not problem.penalty.positive:
        spans = (_span_under(problem, index, curvature) for curvature in iterates.curvatures)
        return _project(problem, iterates, index, np.ones(len(index), bool), spans)
    assert len(iterates.values) == 1
    span = span_at(problem, iterates, index)
    held = np.isin(index, iterates.index[iterates.values[0] > 0])
    while True:
        projection = _project(problem, iterates, index, held, [Span.of_factor(span.factor[:, held])])
        rising = projection.correlations[0, index] > 0
        if not rising.any():
            return projection
        held |= rising
