"""What the losses with a mean of exp(f) share. Their gap needs no conjugate."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.losses.newton import NewtonLoss, SelfConcordantRows
from sparsefit.records import cached_property


def remainder(scales: Floats, exponents: Floats, grown: Floats) -> Floats:
    """scale*(exp(x) - 1 - x), given scale*exp(x). Near a perfect fit, only x itself cancels."""
    is_near = (scales > 0) & (exponents < 1)
    return np.where(is_near, scales * (np.expm1(exponents) - exponents), grown - scales * (1 + exponents))


def _cubic(sizes: Floats) -> Floats:
    """At least x + (1 - x)*log(1 - x), which is the conjugate of exp(-|t|) + |t| - 1."""
    return np.where(sizes <= 1, np.square(sizes) * (1 + sizes) / 2, np.inf)


class LogLinkRows(SelfConcordantRows):
    @cached_property
    def log_response(self) -> Floats:
        """0 where the response is, as there it is only multiplied by 0."""
        return np.log(np.where(self.response > 0, self.response, 1.0))

    @property
    def magnitudes(self) -> Floats:
        return 1 + np.abs(self.fit) + np.abs(self.log_response)

    def gap_terms(self, lost: Floats | float, steps: Floats) -> Floats:
        """The lesser of a bound by the least curvature, and one by convexity between 0 and r - h*s."""
        curvatures = self.curvatures
        by_curvature = curvatures * _cubic(np.abs(lost * self.residuals / curvatures + (1 - lost) * steps))
        stepping = np.where(curvatures > 0, curvatures * _cubic(np.abs(steps)), 0.0)
        by_convexity = np.where(lost >= 0, lost * self.values + (1 - lost) * stepping, np.inf)
        return np.fmin(by_curvature, by_convexity)


class LogLinkLoss(NewtonLoss):
    has_log_link = True

    @abstractmethod
    def perfect_curvatures(self, response: Floats) -> Floats:
        """h at a perfect fit, which is also the size of the two parts of r that cancel there."""

    def null_energy(self, response: Floats, centre: bool) -> float:
        return float(self.weights @ self.perfect_curvatures(response))

    def response_size(self, response: Floats) -> float:
        return float(np.hypot.reduce(np.sqrt(self.weights) * self.perfect_curvatures(response)))

    def escapes(self, response: Floats) -> Floats:
        return np.where(response == 0, -1.0, 0.0)
