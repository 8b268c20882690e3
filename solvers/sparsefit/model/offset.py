"""The offset: a known part of each row's fit, given as it is or as an exposure."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import LONGEST, Floats
from sparsefit.design.in_memory import real_array
from sparsefit.errors import InputError


def offset_of(offset: Any, exposure: Any, height: int) -> Floats | None:
    """The offset, or the logarithm of the exposure. At most one of them is given."""
    if offset is None and exposure is None:
        return None
    name = "the offset" if exposure is None else "the exposure"
    values: Floats = np.array(real_array(offset if exposure is None else exposure, name), np.float64)
    if values.shape != (height,):
        raise InputError(
            f"{name} has {values.size} values for {height} rows. Give one for each.", about_data=True
        )
    is_usable = (np.abs(values) < LONGEST) & ((values > 0) | (exposure is None))
    if not is_usable.all():
        row = int(is_usable.argmin())
        rule = "a finite number under 1e150" if exposure is None else "above 0, and finite"
        raise InputError(
            f"{name} is {values[row]:g} in row {row + 1}. It must be {rule}: correct or drop the row.",
            about_data=True,
        )
    return values if exposure is None else np.log(values)
