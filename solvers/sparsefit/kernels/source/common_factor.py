"""The part that many columns share, such as the mean of word counts, as a term of a preconditioner.

It gives G one eigenvalue far above the rest, which conjugate gradients would have to find again at every
Newton step. With e the unit vector along the sum of the normalized columns and m = Z'e, G is m m' plus a
matrix with the diagonal D = diag(G) - m^2, and by Sherman and Morrison's formula

    inverse(D + m m') r = r/D - u * u'r / (1 + m'u),  where u = m/D.
"""

import cython
import numpy as np
from cython.cimports.libc.math import sqrt

from sparsefit.kernels.source.quadratic import Quadratic
from sparsefit.kernels.source.vectors import Index, Integers, Reals, add_scaled, dot, fill, next_line, reals

# The eigenvalue, over the diagonal, from which the term saves more products than it costs.
WORTH_A_TERM = cython.declare(cython.const[cython.double], 4)
LEAST_OWN_SHARE = cython.declare(cython.const[cython.double], 1e-3)  # of a column's square that is left in D


@cython.final
@cython.cclass
class CommonFactor:
    """For groups of one. `inverses` are those of the diagonal, by column; `columns` list the support."""

    quadratic: Quadratic
    everything: Integers
    width: Index
    is_measured: cython.bint
    is_used: cython.bint
    loadings: Reals  # m, by column
    pull: Reals  # u, by position in the support
    image: Reals  # of u
    damping: float  # 1 / (1 + m'u)
    _buffer: object

    @cython.cfunc
    @cython.exceptval(-1)
    def prepare(self, quadratic: Quadratic, everything: Integers, width: Index) -> cython.int:
        self.quadratic, self.everything, self.width = quadratic, everything, width
        self._buffer = np.empty(2 * width + quadratic.length + 8)
        self.loadings = reals(self._buffer)
        self.pull, self.image = self.loadings + width, next_line(self.loadings + 2 * width)
        return 0

    @cython.cfunc
    @cython.nogil
    def measure(self, inverses: Reals, columns: Integers, size: Index) -> cython.void:
        for i in range(size):
            self.pull[i] = sqrt(inverses[columns[i]])
        self.take_image(columns, size)
        square = self.quadratic.square(self.image, columns, self.pull, size)
        self.is_measured, self.is_used = True, square > WORTH_A_TERM * size
        if self.is_used:
            self.quadratic.read(self.image, self.everything, self.loadings, self.width)
            for j in range(self.width):
                self.loadings[j] /= sqrt(square)

    @cython.cfunc
    @cython.nogil
    def take_image(self, columns: Integers, size: Index) -> cython.void:
        fill(self.image, 0.0, self.quadratic.length)
        self.quadratic.push(self.image, columns, self.pull, size)

    @cython.cfunc
    @cython.nogil
    def split_off(self, inverses: Reals, columns: Integers, size: Index) -> cython.void:
        """If the term is used, turn `inverses` into 1/D, and find u on this support."""
        if not self.is_measured:
            self.measure(inverses, columns, size)
        if not self.is_used:
            return
        total = 1.0
        for i in range(size):
            j = columns[i]
            loading = self.loadings[j]
            inverses[j] /= max(1 - loading * inverses[j] * loading, LEAST_OWN_SHARE)
            self.pull[i] = loading * inverses[j]
            total += loading * self.pull[i]
        self.damping = 1 / total
        self.take_image(columns, size)

    @cython.cfunc
    @cython.nogil
    def correct(self, residual: Reals, eased: Reals, image: Reals, size: Index) -> cython.void:
        """Add the term to `eased`, which is residual/D, and to its image."""
        along = self.damping * dot(self.pull, residual, size)
        add_scaled(eased, -along, self.pull, size)
        self.quadratic.blend(image, 1.0, self.image, -along)
