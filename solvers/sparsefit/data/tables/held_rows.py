"""The rows of a table, kept in memory as they are surveyed so that the file is parsed only once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsefit.arrays import Mask
from sparsefit.data.tables.encoder import Encoder
from sparsefit.data.tables.table import Block, CountedRows, Table, Words
from sparsefit.threads import split_among_threads


class HeldRows:
    """The numbers go into one array, which for a table with no factors becomes the matrix itself."""

    def __init__(self, tables: Sequence[Table], width: int, room: int) -> None:
        declared = [table.declared_rows for table in tables]
        if None in declared:
            # Pages that are never written cost nothing, so the guess is generous. Only C order can grow.
            size = min(room, 4 * sum(table.source.size for table in tables))
            self.numbers = np.empty((size // max(8 * width, 1), width))
        else:
            self.numbers = np.empty((sum(filter(None, declared)), width), order="F")
        self.rows = 0
        self.blocks: list[tuple[slice, list[Words]]] = []

    def add(self, block: Block, kept: Mask) -> None:
        chosen: Any = slice(None) if kept.all() else kept
        place = slice(self.rows, self.rows + int(kept.sum()))
        width = self.numbers.shape[1]
        if place.stop > len(self.numbers):
            self.numbers.resize((place.stop * 5 // 4, width), refcheck=False)
        self.numbers[place] = block.numbers[chosen, :width]
        self.blocks.append((place, [words.select(chosen) for words in block.texts]))
        self.rows = place.stop

    def encode(self, encoder: Encoder) -> Any:
        if self.numbers.flags.c_contiguous:
            self.numbers.resize((self.rows, self.numbers.shape[1]), refcheck=False)
        elif self.rows < len(self.numbers):
            self.numbers = np.asfortranarray(self.numbers[: self.rows])
        if not encoder.texts and encoder.fills is None:
            return self.numbers

        def encoded(held: tuple[slice, list[Words]]) -> Any:
            # The survey has raised every error that these rows hold, so their origin is never asked for.
            return encoder.encode(Block(self.numbers[held[0]], held[1], CountedRows("", 0)))

        if encoder.sparse:
            from scipy import sparse

            return sparse.vstack(list(map(encoded, self.blocks)), format="csr")
        matrix = np.empty((self.rows, encoder.width), order="F") if encoder.texts else self.numbers

        def fill(first: int, end: int) -> None:
            for held in self.blocks[first:end]:
                matrix[held[0]] = encoded(held)

        split_among_threads(fill, len(self.blocks), matrix.size)
        return matrix
