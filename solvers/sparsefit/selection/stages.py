"""What may come before and after a penalized fit: a first fit that sets its weights, and a refit.

Each has a module of its own, which the commonest run does not import.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.driver import Solver
from sparsefit.errors import InputError, Interrupted
from sparsefit.model.problem import MANY, Problem
from sparsefit.options import Options, check_number, flag
from sparsefit.records import record
from sparsefit.selection.run import Result, Run
from sparsefit.solutions import STATUS_WORDS, Solutions, Status

if TYPE_CHECKING:
    from sparsefit.selection.adaptive import FirstFit
    from sparsefit.selection.refit import Refits

STAGE_KEYWORDS = ("adaptive", "refit")
_NOT_FOR_PURSUITS = {
    "adaptive": "it takes no weights for its atoms",
    "refit": "omp is the pursuit that refits its atoms, and does so at every step",
}


@record
class Stages:
    adaptive: float | None = None  # gamma
    refit: bool = False

    @classmethod
    def of(cls, adaptive: Any, refit: Any) -> Stages:
        """From the keywords, where `adaptive=True` is a gamma of 1."""
        if refit not in (True, False, None):
            raise InputError(f"--refit must be True or False, not {refit!r}.")
        if isinstance(adaptive, bool | np.bool_):
            adaptive = 1.0 if adaptive else None
        return cls(
            None if adaptive is None else check_number("adaptive", adaptive, positive=True), bool(refit)
        )

    @property
    def names(self) -> list[str]:
        return ["adaptive"] * (self.adaptive is not None) + ["refit"] * self.refit

    def check(self, solver: Solver, options: Options) -> None:
        for name in self.names:
            if solver.is_pursuit:
                raise InputError(f"{flag(name)} does not apply to {solver.name}: {_NOT_FOR_PURSUITS[name]}.")
            if options.smooth:
                raise InputError(f"{flag(name)} cannot be combined with --smooth, which selects no features.")
        if self.adaptive is not None and not options.l1_ratio:
            raise InputError("--adaptive cannot be combined with --l1-ratio 0: a ridge takes no weights.")

    def pose(self, run: Run, problem: Problem, share: float = 1.0) -> Posed:
        """From a run and its problem, which in a fold has that `share` of the weight."""
        if self.adaptive is None:
            return Posed(run, problem, None)
        from sparsefit.selection.adaptive import adapted

        run, first = adapted(run, problem, self.adaptive, share)
        weighted = run.data.problem(MANY, problem.design.summary, share)
        return Posed(run, replace(weighted, findings=problem.findings), first)

    def refits(self, run: Run, problem: Problem, points: Solutions, trusts_summary: bool) -> Refits | None:
        if not self.refit:
            return None
        from sparsefit.selection.refit import refit_points

        return refit_points(run, problem, points, trusts_summary)


NO_STAGES = Stages()


@record
class Posed:
    """A problem with its final weights."""

    run: Run
    problem: Problem
    first: FirstFit | None


@record
class StagedFits:
    first: FirstFit | None
    penalized: Solutions
    refits: Refits | None

    @property
    def reported(self) -> Solutions:
        return self.penalized if self.refits is None else self.refits.solutions

    def deviances(self, problem: Problem) -> Floats:
        """Of the reported fits. A refit's objective is its loss, and inf if it kept the penalized fit."""
        from sparsefit.model.deviance import deviances

        own = deviances(problem, self.penalized)
        if self.refits is None:
            return own
        losses = self.refits.solutions.figures["primal"]
        return np.where(np.isfinite(losses), 2 * losses, own)


def stages_of(result: Result) -> StagedFits:
    return StagedFits(result.details.get("first"), result.solutions, result.details.get("refits"))


def with_first(result: Result, first: FirstFit | None) -> Result:
    """Weights from an unfinished fit are a miss, however well the rest went."""
    if first is None:
        return result
    statuses = result.solutions.figures["status"]
    np.maximum(statuses, first.status, out=statuses)
    return replace(result, details=result.details | {"first": first})


def with_refits(result: Result, refits: Refits | None) -> Result:
    """A point's figures stay those of its penalized fit, but its status becomes the worse of the two."""
    if refits is None:
        return result
    statuses, figures = result.solutions.figures["status"], refits.solutions.figures
    columns = {
        "penalized_status": STATUS_WORDS[statuses],
        "refit_status": STATUS_WORDS[figures["status"]],
        "refit_primal": figures["primal"],
        "refit_gap": figures["gap"],
    }
    np.maximum(statuses, figures["status"], out=statuses)
    return replace(result, details=result.details | {"refits": refits, "columns": columns})


def fit_in_stages(run: Run, stages: Stages, job: Callable[[Run], Result]) -> Result:
    """`job` makes one fit or a path. If a refit is interrupted, the result is the penalized one."""
    if not stages.names:
        return job(run)
    if run.data.has_several_responses:
        raise InputError(
            f"{flag(stages.names[0])} takes one support, and each of many responses has its own. Give one "
            "response, or add --joint.",
            about_data=True,
        )
    run, first = replace(run, data=replace(run.data, many=False)), None
    if stages.adaptive is not None:
        from sparsefit.selection.adaptive import adapted

        run, first = adapted(run, run.data.problem(MANY), stages.adaptive)
    result = with_first(job(run), first)
    statuses = result.solutions.figures["status"]
    if statuses.max() == Status.INTERRUPTED:
        return result
    try:
        trusts_summary = result.kind == "path" and not result.problem.plan.streams
        return with_refits(result, stages.refits(run, result.problem, result.solutions, trusts_summary))
    except Interrupted:
        statuses[-1] = Status.INTERRUPTED
        return result
