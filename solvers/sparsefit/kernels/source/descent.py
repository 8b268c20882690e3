"""Block coordinate descent for any penalty, finished by Newton steps on the support."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, sqrt

from sparsefit.kernels.source.blocks import LARGEST_BLOCK, Blocks
from sparsefit.kernels.source.gaps import dual_scale, least_scale, slack
from sparsefit.kernels.source.lengths import Lengths
from sparsefit.kernels.source.newton import Newton
from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.quadratic import Quadratic
from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    Integers,
    Reals,
    Table,
    Vector,
    copy,
    fill,
    integers,
    largest_magnitude,
    next_line,
    reals,
    row_of,
)

# What a sweep visits: the nonzero groups, those too that violate at the anchor, or all.
SUPPORT = cython.declare(cython.const[cython.int], 0)
VIOLATORS = cython.declare(cython.const[cython.int], 1)
EVERYTHING = cython.declare(cython.const[cython.int], 2)
LEAST_REDUCTION = cython.declare(cython.const[cython.double], 0.002)  # of the gap, that one step aims for
# About 0.1 ms: such a solve may as well find every digit.
CHEAP_WORK = cython.declare(cython.const[cython.double], 2e6)
# A relative gap this large misleads the choice of columns. It is worth as much work as choosing again takes.
LOST_GAP = cython.declare(cython.const[cython.double], 0.3)
ROUND_WORK = cython.declare(cython.const[cython.double], 8e6)
LENGTH_ROUNDS = cython.declare(cython.const[Index], 5)  # Newton rounds on the lengths alone
# An image's square fits single precision up to this energy.
SINGLE_ENERGY = cython.declare(cython.const[cython.double], 1e16)
# The relative gap that an image in single precision can reach, if it is as long as the residual.
SINGLE_GAP = cython.declare(cython.const[cython.double], 5e-6)
BLOCK_STEPS = cython.declare(cython.const[Index], 3)  # proximal-gradient steps on one group's block


@cython.final
@cython.cclass
class Descent:
    """Minimizes d'Gd/2 - gradient'd + penalty(anchor + d).

    The problem is posed around an anchor whose gradient came from real residuals, so each new anchor
    corrects the rounding of the solve before it.
    """

    terms: Terms
    quadratic: Quadratic
    blocks: Blocks
    newton: Newton
    lengths: Lengths  # None unless they are worth solving for apart
    of_lengths: Descent  # noqa: F821
    anchor: Reals
    gradient: Reals
    energy: float  # twice the loss at the anchor
    b: Reals
    c: Reals
    # At b, as `gap` last found them.
    loss: float
    primal: float
    travel: float  # ||Z (b - anchor)||^2
    entrants: Index  # the zero groups that violate
    image: Reals  # of b - anchor
    may_sketch: cython.bint  # whether it may be in single precision, while that is enough
    identity: Integers
    target: Reals
    moved: Reals
    applied: Reals
    work = cython.declare(cython.double, visibility="readonly")
    last_gap = cython.declare(cython.double, visibility="readonly")
    reached = cython.declare(cython.bint, visibility="readonly")
    _buffer: object

    def __init__(self, terms: Terms, quadratic: Quadratic, direct: cython.bint) -> None:
        self.terms, self.quadratic, width = terms, quadratic, terms.width
        self.blocks = Blocks(terms, quadratic)
        self.identity = self.blocks.identity
        self._buffer = np.empty(7 * width + quadratic.length + 8)
        self.anchor = reals(self._buffer)
        self.gradient, self.b, self.c = self.anchor + width, self.anchor + 2 * width, self.anchor + 3 * width
        self.target, self.moved = self.anchor + 4 * width, self.anchor + 5 * width
        self.applied, self.image = self.anchor + 6 * width, next_line(self.anchor + 7 * width)
        self.newton = Newton()
        self.newton.prepare(self.blocks, direct)
        # With a ridge the whole gap is of second order, and an unpenalized group has no axis.
        has_axes: cython.bint = terms.widest > 1 and not terms.has_ridge
        for group in range(terms.count if terms.least_weight == 0 else 0):
            has_axes &= terms.size(group) == 1 or terms.weights[group] > 0
        if has_axes and not direct:
            self.lengths = Lengths(terms, quadratic)
            self.of_lengths = Descent(self.lengths.terms, self.lengths.quadratic, False)

    def learn_from(self, earlier: Descent, positions: IndexVector) -> None:  # noqa: F821
        """Its columns are now at `positions`, or gone if those are -1."""
        self.blocks.inherit(earlier.blocks, integers(positions))

    def start(self, values: Vector, gradient: Vector, energy: float) -> None:
        is_in_range: cython.bint = 1 / SINGLE_ENERGY < energy < SINGLE_ENERGY
        self.may_sketch = is_in_range and self.quadratic.rounded != cython.NULL
        self.quadratic.is_sketching = False
        self.move_anchor(reals(values), reals(gradient), energy)

    @cython.cfunc
    @cython.nogil
    def move_anchor(self, values: Reals, gradient: Reals, energy: float) -> cython.void:
        copy(self.anchor, values, self.terms.width)
        copy(self.b, values, self.terms.width)
        copy(self.gradient, gradient, self.terms.width)
        fill(self.image, 0.0, self.quadratic.length)
        self.energy = energy

    def step_each(self, lambdas: Vector, values: Table, gradients: Table, sweeps: Index) -> None:
        """Improve each row of `values` in place, for a caller that will take new gradients.

        Those show any group that then wants to enter, and correct an image in single precision. Each run
        of groups is visited for all the rows in turn, so that its columns are fetched once.
        """
        stride = (self.quadratic.length + 7) // 8 * 8
        # With several outputs, the images outweigh a group's columns, and its block is nearly round.
        has_outputs: cython.bint = self.quadratic.batch > 4
        run_length: Index = 64 if has_outputs else 1
        block_steps: Index = (
            1 if has_outputs and self.terms.widest * 4 == self.quadratic.batch else BLOCK_STEPS
        )
        buffer = np.zeros(lambdas.shape[0] * stride + 8)
        images, b, gradient, image = next_line(reals(buffer)), self.b, self.gradient, self.image
        self.quadratic.is_sketching = self.quadratic.rounded != cython.NULL
        with cython.nogil:
            for sweep in range(sweeps):
                reach = VIOLATORS if sweep == 0 else SUPPORT
                for run in range((self.terms.count + run_length - 1) // run_length):
                    for row in range(lambdas.shape[0]):
                        self.b, self.gradient = row_of(values, row), row_of(gradients, row)
                        self.image = images + row * stride
                        for group in range(run * run_length, min((run + 1) * run_length, self.terms.count)):
                            self.visit(group, lambdas[row], reach, block_steps)
        self.quadratic.is_sketching = False
        self.b, self.gradient, self.image = b, gradient, image

    def jump(self, values: Vector) -> None:
        """Move to a better guess."""
        with cython.nogil:
            copy(self.b, reals(values), self.terms.width)
            self.draw_image(self.may_sketch)

    @cython.cfunc
    @cython.nogil
    def draw_image(self, is_sketch: cython.bint) -> cython.void:
        columns = self.newton.columns
        count: Index = 0
        for j in range(self.terms.width):
            columns[count], self.moved[count] = j, self.b[j] - self.anchor[j]
            count += self.moved[count] != 0
        self.quadratic.is_sketching = is_sketch
        fill(self.image, 0.0, self.quadratic.length)
        self.quadratic.push(self.image, columns, self.moved, count)

    def write(self, values: Vector, correlation: Vector) -> None:
        """Copy out the iterate and, after `solve`, its correlation."""
        copy(reals(values), self.b, self.terms.width)
        copy(reals(correlation), self.c, self.terms.width)

    def cycle(self, lam: float) -> None:
        """Minimize over each group in turn, once."""
        with cython.nogil:
            self.sweep(lam, EVERYTHING, 1000)

    def solve(self, lam: float, relative: float, absolute: float, work: float, most_rounds: Index) -> None:
        """Run until gap <= max(relative * primal, absolute), `work` is spent, the gap stops falling, or
        there have been `most_rounds` Newton rounds, and a few more if the gap is still wide."""
        with cython.nogil:
            self.descend(lam, relative, absolute, work, most_rounds)

    @cython.cfunc
    @cython.nogil
    def descend(
        self, lam: float, relative: float, absolute: float, work: float, most_rounds: Index
    ) -> cython.void:
        self.quadratic.work = 0.0
        best, idle, rounds, share = INFINITY, 0, 0, 0.0
        while True:
            # A whole Newton step needs no sweep after it, unless groups now want to enter.
            flips: Index = 0
            gap = self.gap(lam) if share == 1 and idle == 0 else INFINITY
            if gap == INFINITY or (self.entrants > 0 and gap > max(relative * self.primal, absolute)):
                flips = self.sweep(lam, EVERYTHING, BLOCK_STEPS)
                if flips > 0:
                    flips = self.sweep(lam, SUPPORT, BLOCK_STEPS)
                gap = self.gap(lam)
            goal = max(relative * self.primal, absolute)
            if (
                self.may_sketch
                and self.quadratic.is_sketching
                and (idle > 0 or self.outgrows_sketch(gap, goal))
            ):
                self.draw_image(False)
                gap = self.gap(lam)
            lasting: float = self.lasting_gap(lam, gap, goal)
            for _ in range(
                2
            ):  # New lengths turn the correlations a little, which a second solve makes up for.
                if flips == 0 and lasting < goal < gap:
                    self.settle_lengths(max(0.4 * goal, LEAST_REDUCTION * gap), work)
                    gap = self.gap(lam)
                    lasting = self.lasting_gap(lam, gap, goal)
            idle = 0 if gap < 0.9 * best else idle + 1
            best = min(best, gap)
            self.last_gap, self.reached = gap, gap <= goal
            is_lost: cython.bint = (
                rounds > 0 and gap > LOST_GAP * self.primal and self.quadratic.work < ROUND_WORK
            )
            is_spent: cython.bint = rounds > 0 and self.quadratic.work > work
            if self.reached or idle == 12 or is_spent or (0 <= most_rounds <= rounds and not is_lost):
                break
            rounds += 1
            # Until the support holds still, a precise step would be thrown away.
            reduction: float = max(0.6 * goal / gap, 0.1 if flips or rounds == 1 else LEAST_REDUCTION)
            if lasting < gap:  # That part of the gap falls as the square of the residual.
                reduction = max(reduction, 0.5 * sqrt(goal / max(lasting, goal)))
            share = self.take_newton_steps(lam, reduction, 15 if flips else 100, idle, work)
        self.work = self.quadratic.work

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def outgrows_sketch(self, gap: float, goal: float) -> cython.bint:
        """Whether the next step would aim under the gap that the image's rounding leaves."""
        aim = max(goal, LEAST_REDUCTION * gap) / (SINGLE_GAP * self.primal)
        return not aim * aim * 2 * self.loss >= self.travel

    @cython.cfunc
    @cython.nogil
    def take_newton_steps(
        self, lam: float, reduction: float, iterations: Index, idle: Index, work: float
    ) -> float:
        """Return the share of the last that was taken.

        Sweeps can undo what a cut-short step removed. So if progress is slow, finish the support first.
        """
        share = 0.0
        for _ in range(1 + 10 * idle):
            share = self.newton.improve(
                self.b, self.c, self.image, lam, reduction, iterations * (1 + idle * idle)
            )
            if idle == 0 or share == 0 or share == 1 or self.quadratic.work > work:
                break
            self.gap(lam)
        return share

    @cython.cfunc
    @cython.nogil
    def lasting_gap(self, lam: float, gap: float, goal: float) -> float:
        """About what would be left of the gap once each group had its best length."""
        if gap <= goal or self.lengths is None or self.quadratic.work < CHEAP_WORK or lam == 0:
            return gap
        return min(gap, self.lengths.pose(self.b, self.c, lam))

    @cython.cfunc
    @cython.nogil
    def settle_lengths(self, goal: float, work: float) -> cython.void:
        """Solve the problem that `lasting_gap` has posed."""
        spent, axes = self.quadratic.work, self.lengths.axes
        is_sketching = self.quadratic.is_sketching
        self.lengths.view.work = 0.0
        self.lengths.combine()
        self.quadratic.is_sketching = self.lengths.quadratic.is_sketching = is_sketching
        spent += self.lengths.view.work
        for group in range(self.terms.count):
            curvature = self.blocks.along(group, axes + self.terms.starts[group])
            self.of_lengths.blocks.tops[group] = self.of_lengths.blocks.entries[group] = curvature
        self.of_lengths.move_anchor(self.lengths.values, self.lengths.slopes, 2 * self.loss)
        self.of_lengths.descend(1.0, 0.0, goal, work - spent, LENGTH_ROUNDS)
        self.quadratic.is_sketching = is_sketching
        for group in range(self.terms.count):
            for j in range(self.terms.starts[group], self.terms.starts[group + 1]):
                self.b[j] = self.of_lengths.b[group] * axes[j]
        self.quadratic.blend(self.image, 1.0, self.of_lengths.image, 1.0)
        self.quadratic.work = spent + self.of_lengths.work

    def solve_support(self, lam: float, steps: Index) -> None:
        """Newton steps after `jump`, with no sweep to bring in groups that would cut them short."""
        with cython.nogil:
            for group in range(self.terms.count):
                if largest_magnitude(self.b + self.terms.starts[group], self.terms.size(group)) != 0:
                    self.blocks.curvature(group)
            for _ in range(steps):
                self.gap(lam)
                if self.newton.improve(self.b, self.c, self.image, lam, LEAST_REDUCTION, 100) == 0:
                    break

    def polish(self, lam: float) -> None:
        """One more Newton step after `solve`: a gap can be of second order in the coefficients' error."""
        with cython.nogil:
            self.newton.improve(self.b, self.c, self.image, lam, 1e-6, 10)

    @cython.cfunc
    @cython.nogil
    def gap(self, lam: float) -> float:
        """Refresh c, and estimate the gap of the problem restricted to these columns."""
        c, b = self.c, self.b
        self.quadratic.read(self.image, self.identity, c, self.terms.width)
        energy, worst, travel = self.energy, 0.0, 0.0
        for j in range(self.terms.width):
            travel += (b[j] - self.anchor[j]) * c[j]
            c[j] = self.gradient[j] - c[j]
            energy -= (b[j] - self.anchor[j]) * (self.gradient[j] + c[j])
        energy, self.travel = max(energy, 0.0), travel
        rho = dual_scale(self.terms, c, lam, self.moved, cython.address(worst))
        least = least_scale(self.terms, c, lam, 1.0, self.moved)
        scaled = energy / 2 * (1 - 1 / rho) * (1 - 1 / rho)
        unscaled = energy / 2 * (1 - 1 / least) * (1 - 1 / least)
        penalty, self.entrants = 0.0, 0
        for group in range(self.terms.count):
            start, size = self.terms.starts[group], self.terms.size(group)
            if self.terms.is_free(group, lam) and self.blocks.tops[group] > 0:
                # Stands in for the projection, with a margin for correlated columns.
                error = self.terms.violation(group, b + start, c + start, size, lam, self.moved)
                projection = 1e4 * error / self.blocks.tops[group] * error
                scaled += projection
                unscaled += projection
            value = self.terms.value(group, b + start, size, lam)
            penalty += value
            if value == 0 or self.terms.has_l1 or self.terms.positive:
                self.entrants += self.wants_to_enter(group, lam)
            scaled += slack(self.terms, group, b + start, c + start, value, lam, rho, self.moved)
            if self.terms.has_ridge:
                unscaled += slack(self.terms, group, b + start, c + start, value, lam, least, self.moved)
        self.loss, self.primal = energy / 2, energy / 2 + penalty
        return min(scaled, unscaled) if self.terms.has_ridge else scaled

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def wants_to_enter(self, group: Index, lam: float) -> cython.bint:
        """Whether a zero may violate, which a Newton step on the support would not move."""
        start, size = self.terms.starts[group], self.terms.size(group)
        if largest_magnitude(self.b + start, size) != 0:
            return size > 1 and (self.terms.has_l1 or self.terms.positive)
        return self.terms.excess(group, self.c + start, size, 1.0, self.moved) > self.terms.threshold(
            group, lam
        )

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def move(self, group: Index, values: Reals) -> cython.void:
        start, size = self.terms.starts[group], self.terms.size(group)
        for i in range(size):
            self.moved[i], self.b[start + i] = values[i] - self.b[start + i], values[i]
        if self.moved[0] != 0 or (size > 1 and largest_magnitude(self.moved, size) != 0):
            self.blocks.curvature(group)  # Newton's steps take every nonzero group to be studied.
            self.quadratic.push(self.image, self.identity + start, self.moved, size)

    @cython.cfunc
    @cython.nogil
    def sweep(self, lam: float, reach: cython.int, block_steps: Index) -> Index:
        """Visit each group; return how many became zero or nonzero."""
        flips: Index = 0
        for group in range(self.terms.count):
            flips += self.visit(group, lam, reach, block_steps)
        return flips

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def visit(self, group: Index, lam: float, reach: cython.int, block_steps: Index) -> cython.bint:
        """Update a group, if it is within `reach`; return whether it became zero or nonzero.

        One feature is minimized exactly: b = shrink(c + G_jj*b) / G_jj. A larger group takes
        proximal-gradient steps on its own block.
        """
        start, size = self.terms.starts[group], self.terms.size(group)
        target, c, b, gradient = self.target, self.c, self.b + start, self.gradient + start
        threshold = self.terms.threshold(group, lam)
        used: cython.bint = b[0] != 0 or (size > 1 and largest_magnitude(b, size) != 0)
        if not used and reach == SUPPORT:
            return False
        if not used and reach == VIOLATORS and self.terms.excess(group, gradient, size, 1.0, c) <= threshold:
            return False
        self.quadratic.read(self.image, self.identity + start, c, size)
        for i in range(size):
            c[i] = gradient[i] - c[i]
        if not used and not self.terms.smooth and self.terms.excess(group, c, size, 1.0, target) <= threshold:
            return False
        curvature = self.blocks.curvature(group)
        if curvature == 0:
            fill(target, 0.0, size)
        elif size == 1 or self.quadratic.is_round(start, size):
            for i in range(size):
                target[i] = c[i] + curvature * b[i]
            self.terms.shrink(group, target, size, lam, curvature)
        else:
            self.minimize_block(group, lam, 1 if size > LARGEST_BLOCK else block_steps)
        self.move(group, target)
        return used != (b[0] != 0 or (size > 1 and largest_magnitude(b, size) != 0))

    @cython.cfunc
    @cython.nogil
    def minimize_block(self, group: Index, lam: float, steps: Index) -> cython.void:
        """Put in `target` a better value for the group, whose correlation is at the front of c."""
        target, applied, c = self.target, self.applied, self.c
        size, curvature = self.terms.size(group), self.blocks.tops[group]
        copy(target, self.b + self.terms.starts[group], size)
        self.blocks.apply(group, target, applied)
        for i in range(size):
            c[i] += applied[i]
        if self.terms.excess(group, c, size, 1.0, self.moved) <= self.terms.threshold(group, lam):
            fill(target, 0.0, size)
            return
        for step in range(steps):
            if step > 0:
                self.blocks.apply(group, target, applied)
            for i in range(size):
                target[i] = c[i] - applied[i] + curvature * target[i]
            self.terms.shrink(group, target, size, lam, curvature)
