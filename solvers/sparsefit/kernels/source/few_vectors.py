"""A dense matrix times a few vectors, read as it lies.

BLAS first repacks the matrix, which for a few vectors takes longer than the product. Here four of its lines
meet two vectors at a time, on a stretch short enough that all the vectors stay in the first-level cache.

A table with one column more than the matrix has lines takes the matrix to end with a line of ones.
"""

import cython

from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    Integers,
    Reals,
    Stored,
    Sum,
    Vector,
    add_four,
    add_four_twice,
    add_scaled,
    dot,
    dot_four,
    dot_four_twice,
    fill,
    integers,
    reals,
    total_of,
)

STRETCH_BYTES = cython.declare(cython.const[Index], 4096)  # of each vector, unless there are only one or two

# Lines of `length` contiguous numbers, `stride` numbers apart: those `listed`, or the first if that is null.
Lines = cython.struct(
    data=cython.p_char, count=Index, length=Index, stride=Index, is_single=cython.bint, listed=Integers
)


@cython.cfunc
@cython.exceptval(check=True)
@cython.boundscheck(False)
def lines_of(array: object) -> Lines:
    """Of a table of float32 or float64."""
    if array.itemsize == 4:
        singles: cython.const[cython.float][:, :] = array
        first = cython.cast(cython.p_char, cython.address(singles[0, 0]))
        return Lines(first, singles.shape[0], singles.shape[1], singles.strides[0] // 4, True, cython.NULL)
    doubles: cython.const[cython.double][:, :] = array
    first = cython.cast(cython.p_char, cython.address(doubles[0, 0]))
    return Lines(first, doubles.shape[0], doubles.shape[1], doubles.strides[0] // 8, False, cython.NULL)


@cython.cfunc
@cython.exceptval(check=True)
def listed_lines(array: object, listed: object) -> Lines:
    lines = lines_of(array)
    if listed is not None:
        index: IndexVector = listed
        lines.listed, lines.count = integers(index), index.shape[0]
    return lines


@cython.cfunc
@cython.inline
@cython.nogil
def start_of(lines: Lines, j: Index) -> Index:
    return (j if lines.listed == cython.NULL else lines.listed[j]) * lines.stride


@cython.cfunc
@cython.nogil
def dot_lines(
    out: Lines, vectors: Lines, matrix: Lines, vector_data: cython.pointer[Sum], data: Stored
) -> cython.void:
    sums = cython.declare(cython.double[8])
    stretch: Index = STRETCH_BYTES // (4 if Sum is cython.float else 8) * (1 if vectors.count > 2 else 2)
    result = cython.cast(Reals, out.data)
    for turn in range((matrix.length + stretch - 1) // stretch):
        left, length = turn * stretch, min(stretch, matrix.length - turn * stretch)
        part = data + left
        for j in range(0, matrix.count - 3, 4):
            first, second = part + start_of(matrix, j), part + start_of(matrix, j + 1)
            third, fourth = part + start_of(matrix, j + 2), part + start_of(matrix, j + 3)
            for k in range(0, vectors.count, 2):
                x, pair = vector_data + k * vectors.stride + left, min(2, vectors.count - k)
                if pair == 2:
                    dot_four_twice(sums, x, x + vectors.stride, first, second, third, fourth, length)
                else:
                    dot_four(sums, x, first, second, third, fourth, length)
                for i in range(4 * pair):
                    result[(k + i // 4) * out.stride + j + i % 4] += sums[i]
        for j in range(matrix.count - matrix.count % 4, matrix.count):
            for k in range(vectors.count):
                x = vector_data + k * vectors.stride + left
                result[k * out.stride + j] += dot(part + start_of(matrix, j), x, length)
        for k in range(vectors.count if out.length > matrix.count else 0):
            result[k * out.stride + matrix.count] += total_of(vector_data + k * vectors.stride + left, length)


@cython.cfunc
@cython.nogil
def combine_lines(
    out: Lines, factors: Lines, matrix: Lines, result: cython.pointer[Sum], data: Stored
) -> cython.void:
    own = cython.declare(cython.double[8])
    stretch: Index = STRETCH_BYTES // (4 if Sum is cython.float else 8) * (1 if out.count > 2 else 2)
    scales = cython.cast(Reals, factors.data)
    for turn in range((matrix.length + stretch - 1) // stretch):
        left, length = turn * stretch, min(stretch, matrix.length - turn * stretch)
        part = data + left
        for k in range(out.count):
            constant = scales[k * factors.stride + matrix.count] if factors.length > matrix.count else 0.0
            fill(result + k * out.stride + left, constant, length)
        for j in range(0, matrix.count - 3, 4):
            first, second = part + start_of(matrix, j), part + start_of(matrix, j + 1)
            third, fourth = part + start_of(matrix, j + 2), part + start_of(matrix, j + 3)
            for k in range(0, out.count, 2):
                x, pair = result + k * out.stride + left, min(2, out.count - k)
                is_used: cython.bint = False
                for i in range(4 * pair):
                    own[i] = scales[(k + i // 4) * factors.stride + j + i % 4]
                    is_used |= own[i] != 0
                if is_used and pair == 2:
                    add_four_twice(x, x + out.stride, own, first, second, third, fourth, length)
                elif is_used:
                    add_four(x, own, first, second, third, fourth, length)
        for j in range(matrix.count - matrix.count % 4, matrix.count):
            for k in range(out.count):
                x = result + k * out.stride + left
                add_scaled(x, scales[k * factors.stride + j], part + start_of(matrix, j), length)


def add_dots(out: object, vectors: object, matrix: object, listed: object = None) -> None:
    """out += vectors @ matrix[listed]'. `out` is float64, and `vectors` are float32 only if the matrix is."""
    sums, given, lines = lines_of(out), lines_of(vectors), listed_lines(matrix, listed)
    with cython.nogil:
        if given.is_single:
            dot_lines(sums, given, lines, single_data(given), single_data(lines))
        elif lines.is_single:
            dot_lines(sums, given, lines, double_data(given), single_data(lines))
        else:
            dot_lines(sums, given, lines, double_data(given), double_data(lines))


def combine(out: object, factors: object, matrix: object, listed: object = None) -> None:
    """out = factors @ matrix[listed]. `factors` are float64, and `out` is float32 only if the matrix is."""
    sums, given, lines = lines_of(out), lines_of(factors), listed_lines(matrix, listed)
    with cython.nogil:
        if sums.is_single:
            combine_lines(sums, given, lines, single_data(sums), single_data(lines))
        elif lines.is_single:
            combine_lines(sums, given, lines, double_data(sums), single_data(lines))
        else:
            combine_lines(sums, given, lines, double_data(sums), double_data(lines))


@cython.cfunc
@cython.nogil
def write_lines(
    out: Lines, matrix: Lines, means: Reals, scales: Reals, result: cython.pointer[Sum], data: Stored
) -> cython.void:
    for j in range(matrix.count):
        line, target, mean, scale = data + start_of(matrix, j), result + j * out.stride, means[j], scales[j]
        for i in range(matrix.length):
            target[i] = (line[i] - mean) * scale


def write_listed(out: object, matrix: object, listed: object, means: Vector, scales: Vector) -> None:
    """out[j] = (matrix[listed[j]] - means[j]) * scales[j], from either precision to either."""
    written, lines, centre, scale = lines_of(out), listed_lines(matrix, listed), reals(means), reals(scales)
    with cython.nogil:
        if written.is_single and lines.is_single:
            write_lines(written, lines, centre, scale, single_data(written), single_data(lines))
        elif written.is_single:
            write_lines(written, lines, centre, scale, single_data(written), double_data(lines))
        elif lines.is_single:
            write_lines(written, lines, centre, scale, double_data(written), single_data(lines))
        else:
            write_lines(written, lines, centre, scale, double_data(written), double_data(lines))


@cython.cfunc
@cython.inline
@cython.nogil
def single_data(lines: Lines) -> cython.p_float:
    return cython.cast(cython.p_float, lines.data)


@cython.cfunc
@cython.inline
@cython.nogil
def double_data(lines: Lines) -> Reals:
    return cython.cast(Reals, lines.data)
