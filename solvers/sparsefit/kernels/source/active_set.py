"""The exact solver for groups of one, on a Gram matrix.

Keep a Cholesky factor of the support. Add several violators at once, solve with fixed signs, step to the
first sign change, drop that column, and repeat. A dependent column enters with a tiny pivot, so that its
step runs along the null direction until another column leaves.

Only the rows of the columns that move are read whole. Given the columns in place of their Gram matrix, the
solver makes just those.
"""

import cython
import numpy as np
from cython.cimports.libc.math import copysign, fabs, sqrt

from sparsefit.kernels.source.cholesky import Factor, append, backward, forward, remove
from sparsefit.kernels.source.partner import Partner
from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.shared_steps import ForwardSolves, RowSum
from sparsefit.kernels.source.vectors import (
    EPSILON,
    Index,
    IndexVector,
    Integers,
    Reals,
    Table,
    Vector,
    copy,
    dot,
    dot_four,
    fill,
    integers,
    lined_up,
    reals,
    row_of,
)

MOST_ENTERING = cython.declare(cython.const[Index], 64)
# Few columns have a score, so a run of this many is first searched by a loop that vectorizes.
RUN = cython.declare(cython.const[Index], 64)
# Squared pivots, as shares of the column's squared length.
DEPENDENT_PIVOT = cython.declare(cython.const[cython.double], 1e-11)
LEAST_PIVOT = cython.declare(cython.const[cython.double], 4e-15)


