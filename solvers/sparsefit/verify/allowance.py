"""How far two correct float64 computations of the same figures may differ."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.records import record
from sparsefit.verify.gap import Gaps, Referee


@record
class Allowance:
    primal: Floats
    gap: Floats
    rho: Floats


def scale_error(referee: Referee) -> float:
    """The relative error of a standard deviation, or of a group's basis."""
    options, columns = referee.statement.options, referee.columns
    if not (options["standardize"] or options["orthonormalize"]):
        return 0.0
    offsets = np.abs(columns.means) * columns.total**0.5 / np.where(columns.varies, columns.lengths, np.inf)
    return float(16 * EPSILON * (len(columns.weights) ** 0.5 + offsets.max()) * referee.basis_condition())


def allowance_for(referee: Referee, gaps: Gaps) -> Allowance:
    """Follow the error of the residual into the correlations, from there into rho, and so into the gap."""
    options, residuals, blur = referee.statement.options, gaps.residuals, scale_error(referee)
    primal = 64 * EPSILON * gaps.primal + blur * gaps.charge
    primal += (residuals.error + residuals.offset_error) ** 2 + residuals.error * np.sqrt(residuals.energy)
    error, limits = residuals.error * residuals.condition, gaps.thresholds + options["l1"]
    noise = error[:, None] * gaps.lengths + blur * (gaps.excess + options["l1"])
    may_set_rho = (limits > 0) & (gaps.excess + noise >= gaps.thresholds * (1 - 1e-9))
    rho = np.where(may_set_rho, noise / limits, 0.0).max(axis=1)
    share = np.minimum(rho, 1.0)
    gap = primal + (noise * gaps.norms).sum(axis=1)
    gap += share * (gaps.charge + (share + 2) * gaps.gap + share * gaps.primal)
    if options["ridge"]:
        # Where nothing else bounds a correlation, its error enters squared, over the ridge.
        error = error + np.hypot.reduce(np.where(limits > 0, 0.0, noise), axis=1) / options["ridge"] ** 0.5
    gap += error * (error + np.sqrt(2 * gaps.gap))
    if options["smooth"] == "pseudo-huber":
        # Its conjugate has a square root that vanishes at the threshold.
        steep = np.where(gaps.excess >= 0.999 * gaps.rho[:, None] * gaps.thresholds, gaps.thresholds, 0.0)
        gap += np.sqrt(2 * share + 8 * EPSILON) * options["delta"] * steep.sum(axis=1)
    return Allowance(primal, gap, rho)
