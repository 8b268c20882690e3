"""The tests of a pursuit's energy and orthogonality, and of its reason for stopping."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON
from sparsefit.checker import allowance
from sparsefit.checker.claims import Points, Test, agree
from sparsefit.checker.referee import Referee
from sparsefit.checker.residuals import Residuals
from sparsefit.checker.solvers import RULES

# omp skips an atom that is within this angle of the span of those chosen.
_DEPENDENT_SINE = 1e-8


def energy_test(referee: Referee, points: Points, residuals: Residuals) -> Test:
    energy, error = residuals.energy.copy(), residuals.loss_error()
    allowed = allowance.energy_allowance(referee, residuals, residuals.loss, error)
    for row in np.flatnonzero(allowance.is_rough(residuals, residuals.loss, error)).tolist():
        alone = referee.for_point(row)
        own = alone.accurate_point(*points.row(row)).residuals
        energy[row] = own.energy[0]
        allowed[row] = allowance.energy_allowance(alone, own, own.loss, own.loss_error())[0]
    return agree("residual_energy", points.figures, energy, allowed)


def pursuit_tests(
    certificate: dict[str, Any], referee: Referee, points: Points, residuals: Residuals
) -> Iterator[Test]:
    """A correlation is claimed only down to the rounding level, which is defined by the coefficients.

    In a joint fit an atom is a group, and its correlation is the length of those with all the responses.
    Under b >= 0, a negative correlation counts only where the coefficient can fall.
    """
    rules, options, columns = RULES[certificate["solver"]], referee.statement.options, referee.columns
    figures, coefficients = points.figures, points.coefficients
    inverse = np.where(columns.lengths > 0, 1 / columns.lengths, 0.0)
    pulls = residuals.gradients
    if options["positive"]:
        yield Test("feasibility", (coefficients >= 0).all(axis=1), "b >= 0", coefficients.min(axis=1))
        pulls = np.where(coefficients > 0, pulls, np.maximum(pulls, 0.0))
    correlations = referee.statement.by_group(np.hypot, np.abs(pulls) * inverse)
    is_used = referee.statement.by_group(np.logical_or, coefficients != 0)
    slack = allowance.FLOAT64_ERROR * (4 * residuals.sizes + residuals.constant_sizes)
    scale = np.sqrt(residuals.null_energy)
    terms = np.hypot.reduce(coefficients * columns.lengths, axis=1, initial=0.0)
    level = 64 * EPSILON * np.hypot(scale, terms)
    last = np.clip(figures["last_atom"].astype(np.int64), 0, correlations.shape[1])
    on_last = np.where(last > 0, correlations[np.arange(len(last)), last - 1], 0.0)
    on_chosen = np.where(is_used, correlations, 0.0).max(axis=1) if rules.refits else on_last
    yield agree("largest_correlation", figures, correlations.max(axis=1), slack, scale)
    yield agree("orthogonality", figures, on_chosen, slack, scale)
    level_slack = level * (allowance.HALF_THE_DIGITS + allowance.length_error(referee))
    yield agree("rounding_level", figures, level, level_slack)
    steps, status, energy = figures["iterations"], figures["status"], residuals.energy
    is_atom = (last == figures["last_atom"]) & ((last > 0) == (steps > 0))
    # The last atom is orthogonal to the residual, but so may others be.
    yield Test("last_atom", is_atom, figures["last_atom"], "an atom, once there is a step", steps > 0)
    used = np.count_nonzero(is_used, axis=1)
    yield Test("steps, at least the nonzeros", used <= steps, steps, used)
    if rules.units:
        thresholds = referee.statement.by_group(np.maximum, columns.scales * inverse)
        correlations = correlations - figures["lambda"][:, None] / 2 * thresholds
    skipped = _DEPENDENT_SINE * np.sqrt(energy) if rules.refits else 0.0
    is_spent = correlations.max(axis=1) <= level + slack + skipped
    goal = -1.0 if options["energy"] is None else options["energy"]
    reached = figures["residual_energy"] <= goal * (1 + 8 * EPSILON)
    on_the_way = certificate["kind"] == "path" and steps < certificate["iterations"]
    has_missed_folds = bool(certificate.get("cv", {}).get("fold_fits_missed"))
    may_be_spent = (steps >= options["max_iter"]) | (options["time_limit"] is not None) | has_missed_folds
    holds = {
        "steps-reached": on_the_way | ((steps == options["steps"]) & (goal < 0)),
        "energy-reached": reached,
        "energy-not-reached": ~reached & (goal >= 0),
        rules.natural_end: is_spent & (goal < 0),
        "budget-exhausted": may_be_spent | ~is_spent,
        "interrupted": True,
    }
    is_true = np.any([(status == word) & truth for word, truth in holds.items()], axis=0)
    yield Test("status", is_true, status, energy, np.isin(status, ("budget-exhausted", "interrupted")))
