"""The one penalty. A lasso is groups of one; every other model is a field."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, offsets, ranges
from sparsefit.kernels import compiled
from sparsefit.records import cached_property, record

NO_GROUPS: Indices = np.empty(0, np.int64)


@record
class Penalty:
    """sum_g lambda*weights[g]*||b_g|| + l1s[g]*||b_g||_1 + ridges[g]/2*||b_g||^2, with b >= 0 if `positive`.

    Group g is the columns starts[g] to starts[g + 1]. With `smooth`, h_delta(b_j) replaces |b_j|.
    `ridges` and `l1s` are None if there is no such term, and are 0 only where the weight is.
    The first term takes only the share `l1_ratio` of lambda. The rest adds to each weighted group's ridge.
    """

    starts: Indices
    weights: Floats
    ridges: Floats | None = None
    l1s: Floats | None = None
    positive: bool = False
    smooth: str | None = None
    delta: float | None = None
    l1_ratio: float = 1.0

    @cached_property
    def terms(self) -> Any:
        """The compiled form, which holds the formulas."""
        return compiled.Terms(
            self.starts,
            self.weights,
            self.ridges,
            self.l1s,
            self.positive,
            self.smooth,
            self.delta or 0.0,
            self.l1_ratio,
        )

    @cached_property
    def singles(self) -> bool:
        return bool(self.starts[-1] == len(self.weights))

    @property
    def has_corners(self) -> bool:
        """Whether it holds coefficients at exactly zero, as a smooth one does not."""
        return self.smooth is None

    @property
    def is_curved_everywhere(self) -> bool:
        """Whether each weighted group's term is strictly convex, even with no ridge."""
        return self.smooth == "pseudo-huber"

    @property
    def is_lasso_like(self) -> bool:
        """Whether it is quadratic wherever the signs are fixed, so that an active set solves it exactly."""
        return self.singles and self.has_corners

    @cached_property
    def everything(self) -> Indices:
        return np.arange(len(self.weights))

    @cached_property
    def unweighted(self) -> Indices:
        return (self.weights == 0).nonzero()[0]

    def free(self, lam: float) -> Indices:
        """The groups that nothing penalizes. The dual point must be orthogonal to their columns."""
        groups = self.unweighted if lam else self.everything
        for strengths in (self.ridges, self.l1s):
            if strengths is not None:
                groups = groups[strengths[groups] == 0]
        return groups

    def limits(self, lam: float) -> Floats:
        """Each group's threshold and l1 together."""
        thresholds = lam * self.l1_ratio * self.weights
        return thresholds if self.l1s is None else thresholds + self.l1s

    @property
    def has_zeros(self) -> bool:
        """Whether it can leave groups out."""
        return self.has_corners and self.l1_ratio > 0

    @property
    def has_ridge(self) -> bool:
        return self.ridges is not None or self.l1_ratio < 1

    def ridges_at(self, lambdas: Floats | float) -> Floats:
        """Each group's whole ridge, along a last axis."""
        moving: Floats = np.multiply.outer(lambdas * (1 - self.l1_ratio), self.weights > 0)
        return moving if self.ridges is None else moving + self.ridges

    def columns(self, groups: Indices) -> Indices:
        return groups if self.singles else ranges(self.starts, groups)

    def sizes(self, groups: Indices) -> Indices:
        return self.starts[groups + 1] - self.starts[groups]

    def restricted(self, groups: Indices) -> Penalty:
        starts = np.arange(len(groups) + 1) if self.singles else offsets(self.sizes(groups))
        ridges = None if self.ridges is None else self.ridges[groups]
        l1s = None if self.l1s is None else self.l1s[groups]
        return Penalty(
            starts, self.weights[groups], ridges, l1s, self.positive, self.smooth, self.delta, self.l1_ratio
        )

    def by_column(self, values: Any) -> Any:
        """Each group's value, for each of its columns."""
        return values if self.singles else np.repeat(values, np.diff(self.starts))

    def group_sums(self, values: Floats) -> Floats:
        return values if self.singles else np.add.reduceat(values, self.starts[:-1], axis=-1)

    def group_norms(self, values: Floats) -> Floats:
        """Each group's Euclidean norm, along the last axis."""
        if self.singles:
            return np.abs(values)
        table = np.ascontiguousarray(values, np.float64).reshape(-1, values.shape[-1])
        norms: Floats = compiled.group_norms(self.starts, table)
        return norms.reshape(*values.shape[:-1], len(self.weights))
