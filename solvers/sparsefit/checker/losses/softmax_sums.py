"""The residuals of a weighted sum of terms log(sum exp(f)) - y'f, where each y is a distribution.

The dual point is theta = r - H s for a Newton step s, taken in exact arithmetic at the fit as it was rounded.
It moves each term's probabilities p to p*(1 + s - p's), which are probabilities while s spans at most 1.
With l = 1 - 1/rho, and X the weighted sum of the chi-squared divergences of y from p, the loss's term of the
gap is at most the lesser of

    (l*sqrt(X) + sqrt(s'Hs)/rho)^2   and   l*loss + s'Hs/rho.

Our rounding of theta goes into the noise of its correlations. docs/rounding.md derives the bounds.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.checker.curvature import Curvature
from sparsefit.checker.residuals import LossTerm, Move, Residuals
from sparsefit.checker.rounding import growth
from sparsefit.checker.span import Span
from sparsefit.records import cached_property, record

if TYPE_CHECKING:
    from sparsefit.checker.columns import Columns


class SoftmaxSum(Curvature):
    """The loss at one fit. Its tables have the fit's shape, with the rows last, and include the row weights.

    They are 0 on rows with no weight. Errors are those of the arithmetic, with the fit taken as exact.
    """

    value: float  # less its infimum, so that it is the weighted sum of the divergences KL(y, p)
    value_error: float
    odds: float  # X
    odds_error: float
    residuals: Floats  # r, the negative gradient
    residual_errors: Floats
    diagonal: Floats  # at least H, as a matrix, and at least half the sum of the sizes of H's row
    parts: Floats  # at least |r|: the size of what cancels in r, or in the loss, if they are summed plainly
    rounding: float  # the relative error of a probability, and of a sum of them
    # With an intercept for each output: theirs under H. A step that is the same in all of them is flat.
    intercepts: Span | None = None

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.diagonal).all())

    @abstractmethod
    def bent(self, steps: Floats) -> Floats:
        """H s. It may err by 2*rounding*diagonal*spread(s)."""

    @abstractmethod
    def deviation(self, steps: Floats) -> float:
        """sqrt(s'Hs). It may err by 2*rounding*sqrt(sum diagonal)*spread(s)."""

    @abstractmethod
    def spread(self, steps: Floats) -> float:
        """At least the range of s within any one term."""


@record
class _Step:
    """Some step within `slack` of this one, under H, makes theta orthogonal to the intercepts exactly.

    It would change theta by a length of at most `drift`.
    """

    theta: Floats  # with the row weights
    errors: Floats
    deviation: float
    spread: float
    slack: float = 0.0
    drift: float = 0.0


def _term(loss: float, odds: float, deviation: float, rho: Floats) -> Floats:
    lost = (rho - 1) / rho if np.isfinite(rho).all() else np.ones(1)
    by_curvature = (lost * np.sqrt(odds) + deviation / rho) ** 2
    return np.fmin(by_curvature, lost * loss + np.square(deviation) / rho)


class SoftmaxResiduals(Residuals):
    """For one point. `columns.times` gives, and `columns.against` takes, a table with the fit's shape.

    The fit that `terms` are at errs by at most `fit_errors`, and would be `magnitudes` if nothing cancelled.
    Those count 1 for the rounding of an exponential. `null_energy` is the weight of all the terms.
    """

    def __init__(
        self,
        terms: SoftmaxSum,
        columns: Columns,
        magnitudes: Floats,
        fit_errors: Floats,
        null_energy: float,
        is_accurate: bool,
    ) -> None:
        self._terms = terms
        self._columns = columns
        self._divisors = np.where(columns.weights > 0, columns.weights, np.inf)
        self._magnitudes = np.where(columns.weights > 0, magnitudes, 0.0)
        self._fit_errors = np.where(columns.weights > 0, fit_errors, 0.0)
        self._slopes = np.abs(terms.residuals) + terms.residual_errors

        self.loss = np.array([terms.value])
        self.length = np.array([self._length(terms.residuals)])
        self.energy = self.length**2
        self.curvature = terms
        self.stiffness = float(np.sqrt(np.max(terms.diagonal / self._divisors)))
        self.is_accurate = is_accurate
        self.null_energy = np.array([null_energy])
        self.response_size = np.sqrt(self.null_energy)
        self.sizes = np.array([np.linalg.norm(np.sqrt(terms.diagonal) * self._magnitudes)])
        self.constant_sizes = self.constant_error = np.zeros(1)
        self.summed_sizes = np.array([self._length(terms.parts + terms.diagonal)])
        # The most that one intercept moves in a step of length 1 under H.
        self._intercept_reach = 0.0
        if terms.intercepts is not None:
            self.imbalance = float(np.abs(terms.residuals.sum(axis=-1)).max())
            self._intercept_reach = float(np.linalg.norm(terms.intercepts.basis, axis=1).max())
        self._unmoved = self._move(np.zeros_like(terms.residuals))
        self.gradients = self._unmoved.correlations

    def _length(self, weighted: Floats) -> float:
        """Of a table that includes the row weights."""
        return float(np.hypot.reduce((weighted / np.sqrt(self._divisors)).ravel(), initial=0.0))

    def _bending(self, distances: Floats) -> float:
        """At least d'Hd, for any d within these distances and with H taken anywhere along it."""
        return float(np.exp(2 * distances.max()) * np.vdot(self._terms.diagonal, np.square(distances)))

    def loss_error(self) -> Floats:
        change = np.vdot(self._slopes, self._fit_errors) + self._bending(self._fit_errors)
        return np.array([change + self._terms.value_error])

    def loss_change(self, share: float) -> Floats:
        distances = share * self._magnitudes
        return np.array([np.vdot(self._terms.parts, distances) + self._bending(distances)])

    def moved(self, steps: Floats | None) -> Move:
        return self._unmoved if steps is None else self._move(self._columns.times(steps[0]))

    def _step(self, steps: Floats) -> _Step:
        terms = self._terms
        if not steps.any():
            return _Step(terms.residuals, terms.residual_errors, 0.0, 0.0)
        spread = terms.spread(steps)
        theta = terms.residuals - terms.bent(steps)
        errors = terms.residual_errors + 2 * terms.rounding * spread * terms.diagonal
        return _Step(theta, errors + EPSILON * np.abs(theta), terms.deviation(steps), spread)

    def _balanced(self, steps: Floats) -> _Step:
        """With the intercepts' own Newton step."""
        span, step = self._terms.intercepts, self._step(steps)
        if span is None:
            return step
        step = self._step(steps + span.solve(step.theta.sum(axis=-1))[:, None])
        doubts = (step.errors + growth(steps.shape[-1]) * np.abs(step.theta)).sum(axis=-1)
        if span.rank < len(steps) - 1:
            return replace(step, slack=np.inf, drift=np.inf)
        # The most that the further step has of each vector of the basis.
        amounts = np.abs(step.theta.sum(axis=-1) @ span.basis) + doubts @ np.abs(span.basis)
        slack = float(np.linalg.norm(amounts))
        drift = self.stiffness * slack
        if self.is_accurate:
            drift = min(drift, float(amounts @ self._intercept_drifts))
        return replace(step, slack=slack, drift=drift)

    @cached_property
    def _intercept_drifts(self) -> Floats:
        """At least the length of H s, for each s of the intercepts' basis.

        Where H is nearly flat, a step is least well known, and also changes theta least.
        """
        terms, ones = self._terms, np.ones(len(self._divisors))
        assert terms.intercepts is not None
        drifts = []
        for constants in terms.intercepts.basis.T:
            errors = 2 * terms.rounding * np.ptp(constants) * terms.diagonal
            drifts.append(self._length(np.abs(terms.bent(np.outer(constants, ones))) + errors))
        return np.array(drifts)

    def _move(self, steps: Floats) -> Move:
        terms, step = self._terms, self._balanced(steps)
        error = self._length(step.errors) + step.drift
        length = self._length(step.theta) + error / growth(len(self._columns.weights))
        deviation = step.deviation if step.spread <= 1 and np.isfinite(step.slack) else np.inf
        return Move(
            self._columns.against(step.theta)[None],
            np.array([length]),
            LossTerm(partial(_term, terms.value, terms.odds, deviation)),
            partial(self._term_bound, step),
            lambda: step.theta / self._divisors,
            error,
        )

    def _term_bound(self, step: _Step, shift: Floats, stretch: float) -> LossTerm:
        terms, further = self._terms, float(shift[0])
        # The further step's length under the row weights bounds it on each row, and the intercepts' answer.
        length = further * stretch if further else 0.0
        reach = length / np.sqrt(self._divisors.min())
        reach += self._intercept_reach * (step.slack + self.stiffness * length)
        deviation = step.deviation + 2 * terms.rounding * np.sqrt(terms.diagonal.sum()) * step.spread
        deviation += further + step.slack
        if not (1 + 4 * EPSILON) * step.spread + 2 * reach <= 1:
            deviation = np.inf
        slope, bending = np.vdot(self._slopes, self._fit_errors), self._bending(self._fit_errors)

        def at(rho: Floats) -> Floats:
            term = _term(terms.value + terms.value_error, terms.odds + terms.odds_error, deviation, rho)
            # At the true fit: the term's slope there is theta/rho - r, and it curves as the loss does.
            change = (1 - 1 / rho + EPSILON) * slope + deviation * np.sqrt(bending) + bending
            bound: Floats = (1 + terms.rounding) * (term + change)
            return bound

        return LossTerm(at)
