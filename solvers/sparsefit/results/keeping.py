"""From a run to the fits that its model reports, and those that it keeps beside them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sparsefit.prediction import LinearModel
from sparsefit.results.kept import Kept
from sparsefit.selection.run import Result
from sparsefit.selection.stages import StagedFits, stages_of
from sparsefit.solutions import FIRST_MISS, STATUS_WORDS, Solutions


def _sets(result: Result) -> dict[str, StagedFits]:
    """By their names in model.json. Each is what its entry reports."""
    own, path = stages_of(result), result.details.get("path")
    sets = {} if path is None else {"path": path}
    if own.first is not None:
        sets["first"] = StagedFits(None, own.first.solutions, None)
    if own.refits is not None:
        sets["penalized"] = replace(own, refits=None)
        sets |= {} if path is None else {"penalized_path": replace(path, refits=None)}
    return sets


def _misses(fits: StagedFits) -> dict[str, list[int]]:
    statuses = np.maximum(fits.penalized.figures["status"], fits.reported.figures["status"])
    missed = np.unique(statuses[statuses >= FIRST_MISS])
    return {STATUS_WORDS[status]: np.flatnonzero(statuses == status).tolist() for status in missed}


def kept_fits(result: Result, model_of: Callable[[Solutions], LinearModel]) -> dict[str, Kept]:
    """Without what a report or a survival curve needs of them."""
    kept = {name: Kept(model_of(fits.reported)) for name, fits in _sets(result).items()}
    if "path" in kept:
        levels = result.details["curve"].levels.tolist()
        kept["path"] = replace(kept["path"], levels=levels, misses=_misses(result.details["path"]))
    return kept


def with_deviances(result: Result, kept: dict[str, Kept]) -> dict[str, Kept]:
    """For the fits that a report can show: a path's points, and the penalized fit behind a refit."""
    sets, measured = _sets(result), dict(kept)
    for name in kept.keys() & {"path", "penalized"}:
        deviances = sets[name].deviances(result.problem)
        measured[name] = replace(kept[name], deviances=deviances if np.isfinite(deviances).all() else None)
    return measured


def marks_of(result: Result) -> dict[str, int]:
    """The points that have a name, from 0."""
    if "selection" in result.details:
        return {result.details["selection"]["criterion"]: result.details["selection"]["point"] - 1}
    curve = result.details.get("curve")
    return {} if curve is None else {"min": curve.minimum, "1se": curve.one_standard_error}
