"""What the fitting commands share: check the destination, read, solve, write, report."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import typer

from sparsefit import Dataset, Fit, SavedFit
from sparsefit.frontend import LOSSES, is_miss
from sparsefit_cli.commands.destinations import DEFAULT_PARENT, checked_destination
from sparsefit_cli.commands.inputs import Given, fit_keywords, opened, read_data
from sparsefit_cli.commands.options import OUTPUT, RESOURCES
from sparsefit_cli.commands.printing import print_json
from sparsefit_cli.display import streams, summary
from sparsefit_cli.display.trace import Tracer
from sparsefit_cli.signals import orderly_interrupts

MISSED_TARGET = 3
# A function of the library, which is called with the data and its keywords.
Job = Callable[..., Fit]


def _default_folder(source: str, given: Given, dataset: Dataset, fit: Fit) -> Path:
    certificate = fit.certificate
    identity = (
        {name: value for name, value in given.items() if name not in OUTPUT | RESOURCES},
        given["format"],
        certificate.problem["digest"],
        certificate.problem["options"],
        certificate.kind,
        fit.features,
        [] if fit.levels is None else fit.levels.tolist(),
        None if dataset.folds is None else dataset.folds.tolist(),
        None if dataset.times is None else dataset.times.tolist(),
    )
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()
    stem = "stdin" if source == "-" else Path(source).name.partition(".")[0]
    stem = re.sub(r"[^\w-]+", "", stem)[:40] or "data"
    return DEFAULT_PARENT / f"{stem}-{certificate.solver}-{digest[:10]}"


def _report(saved: SavedFit, response: Any, csv_note: str | None, given: Given) -> None:
    certificate = saved.written
    written = f"written    {saved.path}", "dim"
    if given["json"]:
        print_json(certificate | {"out": str(saved.path)})
    if not given["quiet"]:
        streams.write_lines([*summary.summary_lines(certificate, saved), written])
        for text in (*summary.advice(certificate, response), *([csv_note] if csv_note else saved.notes)):
            streams.note(text)
    elif is_miss(saved.status):
        streams.write_lines([*summary.status_lines(certificate, saved.model_file), written])


def run_and_save(kind: str, source: str, given: Given, job: Job) -> None:
    destination = checked_destination(source, given)
    dataset = read_data(source, given)
    keywords = fit_keywords(dataset, given)
    is_one_fit = given["joint"] or LOSSES[given["loss"] or "squared"].response_names
    destination.check_folder("responses" if dataset.response.ndim == 2 and not is_one_fit else kind)
    tracer = Tracer(given, dataset.names)
    with orderly_interrupts() as signals:
        with closing(tracer), opened(dataset, given, tracer) as data:
            fit = job(data, monitor=tracer, **keywords)
            signals.hold()
            if signals.received is not None and fit.certificate.kind == "responses":
                streams.note("writing the responses that are finished. A second Ctrl-C gives them up.")
            folder = given["out"] or _default_folder(source, given, dataset, fit)
            saved = fit.save(
                folder, format=given["format"], verbatim=given["verbatim"], keep=destination.inputs
            )
        _report(saved, dataset.response, tracer.csv.note(), given)
    if given["plot"] is not None:
        saved.plot(given["plot"], trace=tracer.rows)
    if tracer.failure is not None:
        raise tracer.failure
    if is_miss(saved.status):
        raise typer.Exit(MISSED_TARGET)
