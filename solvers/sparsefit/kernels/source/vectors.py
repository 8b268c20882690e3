"""Types, and the vector loops that the other kernels are made of."""

import cython
import numpy as np
from cython.cimports.libc.math import fabs, sqrt

Index = cython.typedef(cython.longlong)
Reals = cython.typedef(cython.p_double)
Stored = cython.fused_type(cython.p_double, cython.p_float)
Sum = cython.fused_type(cython.double, cython.float)  # the precision of the arithmetic
Integers = cython.typedef(cython.p_longlong)
Vector = cython.typedef(cython.const[cython.double][::1])
IndexVector = cython.typedef(cython.const[cython.longlong][::1])
RowVector = cython.typedef(cython.const[cython.int][::1])
# Rows may lie apart, as in a corner of a larger buffer, but each row is contiguous.
Table = cython.typedef(cython.const[cython.double][:, :])

EPSILON = cython.declare(cython.const[cython.double], 2.0**-52)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.boundscheck(False)
def reals(vector: Vector) -> Reals:
    return cython.cast(Reals, cython.address(vector[0]))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.boundscheck(False)
def integers(vector: IndexVector) -> Integers:
    return cython.cast(Integers, cython.address(vector[0]))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.boundscheck(False)
def row_of(table: Table, row: Index) -> Reals:
    """Return one row. A table of a single row stands for that row repeated."""
    return cython.cast(Reals, cython.address(table[row if table.shape[0] > 1 else 0, 0]))


@cython.cfunc
@cython.inline
@cython.nogil
def next_line(place: Reals) -> Reals:
    """The first start of a cache line after `place`, at most eight numbers on."""
    return place + (8 - (cython.cast(cython.size_t, place) >> 3 & 7))


@cython.cfunc
def lined_up(count: Index) -> object:
    """That many numbers, uninitialized, from the start of a cache line."""
    buffer = np.empty(count + 8)
    first = reals(buffer)
    return buffer[next_line(first) - first :][:count]


@cython.cfunc
@cython.inline
@cython.nogil
def sign(value: float) -> float:
    return cython.cast(cython.double, value > 0) - (value < 0)


@cython.cfunc
@cython.inline
@cython.nogil
def fill(target: cython.pointer[Sum], value: float, length: Index) -> cython.void:
    for i in range(length):
        target[i] = value


@cython.cfunc
@cython.inline
@cython.nogil
def copy(target: Reals, source: Reals, length: Index) -> cython.void:
    for i in range(length):
        target[i] = source[i]


@cython.cfunc
@cython.inline
@cython.nogil
def total_of(values: cython.pointer[Sum], length: Index) -> float:
    total: Sum = 0.0
    for i in range(length):
        total += values[i]
    return total


@cython.cfunc
@cython.inline
@cython.nogil
def dot(left: Stored, right: cython.pointer[Sum], length: Index) -> float:
    total: Sum = 0.0
    for i in range(length):
        total += left[i] * right[i]
    return total


@cython.cfunc
@cython.inline
@cython.nogil
def short_dot(left: Reals, right: Reals, length: Index) -> float:
    """For a group's few entries. They were just stored one by one, and a vector load would wait for them."""
    if length >= 8:
        return dot(left, right, length)
    total = 0.0
    for i in range(8):
        if i == length:
            break
        total += left[i] * right[i]
    return total


@cython.cfunc
@cython.inline
@cython.nogil
def long_dot(left: Stored, right: cython.pointer[Sum], length: Index) -> float:
    """In four sums, which need not wait for one another."""
    quarter = length // 64 * 16
    a: Sum = 0.0
    b: Sum = 0.0
    c: Sum = 0.0
    d: Sum = 0.0
    for i in range(quarter):
        a += left[i] * right[i]
        b += left[quarter + i] * right[quarter + i]
        c += left[2 * quarter + i] * right[2 * quarter + i]
        d += left[3 * quarter + i] * right[3 * quarter + i]
    return a + b + c + d + dot(left + 4 * quarter, right + 4 * quarter, length - 4 * quarter)


