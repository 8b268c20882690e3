"""The measures of error on rows that a fit did not see. Less is always better. To add one, list it here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.losses.base import Loss, Targets
from sparsefit.selection.concordance import Pairs


class Unmeasurable(InputError):
    """The rows lack something that a measure needs. The message says what they have: "no event"."""


class Measure(ABC):
    """A measure on the rows of `whole` that have a weight in `held_out`."""

    name: ClassVar[str]
    # The losses that it suits, for a message.
    purpose: ClassVar[str]
    # If so, the error is 1 less a score: the accuracy, the AUC or C.
    is_share: ClassVar[bool] = False
    # If so, it is no mean over the rows, and some sets of rows are `Unmeasurable`.
    compares_rows: ClassVar[bool] = False
    # If so, under the squared loss it is the mean squared error, which a summary of the rows gives.
    follows_from_summary: ClassVar[bool] = False
    score_name: ClassVar[str]  # of 1 less the error, if it compares rows

    def __init__(
        self, loss: type[Loss], whole: Targets, held_out: Floats, parameter: float | None = None
    ) -> None:
        self.loss, self.whole, self.held_out, self.parameter = loss, whole, held_out, parameter
        self.rows = np.flatnonzero(held_out)
        self.responses = whole.responses[:, self.rows]
        self.shares = held_out[self.rows] / held_out.sum()
        self.prepare()

    def prepare(self) -> None:
        """Do the work that all points share, or raise `Unmeasurable`."""
        return

    @staticmethod
    @abstractmethod
    def suits(loss: type[Loss]) -> bool: ...

    @staticmethod
    @abstractmethod
    def title(loss: type[Loss]) -> str:
        """The error's name, for a person to read."""

    @abstractmethod
    def errors(self, fitted: Floats) -> Floats:
        """Each point's, from its row of b0 + A b on all the rows, one output after another."""

    def linear(self, fitted: Floats) -> Floats:
        """Points x outputs x held-out rows, with the offset."""
        linear = fitted.reshape(len(fitted), -1, len(self.held_out))[:, :, self.rows]
        return linear if self.whole.offset is None else linear + self.whole.offset[self.rows]


class Deviance(Measure):
    """Twice the loss, over the weight of the rows."""

    name = "deviance"
    purpose = "any loss"
    follows_from_summary = True

    def prepare(self) -> None:
        self._score = self.loss.held_out_deviance(self.whole, self.held_out, self.parameter)

    @staticmethod
    def suits(loss: type[Loss]) -> bool:
        return True

    @staticmethod
    def title(loss: type[Loss]) -> str:
        return loss.score_name

    def errors(self, fitted: Floats) -> Floats:
        return self._score(fitted)


class _MeanMiss(Measure):
    """The mean of |y - prediction|^power, summed over the outputs. A label is 1 if it was seen, else 0."""

    purpose = "a loss that predicts the response, and a relative risk is not a time"
    power: ClassVar[int]

    @staticmethod
    def suits(loss: type[Loss]) -> bool:
        return loss.is_sum_over_rows

    def errors(self, fitted: Floats) -> Floats:
        means = self.loss.mean(self.linear(fitted).swapaxes(1, 2))
        seen = self.responses.T
        if self.loss.has_output_for_each_label:
            seen = seen == np.arange(means.shape[2])
        misses = np.abs(seen - means)
        if self.whole.is_complex:
            misses = np.hypot(misses[..., ::2], misses[..., 1::2])
        return (misses**self.power).sum(axis=2) @ self.shares


class SquaredError(_MeanMiss):
    name = "mse"
    power = 2
    follows_from_summary = True

    @staticmethod
    def title(loss: type[Loss]) -> str:
        return "Brier score" if loss.has_labels else "mean squared error"


class AbsoluteError(_MeanMiss):
    name = "mae"
    power = 1

    @staticmethod
    def title(loss: type[Loss]) -> str:
        return "mean absolute error"


class _OfLabels(Measure):
    purpose = "--loss " + " or ".join(name for name, loss in LOSSES.items() if loss.has_labels)
    is_share = True

    @staticmethod
    def suits(loss: type[Loss]) -> bool:
        return loss.has_labels


