from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import typer

import sparsefit
from sparsefit import Verdict
from sparsefit_cli.commands.ending import NOT_PROVED
from sparsefit_cli.commands.inputs import Given, chosen, resources
from sparsefit_cli.commands.options import (
    DATA,
    DIALECT,
    OFFSETS,
    PROBLEM,
    REPORT,
    RESOURCES,
    RESULT,
    TABLE,
    Option,
    takes,
)
from sparsefit_cli.commands.printing import print_json
from sparsefit_cli.display import streams
from sparsefit_cli.display.look import Line
from sparsefit_cli.display.trace import Tracer

OWN = {
    "exact": Option(bool, "Also bound the gap in rational arithmetic.", default=False),
    "refit_folds": Option(
        bool,
        "Check a cv's curve by fitting its folds again.",
        default=True,
        spellings=("--refit-folds/--no-refit-folds",),
    ),
    "target": Option(list[str], "The response column or array, if it is not the recorded one.", "NAME"),
    "row_weights": PROBLEM["row_weights"],
    **OFFSETS,
    "event": TABLE["event"],
    "strata": PROBLEM["strata"],
    "fold_column": Option(str, "The folds' file, if it has moved.", "FILE"),
    "time_column": Option(str, "The times' file, if it has moved.", "FILE"),
}


def _success_lines(result: Path, verdict: Verdict, given: Given) -> Iterator[Line]:
    scope = f" at all {verdict.points:,} points" if verdict.points > 1 else ""
    yield (
        f"verified: the checked claims of {result} hold{scope}; its status is {verdict.status}.",
        "bold green",
    )
    if verdict.exact_gap is not None:
        yield f"exact: in rational arithmetic, the gap is at most {verdict.exact_gap!r}.", "bold green"
    if verdict.exact_dependent_columns:
        count = verdict.exact_dependent_columns
        columns = "1 column" if count == 1 else f"{count} columns"
        reason = "dependent on others up to rounding, but not exactly"
        yield f"note: that bound is for the problem without {columns}: {reason}.", "yellow"
    yield f"unchecked: {', '.join(verdict.unchecked)}.", "yellow"
    if "cv.csv:mean_error" in verdict.unchecked:
        reason = (
            "the refitted folds neither reproduce it nor rule it out, as after a loose --tol or a missed fit"
            if given["refit_folds"]
            else "the folds were not refitted"
        )
        yield f"note: the cv curve is unchecked: {reason}.", "yellow"


@takes(OWN | DIALECT | RESOURCES | REPORT)
def verify(result: Path = RESULT, data: str = DATA, **given: Any) -> None:
    """Recompute a result's claims from the data. Exit 1 if any fails.

    What the data cannot confirm is named as unchecked. The result records how its data was read. Give an
    option again only for a side file that has moved.

    \b
    Example:
      sparsefit verify result sample_data/data.npz --exact
    """
    with closing(Tracer(given, None)) as monitor:
        verdict = sparsefit.verify(
            result, data, monitor=monitor, **chosen(given, OWN | DIALECT), **resources(given)
        )
    failures = verdict.failures
    if given["json"]:
        names = ["verified", "status", "failures", "unchecked"]
        if given["exact"]:
            names += ["exact_gap", "exact_dependent_columns"]
        print_json({name: getattr(verdict, name) for name in names})
    if failures:
        heading = f"failed: {result} does not hold for {data}.", "bold red"
        streams.write_lines([heading, *((f"  {line}", "") for line in failures)])
        raise typer.Exit(NOT_PROVED)
    if not given["quiet"]:
        streams.write_lines(_success_lines(result, verdict, given))