@cython.cfunc
@cython.inline
@cython.nogil
def add_scaled(target: cython.pointer[Sum], factor: float, source: Stored, length: Index) -> cython.void:
    scale: Sum = factor
    for i in range(length):
        target[i] += scale * source[i]


@cython.cfunc
@cython.inline
@cython.nogil
def keep_and_add(
    target: cython.pointer[Sum], kept: float, source: cython.pointer[Sum], factor: float, length: Index
) -> cython.void:
    own: Sum = kept
    added: Sum = factor
    for i in range(length):
        target[i] = own * target[i] + added * source[i]


@cython.cfunc
@cython.inline
@cython.nogil
def add_four(
    target: cython.pointer[Sum],
    factors: Reals,
    first: Stored,
    second: Stored,
    third: Stored,
    fourth: Stored,
    length: Index,
) -> cython.void:
    """Add four scaled vectors with one load and one store of the target."""
    a: Sum = factors[0]
    b: Sum = factors[1]
    c: Sum = factors[2]
    d: Sum = factors[3]
    for i in range(length):
        target[i] += a * first[i] + b * second[i] + c * third[i] + d * fourth[i]


@cython.cfunc
@cython.inline
@cython.nogil
def dot_four(
    out: Reals,
    vector: cython.pointer[Sum],
    first: Stored,
    second: Stored,
    third: Stored,
    fourth: Stored,
    length: Index,
) -> cython.void:
    a: Sum = 0.0
    b: Sum = 0.0
    c: Sum = 0.0
    d: Sum = 0.0
    for i in range(length):
        a += first[i] * vector[i]
        b += second[i] * vector[i]
        c += third[i] * vector[i]
        d += fourth[i] * vector[i]
    out[0], out[1], out[2], out[3] = a, b, c, d


@cython.cfunc
@cython.inline
@cython.nogil
def dot_four_twice(
    out: Reals,
    x: cython.pointer[Sum],
    y: cython.pointer[Sum],
    first: Stored,
    second: Stored,
    third: Stored,
    fourth: Stored,
    length: Index,
) -> cython.void:
    """The products of four lines with x, and then with y."""
    a: Sum = 0.0
    b: Sum = 0.0
    c: Sum = 0.0
    d: Sum = 0.0
    e: Sum = 0.0
    f: Sum = 0.0
    g: Sum = 0.0
    h: Sum = 0.0
    for i in range(length):
        a += first[i] * x[i]
        b += second[i] * x[i]
        c += third[i] * x[i]
        d += fourth[i] * x[i]
        e += first[i] * y[i]
        f += second[i] * y[i]
        g += third[i] * y[i]
        h += fourth[i] * y[i]
    out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7] = a, b, c, d, e, f, g, h


@cython.cfunc
@cython.nogil
def add_four_twice(
    x: cython.pointer[Sum],
    y: cython.pointer[Sum],
    factors: Reals,
    first: Stored,
    second: Stored,
    third: Stored,
    fourth: Stored,
    length: Index,
) -> cython.void:
    """Add four scaled lines to x, and with the next four factors to y.

    It needs all of AVX2's registers, so it is not inlined.
    """
    a: Sum = factors[0]
    b: Sum = factors[1]
    c: Sum = factors[2]
    d: Sum = factors[3]
    e: Sum = factors[4]
    f: Sum = factors[5]
    g: Sum = factors[6]
    h: Sum = factors[7]
    for i in range(length):
        one, other = x[i], y[i]
        one += a * first[i] + b * second[i] + c * third[i] + d * fourth[i]
        other += e * first[i] + f * second[i] + g * third[i] + h * fourth[i]
        x[i], y[i] = one, other


@cython.cfunc
@cython.nogil
def add_rows_twice(
    x: cython.pointer[Sum],
    y: cython.pointer[Sum],
    matrix: Stored,
    stride: Index,
    rows: Integers,
    factors: Reals,
    length: Index,
) -> cython.void:
    """`add_four_twice` on four listed rows."""
    first, second = matrix + rows[0] * stride, matrix + rows[1] * stride
    third, fourth = matrix + rows[2] * stride, matrix + rows[3] * stride
    add_four_twice(x, y, factors, first, second, third, fourth, length)


