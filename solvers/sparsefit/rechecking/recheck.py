"""Putting every claim of a result to its test, or naming it as unchecked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.checker.check import check_claims
from sparsefit.checker.claims import Claimed, Figures, Findings
from sparsefit.checker.statement import Statement
from sparsefit.dataset import Dataset
from sparsefit.monitor import Monitor
from sparsefit.rechecking.baseline_claims import baseline_failures
from sparsefit.rechecking.comparing import differences, gather
from sparsefit.rechecking.criterion_claims import check_selection
from sparsefit.rechecking.cv_claims import check_cv
from sparsefit.rechecking.data_claims import digest_failures, shape_failures, statement_of
from sparsefit.rechecking.form_claims import beyond_data
from sparsefit.rechecking.kept_claims import check_kept
from sparsefit.rechecking.level_claims import level_failures
from sparsefit.rechecking.model_claims import check_model
from sparsefit.rechecking.option_claims import check_options
from sparsefit.rechecking.point_claims import headline_failures
from sparsefit.rechecking.signal_claims import record_failures
from sparsefit.rechecking.stage_claims import check_adaptive, check_refits, penalized_claims
from sparsefit.rechecking.subject import Misshapen, Subject
from sparsefit.registry import SOLVERS
from sparsefit.results.model_file import SavedModel
from sparsefit.results.saving import TABLES
from sparsefit.solutions import SparseRows
from sparsefit.verdict import Verdict


def _model_shape_failures(model: SavedModel, statement: Statement) -> Iterator[str]:
    linear, (height, width) = model.linear, statement.design.shape
    yield from differences("model.json:width", linear.width, width)
    yield from differences("model.json:outputs", linear.shown_outputs, statement.given_outputs)
    yield from differences("model.json:complex", linear.is_complex, statement.is_complex)
    if any(len(vector) != height * statement.output_count for vector in model.dual_vectors.values()):
        yield "model.json:dual_vectors: must have an entry for each row"


def _check_dropped(subject: Subject, dataset: Dataset) -> Findings:
    """Arrays do not show what was dropped from them or filled in, nor does a file that they were saved in."""
    recorded = subject.certificate["problem"]["dropped"]
    if recorded != dataset.dropped and (subject.is_from_arrays or dataset.reading is None):
        return Findings(unchecked=["problem.dropped"])
    return Findings(list(differences("problem.dropped", recorded, dataset.dropped)))


def _dense_points(rows: SparseRows, numbers: Indices) -> Floats:
    part = rows.take(numbers)
    table = np.zeros((len(numbers), rows.width))
    table[part.owners(), part.columns] = part.values
    return table


def _check_exactly(statement: Statement, claimed: Claimed, monitor: Monitor, verdict: Verdict) -> None:
    """Record the largest gap, and the most columns that had to be taken as dependent at any point."""
    from sparsefit.checker.exact import exact_gaps

    unproved = []
    for point, found in enumerate(exact_gaps(statement, claimed)):
        monitor.progress("exact", point + 1, len(claimed.intercepts))
        verdict.exact_gap = max(verdict.exact_gap or 0.0, found.gap)
        verdict.exact_dependent_columns = max(verdict.exact_dependent_columns, found.dependent_columns)
        if claimed.figures["status"][point] == "optimal" and not found.is_proved:
            unproved.append(
                f"exact: at point {point + 1} the gap is only bounded by {found.gap!r}, above the tolerance"
            )
    verdict.failures += unproved[:1]


def _check_points(
    subject: Subject, statement: Statement, figures: Figures, exact: bool, monitor: Monitor, verdict: Verdict
) -> None:
    model = subject.model
    verdict.failures += headline_failures(subject.certificate, figures)
    verdict.failures += subject.copy_failures(figures)
    rows, intercepts = subject.coefficients()
    certificate, profile = subject.certificate, model.profile
    if "adaptive" in certificate:
        gather(verdict, check_adaptive(certificate, statement, model.kept["first"].linear))
    if "selection" in certificate:
        gather(verdict, check_selection(certificate, statement, model, figures))
    if "refit" in certificate:
        penalized = model.kept_model("penalized")
        gather(verdict, check_refits(certificate, statement, figures, penalized.linear, model))
        # The other claims are about the fit that was refitted.
        certificate, figures = penalized_claims(certificate, figures)
        rows, intercepts, profile = penalized.linear.rows, penalized.linear.intercepts, penalized.profile
    points = partial(_dense_points, rows)
    claimed = Claimed(
        certificate,
        figures,
        intercepts,
        points,
        model.undecided,
        model.stand_ins or (),
        profile,
        model.dual_vectors,
    )
    if exact:
        _check_exactly(statement, claimed, monitor, verdict)
    findings = check_claims(statement, claimed, partial(monitor.progress, "points"))
    if not model.is_single:
        table = TABLES[model.kind][0]
        findings.unchecked += [f"{table}:{name}" for name in findings.unchecked if name in figures]
    gather(verdict, findings)


def recheck(subject: Subject, dataset: Dataset, monitor: Monitor, exact: bool, refit_folds: bool) -> Verdict:
    """`dataset` is open."""
    certificate = subject.certificate
    problem = certificate["problem"]
    statement = statement_of(dataset, problem["options"])
    statement = replace(statement, is_pursuit=SOLVERS[certificate["solver"]].is_pursuit)
    unchecked = [*beyond_data(certificate), *subject.untested_parts()]
    misfits = [*shape_failures(problem, statement)] or [*_model_shape_failures(subject.model, statement)]
    verdict = Verdict(misfits, unchecked)
    verdict.failures += record_failures(problem, subject.model.encoding, statement.design)
    if verdict.failures:
        return verdict
    verdict.failures += digest_failures(problem, statement, dataset)
    is_same_data = verdict.verified
    options = check_options(certificate, dataset, statement.design.shape[1])
    gather(verdict, options)
    if options.failures:
        return verdict
    gather(verdict, _check_dropped(subject, dataset))
    try:
        figures = subject.figures()
        gather(verdict, check_model(subject, dataset, figures))
        if not is_same_data:
            return verdict  # The figures claim nothing about other numbers, which need not even be finite.
        if not verdict.failures:  # The levels are found by the encoding, which must be true.
            verdict.failures += level_failures(subject.model, statement)
            verdict.failures += baseline_failures(subject.model, statement, dataset.strata)
            gather(verdict, check_kept(subject.model, statement, dataset.strata))
        _check_points(subject, statement, figures, exact, monitor, verdict)
        if certificate["kind"] == "cv":
            # Each fold filled the gaps anew, so it cannot be fitted again without knowing where they were.
            knows_gaps = dataset.filled is not None or "values_filled" not in problem["dropped"]
            refits = refit_folds and knows_gaps and subject.is_intact and not verdict.failures
            gather(verdict, check_cv(subject, statement, dataset, refits, monitor))
    except Misshapen as error:
        verdict.failures.append(str(error))
    except Exception as error:
        if subject.is_intact:
            raise
        verdict.failures.append(f"the result cannot be read back: {error}")
    return verdict
