"""Which groups are zero in every optimum, and which in none, proved from one point near the optimum.

Let x have a gap of at most g, and let b = x + d be an optimum. The objective falls all the way from x to b,
so d'Hd <= 2g, where H is the least curvature of the loss and the ridge on the way. Screening confines d to a
few groups. A group is nonzero in every optimum if no d that cancels it is that short. docs/rounding.md has
the details.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.checker.curvature import Curvature
from sparsefit.checker.excess import Witness
from sparsefit.checker.losses.base import Bowl
from sparsefit.checker.outputs import OutputColumns
from sparsefit.checker.proof import Proof
from sparsefit.checker.referee import Referee
from sparsefit.checker.rounding import growth
from sparsefit.checker.screening_claims import zero_groups
from sparsefit.checker.span import Span
from sparsefit.design.memory import SVD_SPAN_SQUARES, budget, square_bytes
from sparsefit.errors import InputError
from sparsefit.records import record
from sparsefit.threads.deadline import is_late

# The factors take n*p^2 multiplications. Past this many columns, nothing is proved nonzero.
_MOST_COLUMNS = 1500
# Any multiple of a gap is a gap. A larger one damps more, which dependent columns may need.
_GAP_FACTORS = (1.0, 1e2, 1e4)


@record
class Support:
    """What is proved: of each of the statement's groups at every optimum, and that there is only one."""

    is_zero: Mask
    is_nonzero: Mask
    is_unique: bool


def _curvature_bound(referee: Referee, proof: Proof) -> float:
    """Of the loss, on the way from the dual point to the optimal one.

    Where the loss has no bound, a row's curvature h changes no faster than its residual. Moving that by u
    then costs at least w*u^2/(2*(h + u)) of the gap g, so that h + u <= 2*h + 3*g/w.
    """
    if referee.loss.curvature_bound is not None:
        return referee.loss.curvature_bound
    weights = referee.columns.weights
    return float(2 * proof.gaps.residuals.stiffness**2 + 3 * proof.bound[0] / weights[weights > 0].min())


def _bowl(referee: Referee, witness: Witness) -> Bowl:
    fit = np.add(*referee.columns.accurate_fit(witness.coefficients[0]))
    if witness.intercepts is not None:
        fit = fit + witness.intercepts[0, ..., None]
    return referee.loss.bowl(referee.statement.fit_response, fit)


def _factor(referee: Referee, index: Indices, curvature: Floats | Curvature) -> Floats:
    """R for which ||R d|| is the length of the fit of d, less all of it that is free or changes no loss."""
    columns = referee.units.columns
    if isinstance(curvature, Curvature):
        factor = curvature.factor(columns, index)
    elif isinstance(columns, OutputColumns) and referee.loss.has_labels:
        factor = columns.contrast_factor(index, curvature)
    else:
        [factor] = columns.factors([index], curvature)
    return referee.units.correlations(factor, index)


def _row_leverage(referee: Referee, bowl: Bowl, plain: Floats | None, inverse: Floats) -> float:
    """The most that one row's fit moves while the coefficients move by `inverse` times a unit vector.

    `plain` is the columns' factor under the row weights. A free intercept moves by the mean of the rest under
    the curvature, and by what the unit length leaves it.
    """
    weights = referee.columns.weights
    leverage = 0.0 if plain is None else np.linalg.norm(plain @ inverse) / np.sqrt(weights[weights > 0].min())
    if referee.statement.options["intercept"] and isinstance(bowl.curvature, np.ndarray):
        leverage = 2 * leverage + 1 / np.sqrt(bowl.curvature.sum())
    return float(leverage)


