"""Solving a run of many responses: at once where a solver can, and alone where it must."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from sparsefit.arrays import Mask
from sparsefit.driver import Batch, MaskedBatch, Stopping, Task, drive
from sparsefit.errors import Interrupted
from sparsefit.model.data import form_of
from sparsefit.model.deviance import null_deviances
from sparsefit.model.observation import observe, observe_zero
from sparsefit.model.problem import Problem
from sparsefit.selection.earlier import Earlier
from sparsefit.selection.run import Run
from sparsefit.selection.starts import Starts
from sparsefit.solutions import FIRST_MISS, Solutions, SparseRows, figure_type
from sparsefit.threads.deadline import OutOfTime

# Some responses' solutions, and the greatest of their lambda_max.
Solved = tuple[Solutions, float]


def _joined(parts: list[Solved]) -> Solved:
    return Solutions.join([solutions for solutions, _ in parts]), max(top for _, top in parts)


def _judge(run: Run, solutions: Solutions) -> Solutions:
    solutions.figures["status"] = run.solver.judge(solutions.figures, run.stopping)
    return solutions


class Signals:
    """`problem` is that of the first response that has samples, under any weights that all share."""

    def __init__(self, run: Run, earlier: Earlier | None) -> None:
        data = run.data
        count = data.response.shape[1]
        self._run, self._earlier = run, earlier
        self._starts = Starts.of(data.options.warm_start, count, data.raw.shape[1], data.is_complex)
        self._batch: Batch | None = None
        self._masked_batch: MaskedBatch | None = None
        self._null_deviances = np.full(count, np.nan)
        first = 0 if data.masks is None else int(data.masks.any(axis=0).argmax())
        shared = replace(data, response=data.response[:, first:], first_response=first)
        self.problem = problem = shared.problem(solves=count)
        problem.findings.null_deviances = self._null_deviances
        try:
            if data.masks is not None:
                self._masked_batch = run.solver.masked_batch(problem, shared, run.stopping)
            elif problem.plan.keeps_gram:
                problem.one_output.design.whole_gram  # noqa: B018  Once here, not by each thread.
                self._batch = run.solver.batch(problem, data.options, run.stopping)
        except OutOfTime:
            self.problem = replace(problem, plan=replace(problem.plan, keeps_gram=False))
        if problem.plan.solves_side_by_side():
            with suppress(OutOfTime):
                problem.design.norms  # noqa: B018  Likewise, or the count of passes would depend on a race.

    @property
    def has_batch(self) -> bool:
        return self._batch is not None or self._masked_batch is not None

    def _part(self, first: int, end: int) -> Run:
        data = self._run.data.part(first, end)
        return replace(self._run, data=data, stopping=self._run.stopping.for_part(data.options))

    def _posed(self, part: Run) -> Problem:
        """With masks the part is one response, which has its own centres and scales."""
        data, first = part.data, part.data.first_response
        count, findings = data.response.shape[1], self.problem.findings.part(first)
        if self._run.data.masks is None:
            own = replace(
                self.problem, loss=data.loss(0, count), form=form_of(data.options), findings=findings
            )
        else:
            own = replace(data.problem(), findings=findings)
        self._null_deviances[first : first + count] = null_deviances(own)
        return own

    def _is_unseen(self, response: int) -> bool:
        masks = self._run.data.masks
        return masks is not None and not masks[:, response].any()

    def _unseen(self, response: int) -> Solved:
        """With no sample the loss is 0 whatever is fitted, so zero is optimal and no atom correlates."""
        solver, part = self._run.solver, self._part(response, response + 1)
        design = self.problem.design
        kind = figure_type(bool(solver.lambda_units), solver.is_pursuit, design.intercept_shape)
        figures = np.zeros(1, kind)
        if solver.lambda_units:
            figures["lambda"], figures["dual_scale"] = part.data.options.lam or 0.0, 1.0
        if solver.is_pursuit:
            figures["_spent"] = True
        figures["status"] = solver.judge(figures, part.stopping)
        self._null_deviances[response] = 0.0
        rows = SparseRows(np.zeros(2, np.int64), np.empty(0, np.int64), np.empty(0), design.shape[1])
        return Solutions(rows, figures), 0.0

    def _alone(self, response: int) -> Solved:
        if self._is_unseen(response):
            return self._unseen(response)
        run = self._part(response, response + 1)
        if self._starts is not None:
            run = run.started_from(self._starts.point(response))
        if self._earlier is not None:
            run = self._earlier.started_at(run, response)
        own = self._posed(run)
        null, tops = run.begin(own)
        task = Task(own, run.data.options, run.stopping, run.start(own, null), run.lambdas(own, tops))
        outcome = drive(run.solver, task)
        if outcome.interrupted:
            raise Interrupted
        run.confirm(outcome.solutions)
        return outcome.solutions, float(tops[0])

    def _at_once(self, batch: Batch, run: Run) -> Solved:
        chunk = self._posed(run)
        start, tops = run.begin(chunk)
        if self._starts is not None:
            first, penalty = run.data.first_response, chunk.penalty
            table = self._starts.table(first, first + len(tops))
            values = np.array(list(map(chunk.design.from_input_units, table)))
            values = np.maximum(values, 0.0) if penalty.positive else values
            # Beside a start that is worse than zero by this much, the response itself would be rounded away.
            values[~(np.abs(values) @ chunk.design.norms <= 1e4 * np.sqrt(start.energies))] = 0.0
            start = observe(chunk, penalty.everything, values)
        task = Task(chunk, run.data.options, run.stopping, start, run.lambdas(chunk, tops))
        return _judge(run, batch(task)), float(tops.max())

    def _masked(self, batch: MaskedBatch, run: Run, stopping: Stopping) -> tuple[Solved, Mask]:
        attempt = batch(run.data, stopping)
        first = run.data.first_response
        self._null_deviances[first : first + len(attempt.null_energies)] = attempt.null_energies
        return (_judge(run, attempt.solutions), attempt.top), attempt.is_unsound

    def _overruled(self, solutions: Solutions, first: int) -> Mask:
        """Of the responses that met their target near their rounding, those that the checker corrected."""
        figures = solutions.figures
        is_overruled = np.zeros(len(figures), bool)
        if self._run.solver.is_pursuit:
            return is_overruled
        for row in np.flatnonzero(figures["_is_delicate"] & (figures["status"] < FIRST_MISS)).tolist():
            is_overruled[row] = not self._part(first + row, first + row + 1).confirm(solutions.take([row]))
        return is_overruled

    def solve(self, first: int, end: int) -> Solved:
        if not self.has_batch:
            return _joined([self._alone(response) for response in range(first, end)])
        run = self._part(first, end)
        if self._masked_batch is not None:
            (solutions, top), is_redone = self._masked(self._masked_batch, run, run.stopping)
        else:
            assert self._batch is not None
            solutions, top = self._at_once(self._batch, run)
            is_redone = self._overruled(solutions, first)
        if not run.stopping.is_over():
            is_redone |= run.solver.needs_care(solutions.figures, run.stopping)
        rows = np.flatnonzero(is_redone)
        return solutions.replaced(rows, [self._alone(own)[0] for own in (first + rows).tolist()]), top

    def _at_zero(self, first: int, end: int) -> Solved:
        if self._is_unseen(first):
            return self._unseen(first)
        run = self._part(first, end)
        chunk = self._posed(run)
        zero = observe_zero(chunk)
        tops = run.tops(chunk, zero)
        solutions = run.solver.unstarted(chunk, zero, run.lambdas(chunk, tops))
        return _judge(run, solutions), float(tops.max())

    def unstarted(self, first: int, end: int) -> Solved:
        """The responses that time did not reach, at zero and with their true figures."""
        if self._run.data.masks is None:
            return self._at_zero(first, end)
        if self._masked_batch is None:
            return _joined([self._at_zero(response, response + 1) for response in range(first, end)])
        run = self._part(first, end)
        no_time = replace(run.stopping, iterations=0)
        (solutions, top), is_unsound = self._masked(self._masked_batch, run, no_time)
        rows = np.flatnonzero(is_unsound)
        others = [self._at_zero(own, own + 1)[0] for own in (first + rows).tolist()]
        return solutions.replaced(rows, others), top

    def top(self, response: int) -> float:
        """Its lambda_max, however long that takes."""
        if self._is_unseen(response):
            return 0.0
        run = self._part(response, response + 1)
        run = replace(run, stopping=replace(run.stopping, seconds=None, cancelled=False, whole=None))
        return float(run.begin(self._posed(run))[1][0])
