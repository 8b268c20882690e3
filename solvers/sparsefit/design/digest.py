"""A digest of the numbers of a problem, whatever file, order, type or storage holds them."""

from __future__ import annotations

import hashlib
from typing import Any

from sparsefit.arrays import Floats
from sparsefit.design.base import Design
from sparsefit.design.in_memory import in_memory


def data_digest(design: Design, response: Any, weights: Floats | None, offset: Floats | None = None) -> str:
    """`response` is n x q. The checksums catch accidents; against forgery, `verify` redoes the arithmetic."""
    checksums = [design.checksum(), in_memory(response).checksum()]
    checksums += [] if weights is None else [in_memory(weights[:, None]).checksum()]
    checksums += [] if offset is None else [-1, in_memory(offset[:, None]).checksum()]
    return hashlib.sha256(
        " ".join(map(str, (*design.shape, response.shape[1], *checksums))).encode()
    ).hexdigest()
