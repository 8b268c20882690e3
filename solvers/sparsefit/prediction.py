"""A fitted linear model, apart from how it was fitted."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, from_pairs, offsets, to_pairs
from sparsefit.design.bad_entries import refuse_entries
from sparsefit.design.memory import budget
from sparsefit.design.operator import Operator
from sparsefit.design.storage import open_design
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.records import record
from sparsefit.solutions import SparseRows
from sparsefit.threads import limit_threads

# Past this, relative risks that are taken against a row of zeros come close to overflow or underflow.
FAR_FROM_ZERO = 200.0


@record
class LinearModel:
    """One row of coefficients, in the input's units, for each point of a path or each response.

    With several outputs, a row holds one output after another, and `intercepts` is points x outputs.
    A loss that ignores a constant has `centres`: the fitted value that each point's risks are relative to.

    A complex output is held as two, its real and its imaginary part. `complex_shape` is then the shape of one
    point's intercept as callers see it.
    """

    rows: SparseRows
    intercepts: Floats
    loss: str = "squared"
    centres: Floats | None = None
    complex_shape: tuple[int, ...] | None = None

    @property
    def is_complex(self) -> bool:
        return self.complex_shape is not None

    @property
    def shown_outputs(self) -> int | None:
        """The outputs as callers count them."""
        return self.outputs if self.complex_shape is None else next(iter(self.complex_shape), None)

    def shown(self, values: Floats) -> Any:
        """A value for each point and output, in the shape and type in which callers have the intercepts."""
        if self.complex_shape is None:
            return values.reshape(self.intercepts.shape)
        return from_pairs(values.ravel()).reshape(-1, *self.complex_shape)

    @property
    def shown_intercepts(self) -> Any:
        return self.shown(self.intercepts) if self.is_complex else self.intercepts

    @property
    def shown_rows(self) -> SparseRows:
        """With one value, which may be complex, for each point, output and feature."""
        return self.rows.as_complex(self.width) if self.is_complex else self.rows

    @property
    def outputs(self) -> int | None:
        """None for a fit with one."""
        return None if self.intercepts.ndim == 1 else self.intercepts.shape[1]

    @property
    def width(self) -> int:
        """The number of features."""
        return self.rows.width // (self.outputs or 1)

    def by_output(self) -> SparseRows:
        """A row of the features' coefficients for each point and output."""
        return self.rows.split(self.outputs or 1)

    def by_shown_output(self) -> SparseRows:
        """The same as callers have them."""
        return self.shown_rows.split(self.shown_outputs or 1)

    def by_feature(self) -> SparseRows:
        """A number for each point and feature: its coefficient, or the length of its several."""
        if self.outputs is None:
            return self.rows
        places = self.rows.owners() * self.width + self.rows.columns % self.width
        distinct, entries = np.unique(places, return_inverse=True)
        lengths = np.zeros(len(distinct))
        np.hypot.at(lengths, entries, self.rows.values)
        points, features = np.divmod(distinct, self.width)
        starts = offsets(np.bincount(points, minlength=len(self.rows)))
        return SparseRows(starts, features, lengths, self.width)

    def take(self, row: int) -> LinearModel:
        rows = np.array([row])
        centres = None if self.centres is None else self.centres[rows]
        return replace(self, rows=self.rows.take(rows), intercepts=self.intercepts[rows], centres=centres)

    def centred(self, means: Floats, mean_offset: float) -> LinearModel:
        """Each centre is 0, unless the fitted value at these means of the features is far from it."""
        rows = self.rows
        fitted = mean_offset + np.bincount(rows.owners(), rows.values * means[rows.columns], len(rows))
        return replace(self, centres=np.where(np.abs(fitted) > FAR_FROM_ZERO, fitted, 0.0))

    def on(self, features: Indices) -> LinearModel:
        """The same model for a matrix of only these features, which rise and include all that it uses."""
        outputs, columns = np.divmod(self.rows.columns, self.width)
        columns = outputs * len(features) + np.searchsorted(features, columns)
        narrow = SparseRows(self.rows.starts, columns, self.rows.values, (self.outputs or 1) * len(features))
        return replace(self, rows=narrow)

    def linear_parts(self, design: Operator) -> Any:
        """Yield intercept + A b for a few rows of coefficients at a time, each output after output."""
        count, (height, width) = self.intercepts[0].size, design.shape
        step = budget().table_lines(count * max(height, min(width, len(self.rows.values))))
        for first in range(0, len(self.rows), step):
            part = np.arange(first, min(first + step, len(self.rows)))
            index, table = self.rows.take(part).split(count).packed()
            if design.is_complex:
                fitted = to_pairs(design.multiply(index, from_pairs(table)))
            else:
                fitted = design.multiply(index, table)
            yield (fitted + self.intercepts[part].reshape(-1, 1)).reshape(len(part), -1)

    def mean(self, fitted: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return LOSSES[self.loss].mean(fitted if self.centres is None else fitted - self.centres)

    def fitted(self, matrix: Any, offset: Floats | None = None, allows_gaps: bool = False) -> Floats:
        """intercept + A b + offset, before the link: rows x points, and then x outputs if it has several.

        NaN or an infinity in the matrix is refused, unless it `allows_gaps`.
        """
        if self.rows.width:
            fitted = self._products(matrix, allows_gaps)
        else:
            fitted = self.shown_intercepts[None].repeat(matrix.shape[0], axis=0)
        return fitted if offset is None else fitted + by_row(offset, fitted)

    def _products(self, matrix: Any, allows_gaps: bool) -> Floats:
        with limit_threads(None), open_design(matrix) as design, np.errstate(all="ignore"):
            if design.shape[1] != self.width:
                raise InputError(
                    f"the matrix has {design.shape[1]} columns, and the model needs {self.width}.",
                    about_data=True,
                )
            if design.is_complex and not self.is_complex:
                raise InputError(
                    "the matrix is complex, and the model was fitted to real data.", about_data=True
                )
            table = np.concatenate(list(self.linear_parts(design))).reshape(-1, design.shape[0])
            table = from_pairs(table) if self.is_complex else table
            fitted: Floats = np.moveaxis(table.reshape(*self.shown_intercepts.shape, -1), -1, 0)
            if not (allows_gaps or np.isfinite(fitted).all()):
                refuse_entries(design)
            return fitted


def by_row(vector: Any, table: Floats) -> Any:
    """A value for each row, shaped to broadcast against the table."""
    return vector.reshape(-1, *[1] * (table.ndim - 1))


def find_point(levels: Floats, wanted: float, name: str) -> int:
    """The point of a path at this lambda or step, allowing for digits cut when it was printed."""
    nearest = int(np.argmin(np.abs(levels - wanted)))
    if not abs(levels[nearest] - wanted) <= 1e-5 * abs(levels[nearest]):
        raise InputError(
            f"the path has no point at {name} {wanted:g}, and points are never interpolated. "
            f"The nearest is {levels[nearest].item()!r}."
        )
    return nearest
