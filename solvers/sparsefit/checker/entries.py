"""Reading chosen columns from a storage's blocks of rows, each of which is a NumPy or a SciPy matrix."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.memory import budget
from sparsefit.design.operator import Operator

_STRIP_CELLS = 1 << 16
_STRIP_TABLES = 4  # A strip takes this many times the temporaries of a plain product.
# The root mean square of this many normal numbers is under their deviation over the margin once in 7,500.
_PROBES, _MARGIN = 8, 4.0


def dense_columns(block: Any, index: Indices | slice) -> Any:
    columns = block[:, index]
    return columns if isinstance(columns, np.ndarray) else columns.toarray()


def nonzero_entries(block: Any) -> tuple[Indices, Indices, Floats]:
    """Their rows, columns and values."""
    if isinstance(block, np.ndarray):
        rows, columns = np.nonzero(block)
        return rows, columns, block[rows, columns].astype(np.float64)
    entries = block.tocoo()
    return entries.row, entries.col, entries.data


def over_strips(design: Operator, index: Indices, function: Any, *vectors: Floats) -> list[Floats]:
    """Join the lists that `function(index, strip, *slices)` gives, for strips that are kept small."""
    cells = budget().temporary_cells(_STRIP_TABLES * _STRIP_CELLS) // _STRIP_TABLES
    height = cells // (len(index) + 1) + 16
    parts: list[Floats] = design.narrowed(index).reduce(
        partial(function, index), operator.add, *vectors, height=height
    )
    return parts


def _strip_fits(index: Indices, block: Any, coefficients: Floats) -> list[Floats]:
    return [(block[:, index].astype(np.float64, copy=False) @ coefficients.T).T]


def _strip_magnitudes(index: Indices, block: Any, sizes: Floats) -> list[Floats]:
    return [(abs(block[:, index].astype(np.float64, copy=False)) @ sizes.T).T]


def plain_fits(design: Operator, coefficients: Floats) -> Floats:
    """A b, for each row b."""
    index = np.flatnonzero(coefficients.any(axis=0))
    if not design.has_entries:
        return design.multiply(index, coefficients[:, index])
    return np.hstack(over_strips(design, index, partial(_strip_fits, coefficients=coefficients[:, index])))


def _probed_magnitudes(design: Operator, coefficients: Floats) -> Floats:
    """A row's sum of k terms |a_j*b_j| is at most sqrt(k) times their length. With a normal factor on each
    coefficient, that length is the standard deviation of the row's fit."""
    index = np.flatnonzero(coefficients)
    factors = np.random.default_rng(0).standard_normal((_PROBES, len(index)))
    fits = design.multiply(index, factors * coefficients[index])
    magnitudes: Floats = _MARGIN * np.sqrt(len(index) / _PROBES) * np.hypot.reduce(fits)
    return magnitudes


def fit_magnitudes(design: Operator, coefficients: Floats) -> Floats:
    """|A| |b|: what each row's fit would be if nothing cancelled. There may be a b for each output.

    If the entries would cost a product for each row it is a generous estimate, as an operator's lengths are.
    """
    index = np.flatnonzero(np.atleast_2d(coefficients).any(axis=0))
    if not design.can_form(len(index)):
        return np.apply_along_axis(partial(_probed_magnitudes, design), -1, coefficients)
    sizes = np.abs(coefficients[..., index])
    return np.concatenate(over_strips(design, index, partial(_strip_magnitudes, sizes=sizes)), axis=-1)
