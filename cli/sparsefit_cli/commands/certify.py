from collections.abc import Iterator
from typing import Any

import typer

import sparsefit
from sparsefit.frontend import choose_solver
from sparsefit_cli.commands.inputs import chosen, fit_keywords, opened, read_data
from sparsefit_cli.commands.options import (
    DATA,
    PROBLEM,
    REPORT,
    RESOURCES,
    SOLVER,
    SOLVING,
    STRENGTH,
    TABLE,
    TOLERANCES,
    takes,
)
from sparsefit_cli.commands.printing import print_json
from sparsefit_cli.commands.verify import NOT_PROVED
from sparsefit_cli.display import streams


class _Notes(sparsefit.Monitor):
    def note(self, text: str) -> None:
        streams.note(text)


def _lines(report: dict[str, Any]) -> Iterator[streams.Line]:
    if report["gap"] is None or not report["feasible"]:
        yield (
            "not proved: the coefficients are infeasible, or so large that the objective overflows",
            "bold red",
        )
        yield from ((f"  {line}", "") for line in report["broken"])
        return
    figures = f"gap {report['gap']:.6g}, relative {report['relative_gap']:.3g}"
    if report["status"] == "optimal":
        yield f"optimal: {figures}", "bold green"
    else:
        yield f"not proved: {figures}, above the tolerance", "bold red"
    yield f"objective  {report['objective']}", "dim"
    yield (
        f"lambda     {report['lambda']:.10g}, primal {report['primal']:.10g}, dual {report['dual']:.10g}",
        "dim",
    )
    for item in report["violated"] if report["status"] != "optimal" else ():
        state = (
            "is nonzero, but its correlation misses the required value by"
            if item["nonzero"]
            else "is zero, but its correlation passes the threshold by"
        )
        yield f"  {item['name']} {state} {item['violation']:.6g} (threshold {item['threshold']:.6g})", ""


@takes(SOLVER | STRENGTH | PROBLEM | TOLERANCES | TABLE | RESOURCES | REPORT)
def certify(
    data: str = DATA,
    coefficients: str = typer.Option(
        ..., metavar="FILE", help="A feature,coefficient table, or a plain vector."
    ),
    **given: Any,
) -> None:
    """Certify anyone's coefficients. Exit 1 if the gap exceeds the tolerance.

    \b
    Example:
      sparsefit certify sample_data/data.npz --lambda 1 --coefficients result/coefficients.csv
    """
    solver = choose_solver(given["solver"], chosen(given, SOLVING), certifies=True)
    dataset = read_data(data, given)
    keywords = fit_keywords(dataset, given)
    if not given["solver"] and not solver.grouped and dataset.groups is not None and not given["quiet"]:
        streams.note("certifying the plain lasso. For the data's own groups, add --solver group-lasso.")
    with opened(dataset, given) as ready:
        certificate = sparsefit.certify(
            ready, coef=coefficients, solver=solver.name, monitor=_Notes(), **keywords
        )
    report = certificate.to_dict()
    if given["json"]:
        print_json(report)
    if not given["quiet"] or report["status"] != "optimal":
        streams.write_lines(_lines(report))
    if report["status"] != "optimal":
        raise typer.Exit(NOT_PROVED)
