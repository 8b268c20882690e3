"""Checking a Cox model's baseline hazard, and the centres of its relative risks, against the data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.hazard import Hazard
from sparsefit.checker.statement import Statement
from sparsefit.design.memory import budget
from sparsefit.prediction import FAR_FROM_ZERO
from sparsefit.rechecking.comparing import differences, shown
from sparsefit.results.baseline import Baseline
from sparsefit.results.model_file import SavedModel
from sparsefit.results.survival import stratum_finder

_TABLES = 12  # of a number for each row and point, while a batch of points is checked
_BATCH_POINTS = 16


def _in_model_order(statement: Statement, labels: Any, recorded: list[Any]) -> Statement:
    """Number the strata as the model does, since text and numbers sort differently. Others come last."""
    distinct, codes = np.unique(labels, return_inverse=True)
    places = list(map(stratum_finder(recorded), distinct.tolist()))
    numbers = [len(recorded) + code if place is None else place for code, place in enumerate(places)]
    return replace(statement, strata=np.array(numbers)[codes])


def _layout_failures(baseline: Baseline, hazard: Hazard, has_strata: bool) -> Iterator[str]:
    is_same_count = hazard.strata.tolist() == list(range(len(baseline.ends)))
    if not is_same_count or has_strata != (baseline.strata is not None):
        yield f"model.json:baseline.strata: recorded {shown(baseline.strata)}, which are not the data's"
        return
    for name in ("ends", "starts", "times"):
        recorded, found = getattr(baseline, name).tolist(), getattr(hazard, name).tolist()
        yield from differences(f"model.json:baseline.{name}", recorded, found)


def _centre_failures(point: int, centre: float, mean: float, allowance: float) -> Iterator[str]:
    is_mean = abs(centre - mean) <= allowance and abs(centre) > FAR_FROM_ZERO
    if not (is_mean or (centre == 0 and abs(mean) <= FAR_FROM_ZERO + allowance)):
        found = mean if abs(mean) > FAR_FROM_ZERO else 0.0
        yield f"model.json:centres, entry {point + 1}: recorded {centre!r}, recomputed {found!r}"


def _curve_failures(point: int, recorded: Floats, found: Floats, allowance: float) -> Iterator[str]:
    for place in np.flatnonzero(~(np.abs(recorded - found) <= allowance))[:1]:
        yield (
            f"model.json:baseline.log_hazards, point {point + 1}, entry {place + 1}: "
            f"recorded {recorded.item(place)!r}, recomputed {found.item(place)!r}"
        )


def baseline_failures(
    model: SavedModel, statement: Statement, labels: Any, needs_baseline: bool = True
) -> Iterator[str]:
    """`labels` holds each row's stratum, if the data has them."""
    baseline, rows, centres = model.baseline, model.linear.rows, model.linear.centres
    if centres is None:
        return
    if labels is not None and baseline is not None:
        statement = _in_model_order(statement, labels, baseline.strata or [])
    hazard = Hazard(statement)
    if baseline is not None:
        failures = list(_layout_failures(baseline, hazard, labels is not None))
        if failures:
            yield from failures
            return
    elif needs_baseline and model.status != "interrupted":
        yield "model.json:baseline: is missing"
    curves = iter(()) if baseline is None else baseline.curves()
    shares = statement.row_weights / statement.row_weights.sum()
    step = min(budget().table_lines(_TABLES * max(statement.design.shape)), _BATCH_POINTS)
    for first in range(0, len(rows), step):
        points = range(first, min(first + step, len(rows)))
        coefficients = np.array([rows.dense(point) for point in points])
        fitted = hazard.fitted(coefficients)
        allowances = hazard.allowances(coefficients, fitted).tolist()
        for point, own, found, allowance in zip(
            points, fitted, hazard.log_curves(fitted), allowances, strict=True
        ):
            mean = float(own[0] + (own - own[0]) @ shares)
            failures = list(_centre_failures(point, centres.item(point), mean, allowance))
            if baseline is not None:
                failures += _curve_failures(point, next(curves), found, allowance + baseline.rounding)
            if failures:
                yield from failures
                return
