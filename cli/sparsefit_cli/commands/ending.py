"""How a command ends: what it says of the result that it wrote or found, and its exit code."""

from __future__ import annotations

from collections.abc import Iterable

import typer

from sparsefit import SavedFit, Stability
from sparsefit.frontend import is_miss
from sparsefit_cli.commands.inputs import Given
from sparsefit_cli.commands.plotting import draw
from sparsefit_cli.commands.printing import print_json
from sparsefit_cli.display import streams
from sparsefit_cli.display.look import Line, Part, field, whole

NOT_PROVED = 1
MISSED_TARGET = 3

Saved = SavedFit | Stability


def print_certificate(saved: Saved) -> None:
    print_json(saved.written | {"out": str(saved.path)})


def report_written(
    saved: Saved, given: Given, summary: Iterable[Part], status: Iterable[Line], notes: Iterable[str]
) -> None:
    """Under --quiet, only a missed target's `status` is shown."""
    written = field("written", whole(saved.path))
    if given["json"]:
        print_certificate(saved)
    if not given["quiet"]:
        streams.write_lines([*summary, written])
        for text in notes:
            streams.note(text)
    elif is_miss(saved.status):
        streams.write_lines([*status, written])


def report_finished(saved: Saved, given: Given, status: Iterable[Line]) -> None:
    """For --resume: end as the run that made it did. Only a plot that is missing is written."""
    if given["json"]:
        print_certificate(saved)
    if not given["quiet"] or is_miss(saved.status):
        streams.note(f"nothing to do: {saved.path} holds the finished result of this data and these options.")
    if given["plot"] is not None and not given["plot"].exists():
        draw(saved, given)
    if is_miss(saved.status):
        streams.write_lines(status)
    exit_if_missed(saved)


def exit_if_missed(saved: Saved) -> None:
    if is_miss(saved.status):
        raise typer.Exit(MISSED_TARGET)
