"""The tests of a result with an energy bound."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask
from sparsefit.checker import allowance
from sparsefit.checker.claims import VAGUE, Points, Test, agree, targets
from sparsefit.checker.convex_claims import floor_test, miss_test, says_met, violation_test
from sparsefit.checker.dual_point import stepped
from sparsefit.checker.energy import EnergyProof, EnergyReferee, residual_table
from sparsefit.checker.gap import gaps_at
from sparsefit.checker.penalty import Penalty
from sparsefit.checker.referee import Referee


class EnergyRecomputed:
    """As `Recomputed`: the plain proof of a run of points, bettered where it leaves their claims in doubt."""

    def __init__(self, referee: Referee, points: Points) -> None:
        self.referee, self.points = referee, points
        figures, count = points.figures, len(points.coefficients)
        self.bounds = np.full(count, referee.statement.options["energy"], np.float64)
        self.is_stored = np.isin(np.arange(count), list(points.dual_vectors))
        point = referee.point(points.responses, points.coefficients, points.intercepts)
        residual = residual_table(referee, point, points.responses, points.coefficients)
        self.plain = plain = EnergyReferee(referee, self.bounds).plain_proof(
            point, residual, figures["lambda"], points.dual_vectors
        )
        # The lasso at the recorded lambda, whose conditions of optimality are this problem's too.
        unprojected = stepped(point.residuals, referee.units, None)
        self.lasso = gaps_at(point, unprojected, Penalty(referee.statement, figures["lambda"]), referee.units)
        self.scale_spread = self._scale_spread()
        self._spread = self.scale_spread * plain.primal
        self._spread += plain.theta_length * allowance.residual_error(referee, point.residuals)
        self.spread = self._spread.copy()  # with our own rounding
        self.primal, self.primal_error, self.allowed, self.energy, self.energy_allowed = np.empty((5, count))
        self.bound, self.is_optimal = np.full(count, np.inf), np.zeros(count, bool)
        self._adopt(slice(None), plain)
        is_rough = allowance.is_rough(point.residuals, point.residuals.loss, point.residuals.loss_error())
        for row in np.flatnonzero(point.is_feasible & (is_rough | self._lacks_proof())).tolist():
            for proof in self._careful(row):
                self._adopt(slice(row, row + 1), proof)
                if not self._lacks_proof()[row]:
                    break

    def _scale_spread(self) -> Floats:
        """The share by which rounding, in theta and in its correlations, may move the dual scale."""
        referee, plain = self.referee, self.plain
        thresholds = plain.gaps.penalty.thresholds
        lambdas = self.points.figures["lambda"]
        errors = allowance.residual_error(referee, plain.gaps.residuals) / lambdas
        errors = np.where(self.is_stored | ~(lambdas > 0), 0.0, errors)
        errors += allowance.FLOAT64_ERROR * plain.gaps.dual_point.move.length
        reach = np.where(thresholds > 0, referee.units.spectral_norms() / thresholds, 0.0).max(axis=1)
        condition = allowance.magnification(referee, plain.gaps)
        spread: Floats = condition * errors * reach + allowance.scale_error(referee) + allowance.FLOAT64_ERROR
        return spread

    def _for_row(self, row: int) -> EnergyReferee:
        return EnergyReferee(self.referee, self.bounds[row : row + 1])

    def _careful(self, row: int) -> Iterator[EnergyProof]:
        points = self.points
        point = self.referee.accurate_point(*points.row(row))
        return self._for_row(row).careful_proofs(
            point, points.figures["lambda"][row], points.dual_vectors.get(row)
        )

    def _adopt(self, rows: slice, proof: EnergyProof) -> None:
        referee, residuals = self.referee, proof.gaps.residuals
        self.primal[rows], self.primal_error[rows] = proof.primal, proof.primal_error
        self.allowed[rows] = allowance.charge_error(referee) * proof.primal
        self.energy[rows] = residuals.energy
        self.energy_allowed[rows] = allowance.energy_allowance(
            referee, residuals, residuals.loss, residuals.loss_error()
        )
        self.spread[rows] = np.fmax(self.spread[rows], self._spread[rows] + proof.bound - proof.gap)
        self.bound[rows] = np.minimum(self.bound[rows], proof.bound)
        self.is_optimal[rows] |= proof.is_optimal

    def recordable_gap(self) -> Floats:
        """A stored dual vector must give the gap as it stands."""
        return np.where(self.is_stored, np.maximum(self.bound, self.plain.gaps.gap), self.bound)

    def is_gap_proved(self) -> Mask:
        """A finite gap also says that the bound is met."""
        allowed = np.fmin(self.spread, allowance.HALF_THE_DIGITS * self.primal)
        return np.asarray(self.bound <= self.points.figures["gap"] + allowed)

    def _lacks_proof(self) -> Mask:
        return ~self.is_gap_proved() | ((self.points.figures["status"] == "optimal") & ~self.is_optimal)

    def is_status_proved(self) -> Mask:
        """False where a point is said to be optimal, or the bound out of reach, and that is not proved."""
        statuses = self.points.figures["status"]
        is_proved: Mask = (statuses != "optimal") | self.is_optimal
        for row in np.flatnonzero(statuses == "energy-not-reached").tolist():
            point = self.referee.accurate_point(*self.points.row(row))
            is_proved[row] = self._for_row(row).is_out_of_reach(point)
        return is_proved


def _gap_tests(found: EnergyRecomputed) -> Iterator[Test]:
    figures, plain = found.points.figures, found.plain
    gap, primal, scale = figures["gap"], figures["primal"], figures["dual_scale"]
    has_dual = np.isfinite(scale) & np.isfinite(gap)
    # The solver may take the lasso's gap, in which sqrt(E)*||theta|| is replaced by a tangent's bound.
    length = figures["lambda"] * plain.theta_length / plain.gaps.rho
    tangent = (length - np.sqrt(found.bounds)) ** 2 / (2 * figures["lambda"])
    most = np.where(plain.is_feasible, plain.gap, found.bound) + np.where(found.is_stored, 0.0, tangent)
    most += found.spread + targets(found.referee.statement.options, found.primal)
    yield Test("gap", found.is_gap_proved() & (gap >= 0), gap, found.bound, has_dual & (gap > most))
    yield Test("gap", has_dual | (gap == primal) | np.isinf(gap), gap, "the objective, at the dual point 0")
    # Anchoring could mend a false vector, so a stored one must also give the gap as it stands.
    is_own = ~(plain.gaps.gap > gap + found.spread) | ~found.is_stored
    yield Test("model.json:dual_vectors", is_own, "a dual point", "a larger gap at it")
    slack = 8 * EPSILON * primal
    yield agree("dual", figures, np.where(has_dual, primal - gap, 0.0), slack)
    is_near = (
        np.abs(scale - plain.gaps.rho) <= np.minimum(found.scale_spread, VAGUE) + allowance.HALF_THE_DIGITS
    )
    # Anchoring gives another scale, which is not recomputed.
    yield Test("dual_scale", scale >= 1, scale, plain.gaps.rho, np.isfinite(scale) & ~is_near)
    is_multiplier = np.abs(figures["lambda"] - plain.lambdas) <= (VAGUE + found.scale_spread) * plain.lambdas
    holds = (figures["lambda"] >= 0) & (is_multiplier | ~found.is_stored)
    yield Test("lambda", holds, figures["lambda"], plain.lambdas, ~has_dual)


def energy_tests(found: EnergyRecomputed, has_other_misses: bool) -> Iterator[Test]:
    figures, referee = found.points.figures, found.referee
    options, status = referee.statement.options, figures["status"]
    yield Test("feasibility", found.lasso.point.is_feasible, "none", found.plain.norm)
    yield agree("primal", figures, found.primal, found.allowed + found.primal_error)
    yield agree("residual_energy", figures, found.energy, found.energy_allowed)
    yield from _gap_tests(found)
    yield violation_test(referee, found.lasso, allowance.correlation_errors(referee, found.lasso), figures, 1)
    yield floor_test(figures)
    is_optimal, is_unreached = status == "optimal", status == "energy-not-reached"
    is_proved = found.is_status_proved()
    holds = ~is_optimal | (is_proved & says_met(figures, options))
    yield Test("status optimal: gap against its target", holds, targets(options, found.primal), found.bound)
    yield Test(
        "status", ~is_unreached | is_proved, status, "no proof that this is the least energy, and too much"
    )
    yield miss_test(figures, options, is_optimal | is_unreached, has_other_misses)
