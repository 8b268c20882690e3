"""The units in which the penalty measures coefficients: as given, standardized, or orthonormal by group.

In each, Z = X K for some K. Coefficients become coordinates on Z and correlations c become c K, so that the
products b'c do not change.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.accurate import accurate_fit, centred
from sparsefit.checker.bases import Basis, FactoredBasis, IndicatorBasis
from sparsefit.checker.columns import Columns, block_height
from sparsefit.checker.curvature import EVEN, Curvature
from sparsefit.checker.rounding import growth
from sparsefit.checker.span import Span
from sparsefit.checker.statement import Statement
from sparsefit.design.memory import CHECKED_FORMED_COPIES, require_formed
from sparsefit.design.operator import add_each

# A product that cancels by more than this factor is formed in twice the precision.
MOST_CANCELLATION = 1e4


class ScaledUnits:
    """`columns` are those that correlations are taken on, and `lengths` the lengths of Z's columns.

    `error` is the relative error of the units, and `magnifications` how much K magnifies that of a product.
    """

    is_rebased = False
    condition = 1.0

    def __init__(self, statement: Statement, columns: Columns) -> None:
        self.statement, self.columns = statement, columns
        self.lengths = columns.lengths / columns.scales
        self.error = growth(len(columns.weights)) * bool(statement.options["standardize"])
        self.magnifications = np.ones(len(self.lengths))
        self._latest: tuple[Indices, Curvature, Span] | None = None

    def span(self, index: Indices, curvature: Curvature = EVEN) -> Span:
        """That of Z[:, index] under this curvature. Each point of a path may ask for the same."""
        latest = self._latest
        if latest is None or latest[1] is not curvature or not np.array_equal(latest[0], index):
            factor = curvature.factor(self.columns, index)
            latest = self._latest = index, curvature, Span(self.correlations(factor, index))
        return latest[2]

    def coordinates(self, coefficients: Floats) -> Floats:
        return coefficients * self.columns.scales

    def correlations(self, correlations: Floats, index: Indices | None = None) -> Floats:
        """The table has every column, or only the whole groups that `index` lists."""
        return correlations / (self.columns.scales if index is None else self.columns.scales[index])

    def coefficients(self, coordinates: Floats) -> Floats:
        return coordinates / self.columns.scales

    @property
    def group_lengths(self) -> Floats:
        return self.statement.by_group(np.hypot, self.lengths)

    def spectral_norms(self) -> Floats:
        """For each group, a bound on ||Z_g||."""
        return self.statement.spectral_bounds(self.lengths)

    def norm_errors(self, coefficients: Floats, norms: Floats) -> Floats:
        """For each group, a bound on the length of the error in its coordinates."""
        return self.error * norms

    def accurate_coordinates(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """For one point: its coordinates, and what each group's true norm exceeds theirs by."""
        return self.coordinates(coefficients), np.zeros((1, len(self.statement.group_weights)))

    def deficiencies(self, cut: float) -> Indices:
        """For each group, the number of its directions that have no norm."""
        return np.zeros(len(self.statement.group_weights), np.int64)


def _tally_levels(sets: list[Indices], block: Any, weights: Floats) -> list[Floats]:
    """For each set: the weight in each column, that of the rows in none, and the count of other entries."""
    tallies = []
    for index in sets:
        columns = block[:, index]
        ones = (columns == 1).sum(axis=1)
        others = (columns != 0).sum() - np.count_nonzero(ones)
        tallies.append(np.append(weights @ columns, [weights[ones == 0].sum(), others]))
    return tallies


