"""Paths, cross-validation, many responses and comparison."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNet

import sparsefit
from examples import Recorder, regression
from oracle import failures


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((60, 900), {}),
        ((60, 900), {"group_size": 3, "standardize": True}),
        ((60, 30), {"loss": "logistic", "intercept": True}),
        ((60, 30), {"positive": True, "penalty_weights": [0] * 3 + [1] * 27}),
        ((9000, 120), {"standardize": True}),
        ((9000, 120), {"ridge": 10.0}),
        ((9000, 120, 1, 1e6), {"intercept": True}),
    ],
)
def test_each_point_of_a_path_is_a_certified_fit(shape, options):
    A, y = regression(0, *shape)
    y, trace = y > 1 if "loss" in options else y, Recorder()
    path = sparsefit.path(A, y, n_lambdas=30, min_ratio=0.01, monitor=trace, **options)
    assert path.certificate.counts == {"optimal": 30}
    assert trace.column("lambda") == path.lambdas.tolist()
    assert not failures(path, A, y)
    single = sparsefit.solve(path.certificate.solver, A, y, lam=path.lambdas[17], **options)
    assert path.points["primal"][17] == pytest.approx(single.certificate.primal, rel=2e-8)
    assert path.predict(A, lam=path.lambdas[17]) == pytest.approx(single.predict(A), abs=1e-3)


def test_a_path_keeps_the_order_of_its_grid_and_never_interpolates():
    A, y = regression()
    path = sparsefit.path(A, y, [1.0, 0.0, 9.0, 3.0])
    assert path.lambdas.tolist() == [1, 0, 9, 3]
    assert path.coef.toarray()[1] == pytest.approx(np.linalg.lstsq(A, y)[0])
    assert not failures(path, A, y)
    with pytest.raises(sparsefit.InputError, match="never interpolated"):
        path.predict(A, lam=2.0)


def test_a_path_out_of_time_still_has_every_point_with_a_true_gap():
    A, y = regression()
    path = sparsefit.path(A, y, n_lambdas=5, time_limit=0)
    assert path.status.tolist() == ["optimal"] + ["budget-exhausted"] * 4
    assert not failures(path, A, y)


def test_the_diabetes_features_enter_in_their_published_order():
    A, y = load_diabetes(return_X_y=True)
    events = sparsefit.path(A, y, intercept=True).events
    assert [(event.column + 1) * (1 if event.enters else -1) for event in events] == [
        3,
        9,
        4,
        7,
        2,
        10,
        5,
        8,
        6,
        1,
        -7,
        7,
    ]
    bounded = sparsefit.lasso(A, y, l1_bound=1000, intercept=True)
    assert (np.flatnonzero(bounded.coef) + 1).tolist() == [3, 4, 7, 9]
    assert bounded.certificate.lam == pytest.approx(258.978, abs=1e-3)


@pytest.mark.parametrize(("solver", "options"), [("mp", {}), ("omp", {}), ("penalized-mp", {"lam": 0.01})])
def test_a_pursuit_s_path_is_its_steps(solver, options):
    A, y = regression(rows=80, columns=70)
    path = sparsefit.path(A, y, solver=solver, steps=40, intercept=True, **options)
    assert path.points["iterations"].tolist() == list(range(41))
    assert not failures(path, A, y)
    assert path.predict(A, steps=35) == pytest.approx(
        sparsefit.solve(solver, A, y, steps=35, intercept=True, **options).predict(A)
    )


@pytest.mark.parametrize("shape", [(60, 10), (14_000, 80)])
@pytest.mark.parametrize("variant", ["plain", "standardize", "weights", "sparse", "ridge"])
def test_cv_equals_a_plain_loop(shape, variant, random):
    A, y = regression(2, *shape, density=0.5)
    A[:, 1] = np.arange(len(y)) == 0  # constant in the training rows of one fold
    weights = random.choice([0, 1, 3], len(y)) if variant == "weights" else np.ones(len(y))
    lambdas, ridge = len(y) * np.array([0.3, 0.05, 0.01]), 5.0 * (variant == "ridge")
    options = {"intercept": True, "standardize": variant != "plain", "row_weights": weights, "ridge": ridge}
    curve = sparsefit.cv(
        scipy.sparse.csr_array(A) if variant == "sparse" else A, y, 4, lambdas, **options
    ).curve
    errors, totals = np.zeros((4, 3)), np.bincount(curve.folds, weights)[1:]
    for fold in range(4):
        test = curve.folds == fold + 1
        spread = np.sqrt(np.cov(A[~test].T, aweights=weights[~test], ddof=0).diagonal())
        Z = A / np.where(spread > 0, spread, 1) if options["standardize"] else A
        for point, lam in enumerate(lambdas):
            model = ElasticNet(
                (lam + ridge) / weights.sum(), l1_ratio=lam / (lam + ridge), tol=1e-13, max_iter=10**5
            )
            model.fit(Z[~test], y[~test], weights[~test])
            errors[fold, point] = np.average((model.predict(Z[test]) - y[test]) ** 2, weights=weights[test])
    assert curve.fold_errors == pytest.approx(errors, rel=1e-6)
    assert curve.mean_error == pytest.approx(totals @ errors / totals.sum(), rel=1e-6)
    if variant != "weights":
        assert curve.standard_error == pytest.approx(errors.std(axis=0, ddof=1) / 2, rel=1e-5)


@pytest.mark.parametrize("scale", [1e-140, 1e-80, 1e80, 1e147])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((60, 10), {"n_lambdas": 6}),
        ((14_000, 80), {"n_lambdas": 3}),
        ((60, 10), {"n_lambdas": 6, "group_size": 2}),
        ((60, 10), {"solver": "omp"}),
        ((60, 10), {"solver": "penalized-mp", "n_lambdas": 6}),
    ],
)
def test_the_cv_curve_scales_with_the_square_of_the_response(scale, shape, options):
    A, y = regression(0, *shape)
    plain, scaled = (sparsefit.cv(A, each, 4, intercept=True, **options).curve for each in (y, y * scale))
    assert scaled.mean_error / scale**2 == pytest.approx(plain.mean_error, rel=1e-6)
    assert scaled.standard_error / scale**2 == pytest.approx(plain.standard_error, rel=1e-5)
    assert scaled.one_standard_error == plain.one_standard_error


def test_cv_passes_over_a_point_whose_error_overflows():
    A, y = regression()
    A[0] *= 1e9  # Held out, this row is predicted at 1e157.
    options = {"folds": np.arange(len(y)) % 3, "solver": "omp"}
    curve = sparsefit.cv(A, y * 1e148, steps=2, **options).curve
    assert np.isinf(curve.mean_error).tolist() == np.isinf(curve.standard_error).tolist() == [0, 1, 1]
    assert curve.minimum == curve.one_standard_error == 0
    with pytest.raises(sparsefit.InputError, match="overflows"):
        sparsefit.cv(A, y * 1e148, options["folds"], [1e140])


def test_cv_records_the_seed_only_of_a_shuffle():
    A, y = regression()
    assert sparsefit.cv(A, y, 3, [1.0], seed=7).certificate.cv["seed"] == 7
    assert "seed" not in sparsefit.cv(A, y, np.arange(len(y)) % 3, [1.0], seed=7).certificate.cv


def test_cv_fills_missing_values_from_training_rows_alone(random):
    A, y = regression()
    missing = random.uniform(size=A.shape) < 0.2
    holed = np.where(missing, np.nan, A)
    curve = sparsefit.cv(
        np.where(missing, np.nanmean(holed, axis=0), A), y, 4, [2.0], filled=np.nonzero(missing)
    ).curve
    for fold in range(4):
        test = curve.folds == fold + 1
        refilled = np.where(missing, np.nanmean(holed[~test], axis=0), A)
        predictions = sparsefit.lasso(refilled[~test], y[~test], 1.5).predict(refilled[test])
        assert curve.fold_errors[fold, 0] == pytest.approx(np.mean((predictions - y[test]) ** 2))


@pytest.mark.parametrize("solver", ["lasso", "group-lasso", "mp", "omp", "penalized-mp"])
def test_cv_refits_its_choice_whatever_the_threads(solver, monkeypatch):
    monkeypatch.setattr("sparsefit.selection.held_out.WORTH_SIDE_BY_SIDE", 0)
    A, y = regression(rows=70)
    options = {"solver": solver, "intercept": True} | ({"group_size": 2} if solver == "group-lasso" else {})
    options |= {} if solver in ("mp", "omp") else {"n_lambdas": 15}
    first, second = (sparsefit.cv(A, y, 5, threads=threads, **options) for threads in (1, 2))
    assert np.array_equal(first.curve.folds, second.curve.folds)
    assert first.certificate.cv == pytest.approx(second.certificate.cv)
    assert not np.array_equal(first.curve.folds, sparsefit.cv(A, y, 5, seed=1, **options).curve.folds)
    simplest = sparsefit.cv(A, y, 5, select="1se", **options)
    assert simplest.certificate.nonzeros <= first.certificate.nonzeros
    assert simplest.certificate.nonzeros == simplest.curve.nonzeros[simplest.curve.one_standard_error]
    assert not failures(simplest, A, y)


def test_logistic_folds_are_stratified_and_scored_by_deviance():
    A, y = regression(rows=60)
    labels = y > np.quantile(y, 5 / 6)
    curve = sparsefit.cv(A, labels, 5, [1e6], loss="logistic", intercept=True).curve
    assert np.bincount(curve.folds, labels)[1:].tolist() == [2] * 5
    assert curve.mean_error == pytest.approx([-2 * (np.log(1 / 6) / 6 + np.log(5 / 6) * 5 / 6)])


@pytest.mark.parametrize("shape", [(20, 50, 1), (20, 7000, 1), (20, 50, 0.4), (9000, 120, 1)])
@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("lasso", {"lambda_ratio": 0.2}),
        ("group-lasso", {"lambda_ratio": 0.3, "group_size": 5}),
        ("mp", {"steps": 9}),
        ("omp", {"steps": 4}),
        ("penalized-mp", {"lam": 3.0, "steps": 30}),
    ],
)
def test_many_responses_equal_separate_fits(solver, options, shape, random):
    A = regression(0, *shape)[0]
    Y = np.column_stack([random.standard_normal((len(A), 3)), np.zeros(len(A)), A[:, 2]])
    A = A if shape[2] == 1 else scipy.sparse.csc_array(A)
    fit = sparsefit.solve(solver, A, Y, standardize=True, **options)
    assert fit.coef.shape == (5, shape[1])
    assert not failures(fit, A, Y)
    for which, y in enumerate(Y.T):
        single = sparsefit.solve(solver, A, y, standardize=True, **options)
        assert fit.status[which] == single.status
        assert fit.predict(A)[:, which] == pytest.approx(single.predict(A), abs=1e-4)


def test_responses_span_chunks_and_a_miss_does_not_lose_the_rest(random):
    A, Y = np.eye(300)[:, :299], np.zeros((300, 2000))
    Y[random.integers(299, size=2000), np.arange(2000)] = 1 + np.arange(2000)
    Y[299, 1500] = 5
    fit = sparsefit.omp(A, Y, energy=0.5)
    assert np.array_equal(fit.coef.toarray(), Y[:299].T)
    assert (fit.certificate.counts, fit.certificate.point) == (
        {"energy-reached": 1999, "energy-not-reached": 1},
        1501,
    )


def test_compare_scores_every_solver_on_one_objective():
    A, y = regression()
    rows = {
        row["solver"]: row for row in sparsefit.compare(A, y, 5.0, steps=4, group_size=3, standardize=True)
    }
    assert list(rows) == ["lasso", "group-lasso", "mp", "omp", "penalized-mp"]
    assert rows["penalized-mp"]["lambda"] == 10
    for row in rows.values():
        assert row["gap"] + 1e-9 >= row["objective"] - rows["lasso"]["objective"] >= 0
    assert [row["solver"] for row in sparsefit.compare(A, y, 5.0, ridge=1.0)] == ["lasso"]
