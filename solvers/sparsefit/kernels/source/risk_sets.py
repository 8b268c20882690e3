"""Sums over the risk sets of a partial likelihood, each in one pass over the sorted rows.

The rows are in `order`: stratum by stratum, latest first. Each time with an event has a block. It holds the
censored rows that join the risk set there, from `starts`, and then the tied events, from `ties`.

With E = w*exp(f), let D be its sum over a time's d tied events, and R that over the rest of its risk set. The
time has the terms l = 0..d-1, each with the events' mean weight, and with the sum S_l = R + c_l*D. Efron's
c_l is 1 - l/d, and Breslow's is 1. Every E is scaled by the largest exp(f) so far, so that none overflows.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, exp, expm1, log, log1p, sqrt

from sparsefit.kernels.source.few_vectors import double_data, lines_of, single_data
from sparsefit.kernels.source.special import exponentiate_line
from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    Integers,
    Reals,
    Sum,
    Table,
    Vector,
    fill,
    integers,
    reals,
    row_of,
)

# By block: the factor that rescales the sums before it, R, D, and two figures for its censored and tied rows.
Block = cython.struct(
    rescale=cython.double, rest=cython.double, tied=cython.double, outer=cython.double, inner=cython.double
)
# By position: the row joins the mean of its own run, and at the run's end that joins the mean of the risk
# set.
Merge = cython.struct(
    own_share=cython.double, own_scale=cython.double, share=cython.double, scale=cython.double, first=Index
)
# Below this, D may have lost digits to underflow.
LEAST_SUM = cython.declare(cython.const[cython.double], 1e-250)
# Tied events whose loss is under this share of their weight have it summed again, so that nothing cancels.
LEAST_DIFFERENCE = cython.declare(cython.const[cython.double], 1e-4)


@cython.final
@cython.cclass
class RiskSets:
    """`weights` are by position, and `opens` marks the first block of each stratum."""

    order: Integers
    starts: Integers
    ties: Integers
    opens: Integers
    weights: Reals
    tied_weights: Reals  # by block
    size: Index
    count: Index
    is_efron: cython.bint
    _owners: object

    def __init__(
        self,
        order: IndexVector,
        starts: IndexVector,
        ties: IndexVector,
        opens: IndexVector,
        weights: Vector,
        is_efron: cython.bint,
    ) -> None:
        self.size, self.count, self.is_efron = order.shape[0], ties.shape[0], is_efron
        totals = np.zeros(self.count)
        self._owners = (order, starts, ties, opens, weights, totals)
        self.order, self.starts, self.ties = integers(order), integers(starts), integers(ties)
        self.opens, self.weights, self.tied_weights = integers(opens), reals(weights), reals(totals)
        for block in range(self.count):
            for place in range(self.ties[block], self.starts[block + 1]):
                self.tied_weights[block] += self.weights[place]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def terms(self, block: Index) -> Index:
        """Breslow's are all the same, and count as one."""
        return self.starts[block + 1] - self.ties[block] if self.is_efron else 1

    @cython.cfunc
    @cython.nogil
    def add_up(self, f: Reals, shifted: Reals, risks: Reals, blocks: cython.pointer[Block]) -> cython.void:
        """Set f less the largest so far, E, and the blocks, with sum weight/S_l and sum weight*c_l/S_l."""
        top = -INFINITY
        for block in range(self.count):
            before = top = -INFINITY if self.opens[block] else top
            for place in range(self.starts[block], self.starts[block + 1]):
                top = max(top, f[self.order[place]])
            blocks[block].rescale = 1.0 if top == before else exp(before - top)
            for place in range(self.starts[block], self.starts[block + 1]):
                shifted[place] = risks[place] = f[self.order[place]] - top
        exponentiate_line(risks, self.size)
        for place in range(self.size):
            risks[place] *= self.weights[place]
        total = 0.0
        for block in range(self.count):
            rest, tied = total * blocks[block].rescale, 0.0
            for place in range(self.starts[block], self.ties[block]):
                rest += risks[place]
            for place in range(self.ties[block], self.starts[block + 1]):
                tied += risks[place]
            total, terms, outer, inner = rest + tied, self.terms(block), 0.0, 0.0
            for term in range(terms):
                # Times the number of terms, above and below.
                share = self.tied_weights[block] / (terms * rest + (terms - term) * tied)
                outer += share
                inner += share * (terms - term)
            blocks[block].rest, blocks[block].tied = rest, tied
            blocks[block].outer, blocks[block].inner = outer, inner / terms

    @cython.cfunc
    @cython.nogil
    def spread(self, risks: Reals, blocks: cython.pointer[Block], out: Reals, length: Index) -> cython.void:
        """Give each row its E times the sum of the figures of the times at which it is at risk."""
        fill(out, 0.0, length)
        earlier = 0.0
        for block in range(self.count - 1, -1, -1):
            for place in range(self.starts[block], self.starts[block + 1]):
                own = blocks[block].outer if place < self.ties[block] else blocks[block].inner
                out[self.order[place]] = risks[place] * (earlier + own)
            earlier = (earlier + blocks[block].outer) * blocks[block].rescale

    @cython.cfunc
    @cython.nogil
    def loss(self, shifted: Reals, blocks: cython.pointer[Block]) -> float:
        """Less its least value, as terms that are never negative. With W the tied events' weight, they are
        W*log(D/W) - sum w*f, and the mean weight times log(1 + R/(c_l*D))."""
        total = 0.0
        for block in range(self.count):
            first, end, terms = self.ties[block], self.starts[block + 1], self.terms(block)
            weight, rest, tied = self.tied_weights[block], blocks[block].rest, blocks[block].tied
            is_lost: cython.bint = not tied > LEAST_SUM * weight
            if end - first > 1 or is_lost:
                top, inner, mean = -INFINITY, 0.0, 0.0
                for place in range(first, end):
                    top = max(top, shifted[place])
                for place in range(first, end):
                    inner += self.weights[place] * exp(shifted[place] - top)
                    mean += self.weights[place] * (shifted[place] - top)
                centre = log(inner / weight)
                among_ties = weight * centre - mean
                if among_ties < LEAST_DIFFERENCE * weight:
                    among_ties = 0.0
                    for place in range(first, end):
                        lead = shifted[place] - top - centre
                        among_ties += self.weights[place] * (expm1(lead) - lead)
                total += among_ties
                if is_lost:
                    total -= weight * top
                    tied = inner
            for term in range(terms):
                ratio = terms * rest / ((terms - term) * tied)
                total += weight / terms * (log(ratio) if is_lost else log1p(ratio))
        return total

    @cython.cfunc
    @cython.nogil
    def odds(self, risks: Reals, blocks: cython.pointer[Block]) -> float:
        """The chi-squared divergences of the tied events' shares from their probabilities, summed."""
        total = 0.0
        for block in range(self.count):
            terms, weight, inverse = self.terms(block), self.tied_weights[block], 0.0
            for place in range(self.ties[block], self.starts[block + 1]):
                inverse += (self.weights[place] / weight) * (self.weights[place] / weight) / risks[place]
            total += weight * max(blocks[block].tied * inverse - 1, 0.0)
            for term in range(terms):
                total += weight * blocks[block].rest * inverse / (terms - term)
        return total

    def expect(self, fitted: Table, out: Table, totals: object) -> None:
        """Write each row's expected events, and unless `totals` is None each point's loss and odds."""
        buffer = np.empty(2 * self.size + 5 * self.count)
        shifted = reals(buffer)
        risks, blocks = shifted + self.size, cython.cast(cython.pointer[Block], shifted + 2 * self.size)
        values: Reals = cython.NULL if totals is None else reals(totals)
        with cython.nogil:
            for point in range(fitted.shape[0]):
                self.add_up(row_of(fitted, point), shifted, risks, blocks)
                self.spread(risks, blocks, row_of(out, point), out.shape[1])
                if values != cython.NULL:
                    values[2 * point] = self.loss(shifted, blocks)
                    values[2 * point + 1] = self.odds(risks, blocks)

    def expect_means(self, fitted: Table, changes: Table, out: Table) -> None:
        """The same with each term weighted by the mean of a change over its risk set.

        The Hessian times the change is the expected events times the change, less this.
        """
        buffer = np.empty(2 * self.size + 5 * self.count)
        shifted = reals(buffer)
        risks, blocks = shifted + self.size, cython.cast(cython.pointer[Block], shifted + 2 * self.size)
        with cython.nogil:
            for point in range(fitted.shape[0]):
                self.add_up(row_of(fitted, point), shifted, risks, blocks)
                change, total = row_of(changes, point), 0.0
                for block in range(self.count):
                    rest, tied = total * blocks[block].rescale, 0.0
                    for place in range(self.starts[block], self.ties[block]):
                        rest += risks[place] * change[self.order[place]]
                    for place in range(self.ties[block], self.starts[block + 1]):
                        tied += risks[place] * change[self.order[place]]
                    total, terms, outer, inner = rest + tied, self.terms(block), 0.0, 0.0
                    for term in range(terms):
                        kept = 1 - cython.cast(cython.double, term) / terms
                        whole = blocks[block].rest + kept * blocks[block].tied
                        share = self.tied_weights[block] / terms / whole * ((rest + kept * tied) / whole)
                        outer += share
                        inner += share * kept
                    blocks[block].outer, blocks[block].inner = outer, inner
                self.spread(risks, blocks, row_of(out, point), out.shape[1])

    def merges(self, fitted: Vector) -> object:
        """What `root` needs to know of one point.

        v'Hv is a sum of variances over nested sets. Joining sets of masses a and b adds a*b/(a + b) times the
        squared step between their means (Chan, Golub and LeVeque, 1983), so each join is one square.
        """
        buffer, result = np.empty(2 * self.size + 5 * self.count), np.zeros(5 * self.size)
        shifted, merges = reals(buffer), cython.cast(cython.pointer[Merge], reals(result))
        risks, blocks = shifted + self.size, cython.cast(cython.pointer[Block], shifted + 2 * self.size)
        self.add_up(reals(fitted), shifted, risks, blocks)
        earlier = 0.0
        for block in range(self.count - 1, -1, -1):
            own: Block = blocks[block]
            mass = 0.0 if block == 0 else own.rescale * (blocks[block - 1].rest + blocks[block - 1].tied)
            for place in range(self.starts[block], self.ties[block]):
                share = share_of(risks[place], mass)
                merges[place] = Merge(1.0, 0.0, share, sqrt(share * mass * (earlier + own.outer)), place)
                mass += risks[place]
            first, last, terms, mass = self.ties[block], self.starts[block + 1] - 1, self.terms(block), 0.0
            for place in range(first, last + 1):
                share = share_of(risks[place], mass)
                merges[place] = Merge(share, sqrt(share * mass * (earlier + own.inner)), 0.0, 0.0, first)
                mass += risks[place]
            merges[last].share = share_of(own.tied, own.rest)
            square = merges[last].share * own.rest * earlier
            for term in range(terms):
                share = share_of((terms - term) * own.tied, terms * own.rest)
                square += (
                    self.tied_weights[block]
                    / terms
                    * share
                    * share_of(terms * own.rest, (terms - term) * own.tied)
                )
            merges[last].scale = sqrt(square)
            earlier = (earlier + own.outer) * own.rescale
        return result

    def root(self, program: Vector, table: object, out: object, first: Index, end: Index) -> None:
        """out = R v for those rows v of the table, where R'R is the Hessian at the point of `merges`."""
        given, result = lines_of(table), lines_of(out)
        merges = cython.cast(cython.pointer[Merge], reals(program))
        with cython.nogil:
            for row in range(first, end):
                source, target = row * given.stride, row * result.stride
                if given.is_single:
                    merge_line(
                        merges,
                        self.order,
                        self.size,
                        single_data(given) + source,
                        single_data(result) + target,
                    )
                else:
                    merge_line(
                        merges,
                        self.order,
                        self.size,
                        double_data(given) + source,
                        double_data(result) + target,
                    )


@cython.cfunc
@cython.inline
@cython.nogil
def share_of(mass: float, others: float) -> float:
    return mass / (mass + others) if others > 0 else 1.0


@cython.cfunc
@cython.nogil
def merge_line(
    merges: cython.pointer[Merge],
    order: Integers,
    size: Index,
    values: cython.pointer[Sum],
    out: cython.pointer[Sum],
) -> cython.void:
    own, mean = 0.0, 0.0
    for place in range(size):
        value = values[order[place]]
        out[place] = merges[place].own_scale * (value - own)
        # In this form, a column that is constant within each stratum gives exact zeros.
        own = value + (1 - merges[place].own_share) * (own - value)
        out[merges[place].first] += merges[place].scale * (own - mean)
        mean = own if merges[place].share == 1 else mean + merges[place].share * (own - mean)
