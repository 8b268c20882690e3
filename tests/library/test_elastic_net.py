"""`l1_ratio`, under which the ridge moves with lambda."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from examples import regression
from sparsefit.results.folder import seal_of

DIABETES = Path(__file__).parents[2] / "sample_data" / "diabetes.csv"
MODELS = {
    "plain": {},
    "groups": {"group_size": 4, "l1": 0.3},
    "positive": {"positive": True, "ridge": 2.0},
    "unpenalized": {"unpenalized": [0, 3]},
    "logistic": {"loss": "logistic"},
    "multinomial": {"loss": "multinomial", "joint": True},
    "textbook": {"algorithm": "cd"},
}


def response_for(options, y):
    classes = {"logistic": 2, "multinomial": 3}.get(options.get("loss"))
    return y if classes is None else y.argsort().argsort() * classes // len(y)


@pytest.mark.parametrize("density", [1.0, 0.1])
@pytest.mark.parametrize("model", MODELS)
def test_a_path_is_a_loop_of_fits_with_their_own_ridges(model, density):
    A, y = regression(rows=80, columns=240, density=density)
    options = {"intercept": True, "tol": 1e-11, **MODELS[model]}
    y = response_for(options, y)
    path = sparsefit.path(A, y, l1_ratio=0.2, n_lambdas=20, min_ratio=0.05, **options)
    assert set(path.status) == {"optimal"} and sparsefit.verify(path, A, y).verified
    assert path.points["nonzeros"][0] == len(options.get("unpenalized", ())) < path.points["nonzeros"][1]
    for point in (1, 10, 19):
        lam = path.lambdas[point]
        own = options | {"lam": 0.2 * lam, "ridge": options.get("ridge", 0) + 0.8 * lam}
        fit = sparsefit.solve(path.certificate.solver, A, y, **own)
        assert path.points["primal"][point] == pytest.approx(fit.certificate.primal, rel=1e-10)
        np.testing.assert_allclose(path.model.rows.dense(point), fit.coef.ravel(), atol=1e-4)


def test_a_ratio_of_zero_is_ridge_regression():
    A, y = regression(rows=30, columns=50)
    fit = sparsefit.lasso(A, y, 3.0, l1_ratio=0)
    np.testing.assert_allclose(fit.coef, np.linalg.solve(A.T @ A + 3 * np.eye(50), A.T @ y), atol=1e-10)
    assert fit.certificate.lambda_max is None and fit.certificate.unique
    assert sparsefit.verify(fit, A, y, exact=True).verified
    assert sparsefit.path(A, y, l1_ratio=0, n_lambdas=2).lambdas[0] == pytest.approx(1e3 * abs(y @ A).max())


def test_the_default_grid_outlasts_the_ridge_of_a_response_in_large_units():
    A, y = regression(rows=200)
    lasso, mixed = (sparsefit.cv(A, 1e6 * y, 3, standardize=True, l1_ratio=ratio).curve for ratio in (1, 0.5))
    assert 0.5 * mixed.levels[-1] == pytest.approx(0.01 * 200)
    assert mixed.mean_error.min() < 1.1 * lasso.mean_error.min()


def test_many_responses_have_a_ridge_each(random):
    A, Y = random.standard_normal((30, 10)), random.standard_normal((30, 40)) * np.arange(1, 41)
    fits = sparsefit.lasso(A, Y, lambda_ratio=0.3, l1_ratio=0.5)
    assert sparsefit.verify(fits, A, Y, exact=True).verified
    alone = sparsefit.lasso(A, Y[:, 7], lambda_ratio=0.3, l1_ratio=0.5)
    np.testing.assert_allclose(fits.model.rows.dense(7), alone.coef, atol=1e-10)


def test_tall_folds_are_certified_from_one_pass():
    A, y = regression(rows=30_000, columns=40)
    options = {"l1_ratio": 0.3, "n_lambdas": 8, "min_ratio": 0.01, "standardize": True}
    assert sparsefit.path(A, y, **options).passes == 1
    chosen, reference = (sparsefit.cv(matrix, y, 3, **options) for matrix in (A, scipy.sparse.csc_array(A)))
    np.testing.assert_allclose(chosen.curve.fold_errors, reference.curve.fold_errors, rtol=1e-5)
    verdict = sparsefit.verify(chosen, A, y)
    assert verdict.verified and "curve.mean_error" not in verdict.unchecked


def test_the_manual_converts_glmnet():
    """The coefficients are glmnet 5.0's, for alpha = 0.3, lambda = 5 and thresh = 1e-22."""
    data = sparsefit.read(DIABETES)
    scale = 0.3 + 0.7 / data.response.std()
    fit = sparsefit.lasso(data, alpha=5 * scale, l1_ratio=0.3 / scale, standardize=True, tol=1e-13)
    np.testing.assert_allclose(fit.coef[:4], [0, -15.8657365, 5.40384239, 0.964904039], rtol=1e-7)
    options = {"loss": "poisson", "standardize": True, "tol": 1e-13}
    fit = sparsefit.lasso(data.matrix, data.response, alpha=5, l1_ratio=0.3, **options)
    np.testing.assert_allclose(fit.coef[:4], [0, -0.106038443, 0.033579217, 0.00649712165], rtol=1e-6)


def test_another_ratio_does_not_verify(tmp_path):
    A, y = regression()
    sparsefit.lasso(A, y, 5.0, l1_ratio=0.5).save(tmp_path)
    certificate = json.loads((tmp_path / "certificate.json").read_text())
    certificate["problem"]["options"]["l1_ratio"] = 0.501
    (tmp_path / "certificate.json").write_text(json.dumps(certificate | {"seal": seal_of(certificate)}))
    assert any(failure.startswith("primal") for failure in sparsefit.verify(tmp_path, A, y).failures)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lam": 1, "l1_ratio": 1.5}, "from 0 to 1"),
        ({"lambda_ratio": 0.1, "l1_ratio": 0}, "no lambda_max"),
        ({"l1_bound": 1, "l1_ratio": 0.5}, "replaces the whole penalty"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sparsefit.InputError, match=message):
        sparsefit.lasso(*regression(), **options)
