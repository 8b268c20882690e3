"""The weighted, centred columns X = A - 1 m', one block of rows at a time."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.accurate import accurate_fit, added, correlation_terms
from sparsefit.checker.entries import dense_columns
from sparsefit.checker.losses import loss_of
from sparsefit.checker.rounding import is_constant, varies
from sparsefit.checker.statement import Statement
from sparsefit.design.memory import (
    CHECKED_COLUMN_BYTES,
    CHECKED_FOLD_ROW_BYTES,
    SVD_SPAN_SQUARES,
    budget,
    span_bytes,
)
from sparsefit.design.operator import add_each
from sparsefit.threads import limit_threads

BLOCK_CELLS = 1 << 21


def block_height(width: int) -> int:
    """The rows in a temporary table of this width."""
    return max(budget().temporary_lines(width, BLOCK_CELLS), 1 if budget().is_limited else 16)


def vector_bytes(statement: Statement, has_folds: bool) -> int:
    height, width = statement.design.shape
    row = loss_of(statement).row_bytes
    return statement.output_count * (
        (row + CHECKED_FOLD_ROW_BYTES * has_folds) * height + CHECKED_COLUMN_BYTES * width
    )


def require_vectors(statement: Statement, has_folds: bool = False) -> None:
    height, width = statement.design.shape
    budget().require(vector_bytes(statement, has_folds), f"the vectors for {height} rows and {width} columns")


def _split(block: Any, means: Floats) -> tuple[Any, Floats, Any, Floats]:
    """Return (columns centred entry by entry, that table, the other columns' matrix, their means).

    A sparse column that is mostly zeros has a small mean, and loses nothing if that is applied afterwards.
    """
    if isinstance(block, np.ndarray):
        table = block - means if means.any() else block.astype(np.float64, copy=False)
        return slice(None), table, None, means
    full = (np.diff(block.indptr) > block.shape[0] / 2) & (means != 0)
    table = block[:, np.flatnonzero(full)].toarray() - means[full]
    rest = block.multiply(~full).tocsc() if full.any() else block
    return full, table, rest, np.where(full, 0.0, means)


def _times(parts: tuple[Any, ...], coefficients: Floats) -> Floats:
    """Along the last axis, as is `_against`."""
    chosen, table, rest, means = parts
    rows = coefficients.reshape(-1, len(means))
    product: Floats = rows[:, chosen] @ table.T
    if rest is not None:
        product = product + (rest @ rows.T).T - (rows @ means)[:, None]
    return product.reshape(*coefficients.shape[:-1], len(table))


def _against(parts: tuple[Any, ...], vectors: Floats) -> Floats:
    chosen, table, rest, means = parts
    rows = vectors.reshape(-1, len(table))
    if rest is None:
        product: Floats = rows @ table
    else:
        product = rows @ rest - np.outer(rows.sum(axis=1), means)
        product[:, chosen] = rows @ table
    return product.reshape(*vectors.shape[:-1], len(means))


def _moments(means: Floats, block: Any, weights: Floats) -> tuple[Floats, Floats]:
    chosen, table, rest, small = parts = _split(block, means)
    squares = np.zeros(len(means))
    if rest is not None:
        squares = weights @ rest.power(2) - 2 * small * (weights @ rest) + weights.sum() * small**2
    squares[chosen] = weights @ np.square(table)
    return _against(parts, weights), squares


def _residual_products(
    means: Floats, coefficients: Floats, block: Any, responses: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    parts = _split(block, means)
    residuals = responses - _times(parts, coefficients)
    return np.square(residuals) @ weights, _against(parts, residuals * weights)


def _factors(means: Floats, sets: list[Indices], centre: bool, block: Any, weights: Floats) -> list[Floats]:
    factors: list[Any] = []
    for index in sets:
        columns = dense_columns(block, index) - means[index]
        if centre:
            columns = np.column_stack([np.ones(len(weights)), columns])
        factors.append(np.linalg.qr(columns * np.sqrt(weights)[:, None], mode="r"))
    return factors


def stack_factors(left: list[Floats], right: list[Floats]) -> list[Any]:
    return [np.linalg.qr(np.vstack(pair), mode="r") for pair in zip(left, right, strict=True)]


class Columns:
    """`means` are zero unless they are centred, `lengths` are the weighted norms of X's columns, and `scales`
    are the standard deviations under --standardize and otherwise 1.

    `reaches` are the lengths that rounding is in proportion to. They are greater for a column near enough to
    zero that its mean may be subtracted from its products, and not from its entries.
    """

    # The columns' means and standard deviations, if centring or standardizing needed them.
    centres: Floats
    deviations: Floats | None = None

    def __init__(self, statement: Statement) -> None:
        self.design, self.weights, options = statement.design, statement.row_weights, statement.options
        self.total = float(self.weights.sum())
        self.centre = bool(options["intercept"]) or loss_of(statement).ignores_constants
        require_vectors(statement)
        self._measure(statement)
        self.reaches = self._reaches()

    def _measure(self, statement: Statement) -> None:
        width, standardizes = self.design.shape[1], statement.options["standardize"]
        self.means, self.scales = np.zeros(width), np.ones(width)
        sums, squares = self._sum(partial(_moments, self.means), self.weights)
        self.lengths, self.varies = np.sqrt(squares), squares > 0
        if self.centre or standardizes:
            # The second pass is about the first one's means, and corrects their rounding.
            means = sums / self.total
            sums, squares = self._sum(partial(_moments, means), self.weights)
            deviations = np.sqrt(np.maximum(squares - sums**2 / self.total, 0) / self.total)
            self._set_deviations(means + sums / self.total, deviations, standardizes)

    def _set_deviations(self, means: Floats, deviations: Floats, standardizes: bool) -> None:
        self.centres, self.deviations = means, deviations
        self.varies = varies(deviations, means)
        if standardizes:
            self.scales = np.where(self.varies, deviations, 1.0)
        if self.centre:
            constant = is_constant(deviations, means)
            self.means, self.lengths = means, np.where(constant, 0.0, deviations * self.total**0.5)

    def _reaches(self) -> Floats:
        return self.lengths + np.minimum(np.abs(self.means) * self.total**0.5, 8 * self.lengths)

    def _sum(self, function: Any, *vectors: Floats, count: int = 1) -> Any:
        height = block_height(max(self.design.shape[1], count))
        return self.design.reduce(function, add_each, *vectors, height=height)

    def residual_products(self, coefficients: Floats, responses: Floats) -> tuple[Floats, Floats]:
        """sum w*r^2 and X'(w*r), with r = response - X b, for each row b of the coefficients."""
        function = partial(_residual_products, self.means, coefficients)
        count = coefficients[..., 0].size
        energies, correlations = self._sum(function, responses, self.weights, count=count)
        return energies, np.where(self.lengths > 0, correlations, 0.0)

    @property
    def of_features(self) -> Columns:
        """Those of one output."""
        return self

    @property
    def feature_means(self) -> Any:
        """One for each feature, and complex if it is."""
        return self.means

    def mean_fit(self, coefficients: Floats) -> Floats:
        """m'b, for each point and output."""
        fits: Floats = np.vecdot(coefficients, self.means)
        return fits

    def mean_fit_size(self, coefficients: Floats) -> Floats:
        """What its rounding is in proportion to."""
        sizes: Floats = np.vecdot(np.abs(coefficients), np.abs(self.means))
        return sizes

    def times(self, coefficients: Floats) -> Floats:
        """X b."""
        means = self.means
        [strips] = self._sum(lambda block: ([_times(_split(block, means), coefficients)],))
        return np.concatenate(strips, axis=-1)

    def against(self, vector: Floats) -> Floats:
        """X' vector."""
        means = self.means
        [product] = self._sum(lambda block, part: (_against(_split(block, means), part),), vector)
        return np.where(self.lengths > 0, product, 0.0)

    def accurate_fit(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """A b, as an exact head and a small tail."""
        return accurate_fit(self.design, coefficients)

    def accurate_correlations(self, index: Indices, vector: Floats, means: Floats) -> Floats:
        return added(*correlation_terms(self.design, index, vector, means))

    def correlation_terms(self, index: Indices, vector: Floats) -> list[Floats]:
        """Those correlations, as terms that are still to be added."""
        return correlation_terms(self.design, index, vector, self.means[index])

    def require_factors(self, sets: list[Indices]) -> float:
        """Return the bytes that factoring them takes, or refuse."""
        need = sum(span_bytes(len(self.weights), len(index), SVD_SPAN_SQUARES) for index in sets)
        budget().require(need, f"the QR factorization of {sum(map(len, sets))} columns")
        return need

    def factors(self, sets: list[Indices], weights: Floats) -> list[Floats]:
        """For each set of columns, R with R'R their Gram matrix, weighted and centred by `weights`."""
        function, widest = partial(_factors, self.means, sets, self.centre), max(map(len, sets))
        need = self.require_factors(sets)
        height = max(budget().temporary_lines(widest, BLOCK_CELLS), widest)
        with limit_threads(budget().threads_for(need)):
            factors = self.design.narrowed(np.concatenate(sets)).reduce(
                function, stack_factors, weights, height=height
            )
        skipped = int(self.centre)
        return [
            np.vstack([factor, np.zeros(factor.shape[1])])[skipped:, skipped:] * (self.lengths[index] > 0)
            for factor, index in zip(factors, sets, strict=True)
        ]
