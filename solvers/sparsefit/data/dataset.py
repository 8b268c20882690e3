"""What the readers are asked for, and what they hand back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.design.in_memory import is_sparse

if TYPE_CHECKING:
    from sparsefit.arrays import Floats, Indices, Mask
    from sparsefit.data.vectors import Vector

# The two ways to give a known part of each row's fit: as it is, or as a number whose logarithm it is.
OFFSET_KINDS = ("offset", "exposure")


@dataclass(frozen=True)
class InputOptions:
    """How to read the data. A result records these, so each is a plain JSON value.

    An item of `target`, `features`, `drop` or `categorical` is a column's name or, if no column has that
    name, a comma-separated list of names.
    """

    target: Sequence[str] = ()
    response: str | None = None
    input_format: str | None = None
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    id: str | None = None
    missing: str = "error"
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    # Each of these four is a column, an array of the npz, or a file.
    row_weights: str | None = None
    fold_column: str | None = None
    offset: str | None = None
    exposure: str | None = None
    # With an intercept, a two-level factor gets one indicator.
    intercept: bool = False
    # The response holds any two labels, not quantities.
    labels: bool = False

    @property
    def offset_kind(self) -> str | None:
        return next((kind for kind in OFFSET_KINDS if getattr(self, kind) is not None), None)

    @property
    def offset_name(self) -> str | None:
        """The column or file of the offset, whichever its kind."""
        return self.exposure if self.offset is None else self.offset


@dataclass
class Dataset:
    """The rows to fit, with everything needed to name the answer and to encode new rows alike."""

    # An array, a memory map, a CSR or CSC matrix, or Shards.
    matrix: Any
    response: Floats
    # None stands for x1..xp.
    names: list[str] | None = None
    response_names: list[str] | None = None
    # The labels that 0 and 1 in the response stand for.
    labels: list[Any] | None = None
    row_weights: Floats | None = None
    # At most one of these two.
    offset: Floats | None = None
    exposure: Floats | None = None
    folds: np.ndarray[Any, Any] | None = None
    groups: np.ndarray[Any, Any] | None = None
    # The rows and the feature columns of the numbers that were filled with a mean.
    filled: tuple[Indices, Indices] | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    encoding: dict[str, Any] = field(default_factory=dict)


@dataclass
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

    def set_offset(self, given: Vector, encoding: dict[str, Any], options: InputOptions) -> None:
        """An offset is never filled in: without it a row gets no prediction, if the fit allowed gaps."""
        kind = options.offset_kind or "offset"
        values = given.as_offsets(kind)
        missing = np.isnan(values)
        if options.missing == encoding.get("missing", "error") == "error":
            given.refuse(f"the {kind}", missing, "Fill it in, or remove that row.")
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
            )
