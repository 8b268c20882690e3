"""Finding the results in and below some folders, and a row of figures for each."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from sparsefit.data.result_marks import CERTIFICATE
from sparsefit.errors import InputError
from sparsefit.results.damage import expecting_damage
from sparsefit.results.folder import STAGING
from sparsefit.results.loading import intact_certificate
from sparsefit.results.saving import CONTAINERS, MODEL, STABILITY_FILES

RESULT_COLUMNS = ("out", "data", "solver", "status", "lambda", "nonzeros", "primal", "gap", "seconds")
_COEFFICIENTS = {f"coefficients.{container}" for container in CONTAINERS}


def _holds_result(names: list[str]) -> bool:
    """A model may be kept alone. Beside its coefficients, it is a result that has lost its certificate."""
    has_model = MODEL in names and not _COEFFICIENTS.isdisjoint(names)
    return CERTIFICATE in names or has_model or set(STABILITY_FILES) <= set(names)


def _folders_below(root: Path, report: Callable[[str], object]) -> Iterator[Path]:
    """By name. Links to folders are not followed, since they may lead round in a circle."""
    errors: list[OSError] = []
    is_empty = True
    for place, folders, names in os.walk(root, onerror=errors.append):
        folders[:] = sorted(name for name in folders if not name.startswith(STAGING))
        if _holds_result(names):
            is_empty = False
            yield Path(place)
    for error in errors:
        report(f"{error.filename}: {error.strerror}. Name folders that can be read.")
    if is_empty and not errors:
        report(f"{root}: has no result in it or below it. Name a folder that --out made, or one above it.")


def _row(folder: Path) -> dict[str, Any]:
    certificate = intact_certificate(folder) | {"out": str(folder)}
    with expecting_damage(folder / CERTIFICATE):
        marked: Any = certificate.get("selection", {})  # A path goes by its marked point.
        figures = certificate | marked
        row = {name: figures.get(name) for name in RESULT_COLUMNS}
        json.dumps(row, allow_nan=False)
    return row


def result_rows(paths: Iterable[Path], report: Callable[[str], object]) -> Iterator[dict[str, Any]]:
    """Each result once, as `RESULT_COLUMNS`. What cannot be read goes to `report`, and the rest goes on.

    A certificate stands for its folder. Any other file is passed over, since a glob may take in logs.
    """
    seen: set[str] = set()
    for path in paths:
        if os.path.isfile(path) and path.name != CERTIFICATE:
            continue
        for folder in [path.parent] if os.path.isfile(path) else _folders_below(path, report):
            place = os.path.realpath(folder)
            if place in seen:
                continue
            seen.add(place)
            try:
                yield _row(folder)
            except InputError as error:
                report(str(error))
            except OSError as error:
                report(f"{error.filename or folder}: {error.strerror}. Check its permissions.")
