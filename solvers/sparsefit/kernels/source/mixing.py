"""Anderson mixing ("Iterative procedures for nonlinear integral equations", 1965; Walker and Ni, 2011)."""

import cython
import numpy as np
from cython.cimports.libc.math import isfinite, sqrt

from sparsefit.kernels.source.cholesky import append, backward, forward, remainder
from sparsefit.kernels.source.vectors import Index, Reals, add_scaled, copy, dot, fill, reals

MEMORY = cython.declare(cython.const[Index], 6)  # the results that are mixed


@cython.final
@cython.cclass
class Mixer:
    """For each of several iterations, the affine combination of its last results whose move is shortest."""

    width: Index
    scales: Reals  # in which moves are measured
    histories: Reals
    history_size: Index
    factor: Reals
    weights: Reals
    _buffer: object

    @cython.cfunc
    @cython.exceptval(-1)
    def prepare(self, count: Index, width: Index, scales: Reals) -> cython.int:
        """A history holds the results, their moves, the moves' Gram matrix, and their squared errors."""
        self.width, self.scales = width, scales
        self.history_size = MEMORY * (2 * width + MEMORY + 1)
        self._buffer = np.empty(count * self.history_size + MEMORY * (MEMORY + 1))
        self.factor = reals(self._buffer)
        self.weights = self.factor + MEMORY * MEMORY
        self.histories = self.weights + MEMORY
        return 0

    @cython.cfunc
    @cython.nogil
    def mix(self, which: Index, step: Index, point: Reals, result: Reals, noise: float) -> cython.void:
        """Step number `step` led from `point` to `result`. Overwrite `point` with the mix.

        `noise` is the squared error of the move. It keeps rough results from spoiling exact ones.
        """
        width, slot, held = self.width, step % MEMORY, min(step + 1, MEMORY)
        results = self.histories + which * self.history_size
        moves = results + MEMORY * width
        products = moves + MEMORY * width
        noises = products + MEMORY * MEMORY
        move = moves + slot * width
        for j in range(width):
            move[j] = (result[j] - point[j]) * self.scales[j]
        copy(results + slot * width, result, width)
        noises[slot] = noise
        for other in range(held):
            products[slot * MEMORY + other] = dot(move, moves + other * width, width)
            products[other * MEMORY + slot] = products[slot * MEMORY + other]
        if not self.find_weights(products, noises, noise == 0, held):
            copy(point, result, width)
            return
        fill(point, 0.0, width)
        for other in range(held):
            add_scaled(point, self.weights[other], results + other * width, width)

    @cython.cfunc
    @cython.nogil
    def find_weights(self, products: Reals, noises: Reals, is_exact: cython.bint, held: Index) -> cython.bint:
        """Minimize w'Pw subject to sum w = 1. Return whether that could be done."""
        weights = self.weights
        for i in range(held):
            copy(weights, products + i * MEMORY, i)
            diagonal = products[i * MEMORY + i] * (1 + 1e-10) + (noises[i] if is_exact else 0.0)
            square = remainder(self.factor, MEMORY, i, weights, diagonal)
            if not square > 0:
                return False
            append(self.factor, MEMORY, i, weights, sqrt(square))
        fill(weights, 1.0, held)
        forward(self.factor, MEMORY, held, weights, 1)
        backward(self.factor, MEMORY, held, weights)
        total = 0.0
        for i in range(held):
            total += weights[i]
        for i in range(held):
            weights[i] /= total
        return isfinite(total) and total > 0
