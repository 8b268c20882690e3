"""Survival of new rows at chosen times: S(t) = exp(-H(t)*exp(f)), with H the baseline of the stratum."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.data.cells import level_of
from sparsefit.data.messages import listed, quoted
from sparsefit.data.row_blocks import NewRows
from sparsefit.data.row_rules import RowRules
from sparsefit.data.vectors import Vector, label_key
from sparsefit.design.in_memory import real_array
from sparsefit.design.labels import labels_and_gaps, plain_label
from sparsefit.errors import InputError
from sparsefit.paths import is_path
from sparsefit.results.baseline import Baseline
from sparsefit.results.tables import Columns

_MISSING = -1
_UNSEEN = -2


def _checked_times(times: Any) -> Floats:
    values: Floats = np.array(real_array(times, "--times"), np.float64, ndmin=1)
    if values.ndim != 1 or not len(values) or not 0 <= values.min() <= values.max() < np.inf:
        raise InputError("--times must be a list of finite numbers, none negative.")
    return values + 0.0


def _time_text(time: float) -> str:
    return repr(time).removesuffix(".0")


def _strata_of(values: Any) -> Vector:
    labels, gaps = labels_and_gaps(values, "--strata")
    if gaps.ndim > 1:
        raise InputError(f"--strata has shape {gaps.shape}. Give one label for each row.")
    distinct, codes = np.unique(labels, return_inverse=True)
    places = np.full(gaps.size, np.nan)
    places[~gaps.ravel()] = codes
    return Vector("--strata", places, levels=[str(plain_label(label)) for label in distinct.tolist()])


def stratum_finder(labels: list[Any]) -> Callable[[Any], int | None]:
    """Programs spell one label in several ways, such as 1 and 1.0, but an exact match comes first."""
    by_text = {str(label): place for place, label in enumerate(labels)}
    by_key = {label_key(level_of(text) or text): place for text, place in by_text.items()}

    def find(label: Any) -> int | None:
        text = str(plain_label(label))
        return by_text[text] if text in by_text else by_key.get(label_key(level_of(text) or text))

    return find


class Survival:
    """Of one `point` of the model, or of them all. H is a step function, which is level past its last event.

    `strata` names a column or a file, for the readers to find, or holds a label for each of the rows, which
    then come in order. None stands for the fit's column.
    """

    def __init__(
        self, baseline: Baseline, point: int | None, times: Any, strata: Any, encoding: dict[str, Any]
    ) -> None:
        self.times = _checked_times(times)
        self._baseline = baseline
        self._encoding = encoding
        if baseline.strata is None and strata is not None:
            raise InputError("the model was fitted with no strata. Leave out --strata.")
        if strata is None and baseline.strata is not None:
            strata = encoding.get("strata")
        self.strata_name = os.fspath(strata) if is_path(strata) else None
        self._given = None if strata is None or is_path(strata) else _strata_of(strata)
        self._rows_done = 0
        self._find = stratum_finder(baseline.strata or [])
        self._is_asked = np.zeros(len(baseline.ends), bool)
        self._blanks = 0

        # For each stratum and time, the number of its event times so far.
        starts = baseline.starts
        passed = np.array([np.append(0, (baseline.times <= time).cumsum())[starts] for time in self.times])
        counts = np.diff(passed).T
        curves = baseline.curves() if point is None else islice(baseline.curves(), point, point + 1)
        tables = [np.where(counts > 0, curve[starts[:-1, None] + counts - 1], -np.inf) for curve in curves]
        self._log_hazards = np.stack(tables, axis=1)  # strata x points x times

    def require_given(self, height: int | None) -> None:
        """For this many rows that bring no strata of their own. A file's number of rows is None."""
        if self._baseline.strata is None:
            return
        if self._given is None or height is None:
            form = "naming a column or a file" if height is None else "with a label for each row"
            raise InputError(f"the model has strata, so survival needs the new rows'. Give --strata, {form}.")
        if len(self._given.values) != height:
            raise InputError(
                f"--strata has {len(self._given.values)} labels for {height} rows. Give one for each."
            )

    def _places(self, strata: Vector, missing_rule: str, unseen_rule: str) -> Indices:
        """Each row's stratum. It is negative if the rules let the row go without one."""
        gaps = np.isnan(strata.values)
        distinct, codes = np.unique(strata.values[~gaps], return_inverse=True)
        labels = [
            str(plain_label(value)) if strata.levels is None else strata.levels[int(value)]
            for value in distinct.tolist()
        ]
        found = np.array(
            [_UNSEEN if place is None else place for place in map(self._find, labels)], np.int64
        )[codes]
        places = np.full(len(gaps), _MISSING)
        places[~gaps] = found
        if missing_rule != "drop":
            strata.refuse("the stratum", gaps, "Fill it in, or use --missing drop.")
        if unseen_rule != "blank" and (found == _UNSEEN).any():
            label = labels[codes[np.argmax(found == _UNSEEN)]]
            place = strata.place(int(np.argmax(places == _UNSEEN)))
            raise InputError(
                f"{place}: the stratum {quoted(label)} was not in the fit, so it has no baseline hazard. "
                f"The model knows {listed(self._baseline.strata or [])}. Correct it, or use --unseen blank."
            )
        return places

    def of(self, rows: NewRows, fitted: Floats, rules: RowRules) -> Floats:
        """Rows x points x times, with NaN for a row that has no prediction or no known stratum."""
        own = slice(self._rows_done, self._rows_done + len(fitted))
        self._rows_done = own.stop
        strata = rows.strata if self._given is None else self._given.select(own)
        if strata is None:
            places = np.zeros(len(fitted), np.int64)
        else:
            places = self._places(strata, rules.missing_rule(self._encoding), rules.unseen)
        is_complete = np.ones(len(places), bool) if rows.complete is None else rows.complete
        is_known = is_complete & (places >= 0)
        self._is_asked[places[is_known]] = True
        self._blanks += int(np.count_nonzero(is_complete & ~is_known))
        survival = np.full((*fitted.shape, len(self.times)), np.nan)
        with np.errstate(over="ignore", under="ignore"):
            survival[is_known] = np.exp(
                -np.exp(self._log_hazards[places[is_known]] + fitted[is_known, :, None])
            )
        return survival

    def columns(self, survival: Floats) -> Columns:
        """Those that `predict` prints for one point."""
        table = survival[:, 0]
        gaps = np.isnan(table)
        table = np.where(gaps, None, table) if gaps.any() else table  # type: ignore[call-overload]
        names = (f"survival_{_time_text(time)}" for time in self.times.tolist())
        return dict(zip(names, table.T, strict=True))

    def lines(self) -> Iterator[str]:
        """On the rows so far."""
        if self._blanks:
            rows = "1 row has" if self._blanks == 1 else f"{self._blanks:,} rows have"
            yield f"{rows} a missing or unknown stratum, and so no survival."
        ends = np.where(self._is_asked, self._baseline.ends, np.inf)
        first = int(ends.argmin())
        if self.times.max() > ends[first]:
            labels = self._baseline.strata
            place = "" if labels is None else f" in stratum {quoted(str(labels[first]))}"
            yield (
                f"the fitted rows{place} were followed only to time {ends[first]:g}. "
                "Survival after that is held at its last value, and so is an upper bound."
            )
