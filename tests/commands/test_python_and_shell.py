"""The command is a client of the public library, so data and results pass between the two."""

import ast
import importlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sparsefit
import sparsefit_cli
from examples import regression

PUBLIC_MODULES = ("sparsefit", "sparsefit.data", "sparsefit.frontend", "sparsefit.results")
SAVED = Path(__file__).parents[1] / "saved_results"
A, y = regression(rows=40, columns=6)
POSITIVE = np.linspace(0.5, 2, 40)
COUNTS = np.random.default_rng(1).poisson(POSITIVE * np.exp(A[:, 0] / 2)).astype(float)


def library_names(file):
    """Each (module, name) that a file takes from the library. A module imported whole has the name None."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield node.value.id, node.attr


def test_the_command_uses_only_public_names():
    files = list(Path(sparsefit_cli.__file__).parent.rglob("*.py"))
    used = {pair for file in files for pair in library_names(file) if pair[0].split(".")[0] == "sparsefit"}
    public = {(module, name) for module in PUBLIC_MODULES for name in importlib.import_module(module).__all__}
    assert ("sparsefit", "verify") in used
    assert used - public == {("sparsefit", None), ("sparsefit", "__version__")}


def test_the_command_reads_no_private_attribute():
    private = [
        f"{file.name}: {ast.unparse(node)}"
        for file in Path(sparsefit_cli.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
        if ast.unparse(node.value) not in ("self", "os")
    ]
    assert private == []


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_public_names_are_documented(module):
    manual = (Path(__file__).parents[2] / "docs/python.md").read_text()
    for name in importlib.import_module(module).__all__:
        assert name in manual
        assert getattr(importlib.import_module(module), name).__doc__


def printed(ran):
    """The numbers that `predict` printed, a column for each response."""
    rows = ran.table()
    names = [name for name in rows[0] if name.startswith(("prediction", "probability"))]
    return np.array([[float(row[name] or "nan") for name in names] for row in rows]).squeeze()


def write_table():
    """With a factor, a factor of two levels, a missing number and a name that a spreadsheet would run."""
    frame = pd.DataFrame(A, columns=["age", "=dose", "c", "d", "e", "f"], copy=True)
    frame["site"] = np.resize(["north", "south", "east"], 40)
    frame["sex"] = np.resize(["f", "f", "m", "m"], 40)
    frame.loc[3, "age"] = np.nan
    frame.assign(price=y, years=POSITIVE, fold=np.arange(40) % 4).to_csv("table.csv", index=False)


# The function, the arrays of the file, and its keywords.
ARRAY_FITS = {
    "lasso": ("lasso", {"y": y}, {"lam": 2.0, "standardize": True}),
    "groups": ("group_lasso", {"y": y}, {"lam": 2.0, "groups": [[0, 3], [1, 2], [4, 5]]}),
    "pursuit": ("omp", {"y": y}, {"steps": 3}),
    "responses": ("lasso", {"y": np.column_stack([y, COUNTS])}, {"lam": 2.0}),
    "weights": ("lasso", {"y": y, "row_weights": POSITIVE, "offset": A[:, 1]}, {"lam": 2.0}),
    "labels": ("lasso", {"y": np.where(y > 0, "yes", "no")}, {"lam": 1.0, "loss": "logistic"}),
    "booleans": ("lasso", {"y": y > 0}, {"lam": 1.0, "loss": "logistic", "intercept": True}),
    "signs": ("lasso", {"y": np.sign(y)}, {"lam": 1.0, "loss": "logistic"}),
    "exposure": ("cv", {"y": COUNTS, "exposure": POSITIVE}, {"loss": "poisson", "folds": 3, "n_lambdas": 4}),
    "folds": ("cv", {"y": y, "folds": np.arange(40) % 3}, {"n_lambdas": 4}),
    "path": ("path", {"y": y}, {"lambdas": [9.0, 2.0], "intercept": True}),
}


@pytest.mark.parametrize("container", ["csv", "npz"])
@pytest.mark.parametrize("name", ARRAY_FITS)
def test_a_fit_of_arrays_verifies_shows_and_predicts_in_the_shell(run, name, container):
    function, arrays, keywords = ARRAY_FITS[name]
    np.savez("data.npz", A=A, **arrays)
    fit = getattr(sparsefit, function)(A, **arrays, **keywords)
    saved = fit.save("result", format=container)
    assert run("verify result data.npz --json").json()["verified"]
    assert run("show result --json").json()["problem"]["digest"] == fit.certificate.problem["digest"]
    assert fit.certificate.status in run("show result").out
    offsets = {kind: arrays[kind] for kind in ("offset", "exposure") if kind in arrays}
    point = {"lam": 2.0} if function == "path" else {}
    expected = fit.predict(A, **point, **offsets)
    ran = run("predict result data.npz" + " --lambda 2" * len(point))
    np.testing.assert_allclose(printed(ran), expected, rtol=1e-12)
    np.testing.assert_array_equal(sparsefit.load("result").predict(A, **point, **offsets), expected)
    vectors = {kind: values for kind, values in arrays.items() if kind != "folds"}
    assert sparsefit.verify(saved, A, **vectors).failures == []
    assert sparsefit.verify(fit, "data.npz").failures == []


def test_a_fit_of_a_data_frame_is_matched_to_a_file_by_name(run):
    frame = pd.DataFrame(A, columns=list("abcdef")).assign(price=y)
    fit = sparsefit.lasso(frame[list("abcdef")], frame["price"], 2.0, intercept=True)
    fit.save("result")
    frame.assign(other=1.0).to_csv("table.csv", index=False)
    frame.iloc[:, ::-1].to_csv("reversed.csv", index=False)
    run("verify result table.csv")
    np.testing.assert_allclose(printed(run("predict result reversed.csv")), fit.predict(A), rtol=1e-12)
    np.testing.assert_allclose(sparsefit.load("result").predict(frame.iloc[:, ::-1]), fit.predict(A))
    assert sparsefit.verify("result", frame.iloc[:, ::-1], y).failures == []
    np.savez("data.npz", A=A, y=y)
    run("verify result data.npz")


def test_a_response_that_came_without_a_name_is_named_to_verify(run):
    pd.DataFrame(A).add_prefix("a").assign(price=y).to_csv("table.csv", index=False)
    sparsefit.lasso(A, y, 2.0).save("result")
    assert "--target" in run("verify result table.csv", code=2).err
    run("verify result table.csv --target price")


def test_a_saved_fit_is_not_verified_by_another_in_its_folder(run):
    first = sparsefit.lasso(A, y, 2.0).save("result")
    assert sparsefit.verify(first, A, y).failures == []
    sparsefit.lasso(A, y, 3.0).save("result")
    edited = sparsefit.load("result")
    edited.coef[0] += 1
    for stale in (first, edited):
        assert sparsefit.verify(stale, A, y).failures == [
            "the fit differs from the one that result now holds"
        ]


READING = {"missing": "mean", "row_weights": "years", "standardize": True}
FLAGS = "table.csv --target price --missing mean --row-weights years --standardize"


@pytest.mark.parametrize(
    ("function", "reading", "keywords", "flags"),
    [
        ("lasso", {"drop": "fold"}, {"lam": 2.0}, "lasso --drop fold --lambda 2"),
        ("group_lasso", {"drop": "fold"}, {"lam": 2.0}, "group-lasso --drop fold --lambda 2"),
        ("path", {"drop": "fold"}, {"n_lambdas": 4}, "path --drop fold --n-lambdas 4"),
        ("cv", {"fold_column": "fold"}, {"n_lambdas": 4}, "cv --fold-column fold --n-lambdas 4"),
    ],
)
def test_python_and_the_command_write_the_same_folder(run, function, reading, keywords, flags):
    write_table()
    run(f"{flags} {FLAGS} --out shell")
    data = sparsefit.read("table.csv", "price", **READING, **reading)
    fit = getattr(sparsefit, function)(data, standardize=True, **keywords)
    fit.save("python")
    shell, python = (
        {file.name: file.read_text() for file in Path(folder).glob("[!.]*")} for folder in ("shell", "python")
    )
    for files in (shell, python):
        files["certificate.json"] = json.loads(files["certificate.json"]) | dict.fromkeys(
            ["seconds", "seal", "request"]
        )
    assert python == shell
    for result in ("shell", sparsefit.load("shell"), fit):
        for evidence in ("table.csv", data):
            verdict = sparsefit.verify(result, evidence)
            assert verdict.failures == []
            assert not [name for name in verdict.unchecked if name.endswith("mean_error")]


@pytest.mark.parametrize("missing", ["mean", "drop"])
def test_the_command_s_result_predicts_a_file_in_python(run, missing):
    write_table()
    run(f"lasso table.csv --target price --missing {missing} --lambda 0.5 --intercept --out result")
    saved = sparsefit.load("result")
    predictions = saved.predict("table.csv")
    assert np.isnan(predictions[3]) == (missing == "drop")
    np.testing.assert_array_equal(predictions, printed(run("predict result table.csv")))
    assert saved.certificate.lam == 0.5 and saved.status == "optimal"
    assert saved.features[:2] == ["age", "=dose"]
    tables = []
    saved.stream("table.csv", tables.append)
    assert sum(len(table["prediction"]) for table in tables) == 40


def test_python_and_the_command_give_one_verdict(run):
    np.savez("data.npz", A=A, y=y)
    run("lasso data.npz --lambda 2 --out result")
    unchecked = run("verify result data.npz --json").json()["unchecked"]
    assert sparsefit.verify("result", "data.npz").unchecked == unchecked
    assert set(sparsefit.verify("result", A, y).unchecked) == {*unchecked, "model.json:encoding"}
    np.savez("gaps.npz", A=np.where(A > 1, np.nan, A), y=y)
    assert "digest" in run("verify result gaps.npz", code=1).err
    assert sparsefit.verify("result", A, y + 1).failures[0].startswith("data: its digest")
    table = Path("result/coefficients.csv")
    table.write_text(table.read_text().replace("x1,", "x1,1").replace("1-", "-1"))
    verdict = sparsefit.verify("result", "data.npz")
    assert not verdict.verified
    assert verdict.failures == run("verify result data.npz --json", code=1).json()["failures"]
    with pytest.raises(sparsefit.InputError, match=r"coefficients\.csv"):
        sparsefit.load("result")


@pytest.mark.parametrize("name", ["fit", "path", "cv", "responses"])
def test_format_1_opens_in_python(run, samples, name):
    folder = SAVED / "1" / name
    saved = sparsefit.load(folder)
    assert saved.written["format_version"] == 1
    assert sparsefit.verify(saved, "penguins.csv").failures == []
    point = {"lam": 1000} if name == "path" else {}
    ran = run("predict", folder, "penguins.csv", *["--lambda", 1000] * len(point))
    np.testing.assert_array_equal(saved.predict("penguins.csv", **point), printed(ran))


def test_certify_and_a_warm_start_take_a_result_s_files(run):
    write_table()
    run(f"lasso {FLAGS} --lambda 2 --out result")
    data = sparsefit.read("table.csv", "price", **READING)
    for lam, status in [(2.0, "optimal"), (3.0, "not-proved")]:
        assert (
            sparsefit.certify(data, coef="result/coefficients.csv", lam=lam, standardize=True).status
            == status
        )
    fit = sparsefit.lasso(data, lam=2.0, standardize=True, warm_start="result")
    np.testing.assert_allclose(fit.coef, sparsefit.load("result").coef, atol=1e-9)


def test_saving_replaces_neither_the_data_nor_a_stranger_s_file(run):
    Path("folder").mkdir()
    pd.DataFrame(A).add_prefix("a").assign(y=y).to_csv("folder/coefficients.csv", index=False)
    before = Path("folder/coefficients.csv").read_bytes()
    for fit in (sparsefit.lasso(sparsefit.read("folder/coefficients.csv"), lam=1), sparsefit.lasso(A, y, 1)):
        with pytest.raises(sparsefit.InputError, match=r"coefficients\.csv.*`folder`"):
            fit.save("folder")
    assert Path("folder/coefficients.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sparsefit.lasso("table.csv", lam=1), "sparsefit.read('table.csv')"),
        (lambda: sparsefit.lasso(A, lam=1), "`y` is missing"),
        (lambda: sparsefit.lasso(sparsefit.read("data.npz"), 1.0), "leave out `y`"),
        (lambda: sparsefit.lasso(sparsefit.read("data.npz"), lam=1, loss="logistic"), "the same `loss`"),
        (lambda: sparsefit.read("table.csv", "price"), '`missing="drop"`'),
        (lambda: sparsefit.read("table.csv", "price", sep=","), "no keyword 'sep'"),
        (lambda: sparsefit.read(A), "`source` must be a path"),
        (lambda: sparsefit.read("absent.csv"), "absent.csv"),
        (lambda: sparsefit.load("absent"), "absent"),
        (lambda: sparsefit.verify("absent", A, y), "absent"),
        (lambda: sparsefit.verify("weighted", A, y), "`row_weights`, which its folder does not hold"),
        (lambda: sparsefit.lasso(A, y, 1).save("result", format="xlsx"), "`format` must be one of"),
        (lambda: sparsefit.lasso(A, y, 1).save(None), "`folder` must be a path"),
        (
            lambda: sparsefit.lasso(pd.DataFrame(A, columns=list("aabcde")), y, 1),
            "more than one column is named 'a'",
        ),
        (
            lambda: sparsefit.lasso(
                sparsefit.read("table.csv", "price", missing="mean"), lam=1, intercept=True
            ),
            "Give `read` `intercept=True` too",
        ),
    ],
)
def test_refusals(run, call, words):
    write_table()
    np.savez("data.npz", A=A, y=y)
    sparsefit.lasso(A, y, 1, row_weights=POSITIVE).save("weighted")
    with pytest.raises(sparsefit.InputError) as raised:
        call()
    assert words in str(raised.value)
