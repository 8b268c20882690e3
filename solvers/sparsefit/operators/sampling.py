"""What is seen of a signal: some of its samples, or some of its Fourier transform's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, Mask
from sparsefit.errors import InputError
from sparsefit.operators.family import Family, Shape, Values, fft_work
from sparsefit.threads.deadline import check_time

_ROUNDING = 16 * EPSILON  # of one Fourier sample, over the signal's length


def mask_of(values: Any, shape: Shape) -> Mask:
    array = np.asarray(values)
    if array.shape != shape:
        raise InputError(
            f"the mask has shape {array.shape} and the signal {shape}. It needs a 1 or a 0 for each sample."
        )
    is_plain = (array == 0) | (array == 1) if array.dtype.kind in "biuf" else np.zeros(shape, bool)
    for place in np.flatnonzero(~is_plain)[:1]:
        raise InputError(
            f"the mask has {array.item(place)!r:.40} at {sample_words(place, shape)}. It must be 1 or True "
            "where a sample was seen, and 0 or False elsewhere."
        )
    if not array.any():
        raise InputError("the mask is all 0, so no sample was seen. Put 1 where one was.")
    return array.astype(bool, order="C")


def sample_words(place: Any, shape: Shape) -> str:
    """For a message, so counted from 1."""
    numbers = [int(number) + 1 for number in np.unravel_index(place, shape)]
    return f"sample {numbers[0]}" if len(numbers) == 1 else f"row {numbers[0]}, column {numbers[1]}"


class Samples:
    """The rows are the samples in the mask, row by row."""

    domain: str | None = None
    is_complex = False

    def __init__(self, shape: Shape, mask: Mask | None) -> None:
        self.shape, self.mask, self.size = shape, mask, math.prod(shape)
        self.seen = None if mask is None else np.flatnonzero(mask)
        self.count = self.size if self.seen is None else len(self.seen)

    @property
    def height(self) -> int:
        return self.count

    @property
    def work(self) -> float:
        return 0.0

    def select(self, table: Values) -> Values:
        """Those in the mask, of an array with a first axis over all the samples."""
        return table if self.seen is None else table.take(self.seen, axis=0)

    def spread(self, values: Values, blank: float = 0.0) -> Values:
        """The reverse, as an array of the signal's shape."""
        if self.seen is None:
            return values.reshape(self.shape)
        whole = np.full(self.size, blank, values.dtype)
        whole[self.seen] = values
        return whole.reshape(self.shape)

    def rows_of(self, values: Values, is_measured: bool) -> Values:
        """The rows' values, from one for each seen sample: what `is_measured` there, or such as a weight."""
        return values

    def measure(self, signal: Values) -> Values:
        return self.select(signal.reshape(-1))

    def restore(self, rows: Values) -> Values:
        """The adjoint of `measure`."""
        return self.spread(rows)

    def squares(self, family: Family, weights: Floats) -> Floats:
        return family.squares(self.spread(weights)).ravel()


class FourierSamples(Samples):
    """The same of the signal's `numpy.fft.fftn` with `norm="ortho"`, so that frequency 0 comes first."""

    domain = "fourier"
    is_complex = True

    @property
    def work(self) -> float:
        return 2 * fft_work(self.size, self.size)

    def measure(self, signal: Values) -> Values:
        from scipy.fft import fftn

        return self.select(fftn(signal, norm="ortho").reshape(-1))

    def restore(self, rows: Values) -> Values:
        from scipy.fft import ifftn

        return ifftn(self.spread(rows), norm="ortho")

    def _shift_classes(self, family: Family, weights: Floats) -> Indices:
        return family.shift_classes()

    def squares(self, family: Family, weights: Floats) -> Floats:
        """One product for each class of shifts. An atom that has none of the seen frequencies gets 0."""
        firsts, classes = np.unique(self._shift_classes(family, weights), return_inverse=True)
        squares = np.empty(len(firsts))
        for place, column in enumerate(firsts):
            check_time((len(firsts) - place) * (family.work + self.work))
            atom = family.whole_atom(column)
            sizes = np.abs(self.measure(atom))
            squares[place] = weights @ np.where(sizes > _ROUNDING * np.linalg.norm(atom), sizes**2, 0.0)
        return squares[classes]


class RealFourierSamples(FourierSamples):
    """For a signal that is known to be real. The rows are the samples' real parts, then their imaginary."""

    domain = "fourier:real"
    is_complex = False

    @property
    def height(self) -> int:
        return 2 * self.count

    def rows_of(self, values: Values, is_measured: bool) -> Values:
        return np.concatenate([values.real, values.imag] if is_measured else [values, values])

    def measure(self, signal: Values) -> Values:
        return self.rows_of(super().measure(signal), is_measured=True)

    def restore(self, rows: Values) -> Values:
        return super().restore(rows[: self.count] + 1j * rows[self.count :]).real

    def _shift_classes(self, family: Family, weights: Floats) -> Indices:
        """A shift mixes a sample's two parts, so they must have one weight."""
        real, imaginary = np.split(weights, 2)
        return family.shift_classes() if np.array_equal(real, imaginary) else np.arange(family.width)


DOMAINS = {kind.domain: kind for kind in (Samples, FourierSamples, RealFourierSamples)}
