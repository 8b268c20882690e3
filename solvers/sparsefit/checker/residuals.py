"""The loss's side of a recheck: its value, its gradient, and the dual points near its residual."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.curvature import Curvature
from sparsefit.records import record


@record
class LossTerm:
    """The loss's term of the gap at theta/rho, as a function of any rho from `least_scale` on."""

    at: Callable[[Floats], Floats]
    least_scale: float = 1.0


@record
class Move:
    """A vector theta, which is the residual less a Newton step, and orthogonal to any intercept.

    `term_bound(shift, stretch)` is at least the true term, whatever our rounding was, and after any further
    step of length `shift` under the curvature. Under the row weights it is up to `stretch` times as long.
    """

    correlations: Floats  # X'W theta
    length: Floats  # that the rounding of those is in proportion to
    term: LossTerm
    term_bound: Callable[[Floats, float], LossTerm]
    vector: Callable[[], Floats]  # theta itself, for one point whose fit is accurate
    # If the loss allows only some vectors: the length by which `vector` may miss the one that is meant.
    error: float = 0.0


class Residuals(ABC):
    """One row for each point. Lengths are weighted, and so comparable with those of the columns.

    A change of the fit is measured under the curvature, so that its square is in the loss's units. It changes
    the residual by at most `stiffness` times its length.
    """

    loss: Floats
    energy: Floats
    length: Floats  # of the residual
    gradients: Floats
    curvature: Curvature  # of a Newton step
    stiffness = 1.0
    imbalance = 0.0  # what the intercept's optimality condition misses by, unless the loss's term has that
    is_accurate: bool

    null_energy: Floats  # the response's, in the loss's units
    response_size: Floats  # and in the residual's

    sizes: Floats  # the length that the fit's terms and the response would have if nothing cancelled
    constant_sizes: Floats  # the same for terms that can only move the intercept
    constant_error: Floats  # a bound on what those cost this computation
    summed_sizes: Floats  # the length that the rounding of a sum over the rows is in proportion to

    @abstractmethod
    def moved(self, steps: Floats | None) -> Move:
        """`steps` are coefficients on the columns, one row for each point."""

    @abstractmethod
    def loss_error(self) -> Floats:
        """A bound on this computation's error in the loss."""

    @abstractmethod
    def loss_change(self, share: float) -> Floats:
        """The most that the loss changes if each term of the fit errs by this share."""

    def sharpened(self) -> Residuals | None:
        """The same with the true second derivative for its Newton steps, if it has another."""
        return None

    def residual_change(self, share: float) -> Floats:
        """The same for the residual, as a length."""
        return share * self.stiffness * (self.sizes + self.constant_sizes)

    def scale_change(self, length: Floats) -> Floats:
        """The most that a change of this length in theta does to the least scale."""
        return np.zeros_like(length)
