"""Direct descent for groups that nearly depend on each other.

Sweeps spread the fit over far more such groups than the optimum has, and a Newton step removes only one. With
each group held to its direction the problem is a lasso in the lengths, whose exact solution removes them all.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.convex.column_set import ColumnSet
from sparsefit.kernels import compiled
from sparsefit.model.penalty import Penalty

# Of Newton's method, between thinnings. They finish all but the hard problems, on which fewer can stall.
_ROUNDS = 6
_MOST_THINNINGS = 200
_PATIENCE = 12  # thinnings that leave the gap as it was


def thinned(
    gram: Floats, penalty: Penalty, lam: float, values: Floats, correlation: Floats, size: float
) -> Floats:
    """The best lengths for the nonzero groups of `values`, and for the others along their correlations.

    `size` is the response's length.
    """
    lengths = penalty.group_norms(values)
    directions = np.where(penalty.by_column(lengths > 0), values, penalty.terms.prox(correlation, lam, 1.0))
    scales = penalty.group_norms(directions)
    groups = np.flatnonzero(scales)
    if not len(groups):
        return values
    index, own, lengths = penalty.columns(groups), penalty.restricted(groups), lengths[groups]
    axes = directions[index] / own.by_column(scales[groups])
    products = own.group_sums(own.group_sums(gram[np.ix_(index, index)] * axes).T * axes)
    weights = lam * own.l1_ratio * own.weights
    if own.l1s is not None:
        weights += own.l1s * own.group_sums(np.abs(axes))
    places = np.arange(len(groups) + 1)
    lasso = Penalty(places, weights, own.ridges_at(lam) if own.has_ridge else None, positive=True)
    solver, slopes = compiled.ActiveSet(), own.group_sums(correlation[index] * axes)
    solver.attach(np.ascontiguousarray(products), lasso.terms, places)
    solver.solve_path(np.ones(1), lengths, slopes, size, np.empty((1, len(groups))), np.inf)
    result = np.zeros(len(values))
    result[index] = own.by_column(lengths) * axes
    return result


class ThinningDescent:
    """Used as a compiled `Descent` is."""

    def __init__(self, working: ColumnSet, descent: Any) -> None:
        self._working, self._descent = working, descent
        self.jump, self.write, self.polish = descent.jump, descent.write, descent.polish
        self.work, self.reached = 0.0, False

    def start(self, values: Floats, gradient: Floats, energy: float) -> None:
        self._descent.start(values, gradient, energy)
        self._size = energy**0.5

    def solve(self, lam: float, relative: float, absolute: float, work: float, most_rounds: int) -> None:
        descent, penalty = self._descent, self._working.penalty
        descent.solve(lam, relative, absolute, work, _ROUNDS if most_rounds < 0 else most_rounds)
        self.work, best, idle = descent.work, np.inf, 0
        for _ in range(_MOST_THINNINGS if most_rounds < 0 else 0):
            best, idle = min(best, descent.last_gap), 0 if descent.last_gap < 0.9 * best else idle + 1
            if descent.reached or self.work > work or idle == _PATIENCE:
                break
            values, correlation = np.empty((2, penalty.starts[-1]))
            descent.write(values, correlation)
            descent.jump(thinned(self._working.gram(), penalty, lam, values, correlation, self._size))
            if idle:
                descent.solve_support(lam, _ROUNDS)
            descent.solve(lam, relative, absolute, work - self.work, _ROUNDS)
            self.work += descent.work
        self.reached = descent.reached
