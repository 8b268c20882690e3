"""A Newton step on the current support, where the penalty is smooth, by preconditioned conjugate
gradients."""

import cython
import numpy as np
from cython.cimports.libc.math import copysign, fabs, sqrt

from sparsefit.kernels.source.blocks import LARGEST_BLOCK, Blocks
from sparsefit.kernels.source.cholesky import append, backward, forward, remainder
from sparsefit.kernels.source.common_factor import CommonFactor
from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.quadratic import Job, Quadratic
from sparsefit.kernels.source.vectors import (
    EPSILON,
    Index,
    Integers,
    Reals,
    add_scaled,
    copy,
    dot,
    fill,
    integers,
    keep_and_add,
    largest_magnitude,
    next_line,
    norm,
    reals,
    short_dot,
)


@cython.final
@cython.cclass
class Newton(Job):
    """The Hessian is G + diag(bends) - sum_g axis_g axis_g', where the axes take out each radial direction.

    It is preconditioned by its diagonal blocks and any `common` factor or, if `direct`, by its whole
    Cholesky factor.
    """

    terms: Terms
    quadratic: Quadratic
    blocks: Blocks
    direct: cython.bint
    common: CommonFactor  # None unless the preconditioner is a diagonal
    size: Index
    runs: Index
    length: float  # of the move that `ease` is making
    # By run: the part of one group that is in the support.
    run_groups: Integers
    run_starts: Integers
    # By position in the support.
    columns: Integers
    residual: Reals
    bends: Reals
    axes: Reals
    step: Reals
    search: Reals
    product: Reals
    trial: Reals
    factors: Reals
    image: Reals
    search_image: Reals
    _buffers: object

    @cython.cfunc
    @cython.exceptval(-1)
    def prepare(self, blocks: Blocks, direct: cython.bint) -> cython.int:
        terms, quadratic, width = blocks.terms, blocks.quadratic, blocks.terms.width + 1
        self.terms, self.quadratic, self.blocks, self.direct = terms, quadratic, blocks, direct
        factors = width * width if direct else self.blocks.starts[terms.count]
        whole, real = (
            np.empty(3 * width, np.int64),
            np.empty(7 * width + 2 * (quadratic.length + 8) + factors),
        )
        self._buffers, self.columns, self.residual = (whole, real), integers(whole), reals(real)
        self.run_groups, self.run_starts = self.columns + width, self.columns + 2 * width
        self.bends, self.axes, self.step = (
            self.residual + width,
            self.residual + 2 * width,
            self.residual + 3 * width,
        )
        self.search, self.product = self.residual + 4 * width, self.residual + 5 * width
        self.trial, self.image = self.residual + 6 * width, next_line(self.residual + 7 * width)
        self.search_image = next_line(self.image + quadratic.length)
        self.factors = self.search_image + quadratic.length
        if terms.widest == 1 and not direct:
            self.common = CommonFactor()
            self.common.prepare(quadratic, terms.starts, terms.width)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def has_corner(self, group: Index, lam: float) -> cython.bint:
        """Whether each coefficient of the group must keep its sign."""
        if self.terms.positive or self.terms.l1(group) > 0:
            return True
        return self.terms.size(group) == 1 and self.terms.threshold(group, lam) > 0 and not self.terms.smooth

    @cython.cfunc
    @cython.nogil
    def linearize(self, b: Reals, c: Reals, lam: float) -> cython.void:
        """List the support, with the negative gradient and the penalty's curvature on it."""
        self.size, self.runs, self.run_starts[0] = 0, 0, 0
        for group in range(self.terms.count):
            start, size = self.terms.starts[group], self.terms.size(group)
            threshold, ridge = self.terms.threshold(group, lam), self.terms.ridge(group, lam)
            length = norm(b + start, size)
            if length == 0:
                continue
            corner = self.has_corner(group, lam)
            for j in range(start, start + size):
                if corner and b[j] == 0:
                    continue
                i = self.size
                self.columns[i], self.bends[i], self.axes[i] = j, ridge, 0.0
                if self.terms.smooth:
                    self.residual[i] = c[j] - threshold * self.terms.slope(b[j])
                    self.bends[i] = threshold * self.terms.bend(b[j])
                else:
                    pull = threshold * (b[j] / length) + copysign(self.terms.l1(group), b[j]) + ridge * b[j]
                    self.residual[i] = c[j] - pull
                    if size > 1:
                        self.bends[i] += threshold / length
                        self.axes[i] = sqrt(threshold / length) * (b[j] / length)
                self.size += 1
            self.run_groups[self.runs] = group
            self.runs += 1
            self.run_starts[self.runs] = self.size

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def is_stiff(self, run: Index) -> cython.bint:
        """Whether a whole group's bend so outweighs its block that only the part on the axis counts."""
        group, first = self.run_groups[run], self.run_starts[run]
        size = self.terms.size(group)
        is_whole: cython.bint = 2 < size <= LARGEST_BLOCK and self.run_starts[run + 1] - first == size
        return is_whole and self.axes[first] != 0 and self.bends[first] > self.blocks.tops[group] > 0

    @cython.cfunc
    @cython.nogil
    def factorize_stiff(self, run: Index) -> cython.void:
        """The inverse is taken as x/across + axis*(axis'x)*extra. Store 1/across and the extra."""
        group, first = self.run_groups[run], self.run_starts[run]
        size, axis = self.terms.size(group), self.axes + first
        inverses, square, trace = self.factors + self.blocks.starts[group], short_dot(axis, axis, size), 0.0
        for j in range(self.terms.starts[group], self.terms.starts[group + 1]):
            trace += self.blocks.diagonal(group, j)
        across = self.bends[first] + trace / size
        along = max(self.blocks.along(group, axis) / square + self.bends[first] - square, 1e-13 * across)
        inverses[0], inverses[1] = 1 / across, (1 / along - 1 / across) / square

    @cython.cfunc
    @cython.nogil
    def factorize(self) -> cython.void:
        column = self.product
        for run in range(self.runs):
            group, first, end = self.run_groups[run], self.run_starts[run], self.run_starts[run + 1]
            start, size = self.terms.starts[group], self.terms.size(group)
            block = self.blocks.of(group)
            upper, top, stride = self.factors + self.blocks.starts[group], first, end - first
            if self.direct:
                upper, top, stride = self.factors, 0, self.size
            elif self.is_stiff(run):
                self.factorize_stiff(run)
                continue
            elif size > LARGEST_BLOCK or self.quadratic.is_round(start, size):
                for i in range(first, end):
                    diagonal = self.blocks.diagonal(group, self.columns[i]) + self.bends[i]
                    upper[i - first] = 1 / diagonal if diagonal > 0 else 0.0
                continue
            for i in range(first, end):
                j = self.columns[i]
                for other in range(top, i + 1):
                    if self.direct:
                        column[other] = self.quadratic.entry(j, self.columns[other])
                    else:
                        column[other] = block[(j - start) * size + self.columns[other] - start]
                    if other >= first:
                        column[other] -= self.axes[i] * self.axes[other]
                diagonal = column[i] + self.bends[i]
                square = remainder(upper, stride, i - top, column + top, diagonal)
                if not square > 1e-13 * diagonal:
                    # A dependent column: uncouple it, and leave the null direction to the iteration.
                    fill(column + top, 0.0, i - top)
                    square = diagonal if diagonal > 0 else 1.0
                append(upper, stride, i - top, column + top, sqrt(square))
        if self.direct:
            self.quadratic.work += 1.0 * self.size * self.size * self.size / 6

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def precondition(self, x: Reals, first_run: Index, end_run: Index) -> cython.void:
        if self.direct:
            forward(self.factors, self.size, self.size, x, 1)
            backward(self.factors, self.size, self.size, x)
            return
        for run in range(first_run, end_run):
            group, first = self.run_groups[run], self.run_starts[run]
            count, upper = self.run_starts[run + 1] - first, self.factors + self.blocks.starts[group]
            if self.terms.widest == 1:
                x[first] *= upper[0]
            elif self.is_stiff(run):
                extra = upper[1] * short_dot(self.axes + first, x + first, count)
                keep_and_add(x + first, upper[0], self.axes + first, extra, count)
            elif self.quadratic.is_round(self.terms.starts[group], self.terms.size(group)):
                self.precondition_round(x + first, self.axes + first, count, upper[0])
            elif 1 < self.terms.size(group) <= LARGEST_BLOCK:
                forward(upper, count, count, x + first, 1)
                backward(upper, count, count, x + first)
            else:
                for i in range(count):
                    x[first + i] *= upper[i]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def precondition_round(self, x: Reals, axis: Reals, count: Index, inverse: float) -> cython.void:
        """Solve with I/inverse - axis axis', by Sherman and Morrison's formula."""
        left = 1 - inverse * short_dot(axis, axis, count)
        along = inverse * short_dot(axis, x, count) / max(left, 1e-13)
        for i in range(count):
            x[i] = inverse * (x[i] + along * axis[i])

    @cython.cfunc
    @cython.nogil
    def ease(self, length: float) -> float:
        """Take `length` times the Hessian's product with the search direction off the residual. Leave the
        preconditioned residual in `trial` and its image in `image`, and return their inner product.

        All of that is done a few columns at a time, so each is fetched from memory once, not twice.
        """
        self.length = length
        fill(self.image, 0.0, self.quadratic.length)
        if self.direct:
            self.run(self.quadratic, self.image, 0, self.size)
        else:
            self.quadratic.share(self, self.image, self.columns, self.size)
        if self.common is not None and self.common.is_used:
            self.common.correct(self.residual, self.trial, self.image, self.size)
        return dot(self.trial, self.residual, self.size)

    @cython.cfunc
    @cython.nogil
    def run(self, form: Quadratic, image: Reals, low: Index, high: Index) -> cython.void:
        """The part of `ease` for the runs that start at the positions from `low` to `high`."""
        residual, eased, length = self.residual, self.trial, self.length
        run: Index = 0
        while self.run_starts[run] < low:
            run += 1
        while self.run_starts[run] < high:
            first, end_run = self.run_starts[run], self.runs if self.direct else run + 1
            while self.run_starts[end_run] < min(first + form.batch, high):
                end_run += 1
            count = self.run_starts[end_run] - first
            if length != 0:
                form.read(self.search_image, self.columns + first, eased + first, count)
                for i in range(first, first + count):
                    residual[i] -= length * (eased[i] + self.product[i])
            copy(eased + first, residual + first, count)
            self.precondition(eased, run, end_run)
            form.push(image, self.columns + first, eased + first, count)
            run = end_run

    @cython.cfunc
    @cython.nogil
    def find_step(self, reduction: float, iterations: Index) -> cython.void:
        size, height, search, product = self.size, self.quadratic.length, self.search, self.product
        fill(self.step, 0.0, size)
        remaining = self.ease(0.0)
        copy(search, self.trial, size)
        copy(self.search_image, self.image, height)
        goal = remaining * reduction * reduction
        for _ in range(iterations):
            if not remaining > goal:
                break
            # `product` is the penalty's part of the Hessian times the search direction.
            for i in range(size):
                product[i] = self.bends[i] * search[i]
            if self.terms.widest > 1:
                for run in range(self.runs):
                    first, count = self.run_starts[run], self.run_starts[run + 1] - self.run_starts[run]
                    along = short_dot(self.axes + first, search + first, count)
                    add_scaled(product + first, -along, self.axes + first, count)
            curvature = self.quadratic.square(self.search_image, self.columns, search, size)
            curvature += dot(search, product, size)
            # Along a flat direction, go far, and let the line search stop at the first corner.
            flat: cython.bint = not curvature > 1e-13 * remaining
            length = 1e6 if flat else remaining / curvature
            add_scaled(self.step, length, search, size)
            if flat:
                break
            before, remaining = remaining, self.ease(length)
            keep_and_add(search, remaining / before, self.trial, 1.0, size)
            self.quadratic.blend(self.search_image, remaining / before, self.image, 1.0)

    @cython.cfunc
    @cython.nogil
    def clip(self, b: Reals, lam: float, share: float) -> float:
        """trial = b + share*step, with zeros for what passed through zero. Return the share at which the
        first one does."""
        earliest = 1.0
        for run in range(self.runs):
            group, first, end = self.run_groups[run], self.run_starts[run], self.run_starts[run + 1]
            corner = self.has_corner(group, lam)
            length, inward = norm(b + self.terms.starts[group], self.terms.size(group)), 0.0
            for i in range(first, end):
                value = b[self.columns[i]]
                self.trial[i] = value + share * self.step[i]
                inward -= self.step[i] / length * (value / length)
                if corner and -share * self.step[i] / value >= 1 - 1e-12:
                    self.trial[i], earliest = 0.0, min(earliest, -value / self.step[i])
            if share * inward >= 1 - 1e-12 and self.terms.threshold(group, lam) > 0 and not self.terms.smooth:
                fill(self.trial + first, 0.0, end - first)
                earliest = min(earliest, 1 / inward)
        return earliest

    @cython.cfunc
    @cython.nogil
    def improve(
        self, b: Reals, c: Reals, image: Reals, lam: float, reduction: float, iterations: Index
    ) -> float:
        """Move b, and its image, along the clipped Newton step as far as lowers the objective; return the
        share of the step that went by before anything was clipped."""
        self.linearize(b, c, lam)
        self.factorize()
        # A direction needs few digits. Its residual is scaled to 1 to stay in single precision's range.
        scale = largest_magnitude(self.residual, self.size)
        was_sketching = self.quadratic.is_sketching
        self.quadratic.is_sketching = self.quadratic.rounded != cython.NULL and scale > 0
        scale = scale if self.quadratic.is_sketching else 1.0
        for i in range(self.size):
            self.residual[i] /= scale
        if self.common is not None:
            self.common.split_off(self.factors, self.columns, self.size)
        self.find_step(reduction, iterations)
        for i in range(self.size):
            self.step[i] *= scale
        self.quadratic.is_sketching = was_sketching
        change, share = self.search, 1.0
        for _ in range(24):
            earliest = self.clip(b, lam, share)
            for i in range(self.size):
                change[i] = self.trial[i] - b[self.columns[i]]
            fill(self.image, 0.0, self.quadratic.length)
            self.quadratic.push(self.image, self.columns, change, self.size)
            rise, penalty = self.quadratic.square(self.image, self.columns, change, self.size) / 2, 0.0
            for run in range(self.runs):
                group, first, end = self.run_groups[run], self.run_starts[run], self.run_starts[run + 1]
                before = self.terms.value(group, b + self.terms.starts[group], self.terms.size(group), lam)
                rise += self.terms.value(group, self.trial + first, end - first, lam) - before
                penalty += before
                for i in range(first, end):
                    rise -= change[i] * c[self.columns[i]]
                    # Rounding in the curvature must not pass for a gain along a flat direction.
                    length = change[i] * sqrt(fabs(self.blocks.diagonal(group, self.columns[i])))
                    rise += 16 * EPSILON * (length * length)
            # Near the optimum the gain is below the rounding of the penalty, while the gap still falls.
            if rise <= 2 * EPSILON * penalty:
                for i in range(self.size):
                    b[self.columns[i]] = self.trial[i]
                self.quadratic.blend(image, 1.0, self.image, 1.0)
                return min(share, earliest)
            share = max(share / 4, earliest) if earliest < share * (1 - 1e-9) else share / 4
        return 0.0
