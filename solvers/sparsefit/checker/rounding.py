"""The checker's model of rounding. docs/rounding.md derives every bound from it."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON

# Singular values of unit columns under this share of the largest count as zero.
RANK_CUT = 1e-12


def growth(terms: Any) -> Any:
    """A sum of this many products errs by at most this share of the sum of their magnitudes.

    Errors that are independent add up like a random walk: Higham and Mary, "A new approach to probabilistic
    rounding error analysis" (2019). Four roundings are for what is done to the terms and to the sum.
    """
    return (4 + np.sqrt(terms)) * EPSILON


def varies(spreads: Any, means: Any) -> Any:
    """Whether columns spread by more than the rounding of their means. Standardizing leaves the others."""
    return spreads > 16 * EPSILON * np.abs(means)


def is_constant(spreads: Any, means: Any) -> Any:
    """Whether columns spread by so little that it is only the error of centring them."""
    return spreads <= 1e-3 * EPSILON * np.abs(means)
