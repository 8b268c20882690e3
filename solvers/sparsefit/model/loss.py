"""The losses, as functions of the fitted values. They never see the matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.design.in_memory import label_array
from sparsefit.design.standardized import LONGEST, SHORTEST
from sparsefit.errors import InputError
from sparsefit.records import record


def refuse_response(responses: Floats, first: int | None) -> None:
    """Raise for a response that is not finite. `first` numbers the first of several."""
    for which, row in np.argwhere(~np.isfinite(responses))[:1]:
        kind = "NaN" if np.isnan(responses[which, row]) else "an infinity"
        name = "the response" if first is None else f"response {first + which + 1}"
        raise InputError(f"{name} has {kind} in row {row + 1}. Fill it or drop the row.")


@record
class SquaredLoss:
    """sum_i w_i*(y_i - fit_i)^2 / 2, for each row y of `responses`, which are the `given` less `means`."""

    given: Floats
    responses: Floats
    means: Floats
    energies: Floats

    @classmethod
    def of(
        cls, responses: Floats, weights: Floats | None, centre: bool, first: int | None = None
    ) -> SquaredLoss:
        given, means = responses, np.zeros(len(responses))
        if centre:
            # Measured from one of its own values, a constant response centres to exact zeros.
            origins = responses[:, 0 if weights is None else np.argmax(weights)]
            responses = responses - origins[:, None]
            shifts = responses.mean(axis=1) if weights is None else responses @ weights / weights.sum()
            responses -= shifts[:, None]
            means = origins + shifts
        weighted = responses if weights is None else responses * weights
        energies = np.vecdot(responses, weighted)
        unusual = ~((energies > SHORTEST**2) & (energies < LONGEST**2))
        if unusual.any() and weighted[unusual].any():
            refuse_response(given, first)
            raise InputError("a response's length is outside 1e-150 to 1e150. Change its units.")
        return cls(given, responses, means, energies)

    def take(self, row: int) -> SquaredLoss:
        part = slice(row, row + 1)
        return SquaredLoss(self.given[part], self.responses[part], self.means[part], self.energies[part])


def two_labels(values: Any) -> tuple[list[Any], Floats]:
    """Return the labels in sorted order, and 1 where the value is the second."""
    values = label_array(values, "the response")
    labels = np.unique(values)
    if len(labels) != 2:
        raise InputError(
            f"--loss logistic needs a response with exactly two labels, and this has {len(labels)}."
        )
    return labels.tolist(), (values == labels[1]).astype(np.float64)


def softplus(values: Floats) -> Floats:
    result: Floats = np.maximum(values, 0.0) + np.log1p(np.exp(-np.abs(values)))
    return result


def sigmoid(values: Floats) -> Floats:
    small = np.exp(-np.abs(values))
    result: Floats = np.where(values >= 0, 1.0, small) / (1 + small)
    return result


@record
class LogisticState:
    """The loss at one vector of fitted log-odds. A row's `miss` is the probability of the other label."""

    loss: LogisticLoss
    fitted: Floats
    losses: Floats
    miss: Floats
    hit: Floats

    @property
    def value(self) -> float:
        return float(self.loss.weights @ self.losses)

    @property
    def residual(self) -> Floats:
        """The negative gradient, w*(y - probability)."""
        return self.loss.weights * self.loss.signs * self.miss

    @property
    def curvature(self) -> Floats:
        return self.loss.weights * self.miss * self.hit

    def slack(self, step: Floats, rho: float) -> float:
        """The loss's term of the gap at the dual point (residual - curvature*step) / rho.

        It is sum_i w_i*KL(q_i || miss_i), where q is that point's probability of the other label, and it is
        infinite if some q is no probability.
        """
        kept = 1 - self.loss.signs * self.hit * step
        lost = (rho - kept) / rho
        other, same = self.miss * kept / rho, self.hit + self.miss * lost
        if (self.loss.weights * np.minimum(other, same) < 0).any():
            return np.inf
        tiny = np.finfo(np.float64).tiny
        log_same = np.where(other < 0.5, np.log1p(-np.minimum(other, 0.5)), np.log(np.maximum(same, tiny)))
        terms = other * np.log(np.maximum(kept / rho, tiny)) + same * (log_same + self.losses)
        return max(float(self.loss.weights @ terms), 0.0)


@record
class LogisticLoss:
    """sum_i w_i*log(1 + exp(-s_i*fit_i)), with signs s of -1 and 1."""

    signs: Floats
    weights: Floats

    @classmethod
    def of(cls, outcomes: Floats, weights: Floats, centre: bool) -> LogisticLoss:
        if centre and not (weights @ outcomes > 0 and weights @ (1 - outcomes) > 0):
            raise InputError(
                "--loss logistic needs weight on both labels among the rows that it is fitted to."
            )
        return cls(2 * outcomes - 1, weights)

    def best_constant(self) -> float:
        return float(np.log(self.weights[self.signs > 0].sum() / self.weights[self.signs < 0].sum()))

    def value(self, fitted: Floats) -> float:
        return float(self.weights @ softplus(-self.signs * fitted))

    def at(self, fitted: Floats) -> LogisticState:
        margins = self.signs * fitted
        return LogisticState(self, fitted, softplus(-margins), sigmoid(-margins), sigmoid(margins))
