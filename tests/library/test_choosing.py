"""The refit, adaptive weights, the mix and the criteria, each against a plain loop, and then verified."""

import math
import pickle

import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit, softmax
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression

import sparsefit
from sparsefit import InputError
from sparsefit.opening import open_run
from sparsefit.options import Options
from sparsefit.registry import SOLVERS
from sparsefit.selection import criteria
from sparsefit.selection.held_out import FoldFitter
from sparsefit.selection.refit import _Refitter
from sparsefit.selection.splits import NumberedSplits
from sparsefit.selection.stages import Stages
from sparsefit.threads.deadline import OutOfTime

RANDOM = np.random.default_rng(2)
ROWS, WIDTH = 80, 8
A = RANDOM.standard_normal((ROWS, WIDTH)) + 0.5 * RANDOM.standard_normal((ROWS, 1)) + 1
SIGNAL = 2 * A[:, 0] - A[:, 1] + 0.5 * A[:, 4]
y = SIGNAL + RANDOM.standard_normal(ROWS)
WIDE = np.hstack([A, RANDOM.standard_normal((ROWS, 112))])
LABELS = (RANDOM.random(ROWS) < expit(SIGNAL / 2 - 0.7)).astype(int)
WEIGHTS = RANDOM.integers(0, 4, ROWS).astype(float)
FOLDS = np.arange(ROWS) % 4
SPLITS = [(fold != FOLDS, fold == FOLDS) for fold in range(4)]
RESPONSES = {
    "logistic": LABELS,
    "poisson": RANDOM.poisson(np.exp(SIGNAL / 4)),
    "multinomial": np.digitize(SIGNAL + 3 * RANDOM.standard_normal(ROWS), [0, 3]),
    "cox": np.column_stack([RANDOM.exponential(np.exp(-SIGNAL / 3)), RANDOM.random(ROWS) < 0.7]),
    "tweedie": RANDOM.gamma(3, np.exp(SIGNAL / 4)),
}
EXACT = {"tol": 1e-14, "max_iter": 10**6}


def verified(fit, matrix, response, folder=None):
    """With nothing about the choice left unchecked."""
    verdict = sparsefit.verify(fit if folder is None else fit.save(folder), matrix, response)
    assert verdict.failures == []
    parts = ("mean_error", "refit", "whole_path", "kept", "freedom", "adaptive.status", "nonzeros")
    assert [name for name in verdict.unchecked if any(part in name for part in parts)] == []
    return fit


def refitted(matrix, response, coef):
    """The coefficients and the intercept of least squares on the support."""
    support, values = coef != 0, np.zeros(len(coef))
    if not support.any():
        return values, response.mean()
    model = LinearRegression().fit(matrix[:, support], response)
    values[support] = model.coef_
    return values, model.intercept_


def plain_lasso(matrix, response, alpha):
    model = Lasso(alpha, **EXACT).fit(matrix, response)
    return model.coef_, model.intercept_


def plain_adaptive(matrix, response, alpha, gamma, ratio):
    top = np.abs(matrix.T @ (response - response.mean())).max() / len(response)
    scales = np.abs(plain_lasso(matrix, response, ratio * top)[0]) ** gamma
    values, intercept = plain_lasso(matrix * scales, response, alpha)
    return values * scales, intercept


def plain_errors(matrix, fit, lambdas):
    def error(train, test, lam):
        coef, intercept = fit(matrix[train], y[train], lam / ROWS)
        return np.mean((y[test] - intercept - matrix[test] @ coef) ** 2)

    return np.mean([[error(*split, lam) for lam in lambdas] for split in SPLITS], axis=0)


