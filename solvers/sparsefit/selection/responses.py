"""Many responses on one matrix: each is its own fit, but they share the Gram matrix and the threads."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator
from contextlib import closing

import numpy as np

from sparsefit.design.memory import budget, result_bytes
from sparsefit.errors import Interrupted
from sparsefit.selection.earlier import Earlier
from sparsefit.selection.run import Result, Run
from sparsefit.selection.signals import Signals, Solved
from sparsefit.solutions import FIRST_MISS, Solutions, Status
from sparsefit.threads import WORTH_THREADS, limit_threads, threaded_map, threaded_stream
from sparsefit.threads.deadline import time_limit

_CHUNK_CELLS = 1 << 17
_ESTIMATE_MARGIN = 1.1  # Later responses may have more nonzeros than the first.
# On two threads, solves of 0.5 ms took 1.6 times as long as on one, and those of 2 to 4 ms about as long.
_QUICK_SECONDS = 2.5e-3
_LEAST_TIMED = 8  # solves. The first may also take as long as these, for its imports.
# A run of responses: the first, the end, and whether an earlier result has finished them.
Span = tuple[int, int, bool]


def _chunk_size(shape: tuple[int, int], count: int) -> int:
    """Tables as wide as the matrix are read many times, and those as long as a response two or three.

    A larger chunk spreads the fixed cost further, for as long as that leaves the threads many to share.
    """
    height, width = shape
    largest = min(2 * _CHUNK_CELLS // max(height // 2, width), count // 16)
    size = max(_CHUNK_CELLS // max(shape), largest, 16)
    return min(size, budget().table_lines(max(shape), size * max(shape)))


def _cut(spans: list[Span], size: int, done: int = 0) -> list[Span]:
    """From response `done` on, with at most `size` in each span that is to be solved."""
    pieces: list[Span] = []
    for first, end, is_kept in spans:
        step = end - first if is_kept else size
        pieces += [(start, min(start + step, end), is_kept) for start in range(max(first, done), end, step)]
    return pieces


def _each(
    solve: Callable[[Span], Solved], pieces: list[Span], signals: Signals
) -> Generator[Solved, None, None]:
    """In order, and side by side unless the solves prove so quick that threads would only fight over Python.

    Either way each has one thread, so the clock changes no result.
    """
    plan = signals.problem.plan
    if not plan.solves_side_by_side():
        yield from map(solve, pieces)
    elif signals.has_batch or plan.pass_work > WORTH_THREADS or len(pieces) < _LEAST_TIMED:
        yield from threaded_map(solve, pieces)
    else:
        done, began = 0, time.perf_counter()
        while done < len(pieces) and time.perf_counter() - began < _QUICK_SECONDS * (done + _LEAST_TIMED):
            with limit_threads(1):
                solved = solve(pieces[done])
            yield solved
            done += 1
        yield from threaded_stream(solve, pieces[done:])


def _kept_top(run: Run, signals: Signals, earlier: Earlier, is_complete: bool) -> float:
    """At least the lambda_max of the responses that were kept, and at most that of all.

    A result that ran out of time may lack it. Finding it again then waits until nothing else is left to do.
    """
    if earlier.lambda_max is not None or not run.solver.lambda_units:
        return earlier.lambda_max or 0.0
    responses = np.flatnonzero(earlier.is_finished).tolist()
    if not is_complete:
        signals.problem.findings.part(0).has_lambda_max = False
        return 0.0
    with time_limit(None):
        return max(map(signals.top, responses), default=0.0)


def fit_responses(run: Run, earlier: Earlier | None = None) -> Result:
    """If interrupted, the result holds the responses finished by then, and the last is marked."""
    run.require_level()
    data, stopping = run.data, run.stopping
    count, signals = data.response.shape[1], Signals(run, earlier)
    chunk = _chunk_size(data.raw.shape, count)
    size = chunk if signals.has_batch else 1

    spans = [(0, count, False)] if earlier is None else earlier.spans(count)

    def solve(span: Span, has_time: bool = True) -> Solved:
        first, end, is_kept = span
        if earlier is not None and is_kept:
            return earlier.solutions.take(np.arange(first, end)), 0.0
        return signals.solve(first, end) if has_time else signals.unstarted(first, end)

    def chunks() -> Generator[Solved, None, None]:
        done, pieces = 0, _cut(spans, size)
        with closing(_each(solve, pieces, signals)) as results:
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
        reached = sum(len(part.figures) for part in parts)
        if earlier is not None and reached < len(earlier.is_finished):
            parts.append(earlier.rest_from(reached))
        parts[-1].figures["status"][-1] = Status.INTERRUPTED
    finally:
        stopping.cancelled = True
    solutions = Solutions.join(parts)
    if earlier is not None:
        is_complete = solutions.figures["status"].max() < Status.BUDGET_EXHAUSTED
        top = max(top, _kept_top(run, signals, earlier, is_complete))
    return Result("responses", run, signals.problem, solutions, top)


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
