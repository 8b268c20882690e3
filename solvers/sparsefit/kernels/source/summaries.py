"""Single passes that describe a matrix: its columns' moments, and a checksum of its entries."""

import cython
from cython.cimports.libc.math import fabs

from sparsefit.kernels.source.quadratic import Quadratic
from sparsefit.kernels.source.vectors import Index, Reals, Table, Vector, reals, row_of

Word = cython.typedef(cython.ulonglong)


def add_dense_moments(
    lines: Table, are_columns: cython.bint, weights: Vector, origins: Vector, out: Table
) -> None:
    """With d = entry - the column's origin, add sum w*d, sum w*d^2 and sum w*|d| to the rows of `out`."""
    sums, squares, spreads = row_of(out, 0), row_of(out, 1), row_of(out, 2)
    w, origin = reals(weights), reals(origins)
    with cython.nogil:
        for line in range(lines.shape[0]):
            entries = row_of(lines, line)
            if are_columns:
                total, square, spread = 0.0, 0.0, 0.0
                for i in range(lines.shape[1]):
                    difference = entries[i] - origin[line]
                    total += w[i] * difference
                    square += w[i] * difference * difference
                    spread += w[i] * fabs(difference)
                sums[line] += total
                squares[line] += square
                spreads[line] += spread
            else:
                weight = w[line]
                for j in range(lines.shape[1]):
                    difference = entries[j] - origin[j]
                    sums[j] += weight * difference
                    squares[j] += weight * difference * difference
                    spreads[j] += weight * fabs(difference)


def add_sparse_moments(
    matrix: Quadratic, weights: Vector, centre: cython.bint, origins: Vector, out: Table
) -> None:
    """The same for sparse columns. Sets the origin: 0, or to `centre` a full column, one of its entries."""
    sums, squares, spreads, origin = row_of(out, 0), row_of(out, 1), row_of(out, 2), reals(origins)
    weighted_rows: Index = 0
    with cython.nogil:
        for i in range(weights.shape[0]):
            weighted_rows += weights[i] > 0
        for j in range(origins.shape[0]):
            start, end = matrix.starts[j], matrix.ends[j]
            origin[j] = 0.0
            if centre and end - start >= weighted_rows:
                missing, last = weighted_rows, 0.0
                for entry in range(start, end):
                    if weights[matrix.rows[entry]] > 0:
                        missing, last = missing - 1, matrix.data[entry]
                origin[j] = last if missing == 0 else 0.0
            total, square, spread, own = 0.0, 0.0, 0.0, origin[j]
            for entry in range(start, end):
                weight, difference = weights[matrix.rows[entry]], matrix.data[entry] - own
                total += weight * difference
                square += weight * difference * difference
                spread += weight * fabs(difference)
            sums[j] += total
            squares[j] += square
            spreads[j] += spread


@cython.cfunc
@cython.inline
@cython.nogil
def entry_hash(value: Reals, row: Word, column: Word) -> Word:
    """Mix an entry's bits with its place; zero entries give zero, so dense and sparse storage agree."""
    bits = cython.cast(cython.pointer(Word), value)[0]
    mixed: Word = (
        bits + row * cython.cast(Word, 0x1E3779B97F4A7C15) + column * cython.cast(Word, 0x51B54A32D192ED03)
    )
    mixed = (mixed ^ (mixed >> 30)) * cython.cast(Word, 0x3F58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * cython.cast(Word, 0x14D049BB133111EB)
    return mixed ^ (mixed >> 31) if bits << 1 else 0


def dense_checksum(lines: Table, are_columns: cython.bint, first_row: Index, first_column: Index) -> Word:
    total: Word = 0
    with cython.nogil:
        for line in range(lines.shape[0]):
            entries = row_of(lines, line)
            if are_columns:
                for i in range(lines.shape[1]):
                    total += entry_hash(entries + i, first_row + i, first_column + line)
            else:
                for j in range(lines.shape[1]):
                    total += entry_hash(entries + j, first_row + line, first_column + j)
    return total


def sparse_checksum(matrix: Quadratic, width: Index, first_row: Index) -> Word:
    total: Word = 0
    with cython.nogil:
        for j in range(width):
            for entry in range(matrix.starts[j], matrix.ends[j]):
                total += entry_hash(matrix.data + entry, first_row + matrix.rows[entry], j)
    return total
