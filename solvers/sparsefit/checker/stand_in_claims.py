"""The tests that features can stand in for one another, and that this leaves more than one optimum."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.checker.convex_claims import Recomputed
from sparsefit.checker.curvature import Diagonal
from sparsefit.checker.losses.rows import RowLoss
from sparsefit.checker.proof import Proof
from sparsefit.checker.rounding import RANK_CUT
from sparsefit.checker.span import Span
from sparsefit.records import record

# Costs that agree to this share are equal, as columns that agree to `RANK_CUT` are the same.
_TIE = 16 * RANK_CUT
_UNSETTLED = 1e-6


@record
class Exchange:
    """Other coefficients on `members` with the same fit and no greater penalty.

    It is open at any point where each row of `tests` has a positive product with the coordinates of the
    members in that `output`, on Z.
    """

    members: Indices
    output: int
    tests: Floats


def _rates(found: Recomputed, members: Indices) -> Floats | None:
    """The cost of a unit of each coefficient, in the penalty's two terms. None unless it is linear."""
    statement, lam = found.referee.statement.single, found.plain.lambdas[0]
    groups = statement.group_of[members]
    are_whole = np.count_nonzero(np.isin(statement.group_of, groups)) == len(members)
    weights = statement.group_weights[groups]
    if not statement.has_corners or statement.ridges(lam)[groups].any() or not are_whole:
        return None
    is_charged = lam > 0 or statement.bounds_norm
    return np.array([weights * is_charged, statement.l1s[groups]]) if np.isfinite(weights).all() else None


def _repeat_exchanges(
    members: Indices, factor: Floats, rates: Floats, found: Recomputed
) -> Iterator[Exchange]:
    multiples = factor.T @ factor[:, 0] / (factor[:, 0] @ factor[:, 0])
    costs = rates / np.abs(multiples)
    is_positive = found.referee.statement.options["positive"]
    if (np.ptp(costs, axis=1) > _TIE * costs.max(axis=1)).any() or (is_positive and multiples.min() < 0):
        return
    for output, values in enumerate(_coordinates(found)[:, members]):
        if values.any() or not (rates.any() or is_positive):
            yield Exchange(members, output, np.sign(multiples @ values) * multiples[None])


def _is_copy(first: Floats, other: Floats, costs: Floats, is_positive: bool) -> bool:
    """Whether these unit columns are the first ones in some order, and as dear. `costs` has those of both."""
    if first.shape != other.shape:
        return False
    cosines = first.T @ other
    matches = np.abs(cosines).argmax(axis=0)
    signs = 1.0 if is_positive else np.sign(cosines[matches, np.arange(len(matches))])
    is_same = np.linalg.norm(other - signs * first[:, matches], axis=0) <= RANK_CUT
    wanted, own = costs[:, matches], costs[:, len(matches) :]
    return bool(is_same.all() and len(set(matches)) == len(matches) and np.allclose(own, wanted, _TIE, 0))


def _group_exchanges(members: Indices, span: Span, rates: Floats, found: Recomputed) -> Iterator[Exchange]:
    """Copies of a group are used if their whole share of the fit is not zero."""
    statement = found.referee.statement.single
    groups, units, costs = statement.group_of[members], span.factor / span.lengths, rates / span.lengths
    first, *others = (np.flatnonzero(groups == group) for group in np.unique(groups))
    is_positive = statement.options["positive"]
    if others and all(
        _is_copy(units[:, first], units[:, own], costs[:, np.append(first, own)], is_positive)
        for own in others
    ):
        for output, values in enumerate(_coordinates(found)[:, members]):
            if values.any():
                yield Exchange(members, output, (span.factor.T @ (span.factor @ values))[None])


