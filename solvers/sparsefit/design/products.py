"""A few vectors times a large dense matrix, shared among the run's threads."""

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.threads import WORTH_THREADS, blas_architecture, split_among_threads, thread_count

# These OpenBLAS kernels multiply a small block as it lies. For a few vectors, the usual repacking of the
# matrix takes as long as the product.
_UNPACKED_ARCHITECTURES = ("SkylakeX", "Cooperlake", "SapphireRapids")
_SMALL_BLOCK = 1e6  # multiplications
_STRIP = 12  # columns
# A product of this many vectors takes about as long again as reading the matrix.
_VECTORS_PER_READ = 4
# A thread's rows, for each vector, above which adding the threads' sums is a small part of the product.
_ROWS_PER_SUM = 16
# `matmul` keeps Python's lock if its result has no more entries than this, however long it takes.
_LOCKED_ENTRIES = 500


def block_product(vectors: Floats, block: Floats) -> Floats:
    """vectors @ block. `dot` always lets other threads run, but would copy a block that has gaps."""
    product: Floats = np.dot(vectors, block) if block.flags.forc else vectors @ block
    return product


def threaded_product(vectors: Floats, matrix: Floats) -> Floats:
    """vectors @ matrix. Each thread reads one stretch of memory, where the shapes allow."""
    work = matrix.size * (1 + (len(vectors) - 1) / _VECTORS_PER_READ)
    if work <= WORTH_THREADS:
        return vectors @ matrix
    threads = thread_count()
    if threads > 1 and matrix.flags.c_contiguous and len(matrix) >= _ROWS_PER_SUM * threads * len(vectors):
        return _by_rows(vectors, matrix, work)
    return _by_columns(vectors, matrix, work)


def _by_rows(vectors: Floats, matrix: Floats, work: float) -> Floats:
    def multiply(first: int, end: int) -> Floats:
        return block_product(vectors[:, first:end], matrix[first:end])

    total, *others = split_among_threads(multiply, len(matrix), work)
    for part in others:
        total += part
    return total


def _by_columns(vectors: Floats, matrix: Floats, work: float) -> Floats:
    count = len(vectors)
    height, width = matrix.shape
    out = np.empty((count, width))
    is_small = 1 < count <= 48 and _STRIP * vectors.size <= _SMALL_BLOCK
    in_strips = is_small and matrix.flags.f_contiguous and blas_architecture() in _UNPACKED_ARCHITECTURES
    sides = np.ascontiguousarray(vectors.T) if in_strips else vectors

    def multiply(first: int, end: int) -> None:
        if in_strips:
            whole = end - (end - first) % _STRIP
            strips = matrix.T[first:whole].reshape(-1, _STRIP, height)
            out[:, first:whole] = (strips @ sides).reshape(-1, count).T
            first = whole
        if count * (end - first) > _LOCKED_ENTRIES:
            np.matmul(vectors, matrix[:, first:end], out=out[:, first:end])
        else:
            out[:, first:end] = block_product(vectors, matrix[:, first:end])

    split_among_threads(multiply, width, work)
    return out
