from pathlib import Path

import typer

from sparsefit.results.loading import expecting_damage, read_result
from sparsefit.results.model_file import json_text
from sparsefit_cli.commands.options import RESULT
from sparsefit_cli.display import streams, summary


def show(
    result: Path = RESULT,
    top: int = typer.Option(50, min=0, metavar="N", help="How many features to name in each list."),
    json: bool = typer.Option(False, "--json", help="Print the certificate instead."),
) -> None:
    """Print a saved result, and its undecided features.

    \b
    Example:
      sparsefit show result
    """
    saved = read_result(result, keeps_tables=False)
    with expecting_damage(saved.folder):
        if json:
            streams.write_out(json_text(saved.written | {"out": str(saved.folder)}) + "\n")
        else:
            lines = [
                *summary.summary_lines(saved.certificate, saved.model, top),
                *summary.undecided_lines(saved.model, top),
            ]
            streams.write_lines(lines, stderr=False)
