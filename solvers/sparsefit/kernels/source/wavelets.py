"""One level of the periodic wavelet transform, and its transpose.

For 2m samples x and filters of F taps, sum k is sum_t low[t]*x[(2k + t + 1 - F/2) mod 2m], and detail k is
the same with `high`. The sums come first. An odd sample at the end is kept as it is, as the last sum.
"""

import cython
import numpy as np

from sparsefit.kernels.source.vectors import Index, Reals, Vector, copy, fill, reals


@cython.cfunc
@cython.inline
@cython.nogil
def wrapped_place(place: Index, taps: Index, period: Index) -> Index:
    """The sample that tap `place` of the first filter meets."""
    return (place + 1 - taps // 2 + taps * period) % period


@cython.cfunc
@cython.nogil
def split_bands(
    samples: Reals, sums: Reals, length: Index, low: Reals, high: Reals, taps: Index, extended: Reals
) -> cython.void:
    half, margin = length // 2, taps // 2 - 1
    details = sums + length - half
    copy(extended + margin, samples, 2 * half)
    for i in range(margin):
        extended[i] = samples[wrapped_place(i, taps, 2 * half)]
        extended[margin + 2 * half + i] = samples[i % (2 * half)]
    fill(sums, 0.0, length)
    for tap in range(0, taps, 2):
        met = extended + tap
        low_even, low_odd, high_even, high_odd = low[tap], low[tap + 1], high[tap], high[tap + 1]
        for k in range(half):
            even, odd = met[2 * k], met[2 * k + 1]
            sums[k] += low_even * even + low_odd * odd
            details[k] += high_even * even + high_odd * odd
    if length % 2:
        sums[half] = samples[length - 1]


@cython.cfunc
@cython.nogil
def join_bands(
    samples: Reals, sums: Reals, length: Index, low: Reals, high: Reals, taps: Index, extended: Reals
) -> cython.void:
    half, margin = length // 2, taps // 2 - 1
    details = sums + length - half
    fill(extended, 0.0, 2 * (half + margin))
    for tap in range(0, taps, 2):
        met = extended + tap
        low_even, low_odd, high_even, high_odd = low[tap], low[tap + 1], high[tap], high[tap + 1]
        for k in range(half):
            total, detail = sums[k], details[k]
            met[2 * k] += low_even * total + high_even * detail
            met[2 * k + 1] += low_odd * total + high_odd * detail
    copy(samples, extended + margin, 2 * half)
    for i in range(margin):
        samples[wrapped_place(i, taps, 2 * half)] += extended[i]
        samples[i % (2 * half)] += extended[margin + 2 * half + i]
    if length % 2:
        samples[length - 1] = sums[half]


@cython.cfunc
@cython.nogil
def filter_columns(
    samples: Reals,
    table: Reals,
    stride: Index,
    height: Index,
    width: Index,
    low: Reals,
    high: Reals,
    taps: Index,
    merges: cython.bint,
) -> cython.void:
    """The same down every column at once. `samples` has rows of `width`, and `table` of `stride`."""
    half = height // 2
    if merges:
        fill(samples, 0.0, 2 * half * width)
    for k in range(half):
        sums, details = table + k * stride, table + (height - half + k) * stride
        if not merges:
            fill(sums, 0.0, width)
            fill(details, 0.0, width)
        for tap in range(0, taps, 2):
            evens = samples + wrapped_place(2 * k + tap, taps, 2 * half) * width
            odds = samples + wrapped_place(2 * k + tap + 1, taps, 2 * half) * width
            low_even, low_odd, high_even, high_odd = low[tap], low[tap + 1], high[tap], high[tap + 1]
            if merges:
                for j in range(width):
                    total, detail = sums[j], details[j]
                    evens[j] += low_even * total + high_even * detail
                    odds[j] += low_odd * total + high_odd * detail
            else:
                for j in range(width):
                    even, odd = evens[j], odds[j]
                    sums[j] += low_even * even + low_odd * odd
                    details[j] += high_even * even + high_odd * odd
    if height % 2 and merges:
        copy(samples + 2 * half * width, table + half * stride, width)
    elif height % 2:
        copy(table + half * stride, samples + 2 * half * width, width)


def wavelet_level(
    image: cython.double[:, ::1], height: Index, width: Index, low: Vector, high: Vector, merges: cython.bint
) -> None:
    """Transform the top left `height` x `width` of an image in place, or apply the transpose if it `merges`.

    A vector is an image of one row. The width is at least 2, and the filters have one even length.
    """
    taps, stride = low.shape[0], image.shape[1]
    buffer = np.empty((height + 1) * width + taps)
    table: Reals = cython.address(image[0, 0])
    between, lows, highs = reals(buffer), reals(low), reals(high)
    extended = between + height * width
    with cython.nogil:
        if merges:
            filter_columns(between, table, stride, height, width, lows, highs, taps, True)
        for row in range(height):
            if merges:
                join_bands(table + row * stride, between + row * width, width, lows, highs, taps, extended)
            else:
                split_bands(table + row * stride, between + row * width, width, lows, highs, taps, extended)
        if not merges:
            filter_columns(between, table, stride, height, width, lows, highs, taps, False)
