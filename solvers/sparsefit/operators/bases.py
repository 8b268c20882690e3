"""The orthonormal bases that need no parameter: spikes, cosines and complex exponentials."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.operators.family import Family, Run, Values, fft_work, place_words
from sparsefit.operators.waves import wave_squares


class Spikes(Family):
    spec = "identity"
    label = "spike"
    is_sparse = True

    @property
    def work(self) -> float:
        return 4.0 * self.size

    def synthesize(self, coefficients: Values) -> Values:
        return coefficients.copy()

    def analyze(self, signal: Values) -> Values:
        return signal.copy()

    def squares(self, weights: Floats) -> Floats:
        return weights

    def shift_classes(self) -> Indices:
        return np.zeros(self.width, np.int64)

    def sparse_columns(self, columns: Indices) -> Any:
        from scipy.sparse import csc_array

        count = len(columns)
        return csc_array((np.ones(count), columns, np.arange(count + 1)), shape=(self.size, count))

    def atom(self, column: int) -> Run:
        return column, np.ones(1)

    def analyze_run(self, start: int, samples: Floats) -> Iterator[Run]:
        yield start, samples


class Cosines(Family):
    """Atom k of n samples is cos(pi*k*(t + 1/2)/n), at unit length: the basis of the DCT-II."""

    spec = label = "dct"
    place_names = ("cycles per sample",)

    @property
    def work(self) -> float:
        return fft_work(self.size, self.size)

    def synthesize(self, coefficients: Values) -> Values:
        from scipy.fft import idctn

        return idctn(coefficients, norm="ortho")

    def analyze(self, signal: Values) -> Values:
        from scipy.fft import dctn

        return dctn(signal, norm="ortho")

    def squares(self, weights: Floats) -> Floats:
        if np.ptp(weights) == 0:
            return weights
        for length in self.shape[::-1]:
            frequencies = np.arange(length)
            weights = wave_squares(weights, frequencies, False, 2 * length)
            weights = (weights * np.where(frequencies, 2 / length, 1 / length)).T
        return weights

    def places(self, columns: Indices) -> tuple[Any, ...]:
        return (columns / (2 * self.size),)


class Exponentials(Family):
    """Atom k of n samples is exp(2*pi*i*k*t/n)/sqrt(n), in the order of `numpy.fft.fft`."""

    spec = label = "fourier"
    is_complex = True
    place_names = ("cycles per sample",)

    @property
    def work(self) -> float:
        return 2 * fft_work(self.size, self.size)

    def synthesize(self, coefficients: Values) -> Values:
        from scipy.fft import ifftn

        return ifftn(coefficients, norm="ortho")

    def analyze(self, signal: Values) -> Values:
        from scipy.fft import fftn

        return fftn(signal, norm="ortho")

    def squares(self, weights: Floats) -> Floats:
        return np.full(self.shape, weights.mean())

    def _frequencies(self, columns: Indices) -> list[Indices]:
        """In cycles over the whole signal. The upper half are negative."""
        places = zip(np.unravel_index(columns, self.shape), self.shape, strict=True)
        return [(place + length // 2) % length - length // 2 for place, length in places]

    def suffixes(self, columns: Indices) -> list[str]:
        return place_words(self._frequencies(columns))

    def places(self, columns: Indices) -> tuple[Any, ...]:
        return (self._frequencies(columns)[0] / self.size,)
