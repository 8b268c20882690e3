"""Naming the entry of a matrix that no fit can use."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from sparsefit.design.in_memory import is_sparse
from sparsefit.design.operator import Operator
from sparsefit.errors import InputError


def _first_unusable(block: Any, rows: Any) -> tuple[int, int, float] | None:
    if is_sparse(block):
        entries = block.tocoo()
        bad = np.flatnonzero(~np.isfinite(entries.data))
        places = zip(rows[entries.row[bad]], entries.col[bad], entries.data[bad], strict=True)
        return min(places, default=None)
    for row, column in np.argwhere(~np.isfinite(block))[:1]:
        return rows[row], column, block[row, column]
    return None


def refuse_entries(design: Operator) -> NoReturn:
    """Called when a product of the matrix overflowed, underflowed or is NaN, to say why."""
    design = design.parts
    height = max((1 << 20) // design.shape[1], 1)
    found = design.reduce(_first_unusable, lambda a, b: a or b, np.arange(design.shape[0]), height=height)
    if found is None:
        raise InputError(
            "the matrix has a column whose length is outside 1e-150 to 1e150. Change its units.",
            about_data=True,
        )
    row, column, value = found
    column //= design.parts_per_entry
    kind = "NaN" if np.isnan(value) else "an infinity"
    raise InputError(
        f"the matrix has {kind} in row {row + 1}, column {column + 1}. Fill it or drop the row.",
        about_data=True,
    )
