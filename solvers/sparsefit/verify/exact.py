"""A bound on the gap in rational arithmetic, with no assumption about floating point.

Every float64 is a rational number, so the residual, the dual point and its correlations are exact. Only
square roots are not, and each is rounded in the direction that makes the bound larger.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.errors import InputError
from sparsefit.verify.claims import Claimed
from sparsefit.verify.statement import Statement

MOST_ENTRIES = 10_000_000  # stored entries, rows and columns
MOST_WORK = 200_000_000  # those times the points
MOST_SOLVED = 40  # columns in one exact linear system
_ROOT_BITS = 128
_ZERO = Fraction(0)


def _fractions(values: Any) -> Any:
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


class ExactReferee:
    def __init__(self, statement: Statement, solver: str, lambdas: Floats) -> None:
        _check_limits(statement, solver, lambdas)
        self._statement, self._options = statement, statement.options
        self._matrix, self._weights = ExactMatrix(statement), _fractions(statement.row_weights)
        self._total, width = self._weights.sum(), statement.design.shape[1]
        self._means, self._variances = _fractions(np.zeros(width)), _fractions(np.ones(width))
        if self._options["intercept"] or self._options["standardize"]:
            means = self._matrix.product(self._weights, True) / self._total
            variances = self._matrix.product(self._weights, True, 2) / self._total - means * means
            if self._options["standardize"]:
                self._variances = np.where(variances > means * means / 2**96, variances, self._variances)
            if self._options["intercept"]:
                self._means = means
        self._grams = (
            [self._gram(group) for group in statement.members] if self._options["orthonormalize"] else None
        )

    def _gram(self, index: Indices) -> Any:
        return (
            self._matrix.gram(index, self._weights)
            - np.outer(self._means[index], self._means[index]) * self._total
        )

    def _dual_point(self, residual: Any, b: Any, lam: float) -> tuple[Any, Any]:
        """Project the residual off the intercept and the unpenalized columns; also return A'(w*theta)."""
        if self._options["intercept"]:
            residual = residual - self._weights @ residual / self._total
        theta, free = residual, self._statement.free_columns(lam)
        correlations = gradient = self._matrix.product(self._weights * theta, True)
        held = free[b[free] > 0] if self._options["positive"] else free
        while True:
            if len(held):
                step = _fractions(np.zeros(len(b)))
                step[held] = solve_consistent(self._gram(held), gradient[held])
                theta = residual - self._matrix.product(step) + self._means @ step
                correlations = self._matrix.product(self._weights * theta, True)
            rising = free[correlations[free] > 0]
            if not len(rising):
                return theta, correlations
            held = np.union1d(held, rising)

    def bound(
        self, response: Floats, coefficients: Floats, intercept: float, lam: float
    ) -> tuple[Fraction, Fraction]:
        """Return the objective, rounded up, and a number that its excess over the optimum cannot pass."""
        options, weights = self._options, self._weights
        y, b = _fractions(response), _fractions(coefficients)
        ridge, l1 = Fraction(options["ridge"]), Fraction(options["l1"])
        residual = y - Fraction(intercept) - self._matrix.product(b)
        theta, c = self._dual_point(residual, b, lam)
        charge, rho, groups = Fraction(0), Fraction(1), []
        for number, (group, weight) in enumerate(
            zip(self._statement.members, self._statement.group_weights, strict=True)
        ):
            if weight == math.inf:
                continue
            threshold, variances = Fraction(lam) * Fraction(weight), self._variances[group]
            if self._grams is None:
                square = (b[group] * b[group]) @ variances
                charge += l1 * sum(map(root_above, b[group] * b[group] * variances))
                allowed = np.maximum(c[group], 0) if options["positive"] else c[group]
                squares = allowed * allowed / variances
                excess = root_above(
                    sum(max(root_above(each) - l1, _ZERO) ** 2 for each in squares) + _ZERO
                    if l1
                    else squares.sum()
                )
            else:
                square = b[group] @ self._grams[number] @ b[group] / self._total
                excess = root_above(self._total * c[group] @ solve_consistent(self._grams[number], c[group]))
            charge += threshold * root_above(square) + ridge / 2 * square
            rho = max(rho, (excess + l1) / (threshold + l1)) if threshold + l1 else rho
            groups.append((excess, threshold))
        along, energy = (weights * theta) @ y, (weights * theta) @ theta

        def dual(scale: Fraction) -> Fraction:
            # Dividing by `scale` shrinks an excess at least to (excess + l1)/scale - l1.
            over = (
                sum(max((excess + l1) / scale - l1 - threshold, _ZERO) ** 2 for excess, threshold in groups)
                if ridge
                else 0
            )
            return Fraction(along / scale - energy / (2 * scale**2) - (over / (2 * ridge) if ridge else 0))

        best = max(dual(rho), dual(Fraction(1))) if ridge else dual(rho)
        primal = (weights * residual) @ residual / 2
        if options["l1_bound"] is None:
            primal += charge
        else:
            best -= Fraction(lam) * Fraction(options["l1_bound"])
        return primal, max(primal - max(best, Fraction(0)), Fraction(0))


def _check_limits(statement: Statement, solver: str, lambdas: Floats) -> None:
    options, design = statement.options, statement.design
    if solver not in ("lasso", "group-lasso") or options["loss"] != "squared" or options["smooth"]:
        raise InputError(
            "--exact covers the lasso and group lasso with the squared loss and no --smooth. Leave it out."
        )
    entries = (design.pass_cost / 4 if design.is_sparse else design.shape[0] * design.shape[1]) + 30 * sum(
        design.shape
    )
    solved = len(statement.free_columns(lambdas.min()))
    work = (entries + design.shape[0] * solved**2) * len(lambdas)
    if options["orthonormalize"]:
        sizes = np.bincount(statement.group_of)
        solved, work = (
            max(solved, sizes.max()),
            work + len(sizes) * entries / 50 + len(lambdas) * np.sum(sizes**5.0),
        )
    if entries > MOST_ENTRIES or work > MOST_WORK:
        raise InputError(
            f"--exact would take too long here. Its limits are {MOST_ENTRIES:,} entries and {MOST_WORK:,} "
            f"entries times points, and this needs {entries:,.0f} and {work:,.0f}. Verify without it."
        )
    if solved > MOST_SOLVED:
        raise InputError(
            f"--exact takes at most {MOST_SOLVED} unpenalized columns, "
            "or columns in an orthonormalized group, "
            f"and this has {solved}. Verify without it."
        )


def exact_gaps(statement: Statement, claimed: Claimed) -> Iterator[tuple[float, bool]]:
    """For each point, a float that is at least its gap, and whether the gap meets the tolerance."""
    certificate, options = claimed.certificate, statement.options
    lambdas = claimed.figures.get("lambda", np.ones(1))
    referee = ExactReferee(statement, certificate["solver"], lambdas)
    for point, lam in enumerate(lambdas.tolist()):
        response = statement.response[:, point if certificate["kind"] == "responses" else 0]
        primal, gap = referee.bound(
            response, claimed.coefficients(point, point + 1)[0], claimed.intercepts[point], lam
        )
        is_exact_fit = primal <= Fraction(1e-20) * Fraction(
            float(statement.row_weights @ np.square(response, dtype=float))
        )
        proved = is_exact_fit or gap <= max(
            Fraction(options["tol"]) * (primal - gap), Fraction(options["abs_tol"])
        )
        rounded = float(gap) if gap < 1e308 else math.inf
        yield rounded if rounded >= gap else math.nextafter(rounded, math.inf), proved
