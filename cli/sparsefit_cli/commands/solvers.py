from sparsefit.frontend import SOLVERS
from sparsefit_cli.display import streams


def solvers() -> None:
    """List the solvers.

    \b
    Example:
      sparsefit solvers
    """
    width = max(map(len, SOLVERS))
    streams.write_lines(
        ((f"{name:<{width}}  {solver.description}", "bold") for name, solver in SOLVERS.items()), stderr=False
    )
