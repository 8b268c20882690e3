"""A result under test, whether it is a `Fit` or a folder."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from sparsefit.arrays import Floats
from sparsefit.checker.claims import Figures
from sparsefit.results.model_file import SavedModel
from sparsefit.results.tables import Columns
from sparsefit.solutions import SparseRows


class Misshapen(Exception):
    """A table is so far from its form that its claims cannot be tested."""


class Subject(ABC):
    """Claims are named by the files of a result folder."""

    certificate: dict[str, Any]
    model: SavedModel
    is_intact = True  # Its parts are all from one run, and unedited.

    @property
    def is_from_arrays(self) -> bool:
        """Whether it was fitted in Python, to data that no reader had named or encoded."""
        return "arrays" in self.certificate["problem"]["input"]

    @abstractmethod
    def figures(self) -> Figures:
        """What it says of each point."""

    @abstractmethod
    def copy_failures(self, figures: Figures) -> Iterator[str]:
        """Where it says a thing twice, in different ways."""

    @abstractmethod
    def coefficients(self) -> tuple[SparseRows, Floats]:
        """With the intercepts."""

    @abstractmethod
    def curve_tables(self, over: str) -> tuple[Columns, Columns]:
        """A cross-validation's curve over lambda or steps, and its folds."""

    @abstractmethod
    def untested_parts(self) -> Iterator[str]:
        """What it holds beside the claims that every result of its kind makes."""
