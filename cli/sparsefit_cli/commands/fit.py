"""One command for each solver in the registry."""

from functools import partial
from typing import Any

import sparsefit
from sparsefit.frontend import Solver, choose_solver
from sparsefit_cli.commands.inputs import chosen
from sparsefit_cli.commands.options import (
    DATA,
    FOR_EACH,
    OUTPUT,
    RESOURCES,
    SOLVING,
    STAGES,
    TABLE,
    Command,
    takes,
)
from sparsefit_cli.commands.running import run_and_save
from sparsefit_cli.commands.values import for_each_response


def command_for(solver: Solver) -> Command:
    hidden = {*(SOLVING.keys() - solver.accepts), *(STAGES if solver.is_pursuit else ())}

    @takes(SOLVING | FOR_EACH | STAGES | TABLE | RESOURCES | OUTPUT, hidden)
    def fit(data: str = DATA, **given: Any) -> None:
        stages = chosen(given, STAGES)
        levels = {name: for_each_response(name, text) for name, text in chosen(given, FOR_EACH).items()}
        choose_solver(solver.name, chosen(given, SOLVING) | levels | stages)
        run_and_save(
            "fit",
            data,
            given | {"solver": solver.name},
            partial(sparsefit.solve, solver.name, **stages),
            levels,
        )

    fit.__doc__ = f"{solver.description}\n\n\b\nExample:\n  sparsefit {solver.name} {solver.example}"
    return fit
