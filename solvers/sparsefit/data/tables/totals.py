"""Recognize a last row of totals by its arithmetic, whatever it is called."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.data.tables.table import BLOCK_SIZE, Table, place_of_row
from sparsefit.errors import InputError

# Totals are taken before the cells are rounded for saving.
_TOLERANCE = 1e-3
# In a shorter table of bare numbers, sums come about by chance.
_ROWS_WITHOUT_LABEL = 10


@np.errstate(all="ignore")
def refuse_totals(tables: Sequence[Table], features: Sequence[str], response: Floats) -> None:
    """Refuse a last row whose response is the sum of the others, unless its features are those of data."""
    others = np.nan_to_num(response[:-1])
    if np.count_nonzero(others) < 3 or not math.isclose(response[-1], others.sum(), rel_tol=_TOLERANCE):
        return
    is_short = len(response) < _ROWS_WITHOUT_LABEL
    if is_short and len(tables[0].numeric) == len(tables[0].columns.names):
        return
    sums, squares, counts, last = np.zeros((4, len(features)))
    for table in tables:
        for block in table.blocks(features, [], BLOCK_SIZE):
            sums += np.nansum(block.numbers, axis=0)
            squares += np.nansum(block.numbers**2, axis=0)
            counts += np.isfinite(block.numbers).sum(axis=0)
            last = block.numbers[-1]
    # Neither a constant column nor a lone entry repeated in the last row says anything.
    varies = ~np.isclose(squares * counts, sums**2, atol=0) & ~np.isclose(squares, 2 * last**2, atol=0)
    is_sum = np.isclose(last, sums - last, _TOLERANCE, 0)
    is_mean = np.isclose(last, (sums - last) / (counts - 1), _TOLERANCE, 0)
    # Rates and ratios in a row of totals are often neither, so a quarter of its numbers is enough.
    is_summary = 4 * (varies & (is_sum | is_mean)).sum() >= np.isfinite(last).sum()
    if is_summary and (features or not is_short):
        place = place_of_row(tables, len(response) - 1)
        raise InputError(f"{place}: is a row of totals. Delete it or, if it is data, move it up.")
