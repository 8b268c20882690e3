"""Moving numbers between layouts."""

import cython
import numpy as np
from cython.cimports.libc.string import memmove

from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    Table,
    integers,
    largest_magnitude,
    reals,
    row_of,
)


def gather_columns(matrix: Table, index: IndexVector, out: Table) -> None:
    """out = matrix[:, index]', a few rows at a time so that each line written is written whole."""
    stride, height = matrix.strides[0] // 8, matrix.shape[0]
    with cython.nogil:
        for top in range(0, height, 16):
            source, count = row_of(matrix, top), min(16, height - top)
            for which in range(index.shape[0]):
                target, j = row_of(out, which) + top, index[which]
                for i in range(count):
                    target[i] = source[i * stride + j]


def gather_rows(
    table: cython.const[cython.uchar][:, :], positions: IndexVector, out: cython.uchar[:, :]
) -> None:
    """out = table[positions], as bytes. `out` may be the table itself, if the positions ascend."""
    with cython.nogil:
        for row in range(positions.shape[0]):
            memmove(cython.address(out[row, 0]), cython.address(table[positions[row], 0]), table.shape[1])


def keep_square(table: Table, positions: IndexVector) -> None:
    """Move the rows and columns at these ascending positions to the top left corner."""
    kept = integers(positions)
    with cython.nogil:
        for row in range(positions.shape[0]):
            target, source = row_of(table, row), row_of(table, kept[row])
            for column in range(positions.shape[0]):
                target[column] = source[kept[column]]


def mirror(table: Table, first: Index, end: Index) -> None:
    """Copy table[first:end, :first] across the diagonal."""
    stride = table.strides[0] // 8
    with cython.nogil:
        for top in range(first, end, 64):
            source, count = row_of(table, top), min(64, end - top)
            for column in range(first):
                target = row_of(table, column) + top
                for i in range(count):
                    target[i] = source[i * stride + column]


def compress_rows(values: Table, columns: IndexVector, capacity: Index) -> object:
    """Return the row starts, columns and values of a dense table's nonzeros, `capacity` at most."""
    arrays = np.zeros(values.shape[0] + 1, np.int64), np.empty(capacity + 1, np.int64), np.empty(capacity + 1)
    starts, kept_columns, kept_values = integers(arrays[0]), integers(arrays[1]), reals(arrays[2])
    count: Index = 0
    width = columns.shape[0]
    with cython.nogil:
        for row in range(values.shape[0]):
            b = row_of(values, row)
            for first in range(0, width, 8):
                if first + 8 <= width and largest_magnitude(b + first, 8) == 0:
                    continue
                for i in range(first, min(first + 8, width)):
                    kept_columns[count], kept_values[count] = columns[i], b[i]
                    count = min(count + (b[i] != 0), capacity)
            starts[row + 1] = count
    return arrays[0], arrays[1][:count], arrays[2][:count]
