"""A copy of a few columns, for many fits that need no others."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Indices, both_parts
from sparsefit.design.in_memory import in_memory, is_sparse
from sparsefit.design.memory import budget
from sparsefit.design.operator import Operator

# The copy is not set aside from the budget, so it may take only this share of what is left.
_ROOM_SHARE = 1 / 16


def _strips(index: Indices, block: Any) -> list[Any]:
    return [block[:, index]]


def with_only(design: Operator, index: Indices) -> tuple[Operator, Indices]:
    """A matrix with at least these columns, which rise, and the columns that it has.

    It is `design` itself if a copy would save little, or has no room.
    """
    if design.is_complex:
        from sparsefit.design.complex_storage import ComplexDesign

        parts, kept = with_only(design.parts, both_parts(index if len(index) else np.zeros(1, np.int64)))
        return design if parts is design.parts else ComplexDesign(parts), kept[::2] // 2
    height, width = design.shape
    index = index if len(index) else np.zeros(1, np.int64)
    size = 8 * min(height * len(index), design.pass_cost) / _ROOM_SHARE
    if 2 * len(index) > width or not budget().fits(size) or size > (design.memory_limit or np.inf):
        return design, np.arange(width)
    if not design.can_form(len(index)):
        return design, np.arange(width)
    strips = design.narrowed(index).reduce(partial(_strips, index), operator.add)
    if not any(map(is_sparse, strips)):
        return in_memory(np.concatenate(strips)), index
    from scipy.sparse import csc_array, vstack

    return in_memory(vstack(list(map(csc_array, strips)), format="csc")), index
