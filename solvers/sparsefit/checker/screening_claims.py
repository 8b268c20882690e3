"""The tests of what is said of every optimum: which groups are zero, and whether there is only one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from sparsefit.arrays import Mask
from sparsefit.checker.claims import Claimed, Test
from sparsefit.checker.convex_claims import Recomputed
from sparsefit.checker.proof import Proof
from sparsefit.checker.referee import Referee
from sparsefit.checker.rounding import RANK_CUT
from sparsefit.checker.stand_in_claims import exchanges_by_set, is_open_at_optima


def zero_groups(referee: Referee, proof: Proof, curvature_bound: float | None) -> Mask:
    """Gap Safe screening (Ndiaye, Fercoq, Gramfort and Salmon, 2017).

    The optimal dual point is within sqrt(2*curvature_bound*gap) of ours. A group is zero in every optimum if
    its correlation stays under its threshold all over that ball. Under an l1 bound the optimal lambda is
    known only to be at least every group's least correlation there. Under b >= 0, a group whose
    correlations all stay negative is zero even if it has no threshold.
    """
    statement, gaps = referee.statement, proof.gaps
    dual, penalty, weights = gaps.dual_point, gaps.penalty, statement.threshold_weights
    is_blank = (referee.units.group_lengths == 0) & (statement.group_weights > 0) & (proof.lambdas[0] > 0)
    # Without entries the columns' lengths are only estimates.
    if curvature_bound is None or not (statement.has_corners and statement.design.has_entries):
        return is_blank | penalty.excluded
    reach = np.sqrt(2 * curvature_bound * proof.bound[0]) * referee.units.spectral_norms()
    pulls, lam = penalty.pulls(dual.correlations), proof.lambdas[0]
    # A bound that is the whole objective is that of the dual point 0.
    rho = gaps.safe_rho[0] if proof.bound[0] < proof.primal[0] + proof.primal_error[0] else np.inf
    if statement.bounds_norm:
        least = penalty.excess((pulls - dual.noise) / rho)[0] - reach
        lam = np.max(least[weights > 0] / weights[weights > 0], initial=0.0)
    proved = penalty.excess((pulls + dual.noise) / rho)[0] + reach < lam * weights
    if penalty.positive:
        proved |= statement.by_group(np.maximum, (pulls + dual.noise) / rho)[0] + reach < 0
    return np.asarray(proved | is_blank | penalty.excluded)


def _proved_zero(referee: Referee, proof: Proof) -> Mask:
    """For the features' groups, each of which must be zero in every output."""
    return referee.statement.in_every_output(zero_groups(referee, proof, referee.loss.curvature_bound))


def _has_flat_group(referee: Referee) -> bool:
    return bool(referee.units.deficiencies(RANK_CUT)[np.isfinite(referee.statement.group_weights)].any())


def is_flat(referee: Referee, lam: float) -> bool:
    """Whether some combination of columns changes neither the fit nor the penalty, wherever it is added."""
    statement = referee.statement.single
    is_free = not statement.options["positive"] and not statement.bounds_norm
    return _has_flat_group(referee) or (is_free and not referee.are_independent(statement.free_columns(lam)))


def _unique_test(certificate: dict[str, Any], referee: Referee, undecided: Mask) -> Test:
    """A strictly convex penalty settles b. A strictly convex loss settles the fit, and so the intercept."""
    statement, claim = referee.statement.single, certificate["unique"]
    options, free = statement.options, statement.free_columns(certificate["lambda"])
    has_flat_group = _has_flat_group(referee)
    if claim is False:
        return Test("unique", is_flat(referee, certificate["lambda"]), False, "no proof of a second optimum")
    ridges = statement.ridges(certificate["lambda"])
    is_strict = bool(ridges.all()) or (options["smooth"] == "pseudo-huber" and not len(free))
    if not referee.loss.is_strictly_convex:
        holds = claim is True and not has_flat_group and is_strict and not options["intercept"]
        return Test("unique", bool(holds), claim, "a loss whose best fits may differ")
    may_lack_optimum = (
        len(free) and referee.loss.escapes(statement.fit_response)[..., statement.row_weights > 0].any()
    )
    holds = claim is True and not has_flat_group and not may_lack_optimum
    unsettled = undecided & (ridges == 0)
    holds = holds and (is_strict or referee.are_independent(np.flatnonzero(unsettled[statement.group_of])))
    return Test("unique", bool(holds), claim, "undecided columns that are dependent")


def screening_tests(claimed: Claimed, found: Recomputed) -> Iterator[Test]:
    certificate, referee = claimed.certificate, found.referee
    count, groups = certificate["proved_zero"], len(referee.statement.single.group_weights)
    proved, claims = _proved_zero(referee, found.plain), np.zeros(groups, bool)
    if claimed.undecided is not None:
        claims = ~np.isin(np.arange(groups), claimed.undecided)
        is_listed_well = np.flatnonzero(~claims).tolist() == claimed.undecided
        yield Test("undecided", is_listed_well, claimed.undecided[:9], "groups in order, each once")
        yield Test("proved_zero", count == claims.sum(), count, f"{claims.sum()} from `undecided`")
    if (claims & ~proved).any() or (count or 0) > proved.sum():
        for proof in found.careful(0):
            proved |= _proved_zero(referee, proof)
            if not (claims & ~proved).any() and (count or 0) <= proved.sum():
                break
    yield Test("proved_zero", (count or 0) <= proved.sum(), count, proved.sum())
    doubtful = np.flatnonzero(claims & ~proved) + 1
    yield Test(
        "undecided", not len(doubtful), "without them", f"no proof of zero for {doubtful[:9].tolist()}"
    )
    sets = [np.array(members) for members in claimed.stand_ins]
    exchanges = list(exchanges_by_set(found, sets)) if sets else []
    for members, own in zip(sets, exchanges, strict=True):
        yield Test(
            "stand_ins", bool(own), members[:9].tolist(), "no move among them that keeps the objective"
        )
    if certificate["unique"] is not None:
        test = _unique_test(certificate, referee, ~proved)
        if certificate["unique"] is False and not test.holds and any(exchanges):
            proofs, moves = chain([found.plain], found.careful(0)), list(chain(*exchanges))
            test = replace(test, holds=any(is_open_at_optima(found, each, moves, ~proved) for each in proofs))
        yield test


def dependence_test(certificate: dict[str, Any], referee: Referee, lam: float) -> Test:
    """A singular value within a factor of two of the cut may have been counted either way."""
    recorded = certificate["dependent_columns"]
    least, most = referee.dependent_columns(lam, RANK_CUT / 2), referee.dependent_columns(lam, RANK_CUT * 2)
    return Test("dependent_columns", least <= recorded <= most, recorded, most)