@pytest.mark.parametrize("matrix", [A, WIDE], ids=["tall", "wide"])
@pytest.mark.parametrize(("gamma", "refit"), [(None, True), (1, False), (2, True)])
def test_each_fold_has_its_own_weights_and_refit(matrix, gamma, refit):
    def plain(rows, response, alpha):
        if gamma is None:
            coef, intercept = plain_lasso(rows, response, alpha)
        else:
            coef, intercept = plain_adaptive(rows, response, alpha, gamma, 1e-4 if matrix is A else 1e-2)
        return refitted(rows, response, coef) if refit else (coef, intercept)

    lambdas, keywords = [500, 60, 20, 8], {"intercept": True, "adaptive": gamma, "refit": refit, "tol": 1e-12}
    fit = verified(sparsefit.cv(matrix, y, FOLDS, lambdas, **keywords), matrix, y)
    errors = plain_errors(matrix, plain, lambdas)
    np.testing.assert_allclose(fit.curve.mean_error, errors, rtol=1e-5)
    np.testing.assert_allclose(fit.coef, plain(matrix, y, lambdas[errors.argmin()] / ROWS)[0], atol=1e-6)
    path = verified(sparsefit.path(matrix, y, lambdas, **keywords), matrix, y)
    for lam in lambdas:
        coef, intercept = plain(matrix, y, lam / ROWS)
        one = sparsefit.lasso(matrix, y, lam, **keywords)
        for found in (fit.predict(matrix, lam), path.predict(matrix, lam), one.predict(matrix)):
            np.testing.assert_allclose(found, intercept + matrix @ coef, atol=1e-5)


def test_held_out_rows_reach_no_stage():
    other, response = A.copy(), y.copy()
    other[FOLDS == 0] *= 5
    response[FOLDS == 0] += 9

    def fold_fits(*data):
        with open_run(SOLVERS["lasso"], *data, Options(standardize=True), None) as run:
            fitter = FoldFitter(run, NumberedSplits(FOLDS), None, Stages(1.0, True))
            return fitter.stages_without(0, np.array([30.0, 3.0]))[1].reported.rows.to_scipy().toarray()

    np.testing.assert_allclose(fold_fits(other, response), fold_fits(A, y), atol=1e-10)


