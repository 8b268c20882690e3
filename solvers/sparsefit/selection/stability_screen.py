"""One pass over the matrix that checks many halves' fits against every column.

A half is fitted on a few columns. Its duality gap holds for all the columns if its dual point is feasible for
the others: if none of them would enter at its lambda. The levels found here are upper bounds on the lambdas
at which they would, with all rounding allowed for.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, Mask
from sparsefit.design.in_memory import in_memory, is_sparse
from sparsefit.design.memory import budget
from sparsefit.design.moments import Moments
from sparsefit.design.operator import add_each
from sparsefit.losses.base import CurvedLoss
from sparsefit.losses.squared import SquaredLoss
from sparsefit.model.curved import CurvedIterates
from sparsefit.model.data import Data
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import Problem
from sparsefit.model.projection import project
from sparsefit.model.quadratic import squared_loss
from sparsefit.selection.stability_search import by_unit

# A block's squares should stay in the cache, but adding up the blocks must cost little beside their products.
_BLOCK_CELLS = 1 << 18
_LEAST_BLOCK_ROWS = 256
_FAR_OFF_CENTRE = 8  # standard deviations, past which a column's mean is taken off entry by entry


def dual_residual(problem: Problem, iterates: Iterates, lam: float) -> Floats:
    """The dual point that `evaluate` takes, before it is scaled down: a row for each output."""
    design, projection = problem.design, project(problem, iterates, lam)
    if isinstance(iterates, CurvedIterates):
        residual = iterates.state.moved_residuals(
            iterates.shifts if projection is None else projection.change
        )
    else:
        residual = squared_loss(problem).responses.reshape(1, -1)
        if len(iterates.index):
            residual = residual - design.multiply(iterates.index, iterates.values)
        if projection is not None:
            residual = residual - design.multiply(projection.index, projection.steps)
        residual = residual if design.weights is None else residual * design.weights
    return residual.reshape(problem.plan.outputs, -1)


def first_residual(data: Data) -> Floats:
    """That of the best constant, which ranks the columns of a half that has no unpenalized ones."""
    loss = data.loss()
    if isinstance(loss, SquaredLoss):
        return loss.responses.reshape(data.outputs or 1, -1) * loss.targets.row_weights
    assert isinstance(loss, CurvedLoss)
    constants = np.zeros(data.outputs or 1) + (loss.best_constant() if data.options.fits_intercept else 0.0)
    return loss.at(constants.repeat(len(data.response))[None]).residuals.reshape(len(constants), -1)


def _sums_and_squares(block: Any, masks: Mask, weights: Floats) -> tuple[Floats, Floats]:
    table = masks * weights
    squares = block.astype(np.float64).power(2) if is_sparse(block) else np.square(block, dtype=np.float64)
    return in_memory(block).correlate(table), in_memory(squares).correlate(table)


class Screen:
    """For the halves that have these `rows`. `whole` and `moments` are those of all the rows."""

    def __init__(self, data: Data, whole: Problem, moments: Moments, rows: Sequence[Indices]) -> None:
        self._whole, self._rows, self._matrix = whole, rows, data.raw
        height, width = data.raw.shape
        layout = whole.design.layout
        self._is_centred = layout.centre
        self._source = whole.design.source(np.arange(whole.design.shape[1]))
        # A sum of n products errs by n*eps/2 times the sum of their sizes. The rest is for what follows it.
        self._rounding = (height + 16) * EPSILON
        self._weights = data.targets().row_weights
        self._totals = np.array([self._weights[own].sum() for own in rows])
        shift = np.zeros(width)
        if layout.centre:
            is_far = np.abs(moments.means) > _FAR_OFF_CENTRE * np.sqrt(moments.squares / moments.weight)
            if is_far.any():
                shift[is_far] = moments.means[is_far]
                self._matrix = data.raw.shifted(shift)
        self._scales: Floats | None = None
        if layout.standardize:
            self._scales, self._lengths = self._greatest_scales(shift)
        else:
            # A half's column is no longer than the whole one.
            lengths = np.sqrt(moments.squares + moments.weight * (moments.means - shift) ** 2)
            self._lengths = np.broadcast_to(2 * lengths, (len(rows), width))

    def _greatest_scales(self, shift: Floats) -> tuple[Floats, Floats]:
        """Bounds on 1 over each half's standard deviations, and its columns' lengths.

        The scale is infinite if the column may be constant in that half, and 0 if it is all zeros there.
        """
        height, width = self._matrix.shape
        masks = np.zeros((len(self._rows), height), bool)
        for rows, mask in zip(self._rows, masks, strict=True):
            mask[rows] = True
        step = budget().temporary_lines(width, max(_BLOCK_CELLS, _LEAST_BLOCK_ROWS * width))
        sums, squares = self._matrix.reduce(_sums_and_squares, add_each, masks, self._weights, height=step)
        totals = self._totals[:, None]
        variances = np.square(np.divide(sums, totals, out=sums), out=sums)
        np.subtract(squares * ((1 - 2 * self._rounding) / totals), variances, out=variances)
        # A column that varies by less than this is not scaled.
        variances -= (32 * EPSILON * shift) ** 2
        scales = 1 / np.sqrt(np.maximum(variances, 0.0, out=variances), out=variances)
        scales[squares == 0] = 0.0
        return scales, np.sqrt(squares, out=squares)

    def correlate(self, halves: Sequence[int], residuals: Sequence[Floats]) -> Floats:
        """For each of these halves, the products of its residuals with every column."""
        table = np.zeros((len(halves), len(residuals[0]), self._matrix.shape[0]))
        for half, residual, spread in zip(halves, residuals, table, strict=True):
            for line, own in zip(spread, residual, strict=True):
                line[self._rows[half]] = own
        return self._matrix.correlate(table.reshape(-1, table.shape[2])).reshape(*table.shape[:2], -1)

    def levels(self, half: int, residual: Floats, products: Floats) -> Floats:
        """For each feature or group, a lambda at and above which that dual point is feasible for it."""
        weighted = residual / self._weights[self._rows[half]]
        errors = self._rounding * np.sqrt(np.vecdot(residual, weighted))
        if self._is_centred:
            # A column's mean is at most its length over the root of the weight. The sum is nearly zero.
            errors = 2 * errors + np.abs(residual.sum(axis=1)) / np.sqrt(self._totals[half])
        bounds = errors[:, None] * self._lengths[half]
        bounds += products if self._whole.penalty.positive else np.abs(products)
        if self._scales is not None:
            bounds = np.fmax(bounds * self._scales[half], 0.0)
        levels = self._whole.penalty.terms.entry_levels(bounds.reshape(1, -1).take(self._source, axis=1))
        return by_unit(self._whole, np.where(np.isnan(levels[0]), np.inf, levels[0]))
