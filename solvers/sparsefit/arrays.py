"""The kinds of array that the package passes around, and the small operations on them that NumPy lacks."""

from __future__ import annotations

import ctypes
from typing import Any, TypeAlias

import numpy as np

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Indices: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Mask: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
# A structured array with one record per point of a path or per response.
Records: TypeAlias = np.ndarray[Any, np.dtype[np.void]]

EPSILON = float(np.finfo(np.float64).eps)
# Squares of lengths in this range are normal float64 numbers.
LONGEST, SHORTEST = 1e150, 1e-150


def padded_length(columns: int, size: int = 8) -> int:
    """A row's numbers of `size` bytes, to an odd number of cache lines unless the row is short.

    A vector load that straddles two lines costs double, and with an even number a column would fall into
    few cache sets.
    """
    line = 64 // size
    return columns if columns < 8 * line else line * (-(-columns // line) | 1)


def aligned_table(rows: int, columns: int, kind: Any = np.float64) -> Any:
    """An uninitialized table whose padded rows start on cache lines."""
    size = np.dtype(kind).itemsize
    stride = padded_length(columns, size)
    buffer = np.empty(rows * stride + 64 // size, kind)
    # `buffer.ctypes.data` takes several times as long.
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % 64 // size
    return buffer[skip : skip + rows * stride].reshape(rows, stride)[:, :columns]


def ranges(starts: Indices, chosen: Indices) -> Indices:
    """Concatenate `arange(starts[g], starts[g + 1])` for each g in `chosen`."""
    sizes = starts[chosen + 1] - starts[chosen]
    ends = np.cumsum(sizes)
    return np.repeat(starts[chosen] - ends + sizes, sizes) + np.arange(ends[-1] if len(ends) else 0)


def distinct(numbers: Indices) -> Indices:
    """Of numbers from 0, rising. `np.unique` imports the masked arrays, which is 4% of a small run."""
    return np.flatnonzero(np.bincount(numbers))


def offsets(sizes: Any) -> Indices:
    """Return 0 and the running totals of `sizes`: where each run starts, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def two_sum(left: Any, right: Any) -> tuple[Floats, Floats]:
    """The rounded sum, and exactly what rounding left out of it."""
    total = left + right
    taken = total - left
    return total, (left - (total - taken)) + (right - taken)


def length_of(values: Floats) -> float:
    """The Euclidean length of all the entries, whose squares might overflow."""
    unit = np.abs(values).max(initial=0.0)
    return float(unit * np.linalg.norm(values / unit)) if unit else 0.0


def both_parts(index: Indices) -> Indices:
    """Where complex numbers lie once their real and imaginary parts are side by side."""
    parts = np.repeat(2 * index, 2)
    parts[1::2] += 1
    return parts


def side_by_side(values: Any) -> Floats:
    """Each complex number as its real and imaginary part, along the last axis."""
    parts: Floats = np.ascontiguousarray(values, np.complex128).view(np.float64)
    return parts


def to_pairs(rows: Any) -> Floats:
    """Each complex row as two: its real part, and then its imaginary part."""
    return np.stack([rows.real, rows.imag], axis=1).reshape(2 * len(rows), *rows.shape[1:])


def from_pairs(pairs: Floats) -> Any:
    """The reverse."""
    rows = np.empty(pairs[::2].shape, np.complex128)
    rows.real, rows.imag = pairs[::2], pairs[1::2]
    return rows