class _Neighbourhood:
    """Where every optimum lies, in the coordinates `index`, outside which both it and the witness are 0."""

    def __init__(self, referee: Referee, witness: Witness, index: Indices) -> None:
        proof, penalty = witness.proof, witness.proof.gaps.penalty
        self._referee, self._gap = referee, float(proof.bound[0])
        self._bowl = _bowl(referee, witness)
        groups, options = referee.statement.group_of[index], referee.statement.options
        ridge = np.diag(np.sqrt(penalty.ridges[0, groups]))
        factor = np.vstack([_factor(referee, index, self._bowl.curvature), ridge[ridge.any(axis=1)]])
        # Each point's penalty is at most the objective, or the l1 bound, so ||limits*d|| <= 1.
        if options["l1_bound"] is not None:
            limits = referee.statement.group_weights[groups] / (2 * options["l1_bound"])
        else:
            limits = (penalty.charges[0] + penalty.l1s)[groups] / (2 * (proof.primal + proof.primal_error))
        limits = np.where(np.isfinite(limits) & (not options["smooth"]), limits, 0.0)
        self.is_strict = Span(factor).rank == len(index)
        # Nothing limits columns that are free and dependent. Some of them span what all do.
        free = np.flatnonzero(limits == 0)
        self._is_loose, self._kept = np.zeros(len(index), bool), np.arange(len(index))
        if len(free) and not self.is_strict:
            span = Span(factor[:, free])
            self._is_loose[free] = span.dependent()
            self._kept = np.setdiff1d(self._kept, np.delete(free, span.first_independent()))
        self._factor, self._limits = factor[:, self._kept], limits[self._kept]
        self._plain = None
        if np.isfinite(self._bowl.reach):
            self._plain = _factor(referee, index, referee.columns.weights)[:, self._kept]

    def spreads(self) -> Floats | None:
        """S such that every optimum has d = S z for some ||z|| <= 1. A row is infinite if nothing is known.

        With the damping sqrt(2g)*limits under the factor R, ||R d||^2 <= 4g. Twice that root allows for the
        rounding of R, provided that it is small beside the least singular value.
        """
        count = len(self._kept)
        if not count:
            return None
        rounding = growth(len(self._referee.columns.weights) + count) * np.sqrt(count)
        for gap in self._gap * np.array(_GAP_FACTORS):
            damped = np.vstack([self._factor, np.diag(np.sqrt(2 * gap) * self._limits)])
            span = Span(damped)
            if span.rank < count or 2 * rounding * span.condition > 1:
                continue
            radius = 4 * np.sqrt(gap)
            if radius * _row_leverage(self._referee, self._bowl, self._plain, span.basis) >= self._bowl.reach:
                return None
            spreads = np.zeros((len(self._is_loose), count))
            spreads[self._kept] = radius * span.basis
            spreads[self._is_loose] = np.inf
            return spreads
        return None


def _cannot_vanish(spreads: Floats, coordinates: Floats) -> bool:
    """Whether no z of length 1 or less has spreads z = -coordinates."""
    is_known = np.isfinite(spreads).all(axis=1)
    spreads, coordinates = spreads[is_known], coordinates[is_known]
    if len(spreads) <= 1:
        return bool(np.linalg.norm(coordinates) > np.linalg.norm(spreads))
    lengths = np.linalg.norm(spreads, axis=1)
    shortest = np.linalg.lstsq(spreads / lengths[:, None], coordinates / lengths)[0]
    return bool(np.linalg.norm(shortest) > 1)


def support_of(referee: Referee, witness: Witness) -> Support:
    statement, proof = referee.statement, witness.proof
    coordinates = proof.gaps.point.coordinates[0]
    is_zero = zero_groups(referee, proof, _curvature_bound(referee, proof))
    is_nonzero = np.zeros(len(is_zero), bool)
    is_used = proof.gaps.point.norms[0] > 0
    index = np.flatnonzero((is_used | ~is_zero)[statement.group_of])
    if not len(index):
        return Support(
            is_zero, is_nonzero, referee.loss.is_strictly_convex or not statement.options["intercept"]
        )
    need = square_bytes(len(index), (statement.output_count + 3) * SVD_SPAN_SQUARES)
    if len(index) > _MOST_COLUMNS or not budget().fits(need) or is_late():
        return Support(is_zero, is_nonzero, False)
    try:
        near = _Neighbourhood(referee, witness, index)
        spreads = near.spreads()
    except (InputError, np.linalg.LinAlgError):  # The factors pass the memory limit, or overflow.
        spreads = None
    if spreads is None:
        return Support(is_zero, is_nonzero, False)
    for group in np.flatnonzero(is_used & ~is_zero).tolist():
        own = statement.group_of[index] == group
        is_nonzero[group] = _cannot_vanish(spreads[own], coordinates[index[own]])
    return Support(is_zero, is_nonzero, near.is_strict)
