"""The rules that put rows in folds: at random, by whole groups, or by time. Folds count from 0."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np

from sparsefit.arrays import Indices, Mask
from sparsefit.errors import InputError


def shuffled_rows(piles: Indices, weighted: Mask, count: int, random: np.random.Generator) -> Indices:
    """Deal out shuffled rows in turn: those with weight first, and pile by pile."""
    height = len(piles)
    if count > weighted.sum():
        raise InputError(f"--folds {count} is more than the {weighted.sum()} rows to share out. Use fewer.")
    shuffled = random.permutation(height)
    keys = np.where(weighted, piles, piles + piles.max() + 1)
    numbers = np.empty(height, np.int64)
    numbers[shuffled[np.argsort(keys[shuffled], kind="stable")]] = np.arange(height) % count
    return numbers


def whole_groups(
    labels: Any, classes: Indices | None, weighted: Mask, count: int, random: np.random.Generator
) -> Indices:
    """Give each group in turn to the fold where it adds least to the sum of the folds' squared shares: of the
    rows with weight, and of those of each class. With no classes, that is the fold with the fewest rows.

    Large groups go first, so that small ones can even out the rest. Each size is multiplied by a random
    number from 1 to 2 for that order, or every shuffle of groups of distinct sizes would be the same.
    """
    # A group goes by its first row, so that the folds do not depend on how it is spelled.
    _, first_rows, groups = np.unique(labels, return_index=True, return_inverse=True)
    groups = np.argsort(np.argsort(first_rows))[groups]
    kinds = [weighted]
    if classes is not None:
        kinds += [weighted & (classes == number) for number in np.unique(classes[weighted])]
    shares = np.column_stack([np.bincount(groups, rows) / rows.sum() for rows in kinds])
    available = np.count_nonzero(shares[:, 0])
    if count > available:
        raise InputError(
            f"--folds {count} is more than the {available} groups of --fold-column to share out. Use fewer."
        )
    loads = np.zeros((count, len(kinds)))
    folds = np.empty(len(shares), np.int64)
    for group in np.argsort(-shares[:, 0] * (1 + random.random(len(shares))), kind="stable").tolist():
        folds[group] = (loads * shares[group]).sum(axis=1).argmin()
        loads[folds[group]] += shares[group]
    return folds[groups]


def time_order(times: Any) -> Indices:
    """Each row's place among the distinct times, which are numbers, dates, or dates as ISO 8601 text."""
    distinct, places = np.unique(times, return_inverse=True)
    if distinct.dtype.kind not in "US":
        return places
    texts = distinct.astype(str).tolist()
    # NumPy would take 01-02-20 for a day of the year 1.
    fault = next((repr(text[:40]) for text in texts if not re.match(r"\d{4}-\d\d", text)), None)
    if fault is None:
        try:
            with warnings.catch_warnings(action="ignore"):  # that a time with a zone is turned into UTC
                return np.unique(np.array(texts, "datetime64"), return_inverse=True)[1][places]
        except ValueError as error:
            fault = f"a date that cannot be read ({str(error)[:80]})"
    raise InputError(
        f"--time-column holds {fault}, whose place in time is unclear. "
        "Give numbers, or dates as in 2024-01-31 or 2024-01-31T09:30.",
        about_data=True,
    )


def runs_in_time(order: Indices, weighted: Mask, count: int) -> Indices:
    """Cut the rows into `count` + 1 runs, earliest first, for `order` from `time_order`.

    Each cut is the one between two times that is nearest to an equal share of the rows with weight, among
    those that leave every run a time.
    """
    times, sizes = np.unique(order[weighted], return_counts=True)
    if count >= len(times):
        raise InputError(
            f"--folds {count} needs {count + 1} distinct times, and --time-column has {len(times)}. "
            "Use fewer folds."
        )
    ends = sizes.cumsum()
    last_places = [-1]
    for run in range(1, count + 1):
        nearest = int(np.abs((count + 1) * ends - run * ends[-1]).argmin())
        last_places.append(min(max(nearest, last_places[-1] + 1), len(times) - 2 - (count - run)))
    return np.searchsorted(times[last_places[1:]], order)
