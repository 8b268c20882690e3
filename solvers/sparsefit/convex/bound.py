"""The constrained lasso: minimize the loss subject to sum_j w_j*|b_j| <= tau.

The norm of the penalized solution falls as lambda rises, so the engine is run in a search for the lambda at
which it is tau. For any feasible b and any lambda >= 0,

    loss(b) - optimum <= gap_lambda(b) + lambda * (tau - norm(b)).
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.convex.rounds import Engine
from sparsefit.convex.segment import along_segment
from sparsefit.convex.steps import ConvexStep, Progress, convex_steps, past_rounding
from sparsefit.driver import Task
from sparsefit.forms import PENALIZED
from sparsefit.kernels import compiled
from sparsefit.model.duality import Evaluation, evaluate, lambda_max
from sparsefit.model.iterates import Iterates
from sparsefit.model.observation import observe
from sparsefit.model.problem import Problem
from sparsefit.model.projection import NO_PROJECTION
from sparsefit.records import record

_PATIENCE = 8
# As shares of lambda_max: below the first, the search is helped by steps along a segment of the path, and
# below the second it tries lambda 0.
_SMALL_LAMBDA, _LEAST_LAMBDA = 1e-4, 1e-13
# Where one rounding of the norm would cost more than the tolerance, the norm aims this far past the bound.
_OVERSHOOT = 2.0**-44


@record
class _Point:
    lam: float
    norm: float
    iterates: Iterates


def _norm(problem: Problem, iterates: Iterates) -> float:
    return float(np.abs(iterates.values[0]) @ problem.penalty.weights[iterates.index])


def _between(problem: Problem, inside: _Point, outside: _Point, bound: float) -> Iterates:
    """The mixture whose norms average to the bound. It is exact once both lie on one segment of the path."""
    share = (bound - inside.norm) / (outside.norm - inside.norm)
    values, intercept = np.zeros(problem.design.shape[1]), 0.0
    for point, part in ((inside, 1 - share), (outside, share)):
        values[point.iterates.index] += part * point.iterates.values[0]
        intercept += part * point.iterates.intercepts[0]
    index = np.flatnonzero(values)
    return observe(problem, index, values[index][None], intercept=intercept)


def _next_lambda(
    recent: deque[_Point], inside: _Point, outside: _Point | None, bound: float, least: float
) -> float:
    """The secant through the last two points, kept within what is known."""
    lam, low = 0.0, inside.lam / 4 if outside is None else outside.lam
    if len(recent) == 2 and recent[0].norm != recent[1].norm:
        far, near = recent
        lam = near.lam + (bound - near.norm) * (near.lam - far.lam) / (near.norm - far.norm)
    if outside is None:
        return max(min(0.98 * lam, 0.98 * inside.lam), low) if inside.lam > least else 0.0
    return lam if low < lam < inside.lam else (low + inside.lam) / 2


def _least_lambda(problem: Problem, top: float) -> float:
    """A long column inflates lambda_max, so measure from what that would be were it like the shortest."""
    lengths = problem.design.norms / problem.penalty.weights
    lengths = lengths[np.isfinite(lengths) & (lengths > 0)]
    return _LEAST_LAMBDA * top * (lengths.min() / lengths.max() if len(lengths) else 1.0)


def _certified(task: Task, iterates: Iterates, lam: float) -> Evaluation:
    evaluation = evaluate(task.problem, iterates, np.array([lam]))
    return past_rounding(task.problem, evaluation, task.stopping, is_idle=False)


def _solved_on_support(task: Task, iterates: Iterates, bound: float) -> Evaluation | None:
    """Two steps along the iterate's segment of the path. The second corrects the rounding of the first."""
    goal, lam = bound, 0.0
    for _ in range(2):
        try:
            reached = along_segment(task.problem, iterates, goal)
        except NO_PROJECTION:
            return None
        if reached is None:
            return None
        iterates, lam = reached
        target = max(task.stopping.relative * iterates.losses[0], task.stopping.absolute)
        if 64 * EPSILON * lam * bound > target:
            goal = bound * (1 + _OVERSHOOT)
    # Where the loss barely curves, the steps are too rough to land on the bound.
    if _norm(task.problem, iterates) > bound * (1 + 1.5 * _OVERSHOOT):
        return None
    return _certified(task, iterates, lam)


def _solve_penalized(task: Task, engine: Engine, start: Iterates, lam: float, share: float) -> Iterates:
    """`share` of the tolerance is all that the penalized problem may use."""
    stopping = task.stopping
    tighter = replace(stopping, relative=share * stopping.relative, absolute=0.1 * stopping.absolute)
    lambdas: Floats = np.array([lam])
    inner = replace(task, stopping=tighter, start=start, lambdas=lambdas, is_path=True)
    engine.retarget(tighter)
    return deque(convex_steps(inner, engine.advance, engine.patience), maxlen=1)[0].points.iterates


def bounded_steps(task: Task, bound: float, engine_for: Callable[[Task], Engine]) -> Iterator[ConvexStep]:
    """`task.start` must be the solution at lambda_max."""
    problem, stopping = task.problem, task.stopping
    top = float(lambda_max(problem, task.start)[0])
    inside, outside = _Point(top, 0.0, task.start), None
    recent, progress = deque([inside], maxlen=2), Progress()
    penalized = replace(task, problem=replace(problem, form=PENALIZED))
    engine = engine_for(penalized)
    evaluation = _certified(task, task.start, top)
    for iteration in range(stopping.iterations + 1):
        figures = evaluation.figures
        figures["iterations"] = iteration
        progress.record(figures)
        # Until the bound is passed, lambda falls by a steady factor, and that has an end of its own.
        is_stuck = inside.lam == 0 or (outside is not None and progress.idle >= _PATIENCE)
        is_floored = outside is not None and figures["gap"][0] <= figures["rounding_floor"][0]
        settled = bool(
            iteration == stopping.iterations or is_stuck or is_floored or stopping.is_met(figures)[0]
        )
        yield ConvexStep(problem, evaluation, settled)
        if settled:
            return
        least = _least_lambda(problem, top) if inside.lam < _SMALL_LAMBDA * top else 0.0
        lam = _next_lambda(recent, inside, outside, bound, least)
        # The penalized objective is larger than the loss, so ask for the loss's share of the tolerance.
        share = 0.1 * figures["primal"][0] / (figures["primal"][0] + lam * bound)
        iterates = _solve_penalized(penalized, engine, recent[-1].iterates, lam, share)
        recent.append(_Point(lam, _norm(problem, iterates), iterates))
        if outside is None:
            progress.idle = 0
        if recent[-1].norm <= bound:
            inside = recent[-1]
        else:
            outside = recent[-1]
        if outside is None:
            evaluation = _certified(task, iterates, lam)
        else:
            # Where lambda is the largest correlation, the gap is tau*lambda - b'c: no rescaling is needed.
            mixed = _between(problem, inside, outside, bound)
            evaluation = _certified(task, mixed, float(lambda_max(problem, mixed)[0]))
        is_hard = lam < _SMALL_LAMBDA * top or progress.idle or compiled.is_near_floor(evaluation.figures)[0]
        if is_hard and not stopping.is_met(evaluation.figures)[0]:
            solved = _solved_on_support(task, evaluation.iterates, bound)
            if solved is not None and stopping.is_met(solved.figures)[0]:
                evaluation = solved
