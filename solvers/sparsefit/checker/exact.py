"""A bound on the gap in rational arithmetic, with no assumption about floating point.

Every float64 is a rational number, so the residual, the dual point and its correlations are exact. Only
square roots are not, and each is rounded in the direction that makes the bound larger. The float64 checker
may suggest a dual point, since any gives a valid bound.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.claims import Claimed, Points
from sparsefit.checker.gap import Gaps
from sparsefit.checker.losses import loss_of
from sparsefit.checker.proof import EXACT_FIT, careful_proofs
from sparsefit.checker.rational import ExactMatrix, fractions, root_above, solve_consistent
from sparsefit.checker.referee import Referee
from sparsefit.checker.rounding import RANK_CUT
from sparsefit.checker.solvers import RULES
from sparsefit.checker.span import Span
from sparsefit.checker.statement import Statement
from sparsefit.design.plan import plan
from sparsefit.errors import InputError
from sparsefit.records import record

MOST_ENTRIES = 10_000_000  # stored entries, rows and columns
MOST_WORK = 200_000_000  # those times the points
MOST_SOLVED = 40  # columns in one exact linear system
_MOST_REFINEMENTS = 24  # Each gains about 15 digits, and lengths may differ by 300.
_ZERO, _ONE = Fraction(0), Fraction(1)


@record
class _Group:
    """`charge` is at least its penalty, and `excess` at least the length of its correlations past l1."""

    threshold: Fraction
    l1: Fraction
    ridge: Fraction
    charge: Fraction
    excess: Fraction

    @property
    def scale(self) -> Fraction:
        """One at which the correlations are within the limit."""
        limit = self.threshold + self.l1
        return (self.excess + self.l1) / limit if limit else _ONE

    def conjugate(self, scale: Fraction) -> Fraction:
        """Dividing by `scale` shrinks the excess at least to (excess + l1)/scale - l1."""
        return max((self.excess + self.l1) / scale - self.l1 - self.threshold, _ZERO) ** 2 / (2 * self.ridge)


class ExactReferee:
    def __init__(self, statement: Statement, solver: str, lambdas: Floats) -> None:
        _check_limits(statement, solver, lambdas)
        self._statement, self._options = statement, statement.options
        self.referee = Referee(statement)
        self._fixed_ridges = statement.ridges(0.0)
        self._kept: dict[bytes, Any] = {}
        self._matrix, self._weights = ExactMatrix(statement), fractions(statement.row_weights)
        self._total, width = self._weights.sum(), statement.design.shape[1]
        self._means, self._variances = fractions(np.zeros(width)), fractions(np.ones(width))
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
        means = self._means[index]
        return self._matrix.gram(index, self._weights) - np.outer(means, means) * self._total

    def _solve(self, index: Indices, gram: Any, side: Any, drops: bool) -> Any:
        """Solve G x = side. If it `drops`, only on the directions that are numerically independent."""
        if not drops:
            return solve_consistent(gram, side)
        columns, key = self.referee.columns, index.tobytes()
        if key not in self._kept:
            factor = columns.factors([index], columns.weights)[0]
            basis = Span(factor * columns.varies[index] if self._grams else factor).basis
            self._kept[key] = fractions(basis.ravel()).reshape(basis.shape)
        kept = self._kept[key]
        if kept.shape[1] == len(index):
            return solve_consistent(gram, side)
        return kept @ solve_consistent(kept.T @ gram @ kept, side @ kept) if kept.size else 0 * side

    def _stepped(self, theta: Any, index: Indices, values: Any) -> tuple[Any, Any]:
        """theta less the fit of these coefficients, with its correlations A'(w*theta)."""
        step = fractions(np.zeros(len(self._means)))
        step[index] = values
        theta = theta - self._matrix.product(step) + self._means @ step
        return theta, self._matrix.product(self._weights * theta, True)

    def _less_offset(self, response: Floats) -> Any:
        offset = self._statement.offset
        return fractions(response) if offset is None else fractions(response) - fractions(offset)

    def _centred(self, vector: Any) -> Any:
        return vector - self._weights @ vector / self._total if self._options["intercept"] else vector

    def _suggested(self, gaps: Gaps) -> Any:
        """The float64 checker's dual point, refined until its anchored columns have their targets."""
        dual, scales = gaps.dual_point, self.referee.columns.scales[gaps.dual_point.held]
        theta = self._centred(fractions(dual.move.vector()))
        if dual.span is None or self._grams is not None:
            return theta
        targets, limits = dual.correlations[0, dual.held], np.abs(dual.correlations[0, dual.held]) * 2.0**-60
        correlations = self._matrix.product(self._weights * theta, True)
        for _ in range(_MOST_REFINEMENTS):
            misses = (correlations[dual.held] / fractions(scales) - fractions(targets)).astype(np.float64)
            if np.all((np.abs(misses) <= limits) | (targets == 0)):
                break
            theta, correlations = self._stepped(theta, dual.held, fractions(dual.span.solve(misses) / scales))
        return theta

    def _projected(self, start: Any, b: Any, lam: float, drops: bool) -> tuple[Any, Any]:
        """Project a vector off the unpenalized columns; also return A'(w*theta)."""
        theta, free = start, self._statement.free_columns(lam)
        correlations = gradient = self._matrix.product(self._weights * theta, True)
        held = free[b[free] > 0] if self._options["positive"] else free
        while True:
            if len(held):
                step = self._solve(held, self._gram(held), gradient[held], drops)
                theta, correlations = self._stepped(start, held, step)
                correlations[held] = _ZERO  # As they are, but for directions that were dropped.
            rising = free[correlations[free] > 0]
            if not len(rising):
                return theta, correlations
            held = np.union1d(held, rising)

    def _group(self, number: int, b: Any, c: Any, lam: float, drops: bool) -> _Group:
        """At the coefficients b and the correlations c of all the columns."""
        statement, ratio = self._statement, Fraction(self._options["l1_ratio"])
        index, weight = statement.members[number], Fraction(statement.group_weights[number])
        threshold, l1 = Fraction(lam) * ratio * weight, Fraction(statement.l1s[number])
        ridge = Fraction(self._fixed_ridges[number]) + Fraction(lam) * (1 - ratio) * bool(weight)
        b, c, variances = b[index], c[index], self._variances[index]
        if self._grams is not None:
            gram = self._grams[number]
            square, charge = b @ gram @ b / self._total, _ZERO
            excess = self._total * c @ self._solve(index, gram, c, drops)
        else:
            square, charge = (b * b) @ variances, l1 * sum(map(root_above, b * b * variances))
            pulls = np.maximum(c, 0) if self._options["positive"] else c
            squares = pulls * pulls / variances
            excess = sum(max(root_above(each) - l1, _ZERO) ** 2 for each in squares) if l1 else squares.sum()
        charge += threshold * root_above(square) + ridge / 2 * square
        return _Group(threshold, l1, ridge, charge, root_above(excess + _ZERO))

    def bound(
        self,
        response: Floats,
        coefficients: Floats,
        intercept: float,
        lam: float,
        suggestion: Gaps | None = None,
        drops: bool = False,
    ) -> tuple[Fraction, Fraction]:
        """Return the objective, rounded up, and a number that its excess over the optimum cannot pass.

        If it `drops`, that is the optimum without the directions that are numerically dependent.
        """
        options, weights = self._options, self._weights
        y, b = self._less_offset(response), fractions(coefficients)
        residual = y - Fraction(intercept) - self._matrix.product(b)
        start = self._centred(residual) if suggestion is None else self._suggested(suggestion)
        theta, c = self._projected(start, b, lam, drops)
        numbers = np.flatnonzero(np.isfinite(self._statement.group_weights)).tolist()
        groups = [self._group(number, b, c, lam, drops) for number in numbers]
        rho = max([_ONE, *(group.scale for group in groups)])
        least = max([_ONE, *(group.scale for group in groups if not group.ridge)])
        along, energy = (weights * theta) @ y, (weights * theta) @ theta

        def dual(scale: Fraction) -> Fraction:
            conjugates = sum(group.conjugate(scale) for group in groups if group.ridge)
            return Fraction(along / scale - energy / (2 * scale**2) - conjugates)

        best = max(map(dual, {rho, least}))
        primal = (weights * residual) @ residual / 2
        if options["l1_bound"] is None:
            primal += sum(group.charge for group in groups)
        else:
            best -= Fraction(lam) * Fraction(options["l1_bound"])
        return primal, max(primal - max(best, _ZERO), _ZERO)

    def null_energy(self, response: Floats) -> Fraction:
        centred = self._centred(self._less_offset(response))
        return Fraction((self._weights * centred) @ centred)


