"""The held-out measures against scikit-learn, R and their definitions, and the folds that they score."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics

import sparsefit
from sparsefit.selection.concordance import Pairs

GRID = {"n_lambdas": 6, "min_ratio": 0.05, "standardize": True}
TIME = np.array([5, 3, 3, 8, 1, 3, 9, 5, 2, 7, 5, 8, 4, 6, 2, 9.0])
EVENT = np.array([1, 1, 0, 1, 1, 1, 0, 0, 0, 1, 1, 0, 1, 1, 1, 1.0])
RISK = np.array([0.5, 1, 1, -1, 2, 1, -1, 0.5, 0, 2, -0.5, 0.5, 0, 0, 1, -2])
WEIGHTS = np.array([1, 2, 0.5, 1, 3, 1, 1, 2.5, 1, 1, 0.25, 2, 1, 1, 4, 1])
STRATA = np.array([0, 1, 0, 1, 0, 1, 0, 1, 0, 0, 0, 1, 1, 2, 2, 2])


@pytest.mark.parametrize(
    ("weights", "strata", "expected"),
    [
        (np.ones(16), None, 0.75862068965517238),
        (WEIGHTS, None, 0.82784338098197641),
        (np.ones(16), STRATA, 0.78846153846153844),
        (WEIGHTS, STRATA, 0.82790697674418601),
        (WEIGHTS * 1e-200, STRATA, 0.82790697674418601),
    ],
)
def test_c_is_that_of_r(weights, strata, expected):
    """concordance(Surv(time, event) ~ risk + strata(s), weights = w, reverse = TRUE)"""
    assert 1 - Pairs(TIME, EVENT, weights, strata).discordance(RISK[None])[0] == pytest.approx(
        expected, 1e-14
    )


def concordance(time, event, risk, weights, strata):
    outlasts = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    pairs = np.outer(weights * event, weights) * outlasts * (strata[:, None] == strata)
    return (pairs * (1 + np.sign(risk[:, None] - risk)) / 2).sum() / pairs.sum()


def test_c_counts_every_pair_once(random):
    for height, levels in (20, 2), (60, 5), (300, 40), (300, 10**6):
        time, event = random.integers(0, levels, height), random.integers(0, 2, height)
        weights, strata = random.exponential(size=height), random.integers(0, 3, height)
        risks = random.integers(0, levels, (120, height)).astype(float)
        found = Pairs(time, event, weights, strata).discordance(risks)
        expected = [1 - concordance(time, event, risk, weights, strata) for risk in risks[::17]]
        np.testing.assert_allclose(found[::17], expected, atol=1e-14)


def problem(random, loss, height=150):
    """Few distinct rows, so that many predictions tie."""
    A = random.integers(0, 2, (height, 4)).astype(float)
    f = A @ [1.5, -1.0, 0.5, 0.0]
    noisy = f + random.logistic(size=height)
    y = {
        "squared": noisy,
        "poisson": random.poisson(np.exp(f)),
        "logistic": np.where(noisy > 0.4, "yes", "no"),
        "multinomial": np.array(["a", "b", "c"])[np.digitize(noisy, [-0.5, 1.2])],
        "cox": np.column_stack([np.ceil(4 * random.exponential(np.exp(-f))), random.random(height) < 0.7]),
    }[loss]
    return A, y, random.uniform(0.5, 2, height)


def fold_fits(fit, A, y, weights, **options):
    """Each fold's held-out rows, and their points x rows x outputs fitted values, by `path` alone."""
    for fold in np.unique(fit.curve.folds):
        held = fit.curve.folds == fold
        lambdas = fit.curve.levels * weights[~held].sum() / weights.sum()
        path = sparsefit.path(A, y, lambdas, row_weights=weights * ~held, standardize=True, **options)
        coef = path.coef.toarray().reshape(len(lambdas), -1, 1, A.shape[1])
        fitted = (coef * A[held]).sum(axis=3) + np.reshape(path.intercept, (len(lambdas), -1, 1))
        yield held, fitted.swapaxes(1, 2)


def softmax(f):
    return np.exp(f) / np.exp(f).sum(axis=1, keepdims=True)


ORACLES = {
    ("squared", "mae"): lambda y, f, **w: metrics.mean_absolute_error(y, f, **w),
    ("poisson", "mse"): lambda y, f, **w: metrics.mean_squared_error(y, np.exp(f), **w),
    ("logistic", "mse"): lambda y, f, **w: metrics.brier_score_loss(y == "yes", 1 / (1 + np.exp(-f)), **w),
    ("logistic", "auc"): lambda y, f, **w: 1 - metrics.roc_auc_score(y, f, **w),
    ("logistic", "error-rate"): lambda y, f, **w: metrics.zero_one_loss(y == "yes", f > 0, **w),
    ("multinomial", "mse"): lambda y, f, **w: metrics.brier_score_loss(y, softmax(f), **w),
    ("multinomial", "auc"): lambda y, f, **w: (
        1 - metrics.roc_auc_score(y, softmax(f), multi_class="ovr", **w)
    ),
    ("multinomial", "error-rate"): lambda y, f, **w: metrics.zero_one_loss(
        y, np.array(["a", "b", "c"])[f.argmax(axis=1)], **w
    ),
}


