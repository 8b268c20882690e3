"""The weighted lengths of cosines and sines, by FFT."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices

# The FFT errs by a few eps of the total weight, so a sum under this share of that is added up term by term.
_LEAST_SHARE = 1 / 256
_CELLS = 1 << 20


def wave_squares(weights: Floats, frequencies: Indices, is_sine: bool, period: int) -> Floats:
    """sum_t weights[..., t]*cos(2*pi*k*(t + 1/2)/period)^2 for each frequency k, or the same of the sine.

    As 2*cos(a)^2 = 1 + cos(2*a), these come from the weights' spectrum at 2*k. The period is even.
    """
    lines = weights.reshape(-1, weights.shape[-1])
    totals = lines.sum(axis=1, keepdims=True)
    spectra = np.fft.fft(lines, period)[:, 2 * frequencies % period]
    doubled = (spectra * np.exp(-2j * np.pi * frequencies / period)).real
    squares = (totals - doubled if is_sine else totals + doubled) / 2
    rows, places = np.nonzero(squares < _LEAST_SHARE * totals)
    times = np.flatnonzero(lines.any(axis=0))
    step = _CELLS // max(len(times), 1) + 1
    for first in range(0, len(rows), step):
        row, place = rows[first : first + step, None], places[first : first + step, None]
        waves = sines(wave_angles(frequencies[place], times, is_sine, period), period)
        squares[row[:, 0], place[:, 0]] = np.vecdot(lines[row, times], waves**2)
    return squares.reshape(*weights.shape[:-1], len(frequencies))


def wave_angles(frequencies: Indices | int, times: Indices, is_sine: bool, period: int) -> Indices:
    """The j for which sin(pi*j/period) is cos(2*pi*k*(t + 1/2)/period), or the sine. It is below 2*period."""
    return (2 * frequencies * times + (frequencies + (0 if is_sine else period // 2))) % (2 * period)


def sines(angles: Indices, period: int) -> Floats:
    """sin(pi*j/period). The angle is folded into [-pi/2, pi/2] in integers, so that the zeros are exact."""
    half = period // 2
    return np.sin(np.pi / period * (half - np.abs((angles + half) % (2 * period) - period)))
