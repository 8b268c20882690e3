"""Whether dependent columns leave more than one optimum, as far as their ranks can tell."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.memory import CHOLESKY_SPAN_SQUARES, SUMMARY_SQUARES, budget, square_bytes
from sparsefit.model.dependence import are_independent
from sparsefit.model.duality import Evaluation
from sparsefit.model.problem import Problem

_MOST_COLUMNS_RANKED = 1500


def _deficiencies(problem: Problem) -> Indices:
    """For each group that is not excluded, how many of its columns orthonormalizing found dependent."""
    bases, layout, starts = problem.design.orthonormalizer, problem.design.layout, problem.penalty.starts
    if bases is None:
        return np.zeros(0, np.int64)
    lost: Indices = np.diff(starts) - bases.ranks
    return lost if layout.excluded is None else lost * ~layout.excluded[starts[:-1]]


def dependent_columns(problem: Problem, lam: float) -> int | None:
    """How many columns the gap takes for combinations of others. None if they were never factored."""
    problem = problem.one_output
    design, penalty = problem.design, problem.penalty
    free, lost = penalty.free(lam), _deficiencies(problem)
    if not len(free):
        return sum(lost.tolist())
    index = penalty.columns(free)
    rank = design.single.known_rank(index)
    if rank is None:
        return None
    count = len(index) if design.layout.excluded is None else np.count_nonzero(~design.layout.excluded[index])
    elsewhere = np.delete(lost, free).sum() if len(lost) else 0
    return int((count - rank) // design.raw.parts_per_entry + elsewhere)


class Grams:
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


def is_unique(problem: Problem, evaluation: Evaluation, undecided: Indices, gram_of: Grams) -> bool | None:
    """The fit Z b is the same at every optimum, so independent undecided columns make b unique.

    False only if the objective is flat along some combination of columns: of unpenalized ones, or of those
    of an orthonormalized group. None if neither is established.
    """
    design, penalty, figures = problem.design, problem.penalty, evaluation.figures[0]
    lam = figures["lambda"]
    free = unpenalized = penalty.columns(penalty.free(lam))
    if design.layout.excluded is not None:
        free = free[~design.layout.excluded[free]]
    if _deficiencies(problem).any():
        return False
    if len(free) and problem.loss.escapes is not None:
        return None  # That no separation was proved does not prove that there is an optimum.
    is_strict = penalty.is_curved_everywhere and not len(free)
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
        if len(free) <= _MOST_COLUMNS_RANKED and design.span(unpenalized).rank < len(free):
            return False
    return None
