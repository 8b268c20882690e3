"""Small problems whose answers are known as fractions."""

from math import sqrt

import numpy as np
import pytest

import sparsefit
from examples import Recorder

ATOMS = np.array([[1, 1 / sqrt(2)], [0, 1 / sqrt(2)]]), [0, 1]
SLANTED = np.array([[1, 3 / 5], [0, 4 / 5]]), [3, 1]
COUPLED = np.array([[1, 0, 3 / 5], [0, 1, 0], [0, 0, 4 / 5]]), [18 / 5, 24 / 5, 0]


def exactly(value):
    return pytest.approx(value, rel=1e-13, abs=1e-14)


@pytest.mark.parametrize(
    ("A", "y", "lam", "coef", "objective"),
    [
        (np.eye(2), [3, -1], 1, [2, 0], 3),
        (np.eye(2), [3, -1], 1 / 2, [5 / 2, -1 / 2], 7 / 4),
        (np.eye(3), [2, -1 / 2, 0], 1, [1, 0, 0], 13 / 8),
        ([[1]], [1 / 2], 1, [0], 1 / 8),
        ([[1]], [1 / 4], 1, [0], 1 / 32),
        (*SLANTED, 1, [13 / 8, 5 / 8], 23 / 8),
    ],
)
def test_lasso(A, y, lam, coef, objective):
    fit = sparsefit.lasso(A, y, lam)
    assert fit.coef == exactly(coef)
    assert [fit.certificate.primal, fit.certificate.dual] == exactly([objective, objective])
    assert (fit.status, fit.certificate.unique) == ("optimal", True)


def test_zero_is_optimal_exactly_from_lambda_max():
    assert sparsefit.lasso(*SLANTED, 3).coef.tolist() == [0, 0]
    below = sparsefit.lasso(*SLANTED, 2.99)
    assert below.coef == exactly([0.01, 0])
    assert below.certificate.lambda_max == 3


def test_repeated_columns_are_never_called_unique():
    fit = sparsefit.lasso([[1, 1]], [3], 1)
    assert [fit.coef.sum(), fit.certificate.primal] == exactly([2, 5 / 2])
    grouped = sparsefit.group_lasso(np.hstack([np.eye(2)] * 2), [6 / 5, 8 / 5], 1, groups=[1, 1, 2, 2])
    assert grouped.certificate.primal == exactly(3 / 2)
    assert fit.certificate.unique is grouped.certificate.unique is False
    assert sparsefit.lasso([[1, 1]], [3], 0).certificate.unique is False


def test_mp_halves_the_energy_and_accumulates():
    trace = Recorder()
    fit = sparsefit.mp(*ATOMS, steps=4, monitor=trace)
    assert trace.column("energy") == exactly([1, 1 / 2, 1 / 4, 1 / 8, 1 / 16])
    assert trace.column("atom") == [None, 2, 1, 2, 1]
    assert trace.column("increment")[1:] == exactly([1 / sqrt(2), -1 / 2, 1 / (2 * sqrt(2)), -1 / 4])
    assert fit.coef == exactly([-3 / 4, 3 / (2 * sqrt(2))])
    assert sparsefit.mp(*ATOMS, steps=3).coef == exactly([-1 / 2, 3 / (2 * sqrt(2))])


def test_omp_refits_and_an_exact_fit_is_no_lasso_optimum():
    assert sparsefit.omp(*ATOMS).coef == exactly([-1, sqrt(2)])
    objectives = {row["solver"]: row["objective"] for row in sparsefit.compare(*ATOMS, 1 / 4, steps=2)}
    assert [objectives["omp"], objectives["mp"]] == exactly([(1 + sqrt(2)) / 4, 1 / 4 + sqrt(2) / 8])


@pytest.mark.parametrize("solver", ["mp", "omp"])
def test_atoms_are_chosen_by_improvement_not_raw_correlation(solver):
    assert sparsefit.solve(solver, [[10, 1], [0, 1]], [1, 1], steps=1).coef == exactly([0, 1])


def test_penalized_mp_stalls_short_of_the_optimum():
    trace = Recorder()
    fit = sparsefit.penalized_mp(*SLANTED, 2, monitor=trace)
    assert (fit.status, trace.column("atom")) == ("stalled", [None, 1, 2])
    assert fit.coef == exactly([2, 2 / 5])
    assert [fit.certificate.primal, fit.certificate.gap, fit.certificate.lambda_max] == exactly(
        [146 / 25, 24 / 25, 6]
    )
    assert trace.column("objective") == exactly([10, 6, 146 / 25])
    # Minimizing over the whole first coefficient does what no increment can.
    swept = sparsefit.lasso(*SLANTED, 1, algorithm="cd", max_iter=1, warm_start=fit)
    assert swept.coef[0] == exactly(44 / 25)


