"""Quadratic forms for several outputs, built on the form of one. No Kronecker product is formed.

Column c is the feature `slots[c]` of the base form, in the output `outputs[c]`.
"""

import cython
import numpy as np

from sparsefit.kernels.source.quadratic import Quadratic, singles
from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    Integers,
    Reals,
    Stored,
    Sum,
    Table,
    add_scaled,
    dot,
    fill,
    integers,
    keep_and_add,
    reals,
    row_of,
    short_dot,
)


@cython.cclass
class Stacked(Quadratic):
    """G = I (x) base. An image is one of the base's for each output, `spacing` numbers apart."""

    base: Quadratic
    slots: Integers
    outputs: Integers
    count: Index
    spacing: Index

    def __init__(self, base: Quadratic, slots: IndexVector, outputs: IndexVector, count: Index) -> None:
        self._owners = [slots, outputs]
        self.base, self.slots, self.outputs, self.count = base, integers(slots), integers(outputs), count
        self.rounded, self.spacing = base.rounded, (base.length + 7) // 8 * 8
        self.length, self.batch = count * self.spacing, count * base.batch

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def features_at(self, columns: Integers, count: Index, slots: Integers) -> Index:
        """List the slots of up to four features that lead the columns with all their outputs; count them."""
        found: Index = 0
        while found < 4 and count >= (found + 1) * self.count:
            first, last = columns[found * self.count], columns[(found + 1) * self.count - 1]
            is_whole: cython.bint = self.outputs[first] == 0 and last - first == self.count - 1
            if not (is_whole and self.is_round(first, self.count)):
                break
            slots[found] = self.slots[first]
            found += 1
        return found

    @cython.cfunc
    @cython.nogil
    def push(self, image: Reals, columns: Integers, factors: Reals, count: Index) -> cython.void:
        """The base takes four features for little more than one."""
        slots = cython.declare(cython.longlong[4])
        own = cython.declare(cython.double[8])
        self.base.is_sketching, self.base.work = self.is_sketching, 0.0
        i: Index = 0
        while i < count:
            found = self.features_at(columns + i, count - i, slots)
            if found == 0:
                part = image + self.outputs[columns[i]] * self.spacing
                self.base.push(part, self.slots + columns[i], factors + i, 1)
            for output in range(0, self.count if found else 0, 2):
                part, pair = image + output * self.spacing, min(2, self.count - output)
                for side in range(pair):
                    for feature in range(found):
                        own[4 * side + feature] = factors[i + feature * self.count + output + side]
                if pair == 2:
                    self.base.push_twice(part, part + self.spacing, slots, own, found)
                else:
                    self.base.push(part, slots, own, found)
            i += max(found * self.count, 1)
        self.work += self.base.work

    @cython.cfunc
    @cython.nogil
    def read(self, image: Reals, columns: Integers, out: Reals, count: Index) -> cython.void:
        slots = cython.declare(cython.longlong[4])
        own = cython.declare(cython.double[8])
        self.base.is_sketching, self.base.work = self.is_sketching, 0.0
        i: Index = 0
        while i < count:
            found = self.features_at(columns + i, count - i, slots)
            if found == 0:
                part = image + self.outputs[columns[i]] * self.spacing
                self.base.read(part, self.slots + columns[i], out + i, 1)
            for output in range(0, self.count if found else 0, 2):
                part, pair = image + output * self.spacing, min(2, self.count - output)
                if pair == 2:
                    self.base.read_twice(part, part + self.spacing, slots, own, found)
                else:
                    self.base.read(part, slots, own, found)
                for side in range(pair):
                    for feature in range(found):
                        out[i + feature * self.count + output + side] = own[4 * side + feature]
            i += max(found * self.count, 1)
        self.work += self.base.work

    @cython.cfunc
    @cython.nogil
    def blend(self, image: Reals, kept: float, other: Reals, factor: float) -> cython.void:
        self.base.is_sketching = self.is_sketching
        for output in range(self.count):
            self.base.blend(image + output * self.spacing, kept, other + output * self.spacing, factor)

    @cython.cfunc
    @cython.nogil
    def square(self, image: Reals, columns: Integers, values: Reals, count: Index) -> float:
        self.base.is_sketching, total = self.is_sketching, 0.0
        if self.base.is_gram:
            for i in range(count):
                total += values[i] * image[self.outputs[columns[i]] * self.spacing + self.slots[columns[i]]]
        else:
            for output in range(self.count):
                total += self.base.square(image + output * self.spacing, columns, values, 0)
        return total

    @cython.cfunc
    @cython.nogil
    def entry(self, i: Index, j: Index) -> float:
        return self.base.entry(self.slots[i], self.slots[j]) if self.outputs[i] == self.outputs[j] else 0.0

    @cython.cfunc
    @cython.nogil
    def is_round(self, start: Index, size: Index) -> cython.bint:
        features = size // self.count
        is_run: cython.bint = self.slots[start + size - 1] - self.slots[start] == features - 1
        return is_run and size == features * self.count and self.base.is_round(self.slots[start], features)


