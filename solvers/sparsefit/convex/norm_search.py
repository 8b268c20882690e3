"""The constrained lasso: minimize the loss subject to sum_j w_j*|b_j| <= tau.

For any feasible b and any lambda >= 0,

    loss(b) - optimum <= gap_lambda(b) + lambda * (tau - norm(b)).
"""

from __future__ import annotations

from functools import partial

from sparsefit.arrays import EPSILON
from sparsefit.convex.bound import Point, Search, mixture
from sparsefit.convex.segment import Segment
from sparsefit.convex.steps import Progress
from sparsefit.model.duality import Evaluation, lambda_max, norms_of
from sparsefit.model.iterates import Iterates

# Where one rounding of the norm would cost more than the tolerance, the norm aims this far past the bound.
_OVERSHOOT = 2.0**-44
_LEAST_FALL = 0.02  # of lambda beyond the secant's, so that the bound is soon passed
_SHARE = 0.1  # of the tolerance, for each lambda
# While lambda still moves, a solve leaves this share of the gap that its step opened.
_ROUGH_REDUCTION = 0.05
# Over many segments the norm is nearer to a line in this power of lambda than in lambda itself. A secant in
# lambda would overshoot, into the solves that cost most.
_POWER = 0.1


def _lambda_at(norm: float, segment: Segment) -> float:
    return (segment.norm - norm) / segment.slope if segment.norm > norm else 0.0


class NormSearch(Search):
    _may_be_rough = True

    def _level(self, iterates: Iterates) -> float:
        return float(norms_of(self._problem, iterates)[0])

    def _has_arrived(self) -> bool:
        return self._past is not None

    def _next_lambda(self) -> float:
        """A rough solution may be on the wrong side of the bound, so at any trouble those are forgotten."""
        past = self._past
        aimed = self._secant(self._bound, _POWER) * (1 - _LEAST_FALL * (past is None))
        lam = self._within_bracket(aimed, _LEAST_FALL)
        if (past is not None and lam != aimed) or self._progress.idle or self._is_small(lam):
            self._forget_rough()
        return lam

    def _forget_rough(self) -> None:
        self._may_be_rough = False
        if self._short.is_rough:
            self._short, self._progress = self._first, Progress()
        if self._past is not None and self._past.is_rough:
            self._past, self._progress = None, Progress()

    def _solve_next(self, loss: float) -> Point:
        """A step of a share s of lambda opens a gap of about s^2 of the loss."""
        lam, latest, stopping = self._next_lambda(), self._recent[-1], self._stopping
        # The penalized objective is larger than the loss, so ask for the loss's share of each tolerance.
        share = loss / (loss + lam * self._bound)
        tight = _SHARE * share * stopping.relative
        rough = _ROUGH_REDUCTION * share * (1 - lam / latest.lam) ** 2 if self._may_be_rough else 0.0
        solved = self._solve(lam, latest.iterates, max(tight, rough), _SHARE * stopping.absolute)
        [figures] = solved.figures
        is_rough = rough > tight and figures["gap"] > tight * figures["primal"]
        return self._record(lam, solved.iterates, bool(is_rough))

    def _improve(self, last: Evaluation) -> Evaluation:
        problem, bound = self._problem, self._bound
        latest = self._solve_next(last.figures["primal"][0])
        self._bracket(latest, bound)
        short, past = self._short, self._past
        self._is_exhausted = not short.lam
        if past is None:
            evaluation = self._certified(latest.iterates, latest.lam)
        else:
            # The mixture whose norms average to the bound is exact once both lie on one segment of the path.
            mixed = mixture(
                problem, short.iterates, past.iterates, (bound - short.level) / (past.level - short.level)
            )
            # Where lambda is the largest correlation, the gap is tau*lambda - b'c: no rescaling is needed.
            evaluation = self._certified(mixed, float(lambda_max(problem, mixed)[0]))
        has_segment = problem.penalty.singles and not latest.is_rough
        if has_segment and self._is_hard(evaluation) and not self._is_met(evaluation):
            on_support = self._solved_on_support(evaluation.iterates)
            if on_support is not None and self._is_met(on_support):
                return on_support
        return evaluation

    def _solved_on_support(self, iterates: Iterates) -> Evaluation | None:
        """Two steps along its segment of the path. The second corrects the rounding of the first."""
        goal, lam = self._bound, 0.0
        for _ in range(2):
            reached = self._along_segment(iterates, partial(_lambda_at, goal))
            if reached is None:
                return None
            iterates, lam = reached
            if 64 * EPSILON * lam * self._bound > self._stopping.target(iterates.losses[0]):
                goal = self._bound * (1 + _OVERSHOOT)
        # Where the loss barely curves, the steps are too rough to land on the bound.
        if self._level(iterates) > self._bound * (1 + 1.5 * _OVERSHOOT):
            return None
        return self._certified(iterates, lam)
