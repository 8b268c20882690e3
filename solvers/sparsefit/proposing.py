"""The tight solve behind `certify`. It only proposes coefficients: the checker proves what they show."""

from __future__ import annotations

from dataclasses import replace

from sparsefit.certificate import separation_of
from sparsefit.checker.audit import Proposal
from sparsefit.errors import InputError, Interrupted
from sparsefit.model.problem import Problem
from sparsefit.model.screening import Screening
from sparsefit.monitor import Monitor
from sparsefit.registry import SOLVERS
from sparsefit.selection.run import Run, fit_one
from sparsefit.solutions import Status

# A zero is proved to about the root of the gap. Much less is under the rounding of most problems.
_TOLERANCE = 1e-13


def propose(run: Run, problem: Problem, lam: float) -> Proposal | None:
    """None if the solve does not fit in memory. It starts from zero, whatever is being judged."""
    options, monitor = run.data.options, run.monitor or Monitor()
    if problem.form.has_given_lambda:
        options = replace(options, lam=lam / run.solver.lambda_units, alpha=None, lambda_ratio=None)
    stopping = replace(run.stopping, relative=min(_TOLERANCE, run.stopping.relative / 16), absolute=0.0)
    solver = SOLVERS["lasso"] if run.solver.is_pursuit else run.solver
    tight = replace(run, solver=solver, data=replace(run.data, options=options), stopping=stopping)
    try:
        result = fit_one(tight, problem)
        evaluate = result.last.evaluation if result.last else None
        stand_ins = Screening(problem, evaluate, stopping.seconds_left()).stand_ins()
    except (InputError, MemoryError) as error:
        reason = str(error) if isinstance(error, InputError) else "memory ran out."
        monitor.note(f"the problem was not solved, so the gap may be far above the true excess: {reason}")
        return None
    [figures] = result.solutions.figures
    if figures["status"] == Status.INTERRUPTED:
        raise Interrupted
    return Proposal(
        result.solutions.rows.dense(0),
        figures["intercept"] if options.fits_intercept else None,
        float(figures["lambda"]),
        stand_ins=stand_ins,
        dual_vector=result.solutions.dual_vectors.get(0),
        is_cut_short=figures["status"] == Status.BUDGET_EXHAUSTED,
        separation=separation_of(result) if figures["status"] == Status.NO_OPTIMUM else None,
    )
