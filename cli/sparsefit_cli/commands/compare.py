from contextlib import closing
from typing import Any

import typer

import sparsefit
from sparsefit.frontend import check_keywords, is_miss
from sparsefit_cli.commands.destinations import checked_destination
from sparsefit_cli.commands.inputs import chosen, fit_keywords, opened, read_data
from sparsefit_cli.commands.options import DATA, RESOURCES, SOLVING, TABLE, TRACE, takes
from sparsefit_cli.commands.printing import print_json
from sparsefit_cli.commands.running import MISSED_TARGET
from sparsefit_cli.display import streams
from sparsefit_cli.display.trace import Tracer
from sparsefit_cli.signals import orderly_interrupts


def _caption(rows: list[dict[str, Any]]) -> str:
    ran = {row["solver"] for row in rows}
    scoring = f"All rows are scored on the lasso's objective at lambda {rows[0]['lambda']:g}."
    if "penalized-mp" in ran:
        return f"{scoring}\npenalized-mp runs at twice that lambda, because its own objective has no 1/2."
    return f"{scoring}\nThe pursuits are left out, because they cannot take every option of this problem."


@takes(SOLVING | TABLE | RESOURCES | TRACE, hidden={"l1_bound", "warm_start"})
def compare(data: str = DATA, **given: Any) -> None:
    """Score every suitable solver on the lasso's objective.

    \b
    Example:
      sparsefit compare sample_data/diabetes.csv --standardize --lambda 1000 --steps 5
    """
    checked_destination(data, given)
    check_keywords(chosen(given, SOLVING))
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
        print_json({"note": caption.replace("\n", " "), "solvers": rows})
    elif given["trace"] == "table":
        streams.write_out(caption + "\n")
    elif not given["quiet"]:
        streams.note(caption.replace("\n", " "))
    if tracer.failure is not None:
        raise tracer.failure
    if missed := [row["solver"] for row in rows if is_miss(row["status"])]:
        streams.tell(f"missed their target: {', '.join(missed)}.", "bold red")
        raise typer.Exit(MISSED_TARGET)
