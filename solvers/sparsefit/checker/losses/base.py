"""What the checker asks of a loss. A loss sees the design only through `Columns` and through fits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.curvature import Curvature
from sparsefit.checker.residuals import Residuals
from sparsefit.checker.statement import Statement
from sparsefit.records import record

if TYPE_CHECKING:
    from sparsefit.checker.columns import Columns

# A b for one point, as an exact head and a small tail.
AccurateFit = tuple[Floats, Floats]
# over_fits(function, merge, *vectors) merges function(fits, *slices) over strips of the scored rows.
OverFits = Callable[..., Any]


def over_outputs(combine: np.ufunc, figures: Floats) -> Floats:
    """One figure for each point, from one for each point and any output."""
    combined: Floats = combine.reduce(figures.reshape(len(figures), -1), axis=1)
    return combined


@record
class Bowl:
    """Row weights, or a Hessian, that the loss curves by at least, while no row's fit moves by `reach`."""

    curvature: Floats | Curvature
    reach: float


class Loss(ABC):
    """A convex function of b0 + A b + offset, whose infimum is 0. A `fit` argument lacks the offset."""

    # If so, one projection finds the best intercept and unpenalized coefficients, for many points at once.
    is_quadratic = False
    # If so, the response is 0, 1, ...: folds are dealt label by label, and no fit is exact.
    has_labels = False
    has_log_link = False
    # If so, every optimum has the same fit.
    is_strictly_convex = True
    # If so, a constant in the fit changes nothing, and the columns are centred without an intercept.
    ignores_constants = False
    # If so, a change that all of a row's outputs share changes nothing.
    sees_only_contrasts = False
    # On the second derivative. Without one, the gap does not say how near the optimal dual point is.
    curvature_bound: float | None = None
    # The memory that checking it takes for each row.
    row_bytes: int

    def __init__(self, statement: Statement) -> None:
        self.options = statement.options
        self.by_output = statement.by_output
        self.weights = statement.row_weights
        self.offset = (
            np.broadcast_to(0.0, len(self.weights)) if statement.offset is None else statement.offset
        )

    @abstractmethod
    def residuals(
        self,
        given: Columns,
        columns: Columns,
        responses: Floats,
        coefficients: Floats,
        intercepts: Floats | None,
        fit: AccurateFit | None,
    ) -> Residuals:
        """`given` are the columns that the coefficients are on, and `columns` those to correlate with.

        Without `intercepts`, the best are assumed.
        """

    @abstractmethod
    def null_energy(self, response: Floats, centre: bool) -> float:
        """The loss that a fit would have, in order of magnitude, if it were right to no digit."""

    @property
    def can_fit_exactly(self) -> bool:
        return not self.has_labels

    def sample_size(self, response: Floats) -> float:
        """The observations, as an information criterion counts them."""
        return float(self.weights.sum() * len(np.atleast_2d(response)))

    def scored_rows(self, held_out: Floats) -> Floats:
        """The weights of the rows whose fits enter a fold's deviance."""
        return held_out

    def row_kinds(self, response: Floats) -> Floats:
        """A number for each row. Every fold gets its share of the rows with each."""
        return response if self.has_labels else np.zeros(len(self.weights))

    def escapes(self, response: Floats) -> Floats:
        """For each row, the sign of an infinite change of fit that lowers its loss, or 0 if none does."""
        return np.zeros(response.shape)

    def falls_along(self, response: Floats, changes: Floats, ties: Floats) -> bool:
        """Whether the loss falls for ever as the fit moves by multiples of `changes`, give or take `ties`."""
        used = self.weights > 0
        falls = self.escapes(response) * changes > ties
        return bool((falls | (np.abs(changes) <= ties))[used].all() and falls[used].any())

    @abstractmethod
    def deviances(self, response: Floats, over_fits: OverFits, held_out: Floats) -> Floats:
        """Each fit's mean deviance on the rows with the weights `held_out`."""

    @abstractmethod
    def deviance_change(self, response: Floats, fit: Floats, held_out: Floats, distance: float) -> float:
        """The most that it changes if the scored rows move by this weighted length."""

    @abstractmethod
    def bowl(self, response: Floats, fit: Floats) -> Bowl:
        """How the loss curves around this fit."""

    @abstractmethod
    def response_magnitudes(self, response: Floats) -> Floats:
        """For each row, the size in the fit's units of what the response and the offset bring to its sum."""
