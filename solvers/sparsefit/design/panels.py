"""A mapped matrix that is stored by column, worked on a panel of columns at a time.

A block of its rows would touch every page of a wide file, and a panel touches only its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, side_by_side
from sparsefit.design.dense import DenseDesign
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.edits import Edits
from sparsefit.design.moments import Moments
from sparsefit.design.operator import Operator, Result, slices_of
from sparsefit.design.pages import Pages


class PanelDesign(Operator):
    """Of a complex matrix, it is the real one that has the two parts of each column in turn."""

    def __init__(self, pages: Pages, edits: Edits | None = None) -> None:
        self.parts_per_entry = 1 + np.iscomplexobj(pages.matrix)
        self.shape = pages.matrix.shape[0], self.parts_per_entry * pages.matrix.shape[1]
        self.pass_cost = self.parts_per_entry * pages.matrix.size
        self._pages = pages
        self._edits = edits or Edits()
        self._checksums: dict[int, int] = {}  # by first row, since each takes a pass over the file

    def _design_of(self, part: Any, top: int, left: int) -> Any:
        """The rectangle whose corner is at (top, left), patched and shifted."""
        part = side_by_side(part) if np.iscomplexobj(part) else part
        return self._edits.within(top, left, part.shape).applied(DenseDesign(part))

    def _placed(self) -> Iterator[tuple[slice, Any]]:
        for place, part in self._pages.parts():
            yield slice(self.parts_per_entry * place.start, self.parts_per_entry * place.stop), part

    def _panels(self) -> Iterator[tuple[slice, DenseDesign]]:
        for place, part in self._placed():
            yield place, self._design_of(part, 0, place.start)

    def _panels_holding(self, index: Indices) -> Iterator[tuple[Indices, Indices, DenseDesign]]:
        """Yield the places in `index` of a panel's columns, their numbers in the panel, and the panel."""
        for place, part in self._placed():
            chosen = np.flatnonzero((index >= place.start) & (index < place.stop))
            if len(chosen):
                yield chosen, index[chosen] - place.start, self._design_of(part, 0, place.start)

    def correlate(self, vectors: Floats) -> Floats:
        products = np.empty((len(vectors), self.shape[1]))
        for place, panel in self._panels():
            products[:, place] = panel.correlate(vectors)
        return products

    def multiply(self, index: Indices, values: Floats) -> Floats:
        fitted = np.zeros((len(values), self.shape[0]))
        for chosen, columns, panel in self._panels_holding(index):
            fitted += panel.multiply(columns, np.ascontiguousarray(values[:, chosen]))
        return fitted

    def columns(self, index: Indices) -> DenseColumns:
        table = np.empty((len(index), self.shape[0]))
        for chosen, columns, panel in self._panels_holding(index):
            table[chosen] = panel.columns(columns).table
        return DenseColumns(table)

    def moments(self, weights: Floats, centre: bool = True) -> Moments:
        parts = [panel.moments(weights, centre) for _, panel in self._panels()]
        return Moments(
            parts[0].weight,
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.squares for part in parts]),
            np.concatenate([part.spreads for part in parts]),
            np.hstack([part.remainders for part in parts]),
        )

    def checksum(self, first_row: int = 0) -> int:
        if first_row not in self._checksums:
            parts = (panel.checksum(first_row, place.start) for place, panel in self._panels())
            self._checksums[first_row] = sum(parts) % 2**64
        return self._checksums[first_row]

    def shifted(self, shift: Floats) -> PanelDesign:
        return PanelDesign(self._pages, self._edits.shifted(shift))

    def patched(self, rows: Indices, columns: Indices, changes: Floats) -> PanelDesign:
        return PanelDesign(self._pages, self._edits.patched(rows, columns, changes))

    def reduce(
        self,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *vectors: Any,
        height: int | None = None,
    ) -> Result:
        step = self._pages.block_height()

        def run(top: int) -> Result:
            block = self._design_of(self._pages.rows(top, top + step).copy(), top, 0)
            return block.reduce(function, merge, *slices_of(vectors, top, top + step), height=height)

        return functools.reduce(merge, map(run, range(0, self.shape[0], step)))
