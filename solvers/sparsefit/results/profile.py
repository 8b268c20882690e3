"""What a report needs to know of the fitted data. docs/results.md describes its form in model.json."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.records import record
from sparsefit.results.documents import array_of, json_array

NAMED_CONSTANTS = 100
_LONGEST_LIST = 1000  # No person reads more, and the digits of more would slow a small run.


@record
class Block:
    """The correlations of some of one group's columns."""

    columns: Indices
    correlations: Floats


@record
class Profile:
    """`spreads` are those of `columns`, which rise and include all that the model uses. If it `is_centred`
    they are standard deviations. A model with no intercept uses a column's mean too, so its spreads are root
    mean squares, and its correlations are cosines.

    `constants` are the first of `constant_count` columns. `deviances` has twice each point's loss, and
    `null_deviances` the same for each response with no feature: with its best intercept, if there is one.
    """

    is_centred: bool
    columns: Indices
    spreads: Floats
    blocks: list[Block]
    constants: list[int]
    constant_count: int
    deviances: Floats
    null_deviances: Floats

    def spreads_of(self, columns: Indices) -> Floats:
        """Some finite number for a column that the model does not use."""
        return np.append(self.spreads, 0.0)[np.searchsorted(self.columns, columns)]

    @property
    def explained(self) -> Floats:
        """1 - deviance / null deviance; NaN if there was nothing to explain."""
        return 1 - self.deviances / np.where(self.null_deviances > 0, self.null_deviances, np.nan)

    def take(self, point: int) -> Profile:
        """Of one point of a path."""
        return replace(self, deviances=self.deviances[[point]])

    def document(self) -> dict[str, Any]:
        return {
            "is_centred": self.is_centred,
            "columns": json_array(self.columns, "<i8", _LONGEST_LIST),
            "spreads": json_array(self.spreads, "<f8", _LONGEST_LIST),
            "blocks": [[own.columns.tolist(), own.correlations.ravel().tolist()] for own in self.blocks],
            "constants": self.constants,
            "constant_count": self.constant_count,
            "deviances": json_array(self.deviances, "<f8", _LONGEST_LIST),
            "null_deviances": json_array(self.null_deviances, "<f8", _LONGEST_LIST),
        }

    @classmethod
    def of(cls, document: dict[str, Any]) -> Profile:
        arrays = {
            name: array_of(document[name], "<f8") for name in ("spreads", "deviances", "null_deviances")
        }
        arrays["columns"] = array_of(document["columns"], "<i8")
        blocks = [
            Block(
                np.array(columns, np.int64), np.array(cells, np.float64).reshape(len(columns), len(columns))
            )
            for columns, cells in document["blocks"]
        ]
        fields: dict[str, Any] = {**document, **arrays, "blocks": blocks}
        return cls(**fields)

    def conditions(self, used: Indices, width: int, points: int, responses: int) -> Iterator[Any]:
        """That it suits a model which uses these columns. Each may assume those before it."""
        columns, constants = self.columns, self.constants
        yield isinstance(self.is_centred, bool) and columns.ndim == 1 and self.spreads.shape == columns.shape
        measured = set(columns.tolist())  # `np.isin` would import the masked arrays.
        yield (np.diff(columns, prepend=-1, append=width) > 0).all() and measured.issuperset(used.tolist())
        yield self.deviances.shape == (points,) and self.null_deviances.shape == (responses,)
        for figures in (self.spreads, self.deviances, self.null_deviances):
            yield ((figures >= 0) & (figures < np.inf)).all()
        yield all(type(number) is int for number in (self.constant_count, *constants))
        yield len(constants) == min(self.constant_count, NAMED_CONSTANTS)
        yield (np.diff(constants, prepend=-1, append=width) > 0).all()
        blocked = np.concatenate([np.zeros(0, np.int64), *(own.columns for own in self.blocks)])
        yield measured.issuperset(blocked.tolist()) and np.bincount(blocked).max(initial=0) <= 1
        for own in self.blocks:
            yield len(own.columns) > 1 and (np.diff(own.columns) > 0).all()
            yield (np.abs(own.correlations) <= 1).all()
