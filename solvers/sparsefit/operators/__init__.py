"""Dictionaries for vectors and images, as operators: nothing of the size of their matrices is formed.

A `shape` is a vector's length, or an image's rows and columns. docs/dictionaries.md defines the atoms.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsefit.errors import InputError
from sparsefit.operators.bases import Cosines, Exponentials, Spikes
from sparsefit.operators.dictionary import Dictionary
from sparsefit.operators.frames import Gabor
from sparsefit.operators.shifts import Shifts
from sparsefit.operators.wavelets import Wavelets, synthesis_filters, usual_levels

__all__ = ["Dictionary", "convolution", "dct", "fourier", "gabor", "identity", "wavelet"]


def _whole_numbers(name: str, given: Any) -> tuple[int, ...]:
    try:
        numbers = tuple(map(operator.index, given if np.iterable(given) else [given]))
    except TypeError:
        numbers = ()
    if min(numbers, default=0) < 1:
        raise InputError(f"`{name}` takes whole numbers above 0, not {given!r:.40}.")
    return numbers


def _shape(given: Any, name: str = "shape") -> tuple[int, ...]:
    shape = _whole_numbers(name, given)
    if len(shape) > 2:
        raise InputError(f"`{name}` has {len(shape)} sides. Give a length, or an image's rows and columns.")
    return shape


def identity(shape: int | Sequence[int]) -> Dictionary:
    """A spike at each sample."""
    return Dictionary([Spikes(_shape(shape))])


def dct(shape: int | Sequence[int]) -> Dictionary:
    """Cosines: the signal is `scipy.fft.idctn(b, norm="ortho")`."""
    return Dictionary([Cosines(_shape(shape))])


def fourier(shape: int | Sequence[int]) -> Dictionary:
    """Complex exponentials: the signal is `scipy.fft.ifftn(b, norm="ortho")`."""
    return Dictionary([Exponentials(_shape(shape))])


def wavelet(name: str, shape: int | Sequence[int], levels: int | None = None) -> Dictionary:
    """A discrete wavelet of PyWavelets, such as "db4", periodic at the ends.

    By default it has as many levels as `pywt.dwt_max_level` allows.
    """
    sides = _shape(shape)
    synthesis_filters(name)  # Refuses an unknown name now.
    count = usual_levels(sides, name) if levels is None else _whole_numbers("levels", [levels])[0]
    return Dictionary([Wavelets(sides, name, count)])


def gabor(lengths: int | Sequence[int], shape: int | Sequence[int]) -> Dictionary:
    """Cosines and sines under sine windows of these `lengths`, each of which slides by half its length."""
    return Dictionary([Gabor(_shape(shape), length) for length in _whole_numbers("lengths", lengths)])


def convolution(kernel: Any, length: int | Sequence[int]) -> Dictionary:
    """The signal is `numpy.convolve(b, kernel, "same")`. For an image, `length` is its rows and columns."""
    try:
        taps = np.array(kernel, np.complex128 if np.iscomplexobj(kernel) else np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the kernel is not an array of numbers: {error}") from None
    return Dictionary([Shifts(_shape(length, "length"), taps)])
