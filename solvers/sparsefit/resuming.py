"""From an unfinished result's folder to the points that a run can go on from."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from sparsefit.certificate import describe_problem
from sparsefit.design.memory import budget
from sparsefit.model.data import form_of
from sparsefit.monitor import Monitor
from sparsefit.paths import path_text
from sparsefit.results.damage import expecting_damage
from sparsefit.results.footprint import predicting_budget
from sparsefit.results.loading import SavedResult, read_result
from sparsefit.results.saving import TABLES
from sparsefit.selection.earlier import Earlier
from sparsefit.selection.run import Run
from sparsefit.solutions import FIRST_MISS, STATUS_WORDS, Solutions, Status, figure_type

_BUDGETS = ("max_iter", "time_limit")


def _is_same_problem(certificate: dict[str, Any], run: Run, kind: str) -> bool:
    if (certificate["kind"], certificate["solver"]) != (kind, run.solver.name):
        return False
    posed, recorded = describe_problem(run), certificate["problem"]
    posed["options"] |= {name: recorded["options"][name] for name in _BUDGETS}
    return all(recorded[name] == value for name, value in posed.items())


def _points_of(saved: SavedResult, run: Run) -> Earlier:
    """The penalized points, if the result reports their refits."""
    linear, solver = saved.model.kept.get("penalized", saved.model).linear, run.solver
    kind = figure_type(bool(solver.lambda_units), solver.is_pursuit, linear.intercepts.shape[1:])
    figures = np.zeros(len(linear.intercepts), kind)
    figures["intercept"] = linear.intercepts
    if saved.model.is_single:
        return Earlier(Solutions(linear.rows, figures), np.zeros(1, bool), None)
    table = saved.table(
        TABLES[saved.model.kind][0], ("status", "penalized_status", "refit_status", "response")
    )
    codes = {word: code for code, word in enumerate(STATUS_WORDS)}
    table["status"] = np.array(
        [codes[word] for word in table["penalized_status" if "refit" in saved.certificate else "status"]]
    )
    for name in table.keys() & set(kind.names or ()):
        figures[name] = table[name]
    # `no-optimum` is not kept, since its proof must be found again.
    is_finished = (figures["status"] < FIRST_MISS) | (figures["status"] == Status.PRECISION_LIMIT)
    if solver.is_pursuit:
        is_finished &= figures["iterations"] <= run.stopping.iterations
    return Earlier(
        Solutions(linear.rows, figures, saved.model.dual_vectors),
        is_finished,
        saved.certificate["lambda_max"],
    )


def earlier_points(folder: str | os.PathLike[str], run: Run, kind: str) -> Earlier | None:
    """None if there is nothing to use. The monitor is told which."""
    place, monitor = Path(path_text("resume", folder)), run.monitor or Monitor()
    if kind != "responses" and (run.solver.is_pursuit or not form_of(run.data.options).has_given_lambda):
        what = run.solver.name if run.solver.is_pursuit else "the search for a bound"
        monitor.note(f"{what} cannot go on from the coefficients in {place}, so it begins again.")
        return None
    if budget().is_limited:
        predicting_budget(place, int(budget().limit), 1)
    saved = read_result(place, keeps_tables=TABLES[kind][:1])
    with expecting_damage(place):
        if not _is_same_problem(saved.certificate, run, kind):
            monitor.note(f"{place} is the result of another problem, so this run begins again.")
            return None
        earlier = _points_of(saved, run)
    count, things = np.count_nonzero(earlier.is_finished), "points" if kind == "path" else kind
    monitor.note(
        f"going on from {place}" + ("." if kind == "fit" else f", with {count:,} {things} finished.")
    )
    return earlier
