"""What a gap proves about every optimum: which groups are zero, and whether there is only one."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from sparsefit.arrays import Indices, distinct
from sparsefit.model import uniqueness
from sparsefit.model.anchoring import long_groups
from sparsefit.model.duality import Evaluation
from sparsefit.model.margins import checkable_gaps
from sparsefit.model.problem import Problem
from sparsefit.records import cached_property
from sparsefit.threads.deadline import OutOfTime, time_limit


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
    # Factoring gains the checker nothing on columns that are nearly dependent, so only long ones count on it.
    is_plain = not long_groups(problem, figures["lambda"]).any()
    radius = np.sqrt(2 * smoothness * checkable_gaps(problem, evaluation, is_plain=is_plain)[0])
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
        return len(self._problem.one_output.penalty.weights)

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
        if self._undecided is None or self.undecided is None or evaluation is None:
            return None, []
        is_unique, sets = None, []
        with suppress(OutOfTime), time_limit(self._seconds):
            gram_of = uniqueness.Grams(problem)
            is_unique = uniqueness.is_unique(problem, evaluation, self._undecided, gram_of)
            if not is_unique and problem.design.raw.parts_per_entry == 1:
                from sparsefit.model.stand_ins import StandIns  # The commonest run is spared the import.

                gram_of = gram_of if problem.single is None else uniqueness.Grams(problem.single)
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
