"""The constrained lasso: minimize the loss subject to sum_j w_j*|b_j| <= tau.

The norm of the penalized solution falls as lambda rises, so the engine is run in a search for the lambda at
which it is tau. For any feasible b and any lambda >= 0,

    loss(b) - optimum <= gap_lambda(b) + lambda * (tau - norm(b)).
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sparsefit.arrays import EPSILON, Floats
from sparsefit.convex.engine import Engine
from sparsefit.convex.steps import ConvexStep, Progress, convex_steps
from sparsefit.driver import Task
from sparsefit.model.duality import Evaluation, evaluate, lambda_max
from sparsefit.model.iterates import Iterates, observe
from sparsefit.model.problem import Problem
from sparsefit.records import record


@record
class _Point:
    lam: float
    norm: float
    iterates: Iterates


def _norm(problem: Problem, iterates: Iterates) -> float:
    return float(np.abs(iterates.values[0]) @ problem.penalty.weights[iterates.index])


def _constrained(problem: Problem, iterates: Iterates, bound: float, lam: float) -> Evaluation:
    evaluation = evaluate(problem, iterates, np.array([lam]))
    figures = evaluation.figures
    figures["primal"] = iterates.energies / 2
    figures["gap"] += lam * max(bound - _norm(problem, iterates), 0.0)
    figures["dual"] = figures["primal"] - figures["gap"]
    figures["rounding_floor"] += 4 * EPSILON * lam * bound
    return evaluation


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
    recent: deque[_Point], inside: _Point, outside: _Point | None, bound: float, top: float
) -> float:
    """The secant through the last two points, kept within what is known."""
    lam, low = 0.0, inside.lam / 4 if outside is None else outside.lam
    if len(recent) == 2 and recent[0].norm != recent[1].norm:
        far, near = recent
        lam = near.lam + (bound - near.norm) * (near.lam - far.lam) / (near.norm - far.norm)
    if outside is None:
        return max(min(0.98 * lam, 0.98 * inside.lam), low) if inside.lam > 1e-7 * top else 0.0
    return lam if low < lam < inside.lam else (low + inside.lam) / 2


def bounded_steps(task: Task, bound: float) -> Iterator[ConvexStep]:
    """`task.start` must be the solution at lambda_max."""
    problem, stopping = task.problem, task.stopping
    top = float(lambda_max(problem, task.start)[0])
    inside, outside = _Point(top, 0.0, task.start), None
    recent, progress, engine = deque([inside], maxlen=2), Progress(), Engine(task)
    evaluation = _constrained(problem, task.start, bound, top)
    for iteration in range(stopping.iterations + 1):
        figures = evaluation.figures
        figures["iterations"] = iteration
        progress.record(figures[0])
        spent = iteration == stopping.iterations or progress.idle >= 8 or inside.lam == 0
        settled = bool(
            spent or stopping.is_met(figures)[0] or figures["gap"][0] <= figures["rounding_floor"][0]
        )
        yield ConvexStep(problem, evaluation, settled)
        if settled:
            return
        lam = _next_lambda(recent, inside, outside, bound, top)
        lambdas: Floats = np.array([lam])
        # The penalized objective is larger than the loss, so ask for the loss's share of the tolerance.
        share = 0.1 * figures["primal"][0] / (figures["primal"][0] + lam * bound)
        tighter = replace(stopping, relative=share * stopping.relative, absolute=0.1 * stopping.absolute)
        inner = replace(task, stopping=tighter, start=recent[-1].iterates, lambdas=lambdas, is_path=True)
        engine.retarget(tighter)
        iterates = deque(convex_steps(inner, engine.advance, engine.patience), maxlen=1)[0].points.iterates
        recent.append(_Point(lam, _norm(problem, iterates), iterates))
        inside, outside = (recent[-1], outside) if recent[-1].norm <= bound else (inside, recent[-1])
        if outside is None:
            evaluation = _constrained(problem, iterates, bound, lam)
        else:
            # Where lambda is the largest correlation, the gap is tau*lambda - b'c: no rescaling is needed.
            mixed = _between(problem, inside, outside, bound)
            evaluation = _constrained(problem, mixed, bound, float(lambda_max(problem, mixed)[0]))
