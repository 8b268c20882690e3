"""What the fitting commands share: read, check the destination, solve, write, report."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import typer

from sparsefit import Fit, InputError
from sparsefit.driver import Solver
from sparsefit.solutions import is_miss
from sparsefit_cli.commands.inputs import Given, Inputs, opened
from sparsefit_cli.commands.options import OUTPUT, RESOURCES
from sparsefit_cli.display import streams, summary
from sparsefit_cli.display.trace import Tracer
from sparsefit_cli.files.results.folder import check_folder, write_folder
from sparsefit_cli.files.results.model_file import SavedModel, json_text
from sparsefit_cli.files.results.saving import ALL_NAMES, file_names, result_writers, saved_model
from sparsefit_cli.signals import orderly_interrupts

DEFAULT_PARENT = Path("sparsefit-out")
MISSED_TARGET = 3
# Called with the inputs, the matrix, the response and the library's keywords.
Job = Callable[..., Fit]


def check_side_outputs(source: str, given: Given) -> None:
    """--trace-file and --plot replace what they name, so they may not name a file that matters."""
    inputs = [source] + [
        value for name, value in given.items() if isinstance(value, str) and name not in OUTPUT
    ]
    if given["trace_file"] is not None and given["trace_file"] == given.get("plot"):
        raise InputError(f"{given['plot']}: --trace-file and --plot need different names.")
    for name in ("trace_file", "plot"):
        path: Path | None = given.get(name)
        if path is None:
            continue
        is_input = path.exists() and any(os.path.exists(other) and path.samefile(other) for other in inputs)
        if is_input or (path.name in ALL_NAMES and path.parent == given.get("out")):
            raise InputError(
                f"{path}: is an input or a result, and would be overwritten. Choose another name."
            )
        if path.is_dir() or (not path.parent.is_dir() and path.parent != given.get("out")):
            raise InputError(f"{path}: cannot be written, since it is a folder or its folder is missing.")
        if not path.exists():
            check_folder(path)
        path.parent.mkdir(parents=True, exist_ok=True)
    if given.get("plot") is not None:
        from sparsefit_cli.display.plots import check_plot

        check_plot(given["plot"])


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
        streams.write_lines([*summary.status_lines(certificate), (f"written    {folder}", "dim")])


def run_and_save(kind: str, solver: Solver, source: str, given: Given, job: Job) -> None:
    if given["out"] == "":
        raise InputError("--out is empty. Name a folder, or leave the option out.")
    given = {**given, "out": given["out"] and Path(given["out"])}
    check_side_outputs(source, given)
    inputs = Inputs.read(source, given, solver)
    dataset = inputs.dataset
    names = file_names("responses" if dataset.response.ndim == 2 else kind, given["format"])
    check_folder(given["out"] or DEFAULT_PARENT, names if given["out"] else ())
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
        folder = write_folder(folder, result_writers(fit, model, given["format"], tracer.csv), certificate)
        notes = [*summary.advice(certificate, dataset.response), *filter(None, [tracer.csv.note()])]
        _report(certificate, model, folder, notes, given)
    if given["plot"] is not None:
        from sparsefit_cli.display.plots import save_plot

        save_plot(given["plot"], fit, model, tracer.rows)
    if tracer.failure is not None:
        raise tracer.failure
    if is_miss(certificate["status"]):
        raise typer.Exit(MISSED_TARGET)