@cython.cfunc
@cython.inline
@cython.nogil
def push_shares(
    fit: cython.pointer[Sum],
    mean: cython.pointer[Sum],
    p: cython.pointer[Sum],
    x: Stored,
    factor: float,
    length: Index,
) -> cython.void:
    scale: Sum = factor
    for i in range(length):
        move = scale * x[i]
        fit[i] += move
        mean[i] += move * p[i]


@cython.cfunc
@cython.inline
@cython.nogil
def read_shares(
    fit: cython.pointer[Sum], mean: cython.pointer[Sum], p: cython.pointer[Sum], x: Stored, length: Index
) -> float:
    first: Sum = 0.0
    second: Sum = 0.0
    half = length // 32 * 16  # Two sums need not wait for one another.
    for i in range(half):
        first += x[i] * p[i] * (fit[i] - mean[i])
        second += x[half + i] * p[half + i] * (fit[half + i] - mean[half + i])
    for i in range(2 * half, length):
        first += x[i] * p[i] * (fit[i] - mean[i])
    return first + second


@cython.cfunc
@cython.inline
@cython.nogil
def spread_of(
    fit: cython.pointer[Sum], mean: cython.pointer[Sum], p: cython.pointer[Sum], length: Index
) -> float:
    total: Sum = 0.0
    for i in range(length):
        total += p[i] * (fit[i] - mean[i]) * (fit[i] - mean[i])
    return total


