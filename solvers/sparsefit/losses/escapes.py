"""The changes v of the fitted values along which a loss never rises, however far they go.

They are those that meet some conditions v[above] >= v[below], of which the tied ones must hold with equality.
The loss then falls for ever if any holds strictly, and is otherwise flat.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.records import record

# The place of a value that is always 0, which is put after the fitted ones.
GROUND = -1


@record
class Conditions:
    above: Indices
    below: Indices
    is_tied: Mask

    def sides(self, values: Floats, ground: float = 0.0) -> tuple[Floats, Floats]:
        values = np.append(values, ground)
        return values[self.above], values[self.below]


class Escapes(ABC):
    """`rows` marks those that the loss depends on. `signs` has a row for each output, and gives the simplest
    escapes: the loss falls if that output's values move only in those directions, or stay where it is 0."""

    def __init__(self, signs: Floats, rows: Mask) -> None:
        self.signs, self.rows = signs, rows

    @abstractmethod
    def conditions(self) -> Conditions: ...

    def holds_along_chains(self, least: Floats, most: Floats) -> bool:
        """For changes in these ranges. Where conditions only imply others, their allowances would add up."""
        return True

    @abstractmethod
    def are_ruled_out(self, state: Any, change: Floats) -> bool:
        """Whether the dual point of a Newton step, which changes the fit by so much, is strictly inside the
        loss's domain. No escape is orthogonal to such a point, so the stepping columns can make none."""


class RowEscapes(Escapes):
    """Of a sum over the rows, each of which may fall for ever in the direction of its sign."""

    def __init__(self, signs: Floats, weights: Floats) -> None:
        super().__init__(signs[None], weights > 0)

    def conditions(self) -> Conditions:
        rows = np.flatnonzero(self.rows)
        signs = self.signs[0, rows]
        return Conditions(np.where(signs < 0, GROUND, rows), np.where(signs < 0, rows, GROUND), signs == 0)

    def are_ruled_out(self, state: Any, change: Floats) -> bool:
        removed = state.bent(change)  # from the residual. A half is far beyond its rounding.
        keeps_sign = (self.signs * removed < np.abs(state.residuals) / 2) | (removed == 0)
        return bool(keeps_sign[(self.signs != 0) & self.rows].all())


class SoftmaxEscapes(Escapes):
    """Of a sum of terms log(sum exp(f)) - y'f, each of which needs v to be greatest wherever y is not 0."""

    def are_ruled_out(self, state: Any, change: Floats) -> bool:
        """The step takes each probability p to p*(1 + d - p'd), which is then at least p/2."""
        return bool(state.spans(change)[0] < 0.5)
