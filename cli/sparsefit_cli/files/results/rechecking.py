"""Gathering a result folder's claims for `sparsefit.verify`, and checking that its files agree."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.design.base import Design
from sparsefit.design.digest import data_digest
from sparsefit.monitor import Monitor
from sparsefit.solutions import STATUS_WORDS, SparseRows
from sparsefit.verify.check import check_claims
from sparsefit.verify.claims import Claimed, Figures
from sparsefit.verify.statement import Statement
from sparsefit_cli.files.dataset import Dataset
from sparsefit_cli.files.results.coefficients import parse_coefficients
from sparsefit_cli.files.results.csv_text import CsvText
from sparsefit_cli.files.results.loading import SavedResult
from sparsefit_cli.files.results.saving import TABLES
from sparsefit_cli.files.results.tables import read_table

_NUMBERS = (
    *("lambda", "primal", "dual", "gap", "dual_scale", "kkt_violation", "rounding_floor", "residual_energy"),
    *("nonzeros", "iterations", "largest_correlation", "orthogonality", "last_atom"),
)


@dataclass
class Verdict:
    failures: list[str] = field(default_factory=list)
    exact_gap: float | None = None


def statement_of(problem: dict[str, Any], dataset: Dataset, design: Design) -> Statement:
    weights = np.ones(design.shape[0]) if dataset.row_weights is None else dataset.row_weights
    return Statement(design, dataset.response.reshape(design.shape[0], -1), weights, problem["options"])


def _read_coefficients(saved: SavedResult) -> tuple[SparseRows, Floats]:
    model = saved.model
    name = next(name for name in saved.certificate["files"] if name.startswith("coefficients."))
    texts = {"feature"} | ({"response"} if model.responses else set())
    guard = CsvText(saved.certificate["verbatim"] or not name.endswith(".csv")).guard
    return parse_coefficients(read_table(saved.folder / name, texts), model, guard)


def _read_figures(saved: SavedResult) -> Figures:
    certificate = saved.certificate
    if not saved.model.is_single:
        return read_table(saved.folder / TABLES[saved.model.kind][0], ("status", "response"))
    figures = {
        name: np.array([certificate[name]], np.float64)
        for name in _NUMBERS
        if certificate.get(name) is not None
    }
    return (
        {"dual_scale": np.array([np.inf])} | figures | {"status": np.array([certificate["status"]], object)}
    )


def _inconsistencies(saved: SavedResult, figures: Figures) -> Iterator[str]:
    """The certificate's headline must follow from the rest of the result."""
    certificate, model = saved.certificate, saved.model
    for name in ("solver", "kind", "status"):
        if certificate[name] != getattr(model, name):
            yield f"{name}: certificate.json says {certificate[name]}, and model.json {getattr(model, name)}"
    gap, primal = certificate["gap"], certificate["primal"]
    if (
        gap is not None
        and primal
        and not math.isclose(certificate["relative_gap"], gap / primal, rel_tol=1e-12)
    ):
        yield f"relative_gap: recorded {certificate['relative_gap']}, and gap / primal is {gap / primal}"
    if "counts" in certificate or not model.is_single:
        counts = {word: count for word in STATUS_WORDS if (count := int(np.sum(figures["status"] == word)))}
        if counts != certificate["counts"] or certificate["points"] != len(figures["status"]):
            yield f"counts: recorded {certificate['counts']}, and the points have {counts}"
        for name in figures.keys() & {*_NUMBERS, "status"}:
            value = figures[name][certificate["point"] - 1]
            if certificate[name] != value and not (certificate[name] is None and value == math.inf):
                yield f"{name}: recorded {certificate[name]}, and point {certificate['point']} has {value}"
    if model.kind == "cv":
        yield from _unfounded_choices(saved)


