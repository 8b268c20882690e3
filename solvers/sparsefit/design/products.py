"""A few vectors times a large dense matrix."""

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.threads import WORTH_THREADS, blas_architecture, split_among_threads

# These OpenBLAS kernels multiply a small block as it lies. For a few vectors, the usual repacking of the
# matrix takes as long as the product.
_UNPACKED_ARCHITECTURES = ("SkylakeX", "Cooperlake", "SapphireRapids")
_SMALL_BLOCK = 1e6  # multiplications
_STRIP = 12  # columns


def threaded_product(vectors: Floats, matrix: Floats) -> Floats:
    """vectors @ matrix, with the matrix's columns shared among our threads."""
    if matrix.size <= WORTH_THREADS:
        return vectors @ matrix
    count, (height, width) = len(vectors), matrix.shape
    out = np.empty((count, width))
    is_small = 1 < count <= 48 and _STRIP * vectors.size <= _SMALL_BLOCK
    in_strips = is_small and matrix.flags.f_contiguous and blas_architecture() in _UNPACKED_ARCHITECTURES
    sides = np.ascontiguousarray(vectors.T) if in_strips else vectors

    def multiply(first: int, end: int) -> None:
        if in_strips:
            whole = end - (end - first) % _STRIP
            strips = matrix.T[first:whole].reshape(-1, _STRIP, height)
            out[:, first:whole], first = (strips @ sides).reshape(-1, count).T, whole
        np.matmul(vectors, matrix[:, first:end], out=out[:, first:end])

    split_among_threads(multiply, width, matrix.size)
    return out
