"""A curved loss that is a sum over the rows. Such a loss gives three formulas, and the rest follows here."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.kernels import compiled
from sparsefit.losses.base import CurvedLoss, Targets
from sparsefit.losses.curvature import Curvature
from sparsefit.records import cached_property, record
from sparsefit.threads import split_among_threads

_MOST_BISECTIONS = 2200  # enough to close any interval of float64 numbers
_RUN_CELLS = 1 << 16  # worked on at once, so that the temporary tables stay in the cache
_CELL_WORK = 100  # multiplications that one row's formulas take as long as


class RowLoss(CurvedLoss):
    """The formulas take the response `y`, and the fitted values with their offset, `f`; but no weights."""

    even_curvature = None

    def __init__(self, targets: Targets, parameter: float | None = None) -> None:
        super().__init__(targets, parameter)
        targets.require_finite()
        self.response, self.weights = targets.responses[0], np.ascontiguousarray(targets.row_weights)
        self.offset = targets.offset
        self._counts = None if self.weights.all() else np.sign(self.weights)

    @staticmethod
    @abstractmethod
    def row_residuals(y: Floats, f: Floats, parameter: Any) -> Floats:
        """The negative derivative. May overwrite `f`."""

    @abstractmethod
    def write_terms(self, y: Floats, f: Floats, out: Floats) -> None:
        """Write three tables: the loss, its negative derivative, and its second derivative."""

    def _shifted(self, fitted: Floats, rows: slice = slice(None)) -> Floats:
        if self.offset is not None:
            fitted += self.offset[rows]
        return fitted

    def linear(self, fitted: Floats) -> Floats:
        """Add the offset in place. A row with no weight gets the fit 0, since its own might overflow."""
        fitted = self._shifted(fitted)
        return fitted if self._counts is None else compiled.weigh(fitted, self._counts)

    def residuals(self, fitted: Floats, rows: slice = slice(None)) -> Floats:
        table = self.row_residuals(self.response[rows], self._shifted(fitted, rows), self.parameter)
        return table if self.targets.weights is None else compiled.weigh(table, self.weights[rows])

    def at(self, fitted: Floats) -> RowState:
        linear = self.linear(np.array(fitted, order="C", ndmin=2))
        tables, step = np.empty((3, *linear.shape)), _RUN_CELLS // len(linear) + 1

        def fill(first: int, end: int) -> None:
            for top in range(first, end, step):
                rows = slice(top, min(top + step, end))
                self.write_terms(self.response[rows], linear[:, rows], tables[:, :, rows])

        split_among_threads(fill, linear.shape[1], _CELL_WORK * linear.size)
        return RowState(self, linear, *tables)

    def values(self, fitted: Floats) -> Floats:
        linear = self.linear(np.array(fitted, order="C", ndmin=2))
        return self.deviances(self.response, linear, self.parameter) @ self.weights / 2

    def slack_terms(self, state: RowState, change: Floats, rho: Floats) -> Floats:
        """A bound on each row's term of the gap: the lesser of two.

        The first is that of `RowState`. The second holds because the term is convex in the dual value, and is
        the row's loss where that is 0.
        """
        kept = 1 / rho[:, None]
        curvatures, lost = state.row_curvatures, 1 - kept
        direct = curvatures * _remainder(lost * state.row_residuals / curvatures + kept * change)
        by_convexity = lost * state.losses + kept * curvatures * _remainder(change)
        return np.fmin(direct, by_convexity)

    def constant_between(self, low: float, high: float) -> float:
        """The best constant, which is known to lie in this interval: Newton's method, kept inside it."""
        constant = (low + high) / 2
        for _ in range(_MOST_BISECTIONS):
            state = self.at(np.full(len(self.response), constant))
            slope = float(state.imbalances[0])
            low, high = (constant, high) if slope > 0 else (low, constant)
            better = constant + slope / state.newton_curvature(0.0).weights.sum()
            if better == constant or not slope:
                break
            constant = better if low < better < high else (low + high) / 2
            if constant in (low, high):
                break
        return float(constant)


