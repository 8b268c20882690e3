"""Least squares on each support of a path, from one moving factor.

With G a support's Gram matrix, and c its correlations with a fit's fresh residual, that fit's loss is above
the least by

    c'inverse(G) c / 2 <= trace(inverse(G)) * ||c||^2 / 2.

So one pass proves many fits, and none needs its factor again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.design.memory import setting_aside
from sparsefit.driver import Stopping
from sparsefit.model.duality import evaluate_projected
from sparsefit.model.iterates import Iterates, Projection
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.records import record
from sparsefit.selection.moving_factor import MovingFactor, factor_bytes
from sparsefit.solutions import Solutions, Status
from sparsefit.threads.deadline import OutOfTime


@record
class _Fit:
    number: int
    rank: int
    values: Floats
    error_scales: Floats


@record
class Proved:
    """Optimal fits, and by the place of each one's support, in the same order, its rank."""

    solutions: Solutions
    ranks: dict[int, int]


def _fits(problem: Problem, zero: Iterates, used: Indices, supports: Sequence[Indices]) -> Iterator[_Fit]:
    factor = MovingFactor(problem.design.single, used, max(map(len, supports)))
    correlations = zero.gradients[0, problem.penalty.columns(used)].reshape(len(used), -1)
    for number, support in enumerate(supports):
        if factor.move_to(support):
            scales = factor.error_scales().repeat(problem.plan.outputs)
            yield _Fit(number, factor.rank, factor.solve(correlations).ravel(), scales)


def _proved(problem: Problem, stopping: Stopping, used: Indices, fits: list[_Fit]) -> Proved:
    """Those fits whose bound is lost in the rounding of their loss, and so is as good as their gap."""
    iterates = observe(problem, used, np.array([fit.values for fit in fits]))
    terms = iterates.gradients[:, iterates.index] * [fit.error_scales for fit in fits]
    # The dual point is orthogonal to its support, and a column outside it is no part of that problem.
    correlations, no_steps = np.zeros_like(iterates.gradients), np.empty((len(fits), 0))
    projection = Projection(used[:0], no_steps, correlations, np.vecdot(terms, terms))
    figures = evaluate_projected(problem, iterates, np.zeros(len(fits)), projection).figures
    figures["status"] = Status.OPTIMAL
    is_proved = stopping.is_met(figures) & (figures["gap"] <= EPSILON * figures["primal"])
    rows = np.flatnonzero(is_proved & ~figures["_is_blurred"] & ~figures["_is_delicate"])
    solutions = problem.solutions(iterates.index, iterates.values[rows], figures[rows])
    return Proved(solutions, {fits[row].number: fits[row].rank for row in rows})


def least_squares_along(
    problem: Problem, stopping: Stopping, zero: Iterates, used: Indices, supports: Sequence[Indices]
) -> list[Proved]:
    """Each feature is a group of the `problem`, `used` are those of all the supports, and `zero` is b = 0.

    A support that is left out needs more care, or more time than there was.
    """
    fits, batches = _fits(problem, zero, used, supports), []
    with suppress(OutOfTime), setting_aside(factor_bytes(len(used))):
        while batch := list(islice(fits, problem.plan.batch_size(len(supports)))):
            batches.append(_proved(problem, stopping, used, batch))
    return batches
