"""Products with A in twice the precision, so that no cancellation can hide what the coefficients fit.

Each product is split exactly into its rounded value and its error (Dekker). A row's rounded products are then
cut at one binary place, above which they add up exactly in any order (Rump's extraction).
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.entries import nonzero_entries, over_strips
from sparsefit.design.operator import Operator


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


def _block_sums(index: Indices, block: Any, coefficients: Floats) -> list[Floats]:
    rows, places, entries = nonzero_entries(block[:, index])
    return [_row_sums(rows, entries, coefficients[places], block.shape[0])]


def _block_correlations(index: Indices, block: Any, vector: Floats) -> list[Floats]:
    rows, places, entries = nonzero_entries(block[:, index])
    return list(_row_sums(places, entries, vector[rows], len(index)))


def correlation_terms(design: Operator, index: Indices, vector: Floats, means: Floats) -> list[Floats]:
    """Those of (A[:, index] - means)' vector, for a vector whose sum is rounding if there are means."""
    return [*over_strips(design, index, _block_correlations, vector), -math.fsum(vector) * means]


def accurate_fit(design: Operator, coefficients: Floats) -> tuple[Floats, Floats]:
    """A b as an exact head, and a tail that is small beside the terms."""
    index = np.flatnonzero(coefficients)
    if not design.can_form(len(index)):  # The operator's own product is then what the fit means.
        return design.multiply(index, coefficients[None, index])[0], np.zeros(design.shape[0])
    head, tail = np.hstack(over_strips(design, index, partial(_block_sums, coefficients=coefficients[index])))
    return head, tail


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
