"""The tests of a duality gap, and of the status that is said to follow from it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask
from sparsefit.checker import allowance
from sparsefit.checker.claims import VAGUE, Figures, Points, Test, agree, targets
from sparsefit.checker.gap import Gaps
from sparsefit.checker.proof import EXACT_FIT, Proof, careful_proofs, proof_of
from sparsefit.checker.referee import Referee
from sparsefit.checker.units import MOST_CANCELLATION

_MISSES = ("budget-exhausted", "precision-limit")


class Recomputed:
    """The plain proof of a run of points, with better figures for those whose claims it leaves in doubt.

    Figures are the lasso's. Those of the solver are `units` times as large.
    """

    def __init__(self, referee: Referee, points: Points, units: int) -> None:
        self.referee, self.points, self.units = referee, points, units
        lambdas = points.figures["lambda"] / units
        gaps = referee.gaps(points.responses, points.coefficients, points.intercepts, lambdas)
        self.plain = plain = proof_of(referee, gaps, lambdas, units)
        self.errors = allowance.correlation_errors(referee, gaps)
        self.spread = allowance.gap_spread(referee, gaps, self.errors)
        # Where the solver may have anchored groups, its dual point is not the plain one.
        self.long = referee.long_groups(gaps.residuals, gaps.penalty)
        self.may_be_anchored = self.long.any(axis=1)
        # Under b >= 0, rounding may decide which of several nearly dependent columns are held.
        span = gaps.dual_point.span
        if gaps.penalty.positive and span is not None:
            self.may_be_anchored |= span.condition > MOST_CANCELLATION
        self.may_be_anchored |= referee.units.is_rebased or referee.statement.bounds_norm
        # Nor is it where the second opinion had to find a better one.
        self.may_be_anchored |= (points.figures["status"] == "optimal") & ~plain.is_optimal
        self.primal, self.primal_error = plain.primal.copy(), plain.primal_error.copy()
        self.energy, self.bound = gaps.residuals.energy.copy(), plain.bound.copy()
        # The gap without our own rounding, once the fit is accurate. Nothing above it can be refuted.
        self.estimate = plain.bound.copy()
        self.is_optimal = plain.is_optimal.copy()
        self.allowed = allowance.primal_allowance(referee, gaps, self.primal)
        self.energy_allowed = allowance.energy_allowance(
            referee, gaps.residuals, self.primal, self.primal_error
        )
        self.gap_allowed = allowance.gap_allowance(referee, gaps, self.primal, self.spread)
        is_rough = allowance.is_rough(gaps.residuals, self.primal, self.primal_error)
        for row in np.flatnonzero(plain.is_feasible & (is_rough | self._lacks_proof())).tolist():
            for proof in self.careful(row):
                self._adopt(row, proof)
                if not self._lacks_proof()[row]:
                    break

    def careful(self, row: int) -> Iterator[Proof]:
        referee = self.referee.for_point(row)
        point = referee.accurate_point(*self.points.row(row))
        return careful_proofs(referee, point, float(self.plain.lambdas[row]), self.units)

    def _adopt(self, row: int, proof: Proof) -> None:
        referee, gaps, primal, error = self.referee, proof.gaps, proof.primal, proof.primal_error
        self.primal[row], self.primal_error[row] = primal[0], error[0]
        self.energy[row] = gaps.residuals.energy[0]
        self.bound[row] = min(self.bound[row], proof.bound[0])
        self.estimate[row] = min(self.bound[row], proof.gap[0])
        self.is_optimal[row] |= proof.is_optimal[0]
        self.allowed[row] = allowance.primal_allowance(referee, gaps, primal)[0]
        self.energy_allowed[row] = allowance.energy_allowance(referee, gaps.residuals, primal, error)[0]
        self.gap_allowed[row] = allowance.gap_allowance(referee, gaps, primal, self.spread[[row]])[0]

    def recordable_gap(self) -> Floats:
        """One that a result may record as optimal, if it meets the target."""
        return self.bound

    def is_gap_proved(self) -> Mask:
        return self.bound <= self.points.figures["gap"] / self.units + self.gap_allowed

    def has_dependent_anchors(self, row: int) -> bool:
        """Which of them are held is then the solver's choice, and another choice gives another gap."""
        referee, statement = self.referee, self.referee.statement
        long = np.flatnonzero(self.long[row, statement.group_of])
        index = np.union1d(long, statement.free_columns(self.plain.lambdas[row]))
        return bool(len(long)) and not referee.are_independent(index)

    def is_status_proved(self) -> Mask:
        return np.asarray((self.points.figures["status"] != "optimal") | self.is_optimal)

    def _lacks_proof(self) -> Mask:
        return ~(self.is_gap_proved() & self.is_status_proved())


def _scale_test(found: Recomputed, figures: Figures) -> Test:
    """With a ridge it may also be the least feasible. Anchoring makes it another, not recomputed here."""
    gaps, recorded = found.plain.gaps, figures["dual_scale"]
    penalty, slack = gaps.penalty, allowance.scale_allowance(found.referee, gaps, found.errors)
    ratios = penalty.ratios(penalty.pulls(gaps.dual_point.correlations))
    least_for_loss = gaps.dual_point.move.term.least_scale
    rho = ratios.max(axis=1, initial=least_for_loss)
    least = np.where(penalty.has_ridge, 1.0, ratios).max(axis=1, initial=least_for_loss)
    holds = (np.abs(recorded - rho) <= slack) | (np.abs(recorded - least) <= slack)
    # No scale is recorded for the dual point 0, whose gap is the objective.
    holds = np.where(np.isfinite(recorded), holds, figures["gap"] == figures["primal"])
    is_anchored = found.may_be_anchored
    is_vague = np.isfinite(recorded) & ((is_anchored & ~holds) | (slack > VAGUE * rho))
    return Test("dual_scale", holds | (is_anchored & (recorded >= 1)), recorded, rho, is_vague)


