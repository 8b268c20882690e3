"""What a stability selection holds, and the files of its folder. docs/stability.md describes them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.certificate import FORMAT_VERSION
from sparsefit.records import cached_property, record
from sparsefit.results.csv_text import CsvText
from sparsefit.results.documents import write_json
from sparsefit.results.saving import TALLY, file_names
from sparsefit.results.tables import Columns, write_table
from sparsefit.selection.stability_bound import Control
from sparsefit.selection.stability_fits import HalfFit
from sparsefit.solutions import FIRST_MISS, STATUS_WORDS, Status

_STATUSES = {status.word: status for status in Status}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _half_document(fit: HalfFit) -> dict[str, Any]:
    return {
        "status": fit.status.word,
        "lambda": _finite(fit.lam),
        "primal": _finite(fit.primal),
        "gap": _finite(fit.gap),
        "selected": fit.selected.tolist(),
        "columns": fit.columns.tolist(),
        "values": fit.values.tolist(),
        "intercept": fit.intercept.tolist(),
    }


def _positions(values: Any, count: int) -> Indices:
    if not all(type(value) is int and 0 <= value < count for value in values) or len(set(values)) < len(
        values
    ):
        raise ValueError(f"its positions must be distinct whole numbers under {count}")
    return np.array(values, np.int64)


def _half_of(document: dict[str, Any], units: int, width: int, outputs: int) -> HalfFit:
    columns = _positions(document["columns"], width)
    figures = (
        math.nan if document[name] is None else float(document[name]) for name in ("lambda", "primal", "gap")
    )
    return HalfFit(
        _STATUSES[document["status"]],
        _positions(document["selected"], units),
        columns,
        np.array(document["values"], np.float64).reshape(outputs, len(columns)),
        np.array(document["intercept"], np.float64).reshape(outputs),
        *figures,
    )


@record
class Tally:
    """The contents of stability.json. A unit is a feature, or a group if there are groups.

    The `unpenalized` units are in every fit, and the `idle` ones, constant or excluded, can be in none.
    """

    control: Control
    count: int
    names: list[str] | None  # None stands for x1..xp
    unpenalized: Indices
    idle: Indices
    fits: list[HalfFit]
    encoding: dict[str, Any]

    @classmethod
    def of(cls, certificate: dict[str, Any], document: dict[str, Any]) -> Tally:
        problem, asked = certificate["problem"], certificate["stability"]
        control = Control.checked(*(asked[name] for name in ("expected_false", "pairs", "cutoff", "seed")))
        width, labels = problem["shape"][1], problem["options"]["group_labels"]
        count, names = width if labels is None else len(labels), document["features"]
        if names is not None and (len(names) != count or set(map(type, names)) != {str}):
            raise ValueError(f"it must name {count} features")
        if len(document["halves"]) != 2 * control.pairs:
            raise ValueError(f"it must have {2 * control.pairs} halves")
        fits = [_half_of(half, count, width, problem["outputs"] or 1) for half in document["halves"]]
        unpenalized, idle = (_positions(document[name], count) for name in ("unpenalized", "idle"))
        return cls(control, count, names, unpenalized, idle, fits, dict(document["encoding"]))

    def document(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "features": self.names,
            "unpenalized": self.unpenalized.tolist(),
            "idle": self.idle.tolist(),
            "encoding": self.encoding,
            "halves": list(map(_half_document, self.fits)),
        }

    @cached_property
    def features(self) -> list[str]:
        return self.names or [f"x{unit + 1}" for unit in range(self.count)]

    @cached_property
    def _votes(self) -> Indices:
        votes = np.bincount(np.concatenate([fit.selected for fit in self.fits]), minlength=self.count)
        votes[self.unpenalized] = len(self.fits)
        return votes

    @property
    def frequency(self) -> Floats:
        return self._votes / len(self.fits)

    @property
    def is_selected(self) -> Mask:
        return self._votes >= self.control.least_votes

    @property
    def candidates(self) -> int:
        return self.count - len(self.unpenalized) - len(self.idle)

    def ranking(self) -> Indices:
        """The candidates that any half selected, the most frequent first."""
        votes = self._votes.copy()
        votes[self.unpenalized] = 0
        return np.argsort(-votes, kind="stable")[: np.count_nonzero(votes)]

    def claims(self, half_rows: int, is_stratified: bool) -> dict[str, Any]:
        """The fields of the certificate that follow from the halves."""
        control, quota = self.control, self.control.quota(self.candidates)
        statuses = [fit.status for fit in self.fits]
        gaps = [fit.gap / fit.primal if fit.primal else 0.0 for fit in self.fits]
        return {
            "status": max(statuses).word,
            "lambda": None,  # Each half has its own.
            "nonzeros": int(self.is_selected.sum()),
            "relative_gap": _finite(float(np.max(gaps))),
            "counts": {status.word: statuses.count(status) for status in sorted(set(statuses))},
            "stability": {
                "expected_false": control.expected_false,
                "pairs": control.pairs,
                "cutoff": control.cutoff,
                "seed": control.seed,
                "candidates": self.candidates,
                "quota": quota,
                "bound": control.bound(quota, self.candidates),
                "half_rows": half_rows,
                "stratified": is_stratified,
                "halves_missed": sum(status >= FIRST_MISS for status in statuses),
                "halves_short": sum(len(fit.selected) < quota for fit in self.fits),
            },
        }

    def tables(self) -> dict[str, Columns]:
        numbers, fits = np.arange(len(self.fits)), self.fits
        frequencies = {
            "feature": np.array(self.features, object),
            "frequency": self.frequency,
            "selected": np.array(["false", "true"], object)[self.is_selected.astype(np.int64)],
        }
        halves = {
            "half": numbers + 1,
            "pair": numbers // 2 + 1,
            "status": STATUS_WORDS[[fit.status for fit in fits]],
            "selected": np.array([len(fit.selected) for fit in fits]),
            "lambda": np.array([fit.lam for fit in fits]),
            "primal": np.array([fit.primal for fit in fits]),
            "gap": np.array([fit.gap for fit in fits]),
        }
        return dict(zip(file_names("stability", "csv"), (frequencies, halves), strict=False))

    def writers(self, text: CsvText) -> dict[str, Callable[[Path], None]]:
        writers: dict[str, Callable[[Path], None]] = {
            name: partial(write_table, columns=table, text=text) for name, table in self.tables().items()
        }
        return writers | {TALLY: partial(write_json, document=self.document())}
