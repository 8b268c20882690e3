"""Convolution: the atoms are one kernel, moved to each sample."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import LONGEST, Floats, Indices
from sparsefit.design.sparse_columns import SPARSE_ENTRY_WORK
from sparsefit.errors import InputError
from sparsefit.operators.family import Family, Run, Shape, Values, fft_work
from sparsefit.records import cached_property

_LONGEST_DIRECT = 256  # Past this many taps an FFT is faster than the sums.
_LONGEST_SPARSE = 1024  # taps of a vector's kernel
# An FFT errs in proportion to the whole kernel. If no more than this share of an atom is seen, its products
# have lost half their digits, and it counts as unseen.
_FAINTEST = 1e-8


def _convolve_directly(values: Floats, kernel: Floats) -> Floats:
    """In full, term by term. With each row padded to the full width, an image's is a sum of vectors'."""
    if values.ndim == 1:
        return np.convolve(values, kernel)
    height, width = np.add(values.shape, kernel.shape) - 1
    line = np.pad(values, [(0, 0), (0, kernel.shape[1] - 1)]).ravel()
    full = np.zeros((height, width))
    for top, taps in enumerate(kernel):
        full[top : top + len(values)] += np.convolve(line, taps)[: len(line)].reshape(-1, width)
    return full


class Shifts(Family):
    """D b is `numpy.convolve(b, kernel, "same")`: tap (m - 1)//2 of m lies on the atom's own sample."""

    spec = "convolve"
    label = "kernel"

    def __init__(self, shape: Shape, kernel: Values) -> None:
        if kernel.ndim != len(shape) or not kernel.size or np.any(np.greater(kernel.shape, shape)):
            raise InputError(
                f"the kernel has shape {kernel.shape} and the signal {shape}. The kernel needs as many "
                "dimensions, and may not be the longer in any."
            )
        if not (np.abs(kernel) < LONGEST).all():
            raise InputError("the kernel holds NaN, an infinity or a number over 1e150. Correct it.")
        super().__init__(shape)
        self.kernel, self.is_complex = kernel, np.iscomplexobj(kernel)
        self.gain = float(np.abs(kernel).sum())
        self.is_sparse = len(shape) == 1 and kernel.size <= _LONGEST_SPARSE and not self.is_complex
        self._is_direct = len(shape) == 1 and kernel.size <= _LONGEST_DIRECT
        # The taps on either side of the centre, along each axis.
        self._before = [(taps - 1) // 2 for taps in kernel.shape]
        self._after = [taps // 2 for taps in kernel.shape]

    @property
    def work(self) -> float:
        if self.is_sparse:
            return SPARSE_ENTRY_WORK * self.kernel.size * self.size
        return 2 * fft_work(self.size, self.size)

    def _cut(self, full: Values, starts: list[int]) -> Values:
        return full[tuple(slice(start, start + side) for start, side in zip(starts, self.shape, strict=True))]

    def _transform(self, values: Values, inverts: bool = False) -> Values:
        from scipy import fft

        sides = np.add(self.shape, self.kernel.shape) - 1
        padded = [fft.next_fast_len(side, real=not self.is_complex) for side in sides.tolist()]
        transforms: Any = (fft.fftn, fft.ifftn) if self.is_complex else (fft.rfftn, fft.irfftn)
        return transforms[inverts](values, padded)

    @cached_property
    def _spectra(self) -> tuple[Values, Values]:
        """The kernel's, and that of the adjoint's kernel."""
        return self._transform(self.kernel), self._transform(np.flip(self.kernel).conj())

    def synthesize(self, coefficients: Values) -> Values:
        if self._is_direct:
            return self._cut(np.convolve(coefficients, self.kernel), self._before)
        return self._cut(
            self._transform(self._transform(coefficients) * self._spectra[0], True), self._before
        )

    def analyze(self, signal: Values) -> Values:
        if self._is_direct:
            return self._cut(np.correlate(signal, self.kernel, "full"), self._after)
        return self._cut(self._transform(self._transform(signal) * self._spectra[1], True), self._after)

    def squares(self, weights: Floats) -> Floats:
        squares = self._cut(_convolve_directly(weights, np.abs(np.flip(self.kernel)) ** 2), self._after)
        least = 0.0 if self._is_direct else (_FAINTEST * self.gain) ** 2 * weights.max()
        return np.where(squares > least, squares, 0.0)

    def shift_classes(self) -> Indices:
        """An atom that no end cuts is a shift of the first such."""
        axes = []
        for side, before, after in zip(self.shape, self._before, self._after, strict=True):
            places = np.arange(side)
            axes.append(np.where((places >= before) & (places < side - after), before, places))
        return np.ravel_multi_index(np.ix_(*axes), self.shape).ravel()

    def sparse_columns(self, columns: Indices) -> Any:
        from scipy.sparse import csc_array

        taps = np.flatnonzero(self.kernel)
        rows = columns[:, None] + (taps - self._before[0])
        is_inside = (rows >= 0) & (rows < self.size)
        starts = np.append(0, np.count_nonzero(is_inside, axis=1).cumsum())
        values = np.broadcast_to(self.kernel[taps], rows.shape)[is_inside]
        return csc_array((values, rows[is_inside], starts), shape=(self.size, len(columns)))

    def _inside(self, start: int, values: Floats) -> Run:
        return max(start, 0), values[max(-start, 0) : self.size - start]

    def atom(self, column: int) -> Run:
        if len(self.shape) > 1:
            return super().atom(column)
        return self._inside(column - self._before[0], self.kernel)

    def analyze_run(self, start: int, samples: Floats) -> Iterator[Run]:
        if len(self.shape) > 1 or len(samples) * self.kernel.size > self.work:
            yield from super().analyze_run(start, samples)
        else:
            yield self._inside(start - self._after[0], np.correlate(samples, self.kernel, "full"))
