"""A matrix in a file of raw numbers, as shards."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from sparsefit.design.shards import FileStamp, Shards
from sparsefit.records import record

_BLOCK_ROWS = 1 << 16


@record
class MappedShard:
    """Rows `first` to `end`. The file is mapped anew for each pass, so no page stays pinned between them."""

    stamp: FileStamp
    offset: int
    shape: tuple[int, int]
    dtype: str
    order: Literal["C", "F"]
    first: int
    end: int

    @property
    def rows(self) -> int:
        return self.end - self.first

    def blocks(self) -> Iterator[Any]:
        for top in range(self.first, self.end, _BLOCK_ROWS):
            self.stamp.check()
            whole = np.memmap(self.stamp.path, self.dtype, "r", self.offset, self.shape, self.order)
            yield np.asarray(whole[top : min(top + _BLOCK_ROWS, self.end)])
        self.stamp.check()


def mapped_shards(matrix: Any, workers: int) -> Shards:
    """Split a memory map by rows. For one process a wide matrix stays whole, and is read in file order."""
    height, width = matrix.shape
    count = min(max(workers, -(-height // _BLOCK_ROWS)), height)
    stamp = FileStamp.of(matrix.filename)
    order: Literal["C", "F"] = "C" if matrix.flags.c_contiguous else "F"
    edges = pairwise(height * part // count for part in range(count + 1))
    return Shards(
        [MappedShard(stamp, matrix.offset, matrix.shape, matrix.dtype.str, order, *edge) for edge in edges],
        width,
    )
