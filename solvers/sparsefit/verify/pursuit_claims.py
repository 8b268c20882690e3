"""The tests of a pursuit's orthogonality, and of its reason for stopping."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.verify.claims import Claimed, Figures, Test, agree
from sparsefit.verify.gap import Referee
from sparsefit.verify.residuals import Residuals


def pursuit_tests(
    claimed: Claimed, referee: Referee, figures: Figures, coefficients: Floats, residuals: Residuals
) -> Iterator[Test]:
    solver, options, lengths = (
        claimed.certificate["solver"],
        referee.statement.options,
        referee.columns.lengths,
    )
    inverse = np.where(lengths > 0, 1 / lengths, 0.0)
    correlations, slack = np.abs(residuals.gradients) * inverse, 4 * residuals.error + residuals.offset_error
    last = np.clip(figures["last_atom"].astype(np.int64), 0, len(lengths))
    on_last = np.where(last > 0, correlations[np.arange(len(last)), last - 1], 0.0)
    on_chosen = np.where(coefficients != 0, correlations, 0.0).max(axis=1) if solver == "omp" else on_last
    yield agree("largest_correlation", figures, correlations.max(axis=1), slack)
    yield agree("orthogonality", figures, on_chosen, slack)
    steps, status, energy = figures["iterations"], figures["status"], residuals.energy
    yield Test("steps, at least the nonzeros", figures["nonzeros"] <= steps, steps, figures["nonzeros"])
    if solver == "penalized-mp":
        correlations = correlations - figures["lambda"][:, None] / 2 * referee.columns.scales * inverse
    # An atom that omp skips as dependent lies within an angle of 1e-8 of the chosen atoms' span.
    is_spent = correlations.max(axis=1) <= 4 * slack + (solver == "omp") * 1e-7 * np.sqrt(energy)
    goal = -1.0 if options["energy"] is None else options["energy"]
    reached = figures["residual_energy"] <= goal * (1 + 8 * EPSILON)
    on_the_way = claimed.certificate["kind"] == "path" and steps < claimed.certificate["iterations"]
    holds = {
        "steps-reached": on_the_way | ((steps == options["steps"]) & (goal < 0)),
        "energy-reached": reached,
        "energy-not-reached": ~reached & (goal >= 0),
        "stalled" if solver == "penalized-mp" else "orthogonal": is_spent & (goal < 0),
        "budget-exhausted": (steps >= options["max_iter"]) | (options["time_limit"] is not None) | ~is_spent,
        "interrupted": True,
    }
    yield Test(
        "status", np.any([(status == word) & truth for word, truth in holds.items()], axis=0), status, energy
    )
