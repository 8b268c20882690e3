"""A path whose ridge moves with lambda: lambda*(R*penalty + (1 - R)/2*||b||^2), where R is `l1_ratio`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.driver import Task, drive
from sparsefit.model.iterates import Iterates
from sparsefit.model.problem import Findings, Problem
from sparsefit.selection.run import Run
from sparsefit.solutions import Solutions


def _with_ridge(problem: Problem, ridge: float, findings: Findings) -> Problem:
    """Add to the ridge of every group that has a weight."""
    penalty = problem.penalty
    ridges = np.where(penalty.weights > 0, ridge, 0.0)
    if penalty.ridges is not None:
        ridges += penalty.ridges
    single = None if problem.single is None else _with_ridge(problem.single, ridge, findings)
    return replace(problem, penalty=replace(penalty, ridges=ridges), single=single, findings=findings)


def solve_elastic_net(
    run: Run, problem: Problem, start: Iterates, lambdas: Floats, trusts_summary: bool
) -> Solutions:
    """An engine holds one ridge, so each lambda is a solve of its own, from the solution before it.

    Each point's figures are those of that solve, whose lambda is R times the path's.
    """
    # A ridge rules out separation along its columns, which says nothing of the problem at lambda 0.
    findings = Findings()
    parts = []
    for lam in lambdas.tolist():
        ridge = lam * (1 - run.l1_ratio)
        own = _with_ridge(problem, ridge, findings) if ridge else problem
        threshold = np.array([lam * run.l1_ratio])
        task = Task(own, run.data.options, run.stopping, start, threshold, True, trusts_summary)
        outcome = drive(run.solver, task)
        parts.append(outcome.solutions)
        if outcome.interrupted:
            break
        evaluation = outcome.last.evaluation()
        assert evaluation is not None
        start = evaluation.iterates
    return Solutions.join(parts)
