"""A matrix in eight bits an entry: making it, multiplying by it, and finding what that leaves in doubt.

`design/coarse.py` derives the bound on the error. Each test here is written so that a NaN means doubt.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs, rint, rintf, sqrt

from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.vectors import (
    EPSILON,
    Index,
    Integers,
    Table,
    Vector,
    largest_magnitude,
    next_line,
    norm,
    reals,
    row_of,
)

Bytes = cython.typedef(cython.schar[:, :])
Shorts = cython.typedef(cython.short[:, :])
TwoLines = cython.fused_type(cython.p_schar, cython.p_short)
FourLines = cython.fused_type(cython.p_short, cython.p_schar)

LARGEST_BYTE = cython.declare(cython.const[cython.double], 127)
LARGEST_SHORT = cython.declare(cython.const[cython.double], 32767)
LARGEST_SUM = cython.declare(cython.const[cython.double], 2**31 - 1)
LEAST_STEP = cython.declare(cython.const[cython.double], 1e-300)  # whose inverse is finite
LEAST_COLUMN_STEP = cython.declare(cython.const[cython.double], 1e-36)  # likewise, in single precision
SIGN_BIT = cython.declare(cython.const[cython.int], -(2**31))
# The error of a vector in sixteen bits counts this many times in its size.
SHORT_WEIGHT = cython.declare(cython.const[cython.double], 2**14)


# An entry's offset is its difference from the first of its column, the origin, in single precision. It is
# rounded to offset*scale - shift. If offsets overflow, the whole column counts as error.
Column = cython.struct(centre=cython.double, step=cython.double, shift=cython.float, scale=cython.float)


@cython.cfunc
@cython.inline
@cython.nogil
def bits_of(offset: cython.float) -> cython.int:
    return cython.cast(cython.p_int, cython.address(offset))[0]


@cython.cfunc
@cython.inline
@cython.nogil
def measured(origin: float, highest: cython.int, lowest: cython.int) -> Column:
    """From the greatest `bits_of` the offsets and of their negatives. Only integer maxima vectorize."""
    high: float = cython.cast(cython.p_float, cython.address(highest))[0]
    low: float = -cython.cast(cython.p_float, cython.address(lowest))[0]
    if not high - low < INFINITY:
        return Column(0.0, 0.0, 0.0, 0.0)
    middle, step = (high + low) / 2, max((high - low) / 2 / LARGEST_BYTE, LEAST_COLUMN_STEP)
    return Column(origin + middle, step, middle / step, 1 / step)


@cython.cfunc
@cython.inline
@cython.nogil
def put_column(figures: Table, j: Index, column: Column, errors: float, height: Index) -> cython.void:
    """`errors` is ||e/step||^2, summed in single precision. The length must be in place already."""
    radius = column.step * (1.01 * sqrt(errors) + sqrt(height) / 100)
    radius += (height + 4) * EPSILON * sqrt(height) * fabs(column.centre)
    if column.step == 0:
        radius = 1.01 * row_of(figures, 4)[j]
    row_of(figures, 0)[j], row_of(figures, 1)[j], row_of(figures, 2)[j] = column.centre, column.step, radius


def coarsen_columns(columns: Table, vector: Vector, whole: Bytes, figures: Table) -> None:
    """Round each of `columns` into a row of `whole`.

    The rows of `figures` get its centre, its step, its radius, its product with the vector, and its length.
    One loop measures a column and rounds the one before, so that arithmetic hides the wait for memory.
    """
    count, height, v = columns.shape[0], columns.shape[1], reals(vector)
    buffer = np.zeros(height // 2 + 9)
    offsets = cython.cast(cython.p_float, next_line(reals(buffer)))
    column: Column = Column(0.0, 0.0, 0.0, 0.0)
    with cython.nogil:
        for j in range(count + 1):
            ahead, done = min(j, count - 1), max(j - 1, 0)
            a, q = row_of(columns, ahead), cython.address(whole[done, 0])
            product, squares, origin = 0.0, 0.0, a[0]
            errors: cython.float = 0.0
            highest: cython.int = 0
            lowest: cython.int = 0
            for i in range(height):
                exact: cython.float = offsets[i] * column.scale - column.shift
                rounded: cython.float = rintf(exact)
                errors += (exact - rounded) * (exact - rounded)
                product += a[i] * v[i]
                squares += a[i] * a[i]
                offset: cython.float = a[i] - origin
                highest = max(highest, bits_of(offset))
                lowest = max(lowest, bits_of(offset) ^ SIGN_BIT)
                offsets[i], q[i] = offset, cython.cast(cython.schar, cython.cast(cython.int, rounded))
            row_of(figures, 3)[ahead], row_of(figures, 4)[ahead] = product, sqrt(squares)
            put_column(figures, done, column, errors, height)
            column = measured(origin, highest, lowest)


def coarsen_rows(rows: Table, vector: Vector, whole: Bytes, figures: Table) -> None:
    """The same for up to 512 columns that are stored by rows.

    Eight rows are read together, so that all are on their way from memory, and give each column one word.
    """
    height, count = rows.shape[0], rows.shape[1]
    products = cython.declare(cython.double[512])
    squares = cython.declare(cython.double[512])
    highest = cython.declare(cython.int[512])
    lowest = cython.declare(cython.int[512])
    shifts = cython.declare(cython.float[512])
    scales = cython.declare(cython.float[512])
    errors = cython.declare(cython.float[512])
    words = cython.declare(cython.uint[1024])
    factors = cython.declare(cython.double[8])
    counted = cython.declare(cython.double[8])  # The last row stands in for any that lack.
    places = cython.declare(cython.longlong[8])
    a, stride = row_of(rows, 0), rows.strides[0] // 8
    with cython.nogil:
        for j in range(count):
            products[j], squares[j], errors[j], highest[j], lowest[j] = 0.0, 0.0, 0.0, 0, 0
        for top in range(0, height, 8):
            for i in range(8):
                places[i] = min(top + i, height - 1) * stride
                factors[i], counted[i] = vector[top + i] if top + i < height else 0.0, top + i < height
            for j in range(count):
                product, square, high, low = products[j], squares[j], highest[j], lowest[j]
                for i in range(8):
                    entry = a[places[i] + j]
                    product += entry * factors[i]
                    square += counted[i] * entry * entry
                    bits = bits_of(entry - a[j])
                    high, low = max(high, bits), max(low, bits ^ SIGN_BIT)
                products[j], squares[j], highest[j], lowest[j] = product, square, high, low
        for j in range(count):
            column = measured(a[j], highest[j], lowest[j])
            shifts[j], scales[j] = column.shift, column.scale
            row_of(figures, 3)[j], row_of(figures, 4)[j] = products[j], sqrt(squares[j])
        for top in range((height - 1) // 8 * 8, -1, -8):
            for i in range(8):
                places[i] = min(top + i, height - 1) * stride
            for half in range(2):
                for j in range(count):
                    word: cython.uint = 0
                    error: cython.float = errors[j]
                    for i in range(4):
                        offset: cython.float = a[places[4 * half + i] + j] - a[j]
                        exact: cython.float = offset * scales[j] - shifts[j]
                        rounded: cython.float = rintf(exact)
                        error += (exact - rounded) * (exact - rounded)
                        word |= cython.cast(cython.uint, cython.cast(cython.int, rounded) & 255) << 8 * i
                    words[512 * half + j], errors[j] = word, error
            for j in range(count):
                both = words[j] | cython.cast(cython.ulonglong, words[512 + j]) << 32
                cython.cast(Integers, cython.address(whole[j, top]))[0] = both
        for j in range(count):
            put_column(figures, j, measured(a[j], highest[j], lowest[j]), errors[j], height)


def shorten(vectors: Table, shorts: Shorts) -> object:
    """Round each vector into a row of `shorts`, which are zeros. Return their steps, sums and sizes.

    The step is large enough that no product with bytes overflows 32 bits, however it is summed.
    """
    result, buffer = np.empty((3, vectors.shape[0])), np.empty(vectors.shape[1])
    figures: cython.double[:, :] = result
    height, errors = vectors.shape[1], reals(buffer)
    for k in range(vectors.shape[0]):
        v, w = row_of(vectors, k), cython.address(shorts[k, 0])
        total, magnitudes = 0.0, 0.0
        for i in range(height):
            total += v[i]
            magnitudes += fabs(v[i])
        step = max(largest_magnitude(v, height) / LARGEST_SHORT, magnitudes / (LARGEST_SUM / 128 - height))
        step = max(step, LEAST_STEP)
        for i in range(height):
            rounded = rint(v[i] / step)
            w[i], errors[i] = cython.cast(cython.short, rounded), v[i] - rounded * step
        figures[0, k], figures[1, k] = step, total
        figures[2, k] = max(SHORT_WEIGHT * norm(errors, height), norm(v, height))
    return result


def coarse_correlate(whole: Bytes, columns: Table, shorts: Shorts, vectors: Table, out: Table) -> None:
    """out[k, j] = v_k . (centre_j + step_j * whole[j]), by the figures that rounding gave each.

    The four columns in hand come from the four quarters, since the processor fetches ahead along long runs.
    """
    sums = cython.declare(cython.int[16])
    a = cython.declare(cython.p_schar[4])
    v = cython.declare(cython.p_short[4])
    centres, steps = row_of(columns, 0), row_of(columns, 1)
    quarter, last, length = (whole.shape[0] + 3) // 4, whole.shape[0] - 1, whole.shape[1]
    with cython.nogil:
        for j in range(quarter):
            for part in range(4):
                a[part] = cython.address(whole[min(j + part * quarter, last), 0])
            for k in range(0, shorts.shape[0], 4):
                count = min(4, shorts.shape[0] - k)
                for side in range(4):
                    v[side] = cython.address(shorts[k + min(side, count - 1), 0])
                if count == 1:  # The compiler sees that the two sets of sums are one.
                    whole_dots(sums, v[0], v[0], a[0], a[1], a[2], a[3], length)
                elif count == 2:
                    whole_dots(sums, v[0], v[1], a[0], a[1], a[2], a[3], length)
                else:  # Bytes must be widened, and this way round each then meets four vectors.
                    whole_dots(sums, a[0], a[1], v[0], v[1], v[2], v[3], length)
                    whole_dots(sums + 8, a[2], a[3], v[0], v[1], v[2], v[3], length)
                for side in range(count):
                    step, total, row = vectors[0, k + side], vectors[1, k + side], row_of(out, k + side)
                    for part in range(4):
                        own = min(j + part * quarter, last)
                        product = sums[4 * side + part if count <= 2 else 4 * part + side]
                        row[own] = product * steps[own] * step + total * centres[own]


@cython.cfunc
@cython.inline
@cython.nogil
def whole_dots(
    out: cython.p_int,
    x: TwoLines,
    y: TwoLines,
    first: FourLines,
    second: FourLines,
    third: FourLines,
    fourth: FourLines,
    length: Index,
) -> cython.void:
    """`dot_four_twice` in whole numbers, of which one instruction takes four times as many."""
    a: cython.int = 0
    b: cython.int = 0
    c: cython.int = 0
    d: cython.int = 0
    e: cython.int = 0
    f: cython.int = 0
    g: cython.int = 0
    h: cython.int = 0
    for i in range(length // 64 * 64):
        a += first[i] * x[i]
        e += first[i] * y[i]
        b += second[i] * x[i]
        f += second[i] * y[i]
        c += third[i] * x[i]
        g += third[i] * y[i]
        d += fourth[i] * x[i]
        h += fourth[i] * y[i]
    out[0], out[1], out[2], out[3], out[4], out[5], out[6], out[7] = a, b, c, d, e, f, g, h


def doubtful_groups(
    terms: Terms, lambdas: Vector, correlations: Table, radii: Vector, sizes: Vector, share: float
) -> object:
    """Mark the groups that may pass their threshold in any row by more than `share` of what one surely does.

    In row k, the correlations of group g are within radii[g]*sizes[k] of the truth.
    """
    result, buffer = np.zeros(terms.count, np.int64), np.empty(2 * terms.count + terms.widest)
    marks: cython.longlong[::1] = result
    count, radius, weights, beyond = terms.count, reals(radii), terms.weights, reals(buffer)
    surely, doubts = beyond + count, cython.address(marks[0])
    with cython.nogil:
        for row in range(lambdas.shape[0]):
            size, level = sizes[row], lambdas[row] * terms.l1_ratio
            terms.excesses(row_of(correlations, row), beyond, surely + count)
            for group in range(count):
                beyond[group] -= level * weights[group]
                least = beyond[group] - radius[group] * size
                surely[group] = least if least > 0 else 0.0
            cut = share * largest_magnitude(surely, count)
            for group in range(count):
                doubts[group] |= (radius[group] != 0) & (not beyond[group] + radius[group] * size <= cut)
    return result