@cython.final
@cython.cclass
class Softmax(Stacked):
    """The Hessian of a softmax: d'Gd = sum_i variance of (X d)_i under the probabilities p_i, less ||M'd||^2.

    The last term solves for the intercepts. An image holds X d for each output, then its mean under p, and
    then M'd. The base's columns carry the root weights, and sparse ones are not centred.
    """

    shares: Table
    rounded_shares: cython.p_float
    rounded_stride: Index
    couplings: Table  # M, with a row for each column
    height: Index
    scratch: Reals

    def __init__(
        self,
        base: Quadratic,
        slots: IndexVector,
        outputs: IndexVector,
        shares: Table,
        rounded_shares: cython.float[:, :],
        couplings: Table,
    ) -> None:
        Stacked.__init__(self, base, slots, outputs, shares.shape[0])
        self.shares, self.couplings, self.height = shares, couplings, shares.shape[1]
        self.rounded_shares, self.rounded_stride = (
            cython.address(rounded_shares[0, 0]),
            rounded_shares.strides[0] // 4,
        )
        self.length += self.spacing + self.count
        scratch = np.zeros(self.length)
        self.scratch = reals(scratch)
        self._owners = [self._owners, rounded_shares, scratch]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def single_shares(self, output: Index) -> cython.p_float:
        return self.rounded_shares + output * self.rounded_stride

    @cython.cfunc
    @cython.nogil
    def push(self, image: Reals, columns: Integers, factors: Reals, count: Index) -> cython.void:
        mean, height = image + self.count * self.spacing, self.height
        for i in range(count):
            slot, output, factor = self.slots[columns[i]], self.outputs[columns[i]], factors[i]
            fit, p, place = (
                image + output * self.spacing,
                row_of(self.shares, output),
                slot * self.base.stride,
            )
            if self.base.is_sparse:
                for entry in range(self.base.starts[slot], self.base.ends[slot]):
                    row, move = self.base.rows[entry], factor * self.base.data[entry]
                    fit[row] += move
                    mean[row] += move * p[row]
            elif self.is_sketching:
                push_shares(
                    singles(fit),
                    singles(mean),
                    self.single_shares(output),
                    self.rounded + place,
                    factor,
                    height,
                )
            elif self.rounded != cython.NULL:
                push_shares(fit, mean, p, self.rounded + place, factor, height)
            else:
                push_shares(fit, mean, p, self.base.data + place, factor, height)
            add_scaled(mean + self.spacing, factor, row_of(self.couplings, columns[i]), self.count)
            self.work += self.line_work(slot)

    @cython.cfunc
    @cython.nogil
    def read(self, image: Reals, columns: Integers, out: Reals, count: Index) -> cython.void:
        mean, height = image + self.count * self.spacing, self.height
        for i in range(count):
            slot, output, total = self.slots[columns[i]], self.outputs[columns[i]], 0.0
            fit, p, place = (
                image + output * self.spacing,
                row_of(self.shares, output),
                slot * self.base.stride,
            )
            if self.base.is_sparse:
                for entry in range(self.base.starts[slot], self.base.ends[slot]):
                    row = self.base.rows[entry]
                    total += self.base.data[entry] * p[row] * (fit[row] - mean[row])
            elif self.is_sketching:
                total = read_shares(
                    singles(fit), singles(mean), self.single_shares(output), self.rounded + place, height
                )
            elif self.rounded != cython.NULL:
                total = read_shares(fit, mean, p, self.rounded + place, height)
            else:
                total = read_shares(fit, mean, p, self.base.data + place, height)
            out[i] = total - short_dot(row_of(self.couplings, columns[i]), mean + self.spacing, self.count)
            self.work += self.line_work(slot)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def line_work(self, slot: Index) -> float:
        if self.base.is_sparse:
            return 8.0 * (self.base.ends[slot] - self.base.starts[slot] + 8)
        return 2.0 * self.height

    @cython.cfunc
    @cython.nogil
    def blend(self, image: Reals, kept: float, other: Reals, factor: float) -> cython.void:
        self.base.is_sketching = self.is_sketching
        for part in range(self.count + 1):
            self.base.blend(image + part * self.spacing, kept, other + part * self.spacing, factor)
        last = self.length - self.count
        keep_and_add(image + last, kept, other + last, factor, self.count)

    @cython.cfunc
    @cython.nogil
    def square(self, image: Reals, columns: Integers, values: Reals, count: Index) -> float:
        mean = image + self.count * self.spacing
        total = -dot(mean + self.spacing, mean + self.spacing, self.count)
        for output in range(self.count):
            fit = image + output * self.spacing
            if self.is_sketching:
                total += spread_of(singles(fit), singles(mean), self.single_shares(output), self.height)
            else:
                total += spread_of(fit, mean, row_of(self.shares, output), self.height)
        return total

    @cython.cfunc
    @cython.nogil
    def entry(self, i: Index, j: Index) -> float:
        """By reading the image of one column."""
        was_sketching, self.is_sketching = self.is_sketching, False
        factor: float = 1.0
        result: float = 0.0
        self.push(self.scratch, cython.address(i), cython.address(factor), 1)
        self.read(self.scratch, cython.address(j), cython.address(result), 1)
        self.clear(i)
        self.is_sketching = was_sketching
        return result

    @cython.cfunc
    @cython.nogil
    def clear(self, column: Index) -> cython.void:
        slot = self.slots[column]
        fit, mean = (
            self.scratch + self.outputs[column] * self.spacing,
            self.scratch + self.count * self.spacing,
        )
        if self.base.is_sparse:
            for entry in range(self.base.starts[slot], self.base.ends[slot]):
                fit[self.base.rows[entry]] = mean[self.base.rows[entry]] = 0.0
        else:
            fill(fit, 0.0, self.height)
            fill(mean, 0.0, self.height)
        fill(mean + self.spacing, 0.0, self.count)

    @cython.cfunc
    @cython.nogil
    def is_round(self, start: Index, size: Index) -> cython.bint:
        return False
