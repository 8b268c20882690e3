import os
from contextlib import closing
from pathlib import Path
from typing import Any

import typer

from sparsefit import InputError
from sparsefit_cli.commands.inputs import input_options, opened, read_data
from sparsefit_cli.commands.options import DATA, DIALECT, PROBLEM, REPORT, RESOURCES, RESULT, Option, takes
from sparsefit_cli.display import streams
from sparsefit_cli.display.trace import Tracer
from sparsefit_cli.files.dataset import InputOptions
from sparsefit_cli.files.results.loading import expecting_damage, read_result
from sparsefit_cli.files.results.model_file import json_text
from sparsefit_cli.files.results.rechecking import recheck

NOT_PROVED = 1
OWN = {
    "exact": Option(bool, "Also bound the gap in rational arithmetic.", default=False),
    "row_weights": PROBLEM["row_weights"],
    "fold_column": Option(str, "The folds' file, if it has moved.", "FILE"),
}


@takes(OWN | DIALECT | RESOURCES | REPORT)
def verify(result: Path = RESULT, data: str = DATA, **given: Any) -> None:
    """Recompute a result's claims from the data. Exit 1 if any fails.

    The result records how its data was read. Give an option again only for a side file that has moved.

    \b
    Example:
      sparsefit verify result sample_data/data.npz --exact
    """
    saved = read_result(result, allow_altered=True)
    with expecting_damage(saved.folder), closing(Tracer(given, None)) as monitor:
        reading = input_options(given, InputOptions(**saved.certificate["problem"]["input"]))
        if (
            given["response"] is None
            and reading.response is not None
            and not os.path.isfile(reading.response)
        ):
            raise InputError(
                f"{reading.response}: the recorded response is no longer there. Give --response again."
            )
        dataset = read_data(data, reading, given)
        with opened(data, dataset, given, monitor) as design:
            verdict = recheck(saved, dataset, design, given["exact"], monitor)
        status, points = saved.certificate["status"], len(saved.model.linear.intercepts)
    if given["json"]:
        report = {"verified": not verdict.failures, "status": status, "failures": verdict.failures}
        streams.write_out(
            json_text(report | ({"exact_gap": verdict.exact_gap} if given["exact"] else {})) + "\n"
        )
    if verdict.failures:
        streams.write_lines(
            [
                (f"failed: {result} does not hold for {data}.", "bold red"),
                *((f"  {line}", "") for line in verdict.failures),
            ]
        )
        raise typer.Exit(NOT_PROVED)
    if not given["quiet"]:
        scope = f" at all {points:,} points" if points > 1 else ""
        streams.tell(f"verified: every claim of {result} holds{scope}; its status is {status}.", "bold green")
        if verdict.exact_gap is not None:
            streams.tell(
                f"exact: in rational arithmetic, the gap is at most {verdict.exact_gap!r}.", "bold green"
            )
