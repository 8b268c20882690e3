"""Ranking by standardized effect: a coefficient times its column's spread.

A term is a group of the penalty or, without groups, a factor or a lone column. Its effect is the spread of
its whole share of the fit, so that columns which cancel do not count twice. A model with no profile has no
spreads, and is ranked by the size of its coefficients.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sparsefit.arrays import Floats, Indices, distinct
from sparsefit.records import cached_property
from sparsefit.results.model_file import SavedModel
from sparsefit.solutions import SparseRows

_RUN_NONZEROS = 1 << 15  # that are worked on at once, with some twenty numbers for each


class Term(NamedTuple):
    """`columns` are the selected ones of its `width`, greatest effect first."""

    name: str
    effect: float
    columns: Indices
    width: int
    is_factor: bool


def _indicators(encoding: dict[str, Any]) -> dict[str, slice]:
    if not encoding.get("factors"):
        return {}
    from sparsefit.data.tables.encoder import Encoder  # A run on a matrix is spared the import.

    return Encoder.of(encoding).indicators


def factor_numbers(encoding: dict[str, Any], width: int) -> Indices:
    """Each column's factor, from 0, or else -1."""
    numbers = np.full(width, -1)
    for number, features in enumerate(_indicators(encoding).values()):
        numbers[features] = number
    return numbers


def _pairs(left: Indices, right: Indices, count: int) -> tuple[Indices, Indices, Indices]:
    """The distinct pairs, as left and right numbers, and each entry's pair. `right` is below `count`."""
    keys, places = np.unique(left * count + right, return_inverse=True)
    return *np.divmod(keys, count), places


