"""The plain dual points of many responses under b >= 0, each of which holds its own unpenalized columns.

This is `plain_point` for a table of them, for the squared loss: the same steps, and the same bounds on them.
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.checker.dual_point import DualPoint, stepped
from sparsefit.checker.residuals import Residuals
from sparsefit.checker.rounding import RANK_CUT
from sparsefit.checker.span import Span
from sparsefit.checker.units import ScaledUnits


class Spans:
    """For each row of `held`, what a `Span` has of those columns. `dropped` is NaN in place of None.

    `order` lists each row's held columns first. `basis` follows it, and is zero for the others.
    """

    def __init__(self, whole: Span, held: Mask) -> None:
        packed = np.packbits(held, axis=1)
        keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}")[:, 0]
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        sets = held[firsts]
        order = np.argsort(~sets, axis=1, kind="stable")[:, : max(sets.sum(axis=1).max(), 1)]
        lengths = whole.lengths[order] * np.take_along_axis(sets, order, axis=1)
        divisors = np.where(lengths > 0, lengths, np.inf)[..., None]
        directions, values, _ = np.linalg.svd(whole.factor.T[order] / divisors, full_matrices=False)
        is_kept = values > RANK_CUT * values[:, :1]
        kept = np.where(is_kept, values, np.inf)
        is_deficient = is_kept.sum(axis=1) < np.count_nonzero(lengths, axis=1)
        self.order: Indices = order[kinds]
        self.basis: Floats = (directions / divisors / kept[:, None])[kinds]
        self.condition: Floats = np.maximum(values[:, 0] / kept.min(axis=1), 1.0)[kinds]
        self.dropped: Floats = np.where(is_deficient, (values * ~is_kept).max(axis=1), np.nan)[kinds]

    def along_basis(self, correlations: Floats) -> Floats:
        found: Floats = np.einsum("ij,ijk->ik", correlations, self.basis)
        return found


def _hold(
    residuals: Residuals, units: ScaledUnits, start: DualPoint, free: Indices, held: Mask, spans: Spans
) -> DualPoint:
    places = np.arange(len(held))[:, None], free[spans.order]
    steps = np.zeros_like(start.correlations)
    steps[places] = np.einsum("ijk,ik->ij", spans.basis, spans.along_basis(start.correlations[places]))
    point = stepped(residuals, units, steps)
    doubts = point.noise[places] * np.hypot.reduce(spans.basis, axis=2, initial=0.0)
    shift = np.linalg.norm(spans.along_basis(point.correlations[places]), axis=1)
    shift += np.hypot.reduce(doubts, axis=1, initial=0.0)
    is_held = np.zeros(steps.shape, bool)
    is_held[:, free] = held
    correlations = np.where(is_held, 0.0, point.correlations)
    noise = np.where(is_held, 0.0, point.noise + np.outer(shift, units.lengths))
    return DualPoint(point.move, steps, correlations, noise, shift, free, spans, dropped=spans.dropped)


def points_held_apart(residuals: Residuals, units: ScaledUnits, free: Indices, held: Mask) -> DualPoint:
    """`held` marks, for each point, the `free` columns in use. Any that may correlate above 0 joins."""
    start, whole = stepped(residuals, units, None), units.span(free, residuals.curvature)
    while True:
        point = _hold(residuals, units, start, free, held, Spans(whole, held))
        is_rising = (point.correlations + point.noise)[:, free] > 0
        if not is_rising.any():
            return point
        held = held | is_rising
