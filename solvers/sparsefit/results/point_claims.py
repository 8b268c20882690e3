"""Checking that a result's tables, its model's coefficients and its headline all describe the same points."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from sparsefit.certificate import worst_point
from sparsefit.checker.claims import Figures
from sparsefit.registry import SOLVERS
from sparsefit.results.coefficients import coefficient_table
from sparsefit.results.comparing import differences, table_differences, text_in
from sparsefit.results.form_claims import DUALITY_FIGURES, coefficient_file, figure_names
from sparsefit.results.loading import SavedResult
from sparsefit.results.saving import TABLES, event_table
from sparsefit.results.tables import Columns
from sparsefit.solutions import STATUS_WORDS

_STATUS_CODES = {word: code for code, word in enumerate(STATUS_WORDS)}


class Misshapen(Exception):
    """A table is so far from its form that its claims cannot be tested."""


def read_columns(saved: SavedResult, file: str, names: Collection[str]) -> Columns:
    texts = {"feature", "status", "event"} | ({"response"} if saved.model.responses else set())
    try:
        table = saved.table(file, texts)
    except ValueError as error:
        raise Misshapen(f"{file}: {error}") from None
    if set(table) != set(names):
        raise Misshapen(f"{file}: has the columns {', '.join(table)}, and should have {', '.join(names)}")
    return table


def read_coefficients(saved: SavedResult) -> Columns:
    keys = [] if saved.model.is_single else [saved.model.keys[0]]
    return read_columns(saved, coefficient_file(saved.certificate), [*keys, "feature", "coefficient"])


def read_figures(saved: SavedResult) -> Figures:
    certificate, model = saved.certificate, saved.model
    names = figure_names(certificate["solver"])
    if model.is_single:
        file = "certificate.json"
        # A figure that is not finite is written as null.
        values = {name: math.inf if certificate[name] is None else certificate[name] for name in names}
        figures = {
            name: np.array([value], object if name == "status" else np.float64)
            for name, value in values.items()
        }
    else:
        file = TABLES[model.kind][0]
        figures = read_columns(saved, file, dict.fromkeys([model.keys[0], *names]))
    if len(figures["status"]) != len(model.linear.intercepts):
        raise Misshapen(
            f"{file}: has {len(figures['status'])} points, and model.json {len(model.linear.intercepts)}"
        )
    if not _STATUS_CODES.keys() >= set(figures["status"]):
        raise Misshapen(f"{file}: has a status that no run ends with")
    return figures


def _headline(certificate: dict[str, Any], figures: Figures) -> dict[str, Any]:
    """What the top level of the certificate should say of several points."""
    codes = np.array([_STATUS_CODES[word] for word in figures["status"]])
    ranked = {name: figures[name] for name in ("residual_energy", "primal", "gap") if name in figures}
    if SOLVERS[certificate["solver"]].is_pursuit and certificate["kind"] == "path":
        point = len(codes) - 1
    else:
        fields = [(name, np.float64) for name in ("status", *ranked)]
        point = worst_point(np.rec.fromarrays([codes, *ranked.values()], fields))
    headline: dict[str, Any] = {"points": len(codes), "point": point + 1}
    counts = np.bincount(codes).tolist()
    headline["counts"] = {STATUS_WORDS[code]: count for code, count in enumerate(counts) if count}
    for name in figure_names(certificate["solver"]):
        value = figures[name].item(point)
        headline[name] = value if name == "status" or math.isfinite(value) else None
    return headline


def headline_failures(saved: SavedResult, figures: Figures) -> Iterator[str]:
    certificate = saved.certificate
    expected = {} if saved.model.is_single else _headline(certificate, figures)
    if not SOLVERS[certificate["solver"]].lambda_units:
        expected |= dict.fromkeys([*DUALITY_FIGURES, "lambda_max"])
    gap, primal = certificate["gap"], certificate["primal"]
    if gap is None or primal is None:
        expected["relative_gap"] = None
    else:
        expected["relative_gap"] = gap / primal if primal else 0.0
    if "bound_active" in certificate:
        expected["bound_active"] = certificate["lambda"] > 0 and certificate["lambda_max"] > 0
    for name, value in expected.items():
        yield from differences(name, certificate[name], value)
    responses, points = certificate["problem"]["responses"], len(figures["status"])
    if certificate["kind"] != "responses":
        yield from differences("problem.responses", responses, 1)
    elif certificate["status"] != "interrupted" or points > responses:
        yield from differences("points", points, responses)


def table_failures(saved: SavedResult, coefficients: Columns, figures: Figures) -> Iterator[str]:
    """Each table must be the one that model.json gives."""
    model = saved.model
    file = coefficient_file(saved.certificate)
    yield from table_differences(file, coefficients, coefficient_table(model), text_in(saved, file))
    rows = model.linear.rows
    if model.linear.intercepts.any() and not model.has_intercept:
        yield "model.json:intercepts: must be 0, since the problem has none"
    # The table would hide a repeated column, which a prediction counts twice.
    if (np.diff(rows.owners() * rows.width + rows.columns) <= 0).any():
        yield "model.json:columns: must rise within each point"
    if model.is_single:
        return
    file, (name, keys) = TABLES[model.kind][0], model.keys
    expected = {name: keys} | ({"iterations": np.arange(len(keys))} if name == "step" else {})
    yield from table_differences(file, figures, expected, text_in(saved, file))
    if model.kind == "path":
        events = event_table(model)
        recorded = read_columns(saved, "events.csv", events)
        yield from table_differences("events.csv", recorded, events, text_in(saved, "events.csv"))
