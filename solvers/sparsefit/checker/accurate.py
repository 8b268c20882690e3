"""Products with A in twice the precision, so that no cancellation can hide what the coefficients fit.

Each product is split exactly into its rounded value and its error (Dekker). A row's rounded products are then
cut at one binary place, above which they add up exactly in any order (Rump's extraction).
"""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.memory import budget
from sparsefit.design.operator import Operator

_STRIP_CELLS = 1 << 16
_STRIP_TABLES = 4  # A strip takes this many times the temporaries of a plain product.


def _strip_height(width: int) -> int:
    cells = budget().temporary_cells(_STRIP_TABLES * _STRIP_CELLS) // _STRIP_TABLES
    return cells // (width + 1) + 16


def _split(values: Floats) -> tuple[Floats, Floats]:
    scaled = (2.0**27 + 1) * values
    head = scaled - (scaled - values)
    return head, values - head


def _row_sums(rows: Indices, entries: Floats, factors: Floats, height: int) -> Floats:
    products = entries * factors
    (entry_head, entry_tail), (factor_head, factor_tail) = _split(entries), _split(factors)
    errors = entry_head * factor_head - products + entry_head * factor_tail + entry_tail * factor_head
    errors += entry_tail * factor_tail
    cut = np.ldexp(2.0, np.frexp(np.bincount(rows, np.abs(products), height))[1])[rows]
    heads = (products + cut) - cut
    return np.stack([np.bincount(rows, heads, height), np.bincount(rows, products - heads + errors, height)])


def _entries(block: Any, index: Indices) -> tuple[Indices, Indices, Floats]:
    """The rows, the places in `index`, and the values of those columns' nonzeros."""
    columns = block[:, index]
    if isinstance(columns, np.ndarray):
        rows, places = np.nonzero(columns)
        return rows, places, columns[rows, places].astype(np.float64)
    columns = columns.tocoo()
    return columns.row, columns.col, columns.data


def _block_sums(index: Indices, coefficients: Floats, block: Any) -> list[Floats]:
    rows, places, entries = _entries(block, index)
    return [_row_sums(rows, entries, coefficients[places], block.shape[0])]


def _block_correlations(index: Indices, block: Any, vector: Floats) -> list[Floats]:
    rows, places, entries = _entries(block, index)
    return list(_row_sums(places, entries, vector[rows], len(index)))


def accurate_correlations(design: Operator, index: Indices, vector: Floats, means: Floats) -> Floats:
    """(A[:, index] - means)' vector, for a vector whose sum is rounding if there are means."""
    return added(*correlation_terms(design, index, vector, means))


def correlation_terms(design: Operator, index: Indices, vector: Floats, means: Floats) -> list[Floats]:
    height = _strip_height(len(index))
    parts = design.narrowed(index).reduce(
        partial(_block_correlations, index), operator.add, vector, height=height
    )
    return [*parts, -math.fsum(vector) * means]


def accurate_fit(design: Operator, coefficients: Floats) -> tuple[Floats, Floats]:
    """A b as an exact head, and a tail that is small beside the terms."""
    index = np.flatnonzero(coefficients)
    if not design.can_form(len(index)):  # The operator's own product is then what the fit means.
        return design.multiply(index, coefficients[None, index])[0], np.zeros(design.shape[0])
    function = partial(_block_sums, index, coefficients[index])
    head, tail = np.hstack(
        design.narrowed(index).reduce(function, operator.add, height=_strip_height(len(index)))
    )
    return head, tail


def _block_magnitudes(index: Indices, sizes: Floats, block: Any) -> list[Floats]:
    return [(abs(block[:, index].astype(np.float64, copy=False)) @ sizes.T).T]


def fit_magnitudes(design: Operator, coefficients: Floats) -> Floats:
    """|A| |b|: what each row's fit would be if nothing cancelled. There may be a b for each output."""
    index = np.flatnonzero(np.atleast_2d(coefficients).any(axis=0))
    function = partial(_block_magnitudes, index, np.abs(coefficients[..., index]))
    return np.concatenate(
        design.narrowed(index).reduce(function, operator.add, height=_strip_height(len(index))), axis=-1
    )


def added(*vectors: Any) -> Floats:
    """A sum whose error is that of rounding its result, by Neumaier's compensation."""
    total, lost = vectors[0], 0.0
    for vector in vectors[1:]:
        rounded = total + vector
        is_larger = np.abs(total) >= np.abs(vector)
        lost = lost + np.where(is_larger, (total - rounded) + vector, (vector - rounded) + total)
        total = rounded
    result: Floats = total + lost
    return result


def centred(weights: Floats, *vectors: Any) -> Floats:
    """The sum of the vectors less its weighted mean, however large that mean is."""
    shares = weights / weights.sum()
    rest = added(*vectors, -(added(*vectors) @ shares)[..., None])
    return rest - (rest @ shares)[..., None]