class ErrorRate(_OfLabels):
    """The share of rows whose likeliest label is not theirs. Of equally likely labels, the first is taken."""

    name = "error-rate"

    @staticmethod
    def title(loss: type[Loss]) -> str:
        return "error rate"

    def errors(self, fitted: Floats) -> Floats:
        linear = self.linear(fitted)
        chosen = linear.argmax(axis=1) if self.loss.has_output_for_each_label else linear[:, 0] > 0
        return np.where(np.isnan(linear).any(axis=(1, 2)), np.nan, self.of_choices(chosen))

    def of_choices(self, chosen: Any) -> Floats:
        """From each point's row of label numbers. Whole weights give an exact count."""
        weights = self.held_out[self.rows]
        return np.minimum((chosen != self.responses) @ weights / weights.sum(), 1.0)


def _log_odds(linear: Floats, label: int) -> Floats:
    """Of one label against the rest. They rank rows as its probability does, and never round to 0 or 1."""
    if linear.shape[1] == 1:
        return linear[:, 0]
    others = np.delete(linear, label, axis=1) - linear[:, [label]]
    top = others.max(axis=1)
    return -top - np.log(np.exp(others - top[:, None]).sum(axis=1))


class AreaUnderCurve(_OfLabels):
    """1 - AUC. With an output for each label, the plain mean of each label's against the rest."""

    name = "auc"
    score_name = "AUC"
    compares_rows = True

    def prepare(self) -> None:
        labels = self.whole.labels
        counts = np.bincount(self.responses[0].astype(np.int64), minlength=len(labels))
        if not counts.all():
            raise Unmeasurable(f"no row with the label {labels[int(counts.argmin())]!r}")
        self._pairs = {}
        for label in range(len(labels)) if self.loss.has_output_for_each_label else [1]:
            is_label = (self.responses[0] == label).astype(np.float64)
            self._pairs[label] = Pairs(np.zeros(len(is_label)), is_label, self.held_out[self.rows])

    @staticmethod
    def title(loss: type[Loss]) -> str:
        return "1 - AUC"

    def errors(self, fitted: Floats) -> Floats:
        linear = self.linear(fitted)
        shares = [pairs.discordance(_log_odds(linear, label)) for label, pairs in self._pairs.items()]
        return np.mean(shares, axis=0)


class Concordance(Measure):
    """1 - C, over the pairs within each stratum."""

    name = "c-index"
    score_name = "C-index"
    purpose = "--loss cox"
    compares_rows = True
    is_share = True

    def prepare(self) -> None:
        times, events = self.responses
        if not events.any():
            raise Unmeasurable("no event")
        strata = None if self.whole.strata is None else self.whole.strata[self.rows]
        self._pairs = Pairs(times, events, self.held_out[self.rows], strata)
        if not self._pairs.weight:
            raise Unmeasurable(f"no row that outlasts an event{' of its stratum' * (strata is not None)}")

    @staticmethod
    def suits(loss: type[Loss]) -> bool:
        return "event" in loss.response_names

    @staticmethod
    def title(loss: type[Loss]) -> str:
        return "1 - C-index"

    def errors(self, fitted: Floats) -> Floats:
        return self._pairs.discordance(self.linear(fitted)[:, 0])


MEASURES: dict[str, type[Measure]] = {
    measure.name: measure
    for measure in (Deviance, SquaredError, AbsoluteError, ErrorRate, AreaUnderCurve, Concordance)
}


def measure_for(name: str, loss: type[Loss]) -> type[Measure]:
    """Raise unless there is such a measure, and it suits the loss."""
    if not isinstance(name, str) or name not in MEASURES:
        raise InputError(f"--measure must be one of {', '.join(MEASURES)}, not {name!r}.")
    measure = MEASURES[name]
    if not measure.suits(loss):
        suited = ", ".join(other.name for other in MEASURES.values() if other.suits(loss))
        raise InputError(
            f"--measure {name} is for {measure.purpose}. With --loss {loss.name}, use one of {suited}."
        )
    return measure
