"""The unpenalized fit on each support of a penalized one.

A support is the features that any output uses, and those that nothing penalizes. Its refit is a lasso at the
largest lambda there is, in which the support has weight 0. So one matrix serves every support, and each
refit has a gap like any fit. Of several optima, the one that is shortest on unit columns is taken.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.convex.solver import LASSO
from sparsefit.design.narrow import with_only
from sparsefit.design.span import Span
from sparsefit.driver import Task, drive
from sparsefit.model.data import Data
from sparsefit.model.findings import Findings, Separation
from sparsefit.model.groups import Partition
from sparsefit.model.iterates import Iterates
from sparsefit.model.newton_steps import near_minimum
from sparsefit.model.observation import observe, observe_coefficients, observe_zero
from sparsefit.model.problem import MANY, Problem
from sparsefit.model.separation import find_separation
from sparsefit.monitor import Monitor
from sparsefit.options import Options
from sparsefit.prediction import LinearModel
from sparsefit.records import record
from sparsefit.selection.least_squares import Proved, least_squares_along
from sparsefit.selection.moving_factor import suits_moving_factor
from sparsefit.selection.run import Run
from sparsefit.solutions import Solutions, SparseRows, Status
from sparsefit.threads.deadline import OutOfTime

# More columns than this share of the rows often separate, so that searching them together would be wasted.
_MOST_SHARE_SEARCHED = 0.1
_LARGEST = np.array([np.finfo(np.float64).max])


@record
class Refits:
    """One for each point. A point whose refit has no optimum keeps its coefficients, and has a `separation`.

    `dependent` counts the support's columns that are combinations of the others, where that was found.
    """

    solutions: Solutions
    separations: list[Separation | None]
    dependent: list[int | None]


def _unpenalized(data: Data, problem: Problem, features: Indices) -> tuple[Problem, Indices]:
    """A problem on at least these features, each a group, and the features that it has."""
    given, summary = data.options, problem.design.summary
    raw, features = with_only(data.raw, features if summary is None else np.arange(data.raw.shape[1]))
    options = Options(
        intercept=given.fits_intercept,
        joint=given.has_outputs,
        **{
            name: getattr(given, name) for name in ("standardize", "positive", "loss", "power", "huber_delta")
        },
        ties=given.ties,
    )
    groups = Partition(np.arange(len(features) + 1), np.ones(len(features)))
    return replace(data, raw=raw, options=options, groups=groups).problem(MANY, summary), features


def _freed(problem: Problem, support: Indices) -> Problem:
    weights = np.ones(len(problem.penalty.weights))
    weights[support] = 0.0
    single = problem.single and _freed(problem.single, support)
    penalty = replace(problem.penalty, weights=weights)
    return replace(problem, penalty=penalty, single=single, findings=Findings(), cache={})


@record
class _Refit:
    solutions: Solutions
    separation: Separation | None = None
    dependent: int | None = None


class _Refitter:
    """Refits the supports of one path, in the columns of a narrow `problem`."""

    def __init__(self, run: Run, problem: Problem, used: Indices, trusts_summary: bool) -> None:
        """`used` are the columns of all the supports."""
        self._stopping, self._problem, self._used = run.stopping, problem, used
        self._is_softmax = run.data.loss_kind.has_output_for_each_label
        self._trusts_summary = trusts_summary and problem.design.summary is not None
        self._zero = observe_zero(problem, self._trusts_summary) if problem.loss.is_quadratic else None
        self._separated: list[tuple[Solutions, Separation]] = []
        # If they do not separate together, no fewer do, and one search stands for all.
        is_few = len(used) <= _MOST_SHARE_SEARCHED * run.data.raw.shape[0]
        self._may_separate = not is_few or find_separation(_freed(problem, used), 1.0) is not None
        self._latest: tuple[Indices, LinearModel] | None = None

    def together(self, supports: list[Indices]) -> list[Proved]:
        """The refits that can share one factor."""
        problem, used = self._problem, self._used
        if self._zero is None or problem.penalty.positive or not suits_moving_factor(problem, len(used)):
            return []
        return least_squares_along(problem, self._stopping, self._zero, used, supports) if len(used) else []

    def _solve(self, problem: Problem, start: Iterates) -> tuple[Solutions, Floats]:
        """With the intercept of the centred columns."""
        task = Task(problem, Options(), self._stopping, start, _LARGEST, False, self._trusts_summary)
        outcome = drive(LASSO, task)
        evaluation = outcome.last.evaluation()
        assert evaluation is not None
        return outcome.solutions.uninterrupted(), evaluation.iterates.intercepts[0]

    def _shortest(self, problem: Problem, support: Indices, span: Span, solutions: Solutions) -> Floats:
        """The coefficients with the same fit that are shortest. A softmax's then sum to 0 over the labels."""
        values = problem.design.from_input_units(solutions.rows.dense(0))
        table = values[problem.penalty.columns(support)].reshape(len(support), -1)
        if self._is_softmax:
            table = table - table.mean(axis=1, keepdims=True)
        if span.rank < len(support):
            table = span.basis @ ((span.factor @ span.basis).T @ (span.factor @ table))
        return table.reshape(1, -1)

    def alone(self, support: Indices, start: LinearModel) -> _Refit:
        for solutions, earlier in self._separated:
            if np.isin(earlier.columns[earlier.direction.any(axis=0)], support).all():
                return _Refit(solutions, earlier)
        problem = _freed(self._problem, support)
        if self._latest is not None and np.isin(self._latest[0], support).all():
            start = self._latest[1]
        single = problem.one_output
        index = single.penalty.columns(support)  # two for each complex column
        try:
            span = single.design.span(index) if len(support) else None
        except OutOfTime:
            span = None
        is_linear = span is not None and not problem.penalty.positive
        if self._zero is not None and span is not None and is_linear:
            correlations = self._zero.gradients[0, problem.penalty.columns(support)]
            values = span.solve(correlations.reshape(len(index), -1).T).T.reshape(1, -1)
            iterates = observe(problem, support, values, from_summary=self._trusts_summary)
        else:
            iterates = observe_coefficients(problem, start.rows.dense(0), start.intercepts[0])
        if not self._may_separate:
            problem.findings.separations[True] = None
        separation = find_separation(problem, 1.0, iterates)
        if separation is None and is_linear and self._zero is None and problem.loss.is_strictly_convex:
            iterates = near_minimum(problem, iterates, support)
        solutions, intercept = self._solve(problem, iterates)
        if separation is not None:
            self._separated.append((solutions, separation))
            return _Refit(solutions, separation)
        if span is None:
            return _Refit(solutions, dependent=None if len(support) else 0)
        if is_linear and self._zero is None and (span.rank < len(support) or self._is_softmax):
            values = self._shortest(problem, support, span, solutions)
            solutions = self._solve(problem, observe(problem, support, values, intercept=intercept))[0]
        self._latest = support, LinearModel(solutions.rows, solutions.figures["intercept"])
        return _Refit(solutions, dependent=(len(index) - span.rank) // single.design.raw.parts_per_entry)


def _widened(solutions: Solutions, features: Indices, width: int, outputs: int) -> Solutions:
    rows = solutions.rows
    output, places = np.divmod(rows.columns, len(features))
    return replace(
        solutions, rows=replace(rows, columns=output * width + features[places], width=outputs * width)
    )


def _distinct_supports(used: SparseRows, free: Indices) -> tuple[list[Indices], Indices]:
    """In the order of the points, and each point's place among them."""
    places: dict[bytes, int] = {}
    supports = np.split(used.columns, used.starts[1:-1])
    if len(free):
        supports = [np.union1d(own, free) for own in supports]
    numbers = np.array([places.setdefault(own.tobytes(), len(places)) for own in supports])
    return [np.frombuffer(key, np.int64) for key in places], numbers


def refit_points(run: Run, problem: Problem, penalized: Solutions, trusts_summary: bool) -> Refits:
    """`penalized` are solutions of `problem`. Points with one support share one refit."""
    single, data = problem.one_output, run.data
    free = single.design.source(single.penalty.columns(single.penalty.free(1.0)))
    free = free // single.design.raw.parts_per_entry
    model = LinearModel(penalized.rows, penalized.figures["intercept"])
    used = model.by_feature()
    wanted = np.union1d(used.used_columns(), free)
    narrow, features = _unpenalized(data, problem, wanted)
    supports, numbers = _distinct_supports(used, free)
    supports = [np.searchsorted(features, support) for support in supports]
    refitter = _Refitter(run, narrow, np.searchsorted(features, wanted), trusts_summary)

    batches = refitter.together(supports)
    parts = [batch.solutions for batch in batches]
    # By the place of its support, for each row of the parts in turn.
    dependent: dict[int, int | None] = {
        number: len(supports[number]) - rank for batch in batches for number, rank in batch.ranks.items()
    }
    separations: dict[int, Separation] = {}
    starts = model.on(features)
    monitor = run.monitor if run.monitor is not None and len(supports) > 1 else Monitor()
    monitor.progress("refits", len(dependent), len(supports))
    for number in sorted(set(range(len(supports))).difference(dependent)):
        refit = refitter.alone(supports[number], starts.take(int(np.argmax(numbers == number))))
        parts.append(refit.solutions)
        dependent[number] = refit.dependent
        if refit.separation is not None:
            separations[number] = replace(refit.separation, columns=features[refit.separation.columns])
        monitor.progress("refits", len(dependent), len(supports))

    solutions = Solutions.join(parts).take(np.argsort(list(dependent))[numbers])
    solutions = _widened(solutions, features, model.width, data.outputs or 1)
    unsolved = np.flatnonzero([number in separations for number in numbers])
    kept = penalized.take(unsolved)
    kept.figures["status"] = Status.NO_OPTIMUM
    kept.figures["primal"] = kept.figures["gap"] = np.inf
    return Refits(
        solutions.replaced(unsolved, [kept]),
        [separations.get(number) for number in numbers],
        [dependent[number] for number in numbers],
    )
