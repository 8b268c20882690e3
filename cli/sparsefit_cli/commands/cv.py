from functools import partial
from typing import Any, Literal

import sparsefit
from sparsefit.frontend import LOSSES, choose_solver, measure_for
from sparsefit_cli.commands.inputs import chosen, grid_keywords
from sparsefit_cli.commands.options import (
    DATA,
    GRID,
    OUTPUT,
    RESOURCES,
    SOLVER,
    SOLVING,
    STRENGTH,
    TABLE,
    Option,
    takes,
)
from sparsefit_cli.commands.running import run_and_save

FOLDS = {
    "folds": Option(int, "The number of shuffled folds.  [default: 10]", "K"),
    "fold_column": Option(str, "A column, or a file, that gives each row's fold.", "COLUMN"),
    "seed": Option(int, "The seed of the shuffle.  [default: 0]", "N", 0),
    "measure": Option(
        Literal["deviance", "mse", "mae", "error-rate", "auc", "c-index"],
        "The held-out error. auc and c-index are reported as 1 - AUC and 1 - C.",
        default="deviance",
    ),
    "select": Option(
        Literal["min", "1se"], "The least error, or the simplest within one standard error.", default="min"
    ),
}


@takes(
    SOLVER | FOLDS | GRID | SOLVING | TABLE | RESOURCES | OUTPUT, hidden={*STRENGTH, "energy", "warm_start"}
)
def cv(data: str = DATA, **given: Any) -> None:
    """Choose lambda or the steps by held-out error, and refit.

    \b
    Example:
      sparsefit cv sample_data/diabetes.csv --standardize --select 1se
    """
    if given["folds"] is not None and given["fold_column"] is not None:
        raise sparsefit.InputError("--folds and --fold-column each set the folds. Give only one.")
    given["solver"] = choose_solver(given["solver"], chosen(given, SOLVING)).name
    measure_for(given["measure"], LOSSES[given["loss"] or "squared"])  # before a large file is read
    own = grid_keywords(given) | chosen(given, ("solver", "folds", "seed", "measure", "select"))
    run_and_save("cv", data, given, partial(sparsefit.cv, **own))
