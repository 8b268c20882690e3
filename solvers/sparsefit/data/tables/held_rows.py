"""The rows of a table, kept in memory as they are surveyed so that the file is parsed only once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparsefit.arrays import Indices, Mask, offsets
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


def _rows_by_level(codes: Indices, factor: dict[str, Any]) -> tuple[Indices, Indices]:
    """Return the rows of one level after another, and the count of each, for the levels with an indicator."""
    levels, dropped = len(factor["levels"]), int(factor["drop_first"])
    counts = np.bincount(codes, minlength=levels)
    # NumPy sorts integers of up to 16 bits in linear time.
    order = np.argsort(codes.astype(np.min_scalar_type(levels)), kind="stable")
    return order[counts[:dropped].sum() :], counts[dropped:]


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

    def _entries(self, encoder: Encoder) -> Iterator[tuple[Indices, Any, Indices]]:
        """For each column of the table: the rows and the values of its features, and how many each has."""
        numbers, codes = zip(*map(encoder.numbers_and_codes, self.blocks.values()), strict=True)
        # Each of these gives one column after another, as a piece from each block.
        number_columns, code_columns = (
            zip(*(part.T for part in own), strict=True) for own in (numbers, codes)
        )
        for name in encoder.columns:
            if factor := encoder.factors.get(name):
                rows, counts = _rows_by_level(np.concatenate(next(code_columns)), factor)
                yield rows, 1.0, counts
            else:
                column = np.concatenate(next(number_columns))
                rows = np.flatnonzero(column)
                yield rows, column[rows], np.array([len(rows)])

    def _sparse(self, encoder: Encoder) -> Any:
        """By column, as the solvers hold it, which spares them a conversion and a second copy."""
        from scipy import sparse

        most = self.rows * len(encoder.columns)
        index_type: Any = np.int32 if most < 2**31 else np.int64
        values, rows = np.empty(most), np.empty(most, index_type)
        counts, end = [], 0
        for own_rows, own_values, own_counts in self._entries(encoder):
            start, end = end, end + len(own_rows)
            rows[start:end], values[start:end] = own_rows, own_values
            counts.append(own_counts)
        starts = offsets(np.concatenate(counts)).astype(index_type)
        return sparse.csc_array((values[:end], rows[:end], starts), (self.rows, encoder.width))

    def _dense(self, encoder: Encoder) -> Any:
        matrix, tops = np.empty((self.rows, encoder.width), order="F"), list(self.blocks)

        def fill(first: int, end: int) -> None:
            for top in tops[first:end]:
                block = self.blocks.pop(top)
                encoder.encode(block, out=matrix[top : top + block.rows])

        split_among_threads(fill, len(tops), matrix.size)
        return matrix
