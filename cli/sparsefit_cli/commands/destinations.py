"""Where a command's options say to write, checked before anything is read."""

from __future__ import annotations

from pathlib import Path

from sparsefit import InputError
from sparsefit.frontend import check_plot, flag
from sparsefit.results import Destination
from sparsefit_cli.commands.inputs import Given, chosen
from sparsefit_cli.commands.options import OUTPUT

DEFAULT_PARENT = Path("sparsefit-out")


def checked_destination(source: str, given: Given) -> Destination:
    """--trace-file and --plot replace what they name, so they may not name a file that matters."""
    out = given.get("out")
    if out == "":
        raise InputError("--out is empty. Name a folder, or leave the option out.")
    destination = Destination(
        source,
        None if out is None else Path(out),
        parent=DEFAULT_PARENT if "out" in given else None,
        format=given.get("format", "csv"),
        side_files=[value for name, value in given.items() if isinstance(value, str) and name not in OUTPUT],
        warm_start=given.get("warm_start"),
        dictionary=given.get("dictionary"),
    )
    destination.check_files(
        {flag(name): path for name, path in chosen(given, ("trace_file", "plot")).items()}
    )
    if given.get("plot") is not None:
        check_plot(given["plot"])
    return destination
