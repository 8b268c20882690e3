"""The problem of the groups' lengths alone, with each group held to its present direction, its axis.

The gap is of first order in the errors of the correlations' lengths, but of second order in their angles with
the groups. So half the digits will do for the angles, and the rest is a lasso with one column to a group:
Z_g times its axis.
"""

import cython
import numpy as np

from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.quadratic import Quadratic
from sparsefit.kernels.source.vectors import (
    Index,
    Integers,
    Reals,
    copy,
    fill,
    integers,
    next_line,
    norm,
    reals,
    short_dot,
)

# Groups this large on average repay a copy of their axes' columns, which takes at most that share of theirs.
WORTH_COMBINING = cython.declare(cython.const[Index], 4)
# The least cosine of an angle that counts as small.
ALIGNED = cython.declare(cython.const[cython.double], 0.9)


@cython.cclass
class AlongAxes(Quadratic):
    """The form whose column g is group g of `base` times its axis. The two have the same images."""

    base: Quadratic
    terms: Terms
    axes: Reals
    listed: Integers
    spread: Reals

    def __init__(self, base: Quadratic, terms: Terms, axes: object) -> None:
        listed, spread = np.empty(terms.width, np.int64), np.empty(terms.width)
        self._owners = axes, listed, spread
        self.base, self.terms = base, terms
        self.axes, self.listed, self.spread = reals(axes), integers(listed), reals(spread)
        self.rounded, self.length = base.rounded, base.length

    @cython.cfunc
    @cython.nogil
    def expand(self, groups: Integers, factors: Reals, count: Index) -> Index:
        """List the groups' columns, with each axis times its factor if there are any; count them."""
        self.base.is_sketching, self.base.work = self.is_sketching, 0.0
        place: Index = 0
        for i in range(count):
            factor = 1.0 if factors == cython.NULL else factors[i]
            for j in range(self.terms.starts[groups[i]], self.terms.starts[groups[i] + 1]):
                self.listed[place], self.spread[place] = j, factor * self.axes[j]
                place += 1
        return place

    @cython.cfunc
    @cython.nogil
    def push(self, image: Reals, columns: Integers, factors: Reals, count: Index) -> cython.void:
        self.base.push(image, self.listed, self.spread, self.expand(columns, factors, count))
        self.work += self.base.work

    @cython.cfunc
    @cython.nogil
    def read(self, image: Reals, columns: Integers, out: Reals, count: Index) -> cython.void:
        self.base.read(image, self.listed, self.spread, self.expand(columns, cython.NULL, count))
        products = self.spread
        for i in range(count):
            size = self.terms.size(columns[i])
            out[i] = short_dot(self.axes + self.terms.starts[columns[i]], products, size)
            products += size
        self.work += self.base.work

    @cython.cfunc
    @cython.nogil
    def blend(self, image: Reals, kept: float, other: Reals, factor: float) -> cython.void:
        self.base.is_sketching = self.is_sketching
        self.base.blend(image, kept, other, factor)

    @cython.cfunc
    @cython.nogil
    def square(self, image: Reals, columns: Integers, values: Reals, count: Index) -> float:
        return self.base.square(image, self.listed, self.spread, self.expand(columns, values, count))


@cython.final
@cython.cclass
class Lengths:
    """That lasso, at lambda 1: its `terms`, its `quadratic`, and the `slopes` at its `values`."""

    groups: Terms
    view: AlongAxes
    terms: Terms
    quadratic: Quadratic
    axes: Reals
    values: Reals
    slopes: Reals
    _buffers: list[object]

    def __init__(self, groups: Terms, base: Quadratic) -> None:
        count = groups.count
        axes, weights, real = np.empty(groups.width), np.zeros(count), np.empty(2 * count)
        self._buffers, self.groups = [real], groups
        self.axes, self.values = reals(axes), reals(real)
        self.slopes = self.values + count
        self.terms = Terms(np.arange(count + 1), weights, None, None, groups.positive, None, 0.0, 1.0)
        self.quadratic = self.view = AlongAxes(base, groups, axes)
        is_dense: cython.bint = base.is_stored and base.rounded != cython.NULL and not base.is_sparse
        if is_dense and groups.width >= WORTH_COMBINING * count:
            table = np.empty(count * base.stride // 2 + 9)
            self._buffers.append(table)
            self.quadratic = Quadratic()
            self.quadratic.rounded = cython.cast(cython.p_float, next_line(reals(table)))
            self.quadratic.stride, self.quadratic.length = base.stride, base.length

    @cython.cfunc
    @cython.nogil
    def pose(self, b: Reals, c: Reals, lam: float) -> float:
        """Take the axes from b, or for a zero group from c. Return the gap that the angles account for.

        A slope is the length of the correlation, not its part along the axis, since the length sets rho.
        """
        angular_gap = 0.0
        for group in range(self.groups.count):
            start, size = self.groups.starts[group], self.groups.size(group)
            axis, threshold = self.axes + start, self.groups.threshold(group, lam)
            excess = self.groups.excess(group, c + start, size, 1.0, axis)
            length = self.values[group] = norm(b + start, size)
            copy(axis, b + start if length > 0 else c + start, size)
            if length == 0:
                self.groups.shrink(group, axis, size, 0.0, 1.0)
            scale = length if length > 0 else norm(axis, size)
            for i in range(size if scale > 0 else 0):
                axis[i] /= scale
            weight = self.terms.weights[group] = (
                self.groups.value(group, axis, size, lam) if scale > 0 else 1.0
            )
            self.slopes[group] = short_dot(axis, c + start, size)
            if length > 0 and size > 1:
                lost = excess - (self.slopes[group] - (weight - threshold))
                angular_gap += length * max(lost, 0.0)
                self.slopes[group] += lost if lost < (1 - ALIGNED) * excess else 0.0
        return angular_gap

    @cython.cfunc
    @cython.nogil
    def combine(self) -> cython.void:
        """Bring the copy of the axes' columns up to date, if there is one."""
        if self.quadratic is self.view:
            return
        self.view.is_sketching = True
        group: Index
        for group in range(self.terms.count):
            column = self.quadratic.rounded + group * self.quadratic.stride
            fill(column, 0.0, self.quadratic.length)
            self.view.push(cython.cast(Reals, column), cython.address(group), cython.NULL, 1)