def _circuit_exchanges(members: Indices, span: Span, rates: Floats, found: Recomputed) -> Iterator[Exchange]:
    options, is_charged = found.referee.statement.options, rates.any(axis=0)
    unit_null = np.linalg.svd(span.factor / span.lengths)[2][-1]
    null = unit_null / span.lengths
    has_bystander = np.abs(unit_null).min() <= _TIE * span.condition
    if has_bystander or (options["positive"] and not is_charged.all()):
        return
    if not is_charged.any():
        yield Exchange(members, 0, np.zeros((1, len(members))))
        return
    if options["joint"] and found.referee.statement.output_count > 1:
        return
    for output, values in enumerate(_coordinates(found)[:, members]):
        for move in (null, -null):
            falls = values * move < 0
            gained, spent = (rates[:, side] @ np.abs(move[side]) for side in (falls, ~falls))
            is_blocked = options["positive"] and (move[~falls] < 0).any()
            if (np.abs(gained - spent) <= _TIE * span.condition * (gained + spent)).all() and not is_blocked:
                steps = np.diag(1 / move)
                tests = steps[~falls & is_charged, None] - steps[falls & is_charged]
                yield Exchange(members, output, tests.reshape(-1, len(members)))


def _coordinates(found: Recomputed) -> Floats:
    """Outputs x features."""
    return found.plain.gaps.point.coordinates[0].reshape(found.referee.statement.output_count, -1)


def exchanges_by_set(found: Recomputed, sets: list[Indices]) -> Iterator[list[Exchange]]:
    """Each set must be copies of one column or group, or have exactly one dependency."""
    referee = found.referee
    factors = referee.units.columns.factors(sets, referee.columns.weights)
    for members, factor in zip(sets, factors, strict=True):
        rates = _rates(found, members)
        span = None if rates is None else Span(referee.units.correlations(factor, members))
        if rates is None or span is None or not span.lengths.all():
            yield []
        elif len(set(referee.statement.single.group_of[members])) < len(members):
            yield list(_group_exchanges(members, span, rates, found))
        elif span.rank == 1:
            yield list(_repeat_exchanges(members, span.factor, rates, found))
        else:
            is_circuit = span.rank == len(members) - 1
            yield list(_circuit_exchanges(members, span, rates, found)) if is_circuit else []


def _firm_weights(found: Recomputed, gap: float) -> Floats | None:
    """Row weights under which every optimum's fit is within sqrt(2*gap) of ours.

    The gap is at least the sum of the rows' Bregman divergences. That of a row with a bowl of curvature c is
    at least c/2*min(distance, reach)^2, so a row for which the reach costs more than the gap stays within it.
    """
    referee, loss = found.referee, found.referee.loss
    if loss.is_quadratic:
        return referee.columns.weights
    if not isinstance(loss, RowLoss) or referee.statement.outputs is not None:
        return None
    responses, coefficients, intercepts = found.points.row(0)
    head, tail = referee.columns.accurate_fit(coefficients[0])
    bowl = loss.bowl(responses[0], (head + intercepts[0]) + tail)
    assert isinstance(bowl.curvature, np.ndarray)
    return np.where(bowl.curvature * bowl.reach**2 > 2 * gap, bowl.curvature, 0.0)


def is_open_at_optima(found: Recomputed, proof: Proof, exchanges: list[Exchange], undecided: Mask) -> bool:
    """Whether one of the exchanges can be made at every optimum. `undecided` is for the features' groups."""
    referee, coordinates, gap = found.referee, _coordinates(found), float(proof.bound[0])
    weights = _firm_weights(found, gap)
    if weights is None or not weights.any():
        return False
    group_of = referee.statement.single.group_of
    is_kept = undecided.copy()
    is_kept[group_of[coordinates.any(axis=0)]] = True
    is_kept[group_of[np.concatenate([exchange.members for exchange in exchanges])]] = True
    index = np.flatnonzero(is_kept[group_of])
    span = referee.units.span(index, Diagonal(weights))
    for exchange in exchanges:
        places = np.searchsorted(index, exchange.members)
        in_basis = exchange.tests @ span.basis[places]
        # A test that the fit settles is a combination of the rows of Z.
        missed = in_basis @ (span.factor @ span.basis).T @ span.factor
        missed[:, places] -= exchange.tests
        divisors = np.where(span.lengths > 0, span.lengths, 1.0)
        sizes = np.abs(exchange.tests / divisors[places]).max(axis=1)
        is_settled = np.abs(missed / divisors).max(axis=1) <= _UNSETTLED * sizes
        margins = exchange.tests @ coordinates[exchange.output, exchange.members]
        if (is_settled & (margins > np.sqrt(2 * gap) * np.linalg.norm(in_basis, axis=1))).all():
            return True
    return False
