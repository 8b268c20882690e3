"""Complementary pairs: two disjoint halves of the rows, each with half of every class."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Indices, Mask
from sparsefit.errors import InputError
from sparsefit.model.data import Data

_LEAST_ROWS = 2  # of a half


class Halves:
    """Halves 2k and 2k + 1 are pair k. Rows of no weight are in neither, nor is a class's odd row.

    A pair depends on the seed and its own number alone. It is drawn from PCG64's raw bits, which NumPy keeps
    the same in every release, so a saved result can be checked by drawing it again.
    """

    def __init__(self, data: Data, seed: int) -> None:
        self._seed, self._height = seed, data.raw.shape[0]
        weighted = data.targets().row_weights > 0
        classes = data.loss_kind.classes(data.response)
        self._drawn: tuple[int, Mask] | None = None  # the last pair
        self.is_stratified = classes is not None
        classes = np.zeros(self._height, np.int64) if classes is None else classes
        self._piles = [np.flatnonzero(weighted & (classes == number)) for number in range(classes.max() + 1)]
        self.size = sum(len(pile) // 2 for pile in self._piles)
        for number, name in data.loss_kind.needed_classes(data.targets()).items():
            if np.count_nonzero(weighted & (classes == number)) < 2:
                raise InputError(
                    f"the response has {name} on fewer than two rows, so a half would lack it. Stability "
                    "selection needs two such rows or more.",
                    about_data=True,
                )
        if self.size < _LEAST_ROWS:
            raise InputError(
                f"{np.count_nonzero(weighted)} rows are too few to halve: each half needs {_LEAST_ROWS}.",
                about_data=True,
            )

    def _draw(self, pair: int) -> Mask:
        """The lowest keys of each class are one half, and the highest the other."""
        keys = np.random.PCG64([self._seed, pair]).random_raw(self._height)
        # The row's number takes the last bits, so that no two keys are equal.
        keys <<= np.uint64(self._height.bit_length())
        keys |= np.arange(self._height, dtype=np.uint64)
        masks = np.zeros((2, self._height), bool)
        for pile in filter(len, self._piles):
            rows = slice(None) if len(pile) == self._height else pile
            own = keys[rows]
            median = np.partition(own, len(pile) // 2)[len(pile) // 2]
            masks[0, rows] = own < median
            masks[1, rows] = own > median if len(pile) % 2 else own >= median
        return masks

    def mask(self, half: int) -> Mask:
        drawn = self._drawn
        if drawn is None or drawn[0] != half // 2:
            drawn = self._drawn = half // 2, self._draw(half // 2)
        mask: Mask = drawn[1][half % 2]
        return mask

    def rows(self, half: int) -> Indices:
        return np.flatnonzero(self.mask(half))