def _remainder(change: Floats) -> Floats:
    """x^2*(1 + |x|)/2 up to |x| = 1, and infinity beyond."""
    sizes = np.abs(change)
    return np.where(sizes <= 1, sizes * sizes * (1 + sizes) / 2, np.inf)


@record
class RowState:
    """The `LossState` of a loss whose third derivative is at most its second in size.

    Such a loss needs no conjugate (Bach, "Self-concordant analysis for logistic regression", 2010): moving
    a row's dual value by h*u, with h its curvature and |u| <= 1, costs at most h*u^2*(1 + |u|)/2.
    """

    loss: RowLoss
    linear: Floats
    losses: Floats
    row_residuals: Floats
    row_curvatures: Floats

    def rows(self, first: int, end: int) -> RowState:
        tables = self.linear, self.losses, self.row_residuals, self.row_curvatures
        return type(self)(self.loss, *(table[first:end] for table in tables))

    @cached_property
    def _totals(self) -> Floats:
        tables = self.linear, self.losses, self.row_residuals, self.row_curvatures
        return compiled.row_totals(self.loss.weights, *tables)

    @property
    def values(self) -> Floats:
        return self._totals[0]

    @property
    def imbalances(self) -> Floats:
        return self._totals[1]

    def intercept_steps(self, change: Floats | None) -> Floats:
        pulls = self.imbalances if change is None else self.imbalances - np.vecdot(self._curvatures, change)
        return np.where(pulls != 0, pulls / self._totals[2], 0.0)

    def curvature(self, point: int) -> Curvature:
        return Curvature(self._curvatures[point])

    def bowl(self) -> tuple[Floats, float]:
        """At the first point: what each row curves by at least, while its fit stays within a reach."""
        return self._curvatures[0] / np.e, 1.0

    def bent(self, change: Floats) -> Floats:
        return self._curvatures * change

    def moved_residuals(self, change: Floats) -> Floats:
        tables = self.row_residuals, self.row_curvatures, np.ascontiguousarray(change)
        return compiled.moved_residuals(self.loss.weights, *tables)

    def _with_weights(self, table: Floats) -> Floats:
        return table if self.loss.targets.weights is None else table * self.loss.weights

    @cached_property
    def residuals(self) -> Floats:
        return self._with_weights(self.row_residuals)

    @cached_property
    def _curvatures(self) -> Floats:
        return self._with_weights(self.row_curvatures)

    def energies(self) -> Floats:
        return self._totals[3]

    def newton_curvature(self, damping: float) -> Curvature:
        """A row far on the wrong side has a gradient but no curvature, and would draw an endless step."""
        return Curvature(np.maximum(self._curvatures[0], damping * np.abs(self.residuals[0])))

    def slack(self, change: Floats, rho: Floats) -> Floats:
        """Near the optimum the term is h*u^2/2 to within rounding, which takes no logarithm."""
        tables = self.loss.weights, self.row_residuals, self.row_curvatures, np.ascontiguousarray(change)
        slack, largest = compiled.second_order_slacks(*tables, np.ascontiguousarray(rho))
        is_near = (largest < 1) & (slack * largest <= EPSILON * self.values)
        for point in np.flatnonzero(~is_near).tolist():
            own = slice(point, point + 1)
            terms = self.loss.slack_terms(self.rows(point, point + 1), change[own], rho[own])
            slack[point] = np.maximum(self._summed(terms)[0], 0.0)
        return slack

    def _summed(self, terms: Floats) -> Floats:
        weights = self.loss.weights
        return (terms if weights.all() else np.where(weights > 0, terms, 0.0)) @ weights

    def least_scales(self, change: Floats) -> Floats:
        return np.ones(len(self.linear))

    def sensitivities(self) -> tuple[Floats, Floats, Floats]:
        total = self.loss.targets.total_weight
        return np.sqrt(self._totals[4]), self._totals[2] / total, np.sqrt(self._totals[5] / total)