def _check_limits(statement: Statement, solver: str, lambdas: Floats) -> None:
    options, design = statement.options, statement.design
    if RULES[solver].is_pursuit or not (loss_of(statement).is_quadratic and statement.has_corners):
        raise InputError(
            "--exact covers the lasso and group lasso with the squared loss and no --smooth. Leave it out."
        )
    if statement.is_complex:
        raise InputError("--exact covers real data, since a modulus is no rational number. Leave it out.")
    if statement.bounds_energy:
        raise InputError("--exact does not cover --energy, which a fit meets only to rounding. Leave it out.")
    if statement.outputs:
        raise InputError("--exact covers fits with one output, and a --joint fit has several. Leave it out.")
    entries = plan(design, False).entries + 30 * sum(design.shape)
    solved = len(statement.free_columns(lambdas.min()))
    work = (entries + design.shape[0] * solved**2) * len(lambdas)
    if options["orthonormalize"]:
        sizes = np.bincount(statement.group_of)
        solved = max(solved, sizes.max())
        work += len(sizes) * entries / 50 + len(lambdas) * np.sum(sizes**5.0)
    if entries > MOST_ENTRIES or work > MOST_WORK:
        raise InputError(
            f"--exact would take too long here. Its limits are {MOST_ENTRIES:,} entries and {MOST_WORK:,} "
            f"entries times points, and this needs {entries:,.0f} and {work:,.0f}. Verify without it."
        )
    if solved > MOST_SOLVED:
        raise InputError(
            f"--exact takes at most {MOST_SOLVED} unpenalized columns, or columns in an orthonormalized "
            f"group, and this has {solved}. Verify without it."
        )


