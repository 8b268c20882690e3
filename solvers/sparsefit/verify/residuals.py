"""The loss's side of a recheck: its value, its gradient, and a dual point that meets the equalities."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices
from sparsefit.records import record
from sparsefit.verify.columns import Columns, orthonormalizer


@record
class Residuals:
    """One row for each point. The dual point is theta / rho, and `correlations` are X'theta."""

    loss: Floats
    energy: Floats
    null_loss: Floats
    gradients: Floats
    correlations: Floats
    loss_gap: Callable[[Floats], Floats]  # the loss's term of the gap, given rho
    error: Floats  # a generous bound on the length of a residual's rounding error
    offset_error: Floats  # the same for the intercept's share
    condition: float = 1.0  # by which the projection may magnify those


def _project(
    columns: Columns,
    free: Indices,
    held: Indices,
    gradients: Floats,
    weights: Floats,
    remove: Callable[[Floats], Floats],
) -> tuple[Floats, Floats, float]:
    """Take the Newton step on the `held` columns, which leaves the dual point orthogonal to them.

    `remove(steps)` returns the correlations after it. Any other free column is under b >= 0, and needs only
    a correlation that is not positive: it is held as well if it has one.
    """
    factor = columns.factors([free], weights)[0]
    while True:
        basis, condition = orthonormalizer(factor[:, np.isin(free, held)])
        steps = np.zeros_like(gradients)
        steps[:, held] = gradients[:, held] @ basis @ basis.T
        correlations = remove(steps)
        correlations[:, held] = 0.0
        rising = free[correlations[0, free] > 0]
        if not len(rising):
            return steps, correlations, condition
        held = np.union1d(held, rising)


def _errors(
    columns: Columns, coefficients: Floats, size: Floats, intercepts: Floats
) -> tuple[Floats, Floats]:
    root, magnitudes = columns.total**0.5, np.abs(coefficients)
    # A mean within eight deviations of zero may have been subtracted from products, not from entries.
    lengths = columns.lengths + np.minimum(np.abs(columns.means) * root, 8 * columns.lengths)
    offsets = root * (np.abs(intercepts) + magnitudes @ np.abs(columns.means))
    return 16 * EPSILON * (size + magnitudes @ lengths), 16 * EPSILON * offsets


def squared_residuals(
    columns: Columns,
    responses: Floats,
    coefficients: Floats,
    intercepts: Floats | None,
    free: Indices,
    held: Indices,
) -> Residuals:
    """Without `intercepts`, the best are assumed. r is centred first, so that offsets cannot swamp it."""
    weights, means = columns.weights, np.zeros(len(responses))
    if columns.centre:
        means = responses @ weights / columns.total
        means += (responses - means[:, None]) @ weights / columns.total
        responses = responses - means[:, None]
    best = means - coefficients @ columns.means
    intercepts = best if intercepts is None else intercepts
    energy, gradients = columns.residual_products(coefficients, responses)
    stray = columns.total * (intercepts - best) ** 2
    correlations, condition, removed = gradients, 1.0, np.zeros(len(energy))
    if len(free) and gradients.any():

        def remove(steps: Floats) -> Floats:
            removed[:], change = columns.residual_products(steps, np.zeros((1, len(weights))))
            return gradients + change

        _, correlations, condition = _project(columns, free, held, gradients, weights, remove)
    null_energy = np.square(responses) @ weights

    def loss_gap(rho: Floats) -> Floats:
        """||r - theta/rho||^2 / 2, from its three orthogonal parts."""
        return (stray + removed + (1 - 1 / rho) ** 2 * np.maximum(energy - removed, 0.0)) / 2

    errors = _errors(columns, coefficients, np.sqrt(null_energy), intercepts)
    total = energy + stray
    return Residuals(total / 2, total, null_energy / 2, gradients, correlations, loss_gap, *errors, condition)


def logistic_residuals(
    columns: Columns, outcomes: Floats, coefficients: Floats, intercept: float, free: Indices, held: Indices
) -> Residuals:
    """For one point. theta is w*(y - p) less a Newton step, which keeps it a vector of probabilities."""
    weights, signs = columns.weights, 2 * outcomes - 1
    margins = signs * (intercept + coefficients[0] @ columns.means + columns.times(coefficients[0]))
    log_right, log_wrong = -np.logaddexp(0.0, -margins), -np.logaddexp(0.0, margins)
    right, wrong = np.exp(log_right), np.exp(log_wrong)
    curvature, step = weights * right * wrong, np.zeros(len(weights))

    def remove(steps: Floats) -> Floats:
        step[:] = columns.times(steps[0]) if steps.any() else 0.0
        if columns.centre and curvature.any():
            step[:] += (weights @ (signs * wrong) - curvature @ step) / curvature.sum()
        return columns.against(weights * signs * wrong - curvature * step)[None]

    correlations = gradients = remove(np.zeros_like(coefficients))
    condition = 1.0
    if len(free) and gradients.any():
        _, correlations, condition = _project(columns, free, held, gradients, curvature, remove)

    def loss_gap(rho: Floats) -> Floats:
        """The weighted Kullback-Leibler divergence of the dual probabilities from the fitted ones."""
        used = weights > 0
        ratio = ((1 - signs * right * step) / rho)[used]
        dual_wrong = wrong[used] * ratio
        dual_right = right[used] + wrong[used] * (1 - ratio)
        if min(dual_wrong.min(), dual_right.min()) < 0:
            return np.array([np.inf])
        log_dual_right = np.where(dual_wrong < 0.5, np.log1p(-dual_wrong), np.log(dual_right))
        terms = np.where(dual_wrong > 0, dual_wrong * np.log(ratio), 0.0)
        terms += np.where(dual_right > 0, dual_right * (log_dual_right - log_right[used]), 0.0)
        return np.array([max(weights[used] @ terms, 0.0)])

    loss, energy = np.array([-weights @ log_right]), np.array([weights @ wrong**2])
    errors = _errors(columns, coefficients, np.sqrt(energy), np.array([intercept]))
    return Residuals(
        loss,
        energy,
        np.zeros(1),
        gradients,
        correlations,
        loss_gap,
        errors[0] + errors[1],
        np.zeros(1),
        condition,
    )
