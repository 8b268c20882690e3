"""Anyone's coefficients, from an array, a dictionary or a file, checked and put in the problem's order."""

from __future__ import annotations

import cmath
import math
import os
from collections.abc import Mapping
from numbers import Complex, Real
from pathlib import Path
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.data.messages import listed
from sparsefit.dataset import Dataset
from sparsefit.design.in_memory import is_sparse, keyed_numbers
from sparsefit.design.labels import plain_label
from sparsefit.errors import InputError
from sparsefit.model.data import Data
from sparsefit.monitor import Monitor
from sparsefit.paths import is_path
from sparsefit.results.feature_order import in_feature_order, unguarded
from sparsefit.selection.run import Run

_STRAY_IN_FILE = "has an intercept, and the problem has none. Add --intercept or --standardize."
_STRAY_INTERCEPT = "`intercept_value` is given, and the problem has none. Add `intercept=True`."


def _in_order(path: str, found: Any, names: list[str], has_intercept: bool) -> tuple[Floats, float | None]:
    """A `feature,coefficient` table, where those left out are zero; or a vector, any intercept first."""
    intercept = None
    if isinstance(found, dict):
        as_in_r = None if "(Intercept)" in names else found.pop("(Intercept)", None)
        intercept = found.pop("(intercept)", as_in_r)
        found = in_feature_order(path, found, names)
    elif has_intercept and len(found) == len(names) + 1:
        intercept = found.item(0)
        found = found[1:]
    if not np.isfinite([*found, intercept or 0.0]).all():
        raise InputError(f"{path}: has a value that is not finite. Give finite coefficients.")
    if len(found) != len(names):
        raise InputError(
            f"{path}: needs {len(names)} finite coefficients, one for each feature, "
            f"and has {len(found)} values."
        )
    if intercept and not has_intercept:
        raise InputError(f"{path}: {_STRAY_IN_FILE}")
    return found, intercept


def _by_name(run: Run, coef: Any, intercept: Any, names: list[str]) -> tuple[Floats, Any]:
    """From a file or a dictionary."""
    from sparsefit.data import read_numbers
    from sparsefit.data.keyed_files import read_complex_coefficients

    has_intercept = run.data.options.fits_intercept
    path = os.fspath(coef) if is_path(coef) else "`coef`"
    if is_path(coef) and run.data.is_complex:
        given = read_complex_coefficients(path, has_outputs=False)
        given = given if isinstance(given, dict) else np.ravel(given)
    else:
        given = read_numbers(path) if is_path(coef) else keyed_numbers(path, coef)
    values, found = _in_order(path, given, names, has_intercept)
    intercept = found if intercept is None else intercept
    if intercept is None and has_intercept:
        if not run.data.loss_kind.is_quadratic:
            raise InputError(
                f"{path}: has no (intercept), which this problem needs. Add it as the first row."
            )
        (run.monitor or Monitor()).note(f"{path} has no (intercept), so the best one is assumed.")
    return values, intercept


def _from_arrays(run: Run, coef: Any, intercept: Any) -> tuple[Any, Any]:
    """The plain arrays of --format npy or mat, if `coef` is such a file. Otherwise both as they were."""
    if not is_path(coef):
        return coef, intercept
    from sparsefit.results.coefficient_arrays import read_coefficient_arrays

    path = os.fspath(coef)
    values, saved = read_coefficient_arrays(Path(coef)) or (coef, None)
    if intercept is None and saved is not None and saved.any() and not run.data.options.fits_intercept:
        raise InputError(f"{path}: {_STRAY_IN_FILE}")
    shape = (*filter(None, [run.data.shown_outputs]), run.data.raw.shape[1])
    if values is not coef and values.size != math.prod(shape):
        raise InputError(
            f"{path}: has {values.size} coefficients, and one fit of this problem has "
            f"{math.prod(shape)}. The array of a path or of many responses holds several fits."
        )
    return values, saved if intercept is None else intercept


