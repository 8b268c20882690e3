"""The Poisson loss, exp(f) - y*f + y*log(y) - y."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.losses.log_link import LogLinkLoss, LogLinkRows, remainder
from sparsefit.records import cached_property


class _Rows(LogLinkRows):
    @cached_property
    def curvatures(self) -> Floats:
        return np.exp(self.fit)

    @cached_property
    def residuals(self) -> Floats:
        return self.response - self.curvatures

    @cached_property
    def values(self) -> Floats:
        return remainder(self.response, self.fit - self.log_response, self.curvatures)


class Poisson(LogLinkLoss):
    formulas = _Rows

    def perfect_curvatures(self, response: Floats) -> Floats:
        return response
