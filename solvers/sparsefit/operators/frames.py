"""Gabor atoms: cosines and sines under a window that slides by half its length."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.errors import InputError
from sparsefit.operators.family import Family, Run, Shape, fft_work
from sparsefit.operators.waves import sines, wave_angles, wave_squares
from sparsefit.records import cached_property


class Gabor(Family):
    """Frame f is centred on the start of sample f*L/2, and has L atoms. With u = t + 1/2 for t from 0 to L,

        2/sqrt(L) * sin(pi*u/L) * cos(2*pi*k*u/L) for k from 0 to L/2 - 1, and the sines for k from 1 to L/2.

    They are in the order cos 0, cos 1, sin 1, cos 2, ... The first and the last are divided by sqrt(2). Each
    then has unit length, unless an end of the signal cuts it, and D D' = 2 I along each axis. An image's
    atoms are the products of one down it and one across.
    """

    place_names = ("sample", "cycles per sample")

    def __init__(self, shape: Shape, length: int) -> None:
        if length < 4 or length % 2 or length > 2 * min(shape):
            raise InputError(
                f"a Gabor window cannot have the length {length}. It must be even, at least 4, and at most "
                f"twice the signal's {min(shape)} samples."
            )
        self.length, self.hop = length, length // 2
        super().__init__(shape, tuple((-(-side // self.hop) + 1) * length for side in shape))

    @property
    def spec(self) -> str:
        return f"gabor:{self.length}"

    @property
    def label(self) -> str:
        return f"gabor{self.length}"

    @property
    def work(self) -> float:
        return len(self.shape) * fft_work(self.width, 8 * self.length)

    @cached_property
    def _window(self) -> Floats:
        return 2 / self.length**0.5 * np.sin(np.pi * (np.arange(self.length) + 0.5) / self.length)

    @cached_property
    def _sines(self) -> Floats:
        return sines(np.arange(2 * self.length), self.length)

    @cached_property
    def _turns(self) -> Any:
        """From a frame's FFT to its products with cos k - i sin k."""
        turns = np.exp(-1j * np.pi * np.arange(self.hop + 1) / self.length)
        turns[[0, -1]] *= 0.5**0.5
        return turns

    def _frames(self, start: int, samples: Floats) -> Floats:
        """Those that meet a run along the last axis. The first is frame start // hop."""
        hop, lead = self.hop, self.hop + start % self.hop
        *others, count = samples.shape
        padded = np.zeros((*others, (lead + count - 1) // hop + 2, hop))
        padded.reshape(*others, -1)[..., lead : lead + count] = samples
        return np.concatenate([padded[..., :-1, :], padded[..., 1:, :]], axis=-1)

    def _analyze_lines(self, samples: Floats, start: int = 0) -> Floats:
        spectra = np.fft.rfft(self._frames(start, samples) * self._window)
        spectra *= self._turns
        # These are cos 0, sin 0, cos 1, ..., cos L/2, sin L/2. The second and the last but one vanish.
        parts = np.conjugate(spectra, out=spectra).view(np.float64)
        parts[..., 1], parts[..., -2] = parts[..., 0], parts[..., -1]
        return parts[..., 1:-1].reshape(*samples.shape[:-1], -1)

    def _synthesize_lines(self, coefficients: Floats) -> Floats:
        """With the samples past the end, up to a whole hop."""
        table = coefficients.reshape(*coefficients.shape[:-1], -1, self.length)
        parts = np.zeros((*table.shape[:-1], self.length + 2))
        # The inverse FFT counts every frequency twice but the first and the last.
        parts[..., 2:-2] = table[..., 1:-1] / 2
        parts[..., 0], parts[..., -1] = table[..., 0], table[..., -1]
        spectra = np.conjugate(parts.view(np.complex128) * self._turns)
        frames = np.fft.irfft(spectra, norm="forward") * self._window
        joined = frames[..., :-1, self.hop :] + frames[..., 1:, : self.hop]
        return joined.reshape(*coefficients.shape[:-1], -1)

    def _waves(self, slots: Any) -> tuple[Any, Any]:
        """The frequency of each of a frame's atoms, and whether it is a sine."""
        return (slots + 1) // 2, (slots > 0) & (slots % 2 == 0) | (slots == self.length - 1)

    def _square_lines(self, weights: Floats) -> Floats:
        windowed = self._frames(0, weights) * self._window**2
        frequencies, is_sine = self._waves(np.arange(self.length))
        squares = np.empty(windowed.shape)
        for kind in (False, True):
            squares[..., is_sine == kind] = wave_squares(
                windowed, frequencies[is_sine == kind], kind, self.length
            )
        squares[..., [0, -1]] /= 2
        return squares.reshape(*weights.shape[:-1], -1)

    def _along_each_axis(self, transform: Callable[[Floats], Floats], values: Floats) -> Floats:
        for _ in self.shape:
            values = transform(values).T
        return values

    def synthesize(self, coefficients: Floats) -> Floats:
        return self._along_each_axis(self._synthesize_lines, coefficients)[tuple(map(slice, self.shape))]

    def analyze(self, signal: Floats) -> Floats:
        return self._along_each_axis(self._analyze_lines, signal)

    def squares(self, weights: Floats) -> Floats:
        return self._along_each_axis(self._square_lines, weights)

    def atom(self, column: int) -> Run:
        if len(self.shape) > 1:
            return super().atom(column)
        frame, slot = divmod(column, self.length)
        start = (frame - 1) * self.hop
        first, end = max(-start, 0), min(self.size - start, self.length)
        frequency, is_sine = self._waves(slot)
        angles = wave_angles(frequency, np.arange(first, end), is_sine, self.length)
        samples = self._window[first:end] * self._sines[angles]
        return start + first, samples if 0 < frequency < self.hop else samples * 0.5**0.5

    def analyze_run(self, start: int, samples: Floats) -> Iterator[Run]:
        if len(self.shape) > 1:
            yield from super().analyze_run(start, samples)
        else:
            yield start // self.hop * self.length, self._analyze_lines(samples, start)

    def shift_classes(self) -> Indices:
        """An atom that no end cuts is a shift of the second frame's."""
        axes = []
        for side, count in zip(self.shape, self.layout, strict=True):
            places = np.arange(count)
            frames = places // self.length
            is_whole = (frames > 0) & ((frames + 1) * self.hop <= side)
            axes.append(np.where(is_whole, self.length + places % self.length, places))
        return np.ravel_multi_index(np.ix_(*axes), self.layout).ravel()

    def suffixes(self, columns: Indices) -> list[str]:
        axes = []
        for places in np.unravel_index(columns, self.layout):
            centres = (places // self.length * self.hop).tolist()
            frequencies, is_sine = (part.tolist() for part in self._waves(places % self.length))
            atoms = zip(centres, is_sine, frequencies, strict=True)
            axes.append([f"at{centre}_{'sin' if sine else 'cos'}{k}" for centre, sine, k in atoms])
        return list(map("_x_".join, zip(*axes, strict=True)))

    def places(self, columns: Indices) -> tuple[Any, ...]:
        return columns // self.length * self.hop, self._waves(columns % self.length)[0] / self.length
