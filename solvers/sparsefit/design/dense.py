"""A NumPy matrix in any order and of any real type."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, aligned_table
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.memory import TEMPORARY_CELLS, budget
from sparsefit.design.moments import Moments
from sparsefit.design.operator import Result, add_each, slices_of
from sparsefit.design.products import block_product, suits_own_loops, threaded_product
from sparsefit.design.watch import SMALL, Probe, Probed, watch_exactly
from sparsefit.kernels import compiled
from sparsefit.threads import serial_blas, split_among_threads, threaded_map

_TILE_CELLS = 1 << 16  # stays in the second-level cache
_FIRST_LEVEL_CELLS = 4096
_MANY_RESPONSES = 64
_PICKING_BY_COLUMN, _PICKING_BY_ROW = 2.5, 32  # by rows, each entry costs a line of the cache
_PANEL_WIDTH = 512  # a page of each row, and the most that `coarsen_rows` takes
_TILE_SIDE = 2048  # along the direction in which the matrix is stored


class DenseDesign(Probed):
    """A large matrix is never copied: if it needs converting or shifting, that is done tile by tile."""

    def __init__(self, matrix: Any, shift: Floats | None = None) -> None:
        self._by_column = abs(matrix.strides[0]) < abs(matrix.strides[1])
        self._matrix, self._shift = matrix, shift
        self.shape, self.pass_cost = matrix.shape, matrix.size
        self.picking_cost = _PICKING_BY_COLUMN if self._by_column else _PICKING_BY_ROW
        inner, outer = matrix.strides if self._by_column else matrix.strides[::-1]
        is_usable = matrix.flags.aligned and inner == matrix.itemsize and outer > 0 and shift is None
        self._plain = is_usable and matrix.dtype == np.float64
        self._is_single = is_usable and matrix.dtype == np.float32
        if not self._plain and matrix.size <= budget().temporary_cells(TEMPORARY_CELLS):
            self._matrix, self._shift, self._plain = self._tile(slice(None), slice(None)), None, True

    def _tile(self, rows: slice, columns: slice) -> Floats:
        tile: Floats = self._matrix[rows, columns]
        if not self._plain:
            tile = tile.astype(np.float64, order="F" if self._by_column else "C")
            if self._shift is not None:
                tile -= self._shift[columns]
        return tile

    def _tiles(self, first: int, end: int) -> Iterator[tuple[slice, slice, Floats]]:
        """Cover a range of columns. How the rows are cut does not depend on the range."""
        cells = max(budget().temporary_cells(_TILE_CELLS), _TILE_SIDE)
        height = min(
            self.shape[0], _TILE_SIDE if self._by_column else cells // min(self.shape[1], _TILE_SIDE)
        )
        width = cells // height
        for left in range(first, end, width):
            for top in range(0, self.shape[0], height):
                rows, columns = slice(top, top + height), slice(left, min(left + width, end))
                yield rows, columns, self._tile(rows, columns)

    def _each_tile(self, function: Callable[[slice, slice, Floats], object]) -> None:
        """Call on every tile; no two threads get the same column."""

        def run(first: int, end: int) -> None:
            for rows, columns, tile in self._tiles(first, end):
                function(rows, columns, tile)

        split_among_threads(run, self.shape[1], self.pass_cost)

    def _lines(self, tile: Floats) -> Floats:
        return tile.T if self._by_column else tile

    def correlate(self, vectors: Floats) -> Floats:
        if self._plain:
            return self.remember(vectors, threaded_product(vectors, self._matrix))
        if self._is_single and suits_own_loops(vectors, self._matrix):
            return self.remember(vectors, threaded_product(vectors, self._matrix))
        out = np.zeros((len(vectors), self.shape[1]))
        self.add_correlations(out, vectors)
        return self.remember(vectors, out)

    def add_correlations(self, total: Floats, vectors: Floats) -> None:
        def add(rows: slice, columns: slice, tile: Floats) -> None:
            total[:, columns] += block_product(vectors[:, rows], tile)

        self._each_tile(add)

    def watch(self, other: Probe | None) -> Callable[[], bool]:
        if self.pass_cost > SMALL:
            return super().watch(other)
        return watch_exactly(self._matrix)

    def sample(self) -> Floats:
        return self._tile(slice(1), slice(None))

    def multiply(self, index: Indices, values: Floats) -> Floats:
        height, width = self.shape
        if len(index) * (2 if self._by_column else 8) < width:
            step = budget().temporary_lines(height)
            out = np.zeros((len(values), height))
            for first in range(0, len(index), step):
                out += self.columns(index[first : first + step]).multiply(values[:, first : first + step])
            return out
        whole = values
        if not np.array_equal(index, np.arange(width)):
            whole = np.zeros((len(values), width))
            whole[:, index] = values
        if self._plain:
            return threaded_product(whole, self._matrix.T)
        out = np.zeros((len(values), height))
        for rows, columns, tile in self._tiles(0, width):
            out[:, rows] += whole[:, columns] @ tile.T
        return out

    def residual_products(
        self, index: Indices, values: Floats, intercepts: Floats, responses: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """On tall data, many residuals are formed a few rows at a time, and never leave the cache."""
        is_small = self.pass_cost <= _FIRST_LEVEL_CELLS and self.shape[0] >= 2 * self.shape[1]
        if is_small and len(values) == len(responses) >= _MANY_RESPONSES:
            columns = self.columns(np.arange(self.shape[1])).dense()
            weights = np.ones(self.shape[0]) if weights is None else np.ascontiguousarray(weights)
            products: tuple[Floats, Floats, Floats] = compiled.small_residual_products(
                columns,
                np.ascontiguousarray(index),
                values,
                intercepts,
                np.ascontiguousarray(responses),
                weights,
            )
            return products
        step = max(_TILE_CELLS // len(values), 512)
        if len(values) < 8 or self.shape[0] < 4 * max(step, self.shape[1]):
            return super().residual_products(index, values, intercepts, responses, weights)

        def run(top: int) -> tuple[Floats, Floats, Floats]:
            block = DenseDesign(self._matrix[top : top + step], self._shift)
            return block.residual_products(
                index, values, intercepts, *slices_of((responses, weights), top, top + step)
            )

        return functools.reduce(add_each, threaded_map(run, range(0, self.shape[0], step)))

    def columns(self, index: Indices) -> DenseColumns:
        table = aligned_table(len(index), self.shape[0])
        if self._plain and self._by_column:
            compiled.gather_rows(self._matrix.T.view(np.uint8), index, table.view(np.uint8))
        elif self._plain:
            compiled.gather_columns(self._matrix, index, table)
        else:
            step = budget().temporary_lines(self.shape[0])
            for first in range(0, len(index), step):
                table[first : first + step] = self._matrix.T[index[first : first + step]]
        return DenseColumns(table) if self._shift is None else DenseColumns(table).centred(self._shift[index])

    @property
    def column_lines(self) -> Any:
        return self._matrix.T if self._by_column and (self._plain or self._is_single) else None

    def panels(self, first: int, end: int) -> Iterator[tuple[slice, Floats]]:
        """Cover a range of columns with whole ones, in float64 and in the order in which they are stored."""
        step = max(_TILE_CELLS // self.shape[0], 8) if self._by_column and not self._plain else _PANEL_WIDTH
        for left in range(first, end, step):
            columns = slice(left, min(left + step, end))
            yield columns, self._tile(slice(None), columns)

    def moments(self, weights: Floats, centre: bool = True) -> Moments:
        # Measured from the heaviest row, a column's offset cancels before anything is squared.
        heaviest = int(np.argmax(weights))
        origins = np.ascontiguousarray(self._tile(slice(heaviest, heaviest + 1), slice(None))[0])
        origins, sums = origins if centre else np.zeros(self.shape[1]), np.zeros((3, self.shape[1]))
        self._each_tile(
            lambda rows, columns, tile: compiled.add_dense_moments(
                self._lines(tile), self._by_column, weights[rows], origins[columns], sums[:, columns]
            )
        )
        return Moments.about(origins, float(weights.sum()), sums, centre).remeasured(
            origins, weights, self.columns
        )

    def checksum(self, first_row: int = 0, first_column: int = 0) -> int:
        parts: list[int] = []
        self._each_tile(
            lambda rows, columns, tile: parts.append(
                compiled.dense_checksum(
                    self._lines(tile), self._by_column, first_row + rows.start, first_column + columns.start
                )
            )
        )
        return sum(parts) % 2**64

    def shifted(self, shift: Floats) -> DenseDesign:
        return DenseDesign(self._matrix, shift if self._shift is None else self._shift + shift)

    def patched(self, rows: Indices, columns: Indices, changes: Floats) -> DenseDesign:
        matrix = self._matrix.astype(np.float64)
        matrix[rows, columns] += changes
        return DenseDesign(matrix, self._shift)

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *vectors: Any,
        height: int | None = None,
    ) -> Result:
        step = height or self.shape[0]

        def run(top: int) -> Result:
            rows = slice(top, top + step)
            block = self._matrix[rows] if self._shift is None else self._tile(rows, slice(None))
            return function(block, *slices_of(vectors, top, top + step))

        with serial_blas():
            return functools.reduce(merge, threaded_map(run, range(0, self.shape[0], step)))
