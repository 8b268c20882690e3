"""The degrees of freedom of a fit: trace(H (H + P)^+), and its free intercepts.

H and P are the Hessians of the loss and of the penalty, in the coefficients that are free to move. For the
squared loss that is the divergence of the fitted values, and so unbiased (Vaiter et al., 2017). Where P is 0,
as in the lasso, it is the rank of the columns in use (Tibshirani and Taylor, 2012).
"""

from __future__ import annotations

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.design.memory import SVD_SPAN_SQUARES, budget, square_bytes
from sparsefit.design.span import Span
from sparsefit.errors import InputError
from sparsefit.model.curved import CurvedIterates, curved_loss
from sparsefit.model.observation import observe_coefficients
from sparsefit.model.penalty import Penalty
from sparsefit.model.problem import Problem
from sparsefit.prediction import LinearModel
from sparsefit.records import cached_property
from sparsefit.selection.moving_factor import MovingFactor, suits_moving_factor

MOST_COEFFICIENTS = 3000  # whose Hessians are factored, at each point
_MOST_AT_ONCE = 500  # columns that are tested together, which takes an SVD if they are dependent


def _is_curved(penalty: Penalty, lam: float, groups: Indices) -> bool:
    """Whether P is not 0, where these groups are in use."""
    is_round = (penalty.sizes(groups) > 1) & (lam * penalty.weights[groups] > 0)
    return bool(is_round.any() or penalty.ridges_at(lam)[groups].any())


def _penalty_root(penalty: Penalty, lam: float, owners: Indices, values: Floats, lengths: Floats) -> Floats:
    """S with S'S = P. A group's is ridge*I + threshold/||b||*(I - u u'), where u is its direction."""
    ridges = penalty.ridges_at(lam)[owners]
    across = np.sqrt(ridges + lam * penalty.l1_ratio * penalty.weights[owners] / lengths[owners])
    directions = values / lengths[owners]
    along = np.outer(directions, directions) * (owners[:, None] == owners)
    root: Floats = across[:, None] * (np.eye(len(owners)) - along) + np.sqrt(ridges)[:, None] * along
    return root


class Freedom:
    """For the points of one `model` of the problem."""

    def __init__(self, problem: Problem, model: LinearModel) -> None:
        self._problem, self._model = problem, model
        design, loss = problem.design, problem.loss
        self._is_softmax = loss.has_output_for_each_label
        self._intercepts = loss.targets.has_intercept * ((model.outputs or 1) - self._is_softmax)
        self._ranks: dict[bytes, int] = {}
        # If so, P is 0 and the coefficients that move are the nonzeros, just as the model lists them.
        is_in_order = problem.single is None and design.layout.order is None
        self._is_lasso = is_in_order and problem.penalty.singles and not problem.penalty.has_ridge
        # If all the columns that are ever used are independent, a rank is a count.
        self._is_independent = False
        self._used: Indices = np.empty(0, np.int64)
        if problem.single is None and not design.layout.orthonormalize:
            is_used = np.isin(design.source(np.arange(model.width)), model.rows.columns)
            groups = np.flatnonzero(problem.penalty.group_sums(is_used.astype(np.float64)))
            self._used = problem.penalty.columns(groups)
        if 0 < len(self._used) <= min(design.shape[0], _MOST_AT_ONCE):
            self._is_independent = design.span(self._used).rank == len(self._used)

    @cached_property
    def _factor(self) -> MovingFactor | None:
        count = len(self._used)
        is_suited = count > 0 and suits_moving_factor(self._problem, count)
        return MovingFactor(self._problem.design.single, self._used, count) if is_suited else None

    def _rank(self, index: Indices, moves: Indices) -> int:
        if self._is_independent:
            return len(moves)
        rank = None if self._factor is None else self._factor.rank_of(index[moves])
        if rank is not None:
            return rank
        key = index[moves].tobytes()
        if key not in self._ranks:
            flat = curved_loss(self._problem).even_curvature if self._is_softmax else None
            span = self._problem.design.span(index, flat)
            span = span if len(moves) == len(index) else Span.of_factor(span.factor[:, moves])
            self._ranks[key] = span.rank
        return self._ranks[key]

    def at(self, point: int, lam: float | None) -> float:
        """`lam` is None for a fit that has no penalty."""
        problem, penalty, rows = self._problem, self._problem.penalty, self._model.rows
        support = rows.columns[rows.starts[point] : rows.starts[point + 1]]
        if self._is_lasso and len(support):
            return self._intercepts + self._rank(support, np.arange(len(support)))
        coefficients = rows.dense(point)
        values = problem.design.from_input_units(coefficients)
        lengths = penalty.group_norms(values)
        groups = np.flatnonzero(lengths)
        if not len(groups):
            return self._intercepts
        index, owners = penalty.columns(groups), groups.repeat(penalty.sizes(groups))
        # Within a group, a zero is held by a corner of its own, or else can move as freely as the rest.
        has_corners = lam is None or penalty.positive or penalty.l1s is not None
        moves = np.flatnonzero((values[index] != 0) | (not has_corners))
        if problem.is_complex:  # Where a coefficient is real or imaginary, its other part is still free.
            moves = np.arange(len(index))
        if lam is None or not _is_curved(penalty, lam, groups):
            return self._intercepts + self._rank(index, moves)
        if len(index) > MOST_COEFFICIENTS:
            raise InputError(
                f"--select finds the degrees of freedom of up to {MOST_COEFFICIENTS} coefficients under a "
                f"ridge or in groups, and lambda {lam:g} has {len(index)}. Raise --min-ratio, or use "
                "`sparsefit cv`."
            )
        budget().require(
            square_bytes(len(index), 2 * SVD_SPAN_SQUARES), f"the Hessians of {len(index)} columns"
        )
        curvature = None
        if not problem.loss.is_quadratic:
            iterates = observe_coefficients(problem, coefficients, self._model.intercepts[point])
            assert isinstance(iterates, CurvedIterates)
            curvature = iterates.state.curvature(0)
        factor = problem.design.span(index, curvature).factor[:, moves]
        root = _penalty_root(penalty, lam, owners[moves], values[index[moves]], lengths)
        whole = Span.of_columns(np.vstack([factor, root]).T)
        return self._intercepts + float(np.square(factor @ whole.basis).sum())
