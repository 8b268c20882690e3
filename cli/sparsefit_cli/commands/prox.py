from typing import Any

import typer

import sparsefit
from sparsefit_cli.commands.options import PROBLEM, takes
from sparsefit_cli.commands.values import group_labels, number_list, weights
from sparsefit_cli.display import streams


@takes({name: PROBLEM[name] for name in ("groups", "group_weights", "smooth", "delta")})
def prox(
    values: str = typer.Option(..., metavar="LIST", help="The point to shrink, such as 3,4."),
    threshold: float = typer.Option(..., metavar="T", help="The factor on the penalty."),
    **given: Any,
) -> None:
    """Print the exact soft, block or smooth shrinkage.

    \b
    Example:
      sparsefit prox --values 3,4 --threshold 2 --groups 1,1
    """
    point = number_list("values", values)
    if given["groups"] is not None:
        given["groups"] = group_labels(given["groups"], None, len(point))
    if given["group_weights"] is not None:
        given["group_weights"] = weights("group_weights", given["group_weights"])
    # Fifteen digits are those that rounding cannot have touched, so 9/5 prints as 1.8.
    streams.write_out(",".join(f"{value:.15g}" for value in sparsefit.prox(point, threshold, **given)) + "\n")