@pytest.mark.parametrize(("loss", "measure"), ORACLES)
def test_a_folds_error_is_that_of_scikit_learn(random, loss, measure):
    if (loss, measure) == ("multinomial", "mse"):
        pytest.importorskip("sklearn", "1.7", reason="an older Brier score takes two labels only")
    A, y, weights = problem(random, loss)
    fit = sparsefit.cv(A, y, 3, loss=loss, measure=measure, row_weights=weights, **GRID)
    expected = [
        [ORACLES[loss, measure](y[held], f, sample_weight=weights[held]) for f in fitted]
        for held, fitted in fold_fits(fit, A, y, weights, loss=loss)
    ]
    np.testing.assert_allclose(fit.curve.fold_errors, expected, rtol=1e-7)
    best = 0 if measure in ("mse", "mae") else 1
    np.testing.assert_array_equal(fit.curve.fold_scores, best - fit.curve.fold_errors)
    assert fit.certificate.cv["measure"] == fit.curve.measure == measure


def test_a_folds_c_index_keeps_to_its_strata(random):
    A, y, weights = problem(random, "cox")
    strata, offset = random.integers(0, 3, len(y)), random.integers(0, 2, len(y)) / 3
    options = {"loss": "cox", "strata": strata, "offset": offset}
    fit = sparsefit.cv(A, y, 3, measure="c-index", row_weights=weights, **options, **GRID)
    expected = [
        [concordance(*y[held].T, f[:, 0] + offset[held], weights[held], strata[held]) for f in fitted]
        for held, fitted in fold_fits(fit, A, y, weights, **options)
    ]
    np.testing.assert_allclose(fit.curve.fold_scores, expected, rtol=1e-12)
    for pile in (y[:, 1] == 1, *((y[:, 1] == event) & (strata == s) for event in (0, 1) for s in range(3))):
        assert np.ptp(np.bincount(fit.curve.folds[pile])[1:]) <= 1


@pytest.mark.parametrize("stored", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("lambdas", [[0.1], [1, 0.5, 0.3, 0.2, 0.1]])
def test_equal_rows_tie_however_they_are_stored(random, stored, lambdas):
    """Each row comes once with each label, so any ranking that keeps ties has an AUC of a half."""
    rows = random.normal(size=(101, 37))
    A = np.vstack([rows, rows[::-1], random.normal(size=(61, 37))])
    y = np.concatenate([np.zeros(101), np.ones(101), random.integers(0, 2, 61)])
    fit = sparsefit.cv(stored(A), y, np.arange(263) >= 202, lambdas, loss="logistic", measure="auc")
    np.testing.assert_array_equal(fit.curve.fold_errors[0], 0.5)


def test_the_simplest_of_equal_error_rates_is_the_minimum(random):
    for _ in range(5):
        A = random.normal(size=(47, 5))
        y = A[:, 0] + random.normal(size=47) > 0
        curve = sparsefit.cv(
            A, y, 7, loss="logistic", measure="error-rate", n_lambdas=30, min_ratio=0.05
        ).curve
        assert curve.minimum == np.round(47 * curve.mean_error).argmin()


@pytest.mark.parametrize(
    ("loss", "measure", "words"),
    [
        ("squared", "auc", "use one of deviance, mse, mae"),
        ("poisson", "error-rate", "logistic"),
        ("logistic", "c-index", "cox"),
        ("cox", "mse", "use one of deviance, c-index"),
        ("squared", "r2", "must be one of"),
    ],
)
def test_a_measure_that_does_not_suit_is_refused(random, loss, measure, words):
    A, y, _ = problem(random, loss)
    with pytest.raises(sparsefit.InputError, match=words):
        sparsefit.cv(A, y, loss=loss, measure=measure)


def test_a_fold_that_lacks_a_label_is_named(random):
    A, y, _ = problem(random, "multinomial", 60)
    folds = np.where(y == "c", "east", np.array(["north", "east", "west"])[np.arange(60) % 3])
    with pytest.raises(sparsefit.InputError, match=r"every row with the label 'c' is in fold 1 \('east'\)"):
        sparsefit.cv(A, y, folds, loss="multinomial", **GRID)
    folds[np.argmax(y == "c")] = "north"
    with pytest.raises(sparsefit.InputError, match=r"fold 3 \('west'\) has no row with the label 'c'"):
        sparsefit.cv(A, y, folds, loss="multinomial", measure="auc", **GRID)
    assert sparsefit.cv(A, y, folds, loss="multinomial", **GRID).status == "optimal"
    y[0] = "d"
    with pytest.raises(sparsefit.InputError, match="the label 'd' on one row only"):
        sparsefit.cv(A, y, 3, loss="multinomial", **GRID)


def test_a_fold_that_lacks_events_is_named(random):
    A, y, _ = problem(random, "cox", 60)
    folds = np.where(y[:, 1] == 1, 2, 1)
    with pytest.raises(sparsefit.InputError, match="every row with an event is in fold 2,"):
        sparsefit.cv(A, y, folds, loss="cox", **GRID)
    folds[::2] = 3
    with pytest.raises(sparsefit.InputError, match="fold 1 has no event"):
        sparsefit.cv(A, y, folds, loss="cox", measure="c-index", **GRID)
    assert np.all(sparsefit.cv(A, y, folds, loss="cox", **GRID).curve.fold_errors > 0)
    with pytest.raises(sparsefit.InputError, match="fold 1 has no row that outlasts an event of its stratum"):
        sparsefit.cv(A, y, 10, loss="cox", measure="c-index", strata=np.arange(60) // 2, **GRID)


def test_whole_strata_may_be_held_out(random):
    """A stratum has no coefficient, so its score is its own deviance at the others' fit."""
    A, y, _ = problem(random, "cox", 60)
    strata = np.arange(60) % 3
    fit = sparsefit.cv(A, y, strata, [1e6], loss="cox", strata=strata)
    nulls = [
        sparsefit.lasso(A[strata == s], y[strata == s], 1e6, loss="cox").certificate.primal for s in range(3)
    ]
    np.testing.assert_allclose(fit.curve.fold_errors[:, 0], np.array(nulls) / 10)
