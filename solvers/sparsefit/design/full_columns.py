"""Dense copies in single precision of the fullest sparse columns, on which descent is much faster."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.dense_columns import DenseColumns

_WRITING_WORK = 2  # for each entry of a copy


class FullColumns:
    """Each is made once, and serves in later rounds."""

    def __init__(self, height: int, width: int) -> None:
        self._copies = DenseColumns.empty(height, np.float32)
        self._places = np.full(width, -1)  # by column of the matrix

    def lend(self, quadratic: Any, index: Indices) -> None:
        """To the compiled form of these columns of the matrix."""
        fresh = np.flatnonzero(quadratic.are_full(len(index)) & (self._places[index] < 0))
        self._places[index[fresh]] = len(self._copies.table) + np.arange(len(fresh))

        def write(part: slice, out: Floats) -> None:
            quadratic.write_dense(fresh[part], out)

        self._copies = self._copies.extended(len(fresh), write, _WRITING_WORK)
        quadratic.use_copies(self._copies.table, self._places[index])
