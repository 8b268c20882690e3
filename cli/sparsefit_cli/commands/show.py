import json
from pathlib import Path
from typing import Any, Literal

import typer

import sparsefit
from sparsefit.results import RESULT_COLUMNS, CsvText, expecting_damage, result_rows
from sparsefit_cli.commands.ending import print_certificate
from sparsefit_cli.commands.options import VERBATIM, Option, takes
from sparsefit_cli.display import stability, streams, summary, support

SHOWING = {
    "top": Option(int, "How many features to name in each list.", "N", 50),
    "json": Option(bool, "Print the certificate instead.", default=False),
    "table": Option(Literal["csv", "jsonl"], "Print a row for each result in or below the folders."),
    **VERBATIM,
}
_FOLDERS = typer.Argument(metavar="RESULT...", help="Result folders.", show_default=False)


def _print_table(paths: list[Path], given: dict[str, Any]) -> None:
    faults: list[str] = []
    csv, count = CsvText(given["verbatim"]), 0
    is_csv = given["table"] == "csv"
    if is_csv:
        streams.write_out(csv.line(RESULT_COLUMNS))
    for row in result_rows(paths, faults.append):
        count += 1
        if not streams.write_out(csv.line(row.values()) if is_csv else json.dumps(row) + "\n"):
            break
    if note := csv.note():
        streams.note(note)
    streams.write_lines((f"error: {fault}", "bold red") for fault in faults)
    if faults:
        raise typer.Exit(2)
    if not count and all(path.is_file() for path in paths):
        streams.fail(f"{paths[0]}: is a file. Name result folders, or a folder above them.")


def _print_result(result: Path, top: int, as_json: bool, is_one_of_many: bool) -> None:
    folder = result.parent if result.is_file() else result
    # Naming the certificate asks for the whole result, where a folder could stand for a model alone.
    saved = sparsefit.load(folder / "certificate.json" if folder.is_dir() else folder)
    with expecting_damage(folder):
        if as_json:
            print_certificate(saved)
            return
        if is_one_of_many:
            streams.write_lines([(f"result     {folder}", "bold")], stderr=False)
        if isinstance(saved, sparsefit.Stability):
            streams.write_lines(stability.summary_parts(saved, top), stderr=False)
            return
        lines = [
            *summary.summary_lines(saved.certificate.to_dict(), saved, top),
            *support.zero_lines(saved.model_file, top),
        ]
        streams.write_lines(lines, stderr=False)


@takes(SHOWING)
def show(results: list[Path] = _FOLDERS, **given: Any) -> None:
    """Print saved results, or collect them in a table.

    \b
    Example:
      sparsefit show result
    """
    if given["top"] < 0:
        raise sparsefit.InputError(f"--top must be 0 or more, not {given['top']}.")
    if given["table"] is None:
        for result in results:
            _print_result(result, given["top"], given["json"], len(results) > 1)
    elif given["json"]:
        raise sparsefit.InputError(
            "--table and --json each choose the output. For JSON rows, use --table jsonl."
        )
    else:
        _print_table(results, given)
