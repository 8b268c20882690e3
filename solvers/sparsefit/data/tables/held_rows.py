"""The rows of a table, kept in memory as they are surveyed so that the file is parsed only once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsefit.arrays import Mask
from sparsefit.data.tables.encoder import Encoder
from sparsefit.data.tables.table import Block, CountedRows, Table
from sparsefit.threads import split_among_threads


class HeldNumbers:
    """The rows of a table with no factors go into one array, which becomes the matrix itself."""

    def __init__(self, tables: Sequence[Table], width: int, room: int) -> None:
        declared = [table.declared_rows for table in tables]
        if None in declared:
            # Pages that are never written cost nothing, so the guess is generous. Only C order can grow.
            size = min(room, 4 * sum(table.source.size for table in tables))
            self.numbers = np.empty((size // (8 * width), width))
        else:
            self.numbers = np.empty((sum(filter(None, declared)), width), order="F")
        self.rows = 0
        self.places: list[slice] = []

    def add(self, block: Block, kept: Mask) -> None:
        place = slice(self.rows, self.rows + int(kept.sum()))
        width = self.numbers.shape[1]
        if place.stop > len(self.numbers):
            self.numbers.resize((place.stop * 5 // 4, width), refcheck=False)
        self.numbers[place] = block.numbers[slice(None) if kept.all() else kept, :width]
        self.places.append(place)
        self.rows = place.stop

    def encode(self, encoder: Encoder) -> Any:
        if self.numbers.flags.c_contiguous:
            self.numbers.resize((self.rows, self.numbers.shape[1]), refcheck=False)
        elif self.rows < len(self.numbers):
            self.numbers = np.asfortranarray(self.numbers[: self.rows])
        if encoder.fills is not None:
            for place in self.places:
                np.copyto(self.numbers[place], encoder.fills, where=np.isnan(self.numbers[place]))
        return self.numbers


class HeldBlocks:
    """The rows of a table with factors stay in their blocks until every level is known."""

    def __init__(self) -> None:
        self.blocks: dict[int, Block] = {}
        self.rows = 0

    def add(self, block: Block, kept: Mask) -> None:
        if not kept.any():
            return
        chosen: Any = slice(None) if kept.all() else kept
        texts = [words.select(chosen) for words in block.texts]
        # The survey has raised every error that these rows hold, and their own origin holds their text.
        self.blocks[self.rows] = Block(block.numbers[chosen], texts, CountedRows("", 0))
        self.rows += int(kept.sum())

    def encode(self, encoder: Encoder) -> Any:
        import pyarrow as pa

        matrix = self._sparse(encoder) if encoder.sparse else self._dense(encoder)
        self.blocks.clear()
        # The blocks may have been Arrow's, which would keep their memory from the fit.
        pa.default_memory_pool().release_unused()
        return matrix

    def _sparse(self, encoder: Encoder) -> Any:
        from scipy import sparse

        return sparse.vstack(list(map(encoder.encode, self.blocks.values())), format="csr")

    def _dense(self, encoder: Encoder) -> Any:
        matrix, tops = np.empty((self.rows, encoder.width), order="F"), list(self.blocks)

        def fill(first: int, end: int) -> None:
            for top in tops[first:end]:
                block = self.blocks.pop(top)
                encoder.encode(block, out=matrix[top : top + block.rows])

        split_among_threads(fill, len(tops), matrix.size)
        return matrix
