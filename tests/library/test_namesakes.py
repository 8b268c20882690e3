"""The estimators beside their namesakes in scikit-learn."""

import inspect
import warnings

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, log_loss, make_scorer
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from sparsefit import sklearn as ours

NAMES = [name for name in ours.__all__ if not name.startswith("Group")]
_random = np.random.default_rng(3)
ROWS = 60
X = _random.standard_normal((ROWS, 6)) * (_random.random((ROWS, 6)) < 0.8)
Y = X[:, :3] @ _random.standard_normal((3, 3)) + 1 + _random.standard_normal((ROWS, 3))
y = Y[:, 0]
CLASSES = {2: np.where(y > np.median(y), "yes", "no"), 3: np.array(["c", "a", "b"])[Y.argmax(axis=1)]}
WEIGHTS = _random.uniform(0.5, 2, ROWS)
GROUPS = np.arange(ROWS) % 7
OVERLAPPING = [(np.r_[:40, :10], np.r_[35:50]), (np.arange(ROWS) >= 20, np.arange(ROWS) < 5)]


def namesake(name):
    pytest.importorskip("sklearn", "1.9", reason="the estimators follow the keywords and defaults of 1.9")
    other = getattr(linear_model, name.removeprefix("Sparse"))
    if "Logistic" in name and "penalty" not in other().get_params():
        pytest.skip("scikit-learn 1.10 changed the keywords and scores of its classifiers; ours follow 1.9")
    return other


def fit_both(name, options, matrix, response, **metadata):
    options = options if name.startswith("Orthogonal") else {"tol": 1e-12, "max_iter": 10**5} | options
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        expected = namesake(name)(**options).fit(matrix.copy(), response, **metadata)
    return getattr(ours, name)(**options).fit(matrix, response, **metadata), expected


def assert_same_attributes(model, expected):
    """The coefficients' error is about the square root of the gap."""
    for name, wanted in vars(expected).items():
        if name.startswith("_") or not name.endswith("_"):
            continue
        found = getattr(model, name)
        if isinstance(wanted, dict):
            assert list(found) == list(wanted), name
            found, wanted = list(found.values()), list(wanted.values())
        assert np.shape(found) == np.shape(wanted), name
        if name == "classes_":
            assert list(found) == list(wanted)
        elif name not in ("n_iter_", "dual_gap_"):
            chosen = name in ("alpha_", "alphas_", "l1_ratio_", "C_", "Cs_", "eps_")
            np.testing.assert_allclose(found, wanted, rtol=1e-12, atol=0 if chosen else 1e-6, err_msg=name)


@pytest.mark.parametrize("name", NAMES)
def test_every_keyword_and_method_is_there(name):
    own, other = getattr(ours, name), namesake(name)
    assert set(other().get_params()) <= set(own().get_params())
    assert list(inspect.signature(own.fit).parameters) == list(inspect.signature(other.fit).parameters)
    lacking = {name for name in set(dir(other)) - set(dir(own)) if name[0] != "_"}
    assert lacking <= {"set_callbacks", "param"}  # The second is a loop variable of their class bodies.


@pytest.mark.parametrize(
    ("name", "options", "response"),
    [
        ("Lasso", {"alpha": 0.1}, Y),
        ("ElasticNet", {"alpha": 0.1}, Y[:, :1]),
        ("MultiTaskLasso", {"alpha": 0.3}, Y),
        ("MultiTaskLasso", {"alpha": 0.3}, Y[:, :1]),
        ("LassoCV", {"alphas": 12, "precompute": False, "positive": True}, -y),
        ("LassoCV", {"alphas": 12, "cv": TimeSeriesSplit(3), "fit_intercept": False}, y),
        ("ElasticNetCV", {"alphas": 12, "l1_ratio": [0.1, 0.6, 1]}, y),
        ("ElasticNetCV", {"alphas": 12, "cv": OVERLAPPING}, y),
        ("ElasticNetCV", {"alphas": 12, "cv": RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)}, y),
        ("ElasticNetCV", {"alphas": [0.01, 1, 0.1], "l1_ratio": [0.9, 0.2], "cv": OVERLAPPING[:1]}, y),
    ],
)
@pytest.mark.parametrize(("form", "weights"), [(np.array, None), (sparse.csc_array, WEIGHTS)])
def test_regressors(name, options, response, form, weights):
    model, expected = fit_both(name, options, form(X), response, sample_weight=weights)
    assert_same_attributes(model, expected)
    np.testing.assert_allclose(model.predict(form(X)), expected.predict(form(X)), atol=1e-6)
    assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("shape", [(30, 200), (3000, 8)])
def test_a_moving_ridge_on_wide_and_on_tall_data(shape, random):
    matrix = random.standard_normal(shape)
    response = matrix[:, :3].sum(axis=1) + random.standard_normal(shape[0])
    options = {"alphas": 8, "eps": 0.02, "l1_ratio": [0.3, 0.9], "cv": 3}
    assert_same_attributes(*fit_both("ElasticNetCV", options, matrix, response))


