"""Testing one half of a stability selection: its fit, against every column, and what it is said to select."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.checker.claims import Figures, Points, Test, agree
from sparsefit.checker.convex_claims import Recomputed
from sparsefit.checker.fold import Filled, Fold
from sparsefit.checker.referee import Referee
from sparsefit.checker.statement import Statement


def groups_in_use(statement: Statement, coefficients: Floats) -> Indices:
    """The penalized features or groups that have a coefficient in any output."""
    single = statement.single
    groups = np.unique(single.group_of[coefficients.any(axis=0)])
    return groups[single.group_weights[groups] > 0]


def half_tests(
    whole: Statement, rows: Mask, filled: Filled, coefficients: Floats, intercept: Floats, figures: Figures
) -> Iterator[Test]:
    """The problem is that of these `rows` alone, with half of the ridge and of l1."""
    halved = {name: whole.options[name] / 2 for name in ("ridge", "l1")}
    statement = replace(Fold(whole, ~rows, filled).statement, options=whole.options | halved)
    intercepts = intercept.reshape(1, *whole.intercept_shape)
    points = Points(figures, whole.fit_response[None], coefficients.reshape(1, -1), intercepts)
    found = Recomputed(Referee(statement), points, 1)
    yield Test("feasibility", found.plain.is_feasible, "a feasible fit", "one that is not")
    yield Test("intercept", whole.options["intercept"] or not intercept.any(), intercept.tolist(), 0)
    yield agree("primal", figures, found.primal, found.allowed + found.primal_error)
    if figures["status"][0] == "optimal":
        yield Test("gap", found.is_gap_proved() & (figures["gap"] >= 0), figures["gap"], found.bound)
        yield Test("status", found.is_optimal, "optimal", f"a gap of {found.bound[0]:.3g}")
