"""Vectors, matrices and linear systems of rational numbers."""

from __future__ import annotations

import math
import operator
from fractions import Fraction
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.entries import nonzero_entries
from sparsefit.checker.statement import Statement

_ROOT_BITS = 128


def fractions(values: Any) -> Any:
    return np.array([Fraction(value) for value in np.asarray(values, np.float64).tolist()], dtype=object)


def root_above(square: Fraction) -> Fraction:
    """A binary fraction that is at least sqrt(square), and within 2^-128 of it in relative terms."""
    if not square:
        return Fraction(0)
    bits = square.numerator.bit_length() - square.denominator.bit_length()
    scale = Fraction(2) ** (_ROOT_BITS - bits // 2)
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


def _over_one_denominator(vector: Any) -> tuple[Any, int]:
    denominator = math.lcm(*(value.denominator for value in vector))
    return np.array([int(value * denominator) for value in vector], dtype=object), denominator


def _entries(block: Any, rows: Indices) -> list[tuple[Indices, Indices, Floats]]:
    places, columns, values = nonzero_entries(block)
    return [(rows[places], columns, values)]


class ExactMatrix:
    """A's entries as Python integers over one power of two."""

    def __init__(self, statement: Statement) -> None:
        self.shape = statement.design.shape
        parts = statement.design.reduce(_entries, operator.add, np.arange(self.shape[0]))
        self._rows, self._columns, values = map(np.concatenate, zip(*parts, strict=True))
        mantissas, exponents = np.frexp(values)
        least = int(exponents.min(initial=0))
        shifts = (exponents - least).astype(object)
        self._integers = np.ldexp(mantissas, 53).astype(np.int64).astype(object) << shifts
        self._unit = Fraction(2) ** (least - 53)

    def product(self, vector: Any, transposed: bool = False, power: int = 1) -> Any:
        """A @ vector or A' @ vector, with A's entries raised to `power`."""
        inputs, outputs = (self._rows, self._columns) if transposed else (self._columns, self._rows)
        numerators, denominator = _over_one_denominator(vector)
        used = np.flatnonzero((numerators != 0)[inputs])
        sums = np.zeros(self.shape[transposed], dtype=object)
        np.add.at(sums, outputs[used], self._integers[used] ** power * numerators[inputs[used]])
        return sums * (self._unit**power / denominator)

    def gram(self, index: Indices, weights: Any) -> Any:
        """The weighted Gram matrix of a few columns."""
        used = np.flatnonzero(np.isin(self._columns, index))
        table = np.zeros((len(index), self.shape[0]), dtype=object)
        table[np.searchsorted(index, self._columns[used]), self._rows[used]] = self._integers[used]
        numerators, denominator = _over_one_denominator(weights)
        return (table * numerators) @ table.T * (self._unit**2 / denominator)
