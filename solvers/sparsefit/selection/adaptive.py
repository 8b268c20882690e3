"""The adaptive lasso (Zou, 2006): each group's weight is divided by a power of its length in a first fit.

The first fit is the same problem where its default path ends. With more rows than columns that is close to
the unpenalized fit. With fewer it is a generous screen, and unlike that fit it always exists.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import LONGEST, SHORTEST, Floats
from sparsefit.errors import InputError
from sparsefit.forms import PENALIZED
from sparsefit.model.problem import Problem
from sparsefit.options import LEVELS
from sparsefit.records import record
from sparsefit.selection.path import default_ratio, solve_path
from sparsefit.selection.recording import recorded_weights
from sparsefit.selection.run import Run
from sparsefit.solutions import STATUS_WORDS, Solutions


@record
class FirstFit:
    solutions: Solutions
    gamma: float
    ratio: float  # of its lambda to its lambda_max
    given_weights: Floats

    @property
    def status(self) -> int:
        return int(self.solutions.figures["status"][0])

    def claims(self) -> dict[str, Any]:
        return {
            "gamma": self.gamma,
            "status": STATUS_WORDS[self.status],
            "lambda": self.solutions.figures["lambda"].item(),
            "lambda_ratio": self.ratio,
            "nonzeros": int(self.solutions.figures["nonzeros"][0]),
            "weights": recorded_weights(self.given_weights),
        }


def _first_fit(run: Run, problem: Problem, gamma: float, share: float) -> FirstFit:
    cleared: dict[str, Any] = dict.fromkeys([*LEVELS, "energy", "step"])
    data = replace(run.data, options=replace(run.data.options, algorithm="auto", **cleared))
    run, problem = replace(run, data=data, monitor=None), replace(problem, form=PENALIZED)
    null, tops = run.begin(problem)
    ratio = default_ratio(data.raw.shape)
    last = solve_path(run, problem, null, np.array([ratio * (tops[0] or 1.0)]), True).uninterrupted()
    if share == 1:  # The checker is not asked about a fold's fits.
        run.confirm(last)
    return FirstFit(last, gamma, ratio, data.groups.weights)


def _adapted_weights(problem: Problem, first: FirstFit) -> Floats:
    """v_g/||b_g||^gamma, with the length in the penalty's units and over all outputs. 0 and inf stay."""
    given = first.given_weights
    norms = problem.penalty.group_norms(problem.design.from_input_units(first.solutions.rows.dense(0)))
    lengths = np.hypot.reduce(norms.reshape(len(given), -1), axis=1)
    weights = np.where(given > 0, given / lengths**first.gamma, 0.0)
    if not ((weights > SHORTEST) & (weights < LONGEST))[(given > 0) & (lengths > 0)].all():
        raise InputError(
            f"--adaptive {first.gamma:g} gives a weight beyond 1e-150 to 1e150. Give a smaller power, or "
            "rescale the data."
        )
    return weights


def adapted(run: Run, problem: Problem, gamma: float, share: float = 1.0) -> tuple[Run, FirstFit]:
    """The run with the weights that the first fit to its `problem` gives. A fold has a `share`."""
    first = _first_fit(run, problem, gamma, share)
    weights, data = _adapted_weights(problem, first), run.data
    options = replace(data.options, penalty_weights=weights, group_weights=None)
    data = replace(data, options=options, groups=replace(data.groups, weights=weights))
    return replace(run, data=data), first
