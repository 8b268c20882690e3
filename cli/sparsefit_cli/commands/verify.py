import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import typer

from sparsefit import InputError, Verdict
from sparsefit.checker.curve_claims import CURVE_CLAIMS
from sparsefit.data.dataset import Dataset, InputOptions
from sparsefit.data.messages import counted
from sparsefit.design.memory import setting_aside
from sparsefit.design.operator import Operator
from sparsefit.monitor import Monitor
from sparsefit.results.footprint import checking_bytes
from sparsefit.results.form_claims import form_failures
from sparsefit.results.loading import (
    SavedResult,
    expecting_damage,
    folder_of,
    read_certificate,
    read_result,
)
from sparsefit.results.model_file import json_text
from sparsefit.results.rechecking import recheck, require_room
from sparsefit_cli.commands.inputs import Given, command_budget, input_options, opened, read_data
from sparsefit_cli.commands.options import (
    DATA,
    DIALECT,
    OFFSETS,
    PROBLEM,
    REPORT,
    RESOURCES,
    RESULT,
    Option,
    takes,
)
from sparsefit_cli.commands.values import byte_count
from sparsefit_cli.display import streams
from sparsefit_cli.display.trace import Tracer

NOT_PROVED = 1
OWN = {
    "exact": Option(bool, "Also bound the gap in rational arithmetic.", default=False),
    "refit_folds": Option(
        bool,
        "Check a cv's curve by fitting its folds again.",
        default=True,
        spellings=("--refit-folds/--no-refit-folds",),
    ),
    "row_weights": PROBLEM["row_weights"],
    **OFFSETS,
    "fold_column": Option(str, "The folds' file, if it has moved.", "FILE"),
}


@contextmanager
def _opened_beside(
    size: float, certificate: dict[str, Any], data: str, given: Given
) -> Iterator[tuple[Dataset, Operator, Monitor]]:
    """The data, read as the certificate records, with `size` bytes set aside for the result."""
    reading = input_options(given, InputOptions(**certificate["problem"]["input"]))
    if given["response"] is None and reading.response is not None and not os.path.isfile(reading.response):
        raise InputError(
            f"{reading.response}: the recorded response is no longer there. Give --response again."
        )
    with closing(Tracer(given, None)) as monitor:
        dataset = read_data(data, reading, given)
        with opened(data, dataset, given, monitor) as design:
            if size:
                require_room(size, certificate, dataset, design, given["refit_folds"])
            with setting_aside(size):
                yield dataset, design, monitor


def _counted_bytes(result: Path, data: str, given: Given) -> float:
    """What the result will take of the limit, if there is one. One that is too large is refused unread."""
    limited = command_budget(byte_count(given["memory_limit"]))
    if not limited.is_limited:
        return 0
    folder = folder_of(result)
    certificate = read_certificate(folder)
    with expecting_damage(folder):
        size = checking_bytes(folder, certificate)
        if not limited.fits(size):
            # This refuses. The limit that would do depends on how the data is held, so that is opened.
            with _opened_beside(size, certificate, data, given):
                pass
    return size


def _verdict(saved: SavedResult, size: float, data: str, given: Given) -> Verdict:
    if failures := list(form_failures(saved)):
        return Verdict(failures, [])
    with _opened_beside(size, saved.certificate, data, given) as (dataset, design, monitor):
        return recheck(saved, dataset, design, monitor, given["exact"], given["refit_folds"])


def _success_lines(
    result: Path, saved: SavedResult, verdict: Verdict, given: Given
) -> Iterator[streams.Line]:
    status, points = saved.certificate["status"], len(saved.model.linear.intercepts)
    scope = f" at all {points:,} points" if points > 1 else ""
    yield f"verified: the checked claims of {result} hold{scope}; its status is {status}.", "bold green"
    if verdict.exact_gap is not None:
        yield f"exact: in rational arithmetic, the gap is at most {verdict.exact_gap!r}.", "bold green"
    if verdict.exact_dependent_columns:
        columns = counted(verdict.exact_dependent_columns, "column")
        reason = "dependent on others up to rounding, but not exactly"
        yield f"note: that bound is for the problem without {columns}: {reason}.", "yellow"
    yield f"unchecked: {', '.join(verdict.unchecked)}.", "yellow"
    if CURVE_CLAIMS[0] in verdict.unchecked:
        reason = (
            "the refitted folds neither reproduce it nor rule it out, as after a loose --tol or a missed fit"
            if given["refit_folds"]
            else "the folds were not refitted"
        )
        yield f"note: the cv curve is unchecked: {reason}.", "yellow"


@takes(OWN | DIALECT | RESOURCES | REPORT)
def verify(result: Path = RESULT, data: str = DATA, **given: Any) -> None:
    """Recompute a result's claims from the data. Exit 1 if any fails.

    What the data cannot confirm is named as unchecked. The result records how its data was read. Give an
    option again only for a side file that has moved.

    \b
    Example:
      sparsefit verify result sample_data/data.npz --exact
    """
    size = _counted_bytes(result, data, given)
    saved = read_result(result, allow_altered=True)
    with expecting_damage(saved.folder):
        verdict = _verdict(saved, size, data, given)
        status = saved.certificate["status"]
    failures = [f"{name}: is missing, edited, or from another run than the rest" for name in saved.altered]
    failures += verdict.failures
    if given["json"]:
        report = {"verified": not failures, "status": status, "failures": failures}
        report["unchecked"] = verdict.unchecked
        if given["exact"]:
            report["exact_gap"] = verdict.exact_gap
            report["exact_dependent_columns"] = verdict.exact_dependent_columns
        streams.write_out(json_text(report) + "\n")
    if failures:
        heading = f"failed: {result} does not hold for {data}.", "bold red"
        streams.write_lines([heading, *((f"  {line}", "") for line in failures)])
        raise typer.Exit(NOT_PROVED)
    if not given["quiet"]:
        streams.write_lines(_success_lines(result, saved, verdict, given))