def violation_test(referee: Referee, gaps: Gaps, errors: Floats, figures: Figures, units: int) -> Test:
    gradients, penalty = referee.units.correlations(gaps.residuals.gradients), gaps.penalty
    worst = np.maximum(referee.violations(gaps).max(axis=1), abs(gaps.residuals.imbalance))
    scales = np.maximum(penalty.norms(gradients).max(axis=1), worst)
    slack = errors.max(axis=1) + (allowance.scale_error(referee) + allowance.HALF_THE_DIGITS) * scales
    if not referee.loss.is_quadratic:
        slack += allowance.residual_error(referee, gaps.residuals) * referee.columns.total**0.5
    return agree("kkt_violation", figures, units * worst, units * slack, units * scales)


def _is_gap_unknown(found: Recomputed) -> Mask:
    """A miss's gap may be neither proved nor refuted, if long or nearly dependent columns blur it."""
    figures, gaps = found.points.figures, found.plain.gaps
    blur = allowance.threshold_blur(found.referee, gaps) * gaps.primal + allowance.projection_blur(gaps)
    is_unknown: Mask = ~found.is_gap_proved() & (figures["status"] != "optimal")
    is_far = ~(found.estimate <= figures["gap"] / found.units + blur)
    for row in np.flatnonzero(is_unknown & is_far).tolist():
        is_unknown[row] = found.has_dependent_anchors(row)
    return is_unknown


def duality_tests(found: Recomputed) -> Iterator[Test]:
    figures, units, plain = found.points.figures, found.units, found.plain
    options, gap = found.referee.statement.options, figures["gap"]
    limit = options["l1_bound"]
    recorded = "none" if limit is None else limit if np.ndim(limit) else f"a bound of {limit}"
    yield Test("feasibility", plain.is_feasible, recorded, plain.norm)
    yield agree("primal", figures, units * found.primal, units * (found.allowed + found.primal_error))
    yield agree("residual_energy", figures, found.energy, found.energy_allowed)
    is_unknown = _is_gap_unknown(found)
    yield Test("gap", (found.is_gap_proved() | is_unknown) & (gap >= 0), gap, units * found.bound, is_unknown)
    # Beside being true, it must be the gap of the dual point that the manual defines, or of the point 0.
    expected = units * np.where(np.isfinite(figures["dual_scale"]), plain.gap, found.primal)
    spread = units * (found.spread + found.allowed)
    yield Test("gap", found.may_be_anchored | ~(gap < expected - spread), gap, expected)
    # The rounding of a Gram matrix adds up to a target, which only makes the claim weaker.
    is_weaker = gap > expected + spread + targets(options, units * found.primal)
    # So does the floor that a miss adds to it, where it could not anchor its long columns.
    has_floor = found.long.any(axis=1) & np.isin(figures["status"], _MISSES)
    yield Test("gap", ~is_weaker | has_floor, gap, expected, is_weaker)
    slack = 8 * EPSILON * np.maximum(np.abs(figures["primal"]), gap)
    is_off = np.abs(figures["primal"] - figures["dual"] - gap) > slack
    yield Test("gap", ~is_off, gap, "another from the dual")
    yield agree("dual", figures, figures["primal"] - gap, slack)
    yield _scale_test(found, figures)
    yield violation_test(found.referee, plain.gaps, found.errors, figures, units)
    yield floor_test(figures)


def floor_test(figures: Figures) -> Test:
    floor = figures["rounding_floor"]
    return Test("rounding_floor", ~(floor < 0), floor, "0 or more", is_vague=True)


def says_met(figures: Figures, options: dict[str, Any]) -> Mask:
    """Whether the target is met by the points' own figures."""
    claimed = np.maximum(figures["gap"], figures["rounding_floor"])
    return np.asarray(claimed <= targets(options, figures["primal"]))


def status_tests(found: Recomputed, has_other_misses: bool) -> Iterator[Test]:
    figures, options = found.points.figures, found.referee.statement.options
    status, target = figures["status"], targets(options, found.primal)
    is_optimal = status == "optimal"
    says_exact = figures["primal"] <= EXACT_FIT * found.plain.gaps.residuals.null_energy
    is_proved = found.is_optimal & (says_met(figures, options) | says_exact)
    gap = np.where(found.is_optimal, np.maximum(figures["gap"], figures["rounding_floor"]), found.bound)
    yield Test("status optimal: gap against its target", ~is_optimal | is_proved, target, gap)
    yield miss_test(figures, options, is_optimal | (status == "no-optimum"), has_other_misses)


def miss_test(figures: Figures, options: dict[str, Any], has_proof: Mask, has_other_misses: bool) -> Test:
    """Why a target was missed leaves no mark in the data, but a miss must be one by its own figures,
    unless it is that of other fits which the result rests on. One that `has_proof` is tested elsewhere."""
    status = figures["status"]
    may_be_spent = (figures["iterations"] >= options["max_iter"]) | (options["time_limit"] is not None)
    is_miss = np.isin(status, _MISSES) & (has_other_misses | ~says_met(figures, options))
    is_miss &= (status != "budget-exhausted") | may_be_spent | has_other_misses
    is_unexplained = is_miss | (status == "interrupted")
    return Test("status", has_proof | is_unexplained, status, "another", is_unexplained)
