"""How much of the fitted data each level of a factor had, which gives the factor's average effect."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.data.tables.encoder import Encoder
from sparsefit.solutions import SparseRows


def level_weights(encoding: dict[str, Any], sums: Floats, total: float) -> dict[str, list[float]]:
    """The weight of each level's rows, from each indicator's weighted sum and the weight of all rows."""
    encoder = Encoder.of(encoding)
    weights = {}
    for name, features in encoder.indicators.items():
        own = sums[features].tolist()
        weights[name] = [max(total - sum(own), 0.0), *own] if encoder.factors[name]["drop_first"] else own
    return weights


def average_effects(rows: SparseRows, encoding: dict[str, Any], factor: str, weights: list[float]) -> Floats:
    """sum(w_l * b_l) / sum(w_l) over a factor's levels l, for each row of coefficients b.

    A first level that has no indicator has b_l = 0.
    """
    features = Encoder.of(encoding).indicators[factor]
    shares = np.array(weights[len(weights) - (features.stop - features.start) :]) / sum(weights)
    own = (rows.columns >= features.start) & (rows.columns < features.stop)
    terms = rows.values[own] * shares[rows.columns[own] - features.start]
    return np.bincount(rows.owners()[own], terms, len(rows)).astype(np.float64)
