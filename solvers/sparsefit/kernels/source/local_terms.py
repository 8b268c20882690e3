"""The arithmetic of a curved loss's quadratic model, point by point.

A point is a row of coefficients on the working set, followed by the intercept. Its slopes, the negative
gradient, are laid out in the same way.
"""

import cython
import numpy as np
from cython.cimports.libc.math import fabs, sqrt

from sparsefit.kernels.source.gaps import Measures, measure_row
from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.vectors import (
    Index,
    Integers,
    Reals,
    Vector,
    add_scaled,
    integers,
    reals,
)


@cython.final
@cython.cclass
class LocalTerms:
    """The columns are centred at their `means` under the Hessian's weights, so the intercept is solved apart.

    `total` is the sum of those weights, or infinity without an intercept. `scales` are the lengths of the
    columns, and of the column of ones.
    """

    terms: Terms
    width: Index
    scales: Reals
    means: Reals
    total: float
    everything: Integers
    scratch: Reals
    _owners: object

    def __init__(self, terms: Terms, scales: Vector, means: Vector, total: float) -> None:
        everything, scratch = np.arange(terms.count, dtype=np.int64), np.empty(terms.widest)
        self._owners = (scales, means, everything, scratch)
        self.terms, self.width, self.total = terms, terms.width, total
        self.scales, self.means = reals(scales), reals(means)
        self.everything, self.scratch = integers(everything), reals(scratch)

    @cython.cfunc
    @cython.nogil
    def centre(self, slopes: Reals) -> cython.void:
        if 1 / self.total == 0:
            slopes[self.width] = 0.0
        else:
            add_scaled(slopes, -slopes[self.width], self.means, self.width)

    @cython.cfunc
    @cython.nogil
    def gap(self, lam: float, point: Reals, slopes: Reals, loss: float, objective: Reals) -> float:
        """Estimate the gap of the problem restricted to the set, from centred slopes."""
        found: Measures = measure_row(
            self.terms,
            lam,
            self.everything,
            self.terms.count,
            point,
            self.scales,
            cython.NULL,
            slopes,
            1.0,
            self.scratch,
        )
        objective[0] = loss + found.penalty
        lost, pull = 1 - 1 / found.rho, slopes[self.width]
        gap = min(found.scaled + lost * lost * loss, found.unscaled)
        # Projecting off the intercept and the unpenalized columns moves the others' correlations.
        loose = fabs(pull) / self.scales[self.width] + self.free_pull(lam, point, slopes)
        return gap + loose * found.size / 4 + pull / self.total * pull

    @cython.cfunc
    @cython.nogil
    def free_pull(self, lam: float, point: Reals, slopes: Reals) -> float:
        """The length of the gradient along the unpenalized columns, taken at unit length."""
        squares = 0.0
        for group in range(self.terms.count if lam * self.terms.least_weight == 0 else 0):
            if lam * self.terms.weights[group] + self.terms.l1(group) + self.terms.ridge(group) > 0:
                continue
            for j in range(self.terms.starts[group], self.terms.starts[group + 1]):
                is_blocked: cython.bint = self.terms.positive and point[j] == 0 and slopes[j] <= 0
                if self.scales[j] > 0 and not is_blocked:
                    squares += (slopes[j] / self.scales[j]) * (slopes[j] / self.scales[j])
        return sqrt(squares)

    @cython.cfunc
    @cython.nogil
    def follow(self, point: Reals, slopes: Reals, reached: Reals) -> cython.void:
        """Give `reached` the model's best intercept for its coefficients."""
        shift = 0.0
        for j in range(self.width):
            shift += (reached[j] - point[j]) * self.means[j]
        reached[self.width] = point[self.width] + (slopes[self.width] / self.total - shift)

    def assess(self, lam: float, point: Vector, slopes: Vector, loss: float) -> object:
        """Centre the slopes in place. Return the estimated gap, and the objective."""
        objective: float = 0.0
        self.centre(reals(slopes))
        gap = self.gap(lam, reals(point), reals(slopes), loss, cython.address(objective))
        return gap, objective

    def set_intercept(self, point: Vector, slopes: Vector, reached: Vector) -> None:
        self.follow(reals(point), reals(slopes), reals(reached))
