"""What the losses that are sums of log(sum exp(f)) share: a gap that needs no conjugate.

Each term is log(sum exp(f)) - y'f for a distribution y, and its gradient is p - y for another, p. A Newton
step d moves p to p*(1 + d - p'd), which is a distribution too while d spans at most 1. The dual point over
rho mixes that with y, in the share s = 1 - 1/rho. A term's part of the gap is the Kullback-Leibler divergence
of the mixture from p, which is at most their chi-squared divergence. With X that of y from p, summed, the
whole is at most

    (s*sqrt(X) + sqrt(d'Hd)/rho)^2.

The loss's infimum is 0, so by convexity it is also at most s*loss + d'Hd/rho.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from sparsefit.arrays import Floats

# Near a separation a step spans almost exactly 1, and the checker could not tell on which side it is.
_MOST_SPAN = 0.5


class SoftmaxSumState(ABC):
    values: Floats
    residuals: Floats
    odds: Floats  # X

    @abstractmethod
    def bent(self, change: Floats) -> Floats: ...

    @abstractmethod
    def spans(self, change: Floats) -> Floats:
        """For each point, a bound on the range of the change within any term."""

    def moved_residuals(self, change: Floats) -> Floats:
        return self.residuals - self.bent(change) if change.any() else self.residuals

    def slack(self, change: Floats, rho: Floats) -> Floats:
        lost, variances = 1 - 1 / rho, np.zeros(len(rho))
        if change.any():
            variances = np.maximum(np.vecdot(self.bent(change), change), 0.0)
            variances[~(self.spans(change) <= _MOST_SPAN)] = np.inf
        squared = (lost * np.sqrt(self.odds) + np.sqrt(variances) / rho) ** 2
        return np.fmin(squared, lost * self.values + variances / rho)

    def least_scales(self, change: Floats) -> Floats:
        return np.ones(len(self.values))
