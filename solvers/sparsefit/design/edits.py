"""Changes to a matrix that stays in its file, which are made to each part as it is read."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.operator import Operator
from sparsefit.records import record


@record
class Edits:
    """`shift` is subtracted from each row, and each patch adds its changes at its rows and columns."""

    shift: Floats | None = None
    patches: tuple[tuple[Indices, Indices, Floats], ...] = ()

    def shifted(self, shift: Floats) -> Edits:
        return replace(self, shift=shift if self.shift is None else self.shift + shift)

    def patched(self, rows: Indices, columns: Indices, changes: Floats) -> Edits:
        return replace(self, patches=(*self.patches, (rows, columns, changes)))

    def within(self, top: int, left: int, shape: tuple[int, int]) -> Edits:
        """Those of the rectangle of this shape whose corner is at (top, left)."""
        patches = []
        for rows, columns, changes in self.patches:
            inside = (rows >= top) & (rows < top + shape[0]) & (columns >= left) & (columns < left + shape[1])
            patches.append((rows[inside] - top, columns[inside] - left, changes[inside]))
        return Edits(None if self.shift is None else self.shift[left : left + shape[1]], tuple(patches))

    def applied(self, design: Operator) -> Operator:
        for patch in self.patches:
            design = design.patched(*patch)
        return design.shifted(self.shift) if self.shift is not None and np.any(self.shift) else design
