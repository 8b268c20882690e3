"""What every loss offers.

A loss is a weighted sum, shifted so that a perfect fit scores 0: half the deviance. Its
argument `fitted` is b0 + A b, with one row for each point. The loss adds its own offset.
With several outputs, that row holds one output after another.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.errors import InputError
from sparsefit.losses.curvature import Curvature
from sparsefit.losses.escapes import Escapes
from sparsefit.records import cached_property, record


@record
class Targets:
    """What a loss is fitted to. `responses` has a row for each, or for each of the loss's `response_names`.

    Only a quadratic loss takes several responses: apart, or as that many `outputs` of one fit.
    """

    responses: Floats
    weights: Floats | None = None
    offset: Floats | None = None
    has_intercept: bool = False
    first: int | None = None  # the number of the first response, from 0, if the data has many
    outputs: int | None = None  # None for one, whose intercept is then a number and not a vector
    names: Sequence[str] = ()  # of the rows of `responses`, for messages
    labels: Sequence[Any] = ()  # what 0, 1, ... in the response stand for
    strata: Indices | None = None
    ties: str = "efron"
    is_complex: bool = False  # whether the rows of `responses` are real and imaginary parts in turn

    @cached_property
    def row_weights(self) -> Floats:
        return np.ones(self.responses.shape[1]) if self.weights is None else self.weights

    @cached_property
    def total_weight(self) -> float:
        return float(self.row_weights.sum())

    def name_of(self, which: int = 0) -> str:
        """For a message, that row of `responses`."""
        if self.names:
            return f"the {self.names[which]}"
        place = which // 2 if self.is_complex else which
        return "the response" if self.first is None else f"response {self.first + place + 1}"

    def refuse(self, is_bad: Mask, remedy: str) -> None:
        """Raise for the first value that is marked, if there is one."""
        if not is_bad.any():
            return
        which, row = np.unravel_index(np.argmax(is_bad), is_bad.shape)
        value = self.responses[which, row]
        shown = "NaN" if np.isnan(value) else "an infinity" if np.isinf(value) else f"{value:g}"
        raise InputError(
            f"{self.name_of(int(which))} has {shown} in row {row + 1}. {remedy}", about_data=True
        )

    def require_finite(self) -> None:
        self.refuse(~np.isfinite(self.responses), "Fill it or drop the row.")


class Loss(ABC):
    name: ClassVar[str]
    # The option that holds the loss's one parameter, if it has one.
    parameter_name: ClassVar[str | None] = None
    # Other options that only this loss takes, and those that it refuses, with the reason.
    own_options: ClassVar[tuple[str, ...]] = ()
    refused_options: ClassVar[dict[str, str]] = {}
    # Whether the response is labels, which the loss sees as 0, 1, ...: two, unless each has an output.
    has_labels: ClassVar[bool] = False
    has_output_for_each_label: ClassVar[bool] = False
    # The columns of the response, if it has several that are not quantities to be fitted.
    response_names: ClassVar[tuple[str, ...]] = ()
    # False if adding a constant to the fit changes nothing. There is then no intercept, and centring is free.
    has_constant: ClassVar[bool] = True
    is_sum_over_rows: ClassVar[bool] = True
    has_log_link: ClassVar[bool] = False
    # Whether one Gram matrix is the Hessian everywhere. Any other loss is a `CurvedLoss`.
    is_quadratic: ClassVar[bool] = False
    # Whether every optimum has the same fitted values.
    is_strictly_convex: ClassVar[bool] = True
    # A bound on the second derivative. Without one, no zero can be proved and no fixed step is safe.
    smoothness: ClassVar[float | None] = None
    # The loss's term of the gap at the residual over rho is about this times (1 - 1/rho)^2 times the loss.
    scale_stiffness = 1.0
    # What unpenalized columns separate, if they leave the loss without a minimum.
    separated: ClassVar[str] = "rows whose response is always 0"
    # What the exponential of a coefficient is, if it is anything.
    ratio_name: ClassVar[str | None] = None
    score_name: ClassVar[str] = "mean deviance"
    # Why no information criterion can be formed from it, if none can.
    why_no_likelihood: ClassVar[str | None] = None

    def __init__(self, targets: Targets, parameter: float | None = None) -> None:
        self.targets, self.parameter = targets, parameter

    @classmethod
    def check_parameter(cls, parameter: float) -> None:
        """Raise unless the parameter, a positive number, is in range."""
        return

    @classmethod
    def check_response(cls, targets: Targets, parameter: float | None = None) -> None:
        """Raise for a value that the loss cannot take."""
        cls(targets, parameter)

    @classmethod
    @abstractmethod
    def formula(cls, fit: str, weight: str) -> str:
        """The loss for a person to read, given the text of the fit, and that of a row's weight or none."""

    @staticmethod
    def mean(linear: Floats) -> Floats:
        """The prediction, from the fitted value with its offset."""
        return linear

    @staticmethod
    def deviances(response: Floats, linear: Floats, parameter: float | None) -> Floats:
        """Twice each row's loss, at fitted values with their offset. Only a sum over the rows has these."""
        raise NotImplementedError

    @classmethod
    def held_out_deviance(
        cls, whole: Targets, held_out: Floats, parameter: Any
    ) -> Callable[[Floats], Floats]:
        """From fitted values on all the rows, to each point's mean deviance under the weights `held_out`."""
        rows = np.flatnonzero(held_out)
        response, shares = whole.responses[:, rows], held_out[rows] / held_out.sum()

        def score(fitted: Floats) -> Floats:
            linear = fitted.reshape(len(fitted), -1, len(held_out))[:, :, rows]
            if whole.offset is not None:
                linear += whole.offset[rows]
            return (cls.deviances(response, linear, parameter) @ shares).reshape(len(fitted), -1).sum(axis=1)

        return score

    @abstractmethod
    def values(self, fitted: Floats) -> Floats: ...

    @abstractmethod
    def residuals(self, fitted: Floats) -> Floats:
        """The negative gradient. May overwrite `fitted`."""

    @abstractmethod
    def best_constant(self) -> Any:
        """The intercept of the model that has nothing else; with several outputs, a vector of them."""

    @staticmethod
    def written_intercepts(intercepts: Floats) -> Floats:
        """The ones to report, of those that give the same loss."""
        return intercepts

    @property
    @abstractmethod
    def residual_size(self) -> float:
        """The length of the numbers whose difference the residual is, which sets its rounding."""

    @property
    def sample_size(self) -> float:
        """The observations, as an information criterion counts them."""
        return self.targets.total_weight * len(self.targets.responses)

    @property
    def escapes(self) -> Escapes | None:
        """The changes of fit along which the loss falls for ever. None if there can be none."""
        return None

    @classmethod
    def classes(cls, response: Floats) -> Indices | None:
        """A number for each row of the response, if folds should each get their share of every number."""
        return response[:, 0].astype(np.int64) if cls.has_labels else None

    @classmethod
    def needed_classes(cls, targets: Targets) -> dict[int, str]:
        """Those without which there is no fit, each with its name for a message."""
        labels = targets.labels if targets.has_intercept else ()
        return {number: f"the label {label!r}" for number, label in enumerate(labels)}


