"""The penalty's side of the duality gap. `model/duality.py` adds the loss's side."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, sqrt

from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.vectors import (
    Index,
    IndexVector,
    Reals,
    Table,
    Vector,
    dot,
    largest_magnitude,
    norm,
    reals,
    row_of,
)


@cython.cfunc
@cython.nogil
def dual_scale(terms: Terms, c: Reals, lam: float, scratch: Reals, worst: Reals) -> float:
    """Return rho = max(1, max_g (excess_g + l1) / (t_g + l1)), which makes c / rho dual feasible.

    Also sets `worst` to the largest excess_g - t_g, or 0.
    """
    rho, worst[0] = 1.0, 0.0
    for first in range(0, terms.count, 32):
        end = min(first + 32, terms.count)
        if terms.widest == 1 and largest_magnitude(c + first, end - first) <= lam * terms.least_weight:
            continue
        for group in range(first, end):
            threshold = lam * terms.weights[group]
            excess = terms.excess(c + terms.starts[group], terms.size(group), 1.0, scratch)
            if excess > threshold:
                worst[0] = max(worst[0], excess - threshold)
                if threshold + terms.l1 > 0:
                    rho = max(rho, (excess + terms.l1) / (threshold + terms.l1))
    return rho


@cython.cfunc
@cython.inline
@cython.nogil
def slack(
    terms: Terms, b: Reals, c: Reals, size: Index, threshold: float, rho: float, scratch: Reals
) -> float:
    """One group's term(b) + conjugate(c / rho) - b'c / rho, which is never negative.

    An unpenalized group has none: the dual point is orthogonal to its columns.
    """
    if threshold + terms.l1 + terms.ridge == 0:
        return 0.0
    total = terms.value(b, size, threshold) - dot(b, c, size) / rho
    if terms.ridge > 0 or terms.smooth:
        total += terms.conjugate(terms.excess(c, size, 1 / rho, scratch), threshold)
    return max(total, 0.0)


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
    The rows of the result are: rho, the penalty, the summed slacks at rho and at the least scale that the
    loss allows, the worst violation, the nonzeros, sqrt(sum (b_j*norm_j)^2), and the support's largest
    norm_g / (t_g + l1).
    """
    result, buffer = np.zeros((8, lambdas.shape[0])), np.empty(terms.widest)
    out: cython.double[:, ::1] = result
    scratch = reals(buffer)
    worst: float = 0.0
    violation: float
    nonzeros: float
    zeros_count: cython.bint = terms.ridge > 0 or terms.smooth != 0
    with cython.nogil:
        for row in range(lambdas.shape[0]):
            lam, b, lengths = lambdas[row], row_of(values, row), reals(norms)
            c, gradient = row_of(correlations, row), row_of(gradients, row)
            rho = max(dual_scale(terms, c, lam, scratch, cython.address(worst)), least_scales[row])
            if gradient != c:
                dual_scale(terms, gradient, lam, scratch, cython.address(worst))
            # The scan took every group for zero. That is a lower bound for the others unless a ridge
            # pulls on them, and then every group is visited below.
            violation = 0.0 if zeros_count else worst
            penalty, scaled, unscaled, nonzeros, squares, leverage = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for which in range(groups.shape[0]):
                group = groups[which]
                size, start = terms.size(group), terms.starts[group]
                used: cython.bint = b[0] != 0 or (size > 1 and largest_magnitude(b, size) != 0)
                if used or zeros_count:
                    threshold = lam * terms.weights[group]
                    penalty += terms.value(b, size, threshold)
                    scaled += slack(terms, b, c + start, size, threshold, rho, scratch)
                    if terms.ridge > 0:
                        unscaled += slack(terms, b, c + start, size, threshold, least_scales[row], scratch)
                    violation = max(violation, terms.violation(b, gradient + start, size, threshold, scratch))
                    for i in range(size):
                        nonzeros += b[i] != 0
                        scratch[i] = b[i] * lengths[i]
                    squares += dot(scratch, scratch, size)
                    if used and threshold + terms.l1 > 0:
                        leverage = max(leverage, norm(lengths, size) / (threshold + terms.l1))
                b += size
                lengths += size
            out[0, row], out[1, row], out[2, row] = rho, penalty, scaled
            out[3, row] = unscaled if terms.ridge > 0 else INFINITY
            out[4, row], out[5, row], out[6, row], out[7, row] = violation, nonzeros, sqrt(squares), leverage
    return result
