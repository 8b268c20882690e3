"""Every model against an independent convex solver."""

import itertools

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from examples import Recorder, regression
from oracle import Reference, failures

GROUPS = np.array([0, 1, 2, 0, 1, 2, 3, 3, 3, 3, 4, 0])
PENALTIES = {
    "lasso": {},
    "weighted": {"penalty_weights": [0, 2, np.inf, *[1] * 9]},
    "ridge": {"ridge": 3.0},
    "positive": {"positive": True, "penalty_weights": [0, 0, *[1] * 10]},
    "huber": {"smooth": "huber", "delta": 0.1},
    "pseudo-huber": {"smooth": "pseudo-huber", "delta": 0.1, "penalty_weights": [0, *[1] * 11]},
    "bound": {"lam": None, "l1_bound": 0.8},
    "groups": {"groups": GROUPS, "group_weights": [1, 0, 2, np.inf, 0.5]},
    "sparse-groups": {"groups": GROUPS, "l1": 1.0, "ridge": 0.5},
    "positive-groups": {"groups": GROUPS, "positive": True},
    "orthonormal-groups": {"groups": GROUPS, "orthonormalize": True, "intercept": True},
}
SCALINGS = [{}, {"intercept": True}, {"standardize": True}, {"standardize": True, "intercept": False}]


def solve(A, y, **options):
    return sparsefit.solve("group-lasso" if "groups" in options else "lasso", A, y, **options)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_agreement_and_honest_gaps(penalty, loss):
    for seed, (scaling, weighted) in enumerate(itertools.product(SCALINGS, [False, True])):
        A, y = regression(seed, density=0.6)
        y = (y > np.median(y)).astype(float) if loss == "logistic" else y
        options = {"lam": 2.0, "loss": loss} | scaling | PENALTIES[penalty]
        if weighted:
            options["row_weights"] = np.random.default_rng(seed).choice([0, 1, 1, 2.5], len(y))
        reference = Reference(A, y, **options)
        optimum = reference.optimum()
        for matrix in (A, scipy.sparse.csr_array(A)):
            fit = solve(matrix, y, **options)
            assert fit.status == "optimal"
            assert fit.certificate.primal == pytest.approx(optimum, rel=1e-7)
            assert fit.certificate.primal == pytest.approx(
                float(reference.objective(fit.coef, fit.intercept)), rel=1e-12
            )
            assert not failures(fit, matrix, y, options.get("row_weights"))
        # At an arbitrary point, too, the gap is at least the true error.
        start = (
            {}
            if penalty == "bound"
            else {"warm_start": fit.coef + np.random.default_rng(seed).normal(0, 0.1, 12)}
        )
        rough = solve(A, y, **options, **start, max_iter=0)
        assert rough.certificate.gap >= rough.certificate.primal - optimum > 0
        assert not failures(rough, A, y, options.get("row_weights"))


@pytest.mark.parametrize("algorithm", ["cd", "proximal-gradient"])
@pytest.mark.parametrize("penalty", [name for name in PENALTIES if name != "bound"])
def test_textbook_iterations_reach_the_same_optimum(penalty, algorithm):
    A, y = regression()
    options, trace = {"lam": 4.0, "intercept": True} | PENALTIES[penalty], Recorder()
    fit = solve(A, y, algorithm=algorithm, monitor=trace, **options)
    assert fit.status == "optimal"
    assert fit.certificate.primal == pytest.approx(solve(A, y, **options).certificate.primal, rel=1e-7)
    assert trace.column("iteration") == list(range(fit.certificate.iterations + 1))
    assert np.all(np.diff(trace.column("primal")) <= 1e-12)


