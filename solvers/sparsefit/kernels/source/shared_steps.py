"""The active-set solver's two large steps, halved for a partner where that is worth it."""

import cython

from sparsefit.kernels.source.cholesky import forward
from sparsefit.kernels.source.partner import Halves, Partner
from sparsefit.kernels.source.vectors import Index, Integers, Reals, add_rows

WORTH_HALVING = cython.declare(cython.const[Index], 250_000)  # multiplications


@cython.final
@cython.cclass
class RowSum(Halves):
    """`add_rows`, in two stretches of the rows."""

    target: Reals
    matrix: Reals
    stride: Index
    rows: Integers
    factors: Reals
    count: Index
    length: Index

    @cython.cfunc
    @cython.nogil
    def run_half(self, is_second: cython.bint) -> cython.void:
        middle = self.length // 16 * 8
        first, length = middle if is_second else 0, self.length - middle if is_second else middle
        add_rows(
            self.target + first, self.matrix + first, self.stride, self.rows, self.factors, self.count, length
        )

    @cython.cfunc
    @cython.nogil
    def run(self, partner: Partner) -> cython.void:
        if self.count * self.length > WORTH_HALVING:
            partner.run(self)
        else:
            add_rows(self.target, self.matrix, self.stride, self.rows, self.factors, self.count, self.length)


@cython.final
@cython.cclass
class ForwardSolves(Halves):
    """`forward`, for two shares of the sides."""

    upper: Reals
    stride: Index
    size: Index
    sides: Reals
    count: Index

    @cython.cfunc
    @cython.nogil
    def run_half(self, is_second: cython.bint) -> cython.void:
        middle = (self.count + 2) // 4 * 2
        first, count = middle if is_second else 0, self.count - middle if is_second else middle
        forward(self.upper, self.stride, self.size, self.sides + first * self.stride, count)

    @cython.cfunc
    @cython.nogil
    def run(self, partner: Partner) -> cython.void:
        if self.count > 2 and self.count * self.size * self.size > 4 * WORTH_HALVING:
            partner.run(self)
        else:
            forward(self.upper, self.stride, self.size, self.sides, self.count)
