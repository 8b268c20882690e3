"""The proximal map of each penalty, for callers who build their own methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.design.in_memory import real_array
from sparsefit.errors import InputError
from sparsefit.frames import is_series
from sparsefit.model.column_names import by_position
from sparsefit.model.groups import partition
from sparsefit.model.penalty import Penalty
from sparsefit.options import Options, Smoothing, check_number
from sparsefit.public import public


@public
def prox(
    values: Any,
    threshold: float,
    *,
    groups: Any = None,
    group_weights: Any = None,
    smooth: Smoothing | None = None,
    delta: float | None = None,
) -> Floats:
    """Minimize 0.5*||b - values||^2 + threshold*penalty(b), exactly.

    The penalty is ||b||_1 (soft thresholding), sum_g w_g*||b_g|| (block shrinkage), or a smooth one.
    """
    threshold = check_number("threshold", threshold)
    vector = np.array(real_array(values, "--values"), np.float64, ndmin=1)
    if vector.ndim != 1 or not len(vector) or not np.isfinite(vector).all():
        raise InputError("--values must be a list of finite numbers.")
    if smooth is not None and groups is not None:
        raise InputError("--smooth cannot be combined with --groups: it rounds each coefficient on its own.")
    options = Options(groups=groups, group_weights=group_weights, smooth=smooth, delta=delta)
    if groups is None:
        options = Options(group_size=1, group_weights=group_weights, smooth=smooth, delta=delta)
    names = list(values.index) if is_series(values) else None
    parts = partition(by_position(options, names, len(vector), grouped=True), len(vector), grouped=True)
    order = np.arange(len(vector)) if parts.order is None else parts.order
    penalty = Penalty(parts.starts, parts.finite_weights, smooth=smooth, delta=options.delta)
    vector[order] = penalty.terms.prox(vector[order], threshold, 1.0)
    if parts.excluded_columns is not None:
        vector[order[parts.excluded_columns]] = 0.0
    return vector
