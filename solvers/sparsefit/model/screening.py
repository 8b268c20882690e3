"""What a gap proves about every optimum: which groups are zero, and whether there is only one."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from sparsefit.arrays import Floats, Indices, distinct
from sparsefit.design.memory import CHOLESKY_SPAN_SQUARES, SUMMARY_SQUARES, budget, square_bytes
from sparsefit.model.dependence import are_independent
from sparsefit.model.duality import Evaluation
from sparsefit.model.margins import checkable_gaps
from sparsefit.model.problem import Problem
from sparsefit.records import cached_property
from sparsefit.threads.deadline import OutOfTime, time_limit

_MOST_COLUMNS_RANKED = 1500


def _undecided_groups(problem: Problem, evaluation: Evaluation) -> Indices:
    """The groups that safe screening cannot prove zero in every optimum.

    This is Gap Safe screening (Ndiaye, Fercoq, Gramfort and Salmon, 2017). If the loss's second derivative is
    at most L, the optimal dual point lies within sqrt(2*L*gap) of ours. A group
    whose correlation stays strictly below its threshold over that whole ball is zero. Under an l1 bound the
    optimal lambda is known only to be at least every group's least correlation over the ball.
    """
    design, penalty, figures = problem.design, problem.penalty, evaluation.figures[0]
    sizes = penalty.group_norms(design.norms)
    correlations = evaluation.correlations / figures["dual_scale"]
    smoothness = np.inf if problem.loss.smoothness is None else problem.loss.smoothness
    radius = np.sqrt(2 * smoothness * checkable_gaps(problem, evaluation)[0])
    if figures["_is_delicate"] and not figures["_checkable_gap"]:
        radius = np.inf  # Our margin may be far under the checker's, which has to prove each zero.
    weighted = penalty.weights > 0
    reach = np.divide(
        radius * sizes,
        penalty.l1_ratio * penalty.weights,
        out=np.zeros_like(sizes),
        where=weighted & (sizes > 0),
    )
    levels = penalty.terms.entry_levels(correlations)[0]
    lam = figures["lambda"] if problem.form.has_given_lambda else np.max(levels - reach)
    proved = weighted & (levels + reach < lam)
    if not penalty.has_corners:  # Only a column of zeros has a zero coefficient.
        proved &= sizes == 0
    if design.layout.excluded is not None:
        proved |= design.layout.excluded[penalty.starts[:-1]]
    return np.flatnonzero(~proved)


def _deficiencies(problem: Problem) -> Indices:
    """For each group that is not excluded, how many of its columns orthonormalizing found dependent."""
    bases, layout, starts = problem.design.orthonormalizer, problem.design.layout, problem.penalty.starts
    if bases is None:
        return np.zeros(0, np.int64)
    lost: Indices = np.diff(starts) - bases.ranks
    return lost if layout.excluded is None else lost * ~layout.excluded[starts[:-1]]


def dependent_columns(problem: Problem, lam: float) -> int | None:
    """How many columns the gap takes for combinations of others. None if they were never factored."""
    problem = problem.single or problem
    design, penalty = problem.design, problem.penalty
    free, lost = penalty.free(lam), _deficiencies(problem)
    if not len(free):
        return sum(lost.tolist())
    index = penalty.columns(free)
    rank = design.single.known_rank(index)
    if rank is None:
        return None
    count = len(index) if design.layout.excluded is None else np.count_nonzero(~design.layout.excluded[index])
    return int(
        (count - rank) // design.raw.parts_per_entry + (np.delete(lost, free).sum() if len(lost) else 0)
    )


class _Grams:
    """Gram matrices of a problem's columns, or None if they are too many. The last is remembered."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._last: tuple[Indices, Floats] | None = None

    def __call__(self, index: Indices) -> Floats | None:
        design, keeps_gram = self._problem.design, self._problem.plan.keeps_gram
        if self._last is None or not np.array_equal(self._last[0], index):
            self._last = None
            size = square_bytes(len(index), CHOLESKY_SPAN_SQUARES + SUMMARY_SQUARES * keeps_gram)
            if len(index) > _MOST_COLUMNS_RANKED or not budget().fits(size):
                return None
            self._last = index, design.whole_gram[np.ix_(index, index)] if keeps_gram else design.gram(index)
        return self._last[1]


