"""Least squares on each support of a path, from one factor that gains and loses columns.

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

from sparsefit.arrays import EPSILON, Floats, Indices, Mask
from sparsefit.design.memory import budget, setting_aside, square_bytes
from sparsefit.design.span import GRAM_CONDITION, Span
from sparsefit.driver import Stopping
from sparsefit.model.dependence import column_lengths
from sparsefit.model.duality import evaluate_projected
from sparsefit.model.iterates import Iterates, Projection
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.records import record
from sparsefit.solutions import Solutions, Status
from sparsefit.threads.deadline import OutOfTime, check_time

_SQUARES = 5  # the Gram matrix, the two halves of the factor's table, and a temporary of that size


class _MovingFactor:
    """Cholesky's elimination of [G I C], on the `members` among some unit columns.

    A row of the table is then v'[G I C]. The vectors v are zero outside the members, and orthonormal under G.
    """

    def __init__(self, gram: Floats, correlations: Floats, most: int) -> None:
        self._gram, self._correlations, self._width = gram, correlations, len(gram)
        self._buffer = np.empty((most, 2 * self._width + correlations.shape[1]))
        self._table = self._buffer[:0]
        self.members: Mask = np.zeros(self._width, bool)
        self.trace = 0.0  # of the inverse of the members' Gram matrix

    @property
    def _vectors(self) -> Floats:
        return self._table[:, self._width : 2 * self._width]

    def _remove(self, leaving: Indices) -> None:
        """A block reflection gathers those columns' entries into the last vectors, which are dropped."""
        count = len(leaving)
        axes = np.linalg.qr(self._vectors[:, leaving])[0]
        left, _, right = np.linalg.svd(axes[-count:])
        axes = axes @ right.T @ left.T  # Its last rows are now symmetric, with no negative eigenvalue.
        shifts = np.linalg.inv(np.eye(count) + axes[-count:]) @ (axes.T @ self._table + self._table[-count:])
        self._table = self._table[:-count]
        self._table -= axes[:-count] @ shifts
        self._vectors[:, leaving] = 0.0
        self.members[leaving] = False
        self.trace = float(np.vecdot(self._vectors, self._vectors).sum())

    def _add(self, entering: Indices) -> None:
        """Unless the members would then be so nearly dependent that a Gram matrix cannot serve."""
        width, size, count = self._width, len(self._table), len(entering)
        rows = np.hstack([self._gram[entering], np.zeros((count, width)), self._correlations[entering]])
        rows[np.arange(count), width + entering] = 1.0
        rows -= self._table[:, entering].T @ self._table
        span = Span.of_gram(rows[:, entering])
        if span is None:
            return
        rows = span.basis.T @ rows
        trace = self.trace + float(np.square(rows[:, width : 2 * width]).sum())
        if trace <= GRAM_CONDITION**2:
            self._buffer[size : size + count] = rows
            self._table, self.trace = self._buffer[: size + count], trace
            self.members[entering] = True

    def solve_on(self, support: Mask) -> Floats | None:
        """The coefficients, as columns x outputs. None if the support is nearly dependent."""
        leaving, entering = np.flatnonzero(self.members & ~support), np.flatnonzero(support & ~self.members)
        if len(leaving):
            self._remove(leaving)
        if len(entering):
            self._add(entering)
        return self._vectors.T @ self._table[:, 2 * self._width :] if self.members[entering].all() else None


@record
class _Fit:
    number: int
    values: Floats
    # Times each correlation, these are the terms whose squares add up to trace(inverse(G)) * ||c||^2.
    scales: Floats


def _fits(problem: Problem, zero: Iterates, used: Indices, supports: Sequence[Indices]) -> Iterator[_Fit]:
    gram = (problem.single or problem).design.gram(used)
    lengths = column_lengths(gram)[:, None]
    gram /= lengths
    gram /= lengths.T
    correlations = zero.gradients[0, problem.penalty.columns(used)].reshape(len(used), -1) / lengths
    factor = _MovingFactor(gram, correlations, max(map(len, supports)))
    for number, support in enumerate(supports):
        check_time()
        is_member = np.zeros(len(used), bool)
        is_member[np.searchsorted(used, support)] = True
        values = factor.solve_on(is_member)
        if values is not None:
            scales = factor.trace**0.5 * is_member[:, None] / lengths
            yield _Fit(number, (values / lengths).ravel(), scales.repeat(values.shape[1]))


def _proved(
    problem: Problem, stopping: Stopping, used: Indices, fits: list[_Fit]
) -> tuple[list[int], Solutions]:
    """Those fits whose bound is lost in the rounding of their loss, and so is as good as their gap."""
    iterates = observe(problem, used, np.array([fit.values for fit in fits]))
    terms = iterates.gradients[:, iterates.index] * [fit.scales for fit in fits]
    # The dual point is orthogonal to its support, and a column outside it is no part of that problem.
    correlations, no_steps = np.zeros_like(iterates.gradients), np.empty((len(fits), 0))
    projection = Projection(used[:0], no_steps, correlations, np.vecdot(terms, terms))
    figures = evaluate_projected(problem, iterates, np.zeros(len(fits)), projection).figures
    figures["status"] = Status.OPTIMAL
    is_proved = stopping.is_met(figures) & (figures["gap"] <= EPSILON * figures["primal"])
    rows = np.flatnonzero(is_proved & ~figures["_is_blurred"] & ~figures["_is_delicate"])
    solutions = problem.solutions(iterates.index, iterates.values[rows], figures[rows])
    return [fits[row].number for row in rows], solutions


def suits_moving_factor(problem: Problem, count: int) -> bool:
    """For supports that together have this many features."""
    is_real = problem.design.raw.parts_per_entry == 1
    is_linear = problem.loss.is_quadratic and not problem.penalty.positive
    has_room = problem.plan.is_gram_modest(count) and budget().fits(square_bytes(count, 2 * _SQUARES))
    return is_real and is_linear and has_room


def least_squares_along(
    problem: Problem, stopping: Stopping, zero: Iterates, used: Indices, supports: Sequence[Indices]
) -> list[tuple[list[int], Solutions]]:
    """Optimal fits on independent columns, in batches, each with the places of its supports.

    Each feature is a group of the `problem`, `used` are those of all the supports, and `zero` is the point 0.
    A support that is left out needs more care, or more time than there was.
    """
    fits, batches = _fits(problem, zero, used, supports), []
    with suppress(OutOfTime), setting_aside(square_bytes(len(used), _SQUARES)):
        while batch := list(islice(fits, problem.plan.batch_size(len(supports)))):
            batches.append(_proved(problem, stopping, used, batch))
    return batches
