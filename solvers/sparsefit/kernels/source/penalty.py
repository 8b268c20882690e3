"""One group's share of the penalty: its value, proximal map, conjugate and optimality condition.

With t = lambda*l1_ratio*weight, a group's term is t*||b|| + l1*||b||_1 + ridge/2*||b||^2, with b >= 0 if
`positive`. Each group has its own l1 and ridge, and if it has a weight, lambda*(1 - l1_ratio) adds to its
ridge. A smooth penalty is t*h(b) on groups of one, and takes none of the other fields.
"""

import cython
import numpy as np
from cython.cimports.libc.math import copysign, fabs, hypot, sqrt

from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    Integers,
    Reals,
    Table,
    Vector,
    fill,
    integers,
    norm,
    reals,
    row_of,
    sign,
)

HUBER = cython.declare(cython.const[cython.int], 1)
PSEUDO_HUBER = cython.declare(cython.const[cython.int], 2)


@cython.final
@cython.cclass
class Terms:
    """Group g is the columns starts[g] to starts[g + 1]. Methods take that group's own entries.

    `ridges` and `l1s` have a value for each group, or are None if the penalty has no such term.
    """

    starts: Integers
    weights: Reals
    count: Index
    width: Index
    widest: Index
    l1_ratio: float
    least_weight: float  # times the ratio
    has_one_weight: cython.bint
    ridges: Reals
    l1s: Reals
    has_ridge: cython.bint
    has_fixed_ridge: cython.bint
    has_l1: cython.bint
    positive: cython.bint
    smooth: cython.int
    delta: float
    _owners: object

    def __init__(
        self,
        starts: IndexVector,
        weights: Vector,
        ridges: object,
        l1s: object,
        positive: cython.bint,
        smooth: object,
        delta: float,
        l1_ratio: float,
    ) -> None:
        self._owners = (starts, weights, ridges, l1s)
        self.starts, self.weights, self.count = integers(starts), reals(weights), weights.shape[0]
        self.l1_ratio = l1_ratio
        self.has_fixed_ridge = ridges is not None
        self.has_ridge = self.has_fixed_ridge or l1_ratio < 1
        self.has_l1 = l1s is not None
        if self.has_fixed_ridge:
            self.ridges = reals(ridges)
        if self.has_l1:
            self.l1s = reals(l1s)
        self.positive, self.delta = positive, delta
        self.smooth = (None, "huber", "pseudo-huber").index(smooth)
        self.width, self.widest, self.least_weight = self.starts[self.count], 1, 1e308
        self.has_one_weight = self.count > 0
        for group in range(self.count):
            self.has_one_weight &= self.weights[group] == self.weights[0]
            self.widest = max(self.widest, self.size(group))
            self.least_weight = min(self.least_weight, self.threshold(group, 1.0))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def size(self, group: Index) -> Index:
        return self.starts[group + 1] - self.starts[group]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def threshold(self, group: Index, lam: float) -> float:
        return lam * self.l1_ratio * self.weights[group]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def ridge(self, group: Index, lam: float) -> float:
        if not self.has_ridge:
            return 0.0
        moving: float = lam * (1 - self.l1_ratio) if self.weights[group] > 0 else 0.0
        return moving + self.ridges[group] if self.has_fixed_ridge else moving

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_free(self, group: Index, lam: float) -> cython.bint:
        return self.threshold(group, lam) + self.l1(group) + self.ridge(group, lam) == 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def l1(self, group: Index) -> float:
        return self.l1s[group] if self.has_l1 else 0.0

    @cython.cfunc
    @cython.nogil
    def limits(self, lam: float, out: Reals) -> cython.void:
        """Every group's threshold and l1 together."""
        weights, level = self.weights, lam * self.l1_ratio
        for group in range(self.count):
            out[group] = level * weights[group]
        for group in range(self.count if self.has_l1 else 0):
            out[group] += self.l1s[group]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def beyond(self, value: float, level: float) -> float:
        """How far `value` passes `level` in a direction that the coefficient may take."""
        return max((value if self.positive else fabs(value)) - level, 0.0)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def excess(self, group: Index, c: Reals, size: Index, scale: float, scratch: Reals) -> float:
        """||soft(c * scale, l1)||. A zero group is optimal exactly when this is at most t."""
        l1 = self.l1(group)
        if size == 1:
            return self.beyond(c[0] * scale, l1)
        if l1 == 0 and not self.positive:
            return scale * norm(c, size)
        for i in range(size):
            scratch[i] = self.beyond(c[i] * scale, l1)
        return norm(scratch, size)

    @cython.cfunc
    @cython.nogil
    def excesses(self, c: Reals, out: Reals, scratch: Reals) -> cython.void:
        """Every group's `excess`, from all the correlations."""
        if self.widest == 1 and not self.has_l1:
            count, lowest = self.count, 0.0 if self.positive else -1.0
            for group in range(count):
                out[group] = max(max(c[group], lowest * c[group]), 0.0)
        else:
            for group in range(self.count):
                out[group] = self.excess(group, c + self.starts[group], self.size(group), 1.0, scratch)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def slope(self, b: float) -> float:
        """h'(b) of a smooth penalty."""
        return b / (max(fabs(b), self.delta) if self.smooth == HUBER else hypot(b, self.delta))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def bend(self, b: float) -> float:
        """h''(b) of a smooth penalty."""
        if self.smooth == HUBER:
            return 1 / self.delta if fabs(b) <= self.delta else 0.0
        length = hypot(b, self.delta)
        return (self.delta / length) * (self.delta / length) / length

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def value(self, group: Index, b: Reals, size: Index, lam: float) -> float:
        length = norm(b, size)
        if length == 0:
            return 0.0
        threshold = self.threshold(group, lam)
        if self.smooth == HUBER:
            inner = min(length, self.delta)
            return threshold * (inner / self.delta) * (length - inner / 2)
        if self.smooth == PSEUDO_HUBER:
            return threshold * length * (length / (hypot(length, self.delta) + self.delta))
        total = (threshold + self.ridge(group, lam) / 2 * length) * length
        l1 = self.l1(group)
        if l1 > 0:
            for i in range(size):
                total += l1 * fabs(b[i])
        return total

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def conjugate(self, group: Index, excess: float, lam: float) -> float:
        """The convex conjugate at a feasible correlation, which depends on its excess alone."""
        threshold = self.threshold(group, lam)
        if self.smooth:
            ratio = min(excess / threshold, 1.0)
            root = 1.0 if self.smooth == HUBER else sqrt(1 - ratio * ratio)
            return threshold * self.delta * ratio * ratio / (1 + root)
        over = excess - threshold
        ridge = self.ridge(group, lam)
        return over / (2 * ridge) * over if ridge > 0 and over > 0 else 0.0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def subgradient(
        self, group: Index, b: Reals, c: Reals, size: Index, lam: float, out: Reals
    ) -> cython.void:
        """Write the subgradient of the term at b that is nearest to the correlation c."""
        threshold = self.threshold(group, lam)
        if self.smooth:
            out[0] = threshold * self.slope(b[0])
            return
        length = norm(b, size)
        l1 = self.l1(group)
        ridge = self.ridge(group, lam)
        excess = self.excess(group, c, size, 1.0, out) if length == 0 else 0.0
        for i in range(size):
            if b[i] != 0:
                out[i] = threshold * (b[i] / length) + copysign(l1, b[i]) + ridge * b[i]
                continue
            out[i] = min(c[i], l1) if self.positive else copysign(min(fabs(c[i]), l1), c[i])
            if excess > 0:
                out[i] += copysign(self.beyond(c[i], l1) / excess * min(threshold, excess), c[i])

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def violation(self, group: Index, b: Reals, c: Reals, size: Index, lam: float, scratch: Reals) -> float:
        """The distance from the correlation c to the subdifferential of the term at b."""
        if not self.smooth and norm(b, size) == 0:
            return max(self.excess(group, c, size, 1.0, scratch) - self.threshold(group, lam), 0.0)
        self.subgradient(group, b, c, size, lam, scratch)
        for i in range(size):
            scratch[i] = c[i] - scratch[i]
        return norm(scratch, size)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def shrink(self, group: Index, z: Reals, size: Index, lam: float, curvature: float) -> cython.void:
        """Replace z by the minimizer over b of curvature/2*||b||^2 - z'b + term(b)."""
        threshold = self.threshold(group, lam)
        if self.smooth:
            z[0] = copysign(self.smooth_minimizer(fabs(z[0]), threshold, curvature), z[0])
            return
        l1 = self.l1(group)
        ridge = self.ridge(group, lam)
        if size == 1:
            z[0] = copysign(self.beyond(z[0], l1 + threshold), z[0]) / (curvature + ridge)
            return
        for i in range(size if l1 > 0 or self.positive else 0):
            z[i] = copysign(self.beyond(z[i], l1), z[i])
        length = norm(z, size)
        factor = (length - threshold) / length / (curvature + ridge) if length > threshold else 0.0
        for i in range(size):
            z[i] *= factor

    @cython.cfunc
    @cython.nogil
    def smooth_minimizer(self, z: float, threshold: float, curvature: float) -> float:
        """The root of curvature*b + t*h'(b) = z, for z >= 0."""
        b = max(z / (curvature + threshold / self.delta), (z - threshold) / curvature)
        if self.smooth == PSEUDO_HUBER:
            # Huber's root lies below and the left side is concave, so Newton's method rises to the root.
            for _ in range(100):
                step = (z - curvature * b - threshold * self.slope(b)) / (
                    curvature + threshold * self.bend(b)
                )
                b += step
                if step <= 1e-9 * b:
                    break
        return b

    @cython.cfunc
    @cython.nogil
    def total(self, b: Reals, lam: float) -> float:
        total = 0.0
        for group in range(self.count):
            total += self.value(group, b + self.starts[group], self.size(group), lam)
        return total

    @cython.cfunc
    @cython.nogil
    def stop_at_zero(self, guess: Reals, known: Reals) -> cython.void:
        """Zero what would have passed through a corner, or left it, on the way from `known` to `guess`."""
        for group in range(0 if self.smooth else self.count):
            start, end = self.starts[group], self.starts[group + 1]
            has_corner: cython.bint = self.threshold(group, 1.0) > 0
            if self.positive or self.l1(group) > 0 or (end - start == 1 and has_corner):
                for j in range(start, end):
                    guess[j] = guess[j] if sign(known[j]) * guess[j] > 0 else 0.0
            elif has_corner:
                agreement = 0.0
                for j in range(start, end):
                    agreement += sign(known[j]) * guess[j]
                if not agreement > 0:
                    fill(guess + start, 0.0, end - start)

    def without_crossings(self, guesses: Table, known: Vector) -> None:
        """`stop_at_zero` for each row of `guesses`."""
        for row in range(guesses.shape[0]):
            self.stop_at_zero(row_of(guesses, row), reals(known))

    def evaluate(self, values: Vector, lam: float) -> float:
        return self.total(reals(values), lam)

    def prox(self, values: Vector, lam: float, step: float) -> object:
        """Return the minimizer over b of ||b - values||^2 / (2*step) + penalty(b)."""
        result = np.divide(values, step)
        z = reals(result)
        for group in range(self.count):
            self.shrink(group, z + self.starts[group], self.size(group), lam, 1 / step)
        return result + 0.0

    def nearest_subgradient(self, values: Vector, correlations: Vector, lam: float) -> object:
        """The correlations nearest to these at which `values` would be optimal."""
        result = np.empty(self.width)
        for group in range(self.count):
            start = self.starts[group]
            self.subgradient(
                group,
                reals(values) + start,
                reals(correlations) + start,
                self.size(group),
                lam,
                reals(result) + start,
            )
        return result

    def entry_levels(self, correlations: Table) -> object:
        """For each row and group, the lambda below which that zero group stops being optimal."""
        result, buffer = np.empty((correlations.shape[0], self.count)), np.empty(self.widest)
        levels, scratch = reals(result.reshape(-1)), reals(buffer)
        count, weights, ratio = self.count, self.weights, self.l1_ratio
        with cython.nogil:
            for row in range(correlations.shape[0]):
                c, out = row_of(correlations, row), levels + row * self.count
                self.excesses(c, out, scratch)
                for group in range(count):
                    is_pulled: cython.bint = (weights[group] > 0) & (out[group] != 0)
                    level = out[group] / (ratio * weights[group])
                    out[group] = level if is_pulled else 0.0
        return result

    def raise_pressures(self, correlations: Table, lambdas: Vector, pressures: Vector) -> None:
        """Raise each group's pressure to the most, in any row, of its entry level over the lambda."""
        buffer = np.zeros(2 * self.count + self.widest)
        most, count, weights, ratio = reals(buffer), self.count, self.weights, self.l1_ratio
        own, out = most + count, reals(pressures)
        with cython.nogil:
            for row in range(correlations.shape[0]):
                self.excesses(row_of(correlations, row), own, own + count)
                scale = 1 / max(lambdas[row], 1e-300)
                for group in range(count):
                    most[group] = max(most[group], own[group] * scale)
            for group in range(count):
                pressure = most[group] / (ratio * weights[group])
                is_higher: cython.bint = (weights[group] > 0) & (pressure > out[group])
                out[group] = pressure if is_higher else out[group]


def group_norms(starts: IndexVector, table: Table) -> object:
    """The Euclidean norm of each group in each row."""
    result = np.empty((table.shape[0], starts.shape[0] - 1))
    out: cython.double[:, ::1] = result
    for row in range(table.shape[0]):
        for group in range(starts.shape[0] - 1):
            out[row, group] = norm(row_of(table, row) + starts[group], starts[group + 1] - starts[group])
    return result
