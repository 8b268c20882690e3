"""Putting anyone's coefficients, and the problem that they are for, before the checker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import to_pairs
from sparsefit.checker.audit import GROUP_LISTS, Proposal, audit, place_of
from sparsefit.checker.columns import vector_bytes
from sparsefit.checker.energy_audit import energy_audit
from sparsefit.design.memory import CERTIFIED_ROW_BYTES
from sparsefit.driver import Solver
from sparsefit.errors import InputError
from sparsefit.frames import by_label
from sparsefit.given_coefficients import checked_outputs, checked_point
from sparsefit.keywords import CertifyKeywords
from sparsefit.model.data import Data
from sparsefit.opening import posed_by, require_one_problem
from sparsefit.options import Options, flag
from sparsefit.proposing import propose
from sparsefit.registry import infer_solver
from sparsefit.selection.run import Run
from sparsefit.selection.second_opinion import statement_of


def certifying_solver(name: str | None, options: Options) -> Solver:
    """The solver whose objective the options pose."""
    for option in options.given:
        if option != "lam" and option not in CertifyKeywords.__annotations__:
            raise InputError(
                f"{flag(option)} does not apply to certify, which chooses how to solve. Leave it out."
            )
    solver = infer_solver(name, options)
    if not solver.lambda_units:
        raise InputError(
            f"{solver.name} claims no optimum, so there is nothing to certify. Choose a solver with a lambda."
        )
    if solver.is_pursuit and options.energy is not None:
        raise InputError(f"--energy only stops {solver.name}, and poses no problem to certify. Leave it out.")
    # The tolerances judge the coefficients, so they apply even if the solver would not stop by them.
    solver.check(replace(options, tol=None, abs_tol=None))
    return solver


def _names(features: Sequence[Any] | None, width: int) -> list[str]:
    names = [f"x{column + 1}" for column in range(width)] if features is None else list(map(str, features))
    if len(names) != width:
        raise InputError(f"`features` has {len(names)} names for {width} columns. Give one for each.")
    return names


def checking_bytes(data: Data) -> float:
    """The checker's vectors. Reading the coefficients takes less."""
    statement = statement_of(data, {"loss": data.options.loss})
    fits = CERTIFIED_ROW_BYTES * data.raw.shape[0] * statement.output_count
    return vector_bytes(statement, has_folds=False) + fits


def _posed_and_solved(run: Run) -> tuple[dict[str, Any], Proposal | None]:
    """The solver's tables are let go on return, before the checker makes its own."""
    posed, problem = posed_by(run)
    proposal = propose(run, problem, posed["lambda"])
    if not problem.findings.has_lambda_max:
        posed["lambda_max"] = None
    return posed, proposal


def audit_coefficients(
    run: Run, coef: Any, intercept: Any, features: Sequence[Any] | None, outputs: list[str]
) -> dict[str, Any]:
    """The fields of their certificate."""
    names = _names(features, run.data.raw.shape[1])
    require_one_problem(run)
    if run.data.shown_outputs is None:
        values, intercept = checked_point(
            run, by_label("`coef`", coef, names if features else []), intercept, names
        )
    else:
        values, intercept = checked_outputs(run, coef, intercept, outputs, names)
    if run.data.is_complex:
        values = to_pairs(values.reshape(-1, len(names))).ravel()
        intercept = None if intercept is None else to_pairs(np.atleast_1d(intercept))
    posed, proposal = _posed_and_solved(run)
    options = posed["problem"]["options"]
    statement = statement_of(run.data, options)
    if statement.bounds_energy:
        report = posed | energy_audit(statement, values, intercept, proposal)
    else:
        report = posed | audit(
            statement, values, intercept, posed["lambda"], run.solver.lambda_units, proposal
        )

    def name_of(place: dict[str, int]) -> str:
        labels, group = options["group_labels"], place["group"] - 1
        name = names[group] if labels is None else f"group {labels[group]}"
        return f"{name} for {outputs[place['output'] - 1]}" if "output" in place else name

    for item in report["violated"]:
        item["name"] = name_of(item)
    for field in GROUP_LISTS:
        report[field] = [name_of(place_of(statement, group)) for group in report[field].tolist()]
    report["stand_ins"] = [[names[column] for column in members] for members in report["stand_ins"]]
    if "separation" in report:
        report["separation"]["names"] = [names[column - 1] for column in report["separation"]["columns"]]
    report["broken"] = [
        rule if column is None else f"{names[column]} {rule}" for column, rule in report["broken"]
    ]
    return report