@record
class ExactGap:
    """`gap` is at least the true one, of the problem without `dependent_columns` directions."""

    gap: float
    is_proved: bool
    dependent_columns: int


def _bounds(exact: ExactReferee, points: Points, lam: float) -> Iterator[tuple[Fraction, Fraction, int]]:
    """Ever costlier bounds on one point: its objective, its gap, and the columns that were dropped for it."""
    referee, arguments = exact.referee, (points.responses[0], points.coefficients[0], points.intercepts[0])
    yield *exact.bound(*arguments, lam), 0
    suggestion = None
    for proof in careful_proofs(referee, referee.accurate_point(*points.row(0)), lam):
        suggestion, lam = proof.gaps, float(proof.lambdas[0])
    yield *exact.bound(*arguments, lam, suggestion), 0
    dependent = referee.dependent_columns(lam, RANK_CUT)
    if dependent:
        yield *exact.bound(*arguments, lam, suggestion, drops=True), dependent


def _exact_gap(exact: ExactReferee, options: dict[str, Any], points: Points) -> ExactGap:
    """The first bound that proves the point optimal, or bears out the gap of a recorded miss."""
    level = Fraction(EXACT_FIT) * exact.null_energy(points.responses[0])
    is_miss, best = points.figures["status"][0] != "optimal", None
    for primal, gap, dependent in _bounds(exact, points, float(points.figures["lambda"][0])):
        target = max(Fraction(options["tol"]) * (primal - gap), Fraction(options["abs_tol"]))
        rounded = float(gap) if gap < 1e308 else math.inf
        rounded = rounded if rounded >= gap else math.nextafter(rounded, math.inf)
        found = ExactGap(rounded, primal <= level or gap <= target, dependent)
        if found.is_proved or (is_miss and found.gap <= 2 * points.figures["gap"][0]):
            return found
        best = found if best is None or found.gap < best.gap / 2 else best
    assert best is not None
    return best


def exact_gaps(statement: Statement, claimed: Claimed) -> Iterator[ExactGap]:
    lambdas = claimed.figures.get("lambda", np.ones(1))
    solver = claimed.certificate["solver"]
    with np.errstate(all="ignore"):
        exact = ExactReferee(statement, solver, lambdas)
    for point in np.arange(len(lambdas))[:, None]:
        own, points = statement.for_responses(point), claimed.points(statement, point)
        if not own.row_weights.any():
            yield ExactGap(math.inf if points.coefficients.any() else 0.0, not points.coefficients.any(), 0)
            continue
        with np.errstate(all="ignore"):
            referee = exact if own is statement else ExactReferee(own, solver, lambdas[point])
            found = _exact_gap(referee, own.options, points)
        yield found
