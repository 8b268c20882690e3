"""Many responses on one matrix: each is its own fit, but they share the Gram matrix and the threads."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from sparsefit.design.memory import budget, result_bytes
from sparsefit.driver import Batch, Task, drive
from sparsefit.errors import InputError, Interrupted
from sparsefit.model.deviance import null_deviances
from sparsefit.model.observation import observe_zero
from sparsefit.model.problem import Problem
from sparsefit.selection.earlier import Earlier
from sparsefit.selection.run import Result, Run
from sparsefit.solutions import FIRST_MISS, Solutions, Status
from sparsefit.threads import threaded_map
from sparsefit.threads.deadline import OutOfTime, time_limit

_CHUNK_CELLS = 1 << 17
_ESTIMATE_MARGIN = 1.1  # Later responses may have more nonzeros than the first.
# A run of responses: the first, the end, and whether an earlier result has finished them.
Span = tuple[int, int, bool]


def _posed(run: Run, problem: Problem, first: int, end: int) -> Problem:
    own = run.data.for_responses(problem, first, end)
    assert problem.findings.null_deviances is not None
    problem.findings.null_deviances[first:end] = null_deviances(own)
    return own


def _solve_alone(
    run: Run, problem: Problem, response: int, earlier: Earlier | None
) -> tuple[Solutions, float]:
    own = _posed(run, problem, response, response + 1)
    null, tops = run.begin(own)
    start = null if earlier is None else earlier.started_at(run, response).start(own, null)
    task = Task(own, run.data.options, run.stopping, start, run.lambdas(own, tops))
    outcome = drive(run.solver, task)
    if outcome.interrupted:
        raise Interrupted
    run.confirm(outcome.solutions, response)
    return outcome.solutions, float(tops[0])


def _solve_chunk(
    run: Run, problem: Problem, batch: Batch | None, first: int, end: int, earlier: Earlier | None
) -> tuple[Solutions, float]:
    if batch is None:
        parts, levels = zip(
            *(_solve_alone(run, problem, response, earlier) for response in range(first, end)), strict=True
        )
        return Solutions.join(parts), max(levels)
    chunk = _posed(run, problem, first, end)
    null, tops = run.begin(chunk)
    solutions = batch(chunk, null, run.lambdas(chunk, tops))
    solutions.figures["status"] = run.solver.judge(solutions.figures, run.stopping)
    hard = np.flatnonzero(run.solver.needs_care(solutions.figures, run.stopping))
    if len(hard) and not run.stopping.is_over():
        order = np.arange(end - first)
        order[hard] = end - first + np.arange(len(hard))
        redone = [_solve_alone(run, problem, first + response, earlier)[0] for response in hard.tolist()]
        solutions = Solutions.join([solutions, *redone]).take(order)
    return solutions, float(tops.max())


def _unstarted(run: Run, problem: Problem, first: int, end: int) -> tuple[Solutions, float]:
    chunk = _posed(run, problem, first, end)
    zero = observe_zero(chunk)
    tops = run.tops(chunk, zero)
    solutions = run.solver.unstarted(chunk, zero, run.lambdas(chunk, tops))
    solutions.figures["status"] = run.solver.judge(solutions.figures, run.stopping)
    return solutions, float(tops.max())


def _cut(spans: list[Span], size: int, done: int = 0) -> list[Span]:
    """From response `done` on, with at most `size` in each span that is to be solved."""
    pieces: list[Span] = []
    for first, end, is_kept in spans:
        step = end - first if is_kept else size
        pieces += [(start, min(start + step, end), is_kept) for start in range(max(first, done), end, step)]
    return pieces


def _kept_top(run: Run, problem: Problem, earlier: Earlier, is_complete: bool) -> float:
    """At least the lambda_max of the responses that were kept, and at most that of all.

    A result that ran out of time may lack it. Finding it again then waits until nothing else is left to do.
    """
    if earlier.lambda_max is not None or not run.solver.lambda_units:
        return earlier.lambda_max or 0.0
    responses = np.flatnonzero(earlier.is_finished).tolist()
    if not is_complete:
        run.data.for_responses(problem, 0, 1).findings.has_lambda_max = False
        return 0.0
    untimed = replace(run, stopping=replace(run.stopping, seconds=None, cancelled=False))
    with time_limit(None):
        owns = (run.data.for_responses(problem, response, response + 1) for response in responses)
        return max((float(untimed.begin(own)[1][0]) for own in owns), default=0.0)


def fit_responses(run: Run, earlier: Earlier | None = None) -> Result:
    """If interrupted, the result holds the responses finished by then, and the last is marked."""
    run.require_level()
    data, stopping = run.data, run.stopping
    if data.options.warm_start is not None:
        raise InputError("--warm-start holds one fit, so it cannot be combined with many responses.")
    count = data.response.shape[1]
    problem, batch = data.problem(solves=count), None
    problem.findings.null_deviances = np.full(count, np.nan)
    is_threaded = problem.plan.solves_side_by_side()
    if problem.plan.keeps_gram:
        try:
            (problem.single or problem).design.whole_gram  # noqa: B018  Once here, not by each thread.
            batch = run.solver.batch(problem, data.options, stopping)
        except OutOfTime:
            problem = replace(problem, plan=replace(problem.plan, keeps_gram=False))
    if is_threaded:
        with suppress(OutOfTime):
            problem.design.norms  # noqa: B018  Likewise, or the count of passes would depend on a race.
    chunk = max(_CHUNK_CELLS // max(data.raw.shape), 16)
    chunk = min(chunk, budget().table_lines(max(data.raw.shape), chunk * max(data.raw.shape)))
    size = 1 if batch is None else chunk

    spans = [(0, count, False)] if earlier is None else earlier.spans(count)

    def solve(span: Span, has_time: bool = True) -> tuple[Solutions, float]:
        first, end, is_kept = span
        if earlier is not None and is_kept:
            return earlier.solutions.take(np.arange(first, end)), 0.0
        if has_time:
            return _solve_chunk(run, problem, batch, first, end, earlier)
        return _unstarted(run, problem, first, end)

    def chunks() -> Generator[tuple[Solutions, float], None, None]:
        done, pieces = 0, _cut(spans, size)
        with closing(
            threaded_map(solve, pieces) if is_threaded else (solve(piece) for piece in pieces)
        ) as results:
            # Only the squared loss takes many responses in one pass.
            while done < count and not (stopping.is_over() and data.loss_kind.is_quadratic):
                solutions, level = next(results)
                yield solutions, level
                done += len(solutions.figures)
        for piece in _cut(spans, chunk, done):
            yield solve(piece, has_time=False)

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
        if earlier is not None and (reached := sum(len(part.figures) for part in parts)) < len(
            earlier.is_finished
        ):
            parts.append(earlier.rest_from(reached))
        parts[-1].figures["status"][-1] = Status.INTERRUPTED
    finally:
        stopping.cancelled = True
    solutions = Solutions.join(parts)
    if earlier is not None:
        is_complete = solutions.figures["status"].max() < Status.BUDGET_EXHAUSTED
        top = max(top, _kept_top(run, problem, earlier, is_complete))
    return Result("responses", run, problem, solutions, top)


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
