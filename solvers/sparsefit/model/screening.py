"""What a gap proves about every optimum: which groups are zero, and whether there is only one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sparsefit.arrays import Indices
from sparsefit.design.statistics import whitener
from sparsefit.model.duality import Evaluation, projection_for
from sparsefit.model.problem import Problem
from sparsefit.records import cached_property

_MOST_COLUMNS_RANKED = 1500


def _undecided_groups(problem: Problem, evaluation: Evaluation, is_bounded: bool) -> Indices:
    """The groups that safe screening cannot prove zero in every optimum.

    The optimal dual point lies within sqrt(2*gap) of ours, or half that for the logistic loss. A group
    whose correlation stays strictly below its threshold over that whole ball is zero. Under an l1 bound the
    optimal lambda is known only to be at least every group's least correlation over the ball.
    """
    design, penalty, iterates, figures = (
        problem.design,
        problem.penalty,
        evaluation.iterates,
        evaluation.figures[0],
    )
    sizes = penalty.group_norms(design.norms)
    projection = projection_for(problem, iterates, figures["lambda"])
    correlations = (iterates.gradients if projection is None else projection.correlations) / figures[
        "dual_scale"
    ]
    radius = np.sqrt(2 * (figures["gap"] + 64 * figures["rounding_floor"])) / (
        1 if iterates.logistic is None else 2
    )
    weighted = penalty.weights > 0
    reach = np.divide(radius * sizes, penalty.weights, out=np.zeros_like(sizes), where=weighted)
    levels = penalty.terms.entry_levels(correlations)[0]
    lam = np.max(levels - reach) if is_bounded else figures["lambda"]
    proved = weighted & (levels + reach < lam)
    if penalty.smooth:  # With no corner, only a column of zeros has a zero coefficient.
        proved &= sizes == 0
    if design.layout.excluded is not None:
        proved |= design.layout.excluded[penalty.starts[:-1]]
    return np.flatnonzero(~proved)


def _is_unique(problem: Problem, evaluation: Evaluation, undecided: Indices, is_bounded: bool) -> bool | None:
    """The fit Z b is the same at every optimum, so independent undecided columns make b unique.

    False only if unpenalized columns are dependent; None if neither is established.
    """
    design, penalty, figures = problem.design, problem.penalty, evaluation.figures[0]
    lam = figures["lambda"]
    free = penalty.columns(penalty.free(lam))
    if design.layout.excluded is not None:
        free = free[~design.layout.excluded[free]]
    if len(free) and evaluation.iterates.logistic is not None:
        return None  # Separable classes leave no optimum at all.
    if penalty.ridge or (penalty.smooth == "pseudo-huber" and not len(free)):
        return True
    index = penalty.columns(undecided)
    if not len(index):
        return True
    if len(index) <= min(design.shape[0], _MOST_COLUMNS_RANKED):
        gram = design.whole_gram[np.ix_(index, index)] if design.keeps_gram else design.gram(index)
        lengths = np.sqrt(np.maximum(gram.diagonal(), 0.0))
        if lengths.all():
            try:
                # The shift is far above the rounding of a Gram matrix of unit columns.
                np.linalg.cholesky(gram / lengths / lengths[:, None] - 1e-10 * np.eye(len(index)))
            except np.linalg.LinAlgError:
                pass
            else:
                return True
    if len(free) and not is_bounded and not penalty.positive and not design.layout.orthonormalize:
        if len(free) > design.shape[0]:
            return False
        if len(free) <= _MOST_COLUMNS_RANKED and whitener(design.triangular(free)).shape[1] < len(free):
            return False
    return None


class Screening:
    """Computed on demand, since it costs a pass. Every answer is None if there is no single gap to use."""

    def __init__(self, problem: Problem, evaluate: Callable[[], Evaluation | None], is_bounded: bool) -> None:
        self._problem, self._evaluate, self._is_bounded = problem, evaluate, is_bounded

    @cached_property
    def _evaluation(self) -> Evaluation | None:
        return self._evaluate()

    @cached_property
    def undecided(self) -> Indices | None:
        with np.errstate(all="ignore"):
            if self._evaluation is None:
                return None
            return _undecided_groups(self._problem, self._evaluation, self._is_bounded)

    def proved_zero(self) -> int | None:
        return None if self.undecided is None else len(self._problem.penalty.weights) - len(self.undecided)

    def is_unique(self) -> bool | None:
        if self.undecided is None or self._evaluation is None:
            return None
        return _is_unique(self._problem, self._evaluation, self.undecided, self._is_bounded)
