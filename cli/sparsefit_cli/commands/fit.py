"""One command for each solver in the registry."""

from typing import Any

import sparsefit
from sparsefit.driver import Solver
from sparsefit_cli.commands.options import DATA, OUTPUT, RESOURCES, SOLVING, TABLE, Command, takes
from sparsefit_cli.commands.running import run_and_save


def command_for(solver: Solver) -> Command:
    @takes(SOLVING | TABLE | RESOURCES | OUTPUT, hidden=SOLVING.keys() - solver.accepts)
    def fit(data: str = DATA, **given: Any) -> None:
        run_and_save(
            "fit", solver, data, given, lambda _, A, y, **rest: sparsefit.solve(solver.name, A, y, **rest)
        )

    fit.__doc__ = f"{solver.description}\n\n\b\nExample:\n  sparsefit {solver.name} {solver.example}"
    return fit
