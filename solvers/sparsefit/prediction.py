"""A fitted linear model, apart from how it was fitted."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.memory import budget
from sparsefit.design.operator import Operator
from sparsefit.design.storage import open_design, refuse_entries
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.records import record
from sparsefit.solutions import SparseRows
from sparsefit.threads import limit_threads


@record
class LinearModel:
    """One row of coefficients, in the input's units, for each point of a path or each response.

    With several outputs, a row holds one output after another, and `intercepts` is points x outputs.
    """

    rows: SparseRows
    intercepts: Floats
    loss: str = "squared"

    def take(self, row: int) -> LinearModel:
        return LinearModel(self.rows.take(np.array([row])), self.intercepts[row : row + 1], self.loss)

    def on(self, features: Indices) -> LinearModel:
        """The same model for a matrix of only these features, which rise and include all that it uses."""
        rows = self.rows
        narrow = SparseRows(rows.starts, np.searchsorted(features, rows.columns), rows.values, len(features))
        return LinearModel(narrow, self.intercepts, self.loss)

    def linear_parts(self, design: Operator) -> Any:
        """Yield intercept + A b for a few rows of coefficients at a time, each output after output."""
        count, (height, width) = self.intercepts[0].size, design.shape
        step = budget().table_lines(count * max(height, min(width, len(self.rows.values))))
        for first in range(0, len(self.rows), step):
            part = np.arange(first, min(first + step, len(self.rows)))
            fitted = design.multiply(*self.rows.take(part).split(count).packed())
            yield (fitted + self.intercepts[part].reshape(-1, 1)).reshape(len(part), -1)

    def mean(self, fitted: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return LOSSES[self.loss].mean(fitted)

    def fitted(self, matrix: Any, offset: Floats | None = None, allows_gaps: bool = False) -> Floats:
        """intercept + A b + offset, before the link, with one column for each row of coefficients.

        NaN or an infinity in the matrix is refused, unless it `allows_gaps`.
        """
        if self.rows.width:
            fitted = self._products(matrix, allows_gaps)
        else:
            fitted = np.tile(self.intercepts, (matrix.shape[0], 1))
        return fitted if offset is None else fitted + offset[:, None]

    def _products(self, matrix: Any, allows_gaps: bool) -> Floats:
        with limit_threads(None), open_design(matrix) as design, np.errstate(all="ignore"):
            if design.shape[1] != self.rows.width:
                raise InputError(
                    f"the matrix has {design.shape[1]} columns, and the model needs {self.rows.width}.",
                    about_data=True,
                )
            fitted: Floats = np.concatenate(list(self.linear_parts(design))).T
            if not (allows_gaps or np.isfinite(fitted).all()):
                refuse_entries(design)
            return fitted


def find_point(levels: Floats, wanted: float, name: str) -> int:
    """The point of a path at this lambda or step, allowing for digits cut when it was printed."""
    nearest = int(np.argmin(np.abs(levels - wanted)))
    if not abs(levels[nearest] - wanted) <= 1e-5 * abs(levels[nearest]):
        raise InputError(
            f"the path has no point at {name} {wanted:g}, and points are never interpolated. "
            f"The nearest is {levels[nearest].item()!r}."
        )
    return nearest
