"""Groups and weights, from the forms that users give to a partition of the columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask, offsets
from sparsefit.design.in_memory import real_array
from sparsefit.design.labels import label_array
from sparsefit.errors import InputError
from sparsefit.options import Options, flag
from sparsefit.records import cached_property, record

# What may set a column apart from its group, as the ending of its new group's label.
_ROLES = ("", " (weight 0)", " (excluded)", " (unpenalized)")
_UNWEIGHTED = 1
_EXCLUDED = 2
_UNPENALIZED = 3


@record
class Partition:
    """Groups in order of first appearance. `order` lists the columns group by group; None if they are so.

    The `unpenalized` groups have the weight 0, and no l1 term either. A group of weight 0 has no ridge,
    unless `ridge_on_unweighted` poses the objective of an earlier release's result.
    """

    starts: Indices
    weights: Floats
    order: Indices | None = None
    labels: Any = None
    unpenalized: Indices | None = None
    ridge_on_unweighted: bool = False

    def membership(self) -> Indices:
        """Each input column's group."""
        groups = np.repeat(np.arange(len(self.weights)), np.diff(self.starts))
        return groups if self.order is None else groups[np.argsort(self.order)]

    @cached_property
    def excluded_columns(self) -> Mask | None:
        """Those of the groups whose weight is infinite, group by group. None if there are none."""
        infinite = np.isinf(self.weights)
        return np.repeat(infinite, np.diff(self.starts)) if np.count_nonzero(infinite) else None

    @property
    def finite_weights(self) -> Floats:
        """An excluded group's columns become zeros, which any finite weight leaves out."""
        if self.excluded_columns is None:
            return self.weights
        return np.where(np.isinf(self.weights), 1.0, self.weights)

    @property
    def ridge_skips_some(self) -> bool:
        return int(np.count_nonzero(self.weights)) < len(self.weights) and not self.ridge_on_unweighted

    def ridges(self, ridge: float) -> Floats | None:
        """Each group's, or None if there is no such term."""
        return np.where((self.weights > 0) | self.ridge_on_unweighted, ridge, 0.0) if ridge else None

    def l1s(self, l1: float) -> Floats | None:
        """Each group's, or None if there is no such term."""
        if not l1:
            return None
        l1s = np.full(len(self.weights), l1)
        if self.unpenalized is not None:
            l1s[self.unpenalized] = 0.0
        return l1s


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
                "hold only for disjoint groups, so put each column in exactly one.",
                about_data=True,
            )
        labels[members] = group
    if (labels < 0).any():
        raise InputError(
            f"the groups are incomplete: position {labels.argmin()} is in none. Put each column in one.",
            about_data=True,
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
            f"the groups {fault}: {len(labels)} labels for {width} columns. Give each column one label.",
            about_data=True,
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
    if given is None:
        return np.ones(len(sizes))
    if isinstance(given, str):
        if given != "sqrt-size":
            raise InputError(f"{flag(name)} must be sqrt-size or one number per group, not {given!r}.")
        return np.sqrt(sizes)
    if isinstance(given, Mapping):
        by_label = {str(label): weight for label, weight in given.items()}
        names = list(map(str, labels))
        unknown = by_label.keys() - set(names)
        if unknown:
            raise InputError(f"{flag(name)} names {min(unknown)!r}, which is not a group. Check the labels.")
        given = [by_label.get(label, 1.0) for label in names]
    return checked_weights(name, given, len(sizes), "group")


def numbered_groups(options: Options, width: int) -> tuple[Indices, Any]:
    """Return each column's group number, and each group's label."""
    if options.groups is not None:
        return _number_groups(options.groups, width)
    if options.group_size is None:
        raise InputError("a group lasso needs groups. Give --groups or --group-size.")
    if width % options.group_size:
        raise InputError(
            f"--group-size {options.group_size} leaves the last group of the {width} columns incomplete. "
            "Choose a divisor, or list the groups with --groups."
        )
    return np.arange(width) // options.group_size, np.arange(width // options.group_size) + 1


def _column_weights(given: Any, unpenalized: Indices | None, width: int) -> Floats:
    weights = np.ones(width) if given is None else checked_weights("penalty_weights", given, width, "column")
    if unpenalized is None:
        return weights
    excluded = unpenalized[np.isinf(weights[unpenalized])]
    if len(excluded):
        raise InputError(
            f"--unpenalized names column {excluded[0] + 1}, which a weight of inf excludes. Choose one."
        )
    weights = weights.copy()
    weights[unpenalized] = 0.0
    return weights


def _is_by_column(options: Options, groups: int, width: int) -> bool:
    """Whether a group lasso's `penalty_weights` are the columns'. Alone, they may be the groups'."""
    given = options.penalty_weights
    if given is None or options.group_weights is not None:
        return True
    if isinstance(given, str | Mapping):
        return False
    return groups != width and real_array(given, "--penalty-weights").size == width


def _set_apart(numbers: Indices, labels: Any, roles: Indices) -> tuple[Indices, list[str], Indices]:
    """Split each group by its columns' roles. Return the new numbers and labels, and each group's origin."""
    parts, keys = _number_groups(numbers * len(_ROLES) + roles, len(numbers))
    origins, kinds = np.divmod(keys, len(_ROLES))
    is_split = np.bincount(origins)[origins] > 1
    names = [
        f"{labels[origin]}{_ROLES[kind] if split else ''}"
        for origin, kind, split in zip(origins, kinds, is_split, strict=True)
    ]
    if len(set(names)) < len(names):
        raise InputError("a group has the label that part of another needs. Give it another label.")
    return parts, names, origins


def _weighted_by_column(
    numbers: Indices, labels: Any, weights: Floats, factors: Floats, unpenalized: Indices | None
) -> tuple[Indices, Any, Floats]:
    """Multiply each group's weight by the factor that its columns share.

    Columns that are unpenalized, or of weight 0 or inf, first leave their group for one of their own.
    """
    roles = np.select([factors == 0, np.isinf(factors)], [_UNWEIGHTED, _EXCLUDED], 0)
    if unpenalized is not None:
        roles[unpenalized] = _UNPENALIZED
    numbers, labels, origins = _set_apart(numbers, labels, roles)
    shared = factors[np.unique(numbers, return_index=True)[1]]
    differing = np.flatnonzero(factors != shared[numbers])
    if len(differing):
        raise InputError(
            f"--penalty-weights differ within group {labels[numbers[differing[0]]]!r}, whose length has one "
            "weight. Give its columns the same weight, or split the group."
        )
    # A column's own 0 or inf holds whatever its group's weight is.
    is_ordinary = (shared > 0) & np.isfinite(shared)
    return numbers, labels, shared * np.where(is_ordinary, weights[origins], 1.0)


def partition(options: Options, width: int, grouped: bool) -> Partition:
    """Without `grouped`, each column is a group of one. The options name columns by position."""
    unpenalized = None if options.unpenalized is None else np.array(options.unpenalized, np.int64)
    if not grouped:
        weights = _column_weights(options.penalty_weights, unpenalized, width)
        return Partition(np.arange(width + 1), weights, unpenalized=unpenalized)
    numbers, labels = numbered_groups(options, width)
    is_by_column = _is_by_column(options, len(labels), width)
    column_weights = options.penalty_weights if is_by_column else None
    factors = _column_weights(column_weights, unpenalized, width)
    name = "group_weights" if is_by_column else "penalty_weights"
    stays = (factors > 0) & np.isfinite(factors)
    weights = _group_weights(
        name, getattr(options, name), np.bincount(numbers[stays], minlength=len(labels)), labels
    )
    if column_weights is not None or unpenalized is not None:
        numbers, labels, weights = _weighted_by_column(numbers, labels, weights, factors, unpenalized)
    order = np.argsort(numbers, kind="stable") if (numbers[1:] < numbers[:-1]).any() else None
    free_groups = None if unpenalized is None else np.unique(numbers[unpenalized])
    return Partition(offsets(np.bincount(numbers)), weights, order, labels, free_groups)
