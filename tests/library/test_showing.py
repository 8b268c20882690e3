"""A fit's table, named coefficients, plot and repr, which its folder gives alike."""

import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot

import sparsefit

NAMES = ["a", "$b_$", "_c"]
A = pd.DataFrame(np.eye(3), columns=NAMES)
Y = [2, -4, 0.5]


@pytest.fixture(params=["fitted", "pickled", "saved", "loaded"])
def held(request, tmp_path):
    def hold(fit):
        if request.param in ("fitted", "pickled"):
            return fit if request.param == "fitted" else pickle.loads(pickle.dumps(fit))
        saved = fit.save(tmp_path / "result")
        return saved if request.param == "saved" else sparsefit.load(saved.path)

    yield hold
    pyplot.close("all")


def rows(table):
    return list(zip(*(column.tolist() for name, column in table.items() if name != "effect"), strict=True))


def texts(labels):
    return [label.get_text() for label in labels]


def test_one_fit(held, tmp_path):
    fit = held(sparsefit.lasso(A, Y, 1))
    assert fit.named_coef == {"a": 1, "$b_$": -3, "_c": 0}
    assert rows(fit.table()) == [("$b_$", -3), ("a", 1)]
    assert repr(fit.table()).splitlines() == [
        "feature  coefficient    effect",
        "$b_$              -3  -1.73205",
        "a                  1   0.57735",
    ]
    assert repr(fit).endswith("lasso, lambda 1, 2 of 3 features ('$b_$', 'a'), optimal)")
    axes = fit.plot(tmp_path / "plot.png")
    assert texts(axes.get_yticklabels()) == ["$b_$", "a"]
    assert [bar.get_width() for bar in axes.patches] == pytest.approx(np.array([-3, 1]) / 3**0.5)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert not pyplot.get_fignums()


def test_a_path(held):
    fit = held(sparsefit.path(A, Y, lambdas=[5, 3, 0.25]))
    assert fit.named_coef == {5: {}, 3: {"$b_$": -1}, 0.25: {"a": 1.75, "$b_$": -3.75, "_c": 0.25}}
    assert rows(fit.table())[:2] == [(3, "$b_$", -1), (0.25, "$b_$", -3.75)]
    assert rows(fit.table(lam=3)) == [("$b_$", -1)]
    assert "lasso path, 3 points from lambda 5 to 0.25, 0 to 3 of 3 features" in repr(fit)
    axes = fit.plot()
    assert texts(axes.get_legend().get_texts()) == ["$b_$", "a", "_c"]
    assert axes.lines[0].get_ydata() == pytest.approx(np.array([-3.75, -1, 0]) / 3**0.5)
    assert not fit.plot(lam=5).patches
    with pytest.raises(sparsefit.InputError, match="Pick a point"):
        fit.plot(kind="coefficients")


def test_many_responses(held):
    fit = held(sparsefit.omp(A, pd.DataFrame({"u": Y, "v": [1, 0, 0]}), steps=2))
    assert fit.named_coef == {"u": {"a": 2, "$b_$": -4}, "v": {"a": 1}}
    assert rows(fit.table()) == [("u", "$b_$", -4), ("u", "a", 2), ("v", "a", 1)]
    assert "omp, 2 responses, 1 to 2 of 3 features" in repr(fit)
    _, given = pyplot.subplots()
    assert fit.plot(axes=given) is given
    assert [(bar.get_center()[0], bar.get_height()) for bar in given.patches] == [(1, 1), (2, 1)]


@pytest.mark.parametrize("solver", ["lasso", "omp"])
def test_cv(held, random, solver):
    matrix = random.standard_normal((60, 5))
    response = 7 + 3 * matrix[:, 1] + random.standard_normal(60)
    fitted = sparsefit.cv(matrix, response, folds=3, solver=solver, intercept=True, select="1se")
    fit, curve = held(fitted), fitted.curve
    chosen = curve.levels[curve.one_standard_error]
    choice = f"lambda {chosen:.6g}" if solver == "lasso" else "1 step"
    assert f"{solver}, {choice}, chosen by 3-fold cv (1se), 1 of 5 features ('x2')" in repr(fit)
    assert rows(fit.table()) == [("(intercept)", fitted.intercept), ("x2", fitted.coef[1])]
    points, *_, least, simplest = fit.plot().lines
    assert points.get_ydata().tolist() == curve.mean_error.tolist()
    assert (least.get_xdata()[0], simplest.get_xdata()[0]) == (curve.levels[curve.minimum], chosen)
    assert texts(fit.plot(kind="coefficients").get_yticklabels()) == ["x2"]


def test_a_model_file_alone(tmp_path):
    sparsefit.cv(np.tile(np.eye(3), (4, 1)), Y * 4, folds=2).save(tmp_path)
    alone = sparsefit.load(tmp_path / "model.json")
    assert "lasso, 3 of 3 features" in repr(alone)
    assert alone.plot(tmp_path / "plot.svg").get_title() == "lasso: coefficients"


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_makes_a_frame(make):
    frame = pa.table(make(sparsefit.lasso(A, Y, 1).table()))
    assert frame.drop(["effect"]).to_pydict() == {"feature": ["$b_$", "a"], "coefficient": [-3, 1]}


def test_a_long_table_prints_short():
    table = sparsefit.lasso(np.eye(50), np.arange(2, 52), 1).table()
    assert len(table["feature"]) == 50
    assert repr(table).splitlines()[-2:] == ["x21               21  2.96985", "and 20 more"]


def test_plots_that_cannot_be_drawn(monkeypatch):
    fit = sparsefit.lasso(A, Y, 1)
    with pytest.raises(sparsefit.InputError, match=r"must end in \.png"):
        fit.plot("plot.doc")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(sparsefit.InputError, match="`plot` extra"):
        fit.plot()
