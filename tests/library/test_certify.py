"""`certify`'s bounds on the excess, and the features that it proves wrongly in or out."""

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from oracle import reference_of, statement_of
from sparsefit import proposing
from sparsefit.checker.audit import Proposal, audit
from sparsefit.checker.excess import prove_solution
from sparsefit.checker.referee import Referee
from sparsefit.checker.support import support_of

RANDOM = np.random.default_rng(5)
A = RANDOM.standard_normal((90, 12)) + 0.7 * RANDOM.standard_normal((90, 1)) + 1
SIGNAL = (A[:, :4] - 1) @ [1.0, -0.8, 0.5, -0.2]
NOISY = SIGNAL + RANDOM.standard_normal(90)
COUNTS = RANDOM.poisson(np.exp(SIGNAL / 2))
CLASSES = np.digitize(NOISY, [-0.7, 0.7])
TIMES = np.column_stack([np.ceil(9 * RANDOM.exponential(np.exp(-SIGNAL))), RANDOM.random(90) < 0.7])
WEIGHTS = RANDOM.integers(0, 4, 90).astype(float)
CENTRED = {"intercept": True}
PROBLEMS = {
    "plain": (NOISY, {}),
    "standardized": (NOISY, {"standardize": True, "row_weights": WEIGHTS, "offset": A[:, 5] / 9}),
    "ridge": (NOISY, {"ridge": 9.0, "unpenalized": [7]}),
    "mix": (NOISY, {"l1_ratio": 0.5}),
    "positive": (NOISY + A[:, 1] + A[:, 2], {"positive": True}),
    "groups": (NOISY, {"group_size": 2, "l1": 1.0}),
    "orthonormal": (NOISY, {"group_size": 2, "orthonormalize": True}),
    "joint": (np.column_stack([NOISY, COUNTS]), {"joint": True} | CENTRED),
    "logistic": (NOISY > 0, {"loss": "logistic"} | CENTRED),
    "poisson": (COUNTS, {"loss": "poisson", "row_weights": WEIGHTS} | CENTRED),
    "gamma": (np.exp(NOISY / 2), {"loss": "tweedie", "power": 2} | CENTRED),
    "huber": (NOISY, {"loss": "huber", "huber_delta": 1.0} | CENTRED),
    "multinomial": (CLASSES, {"loss": "multinomial"} | CENTRED),
    "multinomial-joint": (CLASSES, {"loss": "multinomial", "joint": True} | CENTRED),
    "cox": (TIMES, {"loss": "cox", "strata": np.arange(90) % 2}),
}


def solved(y, options, matrix=A, **level):
    solver = "group-lasso" if "group_size" in options else "lasso"
    return sparsefit.solve(solver, matrix, y, **{"tol": 1e-12} | options | level)


def judged(fit, y, options, matrix=A, **level):
    intercept = fit.intercept if fit.certificate.problem["options"]["intercept"] else None
    return sparsefit.certify(matrix, y, fit.coef, intercept_value=intercept, **options, **level)


def support(fit, options):
    table = np.atleast_2d(fit.coef) != 0
    if "group_size" in options:
        return {f"group {group + 1}" for group in np.flatnonzero(table.reshape(-1, 2).any(axis=1))}
    if len(table) == 1 or options.get("joint"):
        return {f"x{column + 1}" for column in np.flatnonzero(table.any(axis=0))}
    return {f"x{column + 1} for {output}" for output, column in np.argwhere(table)}


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csc_array])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_excess_and_the_support_are_those_of_the_optimum(name, storage):
    y, options = PROBLEMS[name]
    few, many = (solved(y, options, lambda_ratio=ratio) for ratio in (0.7, 0.03))
    for given, best in ((few, many), (many, few)):
        report = judged(given, y, options, storage(A), lam=best.certificate.lam)
        excess = report.primal - best.certificate.primal
        assert (report.excess_lower, report.excess_upper, report.gap) == pytest.approx([excess] * 3, 1e-8)
        assert report.excess_lower < report.excess_upper < report.own_gap
        assert (report.status, report.solve, report.suboptimal) == ("not-proved", "optimal", True)
        assert set(report.wrongly_in) == support(given, options) - support(best, options)
        assert set(report.wrongly_out) == support(best, options) - support(given, options)
        assert report.wrongly_in + report.wrongly_out and not report.undecided


