"""Dual points: the residual, moved until chosen columns have chosen correlations.

Any vector gives a valid bound, so nothing here has to be optimal. What must be right is the `noise`, within
which the true correlations lie. A held column has none: some vector within `shift` of ours gives it its
target exactly, and that vector is the dual point.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, Mask
from sparsefit.checker.curvature import EVEN
from sparsefit.checker.penalty import Penalty
from sparsefit.checker.residuals import Move, Residuals
from sparsefit.checker.rounding import RANK_CUT, growth
from sparsefit.checker.span import Span
from sparsefit.checker.units import ScaledUnits
from sparsefit.records import record

_MOST_ROUNDS = 6
_NEWTON_STEPS = 3
_REFINEMENTS = 2
# Newton steps and anchors factor this many columns at most.
_MOST_COLUMNS = 5000
# A factor errs by a few roundings of its columns. Magnified by this, that is still a small part of it.
_MOST_MAGNIFICATION = 1 / (16 * EPSILON)
# A correlation this many times its noise is not one that steps of the size of rounding will turn.
_CLEAR = 2.0**20
_NONE: Indices = np.empty(0, np.int64)


@record
class DualPoint:
    """In the penalty's units, one row for each point."""

    move: Move
    steps: Floats | None
    correlations: Floats
    noise: Floats
    shift: Floats
    held: Indices
    span: Any = None  # the `Span` of the held columns, or `Spans` if each point holds some of them
    # Whether the held columns' correlations are a subgradient at the point itself, so that they add no gap.
    is_tight: bool = False
    dropped: Any = None  # as in `Span` or `Spans`, of all that were to be held
    stretch: float = 0.0  # as `_stretch` gives for the held columns


def stepped(residuals: Residuals, units: ScaledUnits, steps: Floats | None) -> DualPoint:
    """The residual less the fit of `steps`, with nothing held."""
    columns, coefficients = units.columns, None if steps is None else units.coefficients(steps)
    move = residuals.moved(coefficients)
    correlations = units.correlations(move.correlations)
    # A sparse column is correlated before it is centred, and each mean is itself rounded.
    excesses = np.where(columns.lengths > 0, columns.reaches / columns.lengths, 0.0) * units.magnifications
    mean_errors = np.where(columns.lengths > 0, EPSILON * np.abs(columns.means) / columns.lengths, 0.0)
    noise = np.outer(growth(len(columns.weights)) * move.length, excesses * units.lengths)
    noise += np.outer(
        residuals.constant_error * columns.total**0.5, mean_errors * units.magnifications * units.lengths
    )
    noise += (4 * EPSILON + units.error) * np.abs(correlations)
    return DualPoint(move, steps, correlations, noise, np.zeros(len(noise)), _NONE)


def _stretch(units: ScaledUnits, index: Indices, span: Span) -> float:
    """A bound on the length under the row weights of a step in the span, over that under the curvature."""
    return float(units.lengths[index] @ np.hypot.reduce(span.basis, axis=1, initial=0.0))


def _measured_stretch(units: ScaledUnits, index: Indices, span: Span) -> float:
    """The same from a factorization, so that it does not grow with the columns' condition number."""
    whole = _whole_groups(units, index)
    factor = units.span(whole).factor[:, np.searchsorted(whole, index)]
    rounding = growth(len(units.columns.weights)) * _stretch(units, index, span)
    return float(np.linalg.norm(factor @ span.basis) + rounding)


def _whole_groups(units: ScaledUnits, index: Indices) -> Indices:
    """A group's units mix its columns, whether or not all of them are held."""
    group_of = units.statement.group_of
    return np.flatnonzero(np.isin(group_of, group_of[index]))


def _magnification(residuals: Residuals, units: ScaledUnits, index: Indices, span: Span) -> float:
    """Of the columns' rounding, by the basis. Uneven curvature adds to what their condition number does."""
    if residuals.curvature is EVEN:
        return span.condition
    scaled_basis = residuals.stiffness * units.lengths[index, None] * span.basis
    return float(np.linalg.norm(scaled_basis))


def _has_lost_rank(residuals: Residuals, units: ScaledUnits, index: Indices, span: Span) -> bool:
    """Whether the curvature along some combination of columns is lost beside that of other rows.

    No step then holds those columns. Their factor is short of rank, or is only the heavy rows' rounding.
    """
    if residuals.curvature is EVEN:
        return False
    if not _magnification(residuals, units, index, span) < _MOST_MAGNIFICATION:
        return True
    return span.rank < len(index) and span.rank < units.span(index, residuals.curvature.even()).rank


