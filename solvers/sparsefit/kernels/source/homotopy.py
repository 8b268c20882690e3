"""The lasso's path for each of many responses, followed from lambda_max to a given lambda or a bound.

Between corners the support S and its signs s are fixed. As lambda falls by t, with d = inverse(G_SS) s,

    b_S += t*d,    c -= t*G d,    ||b||_1 += t*s'd,    ||r||^2 -= (lambda^2 - (lambda - t)^2)*s'd.

A corner is where a correlation reaches lambda, or a coefficient zero (Osborne, Presnell and Turlach, 2000).
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, copysign, sqrt

from sparsefit.kernels.source.active_set import DEPENDENT_PIVOT
from sparsefit.kernels.source.cholesky import Factor, append, backward, remove
from sparsefit.kernels.source.vectors import (
    EPSILON,
    Index,
    Integers,
    Reals,
    Table,
    Vector,
    add_rows,
    add_scaled,
    copy,
    dot,
    fill,
    first_largest,
    integers,
    largest_magnitude,
    next_line,
    reals,
    row_of,
    total_of,
)


@cython.cclass
class Homotopy:
    """Every column's weight in the norm is 1. Member i has its row of G in `gram[slots[i]]`."""

    factor: Factor
    gram: Reals
    stride: Index
    width: Index
    capacity: Index  # the most members
    quota = cython.declare(Index, visibility="public")  # A path stops halfway to a member past this many.
    positive: cython.bint
    b: Reals
    last_direction: Reals
    # By column.
    c: Reals
    slopes: Reals
    rates: Reals
    is_open: Reals  # 1 if it may enter, and 0 if it is a member or depends on them
    # By position in the factor.
    members: Integers
    slots: Integers
    signs: Reals
    solved: Reals  # inverse(R') s
    direction: Reals
    _buffers: object

    def __init__(self, gram: Table, positive: cython.bint) -> None:
        self.capacity, width = gram.shape[0], gram.shape[1]
        self.quota = -1
        room = 8 * (width // 8 + 1)
        whole, real = np.tile(np.arange(room), 2), np.zeros(7 * room + 8)
        self._buffers, self.factor, self.positive = (gram, whole, real), Factor(), positive
        self.gram, self.stride, self.width = row_of(gram, 0), gram.strides[0] // 8, width
        self.members, self.slots, self.c = integers(whole), integers(whole) + room, next_line(reals(real))
        self.slopes, self.rates, self.is_open = self.c + room, self.c + 2 * room, self.c + 3 * room
        self.signs, self.solved, self.direction = self.c + 4 * room, self.c + 5 * room, self.c + 6 * room

    def follow_each(
        self,
        gradients: Table,
        lambdas: Vector,
        norms: Vector,
        falls: Vector,
        work: float,
        out: Table,
        directions: Table,
    ) -> object:
        """Stop each row's path at its lambda, or once its norm has risen by `norms` or its energy has fallen
        by `falls`. Each row may take `work` multiplications.

        Return the lambdas there. Unless `directions` has no rows, it gets each path's last d.
        """
        result = np.empty(norms.shape[0])
        ends = reals(result)
        with cython.nogil:
            for row in range(norms.shape[0]):
                self.turn_to(row)
                self.b = row_of(out, row)
                self.last_direction = row_of(directions, row) if directions.shape[0] else cython.NULL
                copy(self.c, row_of(gradients, row), self.width)
                ends[row] = self.follow(lambdas[row], norms[row], falls[row], work)
        return result

    @cython.cfunc
    @cython.nogil
    def turn_to(self, response: Index) -> cython.void:
        """All the responses share the Gram matrix."""

    @cython.cfunc
    @cython.nogil
    def next_row(self, column: Index) -> Reals:
        """The row of G of a column that is about to be the last member."""
        self.slots[self.factor.size] = column
        return self.gram + column * self.stride

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def enter(self, column: Index) -> cython.int:
        size, entries = self.factor.size, self.direction
        self.is_open[column] = 0.0
        if size == self.capacity:
            return 0
        row: Reals = self.next_row(column)
        square: float = self.factor.next_column(row, self.members, entries, row[column])
        if square > DEPENDENT_PIVOT * row[column]:
            pivot = sqrt(square)
            append(self.factor.upper, self.factor.stride, size, entries, pivot)
            self.members[size], self.signs[size] = column, copysign(1.0, self.c[column])
            self.solved[size] = (self.signs[size] - dot(entries, self.solved, size)) / pivot
            self.factor.size = size + 1
        return 0

    @cython.cfunc
    @cython.nogil
    def leave(self, position: Index) -> cython.void:
        size, freed = self.factor.size, self.slots[position]
        self.b[self.members[position]] = 0.0
        remove(self.factor.upper, self.factor.stride, size, position, self.solved)
        for i in range(position, size - 1):
            self.members[i], self.signs[i] = self.members[i + 1], self.signs[i + 1]
            self.slots[i] = self.slots[i + 1]
        self.factor.size, self.slots[size - 1] = size - 1, freed
        fill(self.is_open, 1.0, self.width)
        for i in range(size - 1):
            self.is_open[self.members[i]] = 0.0

    @cython.cfunc
    @cython.nogil
    def next_to_enter(self, lam: float) -> Index:
        """Set `rates` to lambda over the fall in lambda after which each column enters; return the first."""
        c, slopes, rates, is_open = self.c, self.slopes, self.rates, self.is_open
        inverse, lowest = 1 / lam, 0.0 if self.positive else 1.0
        for j in range(self.width):
            # A column that keeps pace with lambda, as a duplicate does, must not enter by rounding.
            rise, fall = 1 - slopes[j] - 64 * EPSILON, lowest * (1 + slopes[j] - 64 * EPSILON)
            above, below = max(1 - c[j] * inverse, EPSILON), max(1 + c[j] * inverse, EPSILON)
            rates[j] = max(max(rise * below, fall * above), 0.0) / (above * below) * is_open[j]
        return first_largest(rates, self.width)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def follow(self, least: float, norm_left: float, fall_left: float, work: float) -> float:
        b, c, width, direction, members = self.b, self.c, self.width, self.direction, self.members
        fill(b, 0.0, width)
        fill(self.is_open, 1.0, width)
        self.factor.size = 0
        for j in range(width):
            self.rates[j] = max(c[j], 0.0) if self.positive else c[j]
        lam = top = largest_magnitude(self.rates, width)
        if not (least < lam < INFINITY and norm_left > 0 and fall_left > 0):
            return lam
        self.enter(first_largest(self.rates, width))
        for _ in range(100 + 10 * width):
            size = self.factor.size
            work -= size * (size + width)
            if size == 0 or work < 0:
                break
            copy(direction, self.solved, size)
            backward(self.factor.upper, self.factor.stride, size, direction)
            fill(self.slopes, 0.0, width)
            add_rows(self.slopes, self.gram, self.stride, self.slots, direction, size, width)
            # Nearer to 0, coefficients that vanish there leave by rounding, and then the slopes may pass 1.
            if self.last_direction != cython.NULL and lam > sqrt(EPSILON) * top:
                fill(self.last_direction, 0.0, width)
                for i in range(size):
                    self.last_direction[members[i]] = direction[i]
            growth = dot(self.solved, self.solved, size)
            share = min(fall_left / (lam * growth * lam), 1.0)
            to_end = min(lam - least, norm_left / growth, lam * share / (1 + sqrt(1 - share)))
            # Past this, correlations are the rounding of the first ones, and their corners mean nothing.
            step, last = to_end, lam - 1024 * EPSILON * top
            entering: Index = self.next_to_enter(lam)
            leaving: Index = -1
            if lam < self.rates[entering] * min(step, last):
                step = lam / self.rates[entering]
            for i in range(size):
                if self.signs[i] * (b[members[i]] + step * direction[i]) < 0:
                    step, leaving = max(-b[members[i]] / direction[i], 0.0), i
            if size == self.quota and leaving < 0:
                step = to_end = step / 2
            for i in range(size):
                b[members[i]] += step * direction[i]
            add_scaled(c, -step, self.slopes, width)
            norm_left -= step * growth
            fall_left -= step * growth * (2 * lam - step)
            lam -= step
            if leaving >= 0:
                self.leave(leaving)
            elif step < to_end:
                self.enter(entering)
            if not (step < to_end and lam > 0):
                break
        for i in range(self.factor.size):
            if self.signs[i] * b[members[i]] < 0:  # by rounding
                b[members[i]] = 0.0
        return lam if lam > 0 else 0.0


@cython.final
@cython.cclass
class MaskedHomotopy(Homotopy):
    """Each response has its own row of `weights`, and so its own G, whose rows are made when needed."""

    rows: Reals  # of the matrix
    row_stride: Index
    weights: Table
    centres: cython.bint
    # By row that has weight.
    seen: Index
    places: Integers
    own_weights: Reals
    factors: Reals
    _more_buffers: object

    def __init__(self, rows: Table, weights: Table, centres: cython.bint, positive: cython.bint) -> None:
        height, width = rows.shape[0], rows.shape[1]
        capacity, stride = min(height, width), width // 8 * 8 + 8
        whole, real = np.empty(height, np.int64), np.empty(capacity * stride + 2 * height + 8)
        start = next_line(reals(real)) - reals(real)
        Homotopy.__init__(
            self, real[start : start + capacity * stride].reshape(capacity, stride)[:, :width], positive
        )
        self._more_buffers, self.weights, self.centres = (rows, whole), weights, centres
        self.rows, self.row_stride, self.places = row_of(rows, 0), rows.strides[0] // 8, integers(whole)
        self.own_weights = self.gram + capacity * stride
        self.factors = self.own_weights + height

    @cython.cfunc
    @cython.nogil
    def turn_to(self, response: Index) -> cython.void:
        weights = row_of(self.weights, response)
        seen: Index = 0
        for i in range(self.weights.shape[1]):
            self.places[seen], self.own_weights[seen] = i, weights[i]
            seen += weights[i] > 0
        self.seen = seen

    @cython.cfunc
    @cython.nogil
    def next_row(self, column: Index) -> Reals:
        """The slots past the members' are free. Once this column is centred, the others need not be."""
        seen, weights, factors = self.seen, self.own_weights, self.factors
        for i in range(seen):
            factors[i] = self.rows[self.places[i] * self.row_stride + column]
        mean = dot(factors, weights, seen) / total_of(weights, seen) if self.centres else 0.0
        for i in range(seen):
            factors[i] = (factors[i] - mean) * weights[i]
        row = self.gram + self.slots[self.factor.size] * self.stride
        fill(row, 0.0, self.width)
        add_rows(row, self.rows, self.row_stride, self.places, factors, seen, self.width)
        return row
