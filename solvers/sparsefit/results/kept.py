"""The fits that a model keeps beside those it reports. docs/results.md describes their form in model.json."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.prediction import LinearModel
from sparsefit.records import record
from sparsefit.results.documents import array_of, json_array
from sparsefit.solutions import SparseRows

if TYPE_CHECKING:
    from sparsefit.results.baseline import Baseline

# A cv's whole path; the adaptive lasso's first fit; and what was refitted, as reported and along that path.
KEPT_NAMES = ("path", "first", "penalized", "penalized_path")
_ARRAYS = {"intercepts": "<f8", "starts": "<i8", "columns": "<i4", "values": "<f8"}
_OPTIONAL = ("centres", "deviances", "levels")
_LONGEST_LIST = 100  # Their digits would be most of the file, and of a small run's time to write it.


@record
class Kept:
    """Only a path has `levels`, a `baseline`, and `misses`: its points, from 0, that end with each miss."""

    linear: LinearModel
    deviances: Floats | None = None
    levels: list[float] = field(default_factory=list)
    misses: dict[str, list[int]] = field(default_factory=dict)
    baseline: Baseline | None = None

    def document(self) -> dict[str, Any]:
        linear = self.linear
        document = {
            name: json_array(
                getattr(linear if name == "intercepts" else linear.rows, name), kind, _LONGEST_LIST
            )
            for name, kind in _ARRAYS.items()
        }
        for name, values in (("centres", linear.centres), ("deviances", self.deviances)):
            if values is not None:
                document[name] = json_array(values, "<f8", _LONGEST_LIST)
        if self.levels:
            document |= {"levels": self.levels, "misses": self.misses}
        return document | ({} if self.baseline is None else {"baseline": self.baseline.document()})

    @classmethod
    def of(cls, document: dict[str, Any], reported: LinearModel) -> Kept:
        """The caller must check the arrays against each other."""
        from sparsefit.results.baseline import Baseline

        if not document.keys() <= {*_ARRAYS, *_OPTIONAL, "misses", "baseline"}:
            raise ValueError("a kept fit has an unknown field")
        intercepts, starts, columns, values = (
            array_of(document[name], kind) for name, kind in _ARRAYS.items()
        )
        centres, deviances = (
            array_of(document[name], "<f8") if name in document else None for name in ("centres", "deviances")
        )
        rows = SparseRows(starts, columns.astype(np.int64), values, reported.rows.width)
        intercepts = intercepts.reshape(-1, *reported.intercepts.shape[1:])
        baseline = Baseline.of(document["baseline"], len(intercepts)) if "baseline" in document else None
        levels, misses = (document["levels"], document["misses"]) if "levels" in document else ([], {})
        return cls(
            replace(reported, rows=rows, intercepts=intercepts, centres=centres),
            deviances,
            levels,
            misses,
            baseline,
        )

    def conditions(self) -> Iterator[Any]:
        yield self.deviances is None or self.deviances.shape == (len(self.linear.intercepts),)
        for points in self.misses.values():
            yield set(map(type, points)) == {int} and 0 <= min(points) <= max(points) < len(self.levels)
