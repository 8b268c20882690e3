"""Choosing a point of a path by an information criterion: -2*log-likelihood, plus a charge for complexity.

AIC charges 2 for each degree of freedom, and BIC log(n). The extended BIC (Chen and Chen, 2008) adds twice
the logarithm of the number of supports of that size.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.driver import Solver
from sparsefit.errors import InputError, Interrupted
from sparsefit.losses import LOSSES
from sparsefit.model.data import Data
from sparsefit.model.deviance import null_deviances
from sparsefit.model.problem import Problem
from sparsefit.options import Options
from sparsefit.prediction import LinearModel
from sparsefit.selection.freedom import Freedom
from sparsefit.selection.run import Result
from sparsefit.selection.stages import StagedFits, stages_of
from sparsefit.solutions import FIRST_MISS, Status
from sparsefit.threads.deadline import OutOfTime, check_time

CRITERIA = ("aic", "bic", "ebic")
# A sum of squares under this share of the response's is an exact fit, and the rest of it is rounding.
_EXACT_FIT = 4e-20


def check_criterion(criterion: Any, solver: Solver, options: Options) -> None:
    if not isinstance(criterion, str) or criterion not in CRITERIA:
        hint = " `sparsefit cv` chooses by held-out error." * (str(criterion) in ("min", "1se"))
        raise InputError(
            f"--select must be one of {', '.join(CRITERIA)} for a path, not {criterion!r}.{hint}"
        )
    if reason := LOSSES[options.loss].why_no_likelihood:
        fault = f"--loss {options.loss}: {reason}"
    elif solver.is_pursuit and not solver.refits:
        fault = (
            f"{solver.name}: it fits its atoms only in part, so their number is not its degrees of freedom"
        )
    elif options.smooth:
        fault = "--smooth, which selects no features"
    else:
        return
    raise InputError(f"--select cannot be combined with {fault}. Use `sparsefit cv`.")


def _deviances(fits: StagedFits, problem: Problem) -> Floats:
    deviances = fits.deviances(problem)
    if not problem.loss.is_quadratic:
        return deviances
    return np.maximum(deviances, max(_EXACT_FIT * null_deviances(problem)[0], np.finfo(np.float64).tiny))


def _log_supports(data: Data, weights: Floats, model: LinearModel) -> Floats:
    """log(choose(P, k)) at each point, which uses k of the P groups that `weights` leave to be chosen."""
    is_candidate = (weights > 0) & np.isfinite(weights)
    used, groups, count = model.by_feature(), data.groups.membership(), np.count_nonzero(is_candidate)
    sizes = [is_candidate[np.unique(groups[own])].sum() for own in np.split(used.columns, used.starts[1:-1])]
    return np.array([math.lgamma(count + 1) - math.lgamma(k + 1) - math.lgamma(count - k + 1) for k in sizes])


def _scores(result: Result, criterion: str) -> dict[str, Floats]:
    """The columns that path.csv gains. A point that cannot be chosen has the criterion inf."""
    data, figures, fits = result.run.data, result.solutions.figures, stages_of(result)
    model = LinearModel(fits.reported.rows, fits.reported.figures["intercept"])
    size, deviances = result.problem.loss.sample_size, _deviances(fits, result.problem)
    if size <= 1:
        raise InputError(
            f"--select counts a row's weight as its copies, and so finds a sample of {size:g}. "
            "Rescale --row-weights to sum to the number of observations."
        )
    has_penalty = fits.refits is None and not result.run.solver.is_pursuit
    freedom = Freedom(result.problem, model)
    degrees = np.full(len(figures), np.inf)
    for point in np.flatnonzero(figures["status"] != Status.NO_OPTIMUM).tolist():
        check_time()
        degrees[point] = freedom.at(point, figures["lambda"].item(point) if has_penalty else None)
    values = degrees * (2.0 if criterion == "aic" else math.log(size))
    if data.loss_kind.is_quadratic:
        # The variance is that of the fit's own residuals. It falls to 0 as the fit nears the data, and
        # every criterion with it.
        values += np.where(degrees <= size / 2, size * np.log(deviances / size), np.inf)
    else:
        values += deviances
    if criterion == "ebic":
        weights = data.groups.weights if fits.first is None else fits.first.given_weights
        values += 2 * _log_supports(data, weights, model)
    return {"deviance": deviances, "degrees_of_freedom": degrees, criterion: values}


def best_point(criterion: str, columns: dict[str, Any], over_lambda: bool) -> dict[str, Any]:
    """The certificate's `selection`, from the columns of path.csv. Of equal values, the simplest wins."""
    levels = columns["lambda" if over_lambda else "iterations"]
    order = np.argsort(-levels if over_lambda else levels, kind="stable")
    values = columns[criterion][order]
    point = int(order[values.argmin()])
    level = {"lambda": levels.item(point)} if over_lambda else {"steps": int(levels[point])}
    figures = {name: columns[name].item(point) for name in ("primal", "gap") if over_lambda}
    return {
        "criterion": criterion,
        "point": point + 1,
        **level,
        "nonzeros": int(columns["nonzeros"][point]),
        **{name: value if math.isfinite(value) else None for name, value in figures.items()},
        "value": columns[criterion].item(point),
        "degrees_of_freedom": columns["degrees_of_freedom"].item(point),
        "at_edge": bool(values[np.isfinite(values)][-1] == values.min()),
    }


def with_selection(result: Result, criterion: str) -> Result:
    """A path marks no point if it was interrupted, has no optimum anywhere, or missed and is out of time."""
    figures = result.solutions.figures
    statuses, over_lambda = figures["status"], not result.run.solver.is_pursuit
    if statuses.max() == Status.INTERRUPTED or statuses.min() == Status.NO_OPTIMUM:
        return result
    try:
        columns = _scores(result, criterion)
    except OutOfTime:
        if statuses.max() >= FIRST_MISS:
            return result
        raise InputError(
            "--time-limit ran out after the path was solved, but before --select had every point's degrees "
            "of freedom. Allow more time, or leave out --select."
        ) from None
    except Interrupted:
        statuses[-1] = Status.INTERRUPTED
        if "refits" in result.details:
            result.details["columns"]["penalized_status"][-1] = Status.INTERRUPTED.word
        return result
    if not np.isfinite(columns[criterion]).any():
        raise InputError(
            "--select considers fits with at most half as many degrees of freedom as there are rows, counted "
            "by their weight, and this path has none. Give larger --lambdas, or free fewer columns."
        )
    selection = best_point(
        criterion, columns | {name: figures[name] for name in figures.dtype.names or ()}, over_lambda
    )
    columns = result.details.get("columns", {}) | columns
    return replace(result, details=result.details | {"selection": selection, "columns": columns})
