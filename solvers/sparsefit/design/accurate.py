"""Products in twice the working precision, for sums whose terms cancel.

This is Dot2 of Ogita, Rump and Oishi, "Accurate sum and dot product" (2005): the rounding error of every
product and of every addition is found exactly, and the errors are summed apart.
"""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, two_sum
from sparsefit.design.in_memory import is_sparse
from sparsefit.design.memory import budget
from sparsefit.design.operator import Operator

# Clears the last 27 bits of a float64. Unlike Dekker's splitting by a product, that cannot overflow.
_LEADING_BITS = np.int64(-(1 << 27))
_CACHED_ROWS = 1 << 14


def _halves(values: Floats) -> tuple[Floats, Floats]:
    high = (values.view(np.int64) & _LEADING_BITS).view(np.float64)
    return high, values - high


def _two_product(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    product = left * right
    left_high, left_low = _halves(left)
    right_high, right_low = _halves(right)
    error = (left_high * right_high - product) + left_high * right_low + left_low * right_high
    return product, error + left_low * right_low


def _block_product(index: Indices, values: Floats, block: Any) -> list[Floats]:
    columns = block[:, index]
    sums = np.zeros((2, len(values), block.shape[0]))
    for place in range(len(index)):
        if is_sparse(columns):
            entries = slice(columns.indptr[place], columns.indptr[place + 1])
            rows, column = columns.indices[entries], columns.data[entries]
        else:
            rows, column = slice(None), columns[:, place].astype(np.float64)
        product, product_error = _two_product(values[:, place, None], column)
        sums[0][:, rows], sum_error = two_sum(sums[0][:, rows], product)
        sums[1][:, rows] += product_error + sum_error
    return [sums]


def accurate_product(design: Operator, index: Indices, values: Floats) -> tuple[Floats, Floats]:
    """values @ A[:, index]' as the sum of two tables: the rounded product, and its error."""
    used = np.flatnonzero(values.any(axis=0))
    if not design.can_form(len(used)):  # The operator's own product is then what the fit means.
        return design.multiply(index, values), np.zeros((len(values), design.shape[0]))
    height = min(_CACHED_ROWS, budget().temporary_cells() // (len(used) + 1) + 1)
    function = partial(_block_product, index[used], values.take(used, axis=1))
    rounded, error = np.concatenate(
        design.narrowed(index[used]).reduce(function, operator.add, height=height), axis=-1
    )
    return rounded, error


def centred(rounded: Floats, error: Floats, weights: Floats) -> Floats:
    """Such a product less each row's weighted mean, accurate to the last digits of what is left."""
    shares = weights / weights.sum()
    product = (rounded - (rounded @ shares)[..., None]) + error
    product -= (product @ shares)[..., None]
    return product
