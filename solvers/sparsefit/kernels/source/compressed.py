"""Compressed sparse storage: the check that guards it, and its products."""

import cython
import numpy as np

from sparsefit.kernels.source.quadratic import Quadratic, sparse_dot
from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    RowVector,
    Table,
    Vector,
    fill,
    integers,
    reals,
    row_of,
)


def is_ascending(starts: IndexVector, rows: RowVector) -> cython.bint:
    """Whether every column lists its rows in order, each once. `starts` must be valid already."""
    falls: Index = 0
    with cython.nogil:
        for entry in range(1, starts[starts.shape[0] - 1]):
            falls += rows[entry] <= rows[entry - 1]
        for j in range(1, starts.shape[0] - 1):
            if 0 < starts[j] < starts[j + 1]:
                falls -= rows[starts[j]] <= rows[starts[j] - 1]
    return falls == 0


def sparse_correlate(matrix: Quadratic, vector: Vector, out: Vector, first: Index, end: Index) -> None:
    """out[j - first] = a_j . vector, for a range of columns."""
    result, x = reals(out), reals(vector)
    with cython.nogil:
        for j in range(first, end):
            result[j - first] = sparse_dot(matrix.rows, matrix.data, matrix.starts[j], matrix.ends[j], x)


def sparse_multiply(matrix: Quadratic, columns: IndexVector, values: Table) -> object:
    """Return values @ A[:, columns]', skipping zero coefficients."""
    result = np.zeros((values.shape[0], matrix.length))
    out: Table = result
    with cython.nogil:
        for row in range(values.shape[0]):
            for i in range(columns.shape[0]):
                if values[row, i] != 0:
                    matrix.push(row_of(out, row), integers(columns) + i, row_of(values, row) + i, 1)
    return result[:, : matrix.length - 1]


def sparse_gram_rows(columns: Quadratic, transpose: Quadratic, out: Table, first: Index, end: Index) -> None:
    """out[j - first, k] = a_j . a_k for j and k in first..end, or k before. `transpose` holds the rows."""
    others, entries = transpose.rows, transpose.data
    with cython.nogil:
        for j in range(first, end):
            products = row_of(out, j - first)
            fill(products, 0.0, j + 1)
            for entry in range(columns.starts[j], columns.ends[j]):
                value, place = columns.data[entry], transpose.starts[columns.rows[entry]]
                while others[place] < j:  # The row lists its columns in order, and j is among them.
                    products[others[place]] += value * entries[place]
                    place += 1
                products[j] += value * value
            for k in range(first, j):
                row_of(out, k - first)[j] = products[k]
