"""The penalty, group by group: t*||b|| + l1*||b||_1 + ridge/2*||b||^2, or t*h(b) if it is smooth."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.statement import Statement


class Penalty:
    """Tables have a row for each lambda, and a column for each coefficient or for each group."""

    def __init__(self, statement: Statement, lambdas: Floats) -> None:
        options, weights = statement.options, statement.threshold_weights
        self._statement, self._smooth, self._delta = statement, options["smooth"], options["delta"]
        self.ridges = statement.ridges(lambdas)
        self.l1s = statement.l1s
        self.positive = options["positive"]
        self.has_ridge = self.ridges > 0
        self._column_l1s = self.l1s[statement.group_of]
        # Whether each coefficient has a corner of its own at zero.
        is_lasso = not (statement.has_groups or self._smooth)
        self.has_corners = (self._column_l1s > 0) | self.positive | is_lasso
        self.excluded = np.isinf(weights)
        self.thresholds = np.where(self.excluded, np.inf, lambdas[:, None] * weights)
        self.charges = np.where(self.excluded, 0.0, self.thresholds)
        # The groups whose correlations must be within a ball, unless they have a ridge.
        self.is_limited = self.thresholds + self.l1s > 0

    def norms(self, b: Floats) -> Floats:
        return self._statement.by_group(np.hypot, np.abs(b))

    def pulls(self, c: Floats) -> Floats:
        """How hard each correlation pulls in a direction that its coefficient may take."""
        return c if self.positive else np.abs(c)

    def excess(self, pulls: Floats) -> Floats:
        """The length of each group's pulls past l1. A zero group is optimal if this is at most t."""
        return self._statement.by_group(np.hypot, np.maximum(pulls - self._column_l1s, 0.0))

    def ratios(self, pulls: Floats) -> Floats:
        """For each group that is limited, a scale at which its pulls are within the limit; else 1."""
        return np.where(self.is_limited, (self.excess(pulls) + self.l1s) / (self.thresholds + self.l1s), 1.0)

    def values(self, b: Floats, norms: Floats) -> Floats:
        sizes, delta = norms, self._delta
        if self._smooth == "huber":
            sizes = np.where(norms <= delta, norms / delta * norms / 2, norms - delta / 2)
        elif self._smooth:
            sizes = norms * (norms / (np.hypot(norms, delta) + delta))
        values = np.where(norms > 0, self.charges * sizes + self.ridges / 2 * norms * norms, 0.0)
        if self.l1s.any():
            return values + self._statement.by_group(np.add, self._column_l1s * np.abs(b))
        return values

    def conjugates(self, pulls: Floats) -> Floats | float:
        """At a dual point that is feasible."""
        if self.has_ridge.any():
            over = np.maximum(self.excess(pulls) - self.thresholds, 0.0)
            return np.where(self.has_ridge, over / (2 * self.ridges) * over, 0.0)
        if not self._smooth:
            return 0.0
        ratios = np.minimum(self.excess(pulls) / self.thresholds, 1.0)
        divisors = 2.0 if self._smooth == "huber" else 1 + np.sqrt(1 - ratios**2)
        return np.where(self.charges > 0, self.charges * self._delta * ratios**2 / divisors, 0.0)

    def subgradient(self, b: Floats, c: Floats) -> Floats:
        """The one at b that is nearest to c."""
        group_of = self._statement.group_of
        levels = self.thresholds[:, group_of]
        if self._smooth:
            widths = (
                np.maximum(np.abs(b), self._delta) if self._smooth == "huber" else np.hypot(b, self._delta)
            )
            return np.where(np.isinf(levels), c, levels * (b / widths))
        norms, excess = self.norms(b)[:, group_of], self.excess(self.pulls(c))[:, group_of]
        clipped = np.clip(c, -np.inf if self.positive else -self._column_l1s, self._column_l1s)
        at_zero = np.where(excess > levels, clipped + (c - clipped) / excess * levels, c)
        needed = levels * (b / norms) + self._column_l1s * np.sign(b) + self.ridges[:, group_of] * b
        return np.where(b != 0, needed, np.where(norms > 0, clipped, at_zero))

    def movable(self, b: Floats) -> Indices:
        """For one point, the coefficients in which the penalty has no corner just there."""
        group_of = self._statement.group_of
        if self.positive:
            return np.flatnonzero(b[0])
        is_smooth = ~self.is_limited[0] | (self.norms(b)[0] > 0) | bool(self._smooth)
        return np.flatnonzero(
            np.where(self._column_l1s > 0, b[0] != 0, (is_smooth & ~self.excluded)[group_of])
        )

    def hessian(self, b: Floats, index: Indices) -> Floats:
        """For one point, on coefficients that are movable."""
        groups, values = self._statement.group_of[index], b[0, index]
        levels, delta = self.charges[0, groups], self._delta
        if self._smooth == "huber":
            return np.diag(levels / delta * (np.abs(values) <= delta))
        if self._smooth:
            return np.diag(levels / np.hypot(values, delta) * (delta / np.hypot(values, delta)) ** 2)
        norms = np.where(levels > 0, self.norms(b)[0, groups], np.inf)
        across = np.eye(len(index)) - np.outer(values / norms, values / norms) * (groups[:, None] == groups)
        return (levels / norms)[:, None] * across + np.diag(self.ridges[0, groups])
