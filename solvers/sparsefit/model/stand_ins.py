"""Features that can stand in for one another, and whether they prove that the optimum is not unique.

If Z d = 0, moving the coefficients along d leaves the fit as it is. It leaves the penalty too only if what
the shrinking coefficients give back is just what the others cost. So dependence alone proves nothing.
docs/mathematics.md has the argument.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.memory import CHOLESKY_SPAN_SQUARES, budget, square_bytes
from sparsefit.design.span import RANK_TOLERANCE
from sparsefit.losses.rows import RowState
from sparsefit.model.curved import CurvedIterates
from sparsefit.model.dependence import (
    GRAM_SHIFT,
    Circuit,
    Dependence,
    are_exact,
    column_lengths,
    find_dependence,
    repeated_groups,
)
from sparsefit.model.duality import Evaluation
from sparsefit.model.margins import checkable_gaps
from sparsefit.model.problem import Problem
from sparsefit.records import cached_property, record
from sparsefit.threads.deadline import within_time

_MOST_SETS = 100
_SURPLUS = 64  # of columns over rows. With more, their dependencies would be too many to list.
_NEAR_THRESHOLD = 1e-3
# The proof is for a gap this much larger, and at least this share of the objective, so that it also follows
# from the checker's bound on the gap.
_GAP_MARGIN = 16
_LEAST_GAP = 1e-11
_HALF_THE_DIGITS = 1e-8


@record
class _Tie:
    """Copies of a column or of a group, whose coefficients times `direction` measure their whole share of the
    fit; or else a circuit, along whose `direction` the `shrinking` coefficients of that `output` fall."""

    members: Indices
    direction: Floats
    shrinking: Mask | None = None
    output: int = 0


def _is_level(rates: Floats, changes: Floats) -> bool:
    """Whether these changes of size leave each term of the penalty as it is."""
    return bool((np.abs(rates @ changes) <= RANK_TOLERANCE * (rates @ np.abs(changes))).all())


class StandIns:
    """Works on the features' columns and groups, and with unit columns."""

    def __init__(
        self,
        problem: Problem,
        evaluation: Evaluation,
        undecided: Indices,
        gram_of: Callable[[Indices], Floats | None],
    ) -> None:
        """`gram_of` gives the Gram matrix of some features' columns, or None if they are too many."""
        self._problem, self._evaluation = problem, evaluation
        single = problem.one_output
        self._design, penalty = problem.design.single, single.penalty
        self._is_positive = penalty.positive
        self._is_joint = problem.single is not None and len(problem.penalty.weights) == len(penalty.weights)
        lam, table = float(evaluation.figures["lambda"][0]), self._coordinates()
        is_used: Mask = penalty.group_norms(table).max(axis=0) > 0
        is_alone = np.diff(penalty.starts) == 1
        is_free = np.zeros(len(is_used), bool)
        is_free[penalty.free(lam)] = True
        is_near = self._may_stand_in(lam, is_used, is_free)
        is_near &= is_alone | (not self._design.layout.orthonormalize)

        # Every optimum, and this fit, is zero outside these groups. A proof needs them all.
        is_open = is_used.copy()
        is_open[undecided] = True
        groups = np.flatnonzero(is_open)
        is_provable = (
            self._bowl is not None and penalty.sizes(groups).sum() <= self._design.shape[0] + _SURPLUS
        )
        self._gram = gram_of(penalty.columns(groups)) if is_provable and is_near.any() else None
        self._has_all = self._gram is not None
        if not self._has_all:
            groups = np.flatnonzero(is_near)
            self._gram = gram_of(penalty.columns(groups)) if len(groups) > 1 else None
        if self._gram is None:
            return

        self._index, self._owners = penalty.columns(groups), groups.repeat(penalty.sizes(groups))
        self._lengths = column_lengths(self._gram)
        self._values = table[:, self._index] * self._lengths
        self._is_near = (is_near & is_alone)[self._owners]
        self._near_groups = groups[(is_near & ~is_alone)[groups]]
        # What a unit of each coefficient costs, in each of the penalty's two terms.
        weights = penalty.weights * (lam > 0 or not problem.form.has_given_lambda)
        l1s = np.zeros(len(weights)) if penalty.l1s is None else penalty.l1s
        self._rates = np.array([weights[self._owners], l1s[self._owners]]) / self._lengths
        # The basis is taken from the unpenalized columns, and then from those with the largest coefficients.
        order = np.lexsort((-np.abs(self._values).max(axis=0), ~is_free[self._owners], ~self._is_near))
        self._order = order[self._gram.diagonal()[order] > 0]

    def _coordinates(self) -> Floats:
        """The coefficients on Z, as outputs x features."""
        design, iterates, width = self._problem.design, self._evaluation.iterates, self._design.shape[1]
        table = np.zeros(design.shape[1])
        table[design.source(iterates.index)] = iterates.values[0]
        return table.reshape(-1, width)[:, self._design.source(np.arange(width))]

    def _may_stand_in(self, lam: float, is_used: Mask, is_free: Mask) -> Mask:
        """The groups that are in use, unpenalized or near their threshold, and whose terms are straight."""
        levels = self._problem.penalty.terms.entry_levels(self._evaluation.correlations)[0]
        levels = levels.reshape(len(is_used), -1).max(axis=1)
        is_near = levels >= (1 - _NEAR_THRESHOLD) * levels[is_used & ~is_free].min(initial=np.inf)
        penalty = self._problem.one_output.penalty
        return (is_used | is_free | is_near) & (penalty.ridges_at(lam) == 0) & penalty.has_corners

    def _may_tie(self, gram: Floats) -> bool:
        """In a joint fit, only repeats and unpenalized columns can. Its other dependencies are many."""
        if not (self._is_joint and self._rates.any(axis=0).all()):
            return True
        is_repeat = np.abs(gram) > (1 - GRAM_SHIFT) * np.outer(self._lengths, self._lengths)
        return int(is_repeat.sum()) > len(self._order)

    @cached_property
    def _dependence(self) -> Dependence:
        if self._gram is not None and len(self._order) > 1 and self._may_tie(self._gram):
            with suppress(np.linalg.LinAlgError):
                return find_dependence(self._design, self._index, self._gram, self._order)
        return Dependence(np.zeros(0, np.int64), [], False)

    def _repeats(self, pairs: list[Circuit]) -> Iterator[_Tie]:
        copies: dict[int, list[Circuit]] = defaultdict(list)
        for pair in pairs:
            if self._is_even(pair):
                copies[int(pair.members[0])].append(pair)
        for first, own in copies.items():
            members = np.array([first, *(pair.members[1] for pair in own)])
            if self._values[:, members].any() or not (self._rates[:, first].any() or self._is_positive):
                yield _Tie(members, np.array([1.0, *(-np.sign(pair.direction[0]) for pair in own)]))

    def _is_even(self, pair: Circuit) -> bool:
        """Whether a coefficient costs the same, and is allowed, on either column."""
        is_allowed = pair.direction[0] < 0 or not self._is_positive
        return is_allowed and _is_level(self._rates[:, pair.members], np.array([1.0, -1.0]))

    def _group_repeats(self) -> Iterator[_Tie]:
        if self._gram is None:
            return
        found = repeated_groups(self._gram, self._owners, self._near_groups)
        even = [pairs for pairs in found if all(map(self._is_even, pairs))]
        is_exact = iter(are_exact(self._design, self._index, self._lengths, list(chain(*even))))
        copies: dict[int, list[Indices]] = defaultdict(list)
        for pairs in even:
            if all(list(islice(is_exact, len(pairs)))):
                copies[int(self._owners[pairs[0].members[0]])] += [pair.members for pair in pairs]
        for members in (np.unique(own) for own in copies.values()):
            lengths, values = self._lengths[members], self._values[:, members]
            shares = values @ (self._gram[np.ix_(members, members)] / lengths / lengths[:, None])
            if values.any():
                yield _Tie(members, shares[np.vecdot(shares, values).argmax()])

    def _circuit_tie(self, circuit: Circuit) -> _Tie | None:
        members, rates = circuit.members, self._rates[:, circuit.members]
        if not rates.any():
            return (
                None if self._is_positive else _Tie(members, circuit.direction, np.zeros(len(members), bool))
            )
        if self._is_joint or (self._is_positive and not rates.any(axis=0).all()):
            return None
        for output, values in enumerate(self._values[:, members]):
            for direction in (circuit.direction, -circuit.direction):
                shrinking = values * direction < 0
                is_allowed = not self._is_positive or (shrinking == (direction < 0)).all()
                if is_allowed and _is_level(rates, np.where(shrinking, -1.0, 1.0) * np.abs(direction)):
                    return _Tie(members, direction, shrinking, output)
        return None

    @cached_property
    def _ties(self) -> list[_Tie]:
        """Those with the largest coefficients first."""
        circuits = [own for own in self._dependence.circuits if self._is_near[own.members].all()]
        ties = list(self._repeats([own for own in circuits if len(own.members) == 2]))
        ties += filter(None, (self._circuit_tie(own) for own in circuits if len(own.members) > 2))
        ties += self._group_repeats()
        return sorted(ties, key=lambda tie: -np.abs(self._values[:, tie.members]).max())[:_MOST_SETS]

    def sets(self) -> list[list[int]]:
        """The input's columns, from 0."""
        return [sorted(self._design.source(self._index[tie.members]).tolist()) for tie in self._ties]

    @cached_property
    def _gap(self) -> float:
        figures = self._evaluation.figures[0]
        gap = checkable_gaps(self._problem, self._evaluation)[0]
        return float(_GAP_MARGIN * max(gap, _LEAST_GAP * figures["primal"]))

    @cached_property
    def _bowl(self) -> Floats | None:
        """Row weights c for which sum c*(f - f*)^2 <= 2*gap at every optimum f*. None if there are none."""
        iterates = self._evaluation.iterates
        if not isinstance(iterates, CurvedIterates):
            return self._design.row_weights
        if not isinstance(iterates.state, RowState):
            return None
        curvatures, reach = iterates.state.bowl()
        # A row that left its bowl would alone cost more than the gap.
        return np.where(curvatures * reach**2 > 2 * self._gap, curvatures, 0.0)

    def _radii(self, functionals: Floats) -> Floats:
        """For each row l, a bound on |l'(b - b*)| over the optima, if the fit settles l'b."""
        assert self._gram is not None and self._bowl is not None
        basis, is_curved = self._dependence.basis, not self._problem.loss.is_quadratic
        gram = self._design.gram(self._index, self._bowl) if is_curved else self._gram
        gram = (gram / self._lengths / self._lengths[:, None])[np.ix_(basis, basis)]
        gram[np.diag_indices(len(basis))] *= 1 - GRAM_SHIFT
        # The last rows of the factor of [G L'; L D] are L times the inverse of G's, for any large enough D.
        size, count = len(basis), len(functionals)
        bordered = np.zeros((size + count, size + count))
        bordered[:size, :size], bordered[size:, :size] = gram, functionals[:, basis]
        bordered[size:, size:] = 1e100 * np.eye(count)
        factor = within_time(len(bordered) ** 3 / 6, np.linalg.cholesky, bordered)
        return np.sqrt(2 * self._gap) * np.linalg.norm(factor[size:, :size], axis=1)

    def _functionals(self, tie: _Tie) -> Floats:
        """The total of some repeats, or each penalized coefficient of a circuit over its direction."""
        own = tie.direction[None] if tie.shrinking is None else np.diag(1 / tie.direction)
        table = np.zeros((len(own), len(self._index)))
        table[:, tie.members] = own
        return table if tie.shrinking is None else table[self._rates[:, tie.members].any(axis=0)]

    def _is_settled(self, tie: _Tie, functionals: Floats) -> bool:
        """Whether no dependency changes the total, or the differences within the circuit."""
        moved = functionals if tie.shrinking is None else functionals - functionals[:1]
        limit = _HALF_THE_DIGITS * np.abs(functionals).max(initial=0.0)
        circuits = self._dependence.circuits
        return len(moved) > 0 and all(
            (np.abs(moved[:, own.members] @ own.direction) <= limit).all() for own in circuits
        )

    def _holds_at_optima(self, tie: _Tie, functionals: Floats, radii: Floats) -> bool:
        """Repeats are used by every optimum. A circuit is blocked both ways only where a shrinking
        coefficient and another have met, each over its direction."""
        if tie.shrinking is None:
            return bool((np.abs(self._values @ functionals[0]) > radii[0]).any())
        places = functionals @ self._values[tie.output]
        shrinking = tie.shrinking[self._rates[:, tie.members].any(axis=0)]
        return bool((places - radii)[~shrinking].min() > (places + radii)[shrinking].max())

    def proves_many_optima(self) -> bool:
        has_bowl = self._bowl is not None and self._bowl.any()
        if not (has_bowl and self._has_all and self._ties and self._dependence.is_complete):
            return False
        settled, room = [], len(self._index)
        for tie in self._ties:
            functionals = self._functionals(tie)
            if len(functionals) <= room and self._is_settled(tie, functionals):
                settled.append((tie, functionals))
                room -= len(functionals)
        if not settled or not budget().fits(square_bytes(2 * len(self._index) - room, CHOLESKY_SPAN_SQUARES)):
            return False
        try:
            radii = self._radii(np.concatenate([functionals for _, functionals in settled]))
        except np.linalg.LinAlgError:
            return False
        parts = np.split(radii, np.cumsum([len(functionals) for _, functionals in settled])[:-1])
        return any(self._holds_at_optima(*each, own) for each, own in zip(settled, parts, strict=True))