class OrthonormalUnits(ScaledUnits):
    """A group that is ill-conditioned is rebased: its columns are replaced by X K, formed accurately."""

    def __init__(self, statement: Statement, columns: Columns) -> None:
        super().__init__(statement, columns)
        self._given = columns
        self._bases = self._find_bases()
        self.condition = max(basis.condition for basis in self._bases)
        self._rebased = [
            group for group, basis in enumerate(self._bases) if basis.condition > MOST_CANCELLATION
        ]
        self._rank_at = [basis.rank_at for basis in self._bases]
        self._dropped = np.array([basis.dropped for basis in self._bases])
        self.is_rebased = bool(self._rebased)
        if self._rebased:
            self._rebase()
        self.lengths = np.full(len(self.lengths), columns.total**0.5)
        self.error = growth(len(columns.weights))
        self.magnifications = np.array([basis.condition for basis in self._bases])[statement.group_of]

    def _factored(self, groups: list[int]) -> list[Basis]:
        columns, sets = self.columns, [self.statement.members[group] for group in groups]
        factors = columns.factors(sets, columns.weights) if sets else []
        return [
            FactoredBasis(factor * columns.varies[index], columns.total)
            for factor, index in zip(factors, sets, strict=True)
        ]

    def _find_bases(self) -> list[Basis]:
        members, columns = self.statement.members, self.columns
        height = block_height(max(map(len, members)))
        function = partial(_tally_levels, members)
        tallies = self.statement.design.reduce(function, add_each, columns.weights, height=height)
        bases: dict[int, Basis] = {
            group: IndicatorBasis(tally[:-2] / columns.total, tally[-2] / columns.total)
            for group, tally in enumerate(tallies)
            if not tally[-1] and tally[:-2].any()
        }
        others = [group for group in range(len(members)) if group not in bases]
        bases |= zip(others, self._factored(others), strict=True)
        return [bases[group] for group in range(len(members))]

    def _group_fit(self, group: int, values: Floats) -> Floats:
        coefficients = np.zeros(len(self.lengths))
        coefficients[self.statement.members[group]] = values
        return centred(self._given.weights, *accurate_fit(self.statement.design, coefficients))

    def _rebase(self) -> None:
        statement, table = self.statement, []
        count = sum(len(statement.members[group]) for group in self._rebased)
        require_formed(count, 1, statement.design.shape[0], CHECKED_FORMED_COPIES)
        for group in self._rebased:
            matrix = self._bases[group].coefficients(np.eye(len(statement.members[group])))
            table += [self._group_fit(group, column) for column in matrix]
        index = np.concatenate([statement.members[group] for group in self._rebased])
        self.columns = Columns(replace(statement, design=statement.design.replaced(index, np.array(table))))
        for group, basis in zip(self._rebased, self._factored(self._rebased), strict=True):
            self._bases[group] = basis

    def _by_group(self, method: str, table: Floats, index: Indices | None = None) -> Floats:
        statement, result = self.statement, np.zeros_like(table)
        places = np.zeros(len(self.lengths), np.int64)
        index = np.arange(len(places)) if index is None else index
        places[index] = np.arange(len(index))
        for group in np.unique(statement.group_of[index[table.any(axis=0)]]).tolist():
            own = places[statement.members[group]]
            result[:, own] = getattr(self._bases[group], method)(table[:, own])
        return result

    def coordinates(self, coefficients: Floats) -> Floats:
        """Not for a rebased group, whose coefficients are not on `columns`."""
        return self._by_group("coordinates", coefficients)

    def correlations(self, correlations: Floats, index: Indices | None = None) -> Floats:
        return self._by_group("correlations", correlations, index)

    def coefficients(self, coordinates: Floats) -> Floats:
        return self._by_group("coefficients", coordinates)

    def spectral_norms(self) -> Floats:
        return np.full(len(self._bases), self.columns.total**0.5)

    def _sizes(self, coefficients: Floats) -> Floats:
        """What each group's norm would be if nothing cancelled."""
        columns = self._given
        return self.statement.by_group(np.add, np.abs(coefficients) * columns.reaches) / columns.total**0.5

    def norm_errors(self, coefficients: Floats, norms: Floats) -> Floats:
        return (self.error + self._dropped) * self._sizes(coefficients)

    def accurate_coordinates(self, coefficients: Floats) -> tuple[Floats, Floats]:
        coordinates, columns = self.coordinates(coefficients), self.columns
        norms = self.statement.by_group(np.hypot, np.abs(coordinates))
        sizes, extras = self._sizes(coefficients), np.zeros_like(norms)
        is_doubtful = sizes[0] > MOST_CANCELLATION * norms[0]
        is_doubtful[self._rebased] = sizes[0, self._rebased] > 0
        for group in np.flatnonzero(is_doubtful).tolist():
            index = self.statement.members[group]
            fit = self._group_fit(group, coefficients[0, index])
            own = (
                self._bases[group].correlations(columns.against(columns.weights * fit)[index]) / columns.total
            )
            coordinates[0, index] = own
            extras[0, group] = max(np.sqrt(columns.weights @ fit**2 / columns.total) - np.linalg.norm(own), 0)
        return coordinates, extras

    def deficiencies(self, cut: float) -> Indices:
        ranks = np.array([rank_at(cut) for rank_at in self._rank_at], np.int64)
        return np.bincount(self.statement.group_of) - ranks


def units_of(statement: Statement, columns: Columns) -> ScaledUnits:
    return (OrthonormalUnits if statement.options["orthonormalize"] else ScaledUnits)(statement, columns)
