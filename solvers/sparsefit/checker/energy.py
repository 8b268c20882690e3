"""What a dual point proves under an energy bound: minimize the norm subject to ||r||^2 <= E.

For theta orthogonal to the unpenalized columns, with c = X'W theta and ||c_g|| <= rho*v_g,

    norm(b) - optimum <= sum_g [v_g*||b_g|| - b_g'c_g/rho] + (sqrt(E)*||theta|| - theta'W r)/rho.

theta is the vector that the result stores, or else r/lambda. It is projected and anchored as the residual of
a lasso at lambda 1 would be, and only the loss's term of the gap differs.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask
from sparsefit.checker.allowance import FLOAT64_ERROR
from sparsefit.checker.claims import targets
from sparsefit.checker.gap import Gaps, Primal, gaps_at
from sparsefit.checker.losses.squared import Squared
from sparsefit.checker.proof import EXACT_FIT, Proof, careful_proofs
from sparsefit.checker.referee import Referee
from sparsefit.checker.residuals import LossTerm, Residuals
from sparsefit.checker.rounding import growth
from sparsefit.records import record


@record
class EnergyProof(Proof):
    """`gaps.residuals` are those of the coefficients, and `gaps.dual_point` is theta."""

    theta_length: Floats


class EnergyReferee:
    """`energies` has a bound for each point."""

    def __init__(self, referee: Referee, energies: Floats) -> None:
        self._referee, self.radii = referee, np.sqrt(energies)
        self._weights = referee.columns.weights
        self._growth = growth(len(self._weights) * referee.statement.output_count)
        self._plain_loss = Squared(replace(referee.statement, offset=None))

    def _inner(self, left: Floats, right: Floats) -> Floats:
        products: Floats = ((left * right) @ self._weights).reshape(len(left), -1).sum(axis=1)
        return products

    def is_within(self, residuals: Residuals) -> Mask:
        """Whether the residual is no longer than the bound allows, but for the rounding of the fit.

        That rounding is capped at ten digits of the response, so that cancellation cannot enlarge it.
        """
        rounding = 4 * FLOAT64_ERROR * (residuals.sizes + residuals.constant_sizes)
        level = np.minimum(rounding, np.sqrt(EXACT_FIT * residuals.null_energy))
        length = np.sqrt(residuals.energy + 2 * residuals.loss_error())
        is_within: Mask = length <= self.radii * (1 + 2 * self._growth) + level
        return is_within

    def _carrier(self, point: Primal, thetas: Floats) -> Primal:
        """The point with `thetas` in the place of its residuals."""
        referee, nothing = self._referee, np.zeros(thetas.shape[1:])
        fit = (nothing, nothing) if point.residuals.is_accurate else None
        zeros = np.zeros_like(point.coordinates)
        residuals = self._plain_loss.residuals(
            referee.columns, referee.units.columns, thetas, zeros, None, fit
        )
        return replace(point, residuals=residuals)

    def _proof(self, point: Primal, residual: Floats, thetas: Floats, carried: Gaps) -> EnergyProof:
        units, dual, residuals = self._referee.units, carried.dual_point, point.residuals
        thetas = self._plain_loss.deviations(thetas)[0]
        theta_error = dual.shift + self._growth * dual.move.length
        if dual.steps is not None:
            steps = units.coefficients(dual.steps)
            thetas = thetas - units.columns.times(steps)
            theta_error += growth(np.count_nonzero(steps, axis=1)) * (np.abs(steps) @ units.columns.reaches)
        length = np.sqrt(self._inner(thetas, thetas))
        slack = self.radii * length - self._inner(thetas, residual)
        # An error e in the residual is counted in that of the loss as at least e*(e + ||r||).
        loss_error = residuals.loss_error()
        divisor = residuals.length + np.sqrt(residuals.energy + 4 * loss_error)
        residual_error = np.where(divisor > 0, 2 * loss_error / divisor, 0.0)
        doubt = theta_error * (self.radii + residuals.length + residual_error) + length * residual_error
        move = replace(
            dual.move,
            term=LossTerm(lambda rho: slack / rho),
            term_bound=lambda shift, stretch: LossTerm(lambda rho: (slack + doubt) / rho),
        )
        gaps = gaps_at(carried.point, replace(dual, move=move), carried.penalty, units)
        norm = gaps.charge
        error = (
            np.vecdot(point.norm_errors, gaps.penalty.charges) + (growth(units.lengths.size) + EPSILON) * norm
        )
        is_feasible = point.is_feasible & self.is_within(residuals)
        gap = np.where(is_feasible, np.fmin(np.maximum(gaps.gap, 0.0), norm), np.inf)
        bound = np.where(is_feasible, np.fmin(np.maximum(gaps.bound, 0.0), norm + error), np.inf)
        is_optimal = bound <= targets(self._referee.statement.options, norm)
        lambdas = np.where(length > 0, self.radii * gaps.rho / length, 0.0)
        return EnergyProof(
            replace(gaps, point=point),
            lambdas,
            primal=norm,
            primal_error=error,
            gap=gap,
            bound=bound,
            norm=norm,
            is_feasible=is_feasible,
            is_exact_fit=np.zeros(len(norm), bool),
            is_optimal=is_optimal,
            theta_length=length,
        )

    def plain_proof(
        self, point: Primal, residual: Floats, lambdas: Floats, stored: dict[int, Floats]
    ) -> EnergyProof:
        """`residual` has the points' residuals, and `stored` the dual vectors of those that have one."""
        thetas = _thetas(residual, lambdas, stored)
        carried = self._referee.plain_gaps(self._carrier(point, thetas), np.ones(len(lambdas)))
        return self._proof(point, residual, thetas, carried)

    def careful_proofs(self, point: Primal, lam: float, stored: Floats | None) -> Iterator[EnergyProof]:
        """Ever costlier proofs of one accurate point, each the best so far."""
        residual = point.residuals.moved(None).vector()[None]
        thetas = _thetas(residual, np.array([lam]), {} if stored is None else {0: stored})
        best = None
        for carried in self._referee.careful_gaps(self._carrier(point, thetas), 1.0):
            proof = self._proof(point, residual, thetas, carried)
            if best is None or proof.bound[0] < best.bound[0]:
                best = proof
                yield best
            if not proof.is_feasible[0]:
                return

    def is_out_of_reach(self, point: Primal) -> bool:
        """Whether one accurate point is a least-squares fit, and every fit's energy is above the bound."""
        return any(
            proof.is_optimal[0]
            and 2 * (proof.primal[0] - proof.primal_error[0] - proof.bound[0]) > self.radii[0] ** 2
            for proof in careful_proofs(self._referee, point, 0.0)
        )


def _thetas(residual: Floats, lambdas: Floats, stored: dict[int, Floats]) -> Floats:
    """With neither a lambda nor a stored vector, the dual point is 0."""
    thetas: Floats = (residual.T * np.where(lambdas > 0, 1 / lambdas, 0.0)).T.copy()
    for row, theta in stored.items():
        thetas[row] = theta.reshape(thetas.shape[1:])
    return thetas


def residual_table(referee: Referee, point: Primal, responses: Floats, coefficients: Floats) -> Floats:
    """The points' residuals at their best intercepts."""
    if point.residuals.is_accurate:
        return point.residuals.moved(None).vector()[None]
    assert isinstance(referee.loss, Squared)
    return referee.loss.deviations(responses)[0] - referee.columns.times(coefficients)
