"""What a gap proves about every optimum: which groups are zero, and whether there is only one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sparsefit.arrays import Indices
from sparsefit.design.memory import CHOLESKY_SPAN_SQUARES, SUMMARY_SQUARES, budget, square_bytes
from sparsefit.model.duality import Evaluation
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
    radius = np.sqrt(2 * smoothness * (figures["gap"] + 64 * figures["rounding_floor"]))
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
    if penalty.smooth:  # With no corner, only a column of zeros has a zero coefficient.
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
    rank = design.known_rank(index)
    if rank is None:
        return None
    count = len(index) if design.layout.excluded is None else np.count_nonzero(~design.layout.excluded[index])
    return int(count - rank + (np.delete(lost, free).sum() if len(lost) else 0))


def _is_unique(problem: Problem, evaluation: Evaluation, undecided: Indices) -> bool | None:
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
    has_room = budget().fits(
        square_bytes(len(index), CHOLESKY_SPAN_SQUARES + SUMMARY_SQUARES * problem.plan.keeps_gram)
    )
    if (
        problem.loss.is_strictly_convex
        and has_room
        and len(index) <= min(design.shape[0], _MOST_COLUMNS_RANKED)
    ):
        gram = design.whole_gram[np.ix_(index, index)] if problem.plan.keeps_gram else design.gram(index)
        lengths = np.sqrt(np.maximum(gram.diagonal(), 0.0))
        if lengths.all():
            try:
                # The shift is far above the rounding of a Gram matrix of unit columns.
                np.linalg.cholesky(gram / lengths / lengths[:, None] - 1e-10 * np.eye(len(index)))
            except np.linalg.LinAlgError:
                pass
            else:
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
        evaluate: Callable[[], Evaluation | None],
        seconds: float | None,
    ) -> None:
        """`seconds` is what the run has left of its time limit."""
        self._problem, self._evaluate = problem, evaluate
        self._seconds = seconds

    @cached_property
    def _evaluation(self) -> Evaluation | None:
        evaluation = self._evaluate()
        return None if evaluation is None or evaluation.figures["_is_separated"][0] else evaluation

    @cached_property
    def undecided(self) -> Indices | None:
        """With several outputs, a group is undecided if it is so in any."""
        if self._undecided is None:
            return None
        return np.unique(self._undecided // (len(self._problem.penalty.weights) // self._group_count))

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

    def is_unique(self) -> bool | None:
        if self._undecided is None or self._evaluation is None:
            return None
        try:
            with time_limit(self._seconds):
                return _is_unique(self._problem, self._evaluation, self._undecided)
        except OutOfTime:
            return None
