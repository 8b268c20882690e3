"""The problem that a certificate says was solved."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.operator import Operator
from sparsefit.records import record


@record
class Statement:
    """`options` is the certificate's `problem.options`. `response` is n x q; labels are 0, 1, ...

    Its columns are responses that are fitted apart, or those of a joint fit, or Cox's time and event.
    `offset` is added to every fit. An exposure is given as its logarithm.
    """

    design: Operator
    response: Any
    row_weights: Floats
    options: dict[str, Any]
    offset: Floats | None = None
    strata: Indices | None = None  # each row's, from 0
    outputs: int | None = None  # None for one

    @cached_property
    def group_of(self) -> Indices:
        """Each column's group, from 0."""
        groups = self.options["groups"]
        return np.arange(self.design.shape[1]) if groups is None else np.array(groups, np.int64) - 1

    @cached_property
    def group_weights(self) -> Floats:
        weights = self.options["weights"]
        return np.ones(self.group_of.max() + 1) if weights is None else np.array(list(map(float, weights)))

    @cached_property
    def ridges(self) -> Floats:
        """Each group's. A weight of 0 frees a group from it, but in results of format 1."""
        has_ridge = (self.group_weights > 0) | self.options["ridge_on_unweighted"]
        return np.where(has_ridge, float(self.options["ridge"]), 0.0)

    @cached_property
    def l1s(self) -> Floats:
        """Each group's. Only those of the `unpenalized` columns are free of it."""
        l1s = np.full(len(self.group_weights), float(self.options["l1"]))
        l1s[self.group_of[np.array(self.options["unpenalized"] or [], np.int64) - 1]] = 0.0
        return l1s

    @cached_property
    def members(self) -> list[Indices]:
        order, starts = self._runs
        return np.split(order, starts[1:])

    @cached_property
    def _runs(self) -> tuple[Indices, Indices]:
        order = np.argsort(self.group_of, kind="stable")
        return order, np.searchsorted(self.group_of[order], np.arange(len(self.group_weights)))

    def by_group(self, combine: np.ufunc, values: Floats) -> Floats:
        """Reduce the last axis group by group; `np.hypot` on magnitudes gives Euclidean norms."""
        if self.options["groups"] is None:
            return values
        order, starts = self._runs
        return combine.reduceat(values[..., order], starts, axis=-1)

    def free_columns(self, lam: float) -> Indices:
        """The columns that nothing penalizes."""
        weights = self.group_weights
        is_free = np.isfinite(weights) & ((weights == 0) | (lam == 0)) & (self.ridges == 0) & (self.l1s == 0)
        return np.flatnonzero(is_free[self.group_of])
