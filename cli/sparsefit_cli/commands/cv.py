from functools import partial
from typing import Any, Literal

import sparsefit
from sparsefit.frontend import LOSSES, FoldRequest, choose_solver, measure_for
from sparsefit_cli.commands.inputs import chosen, grid_keywords
from sparsefit_cli.commands.options import (
    DATA,
    GRID,
    OUTPUT,
    RESOURCES,
    SOLVER,
    SOLVING,
    STAGES,
    STRENGTH,
    TABLE,
    Option,
    takes,
)
from sparsefit_cli.commands.running import run_and_save
from sparsefit_cli.commands.values import number_list

FOLDS = {
    "folds": Option(int, "The number of folds.  [default: 10]", "K"),
    "fold_column": Option(
        str, "Each row's fold or, with --folds, its group, which stays whole.", "COLUMN|FILE"
    ),
    "time_column": Option(str, "Each row's time. A fold is then fitted to earlier rows only.", "COLUMN|FILE"),
    "repeats": Option(int, "Shuffle the folds N times.  [default: 1]", "N"),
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
MIXES = {"l1_ratio": Option(str, "The elastic net's share of l1, or several to choose from.", "LIST")}


@takes(
    SOLVER | FOLDS | GRID | SOLVING | MIXES | STAGES | TABLE | RESOURCES | OUTPUT,
    hidden={*STRENGTH, "energy", "warm_start"},
)
def cv(data: str = DATA, **given: Any) -> None:
    """Choose lambda or the steps by held-out error, and refit.

    \b
    Example:
      sparsefit cv sample_data/diabetes.csv --standardize --select 1se
    """
    repeats = 1 if given["repeats"] is None else given["repeats"]
    FoldRequest(given["folds"], given["fold_column"], given["time_column"], repeats).check()
    if given["l1_ratio"] is not None:
        given["l1_ratio"] = number_list("l1_ratio", given["l1_ratio"], may_be_file=False)
    for ratio in given["l1_ratio"] or [1.0]:
        solver = choose_solver(given["solver"], chosen(given, SOLVING | STAGES) | {"l1_ratio": ratio})
    given["solver"] = solver.name
    measure_for(given["measure"], LOSSES[given["loss"] or "squared"])  # before a large file is read
    own = grid_keywords(given) | chosen(
        given, ("solver", "folds", "repeats", "seed", "measure", "select", *STAGES)
    )
    run_and_save("cv", data, given, partial(sparsefit.cv, **own))
