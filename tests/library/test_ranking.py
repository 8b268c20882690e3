"""Effects, shares of deviance and fitted values, against plain arithmetic."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from matplotlib import pyplot

import oracle
import sparsefit
from sparsefit.checker.check import check_claims
from sparsefit.results import ranking
from sparsefit.results.profile import Block


@pytest.fixture
def houses(random):
    """The roof of one house has the greatest coefficient, and the area the greatest effect."""
    frame = pd.DataFrame(
        {
            "roof": ["gold", *random.choice(["tile", "slate"], 299)],
            "area": random.normal(1500, 500, 300),
            "town": random.choice(["a", "b", "c", "d"], 300),
            "age": random.normal(40, 10, 300),
            "country": 1.0,
        }
    )
    towns = frame["town"].map({"a": 9e3, "b": -8e3, "c": 3e3, "d": 0})
    fit = 60 * frame["area"] + 7e4 * (frame["roof"] == "gold") + towns - 550 * frame["age"]
    return frame.assign(y=fit + random.normal(0, 1e3, 300))


def by_feature(table):
    return pd.DataFrame(table).set_index("feature")


@pytest.mark.parametrize("options", [{}, {"solver": "group-lasso"}])
def test_terms_stay_together_in_the_order_of_their_effects(houses, options, tmp_path):
    fit = sparsefit.path(houses, "y", standardize=True, lambdas=[1e6, 1e4], **options)
    for held in (fit, sparsefit.load(fit.save(tmp_path).path)):
        table = by_feature(held.table(lam=1e4)).drop("(intercept)")
        assert list(dict.fromkeys(name.partition("=")[0] for name in table.index)) == [
            "area",
            "town",
            "age",
            "roof",
        ]
        assert table["coefficient"].abs().idxmax() == "roof=gold"
        assert table.loc["roof=gold", "rows"] == 1
        columns = pd.get_dummies(houses, prefix_sep="=")[table.index].astype(float)
        assert table["effect"].to_numpy() == pytest.approx(table["coefficient"] * columns.std(ddof=0))
        town = table.index[table["term"] == "town"]
        whole = (columns[town] @ table.loc[town, "coefficient"]).std(ddof=0)
        assert table.loc[town, "term_effect"].to_numpy() == pytest.approx(whole)
        assert held.plot(tmp_path / "path.png").get_legend().get_texts()[0].get_text() == "area"


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("rows", [60, 3000])
def test_columns_that_cancel_do_not_count_twice(random, store, rows):
    x, other, weights = random.uniform(9, 11, rows), random.standard_normal(rows), 1 + np.arange(rows) % 3
    A, y = np.column_stack([x, other, x**2]), (x - 10) ** 2 + 2 * other
    options = {"groups": [1, 2, 1], "orthonormalize": True, "row_weights": weights}
    fit = sparsefit.group_lasso(store(A), y, lambda_ratio=0.01, **options)
    table = by_feature(fit.table())
    assert list(table.index[:2]) == ["(intercept)", "x2"]
    assert abs(table.loc["x1", "effect"]) > 3 * table.loc["x2", "effect"]
    share = (A[:, ::2] @ fit.coef[::2]).repeat(weights)
    assert table.loc["x1", "term_effect"] == pytest.approx(share.std())
    assert sparsefit.verify(fit, store(A), y).failures == []


def test_a_term_s_effect_over_many_responses_is_its_mean(random, monkeypatch):
    monkeypatch.setattr(ranking, "_RUN_NONZEROS", 16)
    A, Y = random.standard_normal((30, 6)).cumsum(axis=1), random.standard_normal((30, 20))
    fit = sparsefit.group_lasso(A, Y, 3.0, group_size=3, intercept=True)
    shares = [A[:, own] @ fit.coef.toarray()[:, own].T for own in (slice(3), slice(3, 6))]
    found = {term.name: term.effect for term in ranking.Ranking(fit._reported_model).terms()}
    assert [found["1"], found["2"]] == pytest.approx([share.std(axis=0).mean() for share in shares])


def test_without_an_intercept_a_column_s_mean_counts(random):
    A = np.column_stack([random.standard_normal(50), np.ones(50)])
    y = A @ [1, 5]
    fit = sparsefit.omp(A, y, steps=1)
    assert by_feature(fit.table())["effect"].to_dict() == pytest.approx({"x2": y.mean()})
    assert fit.deviance_explained == pytest.approx(1 - y.var() / np.mean(y**2))
    assert fit._profile.constants == [1]


LOSSES = {
    "squared": ({}, None),
    "huber": ({"huber_delta": 0.5}, None),
    "logistic": ({}, "odds_ratio"),
    "poisson": ({}, "rate_ratio"),
    "tweedie": ({"power": 1.5}, "mean_ratio"),
    "multinomial": ({}, None),
    "cox": ({}, "hazard_ratio"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_s_ratio_share_and_plot(random, loss, tmp_path):
    A = random.standard_normal((200, 4)) * [1, 30, 1, 1]
    noisy = A[:, 0] - A[:, 1] / 60 + random.standard_normal(200)
    y = {
        "logistic": noisy > 0,
        "poisson": random.poisson(np.exp(noisy / 2)),
        "tweedie": random.poisson(np.exp(noisy / 2)),
        "multinomial": np.digitize(noisy, [-1, 1]),
        "cox": np.column_stack([np.exp(-noisy), random.random(200) < 0.8]),
    }.get(loss, noisy)
    own, ratio = LOSSES[loss]
    weights = np.arange(200) % 3
    options = {"loss": loss, "standardize": True, "row_weights": weights, **own}
    options |= {} if loss == "multinomial" else {"offset": 0.1 * A[:, 3]}
    fit, empty = (sparsefit.lasso(A, y, lambda_ratio=share, **options) for share in (0.1, 2))
    charge = fit.certificate.lam * np.abs(fit.coef * A.repeat(weights, axis=0).std(axis=0)).sum()
    assert fit.deviance_explained == pytest.approx(
        1 - (fit.certificate.primal - charge) / empty.certificate.primal
    )
    assert empty.deviance_explained == pytest.approx(0, abs=1e-9)
    table = fit.table()
    assert [name for name in table if "ratio" in name] == [ratio] * bool(ratio)
    if ratio:
        assert table[ratio][-1] == np.exp(table["coefficient"][-1])
    fitted, observed = fit.agreement()[-1].bins
    assert np.corrcoef(fitted, observed)[0, 1] > 0.7
    assert observed.mean() == pytest.approx(fitted.mean(), rel=0.3, abs=0.1)
    assert len(fit.plot(tmp_path / "fit.png").figure.axes) == 2
    assert sparsefit.verify(fit, A, y).failures == []


def test_many_responses_each_have_their_share(random):
    A, Y = random.standard_normal((30, 5)), random.standard_normal((30, 40))
    Y[:, 0] = 2
    fit = sparsefit.lasso(A, Y, 2.0, intercept=True)
    assert np.isnan(fit.deviance_explained[0])
    wanted = 1 - np.mean((Y - fit.predict(A))[:, 1:] ** 2, axis=0) / Y[:, 1:].var(axis=0)
    assert fit.deviance_explained[1:] == pytest.approx(wanted)


def test_the_states_of_the_zeros():
    fit = sparsefit.lasso(np.eye(3), [0.5, 1, 3], 1)
    states = by_feature(fit.table(zeros=True))["state"]
    assert list(states.items()) == [("x3", "selected"), ("x2", "zero, not proved"), ("x1", "proved zero")]
    with pytest.raises(sparsefit.InputError, match="for one fit"):
        sparsefit.path(np.eye(3), [0.5, 1, 3]).table(zeros=True)


def test_fitted_values_need_the_data_and_are_never_saved(random, tmp_path):
    A, y = random.standard_normal((30, 3)), random.standard_normal(30)
    fit = sparsefit.lasso(A, y, 0.1, intercept=True)
    points = fit.plot(kind="fitted").lines[0]
    pyplot.close("all")
    assert points.get_xdata() == pytest.approx(fit.predict(A))
    assert points.get_ydata().tolist() == y.tolist()
    saved = fit.save(tmp_path)
    assert repr(y[0].item()) not in json.dumps(json.loads((tmp_path / "model.json").read_text()))
    fit.detach()
    for held in (fit, saved):
        assert len(held.plot(tmp_path / "fit.png").figure.axes) == 1
        with pytest.raises(sparsefit.InputError, match="still has its data"):
            held.plot(tmp_path / "fit.png", kind="fitted")


def test_a_changed_matrix_gives_no_wrong_effects(random):
    A, y = random.standard_normal((30, 3)), random.standard_normal(30)
    centred, plain, spreads = (
        sparsefit.lasso(A, y, 0.1, intercept=True),
        sparsefit.lasso(A, y, 0.1),
        A.std(axis=0),
    )
    A *= 2
    assert sorted(centred.table()["effect"][1:]) == pytest.approx(sorted(centred.coef * spreads))
    with pytest.raises(sparsefit.InputError, match="has changed"):
        plain.table()
    assert "3 of 3 features" in repr(plain)


def test_a_forged_profile_fails(random):
    A = np.column_stack([random.standard_normal((40, 3)), np.ones(40)])
    y = A[:, 0] + random.standard_normal(40) > 0
    fit = sparsefit.group_lasso(A, y, 0.1, groups=[1, 1, 2, 3], loss="logistic", intercept=True)
    claims = oracle.claims_of(fit)
    profile, [block] = claims.profile, claims.profile.blocks
    forgeries = {
        name: {name: getattr(profile, name) * (1 + 1e-6)}
        for name in ("spreads", "deviances", "null_deviances")
    }
    forgeries["blocks"] = {"blocks": [Block(block.columns, np.eye(2))]}
    forgeries["constants"] = {"constants": [], "constant_count": 0}
    for name, change in forgeries.items():
        forged = replace(claims, profile=replace(profile, **change))
        [failure] = check_claims(oracle.statement_of(fit, A, y), forged).failures
        assert failure.startswith(f"model.json:profile.{name}")