@pytest.mark.parametrize("name", PROBLEMS)
def test_what_a_rough_witness_proves_is_true(name):
    """With a gap that is far from 0, any slip in a bound would show as a false claim."""
    y, options = PROBLEMS[name]
    random, proved = np.random.default_rng(0), 0
    for ratio in (0.5, 0.2, 0.05):
        best = solved(y, options, lambda_ratio=ratio)
        statement = statement_of(best, A, y, options.get("row_weights"), options.get("offset"))
        is_used = statement.by_group(np.maximum, np.abs(best.coef.ravel())) > 0
        for change in random.choice([-1, 1], 6) * np.geomspace(0.5, 1e-4, 6):
            near = solved(y, options, lambda_ratio=ratio * (1 + change))
            intercepts = np.array([near.intercept]) if statement.options["intercept"] else None
            with np.errstate(all="ignore"):
                referee = Referee(statement)
                witness = prove_solution(
                    referee, near.coef.reshape(1, -1), intercepts, best.certificate.lam, 1
                )
                found = support_of(referee, witness)
            assert not (found.is_zero & is_used).any() and not (found.is_nonzero & ~is_used).any()
            proved += found.is_zero.any() and found.is_nonzero.any()
    assert proved


@pytest.mark.parametrize("factor", [0.0, 0.999, -3.0, 1e200, np.nan])
def test_a_false_proposal_proves_nothing_false(factor):
    best = solved(NOISY, {}, lam=20)
    given, oracle = best.coef + 0.01, reference_of(A, NOISY, lam=20)
    excess = float(oracle.objective(given, 0.0) - oracle.objective(best.coef, 0.0))
    separation = {"columns": [1], "direction": [1.0], "intercept": 0.0}
    proposal = Proposal(best.coef * factor, None, 1.0, separation=separation, stand_ins=[[0, 1]])
    report = audit(statement_of(best, A, NOISY), given, None, 20, 1, proposal)
    assert report["excess_lower"] <= excess <= report["excess_upper"]
    assert (report["status"], report["stand_ins"]) == ("not-proved", []) and report["unique"] is not False
    assert not best.coef[report["wrongly_in"]].any()


def test_coefficients_within_the_tolerance_are_accepted_whatever_their_own_gap():
    best = solved(NOISY, CENTRED, lam=5)
    report = sparsefit.certify(A, NOISY, best.coef.round(5), 5, intercept=True)
    assert report.own_gap > 100 * 1e-8 * report.primal
    assert report.status == "optimal" and 0 < report.excess_lower < report.gap < 1e-8 * report.primal


def test_the_other_forms():
    best, given = solved(NOISY, {}, l1_bound=2), solved(NOISY, {}, l1_bound=0.3)
    report = judged(given, NOISY, {}, l1_bound=2)
    assert report.excess_lower == pytest.approx(given.certificate.primal - best.certificate.primal)
    assert report.lam == pytest.approx(best.certificate.lam)
    assert set(report.wrongly_out) == support(best, {}) - support(given, {}) != set()

    halved, doubled = judged(given, NOISY, {}, lam=9), judged(given, NOISY, {}, lam=18, solver="penalized-mp")
    assert (doubled.excess_lower, doubled.gap) == pytest.approx((2 * halved.gap, 2 * halved.gap))

    smooth = judged(given, NOISY, {"smooth": "huber", "delta": 0.1}, lam=9)
    assert len(smooth.wrongly_out) == 12 - len(support(given, {})) and smooth.unique

    least_squares = solved(NOISY, {"positive": True}, lam=0)
    report = sparsefit.certify(A, NOISY, np.ones(12), 0, positive=True)
    assert len(report.wrongly_in) == np.count_nonzero(least_squares.coef == 0) > 0