def checked_point(run: Run, coef: Any, intercept: Any, names: list[str]) -> tuple[Floats, float | None]:
    """The coefficients and the intercept. Other libraries keep one fit's as a table of one row or column."""
    coef, intercept = _from_arrays(run, coef, intercept)
    if is_path(coef) or isinstance(coef, Mapping):
        coef, intercept = _by_name(run, coef, intercept, names)
    data = run.data
    width = data.raw.shape[1]
    has_intercept = data.options.fits_intercept
    table = data.given_numbers(coef.toarray() if is_sparse(coef) else coef, "`coef`")
    values = np.atleast_1d(np.squeeze(table))
    if has_intercept and intercept is None and values.shape == (width + 1,):
        intercept = values[0]
        values = values[1:]
    if values.shape != (width,):
        raise InputError(f"`coef` has shape {table.shape}. It needs {width} values, one for each column.")
    if not np.isfinite(values).all():
        raise InputError(f"`coef` is not finite for column {np.isfinite(values).argmin() + 1}. Correct it.")
    if intercept is None:
        if has_intercept and not data.loss_kind.is_quadratic:
            raise InputError(f"--loss {data.options.loss} needs the intercept too. Give `intercept_value`.")
        return values, None
    number = np.squeeze(intercept)[()]
    if not (isinstance(number, Complex if data.is_complex else Real) and cmath.isfinite(number)):
        raise InputError(f"`intercept_value` must be a finite number, not {intercept!r}.")
    if number and not has_intercept:
        raise InputError(_STRAY_INTERCEPT)
    return values, values.dtype.type(number).item() if has_intercept else None


def output_names(matrix: Any, data: Data) -> list[str]:
    """As a result's table of coefficients has them: the labels, or the responses' names or numbers."""
    names = (matrix.labels or matrix.response_names) if isinstance(matrix, Dataset) else None
    return [
        str(plain_label(name)) for name in names or data.labels or range(1, (data.shown_outputs or 0) + 1)
    ]


def _in_output_order(
    origin: str, keyed: Mapping[Any, Any], outputs: list[str], names: list[str], has_intercept: bool
) -> Floats:
    """A row for each output, with its intercept first if those are given."""
    found: dict[str, Any] = unguarded(
        {str(plain_label(output)): own for output, own in keyed.items()}, outputs
    )
    for output, own in found.items():
        if output not in outputs or not isinstance(own, Mapping):
            raise InputError(
                f"{origin}: has {output!r} where it needs an output with its coefficients by feature. "
                f"The outputs are {listed(outputs)}."
            )
    rows = [
        _in_order(origin, keyed_numbers(origin, found.get(output, {})), names, has_intercept)
        for output in outputs
    ]
    values, intercepts = zip(*rows, strict=True)
    if not has_intercept or all(intercept is None for intercept in intercepts):
        return np.array(values)
    if None in intercepts:
        raise InputError(f"{origin}: has no (intercept) for {outputs[intercepts.index(None)]!r}. Add it.")
    return np.column_stack([intercepts, values])


def checked_outputs(
    run: Run, coef: Any, intercept: Any, outputs: list[str], names: list[str]
) -> tuple[Floats, Floats | None]:
    """The coefficients of one output after another, and the intercepts."""
    count, width, has_intercept = len(outputs), len(names), run.data.options.fits_intercept
    origin = os.fspath(coef) if is_path(coef) else "`coef`"
    coef, intercept = _from_arrays(run, coef, intercept)
    if is_path(coef):
        from sparsefit.data.keyed_files import read_complex_coefficients, read_output_coefficients

        is_complex = run.data.is_complex
        coef = read_complex_coefficients(origin, True) if is_complex else read_output_coefficients(origin)
    if isinstance(coef, Mapping):
        coef = _in_output_order(origin, coef, outputs, names, has_intercept)
    table = run.data.given_numbers(coef.toarray() if is_sparse(coef) else coef, origin)
    if has_intercept and table.shape == (count, width + 1):
        intercept = table[:, 0] if intercept is None else intercept
        table = table[:, 1:]
    if table.shape not in ((count, width), (count * width,), (1, count * width)):
        raise InputError(
            f"{origin} has shape {table.shape}. It needs {(count, width)}: a row for each output."
        )
    if not np.isfinite(table).all():
        raise InputError(f"{origin} has a coefficient that is not finite. Correct it.")
    if intercept is None:
        if has_intercept and not run.data.loss_kind.is_quadratic:
            raise InputError(
                f"--loss {run.data.options.loss} needs the intercepts too. Give each output's in {origin}."
            )
        if has_intercept and origin != "`coef`":
            (run.monitor or Monitor()).note(f"{origin} has no (intercept), so the best ones are assumed.")
        return table.ravel(), None
    intercepts = run.data.given_numbers(intercept, "`intercept_value`").ravel()
    if intercepts.any() and not has_intercept:
        raise InputError(_STRAY_INTERCEPT)
    if has_intercept and not (len(intercepts) == count and np.isfinite(intercepts).all()):
        raise InputError(f"the intercepts must be {count} finite numbers, one for each output.")
    return table.ravel(), intercepts if has_intercept else None