def test_proximal_gradient_with_the_logistic_loss_and_on_a_wide_matrix():
    A, y = regression(columns=600)
    options = {"lambda_ratio": 0.7, "intercept": True, "loss": "logistic", "tol": 1e-4}
    slow, fast = (
        sparsefit.lasso(A, y > 0, algorithm=name, **options) for name in ("proximal-gradient", "auto")
    )
    assert slow.status == "optimal"
    assert slow.certificate.primal == pytest.approx(fast.certificate.primal, rel=2e-4)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"lambda_ratio": 0.1},
        {"lambda_ratio": 1e-4},
        {"lam": 0.0},
        {"lambda_ratio": 0.02, "ridge": 50.0},
        {"lambda_ratio": 0.02, "positive": True, "standardize": True},
        {"lambda_ratio": 0.02, "smooth": "huber", "delta": 1e-3},
        {"lambda_ratio": 0.02, "smooth": "pseudo-huber", "delta": 1e-3},
        {"lambda_ratio": 0.02, "loss": "logistic", "intercept": True},
        {"l1_bound": 10.0},
        {"lambda_ratio": 0.01, "groups": np.arange(1500) % 300},
        {"lambda_ratio": 0.05, "groups": np.arange(1500) // 100, "intercept": True},
        {"lambda_ratio": 0.05, "groups": np.arange(1500) // 5, "l1": 1.0, "loss": "logistic"},
    ],
    ids=lambda options: "-".join(options),
)
def test_problems_large_enough_for_a_working_set(options, sparse):
    A, y = regression(rows=150, columns=1500, density=0.1 if sparse else 1)
    A, y = scipy.sparse.csc_array(A) if sparse else A, y > 1 if "loss" in options else y
    fit = solve(A, y, **options)
    assert fit.status == "optimal"
    assert fit.certificate.iterations <= 40
    assert not failures(fit, A, y)


def test_logistic_labels_probabilities_and_separable_data():
    A, y = regression()
    fit = sparsefit.lasso(A, np.where(y > 1, "yes", "no"), 1.0, loss="logistic", intercept=True)
    assert fit.labels == ["no", "yes"]
    assert fit.predict(A) == pytest.approx(1 / (1 + np.exp(-fit.intercept - A @ fit.coef)))
    separable = A[:, 0] > 0
    assert sparsefit.lasso(1e6 * A, separable, 1.0, loss="logistic").status == "optimal"
    assert sparsefit.lasso(A, separable, 0.0, loss="logistic").status == "no-optimum"


@pytest.mark.parametrize("seed", range(5))
def test_screening_never_discards_what_the_optimum_uses(seed):
    A, y = regression(seed, columns=60)
    best = sparsefit.lasso(A, y, lambda_ratio=0.3)
    rough = sparsefit.lasso(A, y, lambda_ratio=0.3, algorithm="cd", tol=1e-3)
    assert set(np.flatnonzero(best.coef)) == set(best.undecided) <= set(rough.undecided)
    assert rough.certificate.proved_zero == 60 - len(rough.undecided) > 0


def test_budgets_and_the_rounding_floor():
    A, y = regression()
    assert sparsefit.lasso(A, y, 1.0, algorithm="cd", time_limit=0).status == "budget-exhausted"
    assert sparsefit.lasso(A, y, 1.0, algorithm="cd", abs_tol=1e-10).certificate.gap <= 1e-10
    floored = sparsefit.lasso(A, y, 1.0, tol=1e-30)
    assert floored.status == "precision-limit"
    assert floored.certificate.iterations < 10
    assert floored.certificate.gap < 1e-11
    assert sparsefit.lasso(A, y, 1.0, warm_start=floored).certificate.iterations == 0


@pytest.mark.parametrize("scale", [1.0, 1e-60])
def test_a_group_path_large_enough_for_rounded_columns_and_two_threads(scale):
    A, y = regression(rows=700, columns=4000)
    path = sparsefit.path(A, scale * y, group_size=8, n_lambdas=14, min_ratio=0.003, standardize=True)
    assert path.certificate.counts == {"optimal": 14}
    assert path.points["nonzeros"].max() * 700 > 2**20
    assert not failures(path, A, scale * y)
