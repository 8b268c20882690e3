from pathlib import Path

import typer

import sparsefit
from sparsefit.results import expecting_damage, json_text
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
    folder = result.parent if result.is_file() else result
    # Naming the certificate asks for the whole result, where a folder could stand for a model alone.
    saved = sparsefit.load(folder / "certificate.json" if folder.is_dir() else folder)
    with expecting_damage(folder):
        if json:
            streams.write_out(json_text(saved.written | {"out": str(folder)}) + "\n")
        else:
            lines = [
                *summary.summary_lines(saved.certificate.to_dict(), saved, top),
                *summary.undecided_lines(saved.model_file, top),
            ]
            streams.write_lines(lines, stderr=False)
