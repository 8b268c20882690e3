"""The order in which features enter and leave along a path."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.solutions import SparseRows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Event(NamedTuple):
    point: int  # the first point at which the change shows
    column: int
    enters: bool


def _values(rows: SparseRows, point: int, columns: Indices) -> Floats:
    entries = slice(rows.starts[point], rows.starts[point + 1])
    own, values = np.append(rows.columns[entries], rows.width), np.append(rows.values[entries], 0.0)
    places = np.searchsorted(own, columns)
    return np.where(own[places] == columns, values[places], 0.0)


def _crossings(rows: SparseRows, levels: Floats, near: int, far: int, columns: Indices) -> Floats:
    """Where each coefficient's line through two points is zero; the nearer point's level if there is none."""
    if not 0 <= far < len(rows):
        return np.full(len(columns), levels[near])
    here, there = _values(rows, near, columns), _values(rows, far, columns)
    share = np.divide(here, there - here, out=np.zeros(len(columns)), where=np.abs(there) > np.abs(here))
    return levels[near] + share * (levels[near] - levels[far])


def path_events(rows: SparseRows, levels: ArrayLike, over_lambda: bool) -> list[Event]:
    """Go from the largest lambda down, or from the first step up. Between two points the order is
    estimated, from where each coefficient's line meets zero."""
    levels = np.asarray(levels, np.float64) * (1 if over_lambda else -1)
    order = np.argsort(-levels, kind="stable")
    rows, levels = rows.take(order), levels[order]
    events, before = [], np.empty(0, np.int64)
    for point in range(len(rows)):
        now = rows.columns[rows.starts[point] : rows.starts[point + 1]]
        entering = np.setdiff1d(now, before, assume_unique=True)
        leaving = np.setdiff1d(before, now, assume_unique=True)
        crossings = _crossings(rows, levels, point, point + 1, entering)
        if len(leaving):
            crossings = np.append(crossings, _crossings(rows, levels, point - 1, point - 2, leaving))
        columns = np.append(entering, leaving).tolist()
        for which in np.argsort(-crossings, kind="stable").tolist():
            events.append(Event(int(order[point]), columns[which], which < len(entering)))
        before = now
    return events