@cython.final
@cython.cclass
class ActiveSet:
    """Minimizes b'Gb/2 - q'b + penalty(b), given b and the correlation c = q - Gb. Keeps c up to date."""

    partner = cython.declare(Partner, visibility="readonly")  # which a second thread may serve
    row_sum: RowSum
    solves: ForwardSolves
    factor: Factor
    terms: Terms
    gram: Reals
    stride: Index
    width: Index
    # Unless these are null, G is theirs, and `gram` has only the `made` rows that have `slots`.
    columns: Reals
    column_stride: Index
    height: Index
    made: Index
    b: Reals
    c: Reals
    work: float
    lam: float  # whose ridge is in the factor
    # By position in the factor.
    members: Integers
    signs: Reals  # 0 where the penalty has no corner, so the sign may change
    solved: Reals
    direction: Reals
    touched: Integers
    changes: Reals
    # By column.
    slots: Integers
    squares: Reals
    inverse_norms: Reals
    thresholds: Reals
    scores: Reals
    candidates: Integers
    entering: Reals
    _members: object
    _buffers: object
    _entering: object
    _columns: object

    def __init__(self) -> None:
        self.factor, self._members = Factor(), np.empty(0, np.int64)
        self.partner, self.row_sum, self.solves = Partner(), RowSum(), ForwardSolves()

    @property
    def size(self) -> Index:
        return self.factor.size

    def attach(self, gram: Table, terms: Terms, positions: IndexVector) -> None:
        """Move to a new Gram matrix, in which the old column j is now `positions[j]`, or -1 if it left."""
        self.move_in(gram, terms, positions)
        self.columns, self._columns = cython.NULL, None
        for j in range(self.width):
            self.squares[j] = self.gram[j * self.stride + j]
        self.find_norms()

    def attach_columns(self, columns: Table, room: Table, terms: Terms, positions: IndexVector) -> None:
        """The same for the Gram matrix of the rows of `columns`. `room` is a spare table of its shape."""
        self.move_in(room, terms, positions)
        self.columns, self._columns, self.made = row_of(columns, 0), columns, 0
        self.column_stride, self.height = columns.strides[0] // 8, columns.shape[1]
        for j in range(self.width):
            self.slots[j], self.squares[j] = -1, self.entry(j, j)
        self.find_norms()

    @cython.cfunc
    @cython.exceptval(-1)
    def move_in(self, gram: Table, terms: Terms, positions: IndexVector) -> cython.int:
        for i in range(self.factor.size - 1, -1, -1):
            self.members[i] = positions[self.members[i]]
            if self.members[i] < 0:
                self.drop(i)
        width, size = gram.shape[0], self.factor.size
        whole, real = np.empty((4, width + 1), np.int64), np.zeros((8, width + 1))
        whole[0, :size] = self._members[:size]
        self._members, self._buffers, self.terms = whole[0], (gram, whole, real), terms
        self.gram, self.stride, self.width = row_of(gram, 0), gram.strides[0] // 8, width
        self.members = integers(whole.reshape(-1))
        self.touched, self.candidates = self.members + (width + 1), self.members + 2 * (width + 1)
        self.signs = reals(real.reshape(-1))
        self.solved, self.direction = self.signs + (width + 1), self.signs + 2 * (width + 1)
        self.changes, self.inverse_norms = self.signs + 3 * (width + 1), self.signs + 4 * (width + 1)
        self.thresholds, self.scores = self.signs + 5 * (width + 1), self.signs + 6 * (width + 1)
        self.slots, self.squares = self.members + 3 * (width + 1), self.signs + 7 * (width + 1)
        return 0

    def solve_path(
        self, lambdas: Vector, values: Vector, correlation: Vector, size: float, out: Table, work: float
    ) -> Index:
        """Solve each lambda from the one before; return how many rows of `out` were written.

        `size` is the length of the response, which sets the rounding level of a correlation. The last row
        is unfinished if `work` multiplications ran out.
        """
        self.b, self.c, self.work = reals(values), reals(correlation), work
        done: Index = 0
        with cython.nogil:
            while done < lambdas.shape[0] and (done == 0 or self.work > 0):
                if self.move_to(lambdas[done]) or done == 0:
                    self.adopt_support()
                self.solve(size)
                if lambdas.shape[0] == 1 and self.factor.size <= MOST_ENTERING:
                    # Next to free, and small examples end on their fractions.
                    self.settle(self.factor.size, True)
                copy(row_of(out, done), self.b, self.width)
                done += 1
        return done

    def step_each(
        self, lambdas: Vector, values: Table, correlations: Table, work: float, is_reversed: cython.bint
    ) -> None:
        """Solve each row in place, for a caller that will take new gradients. Spoils `correlations`.

        If no column wants to enter, only the support is solved. Those gradients show any that then do.
        """
        with cython.nogil:
            for turn in range(lambdas.shape[0]):
                row = lambdas.shape[0] - 1 - turn if is_reversed else turn
                self.b, self.c, self.work = row_of(values, row), row_of(correlations, row), work
                self.move_to(lambdas[row])
                self.adopt_support()
                if self.best_violators(1, 0.0) > 0:
                    self.solve(0.0)
                else:
                    self.settle(self.factor.size, False)

    def solve_each(
        self,
        lambdas: Vector,
        correlations: Table,
        sizes: Vector,
        out: Table,
        work: float,
        is_warm: cython.bint,
    ) -> None:
        """Solve one response per row, each within `work`, and from zero unless `out` holds warm starts.

        Overwrites `correlations`, which are those of the starts.
        """
        with cython.nogil:
            for row in range(lambdas.shape[0]):
                self.b, self.c, self.work = row_of(out, row), row_of(correlations, row), work
                self.factor.size = 0
                self.move_to(lambdas[row])
                if is_warm:
                    self.adopt_support()
                else:
                    fill(self.b, 0.0, self.width)
                self.solve(sizes[row])

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def diagonal(self, j: Index) -> float:
        return self.squares[j] + self.terms.ridge(j, self.lam)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def entry(self, i: Index, j: Index) -> float:
        if self.columns == cython.NULL:
            return self.gram[i * self.stride + j]
        return dot(self.columns + i * self.column_stride, self.columns + j * self.column_stride, self.height)

    @cython.cfunc
    @cython.nogil
    def make_row(self, j: Index) -> cython.void:
        row, step = self.gram + self.made * self.stride, self.column_stride
        self.slots[j] = self.made
        self.made += 1
        for i in range(0, self.width - 3, 4):
            own, first = self.columns + j * step, self.columns + i * step
            dot_four(row + i, own, first, first + step, first + 2 * step, first + 3 * step, self.height)
        for i in range(self.width - self.width % 4, self.width):
            row[i] = self.entry(i, j)
        self.work -= self.width * self.height

    @cython.cfunc
    @cython.nogil
    def add_changes(self, moved: Integers, count: Index) -> cython.void:
        """c += G[:, moved] changes. Spoils `moved`."""
        for i in range(0 if self.columns == cython.NULL else count):
            if self.slots[moved[i]] < 0:
                self.make_row(moved[i])
            moved[i] = self.slots[moved[i]]
        self.row_sum.target, self.row_sum.length = self.c, self.width
        self.row_sum.matrix, self.row_sum.stride = self.gram, self.stride
        self.row_sum.rows, self.row_sum.factors, self.row_sum.count = moved, self.changes, count
        self.row_sum.run(self.partner)

    @cython.cfunc
    @cython.nogil
    def find_norms(self) -> cython.void:
        for j in range(self.width):
            self.inverse_norms[j] = 1 / sqrt(self.diagonal(j)) if self.diagonal(j) > 0 else 0.0

    @cython.cfunc
    @cython.nogil
    def move_to(self, lam: float) -> cython.bint:
        """Set the thresholds. Return whether the ridge has moved, which empties the factor."""
        self.terms.limits(lam, self.thresholds)
        if self.terms.l1_ratio == 1 or lam == self.lam:
            return False
        self.lam, self.factor.size = lam, 0
        self.find_norms()
        return True

    @cython.cfunc
    @cython.nogil
    def drop(self, position: Index) -> cython.void:
        size = self.factor.size
        remove(self.factor.upper, self.factor.stride, size, position, self.solved)
        for i in range(position, size - 1):
            self.members[i], self.signs[i] = self.members[i + 1], self.signs[i + 1]
        self.factor.size = size - 1
        self.work -= 2 * (size - position) * size

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def admit(self, columns: Integers, count: Index, force_first: cython.bint) -> cython.int:
        """Append the columns that are independent of the support, and the first in any case if forced."""
        old = self.factor.size
        if old + count > self.factor.stride:
            with cython.gil:
                self.factor.reserve(min(old + 2 * MOST_ENTERING, self.width + 1))
                self._entering = lined_up(MOST_ENTERING * self.factor.stride)
                self.entering = reals(self._entering)
        upper, stride = self.factor.upper, self.factor.stride
        for which in range(count):
            j, column = columns[which], self.entering + which * stride
            for i in range(old):
                column[i] = self.entry(j, self.members[i])
        self.solves.upper, self.solves.stride, self.solves.size = upper, stride, old
        self.solves.sides, self.solves.count = self.entering, count
        self.solves.run(self.partner)
        size = old
        for which in range(count):
            j, column = columns[which], self.entering + (size - old) * stride
            if which != size - old:
                copy(column, self.entering + which * stride, old)
            for i in range(old, size):
                earlier = self.entering + (i - old) * stride
                column[i] = (self.entry(j, self.members[i]) - dot(column, earlier, i)) / earlier[i]
            square = self.diagonal(j) - dot(column, column, size)
            dependent: cython.bint = not square > DEPENDENT_PIVOT * self.diagonal(j)
            if dependent and not (force_first and which == 0):
                continue
            column[size] = sqrt(max(fabs(square), LEAST_PIVOT * self.diagonal(j)))
            append(upper, stride, size, column, column[size])
            self.members[size] = j
            size += 1
            if dependent:
                break
        self.factor.size = size
        self.work -= count * size * size / 8
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def adopt_support(self) -> cython.int:
        """Make the factor that of the nonzeros of b, zeroing those that depend on the rest."""
        for i in range(self.factor.size - 1, -1, -1):
            if self.b[self.members[i]] == 0:
                self.drop(i)
        count = self.unfactored()
        for batch in range((count + MOST_ENTERING - 1) // MOST_ENTERING):
            first = batch * MOST_ENTERING
            self.admit(self.candidates + first, min(MOST_ENTERING, count - first), False)
        count = self.unfactored()
        for i in range(count):
            self.changes[i], self.b[self.candidates[i]] = self.b[self.candidates[i]], 0.0
        self.add_changes(self.candidates, count)
        return 0

    @cython.cfunc
    @cython.nogil
    def unfactored(self) -> Index:
        for j in range(self.width):
            self.scores[j] = fabs(self.b[j])
        return self.collect()

    @cython.cfunc
    @cython.nogil
    def collect(self) -> Index:
        """List the columns outside the factor that have a positive score, and pack their scores."""
        scores, candidates = self.scores, self.candidates
        for i in range(self.factor.size):
            scores[self.members[i]] = 0.0
        count: Index = 0
        for run in range((self.width + RUN - 1) // RUN):
            first, end = run * RUN, min((run + 1) * RUN, self.width)
            found: Index = 0
            for j in range(first, end):
                found += scores[j] > 0
            for j in range(first, end if found else first):
                score = scores[j]
                candidates[count], scores[count] = j, score
                count += score > 0
        return count

    @cython.cfunc
    @cython.nogil
    def best_violators(self, room: Index, noise: float) -> Index:
        """Bring the worst violators to the front of `candidates`, worst first; return how many."""
        scores, c, thresholds, inverse_norms = self.scores, self.c, self.thresholds, self.inverse_norms
        lowest = 0.0 if self.terms.positive else -1.0
        for j in range(self.width):
            scores[j] = (max(c[j], lowest * c[j]) - thresholds[j]) * inverse_norms[j] - noise
        kept: Index = 0
        for which in range(self.collect()):
            score, j = scores[which], self.candidates[which]
            if kept == room and score <= scores[kept - 1]:
                continue
            kept = min(kept + 1, room)
            i = kept - 1
            while i > 0 and scores[i - 1] < score:
                scores[i], self.candidates[i] = scores[i - 1], self.candidates[i - 1]
                i -= 1
            scores[i], self.candidates[i] = score, j
        return kept

    @cython.cfunc
    @cython.nogil
    def imbalance(self) -> float:
        """Put each member's unmet optimality equation in `solved`; return the worst, per unit length."""
        worst = 0.0
        for i in range(self.factor.size):
            j = self.members[i]
            sign = copysign(1.0, self.b[j] if self.b[j] != 0 else self.c[j])
            self.signs[i] = sign if self.thresholds[j] > 0 or self.terms.positive else 0.0
            self.solved[i] = self.c[j] - self.terms.ridge(j, self.lam) * self.b[j] - sign * self.thresholds[j]
            worst = max(worst, fabs(self.solved[i]) * self.inverse_norms[j])
        return worst

    @cython.cfunc
    @cython.nogil
    def settle(self, old: Index, updates_correlation: cython.bint) -> Index:
        """Minimize over the signed support; return how many members from position `old` on were kept."""
        upper, stride, b, direction = self.factor.upper, self.factor.stride, self.b, self.direction
        self.imbalance()
        forward(upper, stride, self.factor.size, self.solved, 1)
        # A newcomer that would move against its sign leaves at once, and the last rows alone tell which.
        while self.factor.size > old:
            fresh = self.factor.size - old
            copy(direction, self.solved + old, fresh)
            backward(upper + old * stride + old, stride, fresh, direction)
            while fresh > 0 and self.signs[old + fresh - 1] * direction[fresh - 1] >= 0:
                fresh -= 1
            if fresh == 0:
                break
            self.drop(old + fresh - 1)
        count = self.factor.size
        for i in range(count):
            self.touched[i], self.changes[i] = self.members[i], b[self.members[i]]
        count_kept = count - old
        blocker: Index = 0
        while blocker >= 0:
            size = self.factor.size
            copy(direction, self.solved, size)
            backward(upper, stride, size, direction)
            step, blocker = 1.0, -1
            for i in range(size):
                if self.signs[i] != 0 and self.signs[i] * (b[self.members[i]] + step * direction[i]) <= 0:
                    step = max(-b[self.members[i]] / direction[i], 0.0) if direction[i] != 0 else 0.0
                    blocker = i
            # Rounding leaves G slightly indefinite. A gain that this could explain would run away.
            squares = 0.0
            for i in range(size):
                length = direction[i] / self.inverse_norms[self.members[i]]
                squares += length * length
            if 16 * EPSILON * step * squares > dot(self.solved, self.solved, size):
                for i in range(size - 1, -1, -1):
                    if b[self.members[i]] == 0:
                        self.drop(i)
                count_kept = 0
                break
            for i in range(size):
                b[self.members[i]] += step * direction[i]
                self.solved[i] *= 1 - step
            self.work -= size * size / 2
            for i in range(size - 1, -1, -1):
                if i == blocker or self.signs[i] * b[self.members[i]] < 0:
                    b[self.members[i]], blocker = 0.0, i
                    self.drop(i)
        if not updates_correlation:
            return count_kept
        for i in range(count):
            self.changes[i] -= b[self.touched[i]]
        self.add_changes(self.touched, count)
        self.work -= count * self.width
        return count_kept

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def solve(self, response_size: float) -> cython.int:
        self.settle(self.factor.size, True)
        room = min(max(self.factor.size, 4), MOST_ENTERING)
        retries = 0
        for _ in range(100 + 10 * self.width):
            old = self.factor.size
            squares = response_size * response_size
            for i in range(old):
                length = self.b[self.members[i]] / self.inverse_norms[self.members[i]]
                squares += length * length
            noise = EPSILON * sqrt(squares)
            count = self.best_violators(room, noise)
            if count > 0:
                # A duplicate of a member violates by rounding alone, and must not be let in for that.
                self.admit(self.candidates, count, self.scores[0] > 16 * noise)
            if self.factor.size == old and self.imbalance() <= noise:
                break
            kept = self.settle(old, True)
            room = min(2 * room, MOST_ENTERING) if 2 * kept > count else max(room // 2, 1)
            retries = 0 if kept > 0 else retries + 1
            if retries == 3 or self.work <= 0:
                break
        return 0
