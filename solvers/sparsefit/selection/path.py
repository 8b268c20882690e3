"""A path: over lambda for the convex solvers, over steps for the pursuits."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.in_memory import real_array
from sparsefit.driver import Task, drive
from sparsefit.errors import InputError
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import MANY, Problem
from sparsefit.options import LEVELS, check_count, check_number, flag
from sparsefit.records import record
from sparsefit.selection.earlier import Earlier
from sparsefit.selection.run import Result, Run
from sparsefit.solutions import Solutions, Status

MOST_POINTS = 100_000
_DEFAULT_POINTS = 100
# Adaptive weights spread out the lambdas at which features enter, so a default grid goes this much further.
_ADAPTIVE_DEPTH = 100


def default_ratio(shape: tuple[int, int]) -> float:
    """Of a default grid's last lambda to its first."""
    return 1e-2 if shape[0] < shape[1] else 1e-4


def _last_for_ridge(problem: Problem, ratio: float) -> float:
    """The lambda at which the mix's ridge is 100*`ratio` of a typical column's squared length.

    lambda_max grows with the response's units, and a ridge's effect does not. So for a response in large
    units, the usual grid would end while the ridge still swamps the fit.
    """
    share = 1 - problem.penalty.l1_ratio
    if not share:
        return np.inf
    norms = problem.design.norms
    return 100 * ratio * float(np.median(norms[norms > 0])) ** 2 / share if norms.any() else np.inf


def listed_lambdas(given: Any) -> Floats:
    lambdas: Floats = np.array(real_array(given, "--lambdas"), dtype=np.float64, ndmin=1)
    is_list = lambdas.ndim == 1 and 0 < len(lambdas) <= MOST_POINTS
    if not (is_list and 0 <= lambdas.min() <= lambdas.max() < np.inf):
        raise InputError(f"--lambdas must be a list of 1 to {MOST_POINTS} finite numbers, none negative.")
    return lambdas


@record
class Grid:
    """Given lambdas, or `count` of them falling geometrically from lambda_max to `min_ratio` times it."""

    given: Any = None
    count: int | None = None
    min_ratio: float | None = None
    is_adaptive: bool = False

    def check(self, run: Run, over_lambda: bool) -> None:
        is_default = self.given is None and self.count is None and self.min_ratio is None
        if run.data.has_several_responses:
            raise InputError(
                "a path or a cross-validation takes one response. Give one, or add --joint.",
                about_data=True,
            )
        if not over_lambda and not is_default:
            raise InputError(
                f"{run.solver.name} runs over steps here, not over lambdas. Set their number with --steps."
            )
        levels = LEVELS if run.solver.is_pursuit else (*LEVELS, "energy")
        for name in levels if over_lambda else ():
            if getattr(run.data.options, name) is not None:
                raise InputError(
                    f"{flag(name)} fixes one point, and this tries many. List them with --lambdas."
                )
        if self.given is not None and (self.count is not None or self.min_ratio is not None):
            raise InputError(
                "--lambdas lists the grid, so it cannot be combined with --n-lambdas or --min-ratio."
            )
        if self.count is not None and check_count("n_lambdas", self.count, 1) > MOST_POINTS:
            raise InputError(f"--n-lambdas may be at most {MOST_POINTS}.")
        if self.min_ratio is not None and check_number("min_ratio", self.min_ratio, positive=True) >= 1:
            raise InputError(f"--min-ratio must be below 1, not {self.min_ratio}.")

    def lambdas(self, top: float, problem: Problem) -> Floats:
        """`top` is the problem's lambda_max."""
        if self.given is not None:
            return listed_lambdas(self.given)
        ratio = self.min_ratio
        if ratio is None:
            usual = default_ratio(problem.design.shape)
            ratio = usual / _ADAPTIVE_DEPTH if self.is_adaptive else usual
            if top:
                ratio = min(ratio, _last_for_ridge(problem, usual) / top or ratio)
        return (top or 1.0) * np.geomspace(1.0, ratio, self.count or _DEFAULT_POINTS)


def solve_path(
    run: Run, problem: Problem, start: Iterates, lambdas: Floats, trusts_summary: bool
) -> Solutions:
    """`lambdas` must not rise."""
    task = Task(problem, run.data.options, run.stopping, start, lambdas, True, trusts_summary)
    solutions = drive(run.solver, task, run.monitor).solutions
    if run.solver.is_pursuit:
        solutions.figures["status"][:-1] = Status.STEPS_REACHED
    return solutions


def _solve_rest(
    run: Run, problem: Problem, null: Iterates, lambdas: Floats, earlier: Earlier | None
) -> tuple[Solutions, Indices]:
    """Return the points, with those that `earlier` had finished, and the place of each in `lambdas`."""
    parts, kept, rest = [], np.arange(0), np.arange(len(lambdas))
    if earlier is not None:
        points = earlier.points_at(lambdas)
        is_kept = (points >= 0) & earlier.is_finished[points]
        kept, rest = rest[is_kept], rest[~is_kept]
        parts.append(earlier.solutions.take(points[kept]))
        if not len(rest):
            return parts[0], kept
        above = points[: rest[0] + 1]
        run = earlier.started_at(run, above[above >= 0][-1]) if above.max() >= 0 else run
    # On disk one more pass is little beside the reading, and it certifies from real residuals.
    solved = solve_path(run, problem, run.start(problem, null), lambdas[rest], not problem.plan.streams)
    run.confirm(solved)
    return Solutions.join([*parts, solved]), np.concatenate([kept, rest[: len(solved.figures)]])


def fit_path(run: Run, grid: Grid, earlier: Earlier | None = None) -> Result:
    """The points come in the order of the grid, though they are solved from the largest lambda down."""
    if run.solver.is_pursuit:
        run.require_level()
    problem = run.data.problem(MANY)
    null, tops = run.begin(problem)
    lambdas = run.lambdas(problem, tops) if run.solver.is_pursuit else grid.lambdas(tops[0], problem)
    order = (-lambdas).argsort(kind="stable")
    solutions, places = _solve_rest(run, problem, null, lambdas[order], earlier)
    order = order[places]
    if np.count_nonzero(order[1:] < order[:-1]):
        solutions = solutions.take(np.argsort(order))
    return Result("path", run, problem, solutions, float(tops[0]))
