"""What a run holds from start to end, which is known before it starts."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from sparsefit.design import memory
from sparsefit.model.data import Data
from sparsefit.model.penalty import Penalty


def _vector_bytes(data: Data, has_folds: bool) -> float:
    size = memory.solving_bytes(
        data.raw.shape, data.loss_kind, data.weights is not None, has_folds, data.outputs
    )
    # Masks are copied, and so is the response, to fill what was not seen.
    return size + data.many * data.response.nbytes + (0 if data.masks is None else 3 * data.masks.nbytes)


def _free_columns(data: Data) -> int:
    """How many coefficients the options leave unpenalized."""
    options, groups = data.options, data.groups
    penalty = Penalty(groups.starts, groups.weights, groups.ridges(options.ridge), groups.l1s(options.l1))
    levels = (options.lam, options.alpha, options.lambda_ratio)
    lam = 0.0 if any(level is not None and not np.all(level) for level in levels) else 1.0
    return int(penalty.sizes(penalty.free(lam)).sum()) * (data.outputs or 1)


def standing_memory(
    data: Data, is_convex: bool, has_folds: bool, later_bytes: Callable[[Data], float] | None = None
) -> AbstractContextManager[None]:
    """Set it aside from the budget, or refuse the run before its first pass."""
    if not memory.budget().is_limited:
        return nullcontext()
    height, width = data.raw.shape
    free = _free_columns(data) if is_convex else 0
    # A curved loss finds a new span at every step, beside the working set.
    squares = 0 if data.loss_kind.is_quadratic else memory.CHOLESKY_SPAN_SQUARES
    squares += memory.SPAN_SQUARES * (1 + has_folds)
    size = _vector_bytes(data, has_folds) + memory.span_bytes(height, free, squares)
    factoring = memory.span_bytes(height, free, memory.CHOLESKY_SPAN_SQUARES - memory.SPAN_SQUARES)
    what = (
        f"the factors of {free} unpenalized columns"
        if free
        else f"the vectors for {height} rows and {width} columns"
    )
    first_set = memory.square_bytes(min(width, memory.FIRST_SET_COLUMNS))
    whole_set = min(memory.square_bytes(width), 3 * 8 * height * width)
    most = max(whole_set, first_set, memory.span_bytes(height, free, memory.SVD_SPAN_SQUARES))
    later = 0.0 if later_bytes is None else later_bytes(data)
    memory.budget().require(size + max(factoring, first_set, later), what, most=size + most)
    return memory.setting_aside(size)