class LossState(Protocol):
    """A curved loss at some fitted values. Tables have a row for each point, and carry the rows' weights."""

    @property
    def values(self) -> Floats: ...

    @property
    def residuals(self) -> Floats:
        """The negative gradient."""

    @property
    def imbalances(self) -> Floats:
        """The negative gradient in the intercepts."""

    def intercept_steps(self, change: Floats | None) -> Floats:
        """Their Newton steps, if the rest of the fit moves by `change`. Infinite without curvature."""

    def curvature(self, point: int) -> Curvature:
        """The Hessian H, under which a dual point is projected."""

    def bent(self, change: Floats) -> Floats:
        """H times each point's change of fit."""

    def moved_residuals(self, change: Floats) -> Floats:
        """The residuals less that."""

    def rows(self, first: int, end: int) -> LossState: ...

    def energies(self) -> Floats:
        """sum w*r^2, for the unweighted residual r."""

    def newton_curvature(self, damping: float) -> Curvature:
        """The Hessian at the first point, made safer by a `damping` from 0 to 1."""

    def slack(self, change: Floats, rho: Floats) -> Floats:
        """A bound on the loss's term of the gap, at the dual point (residuals - H change)/rho."""

    def least_scales(self, change: Floats) -> Floats:
        """The least rho at which that dual point is in the loss's domain, if scaling can bring it there."""

    def sensitivities(self) -> tuple[Floats, Floats, Floats]:
        """For rounding: the fit's length with its offset, and the curvature's mean and root mean square."""


class CurvedLoss(Loss):
    """A loss of one response that Newton's method minimizes."""

    # The curvature, for each unit of weight, under which a step cannot be told from its rounding.
    least_curvature = 0.0

    def fit_energies(self, lengths: Floats) -> Floats:
        """The squared length that is ordinary for fits of these lengths. On a link's scale, add 1 a row."""
        return lengths**2 + self.targets.total_weight

    @property
    @abstractmethod
    def null_energy(self) -> float:
        """The size of the response in the loss's units, beside which a fit can be exact; 0 if none can."""

    @cached_property
    def even_curvature(self) -> Curvature | None:
        """The Hessian where no term is favoured, which is flat only where the loss always is.

        None stands for the rows' own weights.
        """
        fitted = np.zeros((1, (self.targets.outputs or 1) * len(self.targets.row_weights)))
        return self.at(fitted if self.targets.offset is None else fitted - self.targets.offset).curvature(0)

    @abstractmethod
    def at(self, fitted: Floats) -> LossState: ...

    def at_sum(self, intercept: Any, fit: Floats, fit_error: Floats) -> LossState:
        """The state at the sum of these, for a loss that can use more digits than that sum has."""
        return self.at((fit + intercept) + fit_error)

    @abstractmethod
    def residuals(self, fitted: Floats, rows: slice = slice(None)) -> Floats:
        """The state's `residuals` on a run of rows, if it is a sum over them.

        May overwrite `fitted`, and keeps its precision.
        """
