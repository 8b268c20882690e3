"""Losses that are a weighted sum over rows. Each gives only its formulas, as `Rows`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.accurate import centred
from sparsefit.checker.losses.base import Bowl, Loss, OverFits, over_outputs


class Rows(ABC):
    """Each row's loss at one fit, before weights. The arrays are lazy, as most callers need one or two."""

    def __init__(self, options: dict[str, Any], response: Floats, terms: tuple[Any, ...]) -> None:
        """The fit is the sum of `terms`, which may cancel."""
        self.options = options
        self.response = response
        self.terms = terms

    @property
    @abstractmethod
    def values(self) -> Floats: ...

    @property
    @abstractmethod
    def residuals(self) -> Floats:
        """r, the negative derivative."""

    @property
    @abstractmethod
    def magnitudes(self) -> Floats:
        """The arithmetic here errs no more than if the fit were off by a few roundings of these."""

    @abstractmethod
    def curvatures_within(self, distances: Floats | float) -> Floats:
        """A bound on the change of r, over the change of fit, up to these distances."""

    @abstractmethod
    def bowl(self) -> Bowl:
        """Before weights."""


Formulas = TypeVar("Formulas", bound=Rows)


class RowLoss(Loss, Generic[Formulas]):
    formulas: type[Formulas]

    def at(self, response: Floats, *terms: Any) -> Formulas:
        """The `terms` include the offset."""
        return self.formulas(self.options, response, terms)

    def null_energy(self, response: Floats, centre: bool) -> float:
        """The squared loss's, which suits a fit in the response's own units."""
        deviations = centred(self.weights, response, -self.offset) if centre else response - self.offset
        return float(np.sum(np.square(deviations) @ self.weights))

    def deviances(self, response: Floats, over_fits: OverFits, held_out: Floats) -> Floats:
        formulas = partial(self.formulas, self.options)  # A cluster is sent this, and not the loss's vectors.

        def in_strip(fits: Floats, response: Floats, offset: Floats, shares: Floats) -> Floats:
            return 2 * formulas(response, (fits, offset)).values @ shares

        deviances: Floats = over_fits(in_strip, np.add, response, self.offset, held_out / held_out.sum())
        return over_outputs(np.add, deviances)

    def deviance_change(self, response: Floats, fit: Floats, held_out: Floats, distance: float) -> float:
        """A change d of the fit changes a row's loss by at most |r|*|d| + k*d^2/2, if it curves by k."""
        used = held_out > 0
        weights = held_out[used]
        rows = self.at(response[..., used], fit[..., used], self.offset[used])
        slope = np.hypot.reduce(np.sqrt(weights) * rows.residuals, axis=None, initial=0.0)
        curvature = rows.curvatures_within(distance / np.sqrt(weights)).max()
        return float(distance * (2 * slope + curvature * distance) / weights.sum())

    def bowl(self, response: Floats, fit: Floats) -> Bowl:
        bowl = self.at(response, fit, self.offset).bowl()
        assert isinstance(bowl.curvature, np.ndarray)
        return Bowl(np.where(self.weights > 0, self.weights * bowl.curvature, 0.0), bowl.reach)

    def response_magnitudes(self, response: Floats) -> Floats:
        return self.at(response, np.zeros(response.shape)).magnitudes + np.abs(self.offset)
