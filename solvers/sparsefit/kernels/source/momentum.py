"""The step of the accelerated proximal-gradient method, in one sweep over the coefficients."""

import cython
import numpy as np
from cython.cimports.libc.math import fabs

from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.vectors import Index, Vector, integers, largest_magnitude, reals


def momentum_step(
    terms: Terms,
    lam: float,
    curvature: float,
    momentum: float,
    values: Vector,
    earlier_values: Vector,
    slopes: Vector,
    earlier_slopes: Vector,
    out: Vector,
) -> object:
    """Write prox(z + slope/curvature) to `out`, where z = b + momentum*(b - earlier), and its slope likewise.

    Return the groups that are not zero, the penalty, ||out - z||^2 and (out - z)'(out - b).
    """
    b, earlier, reached = reals(values), reals(earlier_values), reals(out)
    c, earlier_c = reals(slopes), reals(earlier_slopes)
    result = np.empty(terms.count + 1, np.int64)
    used = integers(result)
    count: Index = 0
    penalty, square, agreement = 0.0, 0.0, 0.0
    least: float = 0.0 if terms.smooth else lam * terms.least_weight
    with cython.nogil:
        for j in range(terms.width):
            start: float = b[j] + momentum * (b[j] - earlier[j])
            reached[j] = curvature * start + c[j] + momentum * (c[j] - earlier_c[j])
        if terms.widest == 1:
            # Most are within their thresholds, at no place that a branch could foresee.
            for j in range(terms.width):
                used[count] = j
                is_beyond: cython.bint = not fabs(reached[j]) <= least
                reached[j] = reached[j] if is_beyond else 0.0
                count += is_beyond
        else:
            count = terms.count
            for group in range(count):
                used[group] = group
        tried, count = count, 0
        for which in range(tried):
            group = used[which]
            own, size = reached + terms.starts[group], terms.size(group)
            terms.shrink(group, own, size, lam, curvature)
            if own[0] != 0 or (size > 1 and largest_magnitude(own, size) != 0):
                penalty += terms.value(group, own, size, lam)
                used[count] = group
                count += 1
        for j in range(terms.width):
            step: float = reached[j] - (b[j] + momentum * (b[j] - earlier[j]))
            square += step * step
            agreement += step * (reached[j] - b[j])
    return result[:count], penalty, square, agreement
