"""Each group's own block of the Gram matrix, and its top eigenvalue. Both are found when first needed."""

import cython
import numpy as np
from cython.cimports.libc.math import sin

from sparsefit.kernels.source.penalty import Terms
from sparsefit.kernels.source.quadratic import Quadratic
from sparsefit.kernels.source.vectors import (
    Index,
    Integers,
    Reals,
    copy,
    fill,
    integers,
    next_line,
    norm,
    reals,
    short_dot,
)

# Up to this size a group's block is kept whole; past it, only the diagonal.
LARGEST_BLOCK = cython.declare(cython.const[Index], 64)


@cython.final
@cython.cclass
class Blocks:
    terms: Terms
    quadratic: Quadratic
    identity: Integers  # 0, 1, 2, ...
    starts: Integers  # of each group's entries
    entries: Reals
    tops: Reals  # negative until the group is studied
    vector: Reals
    product: Reals
    image: Reals
    _buffers: object

    def __init__(self, terms: Terms, quadratic: Quadratic) -> None:
        self.terms, self.quadratic = terms, quadratic
        whole = np.arange(terms.width + terms.count + 1, dtype=np.int64)
        self.identity = integers(whole)
        self.starts = self.identity + terms.width
        self.starts[0] = 0
        for group in range(terms.count):
            size = terms.size(group)
            self.starts[group + 1] = self.starts[group] + (size if size > LARGEST_BLOCK else size * size)
        image_length = quadratic.length + 8 if terms.widest > LARGEST_BLOCK else 8
        real = np.empty(self.starts[terms.count] + terms.count + 2 * terms.widest + image_length)
        self._buffers, self.entries = (whole, real), reals(real)
        self.tops = self.entries + self.starts[terms.count]
        self.vector = self.tops + terms.count
        self.product, self.image = self.vector + terms.widest, next_line(self.vector + 2 * terms.widest)
        fill(self.tops, -1.0, terms.count)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def of(self, group: Index) -> Reals:
        return self.entries + self.starts[group]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def diagonal(self, group: Index, column: Index) -> float:
        size = self.terms.size(group)
        return self.of(group)[(column - self.terms.starts[group]) * (1 if size > LARGEST_BLOCK else size + 1)]

    @cython.cfunc
    @cython.inline
    @cython.nogil
    def curvature(self, group: Index) -> float:
        """About the top eigenvalue. Ask this before anything else of a group."""
        if self.tops[group] < 0:
            self.study(group)
        return self.tops[group]

    @cython.cfunc
    @cython.nogil
    def apply(self, group: Index, x: Reals, out: Reals) -> cython.void:
        start, size = self.terms.starts[group], self.terms.size(group)
        if size > LARGEST_BLOCK:
            fill(self.image, 0.0, self.quadratic.length)
            self.quadratic.push(self.image, self.identity + start, x, size)
            self.quadratic.read(self.image, self.identity + start, out, size)
        else:
            for i in range(size):
                out[i] = short_dot(self.of(group) + i * size, x, size)

    @cython.cfunc
    @cython.nogil
    def along(self, group: Index, x: Reals) -> float:
        """x' block x."""
        self.curvature(group)
        self.apply(group, x, self.product)
        return max(short_dot(x, self.product, self.terms.size(group)), 0.0)

    @cython.cfunc
    @cython.nogil
    def study(self, group: Index) -> cython.void:
        """Store the block, and its top eigenvalue by power iteration."""
        start, size, block = self.terms.starts[group], self.terms.size(group), self.of(group)
        for i in range(size):
            if size > LARGEST_BLOCK:
                block[i] = self.quadratic.entry(start + i, start + i)
            else:
                for other in range(i + 1):
                    block[i * size + other] = self.quadratic.entry(start + i, start + other)
                    block[other * size + i] = block[i * size + other]
        if self.quadratic.is_round(start, size):
            self.tops[group] = max(block[0], 0.0)
            return
        for i in range(size):
            # No whole-number combination of these is zero, so a tidy block cannot hide its top from them.
            self.vector[i] = 1.5 + sin(i + 1.0)
        top = 0.0
        for _ in range(20):
            self.apply(group, self.vector, self.product)
            top = norm(self.product, size)
            if top == 0:
                break
            for i in range(size):
                self.vector[i] = self.product[i] / top
        # The estimate is from below, and a step descends as long as it is more than half the truth.
        self.tops[group] = 1.05 * top

    @cython.cfunc
    @cython.nogil
    def inherit(self, earlier: Blocks, positions: Integers) -> cython.void:  # noqa: F821
        """Take what it has studied. Its columns are now at `positions`, or gone if those are -1."""
        group: Index = 0
        for old in range(earlier.terms.count):
            start = positions[earlier.terms.starts[old]]
            if start < 0 or earlier.tops[old] < 0:
                continue
            while self.terms.starts[group] < start:
                group += 1
            self.tops[group] = earlier.tops[old]
            copy(self.of(group), earlier.of(old), earlier.starts[old + 1] - earlier.starts[old])
