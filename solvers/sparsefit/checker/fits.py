"""Fits that are put before the checker beside a result's own: those of a fold, a stage or a kept path."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.records import record


@record
class Fits:
    """Anyone's fits, one to a row, on the `columns` that any of them uses. Nothing about them is trusted.

    With several outputs, `intercepts` has a column for each.
    """

    columns: Indices
    values: Floats
    intercepts: Floats
    width: int

    def take(self, points: Any) -> Fits:
        return replace(self, values=self.values[points], intercepts=self.intercepts[points])

    def dense(self) -> Floats:
        table = np.zeros((len(self.values), self.width))
        table[:, self.columns] = self.values
        return table

    def by_feature(self) -> tuple[Indices, Floats]:
        """The features in use, and for each intercept its coefficients on them."""
        count = self.intercepts[0].size
        outputs, own = np.divmod(self.columns, self.width // count)
        features, places = np.unique(own, return_inverse=True)
        table = np.zeros((len(self.values), count, len(features)))
        table[:, outputs, places] = self.values
        return features, table.reshape(*self.intercepts.shape, len(features))

    def nonzeros(self, is_complex: bool) -> Indices:
        """For each fit. A complex coefficient counts once."""
        is_used = self.by_feature()[1] != 0
        is_used = is_used[:, ::2] | is_used[:, 1::2] if is_complex else is_used
        counts: Indices = np.count_nonzero(is_used.reshape(len(is_used), -1), axis=1)
        return counts
