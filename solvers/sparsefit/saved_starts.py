"""A warm start that comes with names or from a file, put in the order of the data's columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from sparsefit.design.in_memory import keyed_numbers
from sparsefit.errors import InputError
from sparsefit.frames import by_label
from sparsefit.options import Options
from sparsefit.paths import is_path
from sparsefit.saved_fit import SavedFit


def _start_in_array(path: Path) -> Any:
    """A plain array, which has no names to match."""
    from sparsefit.data.side_files import read_columns
    from sparsefit.results.coefficient_arrays import read_coefficient_arrays

    coef, intercept = read_coefficient_arrays(path) or (read_columns(str(path)).upright().values, None)
    if intercept is None:
        return coef
    if intercept.shape != coef.shape[:-1] or not np.isfinite(intercept).all():
        raise InputError(f"--warm-start {path}: needs one finite intercept for each column of coef.")
    return SimpleNamespace(coef=coef, intercept=intercept)


def _saved_starts(saved: SavedFit, origin: str, features: Sequence[Any] | None) -> Any:
    """Those of many responses, which are paired with the data's by position."""
    from scipy.sparse import csr_array

    from sparsefit.results.feature_order import in_feature_order

    rows = saved.model.shown_rows
    columns, width = rows.columns, rows.width
    if saved.features is not None and features is not None:
        keyed = {saved.features[column]: column + 1.0 for column in rows.used_columns().tolist()}
        sources = in_feature_order(origin, keyed, list(map(str, features))).astype(np.int64)
        places = np.zeros(width + 1, np.int64)
        places[sources] = np.arange(len(sources))
        columns, width = places[columns + 1], len(features)
    coefficients = csr_array((rows.values, columns, rows.starts), shape=(len(rows), width))
    return SimpleNamespace(coef=coefficients, intercept=saved.intercept)


def with_saved_start(options: Options, features: Sequence[Any] | None) -> Options:
    """A saved result, a Series or a dictionary is matched to the columns by name, if both have names."""
    start = by_label("--warm-start", options.warm_start, features or ())
    if not (is_path(start) or isinstance(start, SavedFit | Mapping)):
        return options
    from sparsefit.data.result_marks import result_files
    from sparsefit.results.feature_order import in_feature_order

    if isinstance(start, Mapping):
        if features is None:
            raise InputError("--warm-start has names, and the columns of `A` have none. Give a vector.")
        keyed = keyed_numbers("--warm-start", start)
        return replace(options, warm_start=in_feature_order("--warm-start", keyed, features))
    if is_path(start) and Path(start).name in result_files(Path(start).parent) - {"model.json"}:
        start = Path(start).parent
    elif is_path(start) and Path(start).suffix.lower() in (".npy", ".mat"):
        return replace(options, warm_start=_start_in_array(Path(start)))
    saved = SavedFit.read(Path(start)) if is_path(start) else start
    origin = f"--warm-start {start if is_path(start) else saved.path}"
    if saved.model_file.kind == "responses":
        return replace(options, warm_start=_saved_starts(saved, origin, features))
    if not saved.model_file.is_single:
        raise InputError(f"{origin}: holds several fits. Name the result of one.")
    coefficients = saved.coef
    if saved.features is not None and features is not None:
        names, outputs = list(map(str, features)), []
        for output in np.atleast_2d(coefficients):
            keyed = {name: value for name, value in zip(saved.features, output, strict=True) if value}
            outputs.append(in_feature_order(origin, keyed, names))
        coefficients = np.reshape(outputs, (*coefficients.shape[:-1], -1))
    return replace(options, warm_start=SimpleNamespace(coef=coefficients, intercept=saved.intercept))
