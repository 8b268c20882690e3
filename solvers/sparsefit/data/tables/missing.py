"""Keep account of a table's missing values, and of the means that may fill them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.data.messages import counted, quoted
from sparsefit.data.tables.table import Origin, cell_place
from sparsefit.errors import InputError

MISSING_REMEDY = "Use --missing drop to leave those rows out, or --missing mean to fill them in."


class MissingCounts:
    def __init__(self) -> None:
        self.by_column: Counter[str] = Counter()
        self.first = ""

    def add(self, missing: Mask, names: Sequence[str], origin: Origin) -> None:
        """Count a block's missing cells, given as a mask with a column for each name."""
        counts = missing.sum(axis=0)
        for column in np.flatnonzero(counts).tolist():
            self.by_column[names[column]] += int(counts[column])
        if not self.first and counts.any():
            row, column = divmod(int(missing.argmax()), len(names))
            self.first = cell_place(origin, row, names[column])

    def summary(self) -> str:
        worst = ", ".join(f"{count} in {quoted(name)}" for name, count in self.by_column.most_common(5))
        return worst + (
            f", and more in {len(self.by_column) - 5} other columns" if len(self.by_column) > 5 else ""
        )

    def error(self, rows: int, total: int) -> InputError:
        return InputError(
            f"{self.first}: the first of {counted(self.by_column.total(), 'missing value')}, in {rows} of "
            f"{counted(total, 'row')} ({self.summary()}). {MISSING_REMEDY}"
        )


class Means:
    """Weighted means of the values present, and the places of those absent."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.sums = np.zeros(len(names), np.longdouble)
        self.weights = np.zeros(len(names), np.longdouble)
        self.rows = 0
        self.gaps: list[Indices] = []

    def add(self, numbers: Floats, weights: Floats) -> None:
        missing = np.isnan(numbers)
        self.gaps.append(np.argwhere(missing) + np.array([self.rows, 0]))
        self.rows += len(numbers)
        cell_weights = np.where(missing, 0.0, weights[:, None]).astype(np.longdouble)
        self.sums = _running_total(self.sums, np.where(missing, 0.0, numbers) * cell_weights)
        self.weights = _running_total(self.weights, cell_weights)

    def finish(self, source_name: str) -> Floats:
        for column in np.flatnonzero(self.weights <= 0).tolist():
            raise InputError(
                f"{source_name}, column {quoted(self.names[column])}: has no values to take a mean of. "
                "--drop it."
            )
        return (self.sums / self.weights).astype(np.float64)


def _running_total(total: Any, terms: Any) -> Any:
    """Add the rows strictly in order, so that no digit depends on where the blocks were cut."""
    if not len(terms):
        return total
    terms[0] += total
    return np.cumsum(terms, axis=0, out=terms)[-1].copy()
