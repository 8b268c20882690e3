"""A few vectors times a large dense matrix, shared among the run's threads."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sparsefit.arrays import Floats, aligned_table
from sparsefit.kernels import LEVEL, compiled
from sparsefit.threads import WORTH_THREADS, blas_architecture, split_among_threads, thread_count

# These OpenBLAS kernels multiply a small block as it lies. For a few vectors, the usual repacking of the
# matrix takes as long as the product.
_UNPACKED_ARCHITECTURES = ("SkylakeX", "Cooperlake", "SapphireRapids")
_SMALL_BLOCK = 1e6  # multiplications
_NARROW_STRIP, _WIDE_STRIP = 12, 48  # columns
# A product of this many vectors takes about as long again as reading the matrix.
_VECTORS_PER_READ = 4
# A thread's rows, for each vector, above which adding the threads' sums is a small part of the product.
_ROWS_PER_SUM = 16
_WORTH_A_CHOICE = 1e4  # multiplications; a smaller product takes less time than choosing its loop
# `matmul` keeps Python's lock if its result has no more entries than this, however long it takes.
_LOCKED_ENTRIES = 500
# Our loops take 0.4 of BLAS's time for two vectors, and about 0.9 for this many. They need wide registers.
_FEW_VECTORS = 0 if LEVEL == "portable" else 8
# A function of the fitted values, such as an exponential, takes as long as this many multiplications.
FUNCTION_WORK = 20
RUN_ROWS = 8192  # the most whose fitted values are formed at once

# From the fitted values on a run of rows, which it may overwrite, to a table of the same shape.
RowFunction: TypeAlias = Callable[[Floats, slice], Floats]


def suits_own_loops(vectors: Floats, block: Floats) -> bool:
    """BLAS does as well for one vector, unless the block would first be converted to its precision."""
    least = 1 if block.itemsize < vectors.itemsize else 2
    return least <= len(vectors) <= _FEW_VECTORS and block.itemsize in block.strides and block.size > 0


def block_product(vectors: Floats, block: Floats) -> Floats:
    """vectors @ block, on one thread. Either may be in single precision only if the block is."""
    if not suits_own_loops(vectors, block):
        # `dot` always lets other threads run, but would copy a block that has gaps.
        product: Floats = np.dot(vectors, block) if block.flags.forc else vectors @ block
    elif block.strides[1] == block.itemsize:
        product = aligned_table(len(vectors), block.shape[1], vectors.dtype)
        compiled.combine(product, np.ascontiguousarray(vectors, np.float64), block)
    else:
        product = np.zeros((len(vectors), block.shape[1]))
        is_usable = vectors.strides[1] == vectors.itemsize
        compiled.add_dots(product, vectors if is_usable else np.ascontiguousarray(vectors), block.T)
    return product


def summed_over_threads(function: Callable[[int, int], Floats], length: int, work: float) -> Floats:
    total, *others = split_among_threads(function, length, work)
    for part in others:
        total += part
    return total


def sum_over_runs(run: Callable[[slice], Floats], height: int, step: int, work: float) -> Floats:
    def add(first: int, end: int) -> Floats:
        total = run(slice(first, min(first + step, end)))
        for top in range(first + step, end, step):
            total += run(slice(top, min(top + step, end)))
        return total

    return summed_over_threads(add, height, work)


def threaded_product(vectors: Floats, matrix: Floats) -> Floats:
    """vectors @ matrix. Each thread reads one stretch of memory, where the shapes allow."""
    work = matrix.size * (1 + (len(vectors) - 1) / _VECTORS_PER_READ)
    if work <= WORTH_THREADS:
        return block_product(vectors, matrix) if work > _WORTH_A_CHOICE else vectors @ matrix
    threads = thread_count()
    if (
        threads > 1
        and matrix.strides[1] == matrix.itemsize
        and len(matrix) >= _ROWS_PER_SUM * threads * len(vectors)
    ):
        return _by_rows(vectors, matrix, work)
    return _by_columns(vectors, matrix, work)


def _by_rows(vectors: Floats, matrix: Floats, work: float) -> Floats:
    def multiply(first: int, end: int) -> Floats:
        return block_product(vectors[:, first:end], matrix[first:end])

    return summed_over_threads(multiply, len(matrix), work)


def _by_columns(vectors: Floats, matrix: Floats, work: float) -> Floats:
    count = len(vectors)
    height, width = matrix.shape
    out = np.empty((count, width))
    strip = _WIDE_STRIP if _WIDE_STRIP * vectors.size <= _SMALL_BLOCK else _NARROW_STRIP
    is_small = max(_FEW_VECTORS // 2, 1) < count <= 48 and strip * vectors.size <= _SMALL_BLOCK
    is_small = is_small and matrix.itemsize == vectors.itemsize
    in_strips = is_small and matrix.flags.f_contiguous and blas_architecture() in _UNPACKED_ARCHITECTURES
    sides = np.asfortranarray(vectors) if in_strips else vectors

    def multiply(first: int, end: int) -> None:
        if in_strips:
            whole = end - (end - first) % strip
            strips = matrix.T[first:whole].reshape(-1, strip, height).swapaxes(1, 2)
            np.matmul(sides, strips, out=out[:, first:whole].reshape(count, -1, strip).swapaxes(0, 1))
            first = whole
        if count * (end - first) > _LOCKED_ENTRIES and not suits_own_loops(vectors, matrix):
            np.matmul(vectors, matrix[:, first:end], out=out[:, first:end])
        else:
            out[:, first:end] = block_product(vectors, matrix[:, first:end])

    split_among_threads(multiply, width, work)
    return out
