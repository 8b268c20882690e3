"""One fold of a cross-validation: the problem on its training rows, and the error on the others."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.checker.columns import block_height, require_vectors
from sparsefit.checker.complex_columns import on_parts
from sparsefit.checker.fits import Fits
from sparsefit.checker.losses import loss_of
from sparsefit.checker.losses.base import over_outputs
from sparsefit.checker.referee import Referee
from sparsefit.checker.statement import Statement
from sparsefit.design.operator import Operator, add_each
from sparsefit.records import cached_property, record

# The rows and columns of the entries that stand for missing numbers.
Filled = tuple[Indices, Indices] | None


@record
class FoldProof:
    """For each level: whether the fit is the right one, and whether it meets the recorded target too."""

    is_right: Any
    meets_target: Any


def _inner(table: Floats, strip: Floats) -> Floats:
    return table @ strip.T


def strip_fit(table: Floats, strip: Any, product: Callable[..., Any] = _inner) -> Floats:
    """The fit on a strip's rows, of coefficients that are `by_feature`."""
    fitted: Floats
    if np.iscomplexobj(strip):
        fitted = product(on_parts(table), np.ascontiguousarray(strip).view(np.float64))
    else:
        fitted = product(table, strip)
    return fitted


def over_rows(
    design: Operator, index: Indices, function: Callable[..., Any], merge: Any, *vectors: Any, count: int = 1
) -> Any:
    """Merge `function(strip, *slices)` over dense strips of A[:, index]. It makes `count` numbers a row."""
    if design.is_complex:

        def joined(strip: Floats, *parts: Any) -> Any:
            return function(strip[:, ::2] + 1j * strip[:, 1::2], *parts)

        return over_rows(
            design.parts, np.add.outer(2 * index, [0, 1]).ravel(), joined, merge, *vectors, count=count
        )
    height = block_height(max(len(index), count))

    def in_strips(block: Any, *parts: Any) -> Any:
        if isinstance(block, np.ndarray):
            return function(block[:, index].astype(np.float64, copy=False), *parts)
        rows = block[:, index].tocsr()
        strips = (slice(top, top + height) for top in range(0, rows.shape[0], height))
        results = (function(rows[strip].toarray(), *(part[..., strip] for part in parts)) for strip in strips)
        return reduce(merge, results)

    return design.narrowed(index).reduce(in_strips, merge, *vectors, height=height)


def _refilled(design: Operator, training: Floats, filled: tuple[Indices, Indices]) -> Operator:
    """Put in each filled entry the mean of its column's observed training rows, or 0 if there is none."""
    rows, columns = filled
    index, places = np.unique(columns, return_inverse=True)

    def sums(strip: Floats, numbers: Indices, weights: Floats) -> tuple[Floats, Floats, Floats]:
        inside = np.flatnonzero((rows >= numbers[0]) & (rows <= numbers[-1]))
        entries = rows[inside] - numbers[0], places[inside]
        observed = np.ones(strip.shape)
        observed[entries] = 0.0
        fills = np.zeros(len(rows))
        fills[inside] = strip[entries]
        return weights @ (strip * observed), weights @ observed, fills

    totals, weights, fills = over_rows(design, index, sums, add_each, np.arange(len(training)), training)
    means = np.where(weights > 0, totals / weights, 0.0)
    return design.patched(rows, columns, means[places] - fills)


class Fold:
    """`statement` is the training problem, in which the held-out rows have no weight. Its lambda, ridge and
    l1 are the whole problem's times `share`. With no row held out it is the whole problem.

    `held_out` and `trained` count the times that each row is so. By default every other row is trained on.
    """

    def __init__(self, whole: Statement, held_out: Any, filled: Filled, trained: Any = None) -> None:
        require_vectors(whole, has_folds=True)
        training = whole.row_weights * (held_out == 0 if trained is None else trained)
        self.held_out = whole.row_weights * held_out
        self.share = float(training.sum() / whole.row_weights.sum())
        self.response = whole.fit_response
        design = whole.design if filled is None else _refilled(whole.design, training, filled)
        scaled = {name: self.share * whole.options[name] for name in ("ridge", "l1")}
        self.statement = replace(whole, design=design, row_weights=training, options=whole.options | scaled)
        self.loss = loss_of(self.statement)
        self.scored = self.loss.scored_rows(self.held_out)

    def with_weights(self, weights: Floats) -> Fold:
        """The same rows, with these weights for the groups."""
        fold = copy.copy(self)
        fold.statement = replace(
            self.statement, options=self.statement.options | {"weights": weights.tolist()}
        )
        fold.__dict__.pop("referee", None)
        return fold

    @cached_property
    def referee(self) -> Referee:
        return Referee(self.statement)

    def errors(self, fits: Fits) -> Floats:
        """Each fit's weighted mean deviance on the held-out rows."""
        if self.scored is self.held_out:
            return self._errors(fits)
        # Such a loss needs each fit on every row at once.
        step = block_height(len(self.scored))
        firsts = range(0, len(fits.values), step)
        return np.concatenate([self._errors(fits.take(slice(first, first + step))) for first in firsts])

    def _errors(self, fits: Fits) -> Floats:
        features, table = fits.by_feature()

        def over_fits(function: Callable[..., Any], merge: Any, *vectors: Floats) -> Any:
            def in_strip(strip: Floats, weights: Floats, *parts: Floats) -> Any:
                rows = weights > 0
                fitted = strip_fit(table, strip[rows]) + fits.intercepts[..., None]
                return function(fitted, *(part[..., rows] for part in parts))

            design, count = self.statement.design, fits.intercepts.size
            return over_rows(design, features, in_strip, merge, self.scored, *vectors, count=count)

        errors = self.loss.deviances(self.response, over_fits, self.held_out)
        return np.where(np.isnan(errors), np.inf, errors)

    def fitted(self, fit: Fits) -> Floats:
        """b0 + A b on every row, for one fit."""
        features, [table] = fit.by_feature()
        strips = over_rows(
            self.statement.design, features, lambda strip: [strip_fit(table, strip)], list.__add__
        )
        fitted: Floats = np.concatenate(strips, axis=-1) + fit.intercepts[0, ..., None]
        return fitted

    def rounding(self, fits: Fits) -> Floats:
        """64 roundings of the response and of each term of the fit, as a length over the training rows."""
        columns = self.referee.columns
        root = np.sqrt(columns.total)
        lengths = np.hypot(columns.lengths, root * columns.means)[fits.columns]
        response = np.hypot.reduce(
            np.sqrt(columns.weights) * self.loss.response_magnitudes(self.response), axis=None, initial=0.0
        )
        constants = over_outputs(np.hypot, np.abs(fits.intercepts))
        return 64 * EPSILON * (response + root * constants + np.abs(fits.values) @ lengths)
