"""Many responses on one matrix: each is its own fit, but they share the Gram matrix and the threads."""

from __future__ import annotations

from contextlib import closing

import numpy as np

from sparsefit.driver import Batch, Task, drive
from sparsefit.errors import InputError, Interrupted
from sparsefit.model.problem import Problem
from sparsefit.selection.run import Result, Run
from sparsefit.solutions import FIRST_MISS, Solutions, Status
from sparsefit.threads import threaded_map

_CHUNK_CELLS = 1 << 17
_WIDEST_GRAM = 6000


def _shares_gram(run: Run) -> bool:
    """The Gram matrix costs as much as p/20 passes, and saves each response about ten."""
    raw, count = run.data.raw, run.data.response.shape[1]
    width = raw.shape[1]
    fits = width <= _WIDEST_GRAM and 64 * width**2 <= (raw.memory_limit or np.inf)
    return run.data.labels is None and fits and width <= 100 * count and width**2 <= 64 * raw.pass_cost


def _solve_alone(run: Run, problem: Problem, response: int) -> tuple[Solutions, float]:
    own = run.data.for_responses(problem, response, response + 1)
    null, tops = run.begin(own)
    task = Task(own, run.data.options, run.stopping, null, run.lambdas(own, tops))
    outcome = drive(run.solver, task)
    if outcome.interrupted:
        raise Interrupted
    return outcome.solutions, float(tops[0])


def _solve_chunk(
    run: Run, problem: Problem, batch: Batch | None, first: int, end: int
) -> tuple[Solutions, float]:
    if batch is None:
        parts, levels = zip(
            *(_solve_alone(run, problem, response) for response in range(first, end)), strict=True
        )
        return Solutions.join(parts), max(levels)
    chunk = run.data.for_responses(problem, first, end)
    null, tops = run.begin(chunk)
    solutions = batch(chunk, null, run.lambdas(chunk, tops))
    solutions.figures["status"] = run.solver.judge(solutions.figures, run.stopping)
    hard = np.flatnonzero(run.solver.needs_care(solutions.figures, run.stopping))
    if len(hard) and not run.stopping.is_over():
        order = np.arange(end - first)
        order[hard] = end - first + np.arange(len(hard))
        redone = [_solve_alone(run, problem, first + response)[0] for response in hard.tolist()]
        solutions = Solutions.join([solutions, *redone]).take(order)
    return solutions, float(tops.max())


def fit_responses(run: Run) -> Result:
    """If interrupted, the result holds the responses finished by then, and the last is marked."""
    run.require_level()
    data, stopping = run.data, run.stopping
    if data.options.warm_start is not None:
        raise InputError("--warm-start holds one fit, so it cannot be combined with many responses.")
    count, on_disk = data.response.shape[1], data.raw.memory_limit is not None
    problem, batch = run.prepare(solves=count), None
    if problem.design.keeps_gram or _shares_gram(run):
        problem.design.keeps_gram = True
        problem.design.whole_gram  # noqa: B018  Computed once here, not once by each thread.
        batch = run.solver.batch(problem, data.options, stopping)
    size = 1 if batch is None else max(_CHUNK_CELLS // max(data.raw.shape), 16)

    def solve(first: int) -> tuple[Solutions, float]:
        return _solve_chunk(run, problem, batch, first, min(first + size, count))

    parts: list[Solutions] = []
    top = 0.0
    firsts = range(0, count, size)
    try:
        with closing(
            (solve(first) for first in firsts) if on_disk else threaded_map(solve, firsts)
        ) as results:
            for solutions, level in results:
                parts.append(solutions)
                top = max(top, level)
                _report(run, solutions, min(len(parts) * size, count))
    except Interrupted:
        if not parts:
            raise
        parts[-1].figures["status"][-1] = Status.INTERRUPTED
    finally:
        stopping.cancelled = True
    return Result("responses", run, problem, Solutions.join(parts), top)


def _report(run: Run, solutions: Solutions, done: int) -> None:
    if run.monitor is not None:
        figures = solutions.figures
        run.monitor.trace(
            {
                "responses": done,
                "missed": int(np.count_nonzero(figures["status"] >= FIRST_MISS)),
                "nonzeros": int(figures["nonzeros"].sum()),
                "energy": float(figures["residual_energy"].sum()),
                "seconds": run.stopping.elapsed(),
            }
        )
        run.monitor.progress("responses", done, run.data.response.shape[1])
