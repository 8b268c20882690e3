"""Several solvers on one problem, all scored on the lasso's objective."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sparsefit.driver import Solver, Stopping
from sparsefit.errors import InputError
from sparsefit.model.data import form_of
from sparsefit.model.duality import evaluate
from sparsefit.model.groups import partition
from sparsefit.model.observation import observe_coefficients
from sparsefit.options import Options
from sparsefit.selection.run import Run, fit_one
from sparsefit.solutions import Status

# Options that steer one solver. Any other that a solver lacks would change the problem, so it sits out.
_STEERING = {
    "lam",
    "steps",
    "energy",
    "tol",
    "abs_tol",
    "algorithm",
    "step",
    "groups",
    "group_size",
    "group_weights",
}


def compare_solvers(lasso: Run, solvers: Sequence[Solver]) -> Iterator[dict[str, Any]]:
    """Penalized-mp's objective has no 1/2, so it runs at twice the lambda to aim at the same minimizer."""
    lasso.require_level()
    data = lasso.data
    if data.has_several_responses or not form_of(data.options).has_given_lambda:
        raise InputError(
            "compare takes one fit at one lambda: not --l1-bound, nor --energy alone, "
            "nor many responses without --joint."
        )
    problem = lasso.data.problem()
    lambdas = lasso.lambdas(problem, lasso.begin(problem)[1])
    given = {
        name: getattr(data.options, name)
        for name in data.options.given
        if name not in ("alpha", "lambda_ratio")
    }
    for solver in solvers:
        lacks_groups = solver.grouped and not {"groups", "group_size"} & given.keys()
        if lacks_groups or given.keys() - solver.accepts - _STEERING:
            continue
        lam = float(lambdas[0]) * solver.lambda_units if solver.lambda_units else None
        accepted: dict[str, Any] = {name: value for name, value in given.items() if name in solver.accepts}
        accepted["lam"] = lam
        if not solver.is_pursuit:
            accepted.pop("energy", None)
        options = Options(**accepted)
        own = replace(data, options=options, groups=partition(options, data.raw.shape[1], solver.grouped))
        run = Run(solver, own, Stopping.of(options), None)
        solutions = fit_one(run).solutions.uninterrupted()
        seconds, figures = run.stopping.elapsed(), solutions.figures[0]
        iterates = observe_coefficients(problem, solutions.rows.dense(0), figures["intercept"])
        score = evaluate(problem, iterates, lambdas).figures[0]
        status = Status(figures["status"]).word
        target = lasso.stopping.target(score["primal"])
        if status == "optimal" and solver.grouped and score["gap"] > target and not score["_exact_fit"]:
            status = "own-optimum"  # The gap beside it is the lasso's.
        yield {
            "solver": solver.name,
            "lambda": lam,
            "status": status,
            "energy": score["residual_energy"].item(),
            "objective": score["primal"].item(),
            "gap": score["gap"].item(),
            "nonzeros": figures["nonzeros"].item(),
            "seconds": seconds,
        }
