"""One half's fit: on a copy of its rows in a few columns, or on the whole matrix with zero weights."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, offsets, ranges
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.in_memory import in_memory
from sparsefit.design.memory import budget
from sparsefit.design.operator import Operator
from sparsefit.design.packed import Packed
from sparsefit.design.statistics import summarizing_bytes
from sparsefit.errors import InputError
from sparsefit.model.data import Data
from sparsefit.model.groups import Partition
from sparsefit.model.problem import MANY, Problem
from sparsefit.model.separation import find_separation
from sparsefit.records import record
from sparsefit.selection.run import Run
from sparsefit.selection.stability_search import Point, Search
from sparsefit.solutions import Status

SHARE = 0.5  # of `ridge` and `l1`, which are stated against the loss on all the rows
_GATHERED_CELLS = 1 << 14  # Short columns are gathered several at a time.
_TALL = 100  # rows to a column


@record
class HalfFit:
    """`values` has a row for each output, in the input's units, on these `columns` of A."""

    status: Status
    selected: Indices
    columns: Indices
    values: Floats
    intercept: Any
    lam: float = math.nan
    primal: float = math.nan
    gap: float = math.nan

    @classmethod
    def empty(cls, data: Data, status: Status) -> HalfFit:
        """A half that could not be fitted selects nothing, which keeps the bound."""
        nothing, outputs = np.empty(0, np.int64), data.outputs or 1
        return cls(status, nothing, nothing, np.empty((outputs, 0)), np.zeros(outputs))

    @classmethod
    def of(cls, run: Run, point: Point, units: Indices, columns: Indices, confirms: bool = False) -> HalfFit:
        """`units` and `columns` say which of the whole problem's those of the point's problem are."""
        solutions, outputs = point.step.solutions(), run.data.outputs or 1
        figures = solutions.figures
        table = solutions.rows.dense(0).reshape(outputs, -1)
        used = np.flatnonzero(table.any(axis=0))
        figures["status"] = run.solver.judge(figures, run.stopping)
        if confirms:
            run.confirm(solutions, share=SHARE)
        status = Status(figures["status"][0])
        return cls(
            max(status, Status.BUDGET_EXHAUSTED) if point.is_cut_short else status,
            units[point.selected],
            columns[used],
            table[:, used],
            figures["intercept"].reshape(outputs),
            point.lam,
            figures["primal"].item(),
            figures["gap"].item(),
        )


def columns_of(groups: Partition, units: Indices) -> Indices:
    """The columns of A in these groups, group by group."""
    index = units if groups.starts[-1] == len(groups.weights) else ranges(groups.starts, units)
    return index if groups.order is None else groups.order[index]


def on_rows(data: Data, rows: Indices, units: Indices) -> Data:
    """The inputs of a half on these groups alone. Its matrix is for the caller to replace."""
    groups = data.groups
    unpenalized = None if groups.unpenalized is None else np.flatnonzero(np.isin(units, groups.unpenalized))
    starts = offsets(groups.starts[units + 1] - groups.starts[units])
    vectors = {name: getattr(data, name) for name in ("response", "weights", "offset", "exposure", "strata")}
    return replace(
        data,
        groups=Partition(starts, groups.weights[units], unpenalized=unpenalized),
        **{name: vector.take(rows, axis=0) for name, vector in vectors.items() if vector is not None},
    )


def rows_of(packed: Packed, places: Indices, rows: Indices) -> Operator:
    if not isinstance(packed, DenseColumns):
        return in_memory(packed.matrix[:, places][rows])
    table = np.empty((len(places), len(rows)))
    step = max(_GATHERED_CELLS // packed.table.shape[1], 1)
    for first in range(0, len(places), step):
        part = packed.table[places[first : first + step]] if step > 1 else packed.table[None, places[first]]
        part.take(rows, axis=1, out=table[first : first + step], mode="clip")
    return in_memory(table.T)


def problem_of(data: Data) -> Problem:
    """The search needs the Gram matrix in any case. On many rows, a summary then spares it every pass."""
    plan, (height, width) = data.plan(MANY), data.raw.shape
    is_tall = (
        height >= _TALL * width and plan.entries == height * width and budget().fits(summarizing_bytes(width))
    )
    if is_tall and data.loss_kind.is_quadratic:
        plan = replace(plan, summarizes=True, keeps_gram=True)
    return data.problem(share=SHARE, chosen=plan)


def has_no_optimum(data: Data) -> bool:
    """Whether the loss refuses a half's response, such as counts that are all 0. It took the whole one."""
    try:
        data.loss().best_constant()
    except InputError:
        return True
    return False


def failure_of(problem: Problem) -> Status | None:
    """Why the unpenalized columns have no best fit, once that has been sought."""
    if problem.findings.has_lambda_max:
        return None
    return Status.NO_OPTIMUM if find_separation(problem, 1.0) else Status.BUDGET_EXHAUSTED


def fit_with_zero_weights(run: Run, matrix: Operator, weights: Floats, quota: int) -> HalfFit:
    """On every column. `weights` is zero outside the half."""
    data = replace(run.data, raw=matrix, weights=weights)
    run, problem = replace(run, data=data), data.problem(MANY, share=SHARE)
    null, tops = run.begin(problem)
    if failure := failure_of(problem):
        return HalfFit.empty(data, failure)
    top = float(tops[0]) or 1.0
    point = Search(run, problem, quota, top).find(null, top)
    return HalfFit.of(
        run, point, np.arange(len(data.groups.weights)), np.arange(matrix.shape[1]), confirms=True
    )
