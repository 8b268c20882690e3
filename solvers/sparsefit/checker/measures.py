"""The checker's own account of each measure of a fold's error, and of how far other fits can change it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.fits import Fits
from sparsefit.checker.fold import Fold, over_rows, strip_fit
from sparsefit.checker.pairs import ComparablePairs
from sparsefit.design.memory import budget


class Measure(ABC):
    # An error is in the response's units to this power, which sets what counts as no error.
    power = 2

    def __init__(self, fold: Fold) -> None:
        self.fold = fold

    @abstractmethod
    def errors(self, fits: Fits) -> Floats:
        """Each fit's, on the held-out rows."""

    @abstractmethod
    def change(self, fit: Fits, distance: float) -> float:
        """The most that one fit's changes if those rows move by this weighted length."""


class Deviance(Measure):
    def errors(self, fits: Fits) -> Floats:
        return self.fold.errors(fits)

    def change(self, fit: Fits, distance: float) -> float:
        fold = self.fold
        return fold.loss.deviance_change(fold.response, fold.fitted(fit), fold.held_out, distance)


class _OfHeldOutRows(Measure):
    """A function of one `table`: outputs x held-out rows, with the offset. Every label has a row of it."""

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self.rows = fold.held_out > 0
        self.weights = fold.held_out[self.rows]
        self.response = fold.response[..., self.rows]

    @abstractmethod
    def error(self, table: Floats) -> float: ...

    @abstractmethod
    def extremes(self, table: Floats, distance: float) -> tuple[float, float]:
        """Bounds on the error of any table within this weighted length."""

    def reaches(self, distance: float) -> Floats:
        """How far each row can move."""
        return distance / np.sqrt(self.weights)

    def _tables(self, fits: Fits) -> Iterator[Floats]:
        fold, count = self.fold, fits.intercepts[0].size
        step = budget().table_lines(count * len(self.weights))
        for first in range(0, len(fits.values), step):
            part = fits.take(slice(first, first + step))
            features, coefficients = part.by_feature()

            def in_strip(strip: Floats, weights: Floats, values: Floats = coefficients) -> list[Floats]:
                # BLAS may round two equal rows differently, which would break their tie.
                rows = np.ascontiguousarray(strip[weights > 0])
                return [strip_fit(values, rows, partial(np.einsum, "...j,ij->...i"))]

            design, lines = fold.statement.design, part.intercepts.size
            strips = over_rows(design, features, in_strip, list.__add__, fold.held_out, count=lines)
            for products, intercepts in zip(np.concatenate(strips, axis=-1), part.intercepts, strict=True):
                table = np.atleast_2d(products + intercepts[..., None] + fold.loss.offset[self.rows])
                is_binary = fold.loss.has_labels and count == 1
                yield np.vstack([np.zeros_like(table), table]) if is_binary else table

    def errors(self, fits: Fits) -> Floats:
        errors = np.array(
            [np.nan if np.isnan(table).any() else self.error(table) for table in self._tables(fits)]
        )
        return np.where(np.isnan(errors), np.inf, errors)

    def change(self, fit: Fits, distance: float) -> float:
        [table] = self._tables(fit)
        if not (np.isfinite(distance) and np.isfinite(table).all()):
            return np.inf
        error, (least, most) = self.error(table), self.extremes(table, distance)
        return max(error - least, most - error)


class SquaredError(_OfHeldOutRows):
    """The mean of |y - prediction|^power, summed over the outputs. Two labels may share one output."""

    def _misses(self, table: Floats) -> Floats:
        if self.fold.statement.is_complex:
            parts = self.response - table
            return np.hypot(parts[::2], parts[1::2])
        if not self.fold.loss.has_labels:
            return self.response - (np.exp(table) if self.fold.loss.has_log_link else table)
        probabilities = np.exp(table - np.logaddexp.reduce(table))
        misses: Floats = (self.response == np.arange(len(table))[:, None]) - probabilities
        return misses[-self.fold.statement.output_count :]

    def error(self, table: Floats) -> float:
        return float(
            np.average((np.abs(self._misses(table)) ** self.power).sum(axis=0), weights=self.weights)
        )

    def extremes(self, table: Floats, distance: float) -> tuple[float, float]:
        """The error's root is a norm of the misses, which move by at most the link's slope times the fit.

        A mean of absolute sums over K outputs is at most sqrt(K) times the root mean square.
        """
        slope = np.exp(table + self.reaches(distance)).max() if self.fold.loss.has_log_link else 1.0
        move = slope * distance * np.sqrt(len(table) ** (2 - self.power) / self.weights.sum())
        root = self.error(table) ** (1 / self.power)
        return max(root - move, 0.0) ** self.power, (root + move) ** self.power


class AbsoluteError(SquaredError):
    power = 1


# A difference of two outputs, or a label's log odds, moves by at most this times the outputs' length.
_CONTRAST = 2**0.5


class ErrorRate(_OfHeldOutRows):
    def error(self, table: Floats) -> float:
        return float(np.average(table.argmax(axis=0) != self.response, weights=self.weights))

    def extremes(self, table: Floats, distance: float) -> tuple[float, float]:
        """Move every row's own label up as far as it can go, and then down."""
        shifts = (self.response == np.arange(len(table))[:, None]) * _CONTRAST * self.reaches(distance)
        return self.error(table + shifts), self.error(table - shifts)


class _OfRanks(_OfHeldOutRows):
    """The mean, over some `pairs`, of the share that their risks put in the wrong order."""

    pairs: list[ComparablePairs]

    @abstractmethod
    def risks(self, table: Floats) -> list[Floats]:
        """One vector for each of `pairs`."""

    def _wrong_share(self, table: Floats, shifts: Floats | float) -> float:
        ranked = zip(self.pairs, self.risks(table), strict=True)
        return float(np.mean([pairs.wrong_share(risks + shifts, risks - shifts) for pairs, risks in ranked]))

    def error(self, table: Floats) -> float:
        return self._wrong_share(table, 0.0)

    def extremes(self, table: Floats, distance: float) -> tuple[float, float]:
        """Move the rows of every pair towards the right order as far as they can go, and then away."""
        shifts = _CONTRAST * self.reaches(distance)
        return self._wrong_share(table, shifts), self._wrong_share(table, -shifts)


class AreaUnderCurve(_OfRanks):
    """A label's rows are events, and the others are censored at the same time."""

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._labels = [1] if fold.statement.outputs is None else range(fold.statement.outputs)
        same = np.zeros(len(self.weights), np.int64)
        self.pairs = [
            ComparablePairs(np.zeros(len(same)), self.response == label, self.weights, same)
            for label in self._labels
        ]

    def risks(self, table: Floats) -> list[Floats]:
        return [-np.logaddexp.reduce(np.delete(table, label, 0) - table[label]) for label in self._labels]


class Concordance(_OfRanks):
    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        times, events = self.response
        self.pairs = [ComparablePairs(times, events, self.weights, fold.statement.stratum_of[self.rows])]

    def risks(self, table: Floats) -> list[Floats]:
        return list(table)


MEASURES: dict[str, type[Measure]] = {
    "deviance": Deviance,
    "mse": SquaredError,
    "mae": AbsoluteError,
    "error-rate": ErrorRate,
    "auc": AreaUnderCurve,
    "c-index": Concordance,
}
