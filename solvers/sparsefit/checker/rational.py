"""Vectors, matrices and linear systems of rational numbers."""

from __future__ import annotations

import math
import operator
from fractions import Fraction
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.statement import Statement

_ROOT_BITS = 128


def fractions(values: Any) -> Any:
    return np.array([Fraction(value) for value in np.asarray(values, np.float64).tolist()], dtype=object)


def root_above(square: Fraction) -> Fraction:
    """A binary fraction that is at least sqrt(square), and within 2^-128 of it in relative terms."""
    if not square:
        return Fraction(0)
    scale = Fraction(2) ** (
        _ROOT_BITS - (square.numerator.bit_length() - square.denominator.bit_length()) // 2
    )
    return (math.isqrt(math.ceil(square * scale * scale) - 1) + 1) / scale


def solve_consistent(gram: Any, side: Any) -> Any:
    """One solution of G x = side, for positive semidefinite G with `side` in its range."""
    table = np.column_stack([gram, side])
    for i in range(len(side)):
        if table[i, i]:  # Otherwise the whole row is zero.
            table[i] = table[i] / table[i, i]
            for other in range(len(side)):
                if other != i and table[other, i]:
                    table[other] = table[other] - table[other, i] * table[i]
    return table[:, -1]


def _entries(block: Any, rows: Indices) -> list[tuple[Indices, Indices, Floats]]:
    if isinstance(block, np.ndarray):
        places = np.nonzero(block)
        return [(rows[places[0]], places[1], block[places].astype(np.float64))]
    entries = block.tocoo()
    return [(rows[entries.row], entries.col, entries.data)]


class ExactMatrix:
    """A's entries as Python integers over one power of two."""

    def __init__(self, statement: Statement) -> None:
        self.shape = statement.design.shape
        parts = statement.design.reduce(_entries, operator.add, np.arange(self.shape[0]))
        self._rows, self._columns, values = map(np.concatenate, zip(*parts, strict=True))
        mantissas, exponents = np.frexp(values)
        least = int(exponents.min(initial=0))
        self._integers = np.ldexp(mantissas, 53).astype(np.int64).astype(object) << (
            exponents - least
        ).astype(object)
        self._unit = Fraction(2) ** (least - 53)

    def product(self, vector: Any, transposed: bool = False, power: int = 1) -> Any:
        """A @ vector or A' @ vector, with A's entries raised to `power`."""
        inputs, outputs = (self._rows, self._columns) if transposed else (self._columns, self._rows)
        denominator = math.lcm(*(value.denominator for value in vector))
        numerators = np.array([int(value * denominator) for value in vector], dtype=object)
        used = np.flatnonzero((numerators != 0)[inputs])
        sums = np.zeros(self.shape[transposed], dtype=object)
        np.add.at(sums, outputs[used], self._integers[used] ** power * numerators[inputs[used]])
        return sums * (self._unit**power / denominator)

    def gram(self, index: Indices, weights: Any) -> Any:
        """The weighted Gram matrix of a few columns."""
        used, table = (
            np.flatnonzero(np.isin(self._columns, index)),
            np.zeros((len(index), self.shape[0]), dtype=object),
        )
        table[np.searchsorted(index, self._columns[used]), self._rows[used]] = self._integers[used]
        denominator = math.lcm(*(weight.denominator for weight in weights))
        numerators = np.array([int(weight * denominator) for weight in weights], dtype=object)
        return (table * numerators) @ table.T * (self._unit**2 / denominator)
