"""Which groups are zero in every optimum, and which in none, proved from one point near the optimum.

Let x have a gap of at most g, and let b = x + d be an optimum. The objective falls all the way from x to b,
so d'Hd <= 2g, where H is the least curvature of the loss and the penalty on the way. Screening confines d to
a few groups. A group is nonzero in every optimum if no d that cancels it is that short. The details are
in docs/mathematics.md.
"""

from __future__ import annotations

from contextlib import suppress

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
    elif isinstance(columns, OutputColumns) and referee.loss.sees_only_contrasts:
        factor = columns.contrast_factor(index, curvature)
    else:
        [factor] = columns.factors([index], curvature)
    return referee.units.correlations(factor, index)


def _longest_row(referee: Referee, bowl: Bowl, plain: Floats | None, inverse: Floats) -> float:
    """The most that one row's fit moves while the coefficients move by `inverse` times a unit vector.

    `plain` is the columns' factor under the row weights. A free intercept moves by the mean of the rest under
    the curvature, and by what the unit length leaves it.
    """
    weights = referee.columns.weights
    leverage = 0.0 if plain is None else np.linalg.norm(plain @ inverse) / np.sqrt(weights[weights > 0].min())
    if referee.statement.options["intercept"] and isinstance(bowl.curvature, np.ndarray):
        leverage = 2 * leverage + 1 / np.sqrt(bowl.curvature.sum())
    return float(leverage)


def _costs(referee: Referee, proof: Proof) -> Floats:
    """For each group, c such that sum c*||b_g|| <= 1 at the witness and at every optimum.

    Their penalty is at most the witness's objective, and their norm at most any l1 bound.
    """
    statement, penalty = referee.statement, proof.gaps.penalty
    if statement.bounds_norm:
        costs = statement.group_weights / statement.options["l1_bound"]
    else:
        costs = (penalty.charges[0] + penalty.l1s) / (proof.primal + proof.primal_error)
    return np.where(np.isfinite(costs) & statement.has_corners, costs, 0.0)


