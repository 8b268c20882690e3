"""Coefficients together with what one pass over the data says about them, whatever lambda is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.packed import Packed
from sparsefit.design.span import Span
from sparsefit.losses.curvature import Curvature
from sparsefit.model.problem import Problem
from sparsefit.records import record


@record
class Projection:
    """The dual point is r - H Z[:, index] d, for the loss's curvature H and the Newton `steps` d."""

    index: Indices
    steps: Floats
    correlations: Floats  # of the dual point
    change: Floats  # what the loss needs to know of Z d
    span: Span | None = None  # of the columns that were held
    # The groups whose correlations are clear of rounding, if long ones were anchored.
    anchored: Mask | None = None
    is_doubtful: bool = False  # whether the checker may prove less from the columns that are held


@record
class Errors:
    """The typical lengths of the rounding errors in each row's fit, and in its residual."""

    fit: Floats
    residual: Floats
    # An error e in the fit costs about stiffness*e^2 of the objective.
    stiffness: Floats | float
    # The squared length of a fit of ordinary size, and the energy beside which a fit can be exact.
    fit_energy: Floats | float
    null_energy: Floats | float


@record
class Written:
    """An iterate as its coefficients are written out, from a fit in twice the precision."""

    iterates: Iterates
    intercept: Floats
    stray: float  # the energy that a quadratic loss gains because no float64 is the best intercept
    fit: Floats  # A b, centred if there is an intercept
    residual: Floats  # the negative gradient
    remainder: Floats | None = None  # the solver's coefficients less the written ones, if that can be told


@record
class Iterates(ABC):
    """One row per point. `values` are the coefficients of `groups`, on the columns `index` of Z.

    A quadratic loss needs only sums over the rows, and any other keeps its fitted values.
    """

    groups: Indices
    index: Indices
    norms: Floats
    values: Floats
    intercepts: Floats  # on the centred columns
    losses: Floats
    gradients: Floats  # Z'r, with r made orthogonal to the intercept
    summary_scales: Floats | None  # set if the summary stood in for the pass

    def rows(self, first: int, end: int) -> Self:
        if first == 0 and end == len(self.values):
            return self
        part = slice(first, end)
        return replace(
            self,
            values=self.values[part],
            intercepts=self.intercepts[part],
            losses=self.losses[part],
            gradients=self.gradients[part],
            **self._own_rows(first, end),
        )

    def spread_out(self) -> Floats:
        """The first point's coefficients on every column of Z."""
        values = np.zeros(self.gradients.shape[1])
        values[self.index] = self.values[0]
        return values

    def refine(self, problem: Problem, lambdas: Floats | None = None) -> None:  # noqa: B027
        """If some `gradients` are rough, make exact those that bear on the gaps at `lambdas`, or else all."""

    def gradient_on(self, groups: Indices, columns: Packed | None, problem: Problem) -> Floats:
        """The first point's, exactly. `columns` are those of the groups, if at hand."""
        return self.gradients[0, problem.penalty.columns(groups)]

    @abstractmethod
    def _own_rows(self, first: int, end: int) -> dict[str, Any]:
        """The other fields that have a row for each point."""

    @property
    @abstractmethod
    def energies(self) -> Floats:
        """sum w*r^2."""

    @property
    @abstractmethod
    def curvatures(self) -> Sequence[Curvature | None]:
        """The Hessian of each point's Newton steps; a single None if it is the rows' own weights."""

    @abstractmethod
    def reaches_every_row(self, problem: Problem) -> bool:
        """Whether no entry of the first residual was zero, as far as is known."""

    @abstractmethod
    def after_steps(self, problem: Problem, index: Indices, steps: Floats) -> Projection: ...

    @abstractmethod
    def intercept_steps(self, problem: Problem, index: Indices, steps: Floats) -> Floats:
        """What the intercepts must move by, along with such steps."""

    @abstractmethod
    def slack(self, projection: Projection | None, rho: Floats) -> Floats:
        """The loss's term of the gap, at the projected residual over rho."""

    @abstractmethod
    def least_scales(self, projection: Projection | None) -> Floats:
        """The least rho that the loss allows."""

    @abstractmethod
    def imbalances(self) -> Floats | float:
        """By how much each intercept misses its optimality condition."""

    @abstractmethod
    def errors(self, problem: Problem, sizes: Floats | None) -> Errors:
        """`sizes` is sqrt(sum (b_j*||z_j||)^2), or None if the fit was formed in twice the precision."""

    @abstractmethod
    def as_written(self, problem: Problem, intercept: Floats, fit: Floats, fit_error: Floats) -> Written:
        """For one point, whose written coefficients give A b = fit + fit_error."""

    @abstractmethod
    def dual_vector(self, problem: Problem, written: Written, projection: Projection) -> Floats:
        """The projected residual of a written point."""
