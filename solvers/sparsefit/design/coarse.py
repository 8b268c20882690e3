"""A copy of a large dense matrix in eight bits an entry, whose products come with a proved bound.

Column a is centre + step*q + e, with q whole and at most 127 in size. A vector v is s*w + f, with w in
16 bits. The rough product is centre*sum(v) + step*s*q'w, in which q'w is exact, so it errs by

    |e'v + step*q'f|  <=  (||e|| + step*||q|| / 2^14) * max(||v||, 2^14*||f||)  <=  radius * size.

||e||/step is measured in single precision, to within 1% and sqrt(n)/2^13, and ||q||/2^14 is under
0.008*sqrt(n). The radius also has (n + 4)*eps*sqrt(n)*|centre|, for the rounding of the centre and of the
first term.
"""

from __future__ import annotations

from contextvars import ContextVar
from weakref import WeakKeyDictionary

import numpy as np

from sparsefit.arrays import Floats, aligned_table
from sparsefit.contexts import Setting
from sparsefit.design.dense import DenseDesign
from sparsefit.design.operator import Operator
from sparsefit.kernels import compiled
from sparsefit.threads import split_among_threads

_LINE = 64  # entries, to which a column is padded; the vectors' padding is zeros
_BYTE_WORK = 1 / 8  # of a multiplication in float64


class CoarseCopy:
    def __init__(self, design: DenseDesign, vector: Floats) -> None:
        """The pass that makes the copy also finds `product`, which is vector @ A."""
        height, width = design.shape
        self._whole = aligned_table(width, height + -height % _LINE, np.int8)
        self._figures = np.empty((5, width))
        self.radii, self.product, self.lengths = self._figures[2:]

        def coarsen(first: int, end: int) -> None:
            for part, panel in design.panels(first, end):
                if panel.strides[0] == panel.itemsize:
                    compiled.coarsen_columns(panel.T, vector, self._whole[part], self._figures[:, part])
                else:
                    compiled.coarsen_rows(panel, vector, self._whole[part], self._figures[:, part])

        split_among_threads(coarsen, width, design.pass_cost)

    def correlate(self, vectors: Floats) -> tuple[Floats, Floats]:
        """About vectors @ A, and the vectors' sizes: entry (k, j) is within sizes[k]*radii[j]."""
        width, length = self._whole.shape
        shorts, out = aligned_table(len(vectors), length, np.int16), np.empty((len(vectors), width))
        shorts[:] = 0
        figures = compiled.shorten(vectors, shorts)

        def multiply(first: int, end: int) -> None:
            part = slice(first, end)
            compiled.coarse_correlate(
                self._whole[part], self._figures[:, part], shorts, figures, out[:, part]
            )

        split_among_threads(multiply, width, _BYTE_WORK * self._whole.size * (1 + len(vectors) / 2))
        return out, figures[2]


# By matrix. Outside a run a copy is dropped with the dictionary that it was put in.
_copies: ContextVar[WeakKeyDictionary[Operator, CoarseCopy]] = ContextVar("copies")


def keeping_coarse_copies() -> Setting:
    """Copies last for this block, which is a run: its folds share them, and its fit does not hold them."""
    return Setting(_copies, WeakKeyDictionary())


def coarse_copies() -> WeakKeyDictionary[Operator, CoarseCopy]:
    return _copies.get(WeakKeyDictionary())
