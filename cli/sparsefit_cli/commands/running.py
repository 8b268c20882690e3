"""What the fitting commands share: read, check the destination, solve, write, report."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import typer

from sparsefit import Fit, InputError
from sparsefit.driver import Solver
from sparsefit.results.folder import check_folder, write_folder
from sparsefit.results.model_file import SavedModel, json_text
from sparsefit.results.saving import file_names, result_writers, saved_model
from sparsefit.solutions import is_miss
from sparsefit_cli.commands.destinations import DEFAULT_PARENT, check_side_outputs, input_files
from sparsefit_cli.commands.inputs import Given, Inputs, opened
from sparsefit_cli.commands.options import OUTPUT, RESOURCES
from sparsefit_cli.display import streams, summary
from sparsefit_cli.display.trace import Tracer
from sparsefit_cli.signals import orderly_interrupts

MISSED_TARGET = 3
# Called with the inputs, the matrix, the response and the library's keywords.
Job = Callable[..., Fit]


def _default_folder(inputs: Inputs, given: Given, certificate: dict[str, Any], model: SavedModel) -> Path:
    chosen = {name: value for name, value in given.items() if name not in OUTPUT | RESOURCES}
    problem = certificate["problem"]
    identity = (
        chosen,
        given["format"],
        problem["digest"],
        problem["options"],
        model.kind,
        model.features,
        model.levels,
        None if inputs.dataset.folds is None else inputs.dataset.folds.tolist(),
    )
    stem = "stdin" if inputs.source == "-" else Path(inputs.source).name.partition(".")[0]
    stem = re.sub(r"[^\w-]+", "", stem)[:40] or "data"
    return (
        DEFAULT_PARENT / f"{stem}-{model.solver}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:10]}"
    )


def _certificate(fit: Fit, inputs: Inputs, given: Given) -> dict[str, Any]:
    # An interrupted run must answer quickly, and these two can take passes over the data.
    skipped = ("unique", "proved_zero") if fit.certificate.status == "interrupted" else ()
    certificate = fit.certificate.to_dict(skipped)
    certificate["problem"] |= {"input": asdict(inputs.reading), "dropped": inputs.dataset.dropped}
    return certificate | {"verbatim": given["verbatim"]}


def _report(
    certificate: dict[str, Any], model: SavedModel, folder: Path, notes: list[str], given: Given
) -> None:
    if given["json"]:
        streams.write_out(json_text(certificate | {"out": str(folder)}) + "\n")
    if not given["quiet"]:
        streams.write_lines([*summary.summary_lines(certificate, model), (f"written    {folder}", "dim")])
        for text in notes:
            streams.note(text)
    elif is_miss(certificate["status"]):
        streams.write_lines([*summary.status_lines(certificate, model), (f"written    {folder}", "dim")])


def run_and_save(kind: str, solver: Solver, source: str, given: Given, job: Job) -> None:
    if given["out"] == "":
        raise InputError("--out is empty. Name a folder, or leave the option out.")
    given = {**given, "out": given["out"] and Path(given["out"])}
    protected = input_files(source, given)
    check_side_outputs(source, given, protected)
    inputs = Inputs.read(source, given, solver)
    dataset = inputs.dataset
    names = file_names("responses" if dataset.response.ndim == 2 else kind, given["format"])
    if given["out"]:
        check_folder(given["out"], names, protected)
    else:
        check_folder(DEFAULT_PARENT)
    tracer = Tracer(given, dataset.names)
    with orderly_interrupts() as signals:
        with closing(tracer), opened(source, dataset, given, tracer) as design:
            fit = job(dataset, design, dataset.response, monitor=tracer, **inputs.keywords)
            signals.hold()
            if signals.received is not None and fit.certificate.kind == "responses":
                streams.note("writing the responses that are finished. A second Ctrl-C gives them up.")
            certificate = _certificate(fit, inputs, given)
        model = saved_model(fit, certificate, dataset)
        folder = given["out"] or _default_folder(inputs, given, certificate, model)
        writers = result_writers(fit, model, given["format"], tracer.csv)
        folder = write_folder(folder, writers, certificate, protected)
        notes = [*summary.advice(certificate, dataset.response), *filter(None, [tracer.csv.note()])]
        _report(certificate, model, folder, notes, given)
    if given["plot"] is not None:
        from sparsefit_cli.display.plots import save_plot

        save_plot(given["plot"], fit, model, tracer.rows)
    if tracer.failure is not None:
        raise tracer.failure
    if is_miss(certificate["status"]):
        raise typer.Exit(MISSED_TARGET)
