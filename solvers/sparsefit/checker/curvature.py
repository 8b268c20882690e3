"""A Hessian in the fitted values that is not diagonal. One that is diagonal is a vector of row weights."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from sparsefit.arrays import Floats, Indices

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
