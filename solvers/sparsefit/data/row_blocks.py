"""What the readers hand back of the rows to predict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.data.vectors import Vector
from sparsefit.design.in_memory import is_sparse


@dataclass(eq=False, repr=False)
class NewRows:
    """A run of rows to predict, one for each row of the input."""

    matrix: Any
    ids: list[str] | None = None
    id_name: str | None = None
    # NaN where it is missing.
    response: Floats | None = None
    # False for a row that has no prediction, whose features are then meaningless. None if all have one.
    complete: Mask | None = None
    # What each row's fit gains: for an exposure, its logarithm.
    offset: Floats | None = None
    # The model's features that the matrix holds, in order. None if it holds them all.
    features: Indices | None = None
    # For each factor, any rows whose level the fit never saw. They have none of its indicators.
    unseen: dict[str, Mask] = field(default_factory=dict)
    # Only if the rules ask for them.
    strata: Vector | None = None

    def set_offset(self, given: Vector, kind: str | None, missing_rule: str) -> None:
        """An offset is never filled in: without it a row gets no prediction, if the rule allows gaps."""
        kind = kind or "offset"
        values = given.as_offsets(kind)
        missing = np.isnan(values)
        if missing_rule == "error":
            given.refuse(f"the {kind}", missing, "Fill it in, or use --missing drop.")
        if missing.any():
            self.complete = ~missing if self.complete is None else self.complete & ~missing
        self.offset = np.where(missing, 0.0, np.log(values) if kind == "exposure" else values)

    def pieces(self, height: int) -> Iterator[NewRows]:
        if self.matrix.shape[0] <= height:
            yield self
            return
        matrix = self.matrix.tocsr() if is_sparse(self.matrix) else self.matrix
        for top in range(0, matrix.shape[0], height):
            rows = slice(top, top + height)
            yield NewRows(
                matrix[rows],
                None if self.ids is None else self.ids[rows],
                self.id_name,
                None if self.response is None else self.response[rows],
                None if self.complete is None else self.complete[rows],
                None if self.offset is None else self.offset[rows],
                self.features,
                {name: is_unseen[rows] for name, is_unseen in self.unseen.items()},
                None if self.strata is None else self.strata.select(rows),
            )
