"""A certificate for anyone's coefficients."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.verify.claims import targets
from sparsefit.verify.gap import Gaps, Referee
from sparsefit.verify.statement import Statement

_WORST = 5


def _violated(statement: Statement, gaps: Gaps, coefficients: Floats, units: int) -> list[dict[str, Any]]:
    violations, used = gaps.violations[0], statement.by_group(np.add, np.abs(coefficients)) > 0
    noise = gaps.residuals.error[0] * gaps.lengths
    return [
        {
            "group": int(group) + 1,
            "nonzero": bool(used[group]),
            "correlation": units * float(gaps.excess[0, group]),
            "threshold": units * float(gaps.thresholds[0, group]),
            "violation": units * float(violations[group]),
        }
        for group in np.argsort(-violations, kind="stable")[:_WORST]
        if violations[group] > noise[group]
    ]


def _broken(statement: Statement, coefficients: Floats, norm: float) -> list[tuple[int | None, str]]:
    """The first few constraints that fail, each with its column if it has one."""
    excluded, options = np.isinf(statement.group_weights[statement.group_of]), statement.options
    rules = {
        "must be zero, as its weight is inf": excluded & (coefficients != 0),
        "must not be negative": options["positive"] & (coefficients < 0),
    }
    broken: list[tuple[int | None, str]] = [
        (int(column), rule) for rule, fails in rules.items() for column in np.flatnonzero(fails)[:_WORST]
    ]
    if options["l1_bound"] is not None and norm > options["l1_bound"]:
        broken.append((None, f"their norm {norm:.10g} exceeds the bound {options['l1_bound']:.10g}"))
    return broken


def audit(
    statement: Statement, coefficients: Floats, intercept: float | None, lam: float, units: int
) -> dict[str, Any]:
    """Without an intercept to judge, the best is assumed. Under an l1 bound, `lam` is found here."""
    options, intercepts = statement.options, None if intercept is None else np.array([intercept])
    responses, bound = np.array(statement.response.T, dtype=np.float64), options["l1_bound"]
    with np.errstate(all="ignore"):
        referee = Referee(statement)

        def at(level: float) -> tuple[float, float, Gaps]:
            gaps = referee.gaps(responses, coefficients[None], intercepts, np.array([level / units]))
            return (
                units * gaps.gap[0] + (0.0 if bound is None else level * max(bound - gaps.norm[0], 0.0)),
                level,
                gaps,
            )

        gap, lam, gaps = at(lam if bound is None else 1.0)
        primal, feasible = units * gaps.primal[0], bool(np.isfinite(gaps.primal[0]))
        if bound is not None:
            # Any lambda gives a valid gap: the largest correlation suits an active bound, and 0 a slack one.
            weights = statement.group_weights
            slack = gaps.norm[0] < bound * (1 - 1e-6)
            levels = [float(np.max(np.where(weights > 0, gaps.excess[0] / weights, 0.0)))] + [0.0] * int(
                slack
            )
            gap, lam, gaps = min(map(at, levels), key=lambda found: found[0])
            primal, feasible = gaps.residuals.loss[0], feasible and bool(gaps.norm[0] <= bound * (1 + 1e-9))
        proved = feasible and bool(gap <= targets(options, np.array(primal)) or gaps.exact_fit[0])
        figures = {
            "lambda": lam,
            "primal": primal,
            "dual": primal - gap,
            "gap": gap,
            "relative_gap": gap / primal if primal else 0.0,
            "dual_scale": gaps.rho[0],
            "kkt_violation": units * gaps.violations.max(),
            "residual_energy": gaps.residuals.energy[0],
        }
        return {
            "status": "optimal" if proved else "not-proved",
            "feasible": feasible,
            **{name: float(value) if np.isfinite(value) else None for name, value in figures.items()},
            "nonzeros": int(np.count_nonzero(coefficients)),
            "broken": [] if feasible else _broken(statement, coefficients, gaps.norm[0]),
            "violated": _violated(statement, gaps, coefficients, units) if feasible else [],
        }