def _accurately(residuals: Residuals, units: ScaledUnits, point: DualPoint, index: Indices) -> Floats:
    """The correlations that these columns have once a step of the intercept has made theta sum to 0."""
    columns = units.columns
    means = residuals.curvature.means(columns)
    whole = _whole_groups(units, index)
    vector = columns.weights * point.move.vector()
    correlations = columns.accurate_correlations(whole, vector, means[whole])
    correlations = units.correlations((correlations * (columns.lengths[whole] > 0))[None], whole)
    return correlations[:, np.searchsorted(whole, index)]


def _hold(
    residuals: Residuals, units: ScaledUnits, start: DualPoint, index: Indices, span: Span, targets: Floats
) -> DualPoint:
    """Step on from `start` until the columns `index`, which have this span, have their `targets`."""
    steps = np.zeros_like(start.correlations) if start.steps is None else start.steps.copy()
    steps[:, index] += span.solve(start.correlations[:, index] - targets)
    point = stepped(residuals, units, steps)
    left = point.correlations[:, index] - targets
    doubts = point.noise[:, index] * np.hypot.reduce(span.basis, axis=1, initial=0.0)
    unknown = np.hypot.reduce(doubts, axis=1, initial=0.0)
    stretch = _stretch(units, index, span)
    if residuals.is_accurate:
        # The span and the units both magnify the noise, so measure what is left with none.
        for _ in range(_REFINEMENTS):
            steps[:, index] += span.solve(_accurately(residuals, units, point, index) - targets)
            point = stepped(residuals, units, steps)
        left = _accurately(residuals, units, point, index) - targets
        sizes = units.magnifications[index] * targets / span.lengths.clip(min=1e-300)
        unknown = growth(len(index)) * span.condition * np.linalg.norm(sizes)
        if point.move.error and span.rank:
            stretch = min(stretch, _measured_stretch(units, index, span))
            unknown += point.move.error * stretch
    shift = np.linalg.norm(left @ span.basis, axis=1) + unknown
    if _has_lost_rank(residuals, units, index, span):
        shift = np.full(len(shift), np.inf)
    correlations = point.correlations.copy()
    correlations[:, index] = targets
    noise = point.noise + np.outer(residuals.stiffness * shift, units.lengths)
    noise[:, index] = 0.0
    return DualPoint(
        point.move, steps, correlations, noise, shift, index, span, dropped=span.dropped, stretch=stretch
    )


def plain_point(residuals: Residuals, units: ScaledUnits, free: Indices, held: Indices) -> DualPoint:
    """Orthogonal to the `held` columns. Any other `free` one is under b >= 0, and needs only a correlation
    that is not positive: it is held as well if it may have one."""
    point = start = stepped(residuals, units, None)
    if not len(free) or not (residuals.gradients.any() or start.move.error):
        return start
    if not residuals.curvature.is_finite:
        return replace(start, shift=np.full(len(start.shift), np.inf))
    whole = units.span(free, residuals.curvature)
    while True:
        if len(held):
            span = whole if len(held) == len(free) else Span(whole.factor[:, np.isin(free, held)])
            point = _hold(residuals, units, start, held, span, np.zeros(len(held)))
        rising = free[(point.correlations + point.noise)[0, free] > 0]
        if not len(rising):
            return point
        held = np.union1d(held, rising)


def _reached(penalty: Penalty, b: Floats, steps: Floats) -> Floats:
    """b + steps, but for coefficients that would pass their corner."""
    return np.where(penalty.has_corners & (np.sign(b + steps) * np.sign(b) < 0), b, b + steps)


def newton_steps(residuals: Residuals, units: ScaledUnits, penalty: Penalty, b: Floats) -> Floats | None:
    """For one point, a step towards the best coefficients with its support and signs."""
    index = penalty.movable(b)
    if not (0 < len(index) <= _MOST_COLUMNS and units.statement.design.can_form(len(index))):
        return None
    factor, gradients = units.span(index, residuals.curvature).factor, units.correlations(residuals.gradients)
    gram, steps = factor.T @ factor, np.zeros_like(b)
    for _ in range(_NEWTON_STEPS):
        reached = _reached(penalty, b, steps)
        misses = (gradients - penalty.subgradient(reached, gradients))[0, index] - gram @ steps[0, index]
        hessian = gram + penalty.hessian(reached, index)
        scales = np.sqrt(hessian.diagonal())
        scales[scales == 0] = np.inf
        if not np.isfinite(hessian).all() or not np.isfinite(misses).all():
            return None
        steps[0, index] += np.linalg.lstsq(hessian / scales / scales[:, None], misses / scales)[0] / scales
    return steps


def _mixtures(whole: Span, span: Span, kept: Indices, rest: Indices) -> Floats:
    """For each of the `rest` of the columns, its coefficients on those `kept` before it."""
    dependent = whole.factor[:, rest].T
    mixtures = span.solve(dependent @ span.factor)
    # That squares the condition number, which one refinement undoes.
    mixtures += span.solve((dependent - mixtures @ span.factor.T) @ span.factor)
    mixtures[np.abs(mixtures) * span.lengths <= RANK_CUT * whole.lengths[rest, None]] = 0.0
    mixtures[kept > rest[:, None]] = 0.0
    return mixtures


