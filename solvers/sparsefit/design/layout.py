"""What is to be done to the columns before a solver sees them."""

from __future__ import annotations

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.records import record


@record
class Layout:
    """`order` lists the columns group by group; `starts` and `excluded` follow it."""

    centre: bool = False
    standardize: bool = False
    orthonormalize: bool = False
    order: Indices | None = None
    starts: Indices | None = None
    excluded: Mask | None = None

    @property
    def centres_moments(self) -> bool:
        """If not, the columns' moments, and any summary, are about zero."""
        return self.centre or self.standardize

    def source(self, index: Indices) -> Indices:
        """The columns of the input that come to these places."""
        return index if self.order is None else self.order[index]

    def ordered(self, table: Floats) -> Floats:
        """From the input's order, along the last axis."""
        return table if self.order is None else table.take(self.order, axis=-1)
