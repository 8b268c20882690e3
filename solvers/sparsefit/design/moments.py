"""Columns' means and sums of squares, which merge from blocks of rows without losing digits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.memory import budget
from sparsefit.records import record

_FAR_OFF_CENTRE = 8  # standard deviations from zero


def moved_means(origins: Floats, shift: Floats) -> tuple[Floats, Floats]:
    """origins + shift, and what rounding left out of it.

    Two blocks' means may agree in most of their digits, so a merge needs those remainders for the difference.
    """
    means = origins + shift
    return means, (origins - means) + shift


def merged_means(left: Any, right: Any) -> tuple[Floats, Floats, Floats]:
    """For two `Moments` or two summaries: the step between their means, and `moved_means` of the whole."""
    step = (right.means - left.means) + (right.remainders - left.remainders)
    if not left.weight:
        return step, right.means, right.remainders
    return step, *moved_means(
        left.means, left.remainders + right.weight / (left.weight + right.weight) * step
    )


@record
class Moments:
    """Weighted means and centred sums of squares by column. Exactly the constant columns have no spread."""

    weight: float
    means: Floats
    squares: Floats
    spreads: Floats
    remainders: Floats | float = 0.0
    is_rough: bool = False  # whether the squares are only estimates

    @classmethod
    def about(cls, origins: Floats, weight: float, sums: Floats, centre: bool) -> Moments:
        """From the sums of w*d, w*d^2 and w*|d|, where d is an entry less its column's origin."""
        shift = sums[0] / (weight or 1.0) * centre
        means, remainders = moved_means(origins, shift)
        return cls(weight, means, np.maximum(sums[1] - sums[0] * shift, 0.0), sums[2], remainders)

    def are_far_off_centre(self, origins: Floats | float = 0.0) -> Mask:
        """Where subtracting the mean from a product would cancel too many digits. Such a column is centred
        entry by entry."""
        return self.squares < self.weight * ((self.means - origins) / _FAR_OFF_CENTRE) ** 2

    def remeasured(self, origins: Floats, weights: Floats, columns: Callable[[Indices], Any]) -> Moments:
        """Take again, about its mean, each column whose origin was so far out that its squares cancelled."""
        far, step = (
            np.flatnonzero(self.are_far_off_centre(origins)),
            budget().temporary_lines(3 * len(weights)),
        )
        for first in range(0, len(far), step):
            index = far[first : first + step]
            steps = columns(index).dense() - self.means[index, None]
            sums = np.array([steps @ weights, np.vecdot(steps * weights, steps), np.abs(steps) @ weights])
            own = Moments.about(self.means[index], self.weight, sums, centre=True)
            self.overwrite(index, own)
            self.remainders[index] = own.remainders  # type: ignore[index]
        return self

    def overwrite(self, index: Indices, own: Moments) -> None:
        """Put `own` in the place of these columns'."""
        self.means[index], self.squares[index], self.spreads[index] = own.means, own.squares, own.spreads

    def merge(self, other: Moments) -> Moments:
        weight = self.weight + other.weight
        step, means, remainders = merged_means(self, other)
        share = other.weight / (weight or 1.0)
        between = self.weight * share * np.abs(step)
        squares = self.squares + other.squares + between * np.abs(step)
        return Moments(weight, means, squares, self.spreads + other.spreads + between, remainders)
