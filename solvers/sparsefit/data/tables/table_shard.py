"""Rows of a table that stay on disk, and are read and encoded again for each pass."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Indices
from sparsefit.data.tables.encoder import Encoder
from sparsefit.data.tables.table import Table
from sparsefit.design.stamps import FileStamp
from sparsefit.errors import InputError
from sparsefit.records import record


@record
class TableShard:
    table: Table
    stamp: FileStamp
    encoder: Encoder
    rows: int
    # The table's rows that are left out, in rising order.
    dropped: Indices
    block_size: int

    def blocks(self) -> Iterator[Any]:
        self.stamp.check()
        encoder, total = self.encoder, self.rows + len(self.dropped)
        step = max(1, self.block_size // encoder.row_size)
        start = 0
        try:
            for block in self.table.blocks(
                encoder.numbers, encoder.texts, encoder.size_of_blocks(self.block_size)
            ):
                first, last = np.searchsorted(self.dropped, [start, start + block.rows])
                kept = np.ones(block.rows, bool)
                kept[self.dropped[first:last] - start] = False
                start += block.rows
                if start > total:
                    break
                matrix = encoder.encode(block, kept)
                for row in range(0, matrix.shape[0], step):
                    yield matrix if matrix.shape[0] <= step else matrix[row : row + step]
        except InputError:
            # A file that is being rewritten looks damaged, but the change is the cause to report.
            self.stamp.check()
            raise
        self.stamp.check()
        if start != total:
            raise self.table.source.damaged(f"it no longer has {total} rows")
