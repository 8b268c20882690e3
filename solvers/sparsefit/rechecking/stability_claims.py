"""Putting a stability selection to the test: each half's fit, and all that is counted from those."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sparsefit.checker.half_claims import groups_in_use, half_tests
from sparsefit.checker.statement import Statement
from sparsefit.dataset import Dataset
from sparsefit.errors import InputError
from sparsefit.model.column_names import by_position
from sparsefit.model.data import Data
from sparsefit.monitor import Monitor
from sparsefit.rechecking.comparing import differences, gather, stray_names, table_differences
from sparsefit.rechecking.data_claims import digest_failures, shape_failures, statement_of
from sparsefit.rechecking.evidence import Evidence
from sparsefit.rechecking.form_claims import altered_failures, problem_form_failures, unconfirmed_options
from sparsefit.rechecking.option_claims import check_options, options_for
from sparsefit.registry import SOLVERS
from sparsefit.results.csv_text import CsvText
from sparsefit.results.damage import expecting_damage
from sparsefit.results.loading import SavedTally, read_tally
from sparsefit.results.saving import TALLY, file_names
from sparsefit.results.stability_file import Tally
from sparsefit.results.tables import read_table
from sparsefit.selection.stability import candidates_of, moments_of
from sparsefit.selection.stability_fits import HalfFit
from sparsefit.selection.stability_halves import Halves
from sparsefit.solutions import Status
from sparsefit.stable_selection import Stability
from sparsefit.verdict import Verdict

_FIELDS = (
    *("format_version", "kind", "solver", "objective", "status", "nonzeros", "relative_gap", "counts"),
    *("stability", "lambda", "seconds", "problem", "data"),
)
_FOLDER_FIELDS = ("verbatim", "request", "files", "seal", "out")
_ASKED = ("expected_false", "cutoff")  # Another value may give the same quota, or the same selection.


def _half_failures(
    fit: HalfFit, quota: int, statement: Statement, rows: Any, dataset: Dataset
) -> Iterator[str]:
    coefficients = np.zeros((statement.output_count, statement.design.shape[1]))
    coefficients[:, fit.columns] = fit.values
    yield from differences("selected", fit.selected.tolist(), groups_in_use(statement, coefficients).tolist())
    if len(fit.selected) > quota:
        yield f"selected: has {len(fit.selected)}, and the bound allows {quota}"
    if not fit.lam > 0:
        if fit.status == Status.OPTIMAL or len(fit.columns):
            yield "lambda: a half that was fitted must have one above 0"
        return
    figures = {"lambda": fit.lam, "primal": fit.primal, "gap": fit.gap, "status": fit.status.word}
    columns = {name: np.array([value]) for name, value in figures.items()}
    for test in half_tests(statement, rows, dataset.filled, coefficients, fit.intercept, columns):
        if not np.all(test.holds):
            yield test.describe(0, "")


def _check_halves(
    result: Stability, statement: Statement, dataset: Dataset, monitor: Monitor, verdict: Verdict
) -> None:
    tally, certificate = result.tally, result.written
    grouped = SOLVERS[certificate["solver"]].grouped
    options = by_position(options_for(certificate, dataset), None, statement.design.shape[1], grouped)
    data = Data.of(statement.design, dataset.response, options, grouped)
    halves, is_free = Halves(data, tally.control.seed), data.groups.weights == 0
    is_idle = ~is_free & ~candidates_of(data, moments_of(data))
    for name, found in (("unpenalized", is_free), ("idle", is_idle)):
        recorded = getattr(tally, name).tolist()
        verdict.failures += differences(f"{TALLY}:{name}", recorded, np.flatnonzero(found).tolist())
    if verdict.failures:
        return
    claims = tally.claims(halves.size, halves.is_stratified)
    for name, value in claims.items():
        verdict.failures += differences(name, certificate[name], value)
    if dataset.filled is None and "values_filled" in certificate["problem"]["dropped"]:
        raise InputError(
            "each half filled the missing values anew, and this data does not show where they were. Give the "
            "table that has the gaps."
        )
    for half, fit in enumerate(tally.fits):
        failures = _half_failures(fit, claims["stability"]["quota"], statement, halves.mask(half), dataset)
        if found := [f"half {half + 1}: {failure}" for failure in failures]:
            verdict.failures += found
            return
        monitor.progress("halves", half + 1, len(tally.fits))


def _check_names(result: Stability, dataset: Dataset, verdict: Verdict) -> None:
    names = result.written["problem"]["options"]["group_labels"] or dataset.names
    if (names is None) != (result.tally.names is None):  # The same numbers, as a table and as arrays.
        verdict.unchecked.append(f"{TALLY}:features")
    else:
        verdict.failures += differences(
            f"{TALLY}:features", result.tally.names, names and list(map(str, names))
        )


def _recheck(result: Stability, evidence: Evidence) -> Verdict:
    certificate, problem = result.written, result.written["problem"]
    unchecked = ["seconds", *unconfirmed_options(certificate), "problem.dropped", f"{TALLY}:encoding"]
    unchecked += [f"stability.{name}" for name in _ASKED]
    # Each fit is checked at its lambda, but not that the search would end there, nor why it missed.
    unchecked.append("halves.csv:lambda")
    if result.status != "optimal":
        unchecked += ["halves.csv:status", "halves.csv:gap"]
    verdict = Verdict(list(stray_names("", certificate, _FIELDS, _FOLDER_FIELDS)), unchecked)
    verdict.failures += problem_form_failures(problem)
    verdict.status, verdict.points = result.status, len(result.tally.fits)
    if verdict.failures:
        return verdict
    inputs: Any = result.inputs
    with evidence.open(problem, result.tally.encoding, inputs) as dataset, np.errstate(all="ignore"):
        statement = statement_of(dataset, problem["options"])
        verdict.failures += shape_failures(problem, statement)
        if not verdict.failures:
            verdict.failures += digest_failures(problem, statement, dataset)
        if not verdict.failures:
            gather(verdict, check_options(certificate, dataset, statement.design.shape[1]))
        if not verdict.failures:
            _check_names(result, dataset, verdict)
            _check_halves(result, statement, dataset, evidence.monitor, verdict)
    return verdict


def _copy_failures(result: Stability, tally: Tally) -> Iterator[str]:
    """A caller may have changed what it was given."""
    found = {"frequency": tally.frequency, "selected": tally.is_selected, "status": result.written["status"]}
    found |= {name: result.written["stability"][name] for name in ("bound", "quota")}
    for name, value in found.items():
        if not np.array_equal(getattr(result, name), value):
            yield f"{name}: is not what the halves give"


def _file_failures(saved: SavedTally, tally: Tally) -> Iterator[str]:
    yield from stray_names("files.", saved.certificate["files"], file_names("stability", "csv"))
    yield from differences(TALLY, saved.document, tally.document())
    text = CsvText(saved.certificate["verbatim"])
    for file, found in tally.tables().items():
        texts = [name for name, column in found.items() if column.dtype == object]
        recorded = read_table(saved.folder / file, texts, saved.contents[file])
        if list(recorded) != list(found):
            yield f"{file}: has the columns {', '.join(recorded)}, and should have {', '.join(found)}"
            continue
        for table in (recorded, found):  # A half that was not fitted has no figures.
            table |= {name: np.nan_to_num(table[name], nan=-1.0) for name in table if name not in texts}
        yield from table_differences(file, recorded, found, text)


def _verify_folder(path: Path, evidence: Evidence) -> Verdict:
    saved = read_tally(path, allow_altered=True)
    if saved.altered:
        return Verdict(altered_failures(saved.altered), [])
    with expecting_damage(saved.folder):
        tally = Tally.of(saved.certificate, saved.document)
        verdict = _recheck(Stability(tally, saved.certificate), evidence)
        verdict.failures += _file_failures(saved, tally)
    return verdict


def verify_stability(subject: Stability | Path, evidence: Evidence, exact: bool) -> Verdict:
    if exact:
        raise InputError(
            "--exact is for one fit or a path, and not for the halves of stability. Leave it out."
        )
    if isinstance(subject, Path):
        return _verify_folder(subject, evidence)
    verdict = _recheck(subject, evidence)
    verdict.failures += _copy_failures(subject, subject.tally)
    return verdict
