"""Choosing which groups join the working set, and which leave it."""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.convex.column_set import ColumnSet
from sparsefit.design.plan import Plan
from sparsefit.model.duality import Evaluation
from sparsefit.model.penalty import Penalty
from sparsefit.records import record

_FIRST_COLUMNS = 100
_PATH_GROWTH = 1.3  # the most groups that join in a round, for each one in use
_NEAR_MISS = 0.05  # A column this close to its threshold joins the set in advance.
_LONGEST_LINE = 4.0  # by which correlations are continued, in lengths of the stretch that set it
_FAR_MISS = 0.4  # The same, where fetching columns takes a pass.


@record
class Change:
    added: Indices
    kept: Mask | None  # None if all stay
    is_rough: bool  # so many groups violate that the set is likely to change again


class Chooser:
    """A group's pressure is its correlation over its threshold: above 1, it wants to enter."""

    def __init__(self, penalty: Penalty, plan: Plan) -> None:
        self._penalty = penalty
        size = int(penalty.starts[-1]) / len(penalty.weights)
        self._first_count = int(max(_FIRST_COLUMNS, plan.columns_per_read) / max(size / plan.outputs, 1)) + 10
        # The lengths of large groups' correlations lie close together, so fewer of them are near misses.
        self._near = 1 - _NEAR_MISS / size**0.5
        self._reads_ahead = plan.columns_per_read > _FIRST_COLUMNS
        self._far = 1 - _FAR_MISS / size**0.5 if self._reads_ahead else self._near
        self._earlier: tuple[float, Floats] | None = None  # a lambda already solved, and its gradient

    def _pressures(self, evaluation: Evaluation, row: int, lam: float) -> Floats:
        """The most seen from `row` on, or expected at `lam` by continuing the correlations along a line."""
        terms, gradients = self._penalty.terms, evaluation.iterates.gradients
        seen: list[float] = evaluation.figures["lambda"].tolist()
        latest, expected, middle = seen[-1], gradients[-1:], len(seen) // 2
        earlier = (seen[middle], gradients[middle]) if len(seen) > 2 else self._earlier
        if lam < latest:
            self._earlier = latest, gradients[-1].copy()
            if earlier is not None and earlier[0] > latest:
                step = expected - earlier[1]
                step *= min((latest - lam) / (earlier[0] - latest), _LONGEST_LINE)
                expected = np.add(expected, step, out=step)
        pressures = np.zeros(len(self._penalty.weights))
        terms.raise_pressures(expected, np.array([lam]), pressures)
        if lam < latest or len(seen) > 1:
            terms.raise_pressures(gradients[row:], np.array(seen[row:]), pressures)
        return pressures

    def choose(self, working: ColumnSet, evaluation: Evaluation, row: int, batch: Floats) -> Change | None:
        """Prepare to solve `batch`, starting from that row of the last evaluation."""
        penalty, iterates = self._penalty, evaluation.iterates
        pressures = self._pressures(evaluation, row, float(batch[-1]))
        used = iterates.values[row] != 0
        if not penalty.singles and len(used):
            used = np.logical_or.reduceat(used, penalty.restricted(iterates.groups).starts[:-1])
        support = iterates.groups[used]
        pressures[support] = pressures[penalty.unweighted] = np.inf
        kept = pressures[working.groups] > min(self._near**1.5, self._far**0.75)
        pressures[working.groups] = 0.0
        candidates = (pressures > self._far).nonzero()[0]
        pressures = pressures[candidates]
        violators = int(np.count_nonzero(pressures > 1))
        if len(working.groups) and not violators and (len(batch) == 1 or self._reads_ahead):
            return None
        # If nearly all of the set is in use, the support has far to grow yet.
        growth = _PATH_GROWTH if len(batch) > 1 else 2 if len(support) > 0.9 * len(working.groups) else 1
        quota = max(self._first_count, int(growth * len(support))) + int(
            np.count_nonzero(pressures == np.inf)
        )
        if len(candidates) > quota:
            candidates = candidates[pressures.argpartition(-quota)[-quota:]]
            candidates.sort()
        if not len(working.groups) and not len(candidates):
            candidates = penalty.everything[:1]
        is_crowded = 4 * (len(kept) - np.count_nonzero(kept)) > len(kept) and len(candidates) > 0
        return Change(
            candidates, kept if is_crowded else None, len(batch) == 1 and violators > 0.05 * len(support)
        )
