"""A family of atoms, such as one wavelet's, and what every family must give."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices

# (samples,) for a vector, or (rows, columns) for an image.
Shape = tuple[int, ...]
# An array of float64 or complex128.
Values = Any
# A run of a long vector that is zero elsewhere: where it starts, and its values.
Run = tuple[int, Values]


class Family(ABC):
    """The columns of a matrix D, whose rows are the samples of a signal, row by row."""

    is_complex = False
    # Whether it has `sparse_columns`, and they are short enough to solve with.
    is_sparse = False
    gain = 1.0  # about the most that a product can magnify a vector
    # What `places` gives: the first runs along a plot, and any second up it.
    place_names: tuple[str, ...] = ("sample",)

    def __init__(self, shape: Shape, layout: Shape | None = None) -> None:
        """`layout` is the shape in which the coefficients are laid out, if it is not the signal's."""
        self.shape, self.layout = shape, layout or shape
        self.size, self.width = math.prod(shape), math.prod(self.layout)

    @property
    @abstractmethod
    def spec(self) -> str:
        """As --dictionary names it."""

    @property
    @abstractmethod
    def label(self) -> str:
        """What the names of its atoms start with."""

    @property
    @abstractmethod
    def work(self) -> float:
        """That of one product, in the multiplications of a dense matrix."""

    @abstractmethod
    def synthesize(self, coefficients: Values) -> Values:
        """D b, from `layout` to `shape`. A real family is given real numbers, which it may not change."""

    @abstractmethod
    def analyze(self, signal: Values) -> Values:
        """D* x, from `shape` to `layout`."""

    @abstractmethod
    def squares(self, weights: Floats) -> Floats:
        """sum_i weights[i]*|D[i, j]|^2, from `shape` to `layout`.

        A pursuit divides by their roots, so each is accurate beside itself, however small it is.
        """

    def suffixes(self, columns: Indices) -> list[str]:
        """The rest of each atom's name."""
        return place_words(np.unravel_index(columns, self.layout))

    def places(self, columns: Indices) -> tuple[Any, ...]:
        """Where these atoms of a vector lie."""
        return (columns,)

    def shift_classes(self) -> Indices:
        """For each atom, one that is a circular shift of it, and so has the same power spectrum."""
        return np.arange(self.width)

    def sparse_columns(self, columns: Indices) -> Any:
        """D[:, columns] as a `csc_array` with sorted rows."""
        raise NotImplementedError

    def whole_atom(self, column: int) -> Values:
        unit = np.zeros(self.layout)
        unit.flat[column] = 1.0
        return self.synthesize(unit)

    def atom(self, column: int) -> Run:
        """One column of a real family, without the zeros around it."""
        return 0, self.whole_atom(column).ravel()

    def analyze_run(self, start: int, samples: Floats) -> Iterator[Run]:
        """D* x for a signal that is zero outside a run. A family of short atoms does only those it meets."""
        signal = np.zeros(self.size)
        signal[start : start + len(samples)] = samples
        yield 0, self.analyze(signal.reshape(self.shape)).ravel()


def place_words(places: Any) -> list[str]:
    """From each axis's numbers to 17 for a vector, or 3x5 for an image."""
    if len(places) == 1:
        return list(map(str, places[0].tolist()))
    return [f"{row}x{column}" for row, column in zip(*(axis.tolist() for axis in places), strict=True)]


def fft_work(size: int, length: int) -> float:
    """That of FFTs of this `length` over `size` numbers."""
    return 2 * size * math.log2(max(length, 2))