class Ranking:
    """A saved model's columns and terms, by their effects."""

    STATES = ("selected", "zero, not proved", "proved zero")

    def __init__(self, model: SavedModel) -> None:
        self._model, self._width = model, model.linear.width
        self._factor_names = list(_indicators(model.encoding))
        self.has_terms = model.groups is not None or bool(self._factor_names)

    @cached_property
    def used(self) -> Indices:
        """The columns that any point or output uses, rising."""
        return distinct(self._model.linear.rows.used_columns() % self._width)

    @cached_property
    def _factor_of(self) -> Indices:
        return factor_numbers(self._model.encoding, self._width)

    @cached_property
    def _term_of(self) -> Indices:
        if self._model.groups is not None:
            return self._model.groups
        is_first = (self._factor_of < 0) | (np.diff(self._factor_of, prepend=-1) != 0)
        return np.cumsum(is_first) - 1

    @cached_property
    def _levels(self) -> tuple[Floats, Floats]:
        """The weight of each level's rows, and its share of them all. NaN for any other column."""
        weights, shares = np.full((2, self._width), np.nan)
        for name, features in _indicators(self._model.encoding).items():
            if self._model.level_weights is not None:
                own = self._model.level_weights[name]
                weights[features] = own[len(own) - (features.stop - features.start) :]
                shares[features] = weights[features] / sum(own)
        return weights, shares

    def level_rows(self, columns: Indices) -> Floats:
        return self._levels[0][columns]

    def term_names(self, columns: Indices) -> Any:
        """The label of each column's group, or else its factor's name. Empty for a lone column."""
        if self._model.groups is not None:
            return np.array(self._model.group_labels, object)[self._term_of[columns]]
        return np.array([*self._factor_names, ""], object)[self._factor_of[columns]]

    def effects(self, rows: SparseRows) -> Floats:
        """For each of their values."""
        profile = self._model.profile
        return rows.values if profile is None else rows.values * profile.spreads_of(rows.columns)

    def _cross_terms(self, rows: SparseRows, effects: Floats, scale: float) -> Floats:
        """For each entry, its covariance with the other entries of its row and term, over scale^2."""
        profile, owners, cross = self._model.profile, rows.owners(), np.zeros(len(effects))
        if profile is None:
            return cross
        shares = self._levels[1][rows.columns]
        levels = np.flatnonzero(shares > 0)
        if profile.is_centred and len(levels):
            # No row has two levels of one factor, so their covariance is minus the product of their means.
            columns = rows.columns[levels]
            means = shares[levels] * rows.values[levels] / scale
            in_term = _pairs(owners[levels], self._term_of[columns], self._width)[2]
            places = _pairs(in_term, self._factor_of[columns], len(self._factor_names))[2]
            cross[levels] = -means * (np.bincount(places, means)[places] - means)
        by_column = np.argsort(rows.columns, kind="stable") if profile.blocks else levels
        ordered = rows.columns[by_column]
        for block in profile.blocks:
            ends = np.searchsorted(ordered, [block.columns, block.columns + 1])
            entries = np.concatenate([by_column[first:end] for first, end in zip(*ends, strict=True)])
            points = np.unique(owners[entries], return_inverse=True)[1]
            cells = points, np.searchsorted(block.columns, rows.columns[entries])
            table = np.zeros((points.max(initial=0) + 1, len(block.columns)))
            table[cells] = effects[entries]
            cross[entries] = (table * (table @ block.correlations - table))[cells]
        return cross

    def term_effects(self, rows: SparseRows, owners: Indices) -> Floats:
        """For each entry, the effect of its term in all the rows that have the same one of `owners`."""
        if np.iscomplexobj(rows.values):
            parts = (replace(rows, values=part) for part in (rows.values.real, rows.values.imag))
            return np.hypot(*(self.term_effects(part, owners) for part in parts))
        effects = self.effects(rows)
        scale = float(np.abs(effects).max(initial=0.0)) or 1.0  # so that no square overflows
        effects = effects / scale
        places = _pairs(owners, self._term_of[rows.columns], self._width)[2]
        variances = np.bincount(places, effects**2 + self._cross_terms(rows, effects, scale))
        return scale * np.sqrt(np.maximum(variances, 0.0))[places]

    def order(self, rows: SparseRows) -> Indices:
        """The entries row by row, then term by term, greatest effect first."""
        owners, sizes = rows.owners(), np.abs(self.effects(rows))
        if not self.has_terms:
            return np.lexsort((-sizes, owners))
        return np.lexsort((-sizes, self._term_of[rows.columns], -self.term_effects(rows, owners), owners))

    @cached_property
    def sizes(self) -> Floats:
        """For each column, the size of its effect: the mean over the points, of a length over the outputs."""
        features = self._model.linear.by_feature()
        return np.bincount(features.columns, np.abs(self.effects(features)), self._width) / len(features)

    def _term_sizes(self) -> Floats:
        """The same for each term."""
        linear = self._model.linear
        if not self.has_terms:
            return self.sizes
        count, totals = linear.outputs or 1, np.zeros(self._width)
        runs = np.flatnonzero(np.diff(linear.rows.starts[:-1] // _RUN_NONZEROS)) + 1
        for run in np.split(np.arange(len(linear.rows)), runs):
            rows = linear.rows.take(run).split(count)
            points = rows.owners() // count
            _, terms, places = _pairs(points, self._term_of[rows.columns], self._width)
            effects = np.zeros(len(terms))
            effects[places] = self.term_effects(rows, points)
            np.add.at(totals, terms, effects)
        return totals / len(linear.rows)

    def terms(self) -> Iterator[Term]:
        """Those that are selected at any point, greatest first."""
        used, sizes = self.used, self._term_sizes()
        terms = self._term_of[used]
        used = used[np.lexsort((-self.sizes[used], terms, -sizes[terms]))]
        edges = np.flatnonzero(np.diff(self._term_of[used], prepend=-1, append=-1))
        for first, end in pairwise(edges.tolist()):
            columns, term = used[first:end], self._term_of[used[first]]
            factors = self._factor_of[self._term_of == term]
            is_factor = bool(factors[0] >= 0 and not np.ptp(factors))
            yield Term(self.term_names(columns[:1])[0], float(sizes[term]), columns, len(factors), is_factor)

    def leading_columns(self, most: int) -> Indices:
        """The columns of greatest effect, whatever their terms."""
        return self.used[np.argsort(-self.sizes[self.used], kind="stable")[:most]]

    def together(self, columns: Indices) -> Indices:
        """The same columns, with each moved up to the first of its term."""
        _, firsts, places = np.unique(self._term_of[columns], return_index=True, return_inverse=True)
        return columns[np.argsort(firsts[places], kind="stable")]

    def states(self) -> Indices:
        """For one fit, the place in `STATES` of each group, or of each column if there are no groups."""
        model, used = self._model, self.used
        count = self._width if model.group_labels is None else len(model.group_labels)
        states = np.full(count, 1 if model.undecided is None else 2)
        states[model.undecided or []] = 1
        states[used if model.groups is None else model.groups[used]] = 0
        return states
