"""Groups and weights, from the forms that users give to a partition of the columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, offsets
from sparsefit.design.in_memory import label_array, real_array
from sparsefit.errors import InputError
from sparsefit.options import Options, flag
from sparsefit.records import record


@record
class Partition:
    """Groups in order of first appearance. `order` lists the columns group by group; None if they are so."""

    starts: Indices
    weights: Floats
    order: Indices | None = None
    labels: Any = None

    def membership(self) -> Indices:
        """Each input column's group."""
        groups = np.repeat(np.arange(len(self.weights)), np.diff(self.starts))
        return groups if self.order is None else groups[np.argsort(self.order)]


def _labels_from_lists(lists: Any, width: int) -> Indices:
    labels = np.full(width, -1)
    for group, members in enumerate(map(np.asarray, lists)):
        if (
            members.ndim != 1
            or members.dtype.kind not in "iu"
            or not ((members >= 0) & (members < width)).all()
        ):
            raise InputError(f"group {group + 1} must list column positions from 0 to {width - 1}.")
        shared = members[labels[members] >= 0]
        if len(shared) or len(np.unique(members)) < len(members):
            raise InputError(
                f"the groups overlap: group {group + 1} repeats a column. "
                "Block shrinkage and the certificate "
                "hold only for disjoint groups, so put each column in exactly one."
            )
        labels[members] = group
    if (labels < 0).any():
        raise InputError(
            f"the groups are incomplete: position {labels.argmin()} is in none. Put each column in one."
        )
    return labels


def _number_groups(groups: Any, width: int) -> tuple[Indices, Any]:
    """Return each column's group number, and each group's label."""
    if isinstance(groups, str) or not hasattr(groups, "__len__"):
        raise InputError("--groups needs one label per column. For equal runs use --group-size.")
    if len(groups) and np.ndim(next(iter(groups))) > 0:
        return _labels_from_lists(groups, width), np.arange(1, len(groups) + 1)
    labels = label_array(groups, "the groups")
    if len(labels) != width:
        fault = "are incomplete" if len(labels) < width else "overlap or name too many columns"
        raise InputError(
            f"the groups {fault}: {len(labels)} labels for {width} columns. Give each column one label."
        )
    distinct, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    appearance = np.argsort(first)
    return np.argsort(appearance)[inverse], distinct[appearance]


def checked_weights(name: str, given: Any, count: int, unit: str, infinite: bool = True) -> Floats:
    weights: Floats = np.ascontiguousarray(real_array(given, flag(name)), dtype=np.float64)
    if weights.shape != (count,):
        raise InputError(f"{flag(name)} has {weights.size} values for {count} {unit}s. Give one for each.")
    bad = np.flatnonzero(~((weights >= 0) & (infinite | np.isfinite(weights))))
    if len(bad):
        kind = "0 or more" if infinite else "finite and 0 or more"
        raise InputError(
            f"{flag(name)} is {weights[bad[0]]} for {unit} {bad[0] + 1}. Weights must be {kind}."
        )
    return weights


def _group_weights(name: str, given: Any, sizes: Indices, labels: Any) -> Floats:
    if isinstance(given, str):
        if given != "sqrt-size":
            raise InputError(f"{flag(name)} must be sqrt-size or one number per group, not {given!r}.")
        return np.sqrt(sizes)
    if isinstance(given, Mapping):
        by_label, names = {str(label): weight for label, weight in given.items()}, list(map(str, labels))
        for label in sorted(by_label.keys() ^ set(names))[:1]:
            raise InputError(
                f"{flag(name)} and the groups disagree on group {label!r}. Give each group one weight."
            )
        given = [by_label[label] for label in names]
    return checked_weights(name, given, len(sizes), "group")


def partition(options: Options, width: int, grouped: bool) -> Partition:
    """Without `grouped`, each column is a group of one."""
    if not grouped:
        given = options.penalty_weights
        weights = (
            np.ones(width) if given is None else checked_weights("penalty_weights", given, width, "column")
        )
        return Partition(np.arange(width + 1), weights)
    if options.group_size is not None:
        if width % options.group_size:
            raise InputError(
                f"--group-size {options.group_size} leaves the last group of the {width} columns incomplete. "
                "Choose a divisor, or list the groups with --groups."
            )
        numbers, labels = np.arange(width) // options.group_size, np.arange(width // options.group_size) + 1
    elif options.groups is not None:
        numbers, labels = _number_groups(options.groups, width)
    else:
        raise InputError("a group lasso needs groups. Give --groups or --group-size.")
    if options.group_weights is not None and options.penalty_weights is not None:
        raise InputError(
            "--group-weights and --penalty-weights are the same for a group lasso. Give only one."
        )
    sizes, name = (
        np.bincount(numbers),
        "penalty_weights" if options.group_weights is None else "group_weights",
    )
    given = getattr(options, name)
    weights = np.ones(len(sizes)) if given is None else _group_weights(name, given, sizes, labels)
    order = np.argsort(numbers, kind="stable") if (numbers[1:] < numbers[:-1]).any() else None
    return Partition(offsets(sizes), weights, order, labels)
