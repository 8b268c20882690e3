"""Special functions on tables, for the losses.

NumPy's are vectorized only with AVX-512, and a formula made of them reads its table once for each operation.
These loops call the C library's vector functions, where it has them. Rows must be contiguous.
"""

import cython
import numpy as np
from cython.cimports.libc.math import exp, expf, expm1, fabs, log1p

from sparsefit.kernels.source.few_vectors import double_data, lines_of, single_data
from sparsefit.kernels.source.vectors import (
    Index,
    Reals,
    Sum,
    Table,
    Vector,
    reals,
    row_of,
)


@cython.cfunc
@cython.inline
@cython.nogil
def exponential(value: Sum) -> Sum:
    return expf(value) if Sum is cython.float else exp(value)


@cython.cfunc
@cython.nogil
def exponentiate_line(values: cython.pointer[Sum], length: Index) -> cython.void:
    for i in range(length):
        values[i] = exponential(values[i])


def exponentiate(table: object) -> object:
    """exp, in place."""
    lines = lines_of(table)
    with cython.nogil:
        for row in range(lines.count):
            if lines.is_single:
                exponentiate_line(single_data(lines) + row * lines.stride, lines.length)
            else:
                exponentiate_line(double_data(lines) + row * lines.stride, lines.length)
    return table


def exp_remainders(table: Table) -> object:
    """exp(x) - 1 - x."""
    result = np.empty((table.shape[0], table.shape[1]))
    remainders: Table = result
    with cython.nogil:
        for row in range(table.shape[0]):
            x, out = row_of(table, row), row_of(remainders, row)
            for i in range(table.shape[1]):
                out[i] = expm1(x[i]) - x[i]
    return result


@cython.cfunc
@cython.nogil
def sigmoid_line(labels: Reals, values: cython.pointer[Sum], length: Index) -> cython.void:
    one: Sum = 1
    direction: Sum
    for i in range(length):
        direction = 2 * labels[i] - 1
        values[i] = direction / (one + exponential(direction * values[i]))


def sigmoid_misses(labels: Vector, table: object) -> object:
    """y - sigmoid(f) for labels of 0 and 1, in place: s/(1 + exp(s*f)), which keeps its digits when small."""
    lines = lines_of(table)
    with cython.nogil:
        for row in range(lines.count):
            if lines.is_single:
                sigmoid_line(reals(labels), single_data(lines) + row * lines.stride, lines.length)
            else:
                sigmoid_line(reals(labels), double_data(lines) + row * lines.stride, lines.length)
    return table


def softplus_terms(labels: Vector, table: Table, values: Table, slopes: Table, bends: Table) -> None:
    """Write log(1 + exp(-s*f)) with s = 2*y - 1, its negative derivative in f, and its second derivative."""
    y = reals(labels)
    with cython.nogil:
        for row in range(table.shape[0]):
            f, value = row_of(table, row), row_of(values, row)
            slope, bend = row_of(slopes, row), row_of(bends, row)
            for i in range(table.shape[1]):
                bend[i] = exp(-fabs(f[i]))
            for i in range(table.shape[1]):
                value[i] = log1p(bend[i]) - min((2 * y[i] - 1) * f[i], 0.0)
            for i in range(table.shape[1]):
                direction, small = 2 * y[i] - 1, bend[i]
                likelier = 1 / (1 + small)
                slope[i] = direction * likelier * (1.0 if direction * f[i] < 0 else small)
                bend[i] = small * likelier * likelier
