"""A run's claims, in the form that is saved as certificate.json. docs/certificate.md defines each field."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Mask, Records
from sparsefit.design.digest import data_digest
from sparsefit.model.findings import Separation
from sparsefit.model.formula import objective_formula
from sparsefit.model.screening import Screening
from sparsefit.model.uniqueness import dependent_columns
from sparsefit.selection.recording import recorded_options
from sparsefit.selection.run import Result, Run
from sparsefit.solutions import STATUS_WORDS, Status, join_records

FORMAT_VERSION = 2
_FIGURES = (
    *("lambda", "primal", "dual", "gap", "dual_scale", "kkt_violation", "rounding_floor"),
    *("residual_energy", "nonzeros", "iterations"),
)
_PURSUIT_FIGURES = ("largest_correlation", "orthogonality", "rounding_level", "last_atom")


class Certificate:
    """Fields are attributes, with `lam` for `lambda`. `problem`, `unique` and `proved_zero` cost a pass over
    the data, so they are computed when first read: read them before changing the data."""

    def __init__(self, fields: dict[str, Any], deferred: dict[str, Callable[[], Any]] | None = None) -> None:
        self._fields, self._deferred = fields, deferred or {}

    def __getattr__(self, name: str) -> Any:
        name = "lambda" if name == "lam" else name
        if name.startswith("_") or not (name in self._fields or name in self._deferred):
            raise AttributeError(name)
        if name not in self._fields:
            self._fields[name] = self._deferred[name]()
        return self._fields[name]

    def __dir__(self) -> list[str]:
        return ["lam", "to_dict", *self._fields, *self._deferred]

    def to_dict(self, skipped: Collection[str] = ()) -> dict[str, Any]:
        """Every field, ready for strict JSON. Those `skipped` are None, and not computed."""
        return {
            name: None if name in skipped else getattr(self, name) for name in self._fields | self._deferred
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Certificate, (self.to_dict(),)

    def __repr__(self) -> str:
        shown = ("status", "primal", "gap") if self.gap is not None else ("status", "residual_energy")
        return f"Certificate({', '.join(f'{name}={self._fields[name]!r}' for name in (*shown, 'nonzeros'))})"


def _finite(value: Any) -> Any:
    return value if math.isfinite(value) else None


def describe_problem(run: Run) -> dict[str, Any]:
    """All that a checker needs, beside the data, to pose the same problem."""
    data = run.data
    operator = data.raw.record()
    marks = ({} if operator is None else {"operator": operator}) | (
        {"complex": True} if data.is_complex else {}
    )
    return marks | {
        "shape": list(data.raw.shape),
        "responses": data.response.shape[1],
        "outputs": data.shown_outputs,
        "options": recorded_options(run.solver, data, run.stopping),
        "digest": data_digest(
            data.raw, data.response, data.given_weights, data.offset, data.exposure, data.strata
        ),
    }


def worst_point(figures: Records) -> int:
    """The point with the worst status and, among those, the largest relative gap or else energy."""
    if len(figures) == 1:
        return 0
    badness = figures["residual_energy"]
    if "gap" in (figures.dtype.names or ()):
        badness = figures["gap"] / np.maximum(figures["primal"], np.finfo(np.float64).tiny)
    return int(np.argmax(np.where(figures["status"] == figures["status"].max(), badness, -1.0)))


def energy_claims(energies: Floats, is_out_of_reach: Mask, bound: Any) -> dict[str, Any]:
    """The most by which a point passes its bound, and the least bound that those out of reach could meet."""
    least = float(energies[is_out_of_reach].max()) if is_out_of_reach.any() else None
    excesses = energies - (bound[: len(energies)] if np.ndim(bound) else bound)
    return {"energy_excess": float(np.max(excesses, initial=0.0)), "least_energy": least}


def _has_lambda_max(result: Result) -> bool:
    findings = result.problem.findings
    parts = findings.parts.values() if result.kind == "responses" else [findings]
    return result.problem.penalty.l1_ratio > 0 and all(part.has_lambda_max for part in parts)


def separation_proof(found: Separation, has_outputs: bool) -> dict[str, Any]:
    used = np.flatnonzero(found.direction.any(axis=0))
    used = used[np.argsort(found.columns[used])]
    outputs = slice(None) if has_outputs else 0
    return {
        "columns": (found.columns[used] + 1).tolist(),
        "direction": found.direction[:, used][outputs].tolist(),
        "intercept": found.intercepts[outputs].tolist(),
    }


def separation_of(result: Result) -> dict[str, Any]:
    """The proof that there is no optimum. Columns, folds, responses and refits count from 1."""
    first, name = result.problem.findings.first_separation(), "fold" if result.kind == "cv" else "response"
    if first is None:
        separations = enumerate(result.details["refits"].separations)
        first, name = next((point, own) for point, own in separations if own is not None), "refit"
    part, found = first
    proof = separation_proof(found, bool(result.run.data.outputs))
    return proof if part is None else proof | {name: part + 1}


def _refit_claims(result: Result, point: int) -> dict[str, Any]:
    columns = result.details["columns"]
    return {
        "status": columns["refit_status"][point],
        **{name: _finite(columns[f"refit_{name}"].item(point)) for name in ("primal", "gap")},
        "dependent_columns": result.details["refits"].dependent[point],
        "penalized_status": columns["penalized_status"][point],
    }


def certifier_of(
    result: Result, passes: int, screening: Screening, read: Callable[[Callable[[], Any]], Any]
) -> Callable[[], Certificate]:
    """Take down what may change after the run, and leave the rest until the certificate is wanted.

    The deferred fields are computed through `read`.
    """
    run = result.run
    figures = join_records([result.solutions.figures])  # a copy, since the caller gets views of them
    dependent = None
    if not run.solver.is_pursuit:
        # Under an energy bound no column is freed of its penalty, but to prove the bound out of reach.
        levels = (
            1.0 - (figures["status"] == Status.ENERGY_NOT_REACHED)
            if result.problem.form.bounds_loss
            else figures["lambda"]
        )
        dependent = dependent_columns(result.problem, min(levels.tolist()))
    seconds = run.stopping.elapsed()

    def certify() -> Certificate:
        fields = _claims(result, figures, dependent) | {"passes": passes, "seconds": seconds}
        deferred = {
            "unique": screening.is_unique,
            "proved_zero": screening.proved_zero,
            "problem": lambda: describe_problem(run),
        }
        return Certificate(fields, {name: partial(read, compute) for name, compute in deferred.items()})

    return certify


@np.errstate(all="ignore")
def _claims(result: Result, figures: Records, dependent: int | None) -> dict[str, Any]:
    run = result.run
    solver, options = run.solver, run.data.options
    shown = len(figures) - 1 if solver.is_pursuit and result.kind == "path" else worst_point(figures)
    point = dict(zip(figures.dtype.names or (), figures[shown].item(), strict=True))
    fields: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "kind": result.kind,
        "solver": solver.name,
        "status": STATUS_WORDS[point["status"]],
        "objective": objective_formula(
            options, solver.grouped, solver.lambda_units, run.data.groups.ridge_skips_some
        ),
        "lambda_max": result.lambda_max if solver.lambda_units and _has_lambda_max(result) else None,
    }
    for name in _FIGURES + _PURSUIT_FIGURES * solver.is_pursuit:
        fields[name] = _finite(point.get(name, math.nan))
    gap, primal = fields["gap"], fields["primal"]
    fields["relative_gap"] = None if gap is None or primal is None else gap / primal if primal else 0.0
    if result.kind in ("path", "responses"):
        counts = np.bincount(figures["status"]).tolist()
        fields |= {"points": len(figures), "point": shown + 1}
        fields["counts"] = {STATUS_WORDS[code]: count for code, count in enumerate(counts) if count}
    if options.l1_bound is not None:
        fields["bound_active"] = bool(point["lambda"] > 0 and result.lambda_max > 0)
    if options.energy is not None and not solver.is_pursuit:
        fields |= energy_claims(
            figures["residual_energy"], figures["status"] == Status.ENERGY_NOT_REACHED, options.energy
        )
    if not solver.is_pursuit:
        fields["dependent_columns"] = dependent
    if point["status"] == Status.NO_OPTIMUM:
        fields["separation"] = separation_of(result)
    if "first" in result.details:
        fields["adaptive"] = result.details["first"].claims()
    if "refits" in result.details:
        fields["refit"] = _refit_claims(result, shown)
    return fields | {name: result.details[name] for name in ("cv", "selection") if name in result.details}
