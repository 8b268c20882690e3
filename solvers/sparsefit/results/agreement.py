"""Fitted against observed values, thinned to what a plot can show. No result saves them."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.losses.base import CurvedLoss
from sparsefit.model.curved import curved_loss
from sparsefit.prediction import LinearModel
from sparsefit.records import record
from sparsefit.selection.run import Result

_MOST_ROWS = 2000
_BINS = 10
MOST_OUTPUTS = 10  # as many as matplotlib has colours


@record
class Agreement:
    """For one output. `rows` and `bins` each have the fitted values, and under them the observed ones.

    `rows` is a sample, and None for labels or events. A bin is a tenth of the weight, by fitted value.
    """

    rows: Floats | None
    bins: Floats


def _binned(pairs: Floats, weights: Floats, key: Floats) -> Floats:
    """The weighted means in each bin. Rows with the same `key` share one."""
    places = np.unique(key, return_inverse=True)[1]
    totals = np.bincount(places, weights)
    bins = (_BINS * (np.cumsum(totals) - totals / 2) / totals.sum()).astype(np.int64)[places]
    sizes = np.bincount(bins, weights)
    return np.array([np.bincount(bins, weights * own)[sizes > 0] for own in pairs]) / sizes[sizes > 0]


def _by_risk(linear: Floats, loss: CurvedLoss, used: Indices) -> Agreement:
    """Expected and observed events, over those that the same rows would expect with the mean fitted value."""
    weights, events = loss.targets.row_weights[used], loss.targets.responses[-1, used]
    expected = events - loss.at(linear).residuals[0, used] / weights
    risks = linear[0, used] - np.average(linear[0, used], weights=weights)
    bins = _binned(np.array([expected, events, expected * np.exp(-risks)]), weights, risks)
    return Agreement(None, bins[:2, bins[2] > 0] / bins[2, bins[2] > 0])


def agreements(result: Result, model: LinearModel) -> list[Agreement]:
    """For one fit, and its first outputs."""
    data, loss = result.run.data, result.problem.loss
    [linear] = next(model.linear_parts(data.raw))
    linear, responses = linear.reshape(model.outputs or 1, -1), loss.targets.responses
    weights = loss.targets.row_weights
    used = np.flatnonzero(weights)
    if not loss.is_sum_over_rows:
        return [_by_risk(linear, curved_loss(result.problem), used)]
    means = loss.mean((linear if data.offset is None else linear + data.offset).T).T
    sample = np.sort(np.random.default_rng(0).choice(len(used), min(len(used), _MOST_ROWS), replace=False))
    found = []
    for output, own in enumerate(means[:MOST_OUTPUTS]):
        observed = responses[0] == output if loss.has_output_for_each_label else responses[output]
        pairs = np.array([own[used], observed[used]])
        found.append(
            Agreement(None if loss.has_labels else pairs[:, sample], _binned(pairs, weights[used], pairs[0]))
        )
    return found
