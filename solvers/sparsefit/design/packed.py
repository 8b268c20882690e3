"""A few columns, in either form that the inner solvers read, and their Gram matrix."""

from __future__ import annotations

from math import isqrt
from typing import TypeAlias

from sparsefit.arrays import Floats
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.sparse_columns import SparseColumns
from sparsefit.kernels import compiled
from sparsefit.threads import split_among_threads

# A Gram matrix's multiplications run this many times faster than those of a matrix times a vector.
_GRAM_ADVANTAGE = 6

Packed: TypeAlias = DenseColumns | SparseColumns


def extend_gram(columns: Packed, gram: Floats, first: int, end: int) -> None:
    """Fill in rows and columns first..end of a Gram matrix whose corner before `first` is known."""

    def fill(low: int, high: int) -> None:
        # Threads get equal areas of the triangle, not equal numbers of rows.
        top, bottom = (isqrt(first**2 + area) for area in (low, high))
        if top < bottom:
            columns.gram_rows(top, bottom, gram[top:bottom])
            compiled.mirror(gram, top, bottom)

    area = end**2 - first**2
    split_among_threads(fill, area, area / 2 * columns.cost / max(end, 1) / _GRAM_ADVANTAGE)
