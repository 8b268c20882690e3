"""The moments of the input's columns, and the scales and lengths that follow from them."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, LONGEST, SHORTEST, Floats, Indices, Mask
from sparsefit.design.bad_entries import refuse_entries
from sparsefit.design.layout import Layout
from sparsefit.design.moments import Moments
from sparsefit.design.operator import Operator
from sparsefit.design.statistics import Summary
from sparsefit.records import cached_property


class ColumnMoments:
    """They are measured when first wanted: from the summary if there is one, and else by a pass."""

    def __init__(
        self, raw: Operator, weights: Floats | None, layout: Layout, summary: Summary | None
    ) -> None:
        self._raw, self._given_weights, self._layout, self._summary = raw, weights, layout, summary
        self.passes = 0

    @property
    def _weights(self) -> Floats:
        return np.ones(self._raw.shape[0]) if self._given_weights is None else self._given_weights

    @property
    def are_measured(self) -> bool:
        return "measured" in vars(self)

    @cached_property
    def measured(self) -> Moments:
        """About zero, unless the layout `centres_moments`."""
        layout, summary = self._layout, self._summary
        if summary is None:
            self.passes += 1
            sets_scales = layout.standardize or layout.orthonormalize
            measure = self._raw.moments if sets_scales else self._raw.rough_moments
            moments = measure(self._weights, layout.centres_moments)
        else:
            columns = slice(self._raw.shape[1])
            squares = np.maximum(summary.scatter.diagonal()[columns], 0.0)
            moments = Moments(summary.weight, summary.means[columns], squares, summary.sizes[columns])
        moments = self._for_scaling(moments)
        lengths = np.sqrt(moments.squares)
        usable = (lengths < LONGEST) & ((lengths > SHORTEST) | (moments.spreads == 0))
        if not (usable & (np.abs(moments.means) < LONGEST)).all():
            refuse_entries(self._raw)
        return moments

    @property
    def shown(self) -> Moments:
        """Those of the columns as callers count them."""
        return self.measured

    def exact(self) -> Moments:
        """For `lengths`, where the measured squares are only estimates."""
        return self._for_scaling(self._raw.moments(self._weights, self._layout.centre))

    def _for_scaling(self, moments: Moments) -> Moments:
        """The moments by which columns are scaled. Columns that must share a scale pool theirs."""
        return moments

    def _varying(self, moments: Moments) -> Mask:
        """Scaling a column that varies by rounding alone would turn that rounding into a feature."""
        return np.sqrt(moments.squares / moments.weight) > 16 * EPSILON * np.abs(moments.means)

    def scales(self) -> Floats | None:
        """In the layout's order, or None if all are 1. That of an excluded column is 0, and under centring
        so is that of a constant one."""
        layout = self._layout
        if not layout.centres_moments and layout.excluded is None:
            return None
        scales = np.ones(self._raw.shape[1])
        if layout.standardize:
            moments = self.measured
            np.divide(
                1.0, np.sqrt(moments.squares / moments.weight), out=scales, where=self._varying(moments)
            )
        if layout.centre:
            moments = self.measured
            scales[~self._varying(moments) if layout.orthonormalize else moments.spreads == 0] = 0.0
        scales = layout.ordered(scales)
        if layout.excluded is not None:
            scales[layout.excluded] = 0.0
        return None if (scales == 1).all() else scales

    def lengths(self, moments: Moments) -> Floats:
        """Those of the columns once any centring is done, in the layout's order."""
        means = 0.0 if self._layout.centre else moments.means * moments.weight**0.5
        return self._layout.ordered(np.hypot(np.sqrt(moments.squares), means))

    def constant_columns(self) -> Indices:
        """Data on disk is spared a pass, so uncentred it gives only its columns of zeros."""
        moments = self.measured
        if not self._layout.centres_moments and self._raw.memory_limit is None:
            moments = self._for_scaling(self._raw.moments(self._weights))
        return np.flatnonzero(~self._varying(moments))

    def indicator_weights(self) -> Floats:
        """sum(w*a^2) for each column a, which for an indicator is the weight of its rows."""
        moments = self.measured
        weights: Floats = moments.squares + moments.weight * moments.means**2
        return np.rint(weights) if self._given_weights is None else weights
