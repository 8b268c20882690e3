"""A digest of the numbers of a problem, whatever file, order, type or storage holds them."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.in_memory import in_memory
from sparsefit.design.operator import Operator

# What comes before each vector's checksum, so that none can be taken for another.
_MARKS = {"weights": [], "offset": [-1], "exposure": [-2], "strata": [-3]}


def _first_rows(strata: Indices) -> Floats:
    """For each row, the first of its stratum: the partition, whatever its parts are called."""
    _, firsts, parts = np.unique(strata, return_index=True, return_inverse=True)
    return firsts[parts].astype(np.float64)


def data_digest(
    design: Operator,
    response: Any,
    weights: Floats | None,
    offset: Floats | None,
    exposure: Floats | None,
    strata: Indices | None = None,
    has_entries: bool = True,
) -> str:
    """`response` is n x q. The checksums catch accidents; against forgery, `verify` redoes the arithmetic.

    An exposure stands in for the offset that is its logarithm, whose last bit depends on the machine. So
    do an operator's products, and a problem that was posed with one has only its shape in the digest.
    """
    vectors = {"weights": weights, "offset": offset if exposure is None else None, "exposure": exposure}
    vectors["strata"] = None if strata is None else _first_rows(strata)
    checksums = [
        design.checksum() if has_entries and design.has_entries else 0,
        in_memory(response).checksum(),
    ]
    for name, vector in vectors.items():
        if vector is not None:
            checksums += [*_MARKS[name], in_memory(vector.reshape(len(vector), -1)).checksum()]
    return hashlib.sha256(
        " ".join(map(str, (*design.shape, response.shape[1], *checksums))).encode()
    ).hexdigest()
