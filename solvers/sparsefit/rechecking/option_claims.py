"""Checking that the recorded options pose a problem, and the one that the rest of the result describes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.checker.claims import Findings
from sparsefit.data.positive_label import place_of
from sparsefit.dataset import Dataset
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.model.column_names import by_position
from sparsefit.model.formula import objective_formula
from sparsefit.model.groups import partition
from sparsefit.options import LEVELS, PER_RESPONSE, Options, flag
from sparsefit.rechecking.comparing import differences
from sparsefit.registry import SOLVERS

_AS_RECORDED = (
    *("alpha", "lambda_ratio", "l1_bound", "intercept", "standardize", "orthonormalize", "positive"),
    *("ridge", "l1", "smooth", "delta", "loss", "power", "huber_delta", "steps", "energy", "groups"),
    *("joint", "positive_label", "l1_ratio"),
)


def posing_options(options: dict[str, Any], **row_values: Any) -> Options:
    """From a certificate's `problem.options`, but with the default algorithm, tolerance and budgets."""
    return Options(
        lam=options["lambda"],
        penalty_weights=None if options["weights"] is None else list(map(float, options["weights"])),
        unpenalized=options["unpenalized"] and [column - 1 for column in options["unpenalized"]],
        ties=options["ties"] or Options.ties,
        **{name: options[name] for name in _AS_RECORDED},
        **row_values,
    )


def options_for(certificate: dict[str, Any], dataset: Dataset) -> Options:
    row_values = {name: getattr(dataset, name) for name in ("row_weights", "offset", "exposure", "strata")}
    return posing_options(certificate["problem"]["options"], **row_values)


def _impossibilities(certificate: dict[str, Any], posed: Options, width: int) -> Iterator[str]:
    solver, options = SOLVERS[certificate["solver"]], certificate["problem"]["options"]
    solver.check(posed)
    # Building these refuses a value that no run would have taken.
    Options(**{name: options[name] for name in ("tol", "abs_tol", "max_iter", "time_limit", "algorithm")})
    ties = posed.ties if "ties" in LOSSES[posed.loss].own_options else None
    yield from differences("problem.options.ties", options["ties"], ties)
    placed = by_position(posed, None, width, solver.grouped)
    columns = placed.unpenalized and [column + 1 for column in placed.unpenalized]
    yield from differences("problem.options.unpenalized", options["unpenalized"], columns)
    groups = partition(placed, width, solver.grouped)
    if groups.unpenalized is not None and (
        posed.penalty_weights is None or groups.weights.tolist() != posed.penalty_weights
    ):
        yield "problem.options.weights: must be 0 for the unpenalized columns"
    if options["ridge_on_unweighted"] and (not posed.ridge or groups.weights.all()):
        yield "problem.options.ridge_on_unweighted: needs a ridge and a weight of 0"
    if solver.grouped:
        yield from differences(
            "problem.options.groups", options["groups"], (groups.membership() + 1).tolist()
        )
        labels = options["group_labels"] or ()
        if not len(labels) == len(set(labels)) == len(groups.weights) or set(map(type, labels)) != {str}:
            yield "problem.options.group_labels: must name each group once"
    else:
        yield from differences("problem.options.group_labels", options["group_labels"], None)
    count = certificate["problem"]["responses"] if certificate["kind"] == "responses" else 1
    for name in PER_RESPONSE:
        recorded = options["lambda" if name == "lam" else name]
        if np.iterable(recorded) and not (isinstance(recorded, list) and 1 < len(recorded) == count):
            yield f"problem.options: {flag(name)} does not have one value for each response"
    levels = [name for name in LEVELS if getattr(posed, name) is not None]
    levels += ["energy"] * (posed.energy is not None and not solver.is_pursuit)
    is_grid = certificate["kind"] in ("path", "stability") and not solver.is_pursuit
    if bool(levels) != bool(solver.lambda_units and not is_grid):
        yield "problem.options: lambda, alpha, lambda_ratio and l1_bound do not suit this kind of result"


def _objective_failures(certificate: dict[str, Any], posed: Options) -> Iterator[str]:
    solver = SOLVERS[certificate["solver"]]
    # Weights that were given and are all 1 show in the formula, but are recorded as none.
    weighted = replace(posed, penalty_weights=np.ones(1))
    options = certificate["problem"]["options"]
    ridge_skips_some = 0 in (options["weights"] or ()) and not options["ridge_on_unweighted"]
    form = (solver.grouped, solver.lambda_units, ridge_skips_some)
    if certificate["objective"] != objective_formula(weighted, *form):
        formula = objective_formula(posed, *form)
        yield from differences("objective", certificate["objective"], formula)


def _are_the_data_s_groups(options: dict[str, Any], dataset: Dataset) -> bool:
    recorded = [options["group_labels"][group - 1] for group in options["groups"]]
    return dataset.groups is not None and recorded == list(map(str, dataset.groups))


def check_options(certificate: dict[str, Any], dataset: Dataset, width: int) -> Findings:
    options, reading = certificate["problem"]["options"], certificate["problem"]["input"]
    try:
        posed = options_for(certificate, dataset)
        findings = Findings(list(_impossibilities(certificate, posed, width)))
    except InputError as error:
        return Findings([f"problem.options: {error}"])
    if findings.failures:
        return findings
    findings.failures += _objective_failures(certificate, posed)
    has_weights = dataset.row_weights is not None
    findings.failures += differences("problem.options.row_weights", options["row_weights"], has_weights)
    findings.failures += differences("problem.options.offset", options["offset"], posed.has_offset)
    findings.failures += differences("problem.options.strata", options["strata"], dataset.strata is not None)
    findings.failures += differences("problem.input.intercept", reading["intercept"], posed.absorbs_constants)
    findings.failures += differences("problem.input.labels", reading["labels"], LOSSES[posed.loss].has_labels)
    if posed.positive_label is not None and place_of(posed.positive_label, dataset.labels or ()) != 1:
        findings.failures.append(
            f"problem.options.positive_label: the data has no label {posed.positive_label!r}"
        )
    if options["groups"] is not None and not _are_the_data_s_groups(options, dataset):
        findings.unchecked += ["problem.options.groups", "problem.options.group_labels"]
    return findings
