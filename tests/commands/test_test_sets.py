"""`predict` on rows as they come: with columns absent or faulty, gaps, and levels that the fit never saw."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import sparsefit
from examples import coefficients

FIT = "lasso train.csv --standardize --drop w --lambda 40 --out result"


@pytest.fixture(autouse=True)
def train(run, random):
    """y depends on a, shop and sex, and not on c or noise."""
    frame = pd.DataFrame(random.standard_normal((200, 2)).round(3), columns=["a", "c"])
    frame["shop"] = random.choice(["u", "v", "w"], 200, p=[0.6, 0.3, 0.1])
    frame["sex"] = random.choice(["f", "m"], 200, p=[0.3, 0.7])
    frame["noise"] = random.choice(["p", "q", "r"], 200)
    frame["w"] = random.uniform(0.1, 1, 200) * np.where(frame.shop == "w", 5, 1)
    frame["y"] = 2 * frame.a + frame.shop.map({"u": 0, "v": 3, "w": -4}) + 2 * (frame.sex == "m")
    frame.to_csv("train.csv", index=False)
    return frame


def predict(run, text, options="", code=0):
    Path("new.csv").write_text(text)
    ran = run(f"predict result new.csv {options}", code=code)
    return ran.err if code else [float(row["prediction"] or "nan") for row in ran.table()]


@pytest.mark.parametrize(
    "text",
    [
        "a,shop,sex\n1.5,v,f\n",
        "sex,c,noise,shop,a\nf,,,v,1.5\n",
        "a,c,shop,sex,noise\n1.5,broken,v,f,new\n",
        "a,c,shop,sex,noise\n1.5,inf,v,f,p\n",
    ],
)
def test_columns_with_no_coefficient_do_not_matter(run, text):
    run(FIT)
    found = coefficients("result")
    expected = [found["(intercept)"] + 1.5 * found["a"] + found["shop=v"]]
    assert predict(run, text) == pytest.approx(expected)
    assert sparsefit.load("result").predict("new.csv") == pytest.approx(expected)
    assert "lacks 'a'," in predict(run, "shop,sex\nv,f\n", code=2)


def test_each_point_of_a_path_needs_its_own_columns(run, train):
    run("path train.csv --standardize --drop w --lambdas 9000,40 --out result")
    assert predict(run, "other\n1\n2\n", "--lambda 9000") == pytest.approx([train.y.mean()] * 2)
    assert "lacks 'a'" in predict(run, "other\n1\n", "--lambda 40", code=2)


@pytest.mark.parametrize("scaling", ["--standardize", "--no-intercept", "--orthonormalize"])
@pytest.mark.parametrize("weighted", [False, True])
def test_an_unseen_level_gets_the_average_effect(run, train, scaling, weighted):
    weights = "--row-weights w" if weighted else "--drop w"
    run(f"group-lasso train.csv {scaling} {weights} --lambda 5 --out result")
    run("verify result train.csv")
    for factor in ("shop", "sex"):
        rows = train.assign(**{name: train[name][0] for name in train if name != factor})
        each = predict(run, rows.to_csv(index=False))
        rows.loc[0, factor] = "new"
        averaged = predict(run, rows.to_csv(index=False), "--unseen average")
        assert averaged[0] == pytest.approx(np.average(each, weights=train.w if weighted else None))
        assert averaged[1:] == pytest.approx(each[1:])


def test_the_average_is_before_the_link_with_many_levels_and_weights_given_late(random):
    shop, weights = np.arange(700) % 70, random.uniform(0, 2, 700)
    pd.DataFrame({"shop": [f"s{i}" for i in shop], "y": random.poisson(1 + shop)}).to_csv(
        "t.csv", index=False
    )
    keywords = {"loss": "poisson", "intercept": True}
    fit = sparsefit.path(sparsefit.read("t.csv", **keywords), lambdas=[9, 1], row_weights=weights, **keywords)
    Path("new.csv").write_text("shop\nnew\n")
    expected = np.exp(np.average(np.log(fit.predict("t.csv")), axis=0, weights=weights))
    assert fit.predict("new.csv", unseen="average")[0] == pytest.approx(expected)


def test_unseen_levels_and_gaps_are_refused_or_counted(run):
    run(FIT)
    text = "a,shop,sex\n1,u,f\n1,new,f\n,u,f\n1,,f\n"
    assert "line 4, column 'a'" in predict(run, text, "--unseen blank", code=2)
    error = predict(run, text, "--missing drop", code=2)
    assert "line 3, column 'shop'" in error
    assert "--unseen average" in error
    for rule, empty, outcome in (("blank", [1, 2, 3], "no prediction"), ("average", [2, 3], "its factor's")):
        ran = run(f"predict result new.csv --missing drop --unseen {rule}")
        assert [place for place, row in enumerate(ran.table()) if not row["prediction"]] == empty
        assert "2 rows have a missing value" in ran.err
        assert f"1 row has a level that the fit never saw, and so {outcome}" in ran.err
    with pytest.raises(sparsefit.InputError, match='`unseen="average"`'):
        sparsefit.load("result").predict("new.csv", missing="drop")
    for keywords in ({"missing": "mean"}, {"unseen": "zero"}):
        with pytest.raises(sparsefit.InputError, match="must be"):
            sparsefit.load("result").predict("new.csv", **keywords)


def test_the_rule_of_the_fit_is_the_default(run, train):
    run(f"{FIT} --missing drop")
    assert np.isnan(predict(run, "a,shop,sex\n,u,f\n")).all()
    assert "is missing" in predict(run, "a,shop,sex\n,u,f\n", "--missing error", code=2)
    run(f"{FIT} --missing mean")
    expected = predict(run, f"a,shop,sex\n{train.a.mean()},new,f\n", "--unseen average")
    assert predict(run, "a,shop,sex\n,,f\n", "--unseen average") == pytest.approx(expected)


@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array])
def test_gaps_in_a_matrix(run, kind):
    fit = sparsefit.lasso(np.eye(3), [3, 0, 2], 1)
    fit.save("result")
    rows = np.array([[1, np.nan, 1], [1, np.inf, 2], [1, 0, np.nan]])
    assert fit.predict(kind(rows[:2])) == pytest.approx([3, 4])
    assert fit.predict(kind(rows), missing="drop") == pytest.approx([3, 4, np.nan], nan_ok=True)
    with pytest.raises(sparsefit.InputError, match="row 3, column 3: is NaN"):
        fit.predict(kind(rows))
    np.save("new.npy", rows)
    assert [row["prediction"] for row in run("predict result new.npy --missing drop").table()][2] == ""


def test_some_of_the_unnamed_columns(run):
    sparsefit.lasso(np.eye(3), [3, 2, 0], 1).save("result")
    assert predict(run, "x2,x1\n1,10\n") == pytest.approx([21])
    assert predict(run, "x0,x1,x2\n10,1,500\n") == pytest.approx([21])
    assert "has 2 columns" in predict(run, "10,1\n", code=2)


def test_a_result_of_format_1_has_no_average():
    saved = sparsefit.load(Path(__file__).parents[1] / "saved_results/1/cv")
    with pytest.raises(sparsefit.InputError, match=r"0\.1\.0 did not record"):
        saved.predict("train.csv", unseen="average")
