"""Following a small lasso's path from lambda_max until it has a half's quota of features, in one call."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.convex.inner import WORK_SLICE
from sparsefit.design.memory import budget
from sparsefit.kernels import compiled
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import Problem

_NO_BOUND = np.array([np.inf])


def _homotopy(problem: Problem) -> Any:
    """Few of the columns ever enter, so on dense data only their rows of the Gram matrix are made."""
    design, penalty = problem.design, problem.penalty
    is_full = problem.plan.entries == math.prod(design.shape)
    if not is_full or design.summary is not None or budget().is_limited:
        return compiled.Homotopy(design.whole_gram, penalty.positive)
    rows = np.ascontiguousarray(design.columns(penalty.everything).dense().T)
    return compiled.MaskedHomotopy(rows, design.row_weights[None], False, penalty.positive)


def follow_to_quota(
    problem: Problem, null: Iterates, quota: int, least: float
) -> tuple[float, Floats, Floats]:
    """Stop halfway to the entry of one feature too many, or at the `least` lambda.

    Return that lambda, the coefficients there, and their rate of change as lambda falls. The penalty must be
    the plain l1 norm.
    """
    homotopy = _homotopy(problem)
    homotopy.quota = quota
    values, slopes = np.zeros((2, *null.gradients.shape))
    ends = homotopy.follow_each(
        null.gradients, np.array([least]), _NO_BOUND, _NO_BOUND, WORK_SLICE, values, slopes
    )
    return float(ends[0]), values, slopes
