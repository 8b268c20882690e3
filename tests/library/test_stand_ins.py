"""When the optimum is said not to be unique, and which features are named."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import linprog

import oracle
import sparsefit
from sparsefit.checker.check import check_claims


def repeated(random, loss="squared"):
    A = random.standard_normal((120, 5))
    A[:, 3] = A[:, 0]
    fit = A[:, 0] - A[:, 1] + 0.3 * random.standard_normal(120)
    responses = {
        "logistic": fit + random.standard_normal(120) > 0,
        "poisson": random.poisson(np.exp(fit / 2)),
        "tweedie": random.poisson(np.exp(fit / 2)),
        "multinomial": np.digitize(fit + random.standard_normal(120), [-1, 1]),
        "cox": np.column_stack([random.exponential(np.exp(-fit)), random.random(120) < 0.8]),
    }
    return A, responses.get(loss, fit)


def factor(means, rows=10):
    A = np.eye(len(means)).repeat(rows, axis=0)
    return A, A @ means + np.resize([0.1, -0.1], len(A))


def claim(A, y, **options):
    fit = sparsefit.solve("group-lasso" if "groups" in options else "lasso", A, y, **options)
    assert sparsefit.verify(fit, A, y).failures == []
    return fit.certificate.unique, fit.stand_ins


def forged(fit, A, y, stand_ins, unique):
    claims = oracle.claims_of(fit)
    claims = replace(claims, certificate=claims.certificate | {"unique": unique}, stand_ins=stand_ins)
    failures = check_claims(oracle.statement_of(fit, A, y), claims).failures
    return [failure.partition(":")[0] for failure in failures]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": True},
        {"positive": True},
        {"algorithm": "proximal-gradient"},
        {"l1": 1.0, "groups": [1, 2, 2, 3, 4]},
        {"unpenalized": [1]},
        {"row_weights": np.arange(120) % 3},
        {"groups": [1, 2, 2, 3, 4], "orthonormalize": True},
        {"loss": "logistic", "intercept": True},
        {"loss": "poisson", "intercept": True},
        {"loss": "tweedie", "power": 1.5},
        {"loss": "huber", "huber_delta": 0.5, "intercept": True},
    ],
    ids=lambda options: "-".join([options.get("loss", ""), *options]),
)
def test_a_selected_column_that_is_repeated(random, options):
    A, y = repeated(random, options.get("loss"))
    assert claim(A, y, lambda_ratio=0.1, **options) == (False, [[0, 3]])


def test_repeats_in_other_forms(random):
    A, y = repeated(random)
    assert claim(scipy.sparse.csc_array(A), y, l1_bound=1.0) == (False, [[0, 3]])
    assert claim(A, np.column_stack([y, -y]), lam=9, joint=True) == (False, [[0, 3]])
    A[:, 4] = 7 - 2 * A[:, 0]
    assert claim(A, y, lam=9, standardize=True) == (False, [[0, 3, 4]])


@pytest.mark.parametrize("loss", ["multinomial", "cox"])
def test_coupled_losses_name_the_columns_and_prove_no_more(random, loss):
    assert claim(*repeated(random, loss), lambda_ratio=0.2, loss=loss) == (None, [[0, 3]])


def test_a_repeat_that_settles_nothing(random):
    A, y = repeated(random)
    assert claim(A, y, lam=9, ridge=1.0) == (True, [])
    assert claim(A, y, lam=9, penalty_weights=[1, 1, 1, 1.5, 1]) == (True, [])
    assert claim(A, -A[:, 1], lam=60) == (True, [])
    assert claim(A, y, lam=9, groups=[1, 2, 3, 1, 4]) == (None, [])
    assert claim(A * [1, 1, 1, -1, 1], y, lam=9, positive=True) == (True, [])
    A[:, 3] += 1e-9 * random.standard_normal(120)
    assert claim(A, y, lam=9) == (None, [])


def test_a_repeat_at_its_threshold_is_not_proved_selected():
    A = np.array([[1.0, 1.0]])
    assert claim(A, [1.0], lam=1.0) == (None, [])
    assert claim(A, [1 + 1e-6], lam=1.0, tol=1e-14) == (None, [[0, 1]])
    fit = sparsefit.lasso(A, [1.0], 1.0, warm_start=[1e-9, 0])
    assert "unique" in forged(fit, A, [1.0], [[0, 1]], False)


def test_a_full_set_of_indicators():
    assert claim(*factor([-4.0, -2, 2, 4]), lam=1, intercept=True) == (False, [[0, 1, 2, 3]])
    assert claim(*factor([-4.0, -2, 0, 2, 4]), lam=1, intercept=True) == (True, [])


@pytest.mark.parametrize("options", [{}, {"l1": 0.5}, {"loss": "huber", "huber_delta": 1}])
def test_a_factor_that_is_repeated_under_other_names(random, options):
    levels, y = factor([-4.0, 1, 3])
    A = np.column_stack([levels, random.standard_normal(30), levels[:, ::-1]])
    options = {"lam": 2, "groups": [1, 1, 1, 2, 3, 3, 3], "standardize": True, **options}
    assert claim(A, y, **options) == (False, [[0, 1, 2, 4, 5, 6]])
    assert claim(A, y, **options, group_weights=[1, 1, 1.2])[1] == []
    fit = sparsefit.group_lasso(A, y, **options, group_weights=[1, 1, 1.2])
    assert forged(fit, A, y, [[0, 1, 2, 4, 5, 6]], False) == ["stand_ins", "unique"]
    assert forged(fit, A, y, [[0, 6]], None) == ["stand_ins"]


def test_a_group_near_its_threshold_that_is_proved_zero_is_passed_over():
    A, y = np.eye(3)[:, [0, 0, 1, 2]], np.array([3, 0.9999, 0])
    assert claim(A, y, lam=1, groups=[1, 2, 3, 3]) == (False, [[0, 1]])


def test_dependence_is_not_enough_if_the_signs_allow_no_move():
    """Each level is at its threshold, and the two zeros would have to move in opposite ways."""
    A, y = factor([-4.0, -0.1, 0.1, 4])
    unique, sets = claim(A, y, lam=1, intercept=True)
    assert unique is None
    fit = sparsefit.lasso(A, y, 1, intercept=True)
    assert "unique" in forged(fit, A, y, sets or [[0, 1, 2, 3]], False)


def test_unpenalized_dependent_columns_are_named(random):
    A, y = repeated(random)
    A[:, 3] = A[:, 0] + A[:, 1]
    assert claim(A, y, lam=9, unpenalized=[0, 1, 3]) == (False, [[0, 1, 3]])


def test_forged_sets_fail(random):
    A, y = repeated(random)
    fit = sparsefit.lasso(A, y, 9)
    assert forged(fit, A, y, [[0, 3]], False) == []
    assert forged(fit, A, y, [], False) == ["unique"]
    assert forged(fit, A, y, [[0, 1]], None) == forged(fit, A, y, [[0, 1, 3]], None) == ["stand_ins"]


def spread_of_optima(A, coef, direction):
    """Over all coefficients with the same centred fit and no greater norm."""
    centred, ends = A - A.mean(axis=0), []
    for sign in (1, -1):
        costs, both = sign * np.append(direction, -direction), np.hstack([centred, -centred])
        norm = np.abs(coef).sum() + 1e-10
        ends.append(linprog(costs, np.ones((1, both.shape[1])), [norm], both, centred @ coef).fun)
    return -sum(ends)


def test_claims_agree_with_a_linear_program(random):
    said = {True: 0, False: 0, None: 0}
    for _ in range(60):
        levels = [np.eye(count)[random.integers(count, size=30)] for count in random.integers(2, 6, 2)]
        A = np.hstack([*levels, random.standard_normal((30, 2))])
        A = np.hstack([A, A[:, random.integers(A.shape[1], size=random.integers(2))]])
        y = A @ (3 * random.standard_normal(A.shape[1])) + random.standard_normal(30)
        fit = sparsefit.lasso(A, y, lambda_ratio=random.choice([0.02, 0.5]), intercept=True)
        assert sparsefit.verify(fit, A, y).failures == []
        has_many = spread_of_optima(A, fit.coef, random.standard_normal(A.shape[1])) > 1e-5
        assert fit.certificate.unique in (None, not has_many)
        assert bool(fit.stand_ins) == has_many
        said[fit.certificate.unique] += 1
    assert min(said[True], said[False]) >= 15
