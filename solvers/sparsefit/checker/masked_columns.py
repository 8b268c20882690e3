"""The columns as each of several signals sees them, under its own row weights. It serves the pursuits' tests.

`weights` has a column for each signal. `total` has a value for each, and every table a row.
"""

from __future__ import annotations

import math

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.columns import BLOCK_CELLS, Columns
from sparsefit.checker.entries import dense_columns
from sparsefit.checker.rounding import is_constant, varies
from sparsefit.checker.statement import Statement
from sparsefit.design.memory import budget

_TABLES = 16  # that the tests hold at once, with a row for each signal


def signals_at_once(statement: Statement) -> int:
    """One, unless the matrix can be held dense. Centring takes a copy of it for each signal."""
    shape, cells = statement.design.shape, budget().table_cells(BLOCK_CELLS)
    if statement.is_complex or not statement.design.has_entries or 4 * math.prod(shape) > cells:
        return 1
    each = 2 * math.prod(shape) if statement.options["intercept"] else _TABLES * max(shape)
    return max(cells // each, 1)


class MaskedColumns(Columns):
    """A pursuit's figures are those of unit atoms, so `scales` play no part."""

    def __init__(self, statement: Statement) -> None:
        self.design, self.weights = statement.design, statement.row_weights
        self.centre = bool(statement.options["intercept"])
        weights = self._rows = np.ascontiguousarray(self.weights.T)
        self.total = weights.sum(axis=1)
        [strips] = self._sum(lambda block: ([dense_columns(block, slice(None))],))
        matrix = self._matrix = np.concatenate(strips, dtype=np.float64)
        shape, totals = (len(weights), matrix.shape[1]), self.total[:, None]
        self.means, self.scales = np.zeros(shape), np.ones(shape[1])
        if self.centre:
            # The second pass is about the first one's means, and corrects their rounding.
            self.means = weights @ matrix / totals
            self._matrix = matrix - self.means[:, None]
            shifts = self._against(weights) / totals
            self._matrix -= shifts[:, None]
            self.means += shifts
        squares = np.square(self._matrix)
        lengths = np.sqrt((weights[:, None] @ squares)[:, 0] if self.centre else weights @ squares)
        constants = np.abs(self.means) * totals**0.5
        self.lengths = np.where(is_constant(lengths, constants), 0.0, lengths)
        self.varies = varies(lengths, constants)
        self.reaches = self.lengths + np.minimum(constants, 8 * self.lengths)

    def _against(self, vectors: Floats) -> Floats:
        return (vectors[:, None] @ self._matrix)[:, 0] if self.centre else vectors @ self._matrix

    def residual_products(self, coefficients: Floats, responses: Floats) -> tuple[Floats, Floats]:
        matrix = self._matrix
        fits = (matrix @ coefficients[..., None])[..., 0] if self.centre else coefficients @ matrix.T
        residuals = responses - fits
        weighted = residuals * self._rows
        return np.vecdot(residuals, weighted), np.where(self.lengths > 0, self._against(weighted), 0.0)
