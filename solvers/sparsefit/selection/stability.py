"""Stability selection: fit both halves of many complementary pairs, and see what each selects."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Indices, Mask
from sparsefit.design.memory import budget
from sparsefit.design.moments import Moments
from sparsefit.design.plan import Plan
from sparsefit.errors import InputError
from sparsefit.model.data import Data
from sparsefit.monitor import Monitor
from sparsefit.options import LEVELS, Options, flag
from sparsefit.records import record
from sparsefit.selection.held_out import refilled
from sparsefit.selection.run import Run
from sparsefit.selection.stability_bound import Control
from sparsefit.selection.stability_fits import SHARE, HalfFit, fit_with_zero_weights, has_no_optimum
from sparsefit.selection.stability_halves import Halves
from sparsefit.selection.stability_rounds import SharedRounds
from sparsefit.solutions import Status
from sparsefit.threads import WORTH_SIDE_BY_SIDE, limit_threads, thread_count, threaded_map
from sparsefit.threads.deadline import OutOfTime

Filled = tuple[Indices, Indices] | None
# About this many. On tall data on disk, a half that is fitted alone takes one, which summarizes it.
_PASSES_OF_A_BATCH = 6
_TABLES_OF_A_BATCH = 3  # for each one that a pass is allowed: the scales and the lengths stay beside it
_LARGEST_BATCH = 100  # More halves make a pass no cheaper for each, and a time limit would lose them all.
_REFUSED = dict.fromkeys((*LEVELS, "energy"), "each half finds its own lambda, from --expected-false") | {
    "smooth": "a smooth penalty leaves no coefficient at zero",
    "delta": "a smooth penalty leaves no coefficient at zero",
    "warm_start": "a start from all the rows would tell each half of the others",
    "algorithm": "the textbook iterations are for one fit",
    "step": "the textbook iterations are for one fit",
}


def check_options(options: Options) -> None:
    for name in options.given:
        if name in _REFUSED:
            raise InputError(f"{flag(name)} does not apply to stability: {_REFUSED[name]}.")
    if not options.l1_ratio:
        raise InputError("--l1-ratio 0 is a ridge alone, which selects every feature. Give a larger one.")


@record
class Votes:
    """`candidates` marks the features or groups that a half could select."""

    candidates: Mask
    halves: Halves
    fits: list[HalfFit]


def candidates_of(data: Data, moments: Moments) -> Mask:
    """A column that can never enter must not count in p, where it would only raise the quota."""
    groups = data.groups
    can_enter = (
        moments.spreads > 0 if data.options.absorbs_constants else moments.squares + moments.means**2 > 0
    )
    has_column = np.bincount(groups.membership(), can_enter, len(groups.weights)) > 0
    return has_column & (groups.weights > 0) & np.isfinite(groups.weights)


def moments_of(data: Data) -> Moments:
    return data.raw.moments(data.targets().row_weights)


def _fit_alone(run: Run, halves: Halves, filled: Filled, quota: int, streams: bool, half: int) -> HalfFit:
    data = run.data
    if run.stopping.is_over():
        return HalfFit.empty(data, Status.BUDGET_EXHAUSTED)
    weights = halves.mask(half) * data.targets().row_weights
    try:
        # Files are cut into blocks whatever the threads, but a matrix in memory is not.
        with limit_threads(thread_count() if streams else 1):
            matrix = data.raw if filled is None else refilled(data, weights, filled)
            return fit_with_zero_weights(run, matrix, weights, quota)
    except OutOfTime:
        return HalfFit.empty(data, Status.BUDGET_EXHAUSTED)
    except InputError:
        if not has_no_optimum(replace(data, weights=weights)):
            raise
        return HalfFit.empty(data, Status.NO_OPTIMUM)


def _batch_size(plan: Plan) -> int:
    """The halves that have room for their residuals and their correlations."""
    tables = _TABLES_OF_A_BATCH if budget().is_limited else 1
    return min(budget().table_lines(tables * plan.outputs * max(plan.shape)), _LARGEST_BATCH)


def _shares_passes(data: Data, plan: Plan, filled: Filled) -> bool:
    if filled is not None or data.options.orthonormalize:
        return False  # The columns themselves differ from half to half.
    return not (plan.streams and plan.summarizes and _batch_size(plan) < _PASSES_OF_A_BATCH)


def _fit_batch(
    batch: range,
    halves: Halves,
    rounds: SharedRounds | None,
    fit_alone: Callable[[list[int]], Iterator[HalfFit]],
    report: Callable[[int], None],
) -> list[HalfFit]:
    """`report` is told how many halves are finished, with those of earlier batches."""
    shared: list[HalfFit | None] = [None] * len(batch)
    if rounds is not None:
        shared = rounds.fit(list(map(halves.rows, batch)))
    fits = {half: fit for half, fit in zip(batch, shared, strict=True) if fit is not None}
    left = [half for half in batch if half not in fits]
    for half, fit in zip(left, fit_alone(left), strict=True):
        fits[half] = fit
        report(batch.start + len(fits))
    report(batch.stop)
    return [fits[half] for half in batch]


def count_votes(run: Run, control: Control, filled: Filled) -> Votes:
    """`filled` marks entries that hold their column's mean, which each half fills anew from its own rows."""
    data, monitor = run.data, run.monitor or Monitor()
    if data.has_several_responses:
        raise InputError("stability takes one response. Give one, or add --joint.", about_data=True)
    if data.is_complex:
        from sparsefit.model.complex_data import refusal

        raise refusal("stability", "its search for each half's lambda is written for real columns. Use `cv`")
    plan = data.plan()
    # It is never solved, so it needs no summary.
    whole = data.problem(share=SHARE, chosen=replace(plan, summarizes=False, keeps_gram=False))
    whole.design.norms  # noqa: B018  Finding these refuses entries that are not finite.
    halves, moments = Halves(data, control.seed), moments_of(data)
    candidates = candidates_of(data, moments)
    quota = control.quota(int(candidates.sum()), "group" if run.solver.grouped else "feature")
    rounds = (
        SharedRounds(run, whole, moments, candidates, quota) if _shares_passes(data, plan, filled) else None
    )
    each: Any = threaded_map if plan.solves_side_by_side() and plan.pass_work > WORTH_SIDE_BY_SIDE else map
    fit_alone = partial(each, partial(_fit_alone, run, halves, filled, quota, plan.streams))
    total, size = 2 * control.pairs, _batch_size(plan)
    fits: list[HalfFit] = []
    try:
        while len(fits) < total and not run.stopping.is_over():
            batch = range(len(fits), min(len(fits) + size, total))
            fits += _fit_batch(
                batch, halves, rounds, fit_alone, lambda done: monitor.progress("halves", done, total)
            )
    except BaseException:
        run.stopping.cancelled = True
        raise
    fits += [HalfFit.empty(data, Status.BUDGET_EXHAUSTED)] * (total - len(fits))
    return Votes(candidates, halves, fits)
