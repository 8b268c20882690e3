from collections.abc import Iterator
from typing import Any

import numpy as np
import typer

import sparsefit
from sparsefit import InputError
from sparsefit.arrays import Floats
from sparsefit.auditing import certifying_solver
from sparsefit.data.dataset import Dataset
from sparsefit.data.side_files import read_keyed_numbers
from sparsefit.design import memory
from sparsefit.losses import LOSSES
from sparsefit.options import Options
from sparsefit.results.model_file import json_text
from sparsefit_cli.commands.inputs import Inputs, feature_names, opened
from sparsefit_cli.commands.options import (
    DATA,
    PROBLEM,
    REPORT,
    RESOURCES,
    SOLVER,
    SOLVING,
    STRENGTH,
    TABLE,
    TOLERANCES,
    takes,
)
from sparsefit_cli.commands.values import in_feature_order
from sparsefit_cli.commands.verify import NOT_PROVED
from sparsefit_cli.display import streams


def _read_coefficients(path: str, names: list[str], has_intercept: bool) -> tuple[Floats, float | None]:
    """A `feature,coefficient` table, where those left out are zero; or a vector, any intercept first."""
    found: Any = read_keyed_numbers(path)
    intercept = None
    if isinstance(found, dict):
        intercept = found.pop(
            "(intercept)", None if "(Intercept)" in names else found.pop("(Intercept)", None)
        )
        found = np.array(in_feature_order(path, found, names, 0.0))
    elif has_intercept and len(found) == len(names) + 1:
        intercept, found = float(found[0]), found[1:]
    if len(found) != len(names) or not np.isfinite([*found, intercept or 0.0]).all():
        raise InputError(
            f"{path}: needs {len(names)} finite coefficients, one for each feature, "
            f"and has {len(found)} values."
        )
    if intercept and not has_intercept:
        raise InputError(
            f"{path}: has an intercept, and the problem has none. Add --intercept or --standardize."
        )
    return found, intercept


def _require_room(dataset: Dataset, is_quadratic: bool) -> None:
    """Refuse a run that cannot fit before its coefficients are read, which takes less than its vectors."""
    height, width = dataset.matrix.shape
    has_weights = dataset.row_weights is not None
    solving = memory.solving_bytes((height, width), is_quadratic, has_weights, has_folds=False)
    row = memory.CHECKED_CURVED_ROW_BYTES
    if is_quadratic:
        row = memory.CHECKED_ROW_BYTES + memory.CHECKED_OFFSET_ROW_BYTES * (dataset.offset is not None)
    checking = row * height + memory.CHECKED_COLUMN_BYTES * width
    first_set = memory.square_bytes(min(width, memory.FIRST_SET_COLUMNS))
    size = solving + max(checking, first_set)
    memory.budget().require(size, f"the vectors for {height} rows and {width} columns")


def _lines(report: dict[str, Any]) -> Iterator[streams.Line]:
    if report["gap"] is None or not report["feasible"]:
        yield (
            "not proved: the coefficients are infeasible, or so large that the objective overflows",
            "bold red",
        )
        yield from ((f"  {line}", "") for line in report["broken"])
        return
    figures = f"gap {report['gap']:.6g}, relative {report['relative_gap']:.3g}"
    if report["status"] == "optimal":
        yield f"optimal: {figures}", "bold green"
    else:
        yield f"not proved: {figures}, above the tolerance", "bold red"
    yield f"objective  {report['objective']}", "dim"
    yield (
        f"lambda     {report['lambda']:.10g}, primal {report['primal']:.10g}, dual {report['dual']:.10g}",
        "dim",
    )
    for item in report["violated"] if report["status"] != "optimal" else ():
        state = (
            "is nonzero, but its correlation misses the required value by"
            if item["nonzero"]
            else "is zero, but its correlation passes the threshold by"
        )
        yield f"  {item['name']} {state} {item['violation']:.6g} (threshold {item['threshold']:.6g})", ""


@takes(SOLVER | STRENGTH | PROBLEM | TOLERANCES | TABLE | RESOURCES | REPORT)
def certify(
    data: str = DATA,
    coefficients: str = typer.Option(
        ..., metavar="FILE", help="A feature,coefficient table, or a plain vector."
    ),
    **given: Any,
) -> None:
    """Certify anyone's coefficients. Exit 1 if the gap exceeds the tolerance.

    \b
    Example:
      sparsefit certify sample_data/data.npz --lambda 1 --coefficients result/coefficients.csv
    """
    tolerances = {name: given.pop(name) for name in TOLERANCES}
    asked = Options(**{name: given[name] for name in SOLVING if given.get(name) is not None})
    solver = certifying_solver(given["solver"], asked)
    inputs = Inputs.read(data, given, solver)
    dataset = inputs.dataset
    is_quadratic = LOSSES[given["loss"] or "squared"].is_quadratic
    if not given["solver"] and not solver.grouped and dataset.groups is not None and not given["quiet"]:
        streams.note("certifying the plain lasso. For the data's own groups, add --solver group-lasso.")
    with opened(data, dataset, given) as design:
        _require_room(dataset, is_quadratic)
        names = feature_names(dataset)
        values, intercept = _read_coefficients(coefficients, names, inputs.reading.intercept)
        if intercept is None and inputs.reading.intercept:
            if not is_quadratic:
                raise InputError(
                    f"{coefficients}: has no (intercept), which this problem needs. Add it as the first row."
                )
            streams.note(f"{coefficients} has no (intercept), so the best one is assumed.")
        report = sparsefit.certify(
            design,
            dataset.response,
            values,
            intercept_value=intercept,
            solver=solver.name,
            features=names,
            **inputs.keywords,
            **tolerances,
        ).to_dict()
    if given["json"]:
        streams.write_out(json_text(report) + "\n")
    if not given["quiet"] or report["status"] != "optimal":
        streams.write_lines(_lines(report))
    if report["status"] != "optimal":
        raise typer.Exit(NOT_PROVED)
