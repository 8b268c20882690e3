"""Basis pursuit denoising: minimize the norm subject to ||r||^2 <= E. At E = 0 it is basis pursuit.

On a segment of the path the energy is linear in lambda^2. For any feasible b and any lambda > 0,

    norm(b) - optimum <= (gap_lambda(b) + (E - ||r||^2)/2) / lambda.

Where lambda would have to be 0, or so small that r/lambda is mostly rounding, `exact_fit.py` finishes.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from sparsefit.arrays import EPSILON
from sparsefit.convex.bound import STRIDE, Point, Search, mixture, spread_out
from sparsefit.convex.exact_fit import dual_vectors, exact_fit
from sparsefit.convex.rounds import Engine
from sparsefit.convex.segment import Segment
from sparsefit.driver import Task
from sparsefit.model.dual_vector import evaluate_at
from sparsefit.model.duality import Evaluation, as_published, norms_of, without_dual
from sparsefit.model.iterates import Iterates
from sparsefit.model.projection import NO_PROJECTION, can_factor
from sparsefit.model.rounding import energy_rounding

_SHARE = 0.4  # of the tolerance, for the penalized problem
_ROUGH = 0.03  # its relative gap while lambda is far from right
_MOST_FALL = 0.02  # that is forced on lambda, when the secant creeps up on the bound without passing it
_NEARLY_EXACT = 1e-4  # A bound under this share of a solution's energy may be met by a limit of solutions.
_STALLED = 0.01  # If a whole stride removes under this share of the excess, least squares may not remove it.


def _lambda_at(energy: float, segment: Segment) -> float:
    return float(np.sqrt(max(energy - segment.energy, 0.0) / segment.slope))


def _better(first: Evaluation, second: Evaluation | None) -> Evaluation:
    """The second, unless its gap is greater."""
    return first if second is None or second.figures["gap"][0] > first.figures["gap"][0] else second


class EnergySearch(Search):
    power = 2

    def __init__(self, task: Task, bound: float, engine_for: Callable[[Task], Engine]) -> None:
        super().__init__(task, bound, engine_for)
        self._roughness = _ROUGH
        self._least_fall = EPSILON
        self._has_tried_zero = False
        self._fit: Iterates | None = None  # an exact one

    def _level(self, iterates: Iterates) -> float:
        return -float(iterates.energies[0])

    def _has_arrived(self, last: Evaluation) -> bool:
        return self._past is not None or self._fit is not None

    def _aim(self) -> float:
        """A little under the bound, so that rounding seldom passes it, if the tolerance can spare that."""
        latest, radius = self._recent[-1], self._bound**0.5
        spare = 0.1 * self._target(norms_of(self._problem, latest.iterates)[0]) * latest.lam
        return max(
            self._bound - min(2 * radius * energy_rounding(self._problem, latest.iterates)[0], spare), 0.0
        )

    def _is_stalled(self) -> bool:
        far, near = self._recent[0], self._recent[-1]
        is_stride = near.lam * STRIDE <= far.lam
        return is_stride and near.level - far.level < _STALLED * (-near.level - self._bound)

    def _improve(self, last: Evaluation) -> Evaluation:
        aim, latest = self._aim(), self._recent[-1]
        lam = min(self._within_bracket(self._secant(-aim), self._least_fall), STRIDE * latest.lam or np.inf)
        if not lam or (self._is_stalled() and not self._has_tried_zero):
            ending = self._at_zero(last, is_last_resort=not lam)
            if ending is not None:
                return ending
        is_near = lam * STRIDE > latest.lam
        if is_near:  # The next step is about the square of this one, and this solve need be no finer.
            self._roughness = (
                min(self._roughness / 4, _ROUGH * (lam / latest.lam - 1) ** 2) if latest.lam else 0.0
            )
        if self._fit is not None:
            self._roughness = 0.0
        relative = _SHARE * self._stopping.relative
        is_rough = self._roughness > relative
        # The gap is divided by lambda, and is held to a share of the norm alone.
        charge = lam * norms_of(self._problem, latest.iterates)[0]
        share = max(charge / (charge - latest.level / 2), _ROUGH * is_rough)
        solved = self._solve(
            lam,
            latest.iterates,
            share * max(relative, self._roughness),
            _SHARE * lam * self._stopping.absolute,
        )
        figures = solved.figures[0]
        is_rough &= figures["gap"] > relative * share * figures["primal"]
        self._record(lam, solved.iterates, -aim, is_rough)
        if is_near and not is_rough:
            self._least_fall = min(100 * self._least_fall, _MOST_FALL)
        return _better(last, self._candidate(aim))

    def _candidate(self, aim: float) -> Evaluation:
        latest = self._recent[-1]
        best = self._certified(latest.iterates, latest.lam)
        for attempt in (self._on_line, self._on_support, self._at_limit):
            if self._is_met(best) and attempt != self._on_line:
                break
            with suppress(*NO_PROJECTION):
                best = _better(best, attempt(aim, best))
        return best

    def _share_between(self, first: Iterates, second: Iterates, aim: float) -> float:
        """How far along their line the energy is `aim`. It is a parabola, known without a pass."""
        step = spread_out(self._problem, second) - spread_out(self._problem, first)
        slope, bend = step @ first.gradients[0], step @ (first.gradients[0] - second.gradients[0])
        excess = first.energies[0] - aim
        return float(excess / (slope + np.copysign(np.sqrt(slope**2 - bend * excess), slope)))

    def _on_line(self, aim: float, best: Evaluation) -> Evaluation | None:
        """The line through two solutions is exact if they lie on one segment of the path."""
        near, far = self._recent[-1], self._recent[0]
        if near.is_rough or -near.level * _NEARLY_EXACT > self._bound:
            return None
        if self._progress.idle and self._past is not None:
            near, far = self._past, self._short
        elif not np.array_equal(*(np.sign(self._support_of(point)) for point in (near, far))):
            return None
        share = self._share_between(near.iterates, far.iterates, aim)
        if not EPSILON < abs(share) <= 1:
            return None
        mixed = mixture(self._problem, near.iterates, far.iterates, share)
        lam = near.lam + share * (far.lam - near.lam)
        is_allowed = lam > 0 and not (self._problem.penalty.positive and (mixed.values < 0).any())
        return self._certified(mixed, lam) if is_allowed else None

    def _support_of(self, point: Point) -> np.ndarray:
        return self._problem.penalty.group_norms(spread_out(self._problem, point.iterates))

    def _on_support(self, aim: float, best: Evaluation) -> Evaluation | None:
        """Two steps along a segment of the path. The second corrects the rounding of the first."""
        latest = self._recent[-1]
        if latest.is_rough or not (self._problem.penalty.singles and self._is_hard(best)):
            return None
        iterates, lam = latest.iterates, 0.0
        for _ in range(2):
            reached = self._along_segment(iterates, partial(_lambda_at, aim))
            if reached is None or not reached[1]:
                return None
            iterates, lam = reached
        return self._certified(iterates, lam)

    def _at_limit(self, aim: float, best: Evaluation) -> Evaluation | None:
        problem, far, near = self._problem, self._recent[0], self._recent[-1]
        ratio = (far.lam / near.lam) ** 2 * near.level / far.level
        if not (self._bound < -_NEARLY_EXACT * near.level and near.lam < far.lam and ratio < 1.1):
            return None
        fit = exact_fit(problem, far, near, aim**0.5, is_thorough=ratio < 1.001)
        if fit is None:
            return None
        self._fit = point = fit
        norm = norms_of(problem, fit)[0]
        if (-near.level * self._bound) ** 0.5 / near.lam > _SHARE * self._target(norm) and fit.energies[
            0
        ] < aim:
            # The bound leaves room that the tolerance cannot waste, so go back towards the solution.
            point = mixture(
                problem,
                fit,
                near.iterates,
                float(np.sqrt((aim - fit.energies[0]) / (-near.level - fit.energies[0]))),
            )
        found, gap = None, np.inf
        for round_, dual in enumerate(dual_vectors(problem, near, point, _SHARE * self._target(norm) / norm)):
            evaluation = evaluate_at(problem, point, dual, self._bound)
            found = evaluation if found is None else _better(found, evaluation)
            if self._is_met(found) or (round_ > 2 and not evaluation.figures["gap"][0] < gap / 2):
                break
            gap = evaluation.figures["gap"][0]
        return found

    def _at_zero(self, last: Evaluation, is_last_resort: bool) -> Evaluation | None:
        """Least squares, which proves the bound out of reach if its dual value is above it. None to go on."""
        problem, latest, stopping = self._problem, self._recent[-1], self._stopping
        self._has_tried_zero = True
        ending = last
        if can_factor(problem, problem.design.shape[1]) and not np.isfinite(last.figures["gap"][0]):
            solved = self._solve(0.0, latest.iterates, _SHARE * stopping.relative, _SHARE * stopping.absolute)
            [figures] = as_published(self._penalized.problem, solved).figures
            ending = as_published(problem, without_dual(problem, solved.iterates, np.zeros(1)))
            least = 2 * (figures["dual"] - figures["rounding_floor"])
            if np.isinf(ending.figures["gap"][0]) and least > self._bound and self._is_met(solved):
                ending.figures["_is_out_of_reach"] = ending.figures["_is_delicate"] = is_last_resort = True
        if not is_last_resort:
            return None
        self._short = Point(0.0, latest.level, latest.iterates)
        return ending