@pytest.mark.parametrize(("name", "response"), [("LassoCV", y), ("ElasticNet", y), ("MultiTaskLasso", Y)])
def test_path(name, response):
    options = {"alphas": [0.5, 0.02, 0.1], "tol": 1e-12}
    found, expected = (kind.path(X, response, **options) for kind in (getattr(ours, name), namesake(name)))
    for part, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(part, wanted, atol=1e-6, strict=True)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 1, "C": 0.3},
        {"l1_ratio": 0.4, "class_weight": "balanced"},
        {"l1_ratio": 0, "fit_intercept": False},
        {"C": np.inf},
        {"l1_ratio": 0, "penalty": "l2", "C": 0.5},
    ],
)
def test_logistic(count, options):
    options = options | {"solver": "saga", "random_state": 0}
    model, expected = fit_both("SparseLogisticRegression", options, X, CLASSES[count], sample_weight=WEIGHTS)
    assert_same_attributes(model, expected)
    assert list(model.predict(X)) == list(expected.predict(X))
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        np.testing.assert_allclose(getattr(model, method)(X), getattr(expected, method)(X), atol=1e-5)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratios": [0.5, 1], "scoring": "neg_log_loss", "use_legacy_attributes": False},
        {"l1_ratios": [0, 0.9], "class_weight": "balanced", "use_legacy_attributes": True},
        {"l1_ratios": np.array([0.3, 0.8]), "refit": False, "scoring": "neg_log_loss", "cv": OVERLAPPING},
    ],
)
def test_logistic_cv(count, options):
    options = {"Cs": [1.0, 0.3, 0.6], "cv": 2, "solver": "saga", "random_state": 0} | options
    model, expected = fit_both(
        "SparseLogisticRegressionCV", options, X, CLASSES[count], sample_weight=WEIGHTS
    )
    assert_same_attributes(model, expected)
    assert model.score(X, CLASSES[count]) == pytest.approx(expected.score(X, CLASSES[count]), abs=1e-6)


def test_by_default_the_classifiers_are_sparse_and_the_ratios_have_no_axis():
    model = ours.SparseLogisticRegressionCV(cv=3).fit(X, CLASSES[3])
    assert list(model.Cs_) == list(np.logspace(-4, 4, 10))
    assert model.coefs_paths_["a"].shape == (3, 10, 7)
    assert not model.coefs_paths_["a"][:, 0, :-1].any()
    assert model.coef_ == pytest.approx(ours.SparseLogisticRegression(C=model.C_[0]).fit(X, CLASSES[3]).coef_)


def test_the_default_folds_suit_small_classes():
    model = ours.SparseLogisticRegressionCV(Cs=[1]).fit(X[:9], np.arange(9) % 3)
    assert model.scores_[0].shape == (3, 1)


def test_a_sparse_response_is_the_dense_one():
    assert ours.Lasso(0.1).fit(X, sparse.csr_array(Y)).coef_ == pytest.approx(ours.Lasso(0.1).fit(X, Y).coef_)


def test_joint_classes_share_their_support():
    selected = ours.SparseLogisticRegression(C=0.15, joint=True).fit(X, CLASSES[3]).coef_ != 0
    assert 0 < selected[0].sum() < X.shape[1]
    assert (selected == selected[0]).all()


@pytest.mark.parametrize(
    ("model", "response"),
    [
        (ours.MultiTaskLasso(0.1, warm_start=True), Y),
        (ours.SparseLogisticRegression(warm_start=True), CLASSES[2]),
        (ours.SparseLogisticRegression(warm_start=True), CLASSES[3]),
    ],
)
def test_a_warm_start_at_the_answer_takes_no_step(model, response):
    first = model.fit(X, response).coef_
    assert model.fit(X, response).coef_ == pytest.approx(first)
    assert model.certificate_.iterations == 0


def test_group_lasso_cv_equals_a_plain_loop():
    splitter, options = ShuffleSplit(3, test_size=0.3, random_state=0), {"weights": [1, 2, 1], "tol": 1e-12}
    model = ours.GroupLassoCV(2, alphas=6, cv=splitter, **options).fit(X, y, WEIGHTS)

    def fitted(alpha, rows=slice(None)):
        return ours.GroupLasso(2, alpha, **options).fit(X[rows], y[rows], WEIGHTS[rows])

    errors = [
        [
            np.average((fitted(alpha, train).predict(X[test]) - y[test]) ** 2, weights=WEIGHTS[test])
            for train, test in splitter.split(X)
        ]
        for alpha in model.alphas_
    ]
    np.testing.assert_allclose(model.mse_path_, errors, rtol=1e-6)
    assert model.alpha_ == model.alphas_[np.mean(errors, axis=1).argmin()]
    assert model.coef_ == pytest.approx(fitted(model.alpha_).coef_)
    assert not fitted(model.alphas_[0] * 1.001).coef_.any()
    assert fitted(model.alphas_[0] * 0.999).coef_.any()


