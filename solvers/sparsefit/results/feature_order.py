"""Numbers that are keyed by features' names, as they were typed or as a result's CSV has them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.errors import InputError
from sparsefit.results.csv_text import CsvText


def unguarded(keyed: Mapping[Any, float], names: Sequence[str]) -> dict[Any, float]:
    """Take off the quote that guards a name against spreadsheets."""
    guard = CsvText().guard
    originals = {guard(name): name for name in names}
    if not keyed.keys() <= originals.keys():
        originals |= {name: name for name in names}
    return {originals.get(key, key): value for key, value in keyed.items()}


def in_feature_order(origin: str, keyed: Mapping[str, float], names: Sequence[str]) -> Floats:
    """A coefficient for each name: 0 for those that are left out."""
    places = {name: place for place, name in enumerate(names)}
    values = np.zeros(len(names), np.result_type(np.array(list(keyed.values())), np.float64))
    for key, value in unguarded(keyed, names).items():
        if key not in places:
            raise InputError(
                f"{origin}: names {key!r}, which is not a feature of the data. "
                "Check the names and the options."
            )
        values[places[key]] = value
    return values
