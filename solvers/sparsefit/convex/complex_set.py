"""The working set of a complex matrix: both parts of some of its columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.convex.output_set import OutputSet
from sparsefit.design.complex_outputs import ComplexPlaces, paired_gram
from sparsefit.kernels import compiled


class ComplexSet(OutputSet):
    """Every response has the Gram matrix of one response's columns, which is as large as the parts'."""

    _places: ComplexPlaces
    _paired: Floats | None = None

    def change(self, added: Indices, kept: Mask | None = None) -> Indices:
        self._paired = None
        positions = super().change(added, kept)
        lengths, slots = self._features.norms, self._places.slots
        self.norms = np.hypot(lengths[slots], lengths[slots ^ 1])
        return positions

    def _of_responses(self, one: Any) -> Any:
        return one if self._places.count == 2 else self._places.by_response.quadratic(one)

    def on_gram(self) -> Any:
        if self._paired is None:
            self._paired = paired_gram(self._features.gram())
        return self._of_responses(compiled.PairedGram(self._paired))

    def on_columns(self, may_round: bool) -> Any:
        return self._of_responses(compiled.Paired(self._features.on_columns(may_round)))

    def gram_sweep_work(self) -> float:
        return super().gram_sweep_work() / 2

    def gram_fits(self, count: int) -> bool:
        """Two Gram matrices of the parts take what one of sqrt(2) times as many would."""
        return self._features.gram_fits(int(2**1.5 * count / self._places.count))
