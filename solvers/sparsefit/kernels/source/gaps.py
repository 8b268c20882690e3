"""The penalty's side of the duality gap. `model/duality.py` adds the loss's side."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, fabs, sqrt

from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    Integers,
    Reals,
    Table,
    Vector,
    integers,
    largest_magnitude,
    norm,
    reals,
    row_of,
    short_dot,
)


@cython.cfunc
@cython.nogil
def dual_scale(terms: Terms, c: Reals, lam: float, scratch: Reals, worst: Reals) -> float:
    """Return rho = max(1, max_g (excess_g + l1) / (t_g + l1)), which makes c / rho dual feasible.

    Also sets `worst` to the largest excess_g - t_g, or 0.
    """
    rho, worst[0] = 1.0, 0.0
    if terms.widest == 1 and not terms.has_l1:
        return dual_scale_of_singles(terms, c, lam, worst)
    for group in range(terms.count):
        threshold = terms.threshold(group, lam)
        excess = terms.excess(group, c + terms.starts[group], terms.size(group), 1.0, scratch)
        if excess > threshold:
            worst[0] = max(worst[0], excess - threshold)
            if threshold + terms.l1(group) > 0:
                rho = max(rho, (excess + terms.l1(group)) / (threshold + terms.l1(group)))
    return rho


@cython.cfunc
@cython.nogil
def dual_scale_of_singles(terms: Terms, c: Reals, lam: float, worst: Reals) -> float:
    """The same in loops that vectorize. Near the optimum, most runs of groups have no violator."""
    ratios = cython.declare(cython.double[128])
    violations = cython.declare(cython.double[128])
    rho, level, lowest = 1.0, lam * terms.l1_ratio, 0.0 if terms.positive else -1.0
    if terms.has_one_weight and not terms.positive:
        largest, shared = largest_magnitude(c, terms.count), terms.threshold(0, lam)
        if largest < INFINITY:  # A NaN would hide the others.
            worst[0] = max(largest - shared, 0.0)
            return largest / shared if largest > shared > 0 else 1.0
    for run in range((terms.count + 127) // 128):
        own, weights, count = c + 128 * run, terms.weights + 128 * run, min(128, terms.count - 128 * run)
        if largest_magnitude(own, count) <= lam * terms.least_weight:
            continue
        for i in range(count):
            excess, threshold = max(own[i], lowest * own[i]), level * weights[i]
            ratio = excess / threshold
            violations[i] = excess - threshold if excess > threshold else 0.0
            ratios[i] = ratio if (excess > threshold) & (threshold > 0) else 0.0
        rho = max(rho, largest_magnitude(ratios, count))
        worst[0] = max(worst[0], largest_magnitude(violations, count))
    return rho


@cython.cfunc
@cython.nogil
def least_scale(terms: Terms, c: Reals, lam: float, least: float, scratch: Reals) -> float:
    """Raise `least` until c is feasible at that scale for a penalty with a ridge.

    A group with a ridge allows any correlation. One with none has no threshold, so only its l1 limits it.
    """
    if terms.has_ridge and terms.has_l1:
        for group in range(terms.count):
            l1 = terms.l1(group)
            if terms.ridge(group, lam) == 0 and l1 > 0:
                excess = terms.excess(group, c + terms.starts[group], terms.size(group), 1.0, scratch)
                least = max(least, (excess + l1) / l1)
    return least


def feasible_scales(terms: Terms, lambdas: Vector, correlations: Table, least_scales: Vector) -> object:
    """`least_scale` for each row."""
    result = np.empty(correlations.shape[0])
    buffer = np.empty(terms.widest)
    for row in range(correlations.shape[0]):
        result[row] = least_scale(
            terms, row_of(correlations, row), lambdas[row], least_scales[row], reals(buffer)
        )
    return result


@cython.cfunc
@cython.inline
@cython.nogil
def slack(
    terms: Terms, group: Index, b: Reals, c: Reals, value: float, lam: float, rho: float, scratch: Reals
) -> float:
    """One group's term(b) + conjugate(c / rho) - b'c / rho, which is never negative. `value` is term(b).

    An unpenalized group has none: the dual point is orthogonal to its columns.
    """
    if terms.is_free(group, lam):
        return 0.0
    size = terms.size(group)
    total = value - (b[0] * c[0] if size == 1 else short_dot(b, c, size)) / rho
    if terms.has_ridge or terms.smooth:
        total += terms.conjugate(group, terms.excess(group, c, size, 1 / rho, scratch), lam)
    return max(total, 0.0)


# The penalty's figures at one point: rho, the penalty, the summed slacks at rho and at the least scale that
# is feasible, the worst violation, the nonzeros, sqrt(sum (b_j*norm_j)^2), and the support's largest
# norm_g / (t_g + l1).
Measures = cython.struct(
    rho=cython.double,
    penalty=cython.double,
    scaled=cython.double,
    unscaled=cython.double,
    violation=cython.double,
    nonzeros=cython.double,
    size=cython.double,
    leverage=cython.double,
)


@cython.cfunc
@cython.nogil
def measure_row(
    terms: Terms,
    lam: float,
    groups: Integers,
    count: Index,
    b: Reals,
    lengths: Reals,
    gradient: Reals,
    c: Reals,
    least: float,
    scratch: Reals,
) -> Measures:
    """One row of `measure`. Without a `gradient`, the violation and the leverage are not found."""
    worst: float = 0.0
    rho = max(dual_scale(terms, c, lam, scratch, cython.address(worst)), least)
    least = least_scale(terms, c, lam, least, scratch)
    if gradient != c and gradient != cython.NULL:
        dual_scale(terms, gradient, lam, scratch, cython.address(worst))
    # The scan took every group for zero. That is a lower bound for the others unless a ridge pulls on them,
    # and then every group is visited below.
    zeros_count: cython.bint = terms.has_ridge or terms.smooth != 0
    found: Measures = Measures(
        rho, 0, 0, 0 if terms.has_ridge else INFINITY, 0 if zeros_count else worst, 0, 0, 0
    )
    for which in range(count):
        group = groups[which]
        size, start = terms.size(group), terms.starts[group]
        used: cython.bint = b[0] != 0 or (size > 1 and largest_magnitude(b, size) != 0)
        threshold = terms.threshold(group, lam)
        if not used and zeros_count:
            # Within its threshold, a zero group has neither a conjugate nor a violation.
            is_within: cython.bint = size == 1 and gradient == c and fabs(c[start]) <= threshold
            is_visited: cython.bint = terms.smooth != 0 or not is_within
        else:
            is_visited = used
        if is_visited:
            value = terms.value(group, b, size, lam)
            found.penalty += value
            found.scaled += slack(terms, group, b, c + start, value, lam, rho, scratch)
            if terms.has_ridge:
                found.unscaled += slack(terms, group, b, c + start, value, lam, least, scratch)
            for i in range(size):
                found.nonzeros += b[i] != 0
                found.size += (b[i] * lengths[i]) * (b[i] * lengths[i])
            if gradient != cython.NULL:
                violation = terms.violation(group, b, gradient + start, size, lam, scratch)
                found.violation = max(found.violation, violation)
                if used and threshold + terms.l1(group) > 0:
                    found.leverage = max(found.leverage, norm(lengths, size) / (threshold + terms.l1(group)))
        b += size
        lengths += size
    found.size = sqrt(found.size)
    return found


def measure(
    terms: Terms,
    lambdas: Vector,
    groups: IndexVector,
    values: Table,
    norms: Vector,
    gradients: Table,
    correlations: Table,
    least_scales: Vector,
) -> object:
    """Measure each row of `values`, which holds the coefficients of `groups`; all others are zero.

    `norms` are those columns' lengths. `gradients` are Z'r, and `correlations` are the same after the
    projection that unpenalized columns need. With a ridge or a smooth penalty `groups` must be all groups.
    The result has a row for each field of `Measures`.
    """
    result, buffer = np.empty((lambdas.shape[0], 8)), np.empty(terms.widest)
    out = cython.cast(cython.pointer[Measures], reals(result.reshape(-1)))
    scratch, count = reals(buffer), groups.shape[0]
    # Where zeros have no term, a batch lists the others first, since a branch on each would be a coin's toss.
    packs: cython.bint = lambdas.shape[0] > 1 and terms.widest == 1 and not (terms.has_ridge or terms.smooth)
    whole, real = np.empty(packs * count + 1, np.int64), np.empty(2 * (packs * count + 1))
    listed, b = integers(whole) if packs else integers(groups), reals(real)
    lengths = b + count + 1 if packs else reals(norms)
    with cython.nogil:
        for row in range(lambdas.shape[0]):
            given = row_of(values, row)
            used: Index = 0 if packs else count
            for i in range(count if packs else 0):
                listed[used], b[used], lengths[used] = groups[i], given[i], norms[i]
                used += given[i] != 0
            out[row] = measure_row(
                terms,
                lambdas[row],
                listed,
                used,
                b if packs else given,
                lengths,
                row_of(gradients, row),
                row_of(correlations, row),
                least_scales[row],
                scratch,
            )
    return result.T.copy()
