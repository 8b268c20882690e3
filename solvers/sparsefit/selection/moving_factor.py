"""One factor for all the supports of a path, which differ little from each to the next."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask, distinct
from sparsefit.design.memory import budget, square_bytes
from sparsefit.design.span import GRAM_CONDITION, Span
from sparsefit.design.standardized import Standardized
from sparsefit.model.dependence import column_lengths, find_repeats
from sparsefit.model.problem import Problem
from sparsefit.records import cached_property
from sparsefit.threads.deadline import check_time

_SQUARES = 5  # the Gram matrix, the two halves of the table, and a temporary of that size


def factor_bytes(count: int) -> float:
    return square_bytes(count, _SQUARES)


def suits_moving_factor(problem: Problem, count: int) -> bool:
    """For supports that together have this many columns. As much room again is left for other work."""
    has_room = problem.plan.is_gram_modest(count) and budget().fits(2 * factor_bytes(count))
    return has_room and problem.design.raw.parts_per_entry == 1


class MovingFactor:
    """Cholesky's elimination of [G I], for the Gram matrix G of the columns `used` of Z at unit length.

    A row of the table is then v'[G I]. The vectors v are orthonormal under G, and zero outside the members.
    Those are the columns of the last support, with one standing for all its repeats.
    """

    def __init__(self, design: Standardized, used: Indices, most: int) -> None:
        """No support has more than `most` columns."""
        self._used, self._gram, self._height = used, design.gram(used), design.shape[0]
        self._lengths = column_lengths(self._gram)
        self._gram /= self._lengths
        self._gram /= self._lengths[:, None]
        self._originals = find_repeats(design, used, self._lengths, self._gram)
        self._signs = np.sign(self._gram[self._originals, np.arange(len(used))])
        self._buffer = np.empty((most, 2 * len(used)))
        self._table = self._buffer[:0]
        self._is_member: Mask = np.zeros(len(used), bool)
        self._places = used[:0]  # of the last support among `used`
        self._trace = 0.0  # of the inverse of the members' Gram matrix

    @property
    def rank(self) -> int:
        return len(self._table)

    @cached_property
    def _are_independent(self) -> bool:
        """Whether all the columns, repeats apart, are far from dependent. Any support's then are too."""
        own = distinct(self._originals)
        return len(own) <= self._height and Span.of_gram(self._gram[np.ix_(own, own)]) is not None

    def rank_of(self, support: Indices) -> int | None:
        """None if those columns of Z, repeats apart, are nearly dependent."""
        if self._are_independent:
            return len(distinct(self._originals[np.searchsorted(self._used, support)]))
        return self.rank if self.move_to(support) else None

    @property
    def _vectors(self) -> Floats:
        return self._table[:, len(self._used) :]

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
        self._is_member[leaving] = False
        self._trace = float(np.vecdot(self._vectors, self._vectors).sum())

    def _add(self, entering: Indices) -> None:
        """Unless the members would then be so nearly dependent that a Gram matrix cannot serve."""
        width, rank, count = len(self._used), self.rank, len(entering)
        rows = np.hstack([self._gram[entering], np.zeros((count, width))])
        rows[np.arange(count), width + entering] = 1.0
        rows -= self._table[:, entering].T @ self._table
        span = Span.of_gram(rows[:, entering])
        if span is None:
            return
        rows = span.basis.T @ rows
        trace = self._trace + float(np.square(rows[:, width:]).sum())
        if trace <= GRAM_CONDITION**2:
            self._buffer[rank : rank + count] = rows
            self._table, self._trace = self._buffer[: rank + count], trace
            self._is_member[entering] = True

    def move_to(self, support: Indices) -> bool:
        """False if those columns of Z, repeats apart, are nearly dependent. The factor is then not theirs."""
        check_time()
        self._places = np.searchsorted(self._used, support)
        is_wanted = np.zeros(len(self._used), bool)
        is_wanted[self._originals[self._places]] = True
        if len(leaving := np.flatnonzero(self._is_member & ~is_wanted)):
            self._remove(leaving)
        if len(entering := np.flatnonzero(is_wanted & ~self._is_member)):
            self._add(entering)
        return bool(self._is_member[entering].all())

    def solve(self, correlations: Floats) -> Floats:
        """Least squares on the support, where repeats share equally. Both tables are `used` x outputs."""
        merged = self._vectors.T @ (self._vectors @ (correlations / self._lengths[:, None]))
        places, originals = self._places, self._originals[self._places]
        shares = self._signs[places] / np.bincount(originals)[originals] / self._lengths[places]
        values = np.zeros(correlations.shape)
        values[places] = merged[originals] * shares[:, None]
        return values

    def error_scales(self) -> Floats:
        """s for which ||s*c||^2 is at least c'inverse(G) c, whatever the correlations c of the `used`."""
        scales = np.zeros(len(self._used))
        scales[self._places] = self._trace**0.5 / self._lengths[self._places]
        return scales