def _unfounded_choices(saved: SavedResult) -> Iterator[str]:
    cv, curve = saved.certificate["cv"], read_table(saved.folder / "cv.csv", ())
    errors, levels = curve["mean_error"], curve[cv["over"]]
    least = int(errors.argmin())
    simplest = int(np.argmax(errors <= errors[least] + curve["standard_error"][least]))
    chosen = least if cv["select"] == "min" else simplest
    found = {"minimum": levels[least], "one_standard_error": levels[simplest], "refitted": levels[chosen]}
    found |= {name: curve[name][chosen] for name in ("mean_error", "standard_error")}
    found |= {
        "at_edge": least in (0, len(levels) - 1),
        "folds": read_table(saved.folder / "folds.csv", ())["fold"].max(),
    }
    recorded = cv | {"refitted": saved.certificate["problem"]["options"][cv["over"]]}
    for name, value in found.items():
        if recorded[name] != value:
            yield f"cv {name}: recorded {recorded[name]}, and the tables give {value}"


def _exact_gap(statement: Statement, claimed: Claimed, verdict: Verdict, monitor: Monitor) -> None:
    from sparsefit.verify.exact import exact_gaps

    worst = 0.0
    for point, (gap, proved) in enumerate(exact_gaps(statement, claimed)):
        monitor.progress("exact", point + 1, len(claimed.intercepts))
        worst = max(worst, gap)
        if claimed.figures["status"][point] == "optimal" and not proved and not verdict.failures:
            verdict.failures.append(
                f"exact: at point {point + 1} the gap is only bounded by {gap!r}, above the tolerance"
            )
    verdict.exact_gap = worst


def recheck(saved: SavedResult, dataset: Dataset, design: Design, exact: bool, monitor: Monitor) -> Verdict:
    certificate, model = saved.certificate, saved.model
    statement = statement_of(certificate["problem"], dataset, design)
    verdict = Verdict(
        [f"{name}: is missing, edited, or from another run than the rest" for name in saved.altered]
    )
    shape = [*design.shape, statement.response.shape[1]]
    recorded = [*certificate["problem"]["shape"], certificate["problem"]["responses"]]
    if shape != recorded or design.shape[1] != model.linear.rows.width:
        verdict.failures.append(
            f"data: has rows, columns and responses {shape}, and the result is for {recorded}"
        )
        return verdict
    if None not in (dataset.names, model.features) and dataset.names != model.features:
        verdict.failures.append("data: its features are named or ordered differently from the result's")
    if dataset.dropped != certificate["problem"]["dropped"]:
        verdict.failures.append(
            f"dropped: recorded {certificate['problem']['dropped']}, recomputed {dataset.dropped}"
        )
    try:
        (rows, intercepts), figures = _read_coefficients(saved), _read_figures(saved)
        verdict.failures += _inconsistencies(saved, figures)
    except Exception as error:
        if not saved.altered:
            raise
        verdict.failures.append(f"the result cannot be read back: {error}")
        return verdict
    parts = [
        (getattr(rows, name), getattr(model.linear.rows, name)) for name in ("starts", "columns", "values")
    ]
    if not all(np.array_equal(*pair) for pair in [*parts, (intercepts, model.linear.intercepts)]):
        verdict.failures.append("coefficients: differ from those in model.json")

    def dense(first: int, end: int) -> Floats:
        part, table = rows.take(np.arange(first, end)), np.zeros((end - first, rows.width))
        table[part.owners(), part.columns] = part.values
        return table

    claimed = Claimed(certificate, figures, intercepts, dense, model.undecided)
    if exact and np.isfinite(rows.values).all() and np.isfinite(intercepts).all():
        _exact_gap(statement, claimed, verdict, monitor)
    verdict.failures += check_claims(
        statement, claimed, lambda done, total: monitor.progress("points", done, total)
    ).failures
    if data_digest(design, statement.response, dataset.row_weights) != certificate["problem"]["digest"]:
        verdict.failures.insert(0, "data: its digest is not the recorded one, so some number in it differs")
    return verdict
