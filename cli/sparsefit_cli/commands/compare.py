from contextlib import closing
from typing import Any

import typer

import sparsefit
from sparsefit.frontend import SOLVERS, check_keywords, is_miss
from sparsefit_cli.commands.destinations import checked_destination
from sparsefit_cli.commands.ending import MISSED_TARGET
from sparsefit_cli.commands.inputs import chosen, fit_keywords, opened, read_data
from sparsefit_cli.commands.options import DATA, RESOURCES, SOLVING, STAGES, TABLE, TRACE, takes
from sparsefit_cli.commands.printing import print_json
from sparsefit_cli.display import streams
from sparsefit_cli.display.trace import Tracer
from sparsefit_cli.signals import orderly_interrupts


def _caption(rows: list[dict[str, Any]]) -> list[str]:
    statuses = {row["solver"]: row["status"] for row in rows}
    sentences = [f"All rows are scored on the lasso's objective at lambda {rows[0]['lambda']:g}."]
    if "own-optimum" in statuses.values():
        sentences.append("own-optimum is optimal for the solver's own objective, which is another.")
    if "penalized-mp" in statuses:
        sentences.append("penalized-mp runs at twice that lambda, because its own objective has no 1/2.")
    absent = [name for name, solver in SOLVERS.items() if solver.is_pursuit and name not in statuses]
    if absent:
        sentences.append(f"Left out, for want of an option of this problem: {', '.join(absent)}.")
    return sentences


@takes(SOLVING | STAGES | TABLE | RESOURCES | TRACE, hidden={"l1_bound", "warm_start", *STAGES})
def compare(data: str = DATA, **given: Any) -> None:
    """Score every suitable solver on the lasso's objective.

    \b
    Example:
      sparsefit compare sample_data/diabetes.csv --standardize --lambda 1000 --steps 5
    """
    checked_destination(data, given)
    check_keywords(chosen(given, SOLVING | STAGES))
    dataset = read_data(data, given)
    keywords = fit_keywords(dataset, given)
    with (
        orderly_interrupts(),
        closing(Tracer(given, None)) as tracer,
        opened(dataset, given, tracer) as ready,
    ):
        rows = sparsefit.compare(ready, monitor=tracer, **keywords)
    caption = _caption(rows)
    if given["json"]:
        print_json({"note": " ".join(caption), "solvers": rows})
    elif given["trace"] in (None, "table"):
        streams.write_lines(((sentence, "") for sentence in caption), stderr=False)
    elif not given["quiet"]:
        streams.note(" ".join(caption))
    if tracer.failure is not None:
        raise tracer.failure
    if missed := [row["solver"] for row in rows if is_miss(row["status"])]:
        streams.tell(f"missed their target: {', '.join(missed)}.", "bold red")
        raise typer.Exit(MISSED_TARGET)
