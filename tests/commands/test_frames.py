"""Data frames: one table gives one result in every form, and nothing that has a name is taken by position."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sparsefit
from sparsefit.data.tables.frame_table import open_frame
from sparsefit.sklearn import GroupLasso, Lasso, LassoCV

ROWS = 48
_random = np.random.default_rng(5)
A = _random.standard_normal((ROWS, 4)).round(3)
y = (A @ [2, -1, 0, 0.5] + _random.standard_normal(ROWS)).round(3)
WEIGHTS = _random.uniform(0.5, 2, ROWS).round(2)
X = pd.DataFrame(A, columns=list("abcd"))
TABLE = X.assign(
    a=X.a.mask(X.index == 3),
    price=y,
    site=np.resize(["north", "south", "None", None, "east"], ROWS),
    sex=pd.Categorical(np.resize(["m", "m", "f", "f"], ROWS), ["x", "m", "f"]),
    zone=np.resize([30, 4, 4, 100, 30, 7, 7], ROWS),
    rooms=pd.array(np.resize([1, 2, None, 3, 5, 8], ROWS), "Int64"),
    garden=A[:, 2] > 0.3,
    name=[f"house {row}" for row in range(ROWS)],
    w=WEIGHTS,
)
READING = {"categorical": "zone", "drop": ["name"], "row_weights": "w"}
FLAGS = "--target price --categorical zone --drop name --row-weights w --standardize --lambda 2"
LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "chunks": lambda frame: pa.Table.from_batches(pa.table(frame).to_batches(7)),
    "stream": lambda frame: pa.table(frame).to_reader(),
}
in_each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def assert_same(fit, other):
    assert fit.certificate.problem["digest"] == other.certificate.problem["digest"]
    np.testing.assert_allclose(fit.coef, other.coef, rtol=1e-9, atol=1e-12)


def refusal(function, *arguments, **keywords):
    with pytest.raises(sparsefit.InputError) as raised:
        function(*arguments, **keywords)
    return str(raised.value)


@in_each_library
@pytest.mark.parametrize("missing", ["mean", "drop"])
def test_a_frame_and_its_files_give_one_result_and_verify_each_other(run, convert, missing):
    TABLE.to_csv("table.csv", index=False)
    TABLE.to_parquet("table.parquet")
    TABLE.to_excel("table.xlsx", index=False)
    fit = sparsefit.lasso(convert(TABLE), "price", 2.0, standardize=True, missing=missing, **READING)
    fit.save("python")
    assert "site=None" in fit.features
    for file in ("table.csv", "table.parquet", "table.xlsx"):
        run(f"lasso {file} {FLAGS} --missing {missing} --out shell")
        shell = sparsefit.load("shell")
        assert_same(fit, shell)
        assert fit.features == shell.features
        run(f"verify python {file}")
        printed = [float(row["prediction"] or "nan") for row in run(f"predict python {file}").table()]
        np.testing.assert_allclose(printed, shell.predict(file), rtol=1e-9)
        for result in ("shell", "python", fit):
            assert sparsefit.verify(result, convert(TABLE.iloc[:, ::-1])).failures == []
    assert "digest" in sparsefit.verify("shell", convert(TABLE.assign(b=X.b + 1))).failures[0]


@in_each_library
@pytest.mark.parametrize("kind", ["float64", "float32", "int16", "bool", "Float64", "Int64", object])
def test_a_numeric_frame_is_its_matrix(convert, kind):
    frame = (X * 3).round().astype(kind)
    expected = sparsefit.lasso(frame.to_numpy(float), y, 1.0)
    assert_same(sparsefit.lasso(convert(frame), y, 1.0), expected)
    frame.insert(2, "y", y)
    assert_same(sparsefit.lasso(convert(frame), lam=1.0), expected)


def test_what_numeric_pandas_frames_always_did():
    frame = pd.DataFrame(A, index=np.arange(ROWS) * 2)
    before = frame.copy()
    fit = sparsefit.lasso(frame, pd.Series(y), 1.0)
    np.testing.assert_allclose(fit.predict(frame[[3, 1, 2, 0]]), A @ fit.coef)
    np.testing.assert_allclose(fit.predict(A), A @ fit.coef)
    many = np.column_stack([y, -y])
    for response in (many, pd.DataFrame(many, frame.index), many[:, :1]):
        assert (
            sparsefit.omp(frame, response, 2).coef != sparsefit.omp(A, np.asarray(response), 2).coef
        ).nnz == 0
    assert sparsefit.lasso(frame, y > 0, 1.0, loss="logistic").labels == [False, True]
    assert_same(sparsefit.lasso(X.astype(pd.SparseDtype(float)), y, 1.0), fit)
    gappy = frame.mask(frame > 1.5)
    sparsefit.lasso(gappy, y, 1.0, missing="mean")
    assert gappy.isna().any().any() and frame.equals(before)


@pytest.mark.parametrize("height", [ROWS, 7])
def test_arrow_s_matrix_keeps_every_digit_and_every_null(height):
    large = np.arange(ROWS, dtype=np.int32) + 2**24
    gappy = pa.array(np.arange(ROWS, dtype=np.int8), mask=np.arange(ROWS) == 12)
    table = pa.table({"a": large, "b": A[:, 0].astype(np.float32), "c": gappy})
    table = pa.Table.from_batches(table.to_batches(height)).slice(3)
    for names in (["a"], ["a", "b"], ["c"], ["b", "c"]):
        expected = table.select(names).to_pandas().to_numpy(float)
        np.testing.assert_array_equal(open_frame(table).matrix(names), expected)


def test_gaps_that_the_caller_filled_are_recorded(run):
    fit = sparsefit.cv(X, y, 3, n_lambdas=3, filled=(np.array([2]), np.array([0])))
    fit.save("result")
    assert sparsefit.verify(fit, X, y).failures == sparsefit.verify("result", X, y).failures == []


def test_a_frame_of_one_block_is_not_copied():
    frame = pd.DataFrame(np.column_stack([A, y]), columns=list("abcdy"))
    assert np.shares_memory(open_frame(frame).matrix(list("abcd")), frame.to_numpy())


@pytest.mark.parametrize("gap", [None, 7])
def test_a_wide_polars_frame_reads_as_its_arrow_table_does(gap):
    values = np.random.default_rng(0).standard_normal((120, 4))
    frame = pl.DataFrame({f" c{place}": column for place, column in enumerate(values)} | {"y": [1, 2, 4, 3]})
    frame = frame.with_columns(pl.col(" c0").cast(pl.Float32), count=pl.Series([2**40 + 1, gap, 0, 1]))
    fits = [
        sparsefit.lasso(own, "y", 0.1, missing="mean", drop="c5", standardize=True)
        for own in (frame, pa.table(frame))
    ]
    assert fits[0].named_coef == fits[1].named_coef
    names = ["count", "c0"]
    assert np.array_equal(
        *(open_frame(own).matrix(names) for own in (frame, pa.table(frame))), equal_nan=True
    )


@pytest.mark.parametrize("left_out", [[], [0], [57, 58, 100], [119]])
def test_a_wide_frame_of_separate_columns_is_gathered_and_left_as_it_was(left_out):
    values = np.arange(360.0).reshape(3, 120)
    frame = pd.DataFrame({f"c{place}": column.copy() for place, column in enumerate(values.T)}, copy=False)
    matrix = open_frame(frame).matrix(np.delete(frame.columns, left_out).tolist())
    assert np.array_equal(matrix, np.delete(values, left_out, axis=1))
    assert np.array_equal(frame.to_numpy(), values)


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        ("group_lasso", {"lam": 2.0}),
        ("omp", {"steps": 3}),
        ("mp", {"steps": 3}),
        ("penalized_mp", {"lam": 2.0, "steps": 9}),
        ("path", {"n_lambdas": 3}),
        ("cv", {"n_lambdas": 3, "folds": 3}),
    ],
)
def test_every_function_reads_a_frame(run, function, keywords):
    TABLE.to_csv("table.csv", index=False)
    fit = getattr(sparsefit, function)(TABLE, "price", missing="mean", **READING, **keywords)
    expected = getattr(sparsefit, function)(
        sparsefit.read("table.csv", "price", missing="mean", **READING), **keywords
    )
    assert fit.certificate.problem["digest"] == expected.certificate.problem["digest"]
    assert fit.certificate.primal == pytest.approx(expected.certificate.primal)
    assert sparsefit.verify(fit, TABLE).failures == []


def test_certify_and_compare_read_a_frame():
    keywords = {"missing": "drop", "features": ["a", "site", "b"], "lam": 2.0}
    fit = sparsefit.lasso(TABLE, "price", **keywords)
    named = pd.Series(fit.coef, fit.features)[::-1]
    for coef in (fit.coef, named, named.to_dict()):
        assert sparsefit.certify(TABLE, "price", coef, **keywords).status == "optimal"
    rows = sparsefit.compare(TABLE, "price", **keywords)
    assert rows[0]["nonzeros"] == np.count_nonzero(fit.coef)


def test_values_beside_a_frame_lose_the_rows_that_it_loses(run):
    table = TABLE[["a", "b", "site", "price", "w"]].assign(fold=np.resize(list("uvw"), ROWS))
    table.loc[7, "price"] = table.loc[9, "w"] = table.loc[11, "fold"] = None
    keywords = {"missing": "mean", "n_lambdas": 3}
    named = sparsefit.cv(table, "price", "fold", row_weights="w", **keywords)
    features = table[["a", "b", "site"]]
    fit = sparsefit.cv(features, table.price, table.fold, row_weights=table.w, **keywords)
    assert_same(fit, named)
    np.testing.assert_array_equal(fit.curve.folds, named.curve.folds)
    assert fit.certificate.problem["shape"][0] == ROWS - 3
    assert sparsefit.verify(fit, features, table.price).failures == []
    fit.save("result")
    assert "`row_weights`, which its folder" in refusal(sparsefit.verify, "result", table)
    assert sparsefit.verify("result", table, row_weights="w", fold_column="fold").failures == []
    table.to_csv("table.csv")
    run("verify result table.csv --row-weights w --fold-column fold")


def test_a_category_of_integers_is_a_factor_and_an_index_is_no_feature(run):
    frame = TABLE[["b", "zone", "price"]].astype({"zone": "category"}).set_index(TABLE.w)
    for table in (frame, pa.table(frame)):
        fit = sparsefit.lasso(table, "price", 2.0)
        assert fit.features == ["b", "zone=4", "zone=7", "zone=30", "zone=100"]
    fit.save("result")
    frame.to_csv("table.csv")
    run("verify result table.csv")


def test_other_levels_with_the_same_numbers_fail():
    fit = sparsefit.lasso(TABLE[["b", "sex"]], y, 2.0)
    renamed = TABLE.assign(sex=TABLE.sex.cat.rename_categories({"f": "g"}))
    assert any("features" in line for line in sparsefit.verify(fit, renamed, y).failures)


BY_NAME = pd.Series({"d": 4.0, "c": 3.0, "b": 9.0, "a": 1.0})
GROUPS = {"d": "u", "c": "v", "b": "v", "a": "u"}


@in_each_library
def test_weights_and_groups_are_matched_by_name(convert):
    expected = sparsefit.lasso(A, y, 3.0, penalty_weights=[1, 9, 3, 4])
    for weights in (BY_NAME, BY_NAME.to_dict(), pd.Series([1, 9, 3, 4])):
        assert_same(sparsefit.lasso(convert(X), y, 3.0, penalty_weights=weights), expected)
    expected = sparsefit.group_lasso(A, y, 3.0, groups=list("uvvu"), group_weights=[1, 5])
    weights = pd.Series({"v": 5, "u": 1})
    for groups in (GROUPS, pd.Series(GROUPS), {"v": ["b", "c"], "u": ["d", "a"]}):
        assert_same(sparsefit.group_lasso(convert(X), y, 3.0, groups=groups, group_weights=weights), expected)
    listed = sparsefit.group_lasso(convert(X), y, 3.0, groups=[["d", "a"], ["b", "c"]], group_weights=[1, 5])
    assert_same(listed, expected)


def test_names_that_are_numbers_and_names_of_factors():
    frame = pd.DataFrame(A, columns=[3, 2, 1, 0])
    fit = sparsefit.lasso(frame, y, 3.0, penalty_weights=pd.Series([4, 3, 9, 1]))
    assert_same(fit, sparsefit.lasso(A, y, 3.0, penalty_weights=[1, 9, 3, 4]))
    assert "another's position" in refusal(sparsefit.lasso, frame, y, 3.0, penalty_weights={0: 2})
    fit = sparsefit.group_lasso(TABLE[["b", "sex", "c"]], y, 3.0, groups={"c": 1, "sex": 2, "b": 1})
    assert fit.certificate.problem["options"]["groups"] == [1, 2, 2, 1]


def test_a_start_is_matched_by_name():
    fit = sparsefit.lasso(X, y, 3.0)
    start = pd.Series(fit.coef, X.columns)[::-1]
    assert sparsefit.lasso(X, y, 3.0, warm_start=start, max_iter=0).status == "optimal"
    assert "`warm_start`" in refusal(sparsefit.lasso, X, y, 3.0, warm_start={"a": "one"})


def test_the_estimators_match_by_name_too():
    expected = GroupLasso(list("uvvu"), 0.1, weights=[1, 5]).fit(A, y).coef_
    model = GroupLasso(pd.Series(GROUPS), 0.1, weights=pd.Series({"v": 5, "u": 1}))
    np.testing.assert_allclose(model.fit(X, y).coef_, expected)
    for convert in (pl.from_pandas, pa.table):
        with pytest.raises(ValueError, match="same order"):
            Lasso().fit(convert(X), y).predict(convert(X.iloc[:, ::-1]))
    assert "another order" in refusal(Lasso().fit, X, pd.Series(y)[::-1])
    assert len(LassoCV(alphas=None, cv=2).fit(X, y).alphas_) == 100


@pytest.mark.parametrize("keyword", ["y", "row_weights", "offset", "folds"])
def test_a_series_in_another_order_is_refused_and_one_with_other_labels_goes_by_position(keyword):
    values = {"y": y, "row_weights": WEIGHTS, "offset": A[:, 0], "folds": np.arange(ROWS) % 3}
    series = pd.Series(values[keyword])
    message = refusal(sparsefit.cv, X, **values | {keyword: series[::-1]})
    assert f"`{keyword}.loc[A.index]`" in message
    fit = sparsefit.cv(X, **values | {keyword: series.set_axis(series.index[::-1] + 1)}, n_lambdas=3)
    assert_same(fit, sparsefit.cv(A, **values, n_lambdas=3))


@pytest.mark.parametrize("matrix", [A, X], ids=["array", "frame"])
def test_masked_and_missing_labels_are_not_used(matrix):
    mask = np.arange(ROWS) == 4
    words = np.where(y > 0, "Some", "None")
    gappy = [
        np.ma.array(y > 0, mask=mask),
        np.ma.array(words, mask=mask),
        pd.Series(words).mask(mask),
        pd.Series(words).mask(mask).tolist(),
        pd.Series(y > 0, dtype="boolean").mask(mask),
        pd.Series((y > 0).astype("datetime64[s]")).mask(mask),
        pl.from_pandas(pd.Series(words).mask(mask)),
        pa.chunked_array([pa.array(words, mask=mask).dictionary_encode()]),
    ]
    for labels in gappy:
        for message in (
            refusal(sparsefit.lasso, matrix, labels, 1.0, loss="logistic"),
            refusal(sparsefit.cv, matrix, y, labels),
        ):
            assert "missing" in message and (" 5" in message)
    assert "label 2" in refusal(
        sparsefit.group_lasso, matrix, y, 1.0, groups=np.ma.masked_equal([1, 0, 2, 2], 0)
    )
    assert sparsefit.lasso(matrix, pd.Series(words), 1.0, loss="logistic").labels == ["None", "Some"]


CULPRITS = {
    "dates": pd.date_range("2020", periods=ROWS),
    "periods": pd.period_range("2020", periods=ROWS, freq="M"),
    "durations": pd.to_timedelta(np.arange(ROWS) % 3, "D"),
    "null": pd.array([1, None] * (ROWS // 2), "Int64"),
    "nan": np.where(y > 0, y, np.nan),
    "infinity": np.where(y > 0, y, np.inf),
    "empty": [None] * ROWS,
    "complex": y * 1j,
    "lists": [[1, 2]] * ROWS,
    "objects": [object() for _ in y],
    "mixed": [*y[1:], "many"],
    "bytes": [b"\xff", b"a"] * (ROWS // 2),
    "ids": TABLE.name,
}


@pytest.mark.parametrize("kind", CULPRITS)
def test_a_column_that_cannot_be_used_is_named_and_can_be_dropped(kind):
    frame = X.assign(culprit=CULPRITS[kind])
    assert "'culprit'" in refusal(sparsefit.lasso, frame, y, 1.0)
    assert "'culprit'" in refusal(sparsefit.lasso, frame, "culprit", 1.0)
    assert_same(sparsefit.lasso(frame, y, 1.0, drop="culprit"), sparsefit.lasso(A, y, 1.0))


@pytest.mark.parametrize(
    ("arguments", "keywords", "words"),
    [
        ((X,), {}, "`y` is missing"),
        ((X, "e"), {}, "no column 'e' for `y`"),
        ((X, y[1:]), {}, "`y` has shape (47,)"),
        ((X, y), {"row_weights": "e"}, "'e'"),
        ((X, y), {"row_weights": 2.0}, "`row_weights` has shape ()"),
        ((X, y), {"missing": "median"}, "choose one of"),
        ((X, y), {"drop": list("abcd")}, "Check `features` and `drop`"),
        ((X, y), {"penalty_weights": BY_NAME.rename({"a": "e"})}, "names 'e'"),
        ((X, y), {"penalty_weights": BY_NAME.rename({"a": "b"})}, "'b' more than once"),
        ((X, y), {"groups": {"a": 1, "b": 1, "c": 2}}, "'d' is in none"),
        ((X, y), {"groups": [["a", "b"], ["b", "c", "d"]]}, "'b' is in more than one"),
        ((X, "a"), {"loss": "poisson"}, "column 'a'"),
        ((X, TABLE.site), {"loss": "logistic", "missing": "drop"}, "4 labels ('None', 'east',"),
        ((X, y), {"groups": [["a"], [["b"]]]}, "a list within a group"),
        ((X[:0], "a"), {}, "has no rows"),
        ((X[[]], y), {}, "has no columns"),
        ((pl.from_pandas(X).lazy(), y), {}, "Collect"),
        ((pl.from_pandas(X).with_columns(e=pl.lit(1, pl.Int128)), y), {}, "column 'e'"),
        ((A, y), {"missing": "mean"}, "`missing` is for a data frame"),
    ],
)
def test_refusals(arguments, keywords, words):
    assert words in refusal(sparsefit.cv, *arguments, **keywords)
