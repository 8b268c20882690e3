"""The multinomial loss, log(sum_k exp(f_k)) - f_y, with a fitted value for each row and label.

A table of fitted values has a row for each point, which holds one output after another.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.errors import InputError
from sparsefit.kernels import compiled
from sparsefit.losses.base import CurvedLoss, Targets
from sparsefit.losses.curvature import SoftmaxCurvature
from sparsefit.losses.escapes import Conditions, SoftmaxEscapes
from sparsefit.losses.softmax_sums import SoftmaxSumState
from sparsefit.records import cached_property, record


def _shares(table: Floats, is_seen: Floats) -> tuple[Floats, Floats, Floats]:
    """Overwrite points x outputs x rows with exp(f - max f), but 0 for the label that was seen.

    Return that label's f - max f, its exponential, and the sum of the others'.
    """
    table -= table.max(axis=1, keepdims=True)
    margins = np.einsum("ijk,jk->ik", table, is_seen)
    for outputs in table:
        compiled.exponentiate(outputs)
    table *= 1 - is_seen
    return margins, compiled.exponentiate(margins.copy()), table.sum(axis=1)


def _row_losses(margins: Floats, seen: Floats, others: Floats) -> Floats:
    """log((seen + others)/seen). One of the exponentials is 1, so this keeps its digits at both ends."""
    return np.log1p(others + (seen - 1)) - margins


class _LabelEscapes(SoftmaxEscapes):
    def conditions(self) -> Conditions:
        """In each row, the label that was seen gains at least as much as each of the others."""
        height = len(self.rows)
        others, rows = np.nonzero((self.signs < 0) & self.rows)
        seen = self.signs.argmax(axis=0)[rows]
        return Conditions(seen * height + rows, others * height + rows, np.zeros(len(rows), bool))


class MultinomialLoss(CurvedLoss):
    name = "multinomial"
    has_labels = True
    separated = "the labels"
    has_output_for_each_label = True
    is_strictly_convex = False
    smoothness = 0.5
    null_energy = 0.0
    least_curvature = 2.0**-36
    refused_options = {  # noqa: RUF012
        "positive": "adding one number to a feature's coefficients for every label changes no probability",
        "offset": "an offset that every label shares changes no probability",
    }

    def __init__(self, targets: Targets, parameter: float | None = None) -> None:
        super().__init__(targets)
        self.weights = targets.row_weights
        self.is_seen = (targets.responses == np.arange(len(targets.labels))[:, None]).astype(np.float64)
        self._totals = self.is_seen @ self.weights
        self.scale_stiffness = float(len(self._totals))
        if targets.has_intercept and not self._totals.all():
            raise InputError(
                "the multinomial loss needs weight on every label among the rows that it is fitted to, and "
                f"{targets.labels[self._totals.argmin()]!r} has none. Drop it, or merge it with another.",
                about_data=True,
            )

    @classmethod
    def formula(cls, fit: str, weight: str) -> str:
        return f"sum_i {weight}(log(sum_k exp(({fit})_ik)) - ({fit})_i,y_i)"

    @staticmethod
    def mean(linear: Floats) -> Floats:
        """The outputs run along the last axis."""
        shares = np.exp(linear - linear.max(axis=-1, keepdims=True))
        return shares / shares.sum(axis=-1, keepdims=True)

    @staticmethod
    def deviances(response: Floats, linear: Floats, parameter: Any) -> Floats:
        """`linear` is points x outputs x rows."""
        is_seen = (response == np.arange(linear.shape[1])[:, None]).astype(np.float64)
        return 2 * _row_losses(*_shares(np.array(linear, order="C"), is_seen))

    def best_constant(self) -> Floats:
        return self.written_intercepts(np.log(self._totals))

    @staticmethod
    def written_intercepts(intercepts: Floats) -> Floats:
        return intercepts - intercepts.mean(axis=-1, keepdims=True)

    @property
    def residual_size(self) -> float:
        return self.targets.total_weight**0.5

    @property
    def escapes(self) -> SoftmaxEscapes:
        return _LabelEscapes(2 * self.is_seen - 1, self.weights > 0)

    def by_output(self, table: Floats) -> Floats:
        return table.reshape(len(table), len(self.is_seen), -1)

    def residuals(self, fitted: Floats, rows: slice = slice(None)) -> Floats:
        """The label that was seen gets the sum of the others' probabilities, which keeps its digits."""
        table = fitted if fitted.ndim == 3 else self.by_output(fitted)
        is_seen = self.is_seen[:, rows].astype(table.dtype, copy=False)
        _, seen, others = _shares(table, is_seen)
        np.subtract(is_seen * others[:, None], table, out=table)
        table *= (self.weights[rows].astype(table.dtype, copy=False) / (seen + others))[:, None]
        return table.reshape(fitted.shape)

    def values(self, fitted: Floats) -> Floats:
        return self.deviances(self.targets.responses[0], self.by_output(fitted), None) @ self.weights / 2

    def at(self, fitted: Floats) -> MultinomialState:
        table = self.by_output(np.array(fitted, order="C", ndmin=2))
        lengths = np.sqrt(np.einsum("ijk,ijk->ik", table, table) @ self.weights)
        margins, seen, others = _shares(table, self.is_seen)
        inverse = (1 / (seen + others))[:, None]
        residuals = (self.is_seen * others[:, None] - table) * (inverse * self.weights)
        table += self.is_seen * seen[:, None]
        table *= inverse
        values = _row_losses(margins, seen, others) @ self.weights
        odds = compiled.weigh(others / seen, self.weights).sum(axis=1)
        return MultinomialState(self, values, odds, residuals.reshape(len(table), -1), table, lengths)


