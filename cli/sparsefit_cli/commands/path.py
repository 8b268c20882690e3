from functools import partial
from typing import Any, Literal

import sparsefit
from sparsefit.frontend import choose_solver
from sparsefit_cli.commands.inputs import chosen, grid_keywords
from sparsefit_cli.commands.options import (
    DATA,
    GRID,
    OUTPUT,
    RESOURCES,
    SOLVER,
    SOLVING,
    STAGES,
    TABLE,
    Option,
    takes,
)
from sparsefit_cli.commands.running import run_and_save

SELECT = {
    "select": Option(Literal["aic", "bic", "ebic"], "Mark the best point, which predict and show then use.")
}


@takes(SOLVER | SELECT | GRID | SOLVING | STAGES | TABLE | RESOURCES | OUTPUT, hidden={"l1_bound"})
def path(data: str = DATA, **given: Any) -> None:
    """Solve at many lambdas, or keep each step of a pursuit.

    \b
    Example:
      sparsefit path sample_data/diabetes.csv --standardize --n-lambdas 20
    """
    given["solver"] = choose_solver(given["solver"], chosen(given, SOLVING | STAGES)).name
    own = grid_keywords(given) | chosen(given, SOLVER | SELECT | STAGES)
    run_and_save("path", data, given, partial(sparsefit.path, **own))
