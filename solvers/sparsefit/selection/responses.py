"""Many responses on one matrix: each is its own fit, but they share the Gram matrix and the threads."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from sparsefit.design.memory import budget, result_bytes
from sparsefit.driver import Batch, Task, drive
from sparsefit.errors import InputError, Interrupted
from sparsefit.model.observation import observe_zero
from sparsefit.model.problem import Problem
from sparsefit.selection.run import Result, Run
from sparsefit.solutions import FIRST_MISS, Solutions, Status
from sparsefit.threads import threaded_map
from sparsefit.threads.deadline import OutOfTime

_CHUNK_CELLS = 1 << 17
_ESTIMATE_MARGIN = 1.1  # Later responses may have more nonzeros than the first.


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


def _unstarted(run: Run, problem: Problem, first: int, end: int) -> tuple[Solutions, float]:
    chunk = run.data.for_responses(problem, first, end)
    zero = observe_zero(chunk)
    tops = run.tops(chunk, zero)
    solutions = run.solver.unstarted(chunk, zero, run.lambdas(chunk, tops))
    solutions.figures["status"] = run.solver.judge(solutions.figures, run.stopping)
    return solutions, float(tops.max())


def fit_responses(run: Run) -> Result:
    """If interrupted, the result holds the responses finished by then, and the last is marked."""
    run.require_level()
    data, stopping = run.data, run.stopping
    if data.options.warm_start is not None:
        raise InputError("--warm-start holds one fit, so it cannot be combined with many responses.")
    count = data.response.shape[1]
    problem, batch = data.problem(solves=count), None
    is_threaded = problem.plan.solves_side_by_side()
    if problem.plan.keeps_gram:
        try:
            problem.design.whole_gram  # noqa: B018  Computed once here, not once by each thread.
            batch = run.solver.batch(problem, data.options, stopping)
        except OutOfTime:
            problem = replace(problem, plan=replace(problem.plan, keeps_gram=False))
    if is_threaded:
        with suppress(OutOfTime):
            problem.design.norms  # noqa: B018  Likewise, or the count of passes would depend on a race.
    chunk = max(_CHUNK_CELLS // max(data.raw.shape), 16)
    chunk = min(chunk, budget().table_lines(max(data.raw.shape), chunk * max(data.raw.shape)))
    size = 1 if batch is None else chunk

    def solve(first: int) -> tuple[Solutions, float]:
        return _solve_chunk(run, problem, batch, first, min(first + size, count))

    def chunks() -> Generator[tuple[Solutions, float], None, None]:
        done, firsts = 0, range(0, count, size)
        with closing(
            threaded_map(solve, firsts) if is_threaded else (solve(first) for first in firsts)
        ) as results:
            # Only the squared loss takes many responses in one pass.
            while done < count and not (stopping.is_over() and data.loss_kind.is_quadratic):
                yield next(results)
                done += size
        for first in range(done, count, chunk):
            yield _unstarted(run, problem, first, min(first + chunk, count))

    parts: list[Solutions] = []
    top, done, nonzeros = 0.0, 0, 0
    try:
        with closing(chunks()) as results:
            for solutions, level in results:
                parts.append(solutions)
                top, done = max(top, level), done + len(solutions.figures)
                nonzeros += len(solutions.rows.values)
                _require_room(count, done, nonzeros)
                _report(run, solutions, done)
    except Interrupted:
        if not parts:
            raise
        parts[-1].figures["status"][-1] = Status.INTERRUPTED
    finally:
        stopping.cancelled = True
    return Result("responses", run, problem, Solutions.join(parts), top)


def _require_room(count: int, done: int, nonzeros: int) -> None:
    """Refuse only once the coefficients have outgrown the room, but then advise a limit for them all."""
    if not budget().fits(result_bytes(count, nonzeros)):
        expected = result_bytes(count, int(_ESTIMATE_MARGIN * nonzeros * count / done))
        what = f"the coefficients of {count} responses, judged by the first {done}"
        budget().require(expected, what, "fit fewer at once")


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
