"""Proving a fold's convex fits, and bounding where any other fit that meets the tolerance can be."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats, Mask
from sparsefit.checker.claims import targets
from sparsefit.checker.fits import Fits
from sparsefit.checker.fold import Fold, FoldProof
from sparsefit.checker.fold_leverage import leverage_of
from sparsefit.checker.product_columns import feature_columns
from sparsefit.checker.proof import careful_proofs
from sparsefit.checker.referee import Referee
from sparsefit.checker.statement import Statement

# The relative gap to which a refit is proved, however loose the recorded tolerance is.
_REFIT_TOLERANCE = 1e-8
# The shares by which the zero groups' weights are cut. A group enters at a cut larger than its margin.
_CUTS = (1e-1, 1e-2, 1e-3)


def refit_tolerance(statement: Statement) -> float:
    return float(min(statement.options["tol"] or _REFIT_TOLERANCE, _REFIT_TOLERANCE))


def _gaps(fold: Fold, referee: Referee, fits: Fits, lambdas: Floats) -> tuple[Floats, Floats]:
    """Each fit's primal, and a bound on its gap."""
    primals, gaps = np.empty((2, len(lambdas)))
    for points in referee.batches(lambdas):
        part = fits.take(points)
        found = referee.gaps(fold.response[None], part.dense(), part.intercepts, fold.share * lambdas[points])
        primals[points] = found.primal
        gaps[points] = found.bound
    return primals, gaps


def prove_convex(fold: Fold, fits: Fits, lambdas: Floats) -> FoldProof:
    options = fold.statement.options
    primal, gap = _gaps(fold, fold.referee, fits, lambdas)
    for row in np.flatnonzero(np.isfinite(primal) & (gap > _REFIT_TOLERANCE * primal)).tolist():
        fit = fits.take([row])
        point = fold.referee.accurate_point(fold.response[None], fit.dense(), fit.intercepts)
        for proof in careful_proofs(fold.referee, point, fold.share * lambdas[row]):
            primal[row], gap[row] = proof.primal[0], proof.bound[0]
            if gap[row] <= _REFIT_TOLERANCE * primal[row]:
                break
    is_right = np.isfinite(primal) & (gap <= _REFIT_TOLERANCE * primal)
    return FoldProof(is_right, is_right & (gap <= targets(options, primal)))


def _leaks(fold: Fold, fit: Fits, lambdas: Floats, is_zero: Mask, excess: float) -> tuple[float, float]:
    """How far the groups that are zero in `fit` can move the training rows, and the held-out rows, in a fit
    whose objective is at most `excess` higher.

    Cut those groups' weights v by a share c, and let g be the gap of `fit` in that problem. The other fit
    cannot be more than g better there, so its sum of v*||b_g|| over them is at most (excess + g)/(c*lambda).
    """
    statement, columns = fold.statement, fold.referee.columns
    weights = statement.single.group_weights
    norm = np.inf
    for cut in _CUTS:
        lighter = {"weights": np.where(is_zero, (1 - cut) * weights, weights).tolist()}
        referee = Referee(replace(statement, options=statement.options | lighter))
        gap = _gaps(fold, referee, fit, lambdas)[1][0]
        norm = min(norm, (excess + gap) / (cut * statement.options["l1_ratio"] * fold.share * lambdas[0]))
    features = slice(statement.design.shape[1])
    others = feature_columns(replace(statement, row_weights=fold.scored))
    held_out = np.hypot(
        others.lengths, np.sqrt(others.total) * np.abs(others.feature_means - columns.feature_means)
    )

    def leak(lengths: Floats) -> float:
        by_group = statement.single.by_group(np.hypot, lengths / columns.scales[features])
        return norm * np.max(by_group[is_zero] / weights[is_zero])

    return leak(columns.lengths[features]), leak(held_out)


def convex_distance(fold: Fold, fit: Fits, lambdas: Floats) -> float:
    """Bound the weighted length, over the held-out rows, of the difference between the predictions of this
    one fit and those of any fit that meets the recorded tolerance.

    Let their gaps sum to G, and let d be their difference. Their midpoint is no better than the optimum, so
    ||d||_H <= 2*sqrt(G), with H the curvature of the loss and the ridge. That holds while no training
    row moves so far that it leaves the loss's bowl. Groups are the features', as every output has the same H.
    """
    statement, options = fold.statement, fold.statement.options
    if options["tol"] >= 1:
        return np.inf
    (primal,), (gap,) = _gaps(fold, fold.referee, fit, lambdas)
    bowl = fold.loss.bowl(fold.response, fold.fitted(fit))
    stiffness = fold.referee.residuals(fold.response[None], fit.dense(), fit.intercepts).stiffness
    rounding = stiffness * fold.rounding(fit)[0]
    excess = max(options["tol"] * primal / (1 - options["tol"]), options["abs_tol"])
    excess += rounding * (rounding + np.sqrt(2 * primal))
    radius = 2 * np.sqrt(excess + gap)
    lam = fold.share * lambdas[0]
    lightest = statement.row_weights[statement.row_weights > 0].min()

    def distance(groups: Mask, training_leak: float, held_out_leak: float) -> float:
        leverage = leverage_of(fold, np.flatnonzero(groups[statement.single.group_of]), bowl.curvature, lam)
        reach = radius + stiffness * training_leak
        if not leverage.training_row * reach + training_leak / np.sqrt(lightest) < bowl.reach:
            return np.inf
        return leverage.held_out * reach + held_out_leak

    weights = statement.single.group_weights
    allowed = np.isfinite(weights)
    bound = distance(allowed, 0.0, 0.0)
    # On wide data only the penalty holds the zero groups in place.
    is_unused = statement.in_every_output(statement.by_group(np.add, np.abs(fit.dense()[0])) == 0)
    is_zero = allowed & (weights > 0) & is_unused
    has_corners = lambdas[0] * options["l1_ratio"] > 0 and statement.has_corners
    if is_zero.any() and has_corners and not options["orthonormalize"]:
        bound = np.fmin(bound, distance(allowed & ~is_zero, *_leaks(fold, fit, lambdas, is_zero, excess)))
    return bound
