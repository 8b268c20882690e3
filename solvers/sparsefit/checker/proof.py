"""What a gap proves of a point, for the penalized problem or the one with an l1 bound."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Mask
from sparsefit.checker.allowance import FLOAT64_ERROR, scale_error
from sparsefit.checker.claims import targets
from sparsefit.checker.gap import Gaps, Primal
from sparsefit.checker.referee import Referee
from sparsefit.records import record

# An objective under this share of the response's energy is a fit to ten digits.
EXACT_FIT = 2e-20
# The share by which a norm may pass its bound: the rounding of a sum of 250,000 terms.
_NORM_ROUNDING = 2.0**-43


@record
class Proof:
    """One row for each point. The objective is within `primal_error` of `primal`, and at most `bound` above
    the optimum. `gap` is that bound without our own rounding."""

    gaps: Gaps
    lambdas: Floats
    primal: Floats
    primal_error: Floats
    gap: Floats
    bound: Floats
    norm: Floats  # what an l1 bound limits
    is_feasible: Mask
    is_exact_fit: Mask
    is_optimal: Mask


def proof_of(referee: Referee, gaps: Gaps, lambdas: Floats, units: int = 1) -> Proof:
    """`lambdas` are the lasso's, and the objective that the tolerance is for is `units` times the lasso's."""
    options, residuals, point = referee.statement.options, gaps.residuals, gaps.point
    primal, error, gap, bound = gaps.primal, gaps.primal_error, gaps.gap, gaps.bound
    is_feasible = point.is_feasible
    weights = np.where(gaps.penalty.excluded, 0.0, referee.statement.group_weights)
    norm, limit = point.norms @ weights, options["l1_bound"]
    if limit is not None:
        # For any lambda, loss(b) - optimum <= gap_lambda(b) + lambda*(limit - norm).
        is_feasible = is_feasible & (norm <= limit * (1 + _NORM_ROUNDING + scale_error(referee)))
        primal, error = residuals.loss, residuals.loss_error()
        gap = np.maximum(gap + lambdas * (limit - norm), 0.0)
        norm_error = point.norm_errors @ weights + 4 * EPSILON * norm
        bound = np.clip(bound + lambdas * (limit - norm + norm_error), 0.0, primal + error)
    # An objective that is itself rounding has no relative gap to speak of. Its gap need only be rounding too.
    level = (4 * FLOAT64_ERROR * (residuals.sizes + residuals.constant_sizes)) ** 2
    is_exact_fit = (primal + error <= EXACT_FIT * residuals.null_energy) & (bound <= level)
    is_exact_fit &= referee.loss.can_fit_exactly
    is_optimal = is_feasible & ((units * bound <= targets(options, units * primal)) | is_exact_fit)
    gap = np.where(is_exact_fit, np.minimum(gap, primal), gap)
    return Proof(gaps, lambdas, primal, error, gap, bound, norm, is_feasible, is_exact_fit, is_optimal)


def multipliers(referee: Referee, point: Primal) -> list[float]:
    """The lambdas worth trying for one point under an l1 bound, where any gives a valid gap.

    The largest correlation suits a bound that is active, and 0 one that is slack. If the support has a long
    column, its correlation is rounding, so the others' are averaged by their precision.
    """
    statement = referee.statement
    weights, lengths = statement.group_weights, referee.units.group_lengths
    correlations = referee.plain_gaps(point, np.ones(1)).dual_point.correlations[0]
    is_penalized = (weights > 0) & np.isfinite(weights) & (lengths > 0)
    pulls = np.maximum(correlations, 0.0) if statement.options["positive"] else np.abs(correlations)
    pulls = statement.by_group(np.hypot, pulls)
    found = [float(np.max(pulls[is_penalized] / weights[is_penalized], initial=0.0))]
    used = is_penalized & (point.norms[0] > 0)
    if used.any():
        precisions = weights[used] / lengths[used]
        norms = point.norms[0, statement.group_of]
        directions = np.divide(point.coordinates[0], norms, out=np.zeros(len(norms)), where=norms > 0)
        levels = statement.by_group(np.add, directions * correlations)[used] / weights[used]
        found.append(max(float(np.average(levels, weights=(precisions / precisions.max()) ** 2)), 0.0))
    return [*found, 0.0]


def careful_proofs(referee: Referee, point: Primal, lam: float | None, units: int = 1) -> Iterator[Proof]:
    """Ever costlier proofs of one accurate point, each the best so far. Stop at the first that is enough.

    Under an l1 bound `lam` is only the first to try, and may be None.
    """

    def lambdas() -> Iterator[float]:
        if lam is not None:
            yield lam
        if referee.statement.bounds_norm:
            yield from multipliers(referee, point)

    best = None
    for level in lambdas():
        for gaps in referee.careful_gaps(point, level):
            proof = proof_of(referee, gaps, np.array([level]), units)
            if best is None or proof.bound[0] < best.bound[0]:
                best = proof
                yield best
