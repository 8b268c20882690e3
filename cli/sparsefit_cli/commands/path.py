from typing import Any

import sparsefit
from sparsefit_cli.commands.inputs import chosen_solver, grid_keywords
from sparsefit_cli.commands.options import DATA, GRID, OUTPUT, RESOURCES, SOLVER, SOLVING, TABLE, takes
from sparsefit_cli.commands.running import run_and_save


@takes(SOLVER | GRID | SOLVING | TABLE | RESOURCES | OUTPUT, hidden={"l1_bound"})
def path(data: str = DATA, **given: Any) -> None:
    """Solve at many lambdas, or keep each step of a pursuit.

    \b
    Example:
      sparsefit path sample_data/diabetes.csv --standardize --n-lambdas 20
    """
    solver = chosen_solver(given)
    given["solver"] = solver.name
    own = grid_keywords(given) | {"solver": given["solver"]}
    run_and_save("path", solver, data, given, lambda _, A, y, **rest: sparsefit.path(A, y, **own, **rest))