@cython.cfunc
@cython.nogil
def dot_rows_twice(
    out: Reals,
    matrix: Stored,
    stride: Index,
    rows: Integers,
    x: cython.pointer[Sum],
    y: cython.pointer[Sum],
    length: Index,
) -> cython.void:
    """`dot_four_twice` on four listed rows."""
    first, second = matrix + rows[0] * stride, matrix + rows[1] * stride
    third, fourth = matrix + rows[2] * stride, matrix + rows[3] * stride
    dot_four_twice(out, x, y, first, second, third, fourth, length)


@cython.cfunc
@cython.nogil
def add_rows(
    target: cython.pointer[Sum],
    matrix: Stored,
    stride: Index,
    rows: Integers,
    factors: Reals,
    count: Index,
    length: Index,
) -> cython.void:
    """target += sum_i factors[i] * matrix[rows[i]]."""
    own = cython.declare(cython.double[4])
    last = count - 1
    for i in range(0, last, 4):  # Two or three left over are made up to four with the last, times zero.
        first, second = matrix + rows[i] * stride, matrix + rows[i + 1] * stride
        third, fourth = matrix + rows[min(i + 2, last)] * stride, matrix + rows[min(i + 3, last)] * stride
        for which in range(4):
            own[which] = factors[i + which] if i + which < count else 0.0
        add_four(target, own, first, second, third, fourth, length)
    if count % 4 == 1:
        add_scaled(target, factors[last], matrix + rows[last] * stride, length)


@cython.cfunc
@cython.nogil
def dot_rows(
    out: Reals,
    matrix: Stored,
    stride: Index,
    rows: Integers,
    vector: cython.pointer[Sum],
    count: Index,
    length: Index,
) -> cython.void:
    """out[i] = matrix[rows[i]] . vector."""
    own = cython.declare(cython.double[4])
    last = count - 1
    for i in range(0, last, 4):
        first, second = matrix + rows[i] * stride, matrix + rows[i + 1] * stride
        third, fourth = matrix + rows[min(i + 2, last)] * stride, matrix + rows[min(i + 3, last)] * stride
        dot_four(own, vector, first, second, third, fourth, length)
        for which in range(4):
            if i + which < count:
                out[i + which] = own[which]
    if count % 4 == 1:
        out[last] = long_dot(matrix + rows[last] * stride, vector, length)


@cython.cfunc
@cython.inline
@cython.nogil
def magnitude_bits(values: Reals, i: Index) -> Index:
    """|values[i]| as an integer of the same order, NaN greatest. Integer maxima vectorize; real ones
    don't."""
    return cython.cast(Integers, values)[i] & cython.cast(Index, 0x7FFFFFFFFFFFFFFF)


@cython.cfunc
@cython.inline
@cython.nogil
def largest_magnitude(values: Reals, length: Index) -> float:
    largest: Index = 0
    for i in range(length):
        largest = max(largest, magnitude_bits(values, i))
    result: Index = largest
    return cython.cast(Reals, cython.address(result))[0]


@cython.cfunc
@cython.inline
@cython.nogil
def first_largest(values: Reals, length: Index) -> Index:
    """The first place with the largest magnitude, to 36 bits, so that rounding does not break ties.

    The last 16 bits of each magnitude make way for its place, and then one integer maximum finds both.
    """
    best: Index = -1
    place: Index = 0
    for first in range(0, length, 65536):
        top: Index = 0
        part = values + first
        for i in range(min(65536, length - first)):
            top = max(top, ((magnitude_bits(part, i) + 0x8000) | 0xFFFF) - i)
        if top >> 16 > best:
            best, place = top >> 16, first + 0xFFFF - (top & 0xFFFF)
    return place


@cython.cfunc
@cython.inline
@cython.nogil
def norm(values: Reals, length: Index) -> float:
    """The Euclidean norm, also where the squares would overflow or underflow."""
    if length == 1:
        return fabs(values[0])
    total = short_dot(values, values, length)
    if 1e-280 < total < 1e280:
        return sqrt(total)
    largest = largest_magnitude(values, length)
    if largest == 0:
        return 0.0
    total = 0.0
    for i in range(length):
        ratio = values[i] / largest
        total += ratio * ratio
    return largest * sqrt(total)
