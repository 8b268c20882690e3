import gc
import weakref

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.model_selection import ShuffleSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from examples import regression
from sparsefit import sklearn as ours

SMALL = {
    "LassoCV": {"alphas": 4, "cv": 3},
    "ElasticNetCV": {"alphas": 3, "cv": 3, "l1_ratio": [0.5, 1]},
    "GroupLassoCV": {"alphas": 4, "cv": 3},
    "SparseLogisticRegressionCV": {"Cs": [1, 10], "cv": 2},
}


@parametrize_with_checks([getattr(ours, name)(**SMALL.get(name, {})) for name in ours.__all__])
def test_scikit_learn_s_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Lasso", {"alpha": 0.1, "positive": True}),
        ("ElasticNet", {"alpha": 0.2, "l1_ratio": 0.3}),
        ("ElasticNet", {"alpha": 0.2, "fit_intercept": False}),
        ("LassoCV", {"alphas": np.geomspace(1, 0.01, 9), "cv": ShuffleSplit(3, random_state=0)}),
    ],
)
def test_same_conventions(name, options, random):
    A, y = regression()
    weights = random.uniform(0.5, 3, len(y))
    expected = getattr(linear_model, name)(tol=1e-13, max_iter=10**5, **options).fit(
        A, y, sample_weight=weights
    )
    model = getattr(ours, name)(**options).fit(A, y, sample_weight=weights)
    assert [model.intercept_, *model.coef_] == pytest.approx([expected.intercept_, *expected.coef_], abs=1e-7)
    assert model.certificate_.status == "optimal"


def test_omp_agrees_on_unit_columns_and_groups_of_one_are_the_lasso():
    A, y = regression()
    A = (A - A.mean(axis=0)) / A.std(axis=0) / np.sqrt(len(A))
    expected = linear_model.OrthogonalMatchingPursuit(n_nonzero_coefs=4).fit(A, y).coef_
    assert ours.OrthogonalMatchingPursuit(n_nonzero_coefs=4).fit(A, y).coef_ == pytest.approx(expected)
    assert ours.GroupLasso(alpha=0.02).fit(A, y).coef_ == pytest.approx(ours.Lasso(0.02).fit(A, y).coef_)


@pytest.mark.parametrize("name", ours.__all__)
def test_an_estimator_is_done_with_its_data_once_fitted(name, random):
    X = random.standard_normal((80, 12))
    X[:, 1] = X[:, 0]
    y = 3 * X[:, 0] + random.standard_normal(80)
    y = np.digitize(y, [-1, 1]) if "Logistic" in name else np.c_[y, -y] if "Task" in name else y
    expected = getattr(ours, name)().fit(X.copy(), y.copy()).certificate_.to_dict(["seconds"])
    model = getattr(ours, name)().fit(X, y)
    X[:] = random.standard_normal(X.shape)
    y[:] = 0
    references = [weakref.ref(X), weakref.ref(y)]
    del X, y
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert model.certificate_.to_dict(["seconds"]) == expected


@pytest.mark.parametrize(
    ("estimator", "keywords", "name"),
    [
        (ours.Lasso(-1), {}, "alpha"),
        (ours.Lasso(fit_intercept="no"), {}, "fit_intercept"),
        (ours.LassoCV(), {"sample_weight": -np.ones(10)}, "sample_weight"),
        (ours.LassoCV(alphas=[-1]), {}, "alphas"),
        (ours.GroupLasso(weights=[1]), {}, "weights"),
        (ours.OrthogonalMatchingPursuit(n_nonzero_coefs=1.5), {}, "n_nonzero_coefs"),
    ],
)
def test_an_error_names_the_estimator_s_own_parameter(estimator, keywords, name):
    with pytest.raises(ValueError, match=f"^`{name}` "):
        estimator.fit(np.eye(10), np.arange(10), **keywords)
