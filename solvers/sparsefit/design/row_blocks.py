"""The work on chosen columns of Z that takes their entries, a block of rows at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.bad_entries import refuse_entries
from sparsefit.design.in_memory import is_sparse
from sparsefit.design.layout import Layout
from sparsefit.design.memory import budget, setting_aside
from sparsefit.design.operator import Operator, Result
from sparsefit.design.span import triangular_factors
from sparsefit.design.statistics import summarize, summarizing_bytes
from sparsefit.design.transform import Transform

_STRIP_CELLS = 1 << 19


def _in_strips(
    function: Callable[..., Result],
    merge: Callable[[Result, Result], Result],
    source: Indices,
    origins: Floats,
    transform: Transform,
    height: int,
    block: Any,
    *vectors: Floats,
) -> Result:
    columns = block[:, source].tocsr() if is_sparse(block) else block[:, source]

    def run(top: int) -> Result:
        strip = columns[top : top + height]
        table = transform.apply((strip.toarray() if is_sparse(strip) else strip) - origins).T
        return function(table, *(vector[..., top : top + height] for vector in vectors))

    return reduce(merge, map(run, range(0, max(block.shape[0], 1), height)))


class RowBlocks:
    """Z is `matrix` less its `origins`, if any, in the layout's order and times `transform`."""

    def __init__(
        self, matrix: Operator, origins: Floats | None, layout: Layout, transform: Transform
    ) -> None:
        self._matrix, self._origins, self._layout, self._transform = matrix, origins, layout, transform
        self.passes = 0

    def _all_origins(self) -> Floats:
        return np.zeros(self._matrix.shape[1]) if self._origins is None else self._origins

    def gram(self, index: Indices, weights: Floats | None, beside: float) -> Floats:
        """Any centring is by these `weights`. The caller holds `beside` bytes meanwhile."""
        self.passes += 1
        source, centre, height = self._layout.source(index), self._layout.centre, self._matrix.shape[0]
        if not (budget().is_remote or budget().fits(beside + summarizing_bytes(len(index)))):
            from sparsefit.design.streamed_gram import streamed_gram

            weights = np.ones(height) if weights is None else weights
            return streamed_gram(self._matrix, source, weights, centre, self._transform, index)
        with setting_aside(beside):
            products = summarize(self._matrix, np.empty((0, height)), weights, centre, source)[0].scatter
        return self._transform.on_both_sides(products, index)

    def factor(self, index: Indices, weights: Floats) -> Floats:
        """An R for which R'R is that Gram matrix, by QR."""
        self.passes += 1
        layout = self._layout
        [factor] = triangular_factors(
            self._matrix, [layout.source(index)], self._all_origins(), weights, layout.centre
        )
        if not np.isfinite(factor).all():
            refuse_entries(self._matrix)
        return self._transform.apply(factor, index)

    def reduce(
        self,
        index: Indices,
        function: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        *vectors: Floats,
    ) -> Result:
        """As `Operator.reduce`, for a function of dense strips of Z[:, index], whose columns are rows."""
        self.passes += 1
        source, transform = self._layout.source(index), Transform(self._transform.block(index))
        height = max(budget().temporary_lines(len(index), _STRIP_CELLS), 16)
        on_block = partial(
            _in_strips, function, merge, source, self._all_origins()[source], transform, height
        )
        return self._matrix.narrowed(source).reduce(on_block, merge, *vectors, height=height)
