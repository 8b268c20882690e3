"""A result in a few lines."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit import SavedFit
from sparsefit.frontend import SOLVERS
from sparsefit.results import SavedModel
from sparsefit_cli.display import effects, support
from sparsefit_cli.display.choice import choice_lines
from sparsefit_cli.display.look import Line, Part, counted, field, listed
from sparsefit_cli.display.problem import problem_lines
from sparsefit_cli.display.status import status_lines


def _percent(share: float) -> str:
    """Only a fit that leaves nothing is said to explain all."""
    return f"{0.999 if 0.999 < share < 1 - 1e-12 else round(share, 3) + 0.0:.1%}"


def _explained_lines(model: SavedModel) -> Iterator[Line]:
    shares = np.zeros(0) if model.profile is None else model.profile.explained
    shares = shares[np.isfinite(shares)]
    if not len(shares):
        return
    text = " to ".join(dict.fromkeys(map(_percent, (shares.min(), shares.max()))))
    about = " about zero" if model.loss.has_constant and not model.has_intercept else ""
    middle = ""
    if model.kind == "responses" and len(shares) > 2:
        middle = f"; the median is {_percent(np.median(shares))}"
    if model.profile is not None and model.default_point is not None:
        middle = f"; {_percent(model.profile.explained[model.default_point])} at the selected point"
    yield field("explained", f"{text} of the deviance{about}, on the fitted rows{middle}")


def _work_line(certificate: dict[str, Any], model: SavedModel) -> Line:
    """The iterations of a cv are only those of its last fit, which starts at its answer."""
    is_pursuit = SOLVERS[certificate["solver"]].is_pursuit
    facts = [f"{certificate['seconds']:.3f} s"]
    if model.kind == "fit" or (model.is_single and is_pursuit):
        facts.insert(0, counted(certificate["iterations"], "step" if is_pursuit else "iteration"))
    return field("work", ", ".join(facts))


def _fit_lines(certificate: dict[str, Any], model: SavedModel, most: int) -> Iterator[Part]:
    value = "" if certificate["primal"] is None else f"objective {certificate['primal']:.10g}, "
    yield field(
        "penalized" if "refit" in certificate else "fit",
        f"{value}residual energy {certificate['residual_energy']:.10g}",
    )
    yield from _explained_lines(model)
    yield _work_line(certificate, model)
    yield from support.support_lines(certificate, model, most)
    yield from support.constant_lines(model, most)
    if certificate["status"] != "no-optimum":
        yield from effects.fit_table(model, most, certificate["problem"]["options"]["row_weights"])


def _event_lines(model: SavedModel, most: int) -> Iterator[Line]:
    """A feature is counted once, however often it comes and goes."""
    events = model.events
    for name, enters in (("entering", True), ("leaving", False)):
        columns = list(dict.fromkeys(event.column for event in events if event.enters == enters))
        if columns or enters:
            yield field(name, listed([model.name_of(column) for column in columns[:most]], len(columns)))
    if model.level_name == "lambda" and len({event.point for event in events}) < len(events):
        yield field("", "(the order between two neighbouring lambdas is estimated)")


def _points_lines(certificate: dict[str, Any], model: SavedModel, most: int) -> Iterator[Part]:
    rows = model.linear.shown_rows
    counts = np.diff(rows.starts)
    yield from _explained_lines(model)
    yield _work_line(certificate, model)
    span = " to ".join(dict.fromkeys(f"{count:,}" for count in (counts.min(), counts.max())))
    text = f"{span} of {rows.width:,}{support.features_in_use(model)}"
    yield field("nonzeros", text if model.kind == "path" else f"{text} each; {counts.sum():,} in all")
    yield from support.constant_lines(model, most)
    is_weighted = certificate["problem"]["options"]["row_weights"]
    if model.kind == "path":
        yield from _event_lines(model, most)
        if model.default_point is None:
            yield from effects.path_table(model, most, is_weighted)
        else:
            yield from effects.fit_table(model.at(model.default_point), most, is_weighted)
    else:
        yield from effects.responses_table(model, most, is_weighted)


def summary_lines(certificate: dict[str, Any], saved: SavedFit, most: int = 10) -> Iterator[Part]:
    model = saved.model_file
    yield from status_lines(certificate, model)
    yield field("solver", certificate["solver"])
    yield from problem_lines(certificate, model)
    yield from choice_lines(certificate)
    yield from (_fit_lines if model.is_single else _points_lines)(certificate, model, most)
