"""Turning the names in `unpenalized` and `penalty_weights` into positions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from sparsefit.errors import InputError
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
        if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < self._width:
            return [int(key)]
        if not isinstance(key, str):
            raise InputError(
                f"{flag(option)} has {key!r}. Give names, or positions from 0 to {self._width - 1}."
            )
        if key not in self:
            from difflib import get_close_matches

            near = get_close_matches(key, [*self._columns, *self._factors], 1)
            remedy = f"Did you mean {near[0]!r}?" if near else "Check the names and the options."
            raise InputError(f"{flag(option)} names {key!r}, which is not a feature of the data. {remedy}")
        return self._columns.get(key) or self._factors[key]

    def weights(self, given: Mapping[Any, Any]) -> list[Any]:
        """A weight for each column, 1 unless given. A level's own weight overrides its factor's."""
        found = [(self.find("penalty_weights", key), weight) for key, weight in given.items()]
        weights: list[Any] = [1.0] * self._width
        for columns, weight in sorted(found, key=lambda pair: -len(pair[0])):
            for column in columns:
                weights[column] = weight
        return weights


def _are_group_labels(keys: Iterable[Any], options: Options, width: int) -> bool:
    return set(map(str, keys)) <= set(map(str, numbered_groups(options, width)[1]))


def by_position(options: Options, names: Sequence[Any] | None, width: int, grouped: bool) -> Options:
    """The same options with no column's name in them. In a group lasso with no `group_weights`,
    `penalty_weights` may be keyed by group instead, and is then left so."""
    weights = options.penalty_weights
    is_named = isinstance(weights, Mapping)
    if is_named and grouped and options.group_weights is None:
        is_named = not _are_group_labels(weights, options, width)
    if not is_named and options.unpenalized is None:
        return options
    columns = ColumnNames(names, width)
    if is_named:
        options = replace(options, penalty_weights=columns.weights(weights))
    keys = options.unpenalized
    if keys is None:
        return options
    if isinstance(keys, str) or not isinstance(keys, Iterable):
        keys = [keys]
    positions = {column for key in keys for column in columns.find("unpenalized", key)}
    return replace(options, unpenalized=sorted(positions) or None)