def test_the_penalized_fit_and_its_certificate_are_kept(tmp_path):
    plain, fit = (sparsefit.lasso(A, y, 20, standardize=True, refit=refit) for refit in (False, True))
    for kept in (fit, sparsefit.load(fit.save(tmp_path).path), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(kept.penalized.coef, plain.coef)
        np.testing.assert_array_equal(kept.penalized.predict(A), plain.predict(A))
        assert (kept.certificate.primal, kept.certificate.gap) == (
            plain.certificate.primal,
            plain.certificate.gap,
        )
        assert kept.deviance_explained > kept.penalized.deviance_explained == plain.deviance_explained
    assert fit.certificate.refit["primal"] == pytest.approx(np.sum((y - fit.predict(A)) ** 2) / 2)
    assert plain.penalized is plain.first_fit is plain.whole_path is None


def test_a_logistic_refit_is_the_maximum_likelihood_fit():
    fit = sparsefit.lasso(A, LABELS, 4, loss="logistic", standardize=True, ridge=2, refit=True, tol=1e-12)
    support = fit.penalized.coef != 0
    assert 1 < support.sum() < WIDTH
    expected = LogisticRegression(C=np.inf, tol=1e-10).fit(A[:, support], LABELS)
    np.testing.assert_allclose(fit.coef[support], expected.coef_[0], atol=1e-5)


@pytest.mark.parametrize("joint", [False, True])
def test_supports_that_share_a_factor_get_least_squares(joint, monkeypatch):
    """Columns enter and leave, and one repeats another. Only supports that fill the rows go alone."""
    matrix = np.column_stack([WIDE[:40, :60], -WIDE[:40, 30]]) * np.geomspace(1e-3, 1e3, 61)
    response = np.column_stack([y, y**2])[:40] if joint else y[:40]
    alone, fit_alone = [], _Refitter.alone
    monkeypatch.setattr(_Refitter, "alone", lambda *own: alone.append(own) or fit_alone(*own))
    keywords = {"standardize": True, "ridge": 1e-3, "unpenalized": [7], "joint": joint, "n_lambdas": 25}
    fit = verified(sparsefit.path(matrix, response, refit=True, **keywords), matrix, response)
    supports = fit.penalized.coef.toarray().reshape(25, -1, 61).any(axis=1)
    assert (supports[:-1] & ~supports[1:]).any()
    standardized = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    full = set()
    for support, coef in zip(supports, fit.coef.toarray().reshape(25, -1, 61), strict=True):
        expected, _, rank, _ = np.linalg.lstsq(standardized[:, support], response.reshape(40, -1), 1e-10)
        np.testing.assert_allclose((coef * matrix.std(axis=0))[:, support], expected.T, atol=1e-7)
        assert not coef[:, ~support].any()
        full |= {support.tobytes()} if rank == 39 else set()
    assert supports[:, [30, 60]].all(axis=1).any() and len(alone) <= len(full)


def test_degrees_of_freedom_on_wide_data_count_a_repeat_once():
    matrix = np.column_stack([WIDE[:40, :60], -WIDE[:40, 0]])
    fit = verified(
        sparsefit.path(matrix, y[:40], n_lambdas=25, unpenalized=[0, 60], select="bic"), matrix, y[:40]
    )
    ranks = [np.linalg.matrix_rank(matrix[:, coef != 0]) for coef in fit.coef.toarray()]
    assert fit.points["degrees_of_freedom"].tolist() == ranks


@pytest.mark.parametrize("loss", ["squared", "poisson", "multinomial"])
def test_a_dependent_support_gets_the_shortest_refit(loss):
    matrix, response = np.column_stack([A[:, :3], 10 * A[:, 0]]), RESPONSES.get(loss, y)
    fit = sparsefit.lasso(matrix, response, 1, loss=loss, standardize=True, ridge=50, refit=True)
    assert verified(fit, matrix, response).certificate.refit["dependent_columns"] == 1
    np.testing.assert_allclose(fit.coef[..., 0], 10 * fit.coef[..., 3], rtol=1e-6)
    if loss == "multinomial":
        np.testing.assert_allclose(fit.coef.sum(axis=0), 0, atol=1e-9)


def test_a_support_that_separates_has_no_refit(tmp_path):
    keywords = {"loss": "logistic", "standardize": True, "refit": True}
    fit = sparsefit.lasso(WIDE, LABELS, 1, **keywords)
    assert (fit.status, fit.certificate.refit["penalized_status"]) == ("no-optimum", "optimal")
    np.testing.assert_array_equal(fit.coef, fit.penalized.coef)
    assert sparsefit.verify(fit.save(tmp_path), WIDE, LABELS).failures == []

    path = sparsefit.path(WIDE, LABELS, [30, 12, 1], select="aic", **keywords)
    assert path.status.tolist() == ["optimal", "optimal", "no-optimum"]
    assert (path.certificate.separation["refit"], path.points["aic"][2]) == (3, np.inf)
    assert sparsefit.verify(path.save(tmp_path), WIDE, LABELS).failures == []

    chosen = sparsefit.cv(WIDE, LABELS, FOLDS, [30, 12, 1], **keywords)
    assert (chosen.status, chosen.curve.mean_error[2]) == ("optimal", np.inf)
    verdict = sparsefit.verify(chosen, WIDE, LABELS)
    assert verdict.failures == []
    assert "curve.mean_error" not in verdict.unchecked
    assert chosen.whole_path.misses == {"no-optimum": [2]}
    assert (chosen.status_at(1), chosen.status_at("min")) == ("no-optimum", "optimal")
    for kept in (chosen, chosen.whole_path):
        with pytest.raises(InputError, match="no optimum"):
            kept.predict(WIDE, 1)
    with pytest.raises(InputError, match="no lambda has a refit"):
        sparsefit.cv(WIDE, LABELS, FOLDS, [1], **keywords)


def test_adaptive_weights_of_groups_are_their_lengths():
    given = [0, 2, np.inf, 1]
    keywords = {"group_size": 2, "group_weights": given, "standardize": True}
    fit = verified(sparsefit.group_lasso(A, y, 3, adaptive=0.5, **keywords), A, y)
    first = sparsefit.group_lasso(A, y, lambda_ratio=1e-4, **keywords)
    np.testing.assert_allclose(fit.first_fit.coef, first.coef, atol=1e-6)
    lengths = np.linalg.norm((first.coef * A.std(axis=0)).reshape(4, 2), axis=1)
    weights = list(map(float, fit.certificate.problem["options"]["weights"]))
    np.testing.assert_allclose(weights, [0, 2 / lengths[1] ** 0.5, np.inf, 1 / lengths[3] ** 0.5], rtol=1e-5)


MODELS = [
    {"row_weights": WEIGHTS, "unpenalized": [7], "l1_ratio": 0.6},
    {"group_size": 2, "orthonormalize": True, "standardize": False},
    {"group_size": 2, "l1": 3.0, "ridge": 1.0},
    {"positive": True, "offset": A[:, 7], "intercept": False},
    {"joint": True},
    {"loss": "logistic", "group_size": 2, "row_weights": WEIGHTS},
    {"loss": "poisson", "ridge": 3.0},
    {"loss": "multinomial"},
    {"loss": "multinomial", "joint": True},
    {"loss": "cox", "l1_ratio": 0.5},
    {"loss": "tweedie", "power": 2},
    {"loss": "huber", "huber_delta": 1.0},
]


def response_of(model):
    response = RESPONSES.get(model.get("loss"), y)
    return np.column_stack([y, A[:, 2] - y]) if model.get("joint") and response is y else response


@pytest.mark.parametrize("model", MODELS, ids=lambda model: "-".join(map(str, [model.get("loss"), *model])))
@pytest.mark.parametrize("stages", [{}, {"adaptive": True, "refit": True}], ids=["plain", "staged"])
def test_every_model_is_chosen_and_verified(model, stages):
    matrix = scipy.sparse.csr_array(A) if "ridge" in model else A
    response, keywords = response_of(model), {"standardize": True, "n_lambdas": 4, "min_ratio": 0.05} | model
    fit = verified(sparsefit.cv(matrix, response, 3, **keywords, **stages), matrix, response)
    assert fit.status == "optimal"
    select = None if model.get("loss") in ("tweedie", "huber") else "ebic"
    path = verified(sparsefit.path(matrix, response, select=select, **keywords, **stages), matrix, response)
    np.testing.assert_allclose(fit.whole_path.coef.toarray(), path.coef.toarray(), atol=2e-3)


def test_stages_on_tall_data_and_on_disk(random, tmp_path):
    matrix = random.standard_normal((6000, 50))
    response = matrix[:, 0] + 0.05 * matrix[:, 1] + random.standard_normal(6000)
    np.save(tmp_path / "matrix.npy", matrix)
    keywords = {"intercept": True, "adaptive": True, "refit": True, "n_lambdas": 5}
    fit = verified(sparsefit.cv(matrix, response, 2, **keywords), matrix, response)
    np.testing.assert_allclose(fit.coef, refitted(matrix, response, fit.penalized.coef)[0], atol=1e-9)
    mapped = np.load(tmp_path / "matrix.npy", mmap_mode="r")
    other = sparsefit.cv(mapped, response, 2, memory_limit=2_000_000, **keywords)
    np.testing.assert_allclose(other.curve.mean_error, fit.curve.mean_error, rtol=1e-6)


def test_the_mix_is_that_of_a_plain_loop(tmp_path):
    ratios = [0.1, 1.0, 0.6]
    fit = verified(
        sparsefit.cv(WIDE, y, FOLDS, n_lambdas=5, l1_ratio=ratios, intercept=True), WIDE, y, tmp_path
    )

    def elastic_net(ratio):
        def plain(rows, response, alpha):
            model = ElasticNet(alpha, l1_ratio=ratio, **EXACT).fit(rows, response)
            return model.coef_, model.intercept_

        return plain

    top = np.abs(WIDE.T @ (y - y.mean())).max()
    grids = np.outer(top / np.array(ratios), np.geomspace(1, 0.01, 5))
    errors = np.array(
        [plain_errors(WIDE, elastic_net(r), grid) for r, grid in zip(ratios, grids, strict=True)]
    )
    table = fit.curve.table()
    np.testing.assert_allclose(
        [table["lambda"], table["mean_error"]], [grids.ravel(), errors.ravel()], rtol=1e-5
    )
    np.testing.assert_array_equal(table["l1_ratio"], np.repeat(ratios, 5))
    mix, point = np.unravel_index(errors.argmin(), errors.shape)
    assert fit.certificate.cv["l1_ratio"] == fit.curve.l1_ratio == ratios[mix]
    np.testing.assert_allclose(
        fit.coef, elastic_net(ratios[mix])(WIDE, y, grids[mix, point] / ROWS)[0], atol=1e-5
    )


@pytest.mark.parametrize("keywords", [{}, {"solver": "omp"}, {"solver": "penalized-mp", "n_lambdas": 6}])
def test_one_cv_serves_both_rules(keywords, tmp_path):
    least, simplest = (sparsefit.cv(A, y, intercept=True, select=rule, **keywords) for rule in ("min", "1se"))
    assert not np.allclose(least.coef, simplest.coef)
    for fit in (verified(least, A, y, tmp_path), sparsefit.load(tmp_path / "model.json")):
        np.testing.assert_array_equal(fit.predict(A, "min"), least.predict(A))
        np.testing.assert_allclose(fit.predict(A, "1se"), simplest.predict(A), atol=1e-9)
        for name, column in simplest.table().items():
            assert fit.table("1se")[name].tolist() == pytest.approx(column.tolist(), nan_ok=True)
        assert fit.whole_path.predict(A).shape == (ROWS, len(least.curve.levels))
    with pytest.raises(InputError, match="min or 1se"):
        least.predict(A, "best")


def test_each_point_of_a_cox_cv_has_its_survival(tmp_path):
    response = RESPONSES["cox"]
    fit = verified(sparsefit.cv(A, response, 3, [9, 3, 1], loss="cox"), A, response, tmp_path)
    expected = sparsefit.lasso(A, response, 9, loss="cox").predict(A, times=[0.2, 1])
    for kept in (fit, sparsefit.load(tmp_path), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(kept.predict(A, 9, times=[0.2, 1]), expected, atol=1e-4)


@pytest.mark.parametrize("criterion", ["aic", "bic", "ebic"])
@pytest.mark.parametrize(
    "keywords", [{}, {"refit": True}, {"solver": "omp", "steps": 50}, {"loss": "logistic"}]
)
def test_criteria_are_those_of_a_plain_loop(criterion, keywords):
    is_logistic = "loss" in keywords
    response, grid = LABELS if is_logistic else y, {} if "solver" in keywords else {"n_lambdas": 15}
    fit = sparsefit.path(WIDE, response, intercept=True, select=criterion, **grid, **keywords)
    values = []
    for coef, means in zip(fit.coef.toarray(), fit.whole_path.predict(WIDE).T, strict=True):
        size = np.count_nonzero(coef)
        value = ROWS * np.log(np.mean((y - means) ** 2)) if size + 1 <= ROWS / 2 else np.inf
        if is_logistic:
            value = -2 * np.log(np.where(LABELS, means, 1 - means)).sum()
        value += (size + 1) * (2 if criterion == "aic" else np.log(ROWS))
        values.append(value + 2 * math.log(math.comb(120, size)) * (criterion == "ebic"))
    np.testing.assert_allclose(verified(fit, WIDE, response).points[criterion], values, rtol=1e-7)
    point = fit.certificate.selection["point"] - 1
    assert point == np.argmin(np.round(values, 8))
    np.testing.assert_allclose(fit.predict(WIDE), fit.whole_path.predict(WIDE)[:, point])
    assert len(fit.table()["feature"]) == 1 + fit.points["nonzeros"][point]


@pytest.mark.parametrize(
    "model",
    [
        {"l1_ratio": 0.3, "unpenalized": [2]},
        {"group_size": 2, "l1": 2.0, "standardize": True},
        {"group_size": 4, "orthonormalize": True, "ridge": 5.0},
        {"positive": True},
        {"joint": True},
    ],
)
def test_degrees_of_freedom_are_the_divergence_of_the_fit(model):
    matrix, response = np.column_stack([A[:24, :7], A[:24, 0]]), response_of(model)[:24]
    keywords, step = {"intercept": True, "tol": 1e-14} | model, 1e-4
    fit = sparsefit.path(matrix, response, [9], select="aic", **keywords)
    divergence = 0.0
    for place in np.ndindex(response.shape):
        moved = response.copy()
        moved[place] += step
        other = sparsefit.path(matrix, moved, [9], **keywords)
        divergence += (other.predict(matrix, 9) - fit.predict(matrix))[place] / step
    assert fit.points["degrees_of_freedom"][0] == pytest.approx(divergence, abs=0.01)


def test_criteria_of_classes_and_of_survival():
    classes = RESPONSES["multinomial"]
    fit = sparsefit.path(A, classes, [6], loss="multinomial", intercept=True, refit=True, select="bic")
    coef = fit.coef.toarray().reshape(3, -1)
    deviance = -2 * np.log(softmax(A @ coef.T + fit.intercept, axis=1)[np.arange(ROWS), classes]).sum()
    assert fit.points["bic"][0] == pytest.approx(deviance + np.log(ROWS) * 2 * (1 + coef.any(axis=0).sum()))
    times, events = RESPONSES["cox"].T
    fit = sparsefit.path(A, RESPONSES["cox"], [5], loss="cox", select="bic")
    risks = fit.predict(A)
    deviance = 2 * events @ np.log((times >= times[:, None]) @ risks / risks)
    assert fit.points["bic"][0] == pytest.approx(deviance + np.log(events.sum()) * fit.coef.nnz)


class Interrupter(sparsefit.Monitor):
    def progress(self, stage, done, total):
        if stage == "refits":
            raise sparsefit.Interrupted


def test_an_interrupted_refit_leaves_the_penalized_path():
    fit = sparsefit.path(A, y, [50, 5], refit=True, select="bic", monitor=Interrupter())
    assert fit.status.tolist() == ["optimal", "interrupted"]
    np.testing.assert_array_equal(fit.coef.toarray(), sparsefit.path(A, y, [50, 5]).coef.toarray())
    assert not {"refit", "selection"} & verified(fit, A, y).certificate.to_dict().keys()


def test_criteria_keep_to_the_time_limit(monkeypatch):
    def late():
        raise OutOfTime

    monkeypatch.setattr(criteria, "check_time", late)
    with pytest.raises(InputError, match="after the path was solved"):
        sparsefit.path(A, y, select="bic")
    fit = verified(sparsefit.path(A, y, select="bic", time_limit=0), A, y)
    assert (fit.certificate.status, fit.whole_path) == ("budget-exhausted", None)


@pytest.mark.parametrize("keywords", [{"l1_bound": 2}, {"lam": 9, "algorithm": "cd"}, {"lambda_ratio": 2}])
def test_stages_around_other_kinds_of_fit(keywords):
    fit = sparsefit.lasso(A, y[:, None], intercept=True, adaptive=True, refit=True, **keywords)
    np.testing.assert_allclose(fit.coef, refitted(A, y, fit.penalized.coef)[0], atol=1e-9)
    assert sparsefit.verify(fit, A, y, exact=True).failures == []


def test_a_false_point_of_the_kept_path_fails():
    fit = sparsefit.cv(A, y, 3, [300, 30, 3], intercept=True)
    rows = fit.whole_path.model.rows
    fit.table()
    rows.values[0] *= 1.01
    assert any(line.startswith("whole_path at point") for line in sparsefit.verify(fit, A, y).failures)


def test_an_exact_fit_is_not_improved_by_rounding():
    fit = verified(
        sparsefit.path(WIDE, SIGNAL, refit=True, select="bic", min_ratio=1e-4, n_lambdas=9), WIDE, SIGNAL
    )
    assert set(fit.table()["feature"]) == {"x1", "x2", "x5"}


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        ("omp", {"steps": 2, "refit": True}, "refits its atoms"),
        ("cv", {"solver": "mp", "adaptive": True}, "takes no weights"),
        ("lasso", {"lam": 1, "adaptive": 0}, "above zero"),
        ("lasso", {"lam": 1, "adaptive": 900}, "smaller power"),
        ("lasso", {"lam": 1, "refit": "yes"}, "True or False"),
        ("lasso", {"lam": 1, "refit": True, "smooth": "huber", "delta": 1}, "selects no features"),
        ("lasso", {"lam": 1, "refit": True, "y": A[:, :2]}, "add `joint`"),
        ("compare", {"lam": 1, "refit": True}, "must be fixed"),
        ("certify", {"lam": 1, "coef": np.zeros(WIDTH), "adaptive": 1}, "as `penalty_weights`"),
        ("cv", {"l1_ratio": [0, 1], "adaptive": True}, "a ridge takes no weights"),
        ("cv", {"l1_ratio": [0.5, 0.5]}, "that differ"),
        ("cv", {"l1_ratio": [0.5, 2]}, "from 0 to 1"),
        ("cv", {"l1_ratio": []}, "from 0 to 1"),
        ("cv", {"l1_ratio": [1], "solver": "omp"}, "does not apply"),
        ("path", {"select": "1se"}, "sparsefit.cv"),
        ("path", {"select": "bic", "solver": "mp"}, "not its degrees of freedom"),
        ("path", {"select": "bic", "loss": "huber", "huber_delta": 1}, "likelihood"),
        ("path", {"select": "bic", "row_weights": np.full(ROWS, 0.01)}, "Rescale `row_weights`"),
        ("path", {"select": "bic", "A": WIDE, "lambdas": [0.1]}, "half as many"),
    ],
)
def test_refusals(function, keywords, message):
    with pytest.raises(InputError, match=message):
        getattr(sparsefit, function)(**{"A": A, "y": y} | keywords)
