"""The state of several lambdas that are stepped together. `convex/lockstep.py` has the loop."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, isfinite

from sparsefit.kernels.source.local_terms import LocalTerms
from sparsefit.kernels.source.mixing import Mixer
from sparsefit.kernels.source.vectors import Index, Reals, Table, Vector, copy, reals, row_of

MOST_STEPS = cython.declare(cython.const[Index], 40)
# A lambda has stalled after this many steps in a row that did not cut its best gap by a third.
PATIENCE = cython.declare(cython.const[Index], 3)
# An iterative inner solver is asked to cut the gap by this factor, about what a step can use.
INNER_REDUCTION = cython.declare(cython.const[cython.double], 0.06)
# Gradients are taken in single precision while some relative gap is expected to be above this.
ROUGH_GAP = cython.declare(cython.const[cython.double], 3e-5)
# A generous bound on the error of a move in single precision, as a share of the length of the fit.
ROUGH_ERROR = cython.declare(cython.const[cython.double], 1e-5)
# A step that is expected to bring the gap under this share of its goal is left to the round's check.
SURE = cython.declare(cython.const[cython.double], 0.03)

# `gap` is the best so far, and `idle` counts the steps in a row that have gained little.
Standing = cython.struct(
    number=Index,
    lam=cython.double,
    loss=cython.double,
    gap=cython.double,
    ceiling=cython.double,
    noise=cython.double,
    objective=cython.double,
    idle=Index,
    is_finishing=cython.bint,
)


@cython.final
@cython.cclass
class Lockstep:
    """The first `live` rows of the public tables belong to the lambdas that are still being stepped.

    `best` has a row for every lambda, and the first `solved` of those have met their goals once none is live.
    """

    local: LocalTerms
    mixer: Mixer
    standings: cython.pointer[Standing]
    relative: float
    absolute: float
    reduction: float
    tables: Reals
    table_size: Index
    live = cython.declare(Index, visibility="readonly")
    solved = cython.declare(Index, visibility="readonly")
    steps = cython.declare(Index, visibility="readonly")
    is_rough = cython.declare(cython.bint, visibility="readonly")
    points = cython.declare(object, visibility="readonly")
    reached = cython.declare(object, visibility="readonly")
    slopes = cython.declare(object, visibility="readonly")
    best = cython.declare(object, visibility="readonly")
    # The inner problems' lambdas, energies and goals.
    inner = cython.declare(object, visibility="readonly")
    inner_table: Reals
    count: Index
    _standings: object

    def __init__(
        self,
        local: LocalTerms,
        lambdas: Vector,
        starts: object,
        losses: Vector,
        relative: float,
        absolute: float,
        reduction: float,
        is_rough: cython.bint,
    ) -> None:
        self.local, self.is_rough = local, is_rough
        self.relative, self.absolute, self.reduction = relative, absolute, reduction
        self.count = self.live = self.solved = lambdas.shape[0]
        tables = np.empty((4, self.count, local.length))
        tables[::3] = starts
        self.points, self.reached, self.slopes, self.best = tables
        self.tables, self.table_size = reals(tables.reshape(-1)), self.count * local.length
        self.inner = np.empty((3, self.count))
        self.inner_table = reals(self.inner.reshape(-1))
        self._standings = np.empty(self.count * cython.sizeof(Standing) // 8)
        self.standings = cython.cast(cython.pointer[Standing], reals(self._standings))
        for row in range(self.count):
            self.standings[row] = Standing(
                row, lambdas[row], losses[row], INFINITY, INFINITY, 0.0, 0.0, 0, False
            )
        self.mixer = Mixer()
        self.mixer.prepare(self.count, local.length, local.scales)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def row(self, table: Index, row: Index) -> Reals:
        """The tables are, from 0: points, reached, slopes, best."""
        return self.tables + table * self.table_size + row * self.local.length

    def review(self, slopes: Table) -> Index:
        """Judge the live points by their slopes, and keep those that need a step. Return how many do."""
        was_rough, kept = self.is_rough, 0
        is_any_far: cython.bint = False
        are_finite: cython.bint = True
        for row in range(self.live):
            standing: Standing = self.standings[row]
            copy(self.row(2, kept), row_of(slopes, row), self.local.length)
            copy(self.row(0, kept), self.row(0, row), self.local.length)
            before = standing.gap
            gap = self.record(cython.address(standing), self.row(0, kept), self.row(2, kept))
            goal = min(max(self.relative * standing.objective, self.absolute), standing.ceiling)
            rough_gap = ROUGH_GAP * standing.objective
            # The next step is expected to gain as much as the last.
            expected = gap * (gap / before) if gap < before < INFINITY else gap
            is_any_far |= expected > rough_gap and standing.idle < PATIENCE - 1
            are_finite &= isfinite(gap)
            if gap <= goal and not (was_rough and goal < rough_gap):
                continue
            if not isfinite(gap) or self.steps == MOST_STEPS or (standing.idle >= PATIENCE and not was_rough):
                self.solved = standing.number  # The lambdas after it could not be used.
                break
            standing.is_finishing = not was_rough and expected <= SURE * goal
            self.standings[kept] = standing
            self.inner_table[kept] = standing.lam
            self.inner_table[self.count + kept] = 2 * standing.loss
            self.inner_table[2 * self.count + kept] = max(INNER_REDUCTION * gap, goal / 4)
            copy(self.row(1, kept), self.row(0, kept), self.local.length)
            kept += 1
        self.live, self.is_rough = kept, was_rough and is_any_far and are_finite
        for row in range(kept if was_rough and not self.is_rough else 0):
            # Gaps in single precision may have been small, or have stood still, by rounding alone.
            self.standings[row].idle = 0
            self.standings[row].gap = max(
                self.standings[row].gap, ROUGH_GAP / 10 * self.standings[row].objective
            )
        return kept

    @cython.cfunc
    @cython.nogil
    def record(self, standing: cython.pointer[Standing], point: Reals, slopes: Reals) -> float:
        """Centre the slopes, bring the standing up to date, and return the point's gap."""
        self.local.centre(slopes)
        gap = self.local.gap(standing.lam, point, slopes, standing.loss, cython.address(standing.objective))
        if self.steps == 0 and standing.number == 0 and self.reduction < 1:
            standing.ceiling = self.reduction * gap
        standing.idle = 0 if gap < standing.gap * (2.0 / 3) else standing.idle + 1
        if gap < standing.gap:
            standing.gap = gap
            copy(self.row(3, standing.number), point, self.local.length)
        standing.noise = 0.0
        if self.is_rough:
            squares = self.local.scales[self.local.width] * self.local.scales[self.local.width]
            for j in range(self.local.length):
                squares += (point[j] * self.local.scales[j]) * (point[j] * self.local.scales[j])
            standing.noise = ROUGH_ERROR * ROUGH_ERROR * squares
        return gap

    def mix(self) -> None:
        """Move on, once the inner solver has put its coefficients in `reached`."""
        kept: Index = 0
        for row in range(self.live):
            standing: Standing = self.standings[row]
            point, reached = self.row(0, row), self.row(1, row)
            self.local.follow(point, self.row(2, row), reached)
            self.mixer.mix(standing.number, self.steps, point, reached, standing.noise)
            self.local.terms.stop_at_zero(point, reached)
            if standing.is_finishing:
                copy(self.row(3, standing.number), point, self.local.length)
            else:
                copy(self.row(0, kept), point, self.local.length)
                self.standings[kept] = standing
                kept += 1
        self.live = kept
        self.steps += 1
