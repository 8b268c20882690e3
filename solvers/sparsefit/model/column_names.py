"""Turning the names in `groups`, `unpenalized` and the weights into positions."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from sparsefit.errors import InputError
from sparsefit.frames import by_label, is_series
from sparsefit.model.groups import numbered_groups
from sparsefit.options import Options, flag


class ColumnNames:
    """A key is a column's name, a factor's name, or a position from 0.

    The factor `League` is the columns `League=A`, `League=N` and so on. Unnamed columns are x1, x2 and so on.
    """

    def __init__(self, names: Sequence[Any] | None, width: int) -> None:
        self._width = width
        self._columns: dict[str, list[int]] = defaultdict(list)
        self._factors: dict[str, list[int]] = defaultdict(list)
        if names is not None and len(names) != width:
            raise InputError(f"`features` has {len(names)} names for {width} columns. Give one for each.")
        texts = [f"x{column + 1}" for column in range(width)] if names is None else map(str, names)
        for column, name in enumerate(texts):
            self._columns[name].append(column)
            # A factor's name and its level may each hold the sign.
            for end, character in enumerate(name):
                if character == "=":
                    self._factors[name[:end]].append(column)

    def __contains__(self, name: str) -> bool:
        return name in self._columns or name in self._factors

    def find(self, option: str, key: Any) -> list[int]:
        if isinstance(key, Integral) and not isinstance(key, bool):
            placed = [int(key)] if 0 <= int(key) < self._width else None
            named = self._columns.get(str(key))
            if placed and named and placed != named:
                raise InputError(
                    f"{flag(option)} has {int(key)}, which is one column's name and another's position. "
                    f"Give names as text, such as {str(key)!r}."
                )
            if found := placed or named:
                return found
        if not isinstance(key, str):
            raise InputError(
                f"{flag(option)} has {key!r}. Give names, or positions from 0 to {self._width - 1}."
            )
        if key not in self:
            from unicodedata import normalize

            key = normalize("NFC", key.strip())  # As a table's names are.
        if key not in self:
            from difflib import get_close_matches

            near = get_close_matches(key, [*self._columns, *self._factors], 1)
            remedy = f"Did you mean {near[0]!r}?" if near else "Check the names and the options."
            raise InputError(f"{flag(option)} names {key!r}, which is not a feature of the data. {remedy}")
        return self._columns.get(key) or self._factors[key]

    def spread(self, option: str, given: Mapping[Any, Any], default: Any) -> list[Any]:
        """A value for each column. A level's own overrides its factor's."""
        found = [(self.find(option, key), value) for key, value in given.items()]
        values = [default] * self._width
        for columns, value in sorted(found, key=lambda pair: -len(pair[0])):
            for column in columns:
                values[column] = value
        return values

    def groups(self, given: Mapping[Any, Any]) -> list[Any]:
        """Each column's label, from a label for each name or from a list of names for each label."""
        if all(map(_is_list, given.values())):
            if any(_is_list(key) for keys in given.values() for key in keys):
                raise InputError("--groups has a list within a group. List each group's names or positions.")
            members = Counter(key for keys in given.values() for key in keys)
            for key in (key for key, count in members.items() if count > 1):
                raise InputError(f"the groups overlap: {key!r} is in more than one. Put each column in one.")
            given = {key: label for label, keys in given.items() for key in keys}
        labels = self.spread("groups", given, None)
        for name in (name for name, columns in self._columns.items() if labels[columns[0]] is None):
            raise InputError(f"the groups are incomplete: {name!r} is in none. Put each column in one.")
        return labels


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _with_placed_groups(options: Options, names: Sequence[str], width: int) -> Options:
    groups = by_label("--groups", options.groups, names)
    is_listing = isinstance(groups, list | tuple) and all(map(_is_list, groups))
    if is_listing and any(isinstance(key, str) for keys in groups for key in keys):
        groups = dict(enumerate(groups, 1))
    if isinstance(groups, Mapping):
        groups = ColumnNames(names or None, width).groups(groups)
    return options if groups is options.groups else replace(options, groups=groups)


def _without_series(options: Options, names: Sequence[str], width: int, grouped: bool) -> Options:
    labels = list(map(str, numbered_groups(options, width)[1])) if grouped else []
    # Alone, a group lasso's `penalty_weights` may be the groups'.
    own_labels = labels if options.group_weights is None else []
    return replace(
        options,
        group_weights=by_label("--group-weights", options.group_weights, labels),
        penalty_weights=by_label("--penalty-weights", options.penalty_weights, names, own_labels),
    )


def _are_group_labels(keys: Iterable[Any], options: Options, width: int) -> bool:
    return set(map(str, keys)) <= set(map(str, numbered_groups(options, width)[1]))


def by_position(options: Options, names: Sequence[Any] | None, width: int, grouped: bool) -> Options:
    """The same options with no column's name in them. In a group lasso with no `group_weights`,
    `penalty_weights` may be keyed by group instead, and is then left so."""
    if options.groups is not None:
        options = _with_placed_groups(options, list(map(str, names or ())), width)
    if is_series(options.penalty_weights) or is_series(options.group_weights):
        options = _without_series(options, list(map(str, names or ())), width, grouped)
    weights = options.penalty_weights
    is_named = isinstance(weights, Mapping)
    if is_named and grouped and options.group_weights is None:
        is_named = not _are_group_labels(weights, options, width)
    if not is_named and options.unpenalized is None:
        return options
    columns = ColumnNames(names, width)
    if is_named:
        options = replace(options, penalty_weights=columns.spread("penalty_weights", weights, 1.0))
    keys = options.unpenalized
    if keys is None:
        return options
    if isinstance(keys, str) or not isinstance(keys, Iterable):
        keys = [keys]
    positions = {column for key in keys for column in columns.find("unpenalized", key)}
    return replace(options, unpenalized=sorted(positions) or None)