SEARCHES = [
    (ours.LassoCV(alphas=5), y),
    (ours.ElasticNetCV(alphas=5, l1_ratio=[0.5, 1]), y),
    (ours.GroupLassoCV(2, alphas=5), y),
    (ours.SparseLogisticRegressionCV(Cs=[0.1, 1], use_legacy_attributes=False), CLASSES[3]),
]


def fold_scores(model):
    return model.scores_ if hasattr(model, "scores_") else np.moveaxis(model.mse_path_, -1, 0)


@pytest.mark.parametrize(("model", "response"), SEARCHES)
def test_a_fold_of_zero_weight_is_as_if_its_rows_were_left_out(model, response):
    found = clone(model).set_params(cv=KFold(4)).fit(X, response, np.arange(ROWS) >= 15)
    expected = clone(model).set_params(cv=KFold(3)).fit(X[15:], response[15:])
    assert np.isnan(fold_scores(found)[0]).all()
    np.testing.assert_allclose(fold_scores(found)[1:], fold_scores(expected), rtol=1e-5)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-5)


@pytest.mark.parametrize(("model", "response"), SEARCHES)
def test_groups_reach_the_splitter_with_routing_and_without(model, response):
    splits = GroupKFold(3).split(X, groups=GROUPS)
    expected = fold_scores(clone(model).set_params(cv=splits).fit(X, response))
    model = clone(model).set_params(cv=GroupKFold(3))
    np.testing.assert_allclose(fold_scores(model.fit(X, response, groups=GROUPS)), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(model)).fit(X, response, groups=GROUPS)[0]
        with pytest.raises(TypeError, match="unknown"):
            model.fit(X, response, groups=GROUPS, unknown=GROUPS)
    np.testing.assert_allclose(fold_scores(routed), expected)


def test_a_scorer_gets_the_weights_that_it_requests():
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(log_loss, greater_is_better=False, response_method="predict_proba")
        options = {"Cs": [0.3, 1], "l1_ratios": [0], "cv": 2, "solver": "newton-cholesky"}
        options["scoring"] = scorer.set_score_request(sample_weight="merit")
        model, expected = fit_both("SparseLogisticRegressionCV", options, X, CLASSES[2], merit=WEIGHTS)
        scores = [fitted.score(X, CLASSES[2], merit=WEIGHTS) for fitted in (model, expected)]
    assert_same_attributes(model, expected)
    assert scores[0] == pytest.approx(scores[1], abs=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_accuracy_from_one_product_is_the_scorers(classes, weights):
    options = {"Cs": 4, "l1_ratios": [0.5, 1], "cv": 2, "use_legacy_attributes": False}
    own, scored = (
        ours.SparseLogisticRegressionCV(scoring=scoring, **options).fit(X, CLASSES[classes], weights).scores_
        for scoring in ("accuracy", make_scorer(accuracy_score))
    )
    np.testing.assert_allclose(own, scored, rtol=1e-14)


def test_a_missed_fold_is_a_warning():
    with pytest.warns(ConvergenceWarning) as caught:
        ours.ElasticNetCV(alphas=3, max_iter=0).fit(X, y)
    assert "of 15 fits" in str(caught[0].message)


@pytest.mark.parametrize(
    ("model", "response", "metadata", "message"),
    [
        (ours.ElasticNetCV(l1_ratio=[0.5, 2]), y, {}, "`l1_ratio` must be from 0 to 1"),
        (ours.ElasticNetCV(l1_ratio=0), y, {}, "List the `alphas`"),
        (ours.ElasticNet(l1_ratio=[0.5]), y, {}, "one number"),
        (ours.LassoCV(eps=0), y, {}, "`eps` must"),
        (ours.LassoCV(cv=GROUPS), y, {}, "`cv` must list pairs"),
        (ours.LassoCV(cv=[]), y, {}, "`cv` gives no split"),
        (ours.LassoCV(cv=[([0, 1], [ROWS])]), y, {}, "`cv` must give positions"),
        (ours.LassoCV(), y, {"sample_weight": np.arange(ROWS) < 5}, "no fold with weight"),
        (ours.LassoCV(), y, {"dates": y}, "`dates` can be passed on only"),
        (ours.MultiTaskLasso(), y, {}, "use Lasso"),
        (ours.SparseLogisticRegression(C=0), CLASSES[2], {}, "`C` must"),
        (ours.SparseLogisticRegression("l0"), CLASSES[2], {}, "`penalty` must"),
        (ours.SparseLogisticRegression(C=np.inf), X[:, 0] > 0.1, {}, "separated"),
        (ours.SparseLogisticRegression(), CLASSES[3], {"sample_weight": CLASSES[3] != "b"}, "class 'b'"),
        (ours.SparseLogisticRegressionCV(Cs=[]), CLASSES[2], {}, "`Cs` must"),
        (ours.SparseLogisticRegressionCV(cv=KFold(3)), np.zeros(ROWS), {}, "one class"),
        (ours.SparseLogisticRegressionCV(cv=KFold(3)), np.arange(ROWS) // 20, {}, "fold 1 .* class 0"),
    ],
)
def test_refusals(model, response, metadata, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, response, **metadata)
