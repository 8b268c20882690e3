"""Every solver by name. To add one, write a `driver.Solver` and list it here."""

from sparsefit.convex.solver import GROUP_LASSO, LASSO
from sparsefit.driver import Solver
from sparsefit.errors import InputError
from sparsefit.options import Options
from sparsefit.pursuit.solver import MP, OMP, PENALIZED_MP

SOLVERS: dict[str, Solver] = {solver.name: solver for solver in (LASSO, GROUP_LASSO, MP, OMP, PENALIZED_MP)}


def find_solver(name: str) -> Solver:
    solver = SOLVERS.get(name.replace("_", "-"))
    if solver is None:
        raise InputError(f"there is no solver named {name!r}. Choose from {', '.join(SOLVERS)}.")
    return solver


def infer_solver(name: str | None, options: Options) -> Solver:
    """The one named, or else the lasso; the group lasso if an option is given that only it takes."""
    if name:
        return find_solver(name)
    return LASSO if (GROUP_LASSO.accepts - LASSO.accepts).isdisjoint(options.given) else GROUP_LASSO
