"""The exact linear dependencies among some columns, from their Gram matrix."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask, offsets
from sparsefit.design.span import RANK_TOLERANCE
from sparsefit.design.standardized import Standardized
from sparsefit.records import record
from sparsefit.threads.deadline import check_time, within_time

# Far above the rounding of a Gram matrix of unit columns.
GRAM_SHIFT = 1e-10
# A column that is this near the span of those before it, in squared distance, may be a combination of them.
_NEAR_SPAN = 1e-6
_LEAST_TERM = 1e-6  # of a combination of unit columns; a smaller one is taken for rounding
_LEAST_EIGENVALUE = 1e-7
_TERMS_PER_COLUMN = 4  # in all the circuits, which bounds the work


@record
class Circuit:
    """Unit columns, of which the last alone is outside the basis, and a combination of them that is zero."""

    members: Indices
    direction: Floats


@record
class Dependence:
    """If it `is_complete`, each column outside the `basis` has its circuit."""

    basis: Indices
    circuits: list[Circuit]
    is_complete: bool


def column_lengths(gram: Floats) -> Floats:
    """With 1 for a column of zeros."""
    return np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))


def are_independent(gram: Floats, shift: float = GRAM_SHIFT) -> bool:
    """Whether the unit columns' least eigenvalue is above the shift."""
    lengths = np.sqrt(np.maximum(gram.diagonal(), 0.0))
    if not lengths.all():
        return False
    try:
        np.linalg.cholesky(gram / lengths / lengths[:, None] - shift * np.eye(len(gram)))
    except np.linalg.LinAlgError:
        return False
    return True


def _squared_lengths(
    places: Indices, factors: Floats, starts: Indices, strip: Floats, weights: Floats
) -> Floats:
    """Those of some combinations, whose terms are listed one combination after another."""
    return np.square(np.add.reduceat(strip[places] * factors[:, None], starts)) @ weights


def _circuit(unit_gram: Floats, used: Indices, column: int) -> Circuit | None:
    """Solved again on its own columns. None if they are too nearly dependent for its terms to be told."""
    square = unit_gram[np.ix_(used, used)]
    if not are_independent(square, _LEAST_EIGENVALUE):
        return None
    direction = np.append(-np.linalg.solve(square, unit_gram[used, column]), 1.0)
    direction /= np.linalg.norm(direction)
    return Circuit(np.append(used, column), direction) if np.abs(direction).min() > _LEAST_TERM else None


def _pair(original: Any, repeat: Any, cosine: float) -> Circuit:
    return Circuit(np.array([original, repeat]), np.array([-np.sign(cosine), 1.0]) / 2**0.5)


def _candidates(unit_gram: Floats, order: Indices) -> tuple[Indices, list[Circuit]]:
    """With the shift the factor exists, and a dependent column has a pivot of the shift's order."""
    size = len(order)
    shifted = unit_gram[np.ix_(order, order)]
    shifted[np.diag_indices(size)] += GRAM_SHIFT
    is_near = within_time(size**3 / 6, np.linalg.cholesky, shifted).diagonal() ** 2 < _NEAR_SPAN
    basis, rest = order[~is_near], order[is_near]
    cosines = unit_gram[np.ix_(basis, rest)]
    # Most are plain repeats, which need no solve.
    is_repeat = np.abs(cosines) > 1 - GRAM_SHIFT
    terms, others = is_repeat.astype(np.float64), ~is_repeat.any(axis=0)
    if others.any():
        square = unit_gram[np.ix_(basis, basis)]
        terms[:, others] = within_time(size**3, np.linalg.solve, square, cosines[:, others])
    circuits, room = [], _TERMS_PER_COLUMN * size
    for column, own in zip(rest, terms.T, strict=True):
        check_time(size**3)
        used = basis[np.abs(own) > _LEAST_TERM]
        if 0 < len(used) < room:
            room -= len(used) + 1
            circuits.append(_circuit(unit_gram, used, column))
    return basis, list(filter(None, circuits))


def are_exact(design: Standardized, index: Indices, lengths: Floats, circuits: list[Circuit]) -> Mask:
    """A Gram matrix shows only half the digits of a dependency, so the rows must confirm it."""
    if not circuits:
        return np.zeros(0, bool)
    members = np.concatenate([circuit.members for circuit in circuits])
    factors = np.concatenate([circuit.direction for circuit in circuits]) / lengths[members]
    starts = offsets(np.array([len(circuit.members) for circuit in circuits]))[:-1]
    # An orthonormalized group's columns can only be read together.
    read = np.arange(len(index)) if design.layout.orthonormalize else np.unique(members)
    function = partial(_squared_lengths, np.searchsorted(read, members), factors, starts)
    misses = np.sqrt(design.blocks.reduce(index[read], function, operator.add, design.row_weights))
    return misses <= RANK_TOLERANCE / 4


def find_repeats(design: Standardized, index: Indices, lengths: Floats, unit_gram: Floats) -> Indices:
    """For each of the columns `index` of Z, the position of the first of which it is a multiple."""
    originals = np.arange(len(index))
    likely = (np.abs(unit_gram) > 1 - GRAM_SHIFT).argmax(axis=1)
    repeats = np.flatnonzero((likely < originals) & (unit_gram.diagonal() > 0))
    pairs = [_pair(likely[own], own, unit_gram[likely[own], own]) for own in repeats]
    repeats = repeats[are_exact(design, index, lengths, pairs)]
    originals[repeats] = likely[repeats]
    return originals


def find_dependence(design: Standardized, index: Indices, gram: Floats, order: Indices) -> Dependence:
    """For the columns `index` of Z, by position in it. Those early in `order` are preferred for the basis.

    `order` leaves out columns of zeros.
    """
    lengths = column_lengths(gram)
    basis, circuits = _candidates(gram / lengths / lengths[:, None], order)
    circuits = list(compress(circuits, are_exact(design, index, lengths, circuits)))
    return Dependence(basis, circuits, len(basis) + len(circuits) == len(order))


def repeated_groups(gram: Floats, owners: Indices, groups: Indices) -> Iterator[list[Circuit]]:
    """Those of `groups` whose columns seem each to repeat one of an earlier group's, as those pairs.

    `owners` has each column's group, and rises.
    """
    lengths, originals = column_lengths(gram), np.zeros(len(owners), bool)
    for group in groups:
        own = np.flatnonzero(owners == group)
        cosines = gram[own] / lengths / lengths[own, None]
        is_match = (np.abs(cosines) > 1 - GRAM_SHIFT) & originals
        for other in np.unique(owners[is_match[0]]):
            matches = (is_match & (owners == other)).argmax(axis=1)
            is_whole = np.array_equal(np.sort(matches), np.flatnonzero(owners == other))
            if is_whole and is_match[np.arange(len(own)), matches].all():
                yield list(map(_pair, matches, own, cosines[np.arange(len(own)), matches]))
                break
        else:
            originals[own] = True
