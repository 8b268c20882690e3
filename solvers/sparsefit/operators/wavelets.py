"""A wavelet basis, periodic at the ends. PyWavelets gives the filters, and a kernel applies them."""

from __future__ import annotations

import math
from itertools import product
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.errors import InputError
from sparsefit.kernels import compiled
from sparsefit.operators.family import Family, Shape, place_words
from sparsefit.records import cached_property


def synthesis_filters(name: str) -> tuple[Floats, Floats]:
    """The low one and the high one."""
    try:
        import pywt
    except ImportError:
        raise InputError("a wavelet needs PyWavelets. Install sparsefit with its `wavelets` extra.") from None
    if name not in pywt.wavelist(kind="discrete"):
        raise InputError(
            f"there is no wavelet {name!r:.40}. Name a discrete one of PyWavelets, such as haar, db4 or sym8."
        )
    wavelet = pywt.Wavelet(name)
    return np.array(wavelet.rec_lo), np.array(wavelet.rec_hi)


def usual_levels(shape: Shape, name: str) -> int:
    """PyWavelets' rule, which leaves the coarsest band about as long as the filter; but at least 1."""
    taps = len(synthesis_filters(name)[0])
    return max((min(shape) // (taps - 1)).bit_length() - 1, 1)


def _halved(length: int, times: int) -> int:
    return -(-length // 2**times)


class Wavelets(Family):
    """The coefficients are laid out as by `pywt.coeffs_to_array`, coarsest first.

    Where a band has an odd length, its last sample goes on to the next level as it is. So there are as many
    atoms as samples at any length, and orthogonal filters give an orthonormal basis.
    """

    place_names = ("sample", "level")

    def __init__(self, shape: Shape, name: str, levels: int) -> None:
        most = min(shape).bit_length() - 1
        if not 1 <= levels <= most:
            remedy = f"Take from 1 to {most}." if most else "It needs two samples along each side."
            raise InputError(f"a signal of shape {shape} cannot have {levels} levels of wavelets. {remedy}")
        super().__init__(shape)
        self.name, self.levels = name, levels

    @property
    def spec(self) -> str:
        return f"wavelet:{self.name}:{self.levels}"

    @property
    def label(self) -> str:
        return self.name

    @cached_property
    def _filters(self) -> tuple[Floats, Floats]:
        return synthesis_filters(self.name)

    @property
    def work(self) -> float:
        return 2.0 * len(self._filters[0]) * self.size

    def _transform(self, values: Floats, merges: bool) -> Floats:
        image = np.array(values, order="C", ndmin=2)
        for level in range(self.levels)[:: -1 if merges else 1]:
            height, width = (_halved(side, level) for side in image.shape)
            compiled.wavelet_level(image, height, width, *self._filters, merges)
        return image.reshape(self.shape)

    def synthesize(self, coefficients: Floats) -> Floats:
        return self._transform(coefficients, merges=True)

    def analyze(self, signal: Floats) -> Floats:
        return self._transform(signal, merges=False)

    def _is_orthonormal(self) -> bool:
        """To the last digits, which some of the tabulated filters are not."""
        low, high = self._filters
        pairs = product((low, high), repeat=2)
        errors = np.array([np.correlate(one, other, "full")[1::2] for one, other in pairs])
        errors[[0, 3], len(low) // 2 - 1] -= 1
        return bool(np.abs(errors).max() <= 4 * EPSILON)

    def _level_atoms(self, length: int) -> Any:
        """One level's transform of a line, as a sparse matrix with a row for each sum and each detail."""
        from scipy.sparse import csr_array

        half, taps = length // 2, len(self._filters[0])
        met = (2 * np.arange(half)[:, None] + np.arange(taps) + 1 - taps // 2).ravel() % (2 * half)
        owners, odd = np.arange(half).repeat(taps), length % 2
        values = np.concatenate([*(np.tile(own, half) for own in self._filters), np.ones(odd)])
        rows = np.concatenate([owners, length - half + owners, np.full(odd, half)])
        columns = np.concatenate([met, met, np.full(odd, length - 1)])
        return csr_array((values, (rows, columns)), shape=(length, length))

    def squares(self, weights: Floats) -> Floats:
        """An image's atom is the product of two of one level, down and across, and so is its square."""
        if np.ptp(weights) == 0 and self._is_orthonormal():
            return weights
        squares, sums = np.empty(self.shape), dict[int, Any]()
        for level in range(self.levels):
            table = weights
            for axis, side in enumerate(self.shape):
                atoms = self._level_atoms(_halved(side, level))
                atoms = atoms @ sums[axis] if level else atoms
                sums[axis] = atoms[: _halved(side, level + 1)]
                table = (atoms.power(2) @ table).T
            squares[tuple(map(slice, table.shape))] = table
        return squares

    def _bands(self, columns: Indices) -> tuple[Indices, list[Any], list[Indices]]:
        """Each atom's level, where 1 is the finest; by axis, whether it is a detail, and its place."""
        places = np.unravel_index(columns, self.shape)
        ends = [np.array([_halved(side, level) for level in range(self.levels + 1)]) for side in self.shape]
        # The bands that hold a place are the first few, since they shrink.
        depths = [np.searchsorted(-own, -place) for own, place in zip(ends, places, strict=True)]
        levels = np.minimum(np.min(depths, axis=0), self.levels)
        are_details = [place >= own[levels] for own, place in zip(ends, places, strict=True)]
        within = zip(places, ends, are_details, strict=True)
        return levels, are_details, [place - own[levels] * is_detail for place, own, is_detail in within]

    def suffixes(self, columns: Indices) -> list[str]:
        levels, are_details, places = self._bands(columns)
        kinds = list(map("".join, product("ad", repeat=len(self.shape))))
        codes = np.ravel_multi_index(are_details, (2,) * len(self.shape)).tolist()
        atoms = zip(codes, levels.tolist(), place_words(places), strict=True)
        return [f"{kinds[code]}{level}_{place}" for code, level, place in atoms]

    def places(self, columns: Indices) -> tuple[Any, ...]:
        """The approximation is one level above the coarsest details."""
        levels, [is_detail], [place] = self._bands(columns)
        return np.minimum((place + 0.5) * 2.0**levels, self.size - 1), levels + ~is_detail

    def shift_classes(self) -> Indices:
        """The first of its band, if every band has an even length."""
        columns = np.arange(self.width)
        if math.gcd(*self.shape) % 2**self.levels:
            return columns
        return columns - np.ravel_multi_index(self._bands(columns)[2], self.shape)