@pytest.mark.parametrize("name", ["plain", "logistic", "cox"])
@pytest.mark.parametrize("unpenalized", [None, [0, 12]])
def test_either_of_two_copies_may_be_used(name, unpenalized):
    y, options = PROBLEMS[name]
    options = options | {"unpenalized": unpenalized, "lam": 3}
    twins = np.column_stack([A, A[:, 0]])
    best = solved(y, options, twins)
    for used, unused in ((0, 12), (12, 0)):
        coef = best.coef.copy()
        coef[[used, unused]] = coef[0] + coef[12], 0
        intercept = best.intercept if "intercept" in options else None
        report = sparsefit.certify(twins, y, coef, intercept_value=intercept, **options)
        assert (report.status, report.wrongly_in, report.wrongly_out, report.undecided) == (
            "optimal",
            [],
            [],
            2,
        )
        assert report.unique is (None if name == "cox" and not unpenalized else False)
        assert report.stand_ins == [["x1", "x13"]]
        coef[1] = 0
        assert sparsefit.certify(twins, y, coef, intercept_value=intercept, **options).wrongly_out == ["x2"]


def test_groups_with_more_columns_than_there_are_rows(random):
    wide, y, options = random.standard_normal((20, 80)), NOISY[:20], {"group_size": 8}
    best = solved(y, options, wide, lambda_ratio=0.1)
    used = best.coef.reshape(-1, 8).any(axis=1)
    report = sparsefit.certify(wide, y, np.zeros(80), best.certificate.lam, **options)
    assert set(report.wrongly_out) == {f"group {group + 1}" for group in np.flatnonzero(used)}
    assert 8 * used.sum() > 20 and not report.undecided

    twins = np.hstack([wide, wide[:, np.repeat(used, 8)][:, :8]])
    report = sparsefit.certify(twins, y, np.zeros(88), best.certificate.lam, **options)
    assert (len(report.wrongly_out), report.undecided) == (used.sum() - 1, 2)


@pytest.mark.parametrize("scale", [1e-80, 1e80])
def test_the_units_do_not_matter(scale):
    options = {"group_size": 2, "lambda_ratio": 0.1}
    plain = sparsefit.certify(A, NOISY, np.zeros(12), **options)
    assert (
        sparsefit.certify(A * scale, NOISY / scale, np.zeros(12), **options).wrongly_out == plain.wrongly_out
    )


def test_an_orthonormalized_group_of_lower_rank_is_not_unique_even_if_it_is_zero():
    twins = np.column_stack([A, A[:, 0], A[:, 0]])
    assert (
        sparsefit.certify(twins, NOISY, np.zeros(14), 1e6, group_size=2, orthonormalize=True).unique is False
    )


def test_a_feature_on_its_threshold_is_not_called_wrong():
    report = sparsefit.certify(np.eye(2), [3, 1], [2, 0.5], lam=1)
    assert (report.wrongly_in, report.unproved_in, report.undecided) == ([], ["x2"], 1)
    assert report.gap == pytest.approx(0.125)


@pytest.mark.parametrize("budget", [{"max_iter": 0}, {"time_limit": 0}])
def test_a_solve_that_misses_leaves_true_bounds(budget):
    given = solved(NOISY, {}, lam=6)
    exact, report = (judged(given, NOISY, {}, lam=5, **limits) for limits in ({}, budget))
    assert (report.solve, report.suboptimal) == ("budget-exhausted", False)
    assert report.excess_lower <= exact.gap < report.gap <= report.own_gap
    assert set(report.wrongly_out) <= set(exact.wrongly_out)
    assert judged(given, NOISY, {}, lam=6, **budget).status == "optimal"


def test_a_solve_that_does_not_fit_leaves_the_own_gap(monkeypatch):
    def refuse(*_):
        raise sparsefit.InputError("--memory-limit cannot hold the working set.")

    monkeypatch.setattr(proposing, "fit_one", refuse)
    report = sparsefit.certify(np.eye(2), [3, 1], [0, 0], lam=1)
    assert (report.solve, report.excess_lower, report.gap) == ("not-run", 0, pytest.approx(20 / 9))


def test_a_problem_with_no_optimum():
    options = {"loss": "logistic", "lam": 1, "unpenalized": [0], "abs_tol": 1e-3}
    report = sparsefit.certify(A - 1, A[:, 0] > 1, 1e6 * np.eye(12)[0], **options)
    assert (report.status, report.lambda_max, report.separation["names"]) == ("no-optimum", None, ["x1"])
    assert (report.wrongly_in, report.wrongly_out) == ([], [])
