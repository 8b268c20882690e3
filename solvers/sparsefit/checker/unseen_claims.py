"""The tests of responses whose every row has weight 0. Their loss is 0, and so are their figures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.checker.claims import Claimed, Points, Test, agree
from sparsefit.checker.solvers import RULES


def _status(solver: str, options: dict[str, Any]) -> Any:
    natural_end = RULES[solver].natural_end
    if natural_end is None:
        return "optimal"
    if options["energy"] is not None:
        return "energy-reached"
    return np.where(np.equal(options["steps"], 0), "steps-reached", natural_end)


def unseen_tests(claimed: Claimed, options: dict[str, Any], points: Points) -> Iterator[Test]:
    figures, status = points.figures, _status(claimed.certificate["solver"], options)
    intercepts = points.intercepts.reshape(len(points.numbers), -1)
    is_zero = ~(points.coefficients.any(axis=1) | intercepts.any(axis=1))
    yield Test("coefficients", is_zero, "some", "none, since no sample has weight")
    expected = {"lambda": 0.0 if options["lambda"] is None else options["lambda"], "dual_scale": 1.0}
    for name in sorted(figures.keys() - {"status", "response"}):
        yield agree(name, figures, expected.get(name, 0.0), 0.0)
    is_interrupted = figures["status"] == "interrupted"
    yield Test(
        "status", (figures["status"] == status) | is_interrupted, figures["status"], status, is_interrupted
    )
    if claimed.profile is not None:
        for name in ("deviances", "null_deviances"):
            recorded = getattr(claimed.profile, name)[points.numbers]
            yield Test(f"model.json:profile.{name}", recorded == 0, recorded, 0.0)
    if claimed.certificate["lambda_max"] == 0:
        yield Test("lambda_max", True, 0.0, 0.0, needs_one=True)
