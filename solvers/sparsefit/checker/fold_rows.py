"""The rows that each fold of a result is said to train on and to hold out. Folds count from 1."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from sparsefit.arrays import Indices
from sparsefit.records import record


class FoldRows(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def counts(self, fold: int) -> tuple[Any, Any]:
        """How many times each row is held out, and how many times it is trained on."""


@record
class NumberedRows(FoldRows):
    """`numbers` is repeats x rows, and one repeat's folds follow another's. A fold that looks `forward`
    trains only on the rows of lower numbers."""

    numbers: Indices
    forward: bool = False

    def __len__(self) -> int:
        return len(self.numbers) * int(self.numbers.max())

    def counts(self, fold: int) -> tuple[Any, Any]:
        repeat, before = divmod(fold - 1, int(self.numbers.max()))
        numbers = self.numbers[repeat]
        return numbers == before + 1, numbers <= before if self.forward else numbers != before + 1


@record
class ListedRows(FoldRows):
    """An entry for each use of a row, counted from 0, in a fold."""

    folds: Indices
    rows: Indices
    is_held_out: Any
    height: int

    def __len__(self) -> int:
        return int(self.folds.max())

    def counts(self, fold: int) -> tuple[Any, Any]:
        own = self.folds == fold
        held_out = np.bincount(self.rows[own & self.is_held_out], minlength=self.height)
        return held_out, np.bincount(self.rows[own & ~self.is_held_out], minlength=self.height)


def keeps_groups_whole(numbers: Indices, labels: Any) -> bool:
    """For `numbers` as repeats x rows."""
    _, first_rows, groups = np.unique(labels, return_index=True, return_inverse=True)
    return np.array_equal(numbers, numbers[:, first_rows[groups]])


def follows_time(numbers: Indices, times: Any) -> bool:
    """Whether every row is later than all those of lower numbers."""
    return keeps_groups_whole(numbers, times) and bool((np.diff(numbers[:, np.argsort(times)]) >= 0).all())