def _is_unique(problem: Problem, evaluation: Evaluation, undecided: Indices, gram_of: _Grams) -> bool | None:
    """The fit Z b is the same at every optimum, so independent undecided columns make b unique.

    False only if the objective is flat along some combination of columns: of unpenalized ones, or of those
    of an orthonormalized group. None if neither is established.
    """
    design, penalty, figures = problem.design, problem.penalty, evaluation.figures[0]
    lam = figures["lambda"]
    free = penalty.columns(penalty.free(lam))
    if design.layout.excluded is not None:
        free = free[~design.layout.excluded[free]]
    if _deficiencies(problem).any():
        return False
    if len(free) and problem.loss.escapes is not None:
        return None  # That no separation was proved does not prove that there is an optimum.
    is_strict = penalty.smooth == "pseudo-huber" and not len(free)
    if penalty.has_ridge:
        # A ridge settles its own groups, so only the others need be independent.
        ridges = penalty.ridges_at(lam)
        is_strict = bool(ridges.all())
        undecided = undecided[ridges[undecided] == 0]
    if is_strict and (problem.loss.is_strictly_convex or not design.layout.centre):
        return True
    index = penalty.columns(undecided)
    if not len(index) and problem.loss.is_strictly_convex:
        return True
    if problem.loss.is_strictly_convex and len(index) <= design.shape[0]:
        gram = gram_of(index)
        if gram is not None and are_independent(gram):
            return True
    if len(free) and problem.form.has_given_lambda and not penalty.positive:
        if len(free) > design.shape[0]:
            return False
        if len(free) <= _MOST_COLUMNS_RANKED and design.span(penalty.columns(penalty.free(lam))).rank < len(
            free
        ):
            return False
    return None


class Screening:
    """Computed on demand, since it costs a pass. Every answer is None if there is no single gap to use."""

    def __init__(
        self,
        problem: Problem,
        evaluate: Callable[[], Evaluation | None] | None,
        seconds: float | None,
    ) -> None:
        """`seconds` is what the run has left of its time limit."""
        self._problem, self._evaluate = problem, evaluate
        self._seconds = seconds

    @cached_property
    def _evaluation(self) -> Evaluation | None:
        # Without entries the columns' lengths are only estimates, and prove nothing.
        # The gap of an energy bound is no ball around the optimal dual point.
        can_screen = self._problem.design.raw.has_entries and not self._problem.form.bounds_loss
        evaluation = self._evaluate() if self._evaluate and can_screen else None
        return None if evaluation is None or evaluation.figures["_is_separated"][0] else evaluation

    @cached_property
    def undecided(self) -> Indices | None:
        """With several outputs, a group is undecided if it is so in any."""
        if self._undecided is None:
            return None
        return distinct(self._undecided // (len(self._problem.penalty.weights) // self._group_count))

    @property
    def _group_count(self) -> int:
        return len((self._problem.single or self._problem).penalty.weights)

    @cached_property
    def _undecided(self) -> Indices | None:
        with np.errstate(all="ignore"):
            if self._evaluation is None:
                return None
            return _undecided_groups(self._problem, self._evaluation)

    def proved_zero(self) -> int | None:
        return None if self.undecided is None else self._group_count - len(self.undecided)

    @cached_property
    def _uniqueness(self) -> tuple[bool | None, list[list[int]]]:
        problem, evaluation = self._problem, self._evaluation
        is_unique, sets = None, []
        if self._undecided is None or self.undecided is None or evaluation is None:
            return None, []
        with suppress(OutOfTime), time_limit(self._seconds):
            gram_of = _Grams(problem)
            is_unique = _is_unique(problem, evaluation, self._undecided, gram_of)
            if not is_unique and problem.design.raw.parts_per_entry == 1:
                from sparsefit.model.stand_ins import StandIns  # The commonest run is spared the import.

                gram_of = gram_of if problem.single is None else _Grams(problem.single)
                stand_ins = StandIns(problem, evaluation, self.undecided, gram_of)
                sets = stand_ins.sets()
                if is_unique is None and stand_ins.proves_many_optima():
                    is_unique = False
        return is_unique, sets

    def is_unique(self) -> bool | None:
        return self._uniqueness[0]

    def stand_ins(self) -> list[list[int]]:
        """Sets of columns among which this fit's coefficients can move, with the same fit and objective."""
        return self._uniqueness[1]