@record
class MultinomialState(SoftmaxSumState):
    loss: MultinomialLoss
    values: Floats
    odds: Floats
    residuals: Floats
    probabilities: Floats  # points x outputs x rows
    lengths: Floats  # of the fits

    def rows(self, first: int, end: int) -> MultinomialState:
        tables = self.values, self.odds, self.residuals, self.probabilities, self.lengths
        return MultinomialState(self.loss, *(table[first:end] for table in tables))

    @cached_property
    def imbalances(self) -> Floats:
        return self.loss.by_output(self.residuals).sum(axis=2)

    def intercept_steps(self, change: Floats | None) -> Floats:
        pulls = (
            self.imbalances
            if change is None
            else self.loss.by_output(self.moved_residuals(change)).sum(axis=2)
        )
        steps = np.full(pulls.shape, np.inf)
        for point, pull in enumerate(pulls):
            basis = self.curvature(point).constant_basis()
            if basis is not None:
                steps[point] = basis @ (pull @ basis)
        return steps

    def bent(self, change: Floats) -> Floats:
        table = self.loss.by_output(change)
        table = table - np.einsum("ijk,ijk->ik", table, self.probabilities)[:, None]
        table *= self.probabilities
        table *= self.loss.weights
        return table.reshape(change.shape)

    def spans(self, change: Floats) -> Floats:
        return np.ptp(self.loss.by_output(change), axis=1).max(
            axis=1, where=self.loss.weights > 0, initial=0.0
        )

    def energies(self) -> Floats:
        table, weights = self.loss.by_output(self.residuals), self.loss.weights
        return np.einsum("ijk,ijk->ik", table, table) @ (1 / np.where(weights > 0, weights, np.inf))

    def curvature(self, point: int) -> SoftmaxCurvature:
        return SoftmaxCurvature(self.loss.weights, probabilities=self.probabilities[point])

    def newton_curvature(self, damping: float) -> SoftmaxCurvature:
        """A row far on the wrong side has a gradient but no curvature, so its own label is given a share."""
        shares = (1 - damping / 2) * self.probabilities[0] + damping / 2 * self.loss.is_seen
        return SoftmaxCurvature(self.loss.weights, probabilities=shares)

    def sensitivities(self) -> tuple[Floats, Floats, Floats]:
        """A row's curvature is taken to be the trace of its Hessian."""
        traces = np.maximum(1 - np.einsum("ijk,ijk->ik", self.probabilities, self.probabilities), 0.0)
        shares = self.loss.weights / self.loss.targets.total_weight
        return self.lengths, traces @ shares, np.sqrt(np.square(traces) @ shares)
