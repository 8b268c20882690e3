"""Basis pursuit denoising: minimize the norm subject to ||r||^2 <= E. At E = 0 it is basis pursuit.

On a segment of the path the energy is linear in lambda^2. For any feasible b and any lambda > 0,

    norm(b) - optimum <= (gap_lambda(b) + (E - ||r||^2)/2) / lambda.

At first the engine moves lambda itself, within its rounds, which costs no more than one solve. If that stops
gaining, each lambda is solved in full. Where lambda would have to be 0, or so small that r/lambda is mostly
rounding, `exact_fit.py` finishes.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from sparsefit.arrays import EPSILON
from sparsefit.convex.aiming import Aim
from sparsefit.convex.bound import STRIDE, Point, Search, mixture
from sparsefit.convex.exact_dual import dual_vectors
from sparsefit.convex.exact_fit import exact_fit, has_settled, last_lambda, refined
from sparsefit.convex.rounds import Engine
from sparsefit.convex.segment import Segment
from sparsefit.convex.steps import Pacer
from sparsefit.driver import Task
from sparsefit.kernels import compiled
from sparsefit.model.dual_vector import evaluate_at
from sparsefit.model.duality import Evaluation, as_published, evaluate, lambda_max, norms_of, without_dual
from sparsefit.model.iterates import Iterates
from sparsefit.model.projection import NO_PROJECTION, can_factor
from sparsefit.model.rounding import energy_rounding
from sparsefit.threads.deadline import OutOfTime

_SHARE = 0.4  # of the tolerance, for a lambda that is solved in full
_SPARE = 0.1  # of the tolerance, for an energy that is under its bound
_ENERGY_PRECISION = 1e-3  # A gap of this share of the loss settles the energy to a few per cent.
_IDLE_ROUNDS = 3  # after which the engine is no longer left to move lambda
_LEAST_STRIDE = 1.5
_MOST_FALL = 0.02  # that is forced on lambda, when the secant creeps up on the bound without passing it
_DEEP = 1e-5  # Under this share of lambda_max, an exact fit is tried even if the support seems unsettled.
_NEARLY_EXACT = 1e-4  # A bound under this share of a solution's energy may be met by a limit of solutions.
# If this many strides in a row each remove under this share of the excess, least squares may not remove it.
_STALLS, _STALLED = 2, 0.02


def _lambda_at(energy: float, segment: Segment) -> float:
    return float(np.sqrt(max(energy - segment.energy, 0.0)) / np.sqrt(segment.slope))


def _doubt(evaluation: Evaluation) -> float:
    return float(max(evaluation.figures["gap"][0], evaluation.figures["rounding_floor"][0]))


def _better(first: Evaluation, second: Evaluation | None) -> Evaluation:
    """The second, unless it proves less."""
    return first if second is None or _doubt(second) > _doubt(first) else second


class EnergySearch(Search):
    """A point's level is minus its energy."""

    def __init__(self, task: Task, bound: float, engine_for: Callable[[Task], Engine]) -> None:
        super().__init__(task, bound, engine_for)
        self._pacer = Pacer(task)
        self._round: Evaluation | None = None  # the engine's last, while it moves lambda itself
        self._patience, self._least_miss = _IDLE_ROUNDS, np.inf
        self._least_fall = EPSILON
        self._stalls = 0
        self._exact_fit: Iterates | None = None

    def _level(self, iterates: Iterates) -> float:
        return -float(iterates.energies[0])

    def _has_arrived(self) -> bool:
        is_at_limit = self._exact_fit is not None and self._is_nearly_exact()
        return not self._patience and (self._past is not None or is_at_limit)

    def _is_nearly_exact(self) -> bool:
        return self._bound < -_NEARLY_EXACT * self._recent[-1].level

    def _norm(self, iterates: Iterates) -> float:
        return float(norms_of(self._problem, iterates)[0])

    def _aim(self) -> float:
        """A little under the bound, so that rounding seldom passes it, if the tolerance can spare that."""
        latest = self._recent[-1]
        rounding = 2 * self._bound**0.5 * energy_rounding(self._problem, latest.iterates)[0]
        spare = _SPARE * self._stopping.target(self._norm(latest.iterates)) * latest.lam
        return float(max(self._bound - min(rounding, spare), 0.0))

    def _improve(self, last: Evaluation) -> Evaluation:
        start = self._task.start
        if (
            self._recent[-1].iterates is start
            and start.energies[0] < EPSILON * self._problem.loss.residual_size**2
        ):
            # The unpenalized columns may fit exactly, and lambda_max be only their rounding.
            with suppress(*NO_PROJECTION):
                fit = refined(self._problem, start, self._bound**0.5)
                if fit is not None:
                    self._is_exhausted = True
                    return self._with_dual_vector(fit)
        is_at_bottom = self._past is None and self._is_at_bottom(self._recent[-1].lam)
        if is_at_bottom and self._recent[-1].is_rough:
            is_at_bottom, self._patience = False, 0
        if is_at_bottom or self._stalls == _STALLS:
            self._stalls += 1  # It is tried once.
            proof = None if np.isfinite(last.figures["gap"][0]) else self._out_of_reach()
            if proof is not None or is_at_bottom:
                self._is_exhausted = True
                return proof or last
        aim = self._aim()
        with suppress(OutOfTime):
            if self._patience:
                self._approach(aim)
            else:
                self._solve_next(aim)
        far, near = self._recent[0], self._recent[-1]
        if self._stalls < _STALLS and near.lam * _LEAST_STRIDE < far.lam:
            is_stalled = near.level - far.level < _STALLED * (-near.level - self._bound)
            self._stalls = self._stalls + 1 if is_stalled else 0
        return _better(last, self._candidate(aim))

    def _approach(self, aim: float) -> None:
        """One round, in which lambda falls by a stride or to where the energy is `aim`."""
        problem, latest = self._penalized.problem, self._recent[-1]
        start = self._round or evaluate(problem, latest.iterates, np.array([latest.lam]))
        # Correlations that are still far past the last lambda hold the next one back.
        least = min(max(float(lambda_max(problem, latest.iterates)[0]), latest.lam) / STRIDE, latest.lam)
        is_near = abs(latest.level + aim) < _STALLED * aim
        guess = latest.lam if is_near else min(max(self._secant(-aim, 2), least), latest.lam)
        self._round = self._pacer.run(self._engine.approach, start, Aim(aim, guess if aim else least, least))
        [figures] = self._round.figures
        lam = float(figures["lambda"])
        relative, absolute = self._tolerances(lam, self._round.iterates, lam)
        is_rough = not figures["gap"] <= max(relative * figures["primal"], absolute)
        point = self._record(lam, self._round.iterates, is_rough)
        if not is_rough:
            self._bracket(point, -aim)
        miss = (figures["gap"] + abs(figures["residual_energy"] - aim) / 2) / figures["primal"]
        if lam * _LEAST_STRIDE < latest.lam:
            self._patience, self._least_miss = _IDLE_ROUNDS, np.inf
        elif miss < self._least_miss / 2 and not compiled.is_near_floor(self._round.figures)[0]:
            self._patience, self._least_miss = _IDLE_ROUNDS, miss
        else:
            self._patience -= 1

    def _solve_next(self, aim: float) -> None:
        latest = self._recent[-1]
        lam, start = latest.lam, latest.iterates
        if latest.is_rough and self._exact_fit is not None:
            # Only the dual point is lacking, and r/lambda gives it with less rounding at a larger lambda.
            higher = min(last_lambda(self._problem, self._exact_fit), self._top / STRIDE)
            lam, start = (higher, self._exact_fit) if higher > STRIDE * lam else (lam, start)
        if not latest.is_rough:
            # The secant through a rough solution may point the wrong way.
            lam = self._secant(-aim, 2)
            if (lam - latest.lam) * (latest.level + aim) < 0:
                lam = latest.lam * (aim / -latest.level) ** 0.5 if latest.level else np.inf
            lam = min(self._within_bracket(lam, self._least_fall), STRIDE * latest.lam)
            self._least_fall = (
                min(100 * self._least_fall, _MOST_FALL) if lam * _LEAST_STRIDE > latest.lam else EPSILON
            )
        solved = self._solve(lam, start, *self._tolerances(lam, latest.iterates, latest.lam))
        self._bracket(self._record(lam, solved.iterates), -aim)

    def _tolerances(self, lam: float, near: Iterates, solved_at: float) -> tuple[float, float]:
        """Those of a full solve. Its gap is divided by lambda, and is held to a share of the norm alone."""
        stopping, charge = self._stopping, lam * self._norm(near)
        loss = near.losses[0] * max(lam / solved_at, 1.0) ** 2
        relative = min(_SHARE * stopping.relative * charge, _ENERGY_PRECISION * loss) / (charge + loss)
        return relative, min(_SHARE * stopping.absolute * lam, _ENERGY_PRECISION * loss)

    def _candidate(self, aim: float) -> Evaluation:
        latest = self._recent[-1]
        best = self._certified(latest.iterates, latest.lam)
        for attempt in (self._at_limit, self._on_line, self._on_support, self._past_rounding):
            if self._is_met(best):
                break
            with suppress(*NO_PROJECTION):
                best = _better(best, attempt(aim, best))
        # The checker also confirms a gap that misses.
        best.figures["_is_delicate"] |= best.figures["gap"] > self._stopping.target(best.figures["primal"])
        return best

    def _share_towards(self, lower: Iterates, higher: Iterates, aim: float) -> float:
        """How far from the lower energy towards the higher it is `aim`: a parabola, known without a pass."""
        step = higher.spread_out() - lower.spread_out()
        slope, bend = -step @ lower.gradients[0], step @ (lower.gradients[0] - higher.gradients[0])
        room = aim - lower.energies[0]
        return float(room / bend / (slope / bend + np.sqrt((slope / bend) ** 2 + room / bend)))

    def _on_line(self, aim: float, best: Evaluation) -> Evaluation | None:
        """The line through two solutions is exact if they lie on one segment of the path."""
        problem = self._problem
        higher, lower = sorted(self._recent, key=lambda point: point.level)
        if self._progress.idle and self._past is not None:
            higher, lower = self._short, self._past
        elif higher.is_rough or lower.is_rough or not self._share_support(higher, lower):
            return None
        share = self._share_towards(lower.iterates, higher.iterates, aim)
        lam = lower.lam + share * (higher.lam - lower.lam)
        if not (-1 <= share <= 2 and lam * STRIDE > lower.lam):
            return None
        mixed = mixture(problem, lower.iterates, higher.iterates, share)
        return None if problem.penalty.positive and (mixed.values < 0).any() else self._certified(mixed, lam)

    def _share_support(self, *points: Point) -> bool:
        first, second = (point.iterates.spread_out() != 0 for point in points)
        return np.array_equal(first, second)

    def _on_support(self, aim: float, best: Evaluation) -> Evaluation | None:
        """Two steps along a segment of the path. The second corrects the rounding of the first."""
        latest = self._recent[-1]
        if latest.is_rough or not (aim and self._problem.penalty.singles and self._is_hard(best)):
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
        if not self._is_nearly_exact():
            return None
        if self._patience and near.lam > _DEEP * self._top and not has_settled(problem, far, near):
            return None
        self._exact_fit = fit = exact_fit(problem, far, near, aim**0.5)
        if fit is None:
            return None
        # Room under the bound is worth sqrt(E)*||theta|| of the norm, which the tolerance may not spare.
        worth = (-near.level) ** 0.5 / near.lam * aim**0.5
        if worth > _SPARE * self._stopping.target(self._norm(fit)) and fit.energies[0] < aim:
            fit = mixture(problem, fit, near.iterates, self._share_towards(fit, near.iterates, aim))
        else:
            self._patience = 0
        return self._with_dual_vector(fit)

    def _past_rounding(self, aim: float, best: Evaluation) -> Evaluation | None:
        """A stored dual point can be corrected where r/lambda cannot."""
        return self._with_dual_vector(best.iterates) if compiled.is_near_floor(best.figures)[0] else None

    def _with_dual_vector(self, iterates: Iterates) -> Evaluation:
        problem, norm = self._problem, self._norm(iterates)
        found = as_published(problem, without_dual(problem, iterates, np.zeros(1)))
        if not norm:
            return found
        tolerance = max(_SHARE * self._stopping.target(norm) / norm, EPSILON)
        for dual in dual_vectors(problem, self._recent[-1], iterates, tolerance):
            found = _better(found, evaluate_at(problem, iterates, dual, self._bound))
            if self._is_met(found):
                break
        return found

    def _out_of_reach(self) -> Evaluation | None:
        """Least squares, if its dual value proves that every fit has more energy than the bound."""
        problem, stopping = self._problem, self._stopping
        if not can_factor(problem, problem.design.shape[1]):
            return None
        solved = self._solve(
            0.0, self._recent[-1].iterates, _SHARE * stopping.relative, _SHARE * stopping.absolute
        )
        solved = as_published(self._penalized.problem, solved)
        [figures] = solved.figures
        ending = as_published(problem, without_dual(problem, solved.iterates, np.zeros(1)))
        least = 2 * (figures["dual"] - figures["rounding_floor"])
        if not (np.isinf(ending.figures["gap"][0]) and least > self._bound and self._is_met(solved)):
            return None
        ending.figures["_is_out_of_reach"] = ending.figures["_is_delicate"] = True
        return ending
