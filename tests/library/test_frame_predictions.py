"""`predict` on data frames and single rows, which are matched by name and encoded as the fitted rows were."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sparsefit
from sparsefit import InputError

KINDS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "dictionary": lambda frame: frame.to_dict("list"),
}


@pytest.fixture
def frame(random):
    frame = pd.DataFrame(random.standard_normal((90, 2)), columns=["a", "unused"])
    frame = frame.assign(shop=list("uvw") * 30, code=[1, 20] * 45, flag=random.random(90) < 0.5)
    frame["years"] = random.uniform(1, 2, 90)
    return frame.assign(y=9 + 2 * frame.a + 3 * (frame.shop == "v") + 2 * (frame.code == 20) + 2 * frame.flag)


def fit_of(frame, tmp_path, **keywords):
    frame.to_csv(tmp_path / "train.csv", index=False)
    data = sparsefit.read(tmp_path / "train.csv", categorical="code", intercept=True, **keywords)
    excluded = {name: np.inf for name in ("unused", "years") if name in data.names}
    loss = keywords.get("loss", "squared")
    return sparsefit.lasso(data, lam=1, intercept=True, penalty_weights=excluded, loss=loss), data.matrix


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_in_any_order_with_faults_in_other_columns(frame, tmp_path, kind):
    fit, matrix = fit_of(frame, tmp_path)
    rows = KINDS[kind](
        frame[["flag", "code", "shop", "a"]].assign(unused="?", y="?", when=pd.Timestamp(2020))
    )
    for model in (fit, sparsefit.load(fit.save(tmp_path / "result").path)):
        assert model.predict(rows) == pytest.approx(fit.intercept + matrix @ fit.coef)
    with pytest.raises(InputError, match="lacks 'shop'"):
        fit.predict(KINDS[kind](frame.drop(columns="shop")))


def test_one_row(frame, tmp_path):
    fit, matrix = fit_of(frame, tmp_path)
    row = frame.iloc[1]
    record = row.to_dict() | {"tags": ["p", "q"], "unused": object(), "code": 20.0}
    for given in (row, row[::-1], record, pl.from_pandas(frame).row(1, named=True)):
        assert fit.predict(given) == pytest.approx([fit.intercept + matrix[1] @ fit.coef])
    with pytest.raises(InputError, match="column 'a': 'ten' is not a number"):
        fit.predict(record | {"a": "ten"})
    with pytest.raises(InputError, match="lacks 'a'"):
        fit.predict({"other": 1})


def test_dictionaries_that_would_be_misread(frame, tmp_path):
    fit, _ = fit_of(frame, tmp_path)
    with pytest.raises(InputError, match="a dict under 'a'"):
        fit.predict(frame.to_dict())
    with pytest.raises(InputError, match="another order"):
        fit.predict(dict(frame) | {"a": frame.a[::-1]})


@pytest.mark.parametrize("kind", KINDS)
def test_gaps_and_unseen_levels(frame, tmp_path, kind):
    fit, _ = fit_of(frame, tmp_path)
    rows = frame.iloc[[0] * 5].assign(shop=["u", "v", "w", "new", "u"], a=[1, 1, 1, 1, None])
    rows = KINDS[kind](rows.reset_index(drop=True))
    with pytest.raises(InputError, match=r"row 5, column 'a'.*`missing=\"drop\"`"):
        fit.predict(rows, unseen="blank")
    with pytest.raises(InputError, match="row 4, column 'shop': the level 'new'"):
        fit.predict(rows, missing="drop")
    found = fit.predict(rows, missing="drop", unseen="average")
    assert found[3:] == pytest.approx([found[:3].mean(), np.nan], nan_ok=True)
    assert np.isnan(fit.predict(rows, missing="drop", unseen="blank")).tolist() == [0, 0, 0, 1, 1]


def test_an_exposure_is_the_fit_s_column_or_another_or_values(frame, tmp_path):
    fit, matrix = fit_of(frame, tmp_path, loss="poisson", exposure="years")
    expected = frame.years.to_numpy() * np.exp(fit.intercept + matrix @ fit.coef)
    renamed = frame.rename(columns={"years": "time"})
    assert fit.predict(frame) == pytest.approx(expected)
    assert fit.predict(renamed, exposure="time") == pytest.approx(expected)
    assert fit.predict(frame, exposure=2 * frame.years) == pytest.approx(2 * expected)
    assert fit.predict(frame.iloc[0]) == pytest.approx(expected[:1])
    assert fit.predict(renamed.iloc[0], exposure=frame.years[0]) == pytest.approx(expected[:1])
    with pytest.raises(InputError, match="lacks 'years'"):
        fit.predict(renamed)
    with pytest.raises(InputError, match="another order"):
        fit.predict(frame, exposure=frame.years[::-1])


def test_a_model_of_arrays_takes_columns_in_order_unless_they_have_its_names():
    fit = sparsefit.lasso(np.eye(3), [2, 11, 101], 1)
    assert fit.predict(pd.DataFrame([[1, 2, 3]], columns=list("xyz"))) == pytest.approx([321])
    assert fit.predict(pd.DataFrame([[1, 2, 3]], columns=["x0", "x1", "x2"])) == pytest.approx([321])
    assert fit.predict(pd.Series([1, 2, 3])) == pytest.approx([321])
    assert fit.predict({"x3": 3, "x1": 1, "x2": 2}) == pytest.approx([321])
