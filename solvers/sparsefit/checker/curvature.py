"""The Hessian of a loss in the fitted values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.records import record

if TYPE_CHECKING:
    from sparsefit.checker.columns import Columns


class Curvature(ABC):
    @property
    @abstractmethod
    def is_finite(self) -> bool: ...

    @abstractmethod
    def factor(self, columns: Columns, index: Indices) -> Floats:
        """R with R'R = X'HX for these columns, once any intercepts are projected out under H.

        A column along which the loss is always flat must give exact zeros, as rounding would pass for rank.
        """

    @abstractmethod
    def even(self) -> Curvature:
        """That at a fit of 0, which is flat only where the loss always is.

        Every dual point is orthogonal to those directions, so no step is needed along them.
        """

    def means(self, columns: Columns) -> Floats:
        """What to centre the columns by, so that their correlations allow for the intercept's step.

        Unless the Hessian is diagonal, that step is left to a move's `error`.
        """
        return columns.means

    def without_flat_part(self, measure: Callable[[Indices], Floats], width: int, index: Indices) -> Floats:
        """The correlations of these columns by `measure`, less a part that the exact theta lacks."""
        return measure(index)


class _Even(Curvature):
    """The row weights themselves."""

    is_finite = True

    def factor(self, columns: Columns, index: Indices) -> Floats:
        return columns.factors([index], columns.weights)[0]

    def even(self) -> Curvature:
        return self


EVEN: Curvature = _Even()


@record
class Diagonal(Curvature):
    weights: Floats

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.weights).all())

    def factor(self, columns: Columns, index: Indices) -> Floats:
        return columns.factors([index], self.weights)[0]

    def even(self) -> Curvature:
        return EVEN

    def means(self, columns: Columns) -> Floats:
        if not columns.centre:
            return columns.means
        return columns.means + columns.against(self.weights) / self.weights.sum()
