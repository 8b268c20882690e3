from contextlib import closing
from typing import Any

import typer

import sparsefit
from sparsefit.frontend import choose_solver
from sparsefit_cli.commands.ending import MISSED_TARGET, NOT_PROVED
from sparsefit_cli.commands.inputs import chosen, fit_keywords, opened, read_data
from sparsefit_cli.commands.options import (
    DATA,
    PROBLEM,
    REPORT,
    RESOURCES,
    SOLVER,
    SOLVING,
    STAGES,
    STRENGTH,
    TABLE,
    TOLERANCES,
    Option,
    takes,
)
from sparsefit_cli.commands.printing import print_json
from sparsefit_cli.display import streams
from sparsefit_cli.display.audit import audit_lines
from sparsefit_cli.display.trace import Tracer

BOUND = {"energy": Option(float, "In place of lambda, require ||r||^2 <= E.", "E")}
BUDGETS = {
    "max_iter": Option(int, "The budget of iterations for the solve.", "N"),
    "time_limit": Option(float, "The budget of seconds for the solve.", "S"),
}


@takes(
    SOLVER | STRENGTH | BOUND | PROBLEM | TOLERANCES | BUDGETS | TABLE | RESOURCES | REPORT | STAGES,
    hidden=STAGES,
)
def certify(
    data: str = DATA,
    coefficients: str = typer.Option(
        ..., metavar="FILE", help="A feature,coefficient table, or a plain vector."
    ),
    **given: Any,
) -> None:
    """Prove how far anyone's coefficients are from optimal.

    It solves the problem, and names the features that are wrongly in or out. Exit 1 unless they are proved to
    be within the tolerance.

    \b
    Example:
      sparsefit certify sample_data/data.npz --lambda 1 --coefficients result/coefficients.csv
    """
    solver = choose_solver(given["solver"], chosen(given, SOLVING), certifies=True)
    dataset = read_data(data, given)
    keywords = fit_keywords(dataset, given) | chosen(given, STAGES)
    if not given["solver"] and not solver.grouped and dataset.groups is not None and not given["quiet"]:
        streams.note("certifying the plain lasso. For the data's own groups, add --solver group-lasso.")
    with closing(Tracer(given, None)) as tracer, opened(dataset, given, tracer) as ready:
        certificate = sparsefit.certify(
            ready, coef=coefficients, solver=solver.name, monitor=tracer, **keywords
        )
    report = certificate.to_dict()
    if given["json"]:
        print_json(report)
    if not given["quiet"] or report["status"] != "optimal":
        streams.write_lines(audit_lines(report))
    if report["status"] != "optimal":
        raise typer.Exit(MISSED_TARGET if report["status"] == "no-optimum" else NOT_PROVED)