class _Neighbourhood:
    """Where every optimum lies, in the coordinates `index`, outside which both it and the witness are 0."""

    def __init__(self, referee: Referee, witness: Witness, index: Indices) -> None:
        self._referee, self._proof = referee, witness.proof
        self._bowl = _bowl(referee, witness)
        ridges = witness.proof.gaps.penalty.ridges[0, referee.statement.group_of[index]]
        ridge = np.diag(np.sqrt(ridges))[ridges > 0]
        factor = np.vstack([_factor(referee, index, self._bowl.curvature), ridge])
        self.is_strict = Span(factor).rank == len(index)
        costs = _costs(referee, witness.proof)[referee.statement.group_of[index]]
        # Nothing limits columns that are free and dependent. Some of them span what all do.
        free, kept = np.flatnonzero(costs == 0), np.arange(len(index))
        is_loose = np.zeros(len(index), bool)
        if len(free) and not self.is_strict:
            span = Span(factor[:, free])
            is_loose[free] = span.dependent()
            kept = np.setdiff1d(kept, np.delete(free, span.first_independent()))
        self._groups = referee.statement.group_of[index[kept]]
        self._coordinates = witness.proof.gaps.point.coordinates[0, index[kept]]
        self._factor, self._costs, self._is_loose = factor[:, kept], costs[kept], is_loose[kept]
        self._plain = None
        if np.isfinite(self._bowl.reach):
            self._plain = _factor(referee, index, referee.columns.weights)[:, kept]

    def _turning(self, sizes: Floats) -> Floats:
        """The root of a group norm's curvature, t*||x||/size^2 across x, while the norm is within `sizes`."""
        groups, gaps = self._groups, self._proof.gaps
        norms, thresholds = gaps.point.norms[0, groups], gaps.penalty.charges[0, groups]
        turns = (np.bincount(groups)[groups] > 1) & (norms > 0) & (thresholds > 0)
        along = np.where(turns, self._coordinates / norms, 0.0)
        across = np.eye(len(groups)) - np.outer(along, along) * (groups[:, None] == groups)
        return np.asarray((np.sqrt(thresholds) * np.sqrt(norms) / sizes)[turns, None] * across[turns])

    def _spreads(self, turning: Floats) -> Floats | None:
        """S such that every optimum has d = S z for some ||z|| <= 1.

        With the damping sqrt(2g)*costs/2 under the factor R, ||R d||^2 <= 4g. Twice that root allows for the
        rounding of R, provided that it is small beside the least singular value.
        """
        count = len(self._groups)
        rounding = growth(len(self._referee.columns.weights) + count) * np.sqrt(count)
        for gap in self._proof.bound[0] * np.array(_GAP_FACTORS):
            span = Span(np.vstack([self._factor, turning, np.diag(np.sqrt(gap / 2) * self._costs)]))
            if span.rank == count and 2 * rounding * span.condition <= 1:
                spreads = 4 * np.sqrt(gap) * span.basis
                moves = _longest_row(self._referee, self._bowl, self._plain, span.basis) * 4 * np.sqrt(gap)
                return spreads if moves < self._bowl.reach else None
        return None

    def nonzero_groups(self) -> list[int] | None:
        """None if the optima could not be confined. A second round has a better bound on their norms."""
        groups, norms = self._groups, self._proof.gaps.point.norms[0]
        sizes, found = 1 / self._costs, None
        used = np.unique(groups[norms[groups] > 0]).tolist()
        for _ in range(2 if len(groups) else 0):
            turning = self._turning(sizes)
            spreads = self._spreads(turning)
            if spreads is None:
                break
            rows = [(groups == group) & ~self._is_loose for group in used]
            found = [
                group
                for group, own in zip(used, rows, strict=True)
                if _cannot_vanish(spreads[own], self._coordinates[own])
            ]
            if len(found) == len(used) or not len(turning):
                break
            reaches = np.zeros(len(norms))
            np.hypot.at(reaches, groups, np.hypot.reduce(spreads, axis=1, initial=0.0))
            sizes = np.minimum(sizes, norms[groups] + reaches[groups])
        return found


def _cannot_vanish(spreads: Floats, coordinates: Floats) -> bool:
    """Whether no z of length 1 or less has spreads z = -coordinates."""
    lengths = np.hypot.reduce(spreads, axis=1, initial=0.0)  # A square could underflow.
    if (np.abs(coordinates) > lengths).any():
        return True
    if len(spreads) <= 1 or not np.all((lengths > 0) & (lengths < np.inf)):
        return False
    shortest = np.linalg.lstsq(spreads / lengths[:, None], coordinates / lengths)[0]
    return bool(np.linalg.norm(shortest) > 1)


def support_of(referee: Referee, witness: Witness) -> Support:
    statement, proof = referee.statement, witness.proof
    is_zero = zero_groups(referee, proof, _curvature_bound(referee, proof))
    is_nonzero = np.zeros(len(is_zero), bool)
    index = np.flatnonzero(((proof.gaps.point.norms[0] > 0) | ~is_zero)[statement.group_of])
    if not len(index):
        has_one_fit = referee.loss.is_strictly_convex or not statement.options["intercept"]
        return Support(is_zero, is_nonzero, has_one_fit)
    need = square_bytes(len(index), (statement.output_count + 3) * SVD_SPAN_SQUARES)
    if len(index) <= _MOST_COLUMNS and budget().fits(need) and not is_late():
        with suppress(InputError, np.linalg.LinAlgError):  # The factors pass the memory limit, or overflow.
            near = _Neighbourhood(referee, witness, index)
            if (found := near.nonzero_groups()) is not None:
                is_nonzero[found] = True
                return Support(is_zero, is_nonzero, near.is_strict)
    return Support(is_zero, is_nonzero, False)