def _hold_independent(
    residuals: Residuals, units: ScaledUnits, start: DualPoint, index: Indices, targets: Floats, is_free: Mask
) -> DualPoint | None:
    """Hold the columns that do not depend on earlier ones. Any other is a mixture of those, and a remainder.

    The remainder of a column that `is_free` counts as zero, by the numerical rank. That of a penalized one
    does not, and its correlation may be far above the threshold, so it is measured.
    """
    whole = units.span(index, residuals.curvature)
    kept = whole.first_independent()
    span = whole if len(kept) == len(index) else Span(whole.factor[:, kept])
    if span.dropped is not None or _has_lost_rank(residuals, units, index, whole):
        return None
    point = _hold(residuals, units, start, index[kept], span, targets[kept])
    rest = np.setdiff1d(np.arange(len(index)), kept)
    mixtures, rounding = _mixtures(whole, span, kept, rest), growth(len(kept)) * span.condition
    correlations, noise = mixtures @ targets[kept], rounding * (np.abs(mixtures) @ np.abs(targets[kept]))
    is_penalized = ~is_free[rest] & (whole.lengths[rest] > 0)
    if is_penalized.any():
        found = residuals.curvature.without_flat_part(
            lambda own: _accurately(residuals, units, point, own)[0], units.statement.design.shape[1], index
        )
        correlations += is_penalized * (found[rest] - mixtures @ found[kept])
        # The step that makes the held correlations exact moves a remainder's by at most their two lengths.
        remainders = np.hypot.reduce(whole.factor[:, rest] - span.factor @ mixtures.T, axis=0, initial=0.0)
        remainders += growth(len(units.columns.weights)) * whole.lengths[rest]
        doubts = remainders * point.shift + rounding * (np.abs(mixtures) @ np.abs(found[kept]))
        noise += is_penalized * doubts
    point.correlations[0, index[rest]], point.noise[0, index[rest]] = correlations, noise
    return replace(point, dropped=whole.dropped)


def anchored_point(
    residuals: Residuals, units: ScaledUnits, penalty: Penalty, b: Floats, anchors: Mask, steps: Floats | None
) -> DualPoint | None:
    """For one point: after `steps`, hold the `anchors` and the unpenalized groups at a subgradient.

    Those that are zero are held only if they might violate their condition. None if this does not settle.
    """
    statement = units.statement
    point: DualPoint | None
    point = start = stepped(residuals, units, steps)
    reached = b if steps is None else _reached(penalty, b, steps)
    is_free = ~penalty.is_limited[0] & ~penalty.has_ridge[0]
    anchors, is_used = anchors & ~is_free & ~penalty.excluded, penalty.norms(reached)[0] > 0
    groups = np.flatnonzero(is_free & (is_used | (not penalty.positive)))
    groups = np.append(groups, np.flatnonzero(anchors & is_used))
    targets = penalty.subgradient(reached, start.correlations)[0]
    # Under b >= 0, holding a zero that is pushed well below it would only spoil the others' condition.
    is_slack = penalty.positive & (reached[0] == 0) & (start.correlations + _CLEAR * start.noise < 0)[0]
    is_slack &= (is_free | ~is_used)[statement.group_of]
    for _ in range(_MOST_ROUNDS):
        # Long columns go first, since a mixture of short ones would give their correlations by cancellation.
        members = (statement.members[group] for group in groups)
        index = np.concatenate(
            [_NONE, *(own[np.argsort(-units.lengths[own], kind="stable")] for own in members)]
        )
        index = index[~is_slack[index]]
        cells = len(index) * min(len(index), statement.design.shape[0])
        if cells > _MOST_COLUMNS**2 or not statement.design.can_form(len(index)):
            return None
        point = start
        if len(index):
            point = _hold_independent(
                residuals, units, start, index, targets[index], is_free[statement.group_of[index]]
            )
        if point is None:
            return None
        excess = penalty.excess(penalty.pulls(point.correlations) + point.noise)[0]
        is_rising = (anchors | is_free) & (excess > penalty.thresholds[0])
        if np.any(is_rising[groups] & is_free[groups]):
            return None
        is_rising[groups] = False
        if not is_rising.any():
            return replace(point, is_tight=steps is None)
        columns = is_rising[statement.group_of]
        # Of the values within the noise, that nearest 0 leaves most room for columns that depend on these.
        least = point.correlations - np.clip(point.correlations, -point.noise, point.noise)
        targets[columns] = penalty.subgradient(reached, least)[0, columns]
        groups = np.append(groups, np.flatnonzero(is_rising))
    return None