@pytest.mark.parametrize(
    ("A", "y", "coef", "improvements"),
    [
        ([[1]], [1 / 2], [0], []),
        ([[10, 1], [0, 1]], [2, 2], [0, 3 / 2], [9 / 2]),
        ([[10], [0]], [2, 2], [19 / 100], [361 / 100]),
        (np.diag([0.1, 1]), [3, 2], [0, 1], [1]),
    ],
)
def test_penalized_increments(A, y, coef, improvements):
    trace = Recorder()
    assert sparsefit.penalized_mp(A, y, 2, steps=1, monitor=trace).coef == exactly(coef)
    assert trace.column("improvement")[1:] == exactly(improvements)


def test_one_proximal_gradient_step():
    for step in (None, 5 / 8):
        fit = sparsefit.group_lasso(
            *COUPLED, 1, groups=[1, 1, 2], algorithm="proximal-gradient", max_iter=1, step=step
        )
        rho = sqrt(69541) / 100
        assert fit.coef == exactly([15 / 8, 5 / 2, 29 / 40])
        assert [fit.certificate.primal, fit.certificate.dual_scale] == exactly([29981 / 4000, rho])
        assert fit.certificate.dual == exactly(3921 / (250 * rho) - 14581 / (4000 * rho**2))
        assert fit.status == "budget-exhausted"
    with pytest.raises(sparsefit.InputError, match="exceeds"):
        sparsefit.group_lasso(*COUPLED, 1, groups=[1, 1, 2], algorithm="proximal-gradient", step=0.63)


def test_proximal_gradient_descends_within_its_bound():
    trace = Recorder()
    fit = sparsefit.group_lasso(*COUPLED, 1, groups=[1, 1, 2], algorithm="proximal-gradient", monitor=trace)
    primal = np.array(trace.column("primal"))
    assert fit.status == "optimal"
    assert np.all(np.diff(primal) <= 1e-14)
    assert np.all(primal[1:] - 11 / 2 <= 25 / (2 * 5 / 8 * np.arange(1, len(primal))))


def test_group_optima():
    fit = sparsefit.group_lasso(*COUPLED, 1, groups=[1, 1, 2])
    assert fit.coef == exactly([3, 4, 0])
    assert [fit.certificate.primal, fit.certificate.dual] == exactly([11 / 2, 11 / 2])
    assert (fit.certificate.unique, fit.certificate.proved_zero, fit.undecided.tolist()) == (True, 1, [0])
    weighted = sparsefit.group_lasso(np.eye(4), [3, 4, 0, 3], 1, groups=[1, 1, 2, 2], group_weights=[2, 1])
    assert weighted.coef == exactly([9 / 5, 12 / 5, 0, 2])
    assert [weighted.certificate.primal, weighted.certificate.dual] == exactly([21 / 2, 21 / 2])
    assert weighted.certificate.unique


def test_a_zero_group_needs_its_length_within_the_ball():
    assert not sparsefit.group_lasso(np.eye(2), [3 / 5, 4 / 5], 1, group_size=2).coef.any()
    assert sparsefit.group_lasso(np.eye(2), [4 / 5, 4 / 5], 1, group_size=2).coef.all()


def test_proximal_maps():
    assert sparsefit.prox([3, 4], 2, groups=[1, 1]) == exactly([9 / 5, 12 / 5])
    assert sparsefit.prox([6, 8], 5, groups=[1, 1]) == exactly([3, 4])
    assert sparsefit.prox([3, -4, 1], 2) == exactly([1, -2, 0])
    assert sparsefit.prox([3, 0, 4, 3], 1, groups=list("abab"), group_weights=[2, 1]) == exactly(
        [9 / 5, 0, 12 / 5, 2]
    )
    rounded = sparsefit.prox([-2, 0.01], 1, smooth="pseudo-huber", delta=0.5)
    assert rounded + rounded / np.hypot(rounded, 0.5) == exactly([-2, 0.01])
    with pytest.raises(sparsefit.InputError, match="overlap"):
        sparsefit.prox([0, 3, 0], 1, groups=[[0, 1], [1, 2]])


def test_huber_has_no_dead_zone():
    huber = {"smooth": "huber", "delta": 1 / 2}
    assert sparsefit.prox([1 / 4, 3 / 2], 1, **huber) == exactly([1 / 12, 1 / 2])
    assert sparsefit.lasso(np.eye(2), [1 / 4, 3 / 2], 1, **huber).coef == exactly([1 / 12, 1 / 2])


def test_a_bound_at_the_penalized_norm_gives_the_same_solution():
    fit = sparsefit.lasso(*SLANTED, l1_bound=9 / 4)
    assert [*fit.coef, fit.certificate.lam, fit.certificate.primal] == exactly([13 / 8, 5 / 8, 1, 5 / 8])
    slack = sparsefit.lasso(*SLANTED, l1_bound=100)
    assert slack.coef == exactly([9 / 4, 5 / 4])
    assert (fit.certificate.bound_active, slack.certificate.bound_active, slack.status) == (
        True,
        False,
        "optimal",
    )
