"""What the fitting commands share: check the destination, read, solve, write, report."""

from __future__ import annotations

from contextlib import closing
from functools import cache, partial
from pathlib import Path

from sparsefit import Dataset, Fit, SavedFit
from sparsefit.frontend import LOSSES
from sparsefit_cli.commands.destinations import checked_destination
from sparsefit_cli.commands.ending import exit_if_missed, report_finished, report_written
from sparsefit_cli.commands.inputs import Given, fit_keywords, memory_limit, opened, read_data
from sparsefit_cli.commands.plotting import draw
from sparsefit_cli.commands.resuming import Found, find_earlier, folder_for, remove_superseded, request_of
from sparsefit_cli.display import streams, summary
from sparsefit_cli.display.advice import advice
from sparsefit_cli.display.status import status_lines
from sparsefit_cli.display.trace import Tracer
from sparsefit_cli.signals import orderly_interrupts

# A function of the library with the command's own keywords. It is called with the data and the shared ones.
Job = partial[Fit]


def _notes(saved: SavedFit, fit: Fit, dataset: Dataset, csv_note: str | None, given: Given) -> list[str]:
    response = None if given["intercept"] is False else dataset.response
    return [
        *advice(saved.written, saved.model_file, fit, response),
        *([csv_note] if csv_note else saved.notes),
    ]


def _going_on(kind: str, earlier: Found | None, tracer: Tracer) -> dict[str, Path]:
    """The job's keyword for an unfinished result."""
    if earlier is None:
        return {}
    if kind in ("fit", "path"):
        return {"resume": earlier.place}
    tracer.note(f"{earlier.place} is unfinished, and {kind} keeps nothing to go on from, so it begins again.")
    return {}


def run_and_save(kind: str, source: str, given: Given, job: Job, parsed: Given | None = None) -> None:
    """`parsed` has the values of options that the command has read already."""
    destination = checked_destination(source, given)
    dataset = read_data(source, given)
    keywords = fit_keywords(dataset, given) | dict(parsed or {})
    is_one_fit = given["joint"] or LOSSES[given["loss"] or "squared"].response_names
    result_kind = "responses" if dataset.response.ndim == 2 and not is_one_fit else kind
    tracer = Tracer(given, dataset.names, has_points=kind != "fit")
    with orderly_interrupts() as signals:
        with closing(tracer), opened(dataset, given, tracer) as data:
            # The digest takes a pass over the data. Unless it is needed now, the fit's own passes come first.
            request = cache(partial(request_of, kind, data, given, keywords | job.keywords))
            earlier = find_earlier(source, given, request()) if given["resume"] else None
            if earlier is not None and earlier.is_finished:
                saved = SavedFit.read(earlier.place, memory_limit(given))
                report_finished(saved, given, status_lines(saved.certificate.to_dict(), saved.model_file))
                return
            destination.check_folder(result_kind)
            fit = job(data, monitor=tracer, **keywords, **_going_on(kind, earlier, tracer))
            signals.hold()
            if signals.received is not None and fit.certificate.kind == "responses":
                streams.note("writing the responses that are finished. A second Ctrl-C gives them up.")
            saved = fit.save(
                folder_for(source, given, request()) if earlier is None else earlier.folder,
                format=given["format"],
                verbatim=given["verbatim"],
                keep=destination.inputs,
                request=request(),
            )
            if earlier is not None and saved.path == earlier.folder:
                remove_superseded(earlier.folder, given, request())
            notes = [] if given["quiet"] else _notes(saved, fit, dataset, tracer.csv.note(), given)
            if given["plot"] is not None and kind == "fit":
                fit.agreement()  # It is drawn once the data is closed.
        status = status_lines(saved.written, saved.model_file)
        report_written(saved, given, summary.summary_lines(saved.written, saved), status, notes)
    if given["plot"] is not None:
        draw(fit, given, trace=tracer.rows)
    if tracer.failure is not None:
        raise tracer.failure
    exit_if_missed(saved)
