"""The Tweedie loss, y^(2-P)/((1-P)(2-P)) + y*exp((1-P)f)/(P-1) + exp((2-P)f)/(2-P), for 1 < P <= 2.

At P = 2 it is the gamma loss, y*exp(-f) + f - log(y) - 1.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.losses.log_link import LogLinkLoss, LogLinkRows, remainder
from sparsefit.records import cached_property


class _Rows(LogLinkRows):
    """The residual is a part that falls with the fit, at the rate P - 1, less one that rises at 2 - P."""

    @cached_property
    def _falling(self) -> Floats:
        return np.where(
            self.response > 0, self.response * np.exp((1 - self.options["power"]) * self.fit), 0.0
        )

    @cached_property
    def _rising(self) -> Floats:
        return np.exp((2 - self.options["power"]) * self.fit)

    @cached_property
    def residuals(self) -> Floats:
        return self._falling - self._rising

    @cached_property
    def curvatures(self) -> Floats:
        power = self.options["power"]
        return (power - 1) * self._falling + (2 - power) * self._rising

    @cached_property
    def values(self) -> Floats:
        power = self.options["power"]
        scales = self.response ** (2 - power)
        misses = self.fit - self.log_response
        values = remainder(scales, (1 - power) * misses, self._falling) / (power - 1)
        if power < 2:
            values += remainder(scales, (2 - power) * misses, self._rising) / (2 - power)
        return values


class Tweedie(LogLinkLoss):
    formulas = _Rows

    def perfect_curvatures(self, response: Floats) -> Floats:
        return response ** (2 - self.options["power"])
