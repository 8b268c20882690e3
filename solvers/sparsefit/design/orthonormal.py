"""For each group, a K that gives its centred columns X the Gram matrix K'X'WXK = W*I, W the total weight."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, Mask
from sparsefit.design.accurate import accurate_product, centred
from sparsefit.design.bad_entries import refuse_entries
from sparsefit.design.indicators import contrast_basis, level_weights
from sparsefit.design.memory import require_formed
from sparsefit.design.moments import Moments
from sparsefit.design.operator import Operator
from sparsefit.design.span import Span, triangular_factors

# A product through K loses as many digits as the condition number that K undoes. Past this one, which
# leaves twelve, the group's orthonormal columns are formed once, in twice the precision.
_WORST_CONDITION = 1e4


class Orthonormalizer:
    """Built for the columns `source` of A, in which group g is the run from starts[g] to starts[g + 1].

    A group of lower rank is padded with zero columns. A factor with an indicator for every level is only
    scaled, by sqrt(W/d): that is W times a projection, so the norms are right once `without_slack` has
    taken out the one combination of levels that is constant.
    """

    def __init__(
        self, raw: Operator, weights: Floats, moments: Moments, source: Indices, starts: Indices, used: Mask
    ) -> None:
        self._raw, self._weights, self._source, self._starts = raw, weights, source, starts
        self._total, self._means = moments.weight, moments.means
        width, sizes = len(source), np.diff(starts)
        self._groups = np.repeat(np.arange(len(sizes)), sizes)
        self._diagonal = np.zeros(width)
        self._entries: list[tuple[Indices, Indices, Floats]] = []
        self._constant = np.zeros(width)
        self._inverses: dict[int, Callable[[Floats], Floats]] = {}
        self.ranks = np.add.reduceat(used, starts[:-1], dtype=np.int64)
        self.errors = np.zeros(width)  # relative, of each orthonormal column
        # The orthonormal columns that are held as such, by group.
        self.formed: dict[int, Floats] = {}
        self.passes = 0

        lone = used & (self.ranks == 1)[self._groups]
        self._diagonal[lone] = np.sqrt(self._total / moments.squares[source[lone]])
        rest = self._add_factors(np.flatnonzero(self.ranks > 1))
        if len(rest):
            self._add_others(rest, used)

    def members(self, group: int) -> Indices:
        return np.arange(self._starts[group], self._starts[group + 1])

    def _sources(self, groups: Indices) -> list[Indices]:
        return [self._source[self.members(group)] for group in groups]

    def _add_factors(self, groups: Indices) -> Indices:
        """Give bases to the groups that are indicators, and return the others."""
        means = self._means[self._source]
        # The means of indicators are shares of the rows. Testing that first spares most data a pass.
        are_shares = np.minimum.reduceat(means, self._starts[:-1]) > -0.001
        are_shares &= np.add.reduceat(means, self._starts[:-1]) < 1.001
        candidates = groups[are_shares[groups]]
        if not len(candidates):
            return groups
        self.passes += 1
        surveys = level_weights(self._raw, self._sources(candidates), self._weights)
        factors = []
        for group, weights in zip(candidates.tolist(), surveys, strict=True):
            if not np.isnan(weights[0]):
                self._add_factor(group, weights[:-1] / self._total, weights[-1] / self._total)
                factors.append(group)
        return np.setdiff1d(groups, factors)

    def _add_factor(self, group: int, shares: Floats, uncovered: float) -> None:
        members = self.members(group)
        self.ranks[group] = np.count_nonzero(shares) - (not uncovered)
        if uncovered:
            rows, columns, values = contrast_basis(shares, uncovered)
            self._entries.append((members[rows], members[columns], values))
            self._inverses[group] = partial(_contrasts_of, shares, rows, columns, values)
        else:
            present = members[shares > 0]
            self._constant[members] = np.sqrt(shares)
            self._diagonal[present] = 1 / self._constant[present]

    def _add_others(self, groups: Indices, used: Mask) -> None:
        self.passes += 1
        factors = triangular_factors(self._raw, self._sources(groups), self._means, self._weights, True)
        ill_conditioned = {}
        for group, factor in zip(groups.tolist(), factors, strict=True):
            if not np.isfinite(factor).all():
                refuse_entries(self._raw)
            members = self.members(group)
            factor = factor * used[members] / self._total**0.5
            basis = Span.of_factor(factor).basis
            self.ranks[group] = basis.shape[1]
            basis = np.pad(basis, ((0, 0), (0, len(members) - basis.shape[1])))
            # Unit columns' coefficients in this basis are as large as the condition number that it undoes.
            condition = np.abs(np.linalg.norm(factor, axis=0)[:, None] * basis).max()
            if condition > _WORST_CONDITION:
                ill_conditioned[group] = basis
            else:
                self.errors[members] = EPSILON * condition
                self._inverses[group] = partial(np.matmul, (factor @ basis).T @ factor)
                self._add_basis(group, basis)
        if ill_conditioned:
            sizes = [len(basis) for basis in ill_conditioned.values()]
            require_formed(sum(sizes), max(sizes), len(self._weights))
        for group, basis in ill_conditioned.items():
            self._add_basis(group, self._form(group, basis))

    def _add_basis(self, group: int, basis: Floats) -> None:
        members = self.members(group)
        self._entries.append((members.repeat(len(members)), np.tile(members, len(members)), basis.ravel()))

    def _fits(self, group: int, coefficients: Floats) -> Floats:
        self.passes += 1
        return centred(
            *accurate_product(self._raw, self._source[self.members(group)], coefficients), self._weights
        )

    def _form(self, group: int, basis: Floats) -> Floats:
        """X K is nearly orthonormal, so its own Gram matrix can finish the job. Return the final K."""
        rank = self.ranks[group]
        table = self._fits(group, basis.T)
        gram = (table[:rank] * self._weights) @ table[:rank].T / self._total
        correction = np.linalg.inv(np.linalg.cholesky(gram))
        table[:rank] = correction @ table[:rank]
        basis[:, :rank] = basis[:, :rank] @ correction.T
        self.formed[group] = table
        return basis

    def transform(self, replaced: bool = False) -> Any:
        """All the K as one sparse matrix, or as a vector if they are diagonal.

        If the formed columns have `replaced` those of their groups, they need no K.
        """
        diagonal, entries = self._diagonal.copy(), self._entries
        if replaced and self.formed:
            entries = [part for part in entries if self._groups[part[0][0]] not in self.formed]
            diagonal[np.isin(self._groups, list(self.formed))] = 1.0
        if not entries:
            return diagonal
        from scipy.sparse import csr_array

        scaled = np.flatnonzero(diagonal)
        parts = [(scaled, scaled, diagonal[scaled]), *entries]
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return csr_array((values, (rows, columns)), shape=(len(diagonal), len(diagonal)))

    def without_slack(self, index: Indices, values: Floats) -> Floats:
        """The shortest coefficients on the columns `index` that give the same fits as `values`."""
        constant = self._constant[index]
        if not constant.any():
            return values
        is_first = np.diff(self._groups[index], prepend=-1) != 0
        along = np.add.reduceat(values * constant, np.flatnonzero(is_first), axis=1)
        return values - along.take(np.cumsum(is_first) - 1, axis=1) * constant

    def group_coordinates(self, group: int, coefficients: Floats) -> Floats:
        """For one group with a K that is not diagonal, the coordinates of X b in its orthonormal columns."""
        if group in self.formed:
            fit = self._fits(group, coefficients[None])[0]
            return self.formed[group] @ (fit * self._weights) / self._total
        return self._inverses[group](coefficients)

    def coordinates(self, coefficients: Floats) -> Floats:
        """The same for every group."""
        values = np.zeros(len(coefficients))
        np.divide(coefficients, self._diagonal, out=values, where=self._diagonal != 0)
        values = self.without_slack(np.arange(len(values)), values[None])[0]
        for group in (*self._inverses, *self.formed):
            members = self.members(group)
            if coefficients[members].any():
                values[members] = self.group_coordinates(group, coefficients[members])
        return values


def _contrasts_of(shares: Floats, rows: Indices, columns: Indices, basis: Floats, values: Floats) -> Floats:
    """K'G b/W, for indicators with these shares of the weight and a K given by its entries."""
    pulls = shares * (values - shares @ values)
    return np.bincount(columns, basis * pulls[rows], len(shares)).astype(np.float64)
