"""The arithmetic of a curved loss's quadratic model, point by point.

A point is a row of coefficients on the working set, followed by the intercepts. Its slopes, the negative
gradient, are laid out in the same way.
"""

import cython
import numpy as np
from cython.cimports.libc.math import sqrt

from sparsefit.kernels.source.gaps import Measures, measure_row
from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.vectors import (
    Index,
    Integers,
    Reals,
    Table,
    Vector,
    add_scaled,
    dot,
    integers,
    norm,
    reals,
    row_of,
)


@cython.final
@cython.cclass
class LocalTerms:
    """The columns are centred under the Hessian, so that the intercepts are solved apart.

    `inverse` inverts the Hessian in the intercepts, and is 0 if there are none. Row k of `means` is how far
    the best intercept k falls with each coefficient. `scales` are the lengths of the columns, and of the
    constants.
    """

    terms: Terms
    width: Index
    outputs: Index
    length: Index  # of a point
    scales: Reals
    means: Table
    inverse: Table
    stiffness: float  # the loss's `scale_stiffness`
    everything: Integers
    scratch: Reals
    _owners: object

    def __init__(self, terms: Terms, scales: Vector, inverse: Table, means: Table, stiffness: float) -> None:
        everything, scratch = np.arange(terms.count, dtype=np.int64), np.empty(terms.widest)
        self._owners = (scales, everything, scratch)
        self.terms, self.width, self.outputs, self.length = (
            terms,
            terms.width,
            means.shape[0],
            scales.shape[0],
        )
        self.scales, self.inverse, self.means = reals(scales), inverse, means
        self.stiffness = stiffness
        self.everything, self.scratch = integers(everything), reals(scratch)

    @cython.cfunc
    @cython.nogil
    def centre(self, slopes: Reals) -> cython.void:
        for output in range(self.outputs):
            if self.inverse[output, output] == 0:
                slopes[self.width + output] = 0.0
            else:
                add_scaled(slopes, -slopes[self.width + output], row_of(self.means, output), self.width)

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
        lost, pulls = 1 - 1 / found.rho, slopes + self.width
        gap = min(found.scaled + lost * min(self.stiffness * lost, 1.0) * loss, found.unscaled)
        for output in range(self.outputs):
            gap += dot(row_of(self.inverse, output), pulls, self.outputs) * pulls[output]
        # Projecting off the intercepts and the unpenalized columns moves the others' correlations.
        loose = norm(pulls, self.outputs) / self.scales[self.width] + self.free_pull(lam, point, slopes)
        return gap + loose * found.size / 4

    @cython.cfunc
    @cython.nogil
    def free_pull(self, lam: float, point: Reals, slopes: Reals) -> float:
        """The length of the gradient along the unpenalized columns, taken at unit length."""
        squares = 0.0
        for group in range(self.terms.count if lam * self.terms.least_weight == 0 else 0):
            if not self.terms.is_free(group, lam):
                continue
            for j in range(self.terms.starts[group], self.terms.starts[group + 1]):
                is_blocked: cython.bint = self.terms.positive and point[j] == 0 and slopes[j] <= 0
                if self.scales[j] > 0 and not is_blocked:
                    squares += (slopes[j] / self.scales[j]) * (slopes[j] / self.scales[j])
        return sqrt(squares)

    @cython.cfunc
    @cython.nogil
    def follow(self, point: Reals, slopes: Reals, reached: Reals) -> cython.void:
        """Give `reached` the model's best intercepts for its coefficients."""
        for output in range(self.outputs):
            means, shift = row_of(self.means, output), 0.0
            for j in range(self.width):
                shift += (reached[j] - point[j]) * means[j]
            step = dot(row_of(self.inverse, output), slopes + self.width, self.outputs)
            reached[self.width + output] = point[self.width + output] + (step - shift)

    def assess(self, lam: float, point: Vector, slopes: Vector, loss: float) -> object:
        """Centre the slopes in place. Return the estimated gap, and the objective."""
        objective: float = 0.0
        self.centre(reals(slopes))
        gap = self.gap(lam, reals(point), reals(slopes), loss, cython.address(objective))
        return gap, objective

    def set_intercepts(self, point: Vector, slopes: Vector, reached: Vector) -> None:
        self.follow(reals(point), reals(slopes), reals(reached))
