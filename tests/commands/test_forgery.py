"""Change each field of each kind of result, and seal it again: `verify` must fail, or name the field."""

import copy
import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from sparsefit.results.csv_text import CsvText
from sparsefit.results.folder import file_digest, seal_of
from sparsefit.results.tables import read_table, write_table
from sparsefit_cli import main

TABLE = "table.csv --missing mean --id id --standardize"
RESULTS = [
    f"lasso {TABLE} --target label --drop y --loss logistic --lambda 1",
    f"group-lasso {TABLE} --drop label --row-weights w --ridge 1 --l1 1 --lambda-ratio 0.3 --format npz",
    "mp matrix.npz --energy 60 --standardize",
    "path matrix.npz --intercept --n-lambdas 3 --min-ratio 0.1 --penalty-weights 1,2,inf,1 --format npz",
    "path matrix.npz --intercept --solver omp -k 2",
    f"lasso {TABLE} --target y,w --drop label --l1-bound 0.2",
    "lasso wide.npz --energy 0",
    "penalized-mp many.npz --alpha 0.1 --format parquet",
    f"cv {TABLE} --drop label --folds 3 --seed 4 --lambdas 30,3,0.3",
    "cv matrix.npz --fold-column folds --solver omp -k 2",
    "cv matrix.npz --fold-column sites --folds 2 --repeats 2 --lambdas 30,3",
    "cv matrix.npz --time-column sites --folds 2 --lambdas 30,3 --l1-ratio 1,0.5",
    "cv matrix.npz --folds 2 --lambdas 100,3 --adaptive --refit --intercept",
    "path matrix.npz --lambdas 30,10 --refit --select ebic --intercept",
    f"group-lasso {TABLE} --drop label --orthonormalize --lambda-ratio 0.3",
    "lasso counts.npz --loss poisson --exposure time --intercept --lambda 3",
    "lasso counts.npz --loss tweedie --power 1.1 --offset time --lambda 3",
    "lasso matrix.npz --loss huber --huber-delta 0.5 --lambda 3",
    "lasso times.csv --loss cox --target time --event died --strata f --lambda 3",
]
TEXTS = {"feature", "status", "penalized_status", "refit_status", "event"}
# Another value that the field could truly have, where adding to it would be refused too easily.
OTHER_WORDS = {
    "status": ["optimal", "precision-limit", "steps-reached", "orthogonal", "energy-not-reached"],
    "solver": ["lasso", "omp", "mp"],
    "kind": ["fit", "cv", "table", "matrix"],
    "refit_status": ["optimal", "precision-limit", "no-optimum"],
    "penalized_status": ["optimal", "precision-limit", "no-optimum"],
    "criterion": ["aic", "bic"],
    "scheme": ["groups", "forward", "given", "listed"],
    "select": ["min", "1se"],
    "over": ["lambda", "steps"],
    "loss": ["squared", "logistic", "poisson", "tweedie", "huber"],
    "missing": ["mean", "drop"],
    "event": ["enters", "leaves"],
}


@pytest.fixture(autouse=True)
def data(run, random):
    A = random.standard_normal((30, 4))
    level = np.arange(30) % 3
    y = 2 * A[:, 0] - A[:, 1] + level + random.standard_normal(30)
    np.savez("matrix.npz", A=A, y=y, folds=np.arange(30) // 10, sites=np.arange(30) ** 2 // 90)
    np.savez("many.npz", A=A, y=np.column_stack([y, A[:, 2] - y]))
    np.savez("wide.npz", A=A[:3], y=y[:3])
    np.savez("counts.npz", A=A, y=np.round(np.exp(y / 3)), time=1 + level / 2)
    times = np.column_stack([A[:, :2], level, np.ceil(np.exp(-y / 2)), A[:, 3] < 1])
    np.savetxt("times.csv", times, delimiter=",", header="u,v,f,time,died", comments="")
    lines = ["id,u,=v,f,w,label,y"]
    for row in range(30):
        u = A[row, 0] if row % 7 else "NA"
        label = "yes" if y[row] > 1 else "no"
        lines.append(f"r{row},{u},{A[row, 1]},{'abc'[level[row]]},{1 + row % 2},{label},{y[row]}")
    Path("table.csv").write_text("\n".join(lines) + "\n")


@pytest.fixture(autouse=True)
def one_app(monkeypatch):
    """Building the command's parser would be most of the time of these many small runs."""
    monkeypatch.setattr(main, "build_app", cache(main.build_app))


def other_values(key, value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, str):
        return [word for word in OTHER_WORDS.get(key, [value + "x"]) if word != value]
    if isinstance(value, list):
        return [value[::-1]] if value != value[::-1] else [[*value, "u"]]
    if isinstance(value, dict):
        return [value | {"extra": 1}]
    if isinstance(value, float):
        return [1.5 * value + 0.25]
    return [1 if value is None else value + 1]


def changed_documents(document, place=()):
    """Yield a field's path and the document with that field changed, or with its first entry left out."""
    node = document
    for key in place:
        node = node[key]
    names = [key for key in place if isinstance(key, str)]

    def edited(edit):
        root = parent = [copy.deepcopy(document)]
        *above, last = (0, *place)
        for key in above:
            parent = parent[key]
        edit(parent, last)
        return ".".join(names), root[0]

    for value in other_values(names[-1] if names else "", node):
        yield edited(lambda parent, key, value=value: parent.__setitem__(key, value))
    if isinstance(node, dict | list) and node:
        first = next(iter(node)) if isinstance(node, dict) else 0
        yield edited(lambda parent, key: parent[key].pop(first))
    if isinstance(node, dict):
        for key in node:
            yield from changed_documents(document, (*place, key))
    elif isinstance(node, list) and node:
        yield from changed_documents(document, (*place, len(node) - 1))


def changed_tables(table):
    for name, column in table.items():
        for row in (0, -1):
            for value in other_values(name, column.item(row)):
                changed = column.copy()
                changed[row] = value
                yield name, table | {name: changed}
        yield name, {key: other for key, other in table.items() if key != name}
    yield "an extra column", table | {"extra": np.zeros(len(column))}
    yield "a lost row", {name: column[:-1] for name, column in table.items()}
    yield "a repeated row", {name: np.append(column, column[-1:]) for name, column in table.items()}


def load(file):
    return json.loads(Path("result", file).read_text())


def load_table(file):
    texts = TEXTS | ({"response"} if load("model.json")["responses"] else set())
    return read_table(Path(file), texts, Path("result", file).read_bytes())


def cleared(file):
    """Writing over a file makes some file systems flush it, which would be half the time of these tests."""
    path = Path("result", file)
    path.unlink()
    return path


def forge(file, content):
    if file == "certificate.json":
        certificate = content
    else:
        path = cleared(file)
        if file == "model.json":
            path.write_text(json.dumps(content))
        else:
            write_table(path, content, CsvText(verbatim=True))
        certificate = load("certificate.json")
        certificate["files"][file] = file_digest(path)
    cleared("certificate.json").write_text(json.dumps(certificate | {"seal": seal_of(certificate)}))


def forgeries():
    """Yield the name that `unchecked` would give a change, the file, and its changed content."""
    certificate = load("certificate.json")
    del certificate["seal"]
    for name, document in changed_documents(certificate):
        yield name, "certificate.json", document
    for name, document in changed_documents(load("model.json")):
        yield f"model.json:{name}", "model.json", document
    for file in certificate["files"].keys() - {"model.json"}:
        for name, table in changed_tables(load_table(file)):
            is_grid = file == "cv.csv" and name.endswith(" row")
            yield "grid" if is_grid else f"{file}:{name}", file, table


@pytest.mark.parametrize("line", RESULTS)
def test_each_changed_field_fails_or_is_named(run, line):
    verify = f"verify result {line.split()[1]} --json"
    run(f"{line} --out result")
    honest = {path.name: path.read_bytes() for path in Path("result").iterdir()}
    assert not [
        name for name in run(verify).json()["unchecked"] if name.startswith(("model", "cv.csv", "fold"))
    ]
    passed = set()
    for name, file, content in list(forgeries()):
        forge(file, content)
        ran = run(verify, code=None)
        if ran.code == 0 and not any(f"{name}.".startswith(f"{each}.") for each in ran.json()["unchecked"]):
            passed.add(name.rpartition(":")[2])
        for changed in {file, "certificate.json"}:
            cleared(changed).write_bytes(honest[changed])
    assert passed == set()


CURVE = "cv.csv:mean_error"


def scale_curve(factor):
    """Scaling both columns leaves the choice as it was."""
    curve, certificate = load_table("cv.csv"), load("certificate.json")
    for name in ("mean_error", "standard_error"):
        curve[name] *= factor
        certificate["cv"][name] *= factor
    forge("certificate.json", certificate)
    forge("cv.csv", curve)


def set_options(**options):
    certificate = load("certificate.json")
    certificate["problem"]["options"] |= options
    forge("certificate.json", certificate)


def unchecked(run, line):
    return run(f"verify result {line} --json").json()["unchecked"]


@pytest.mark.parametrize(
    "problem",
    [
        f"{TABLE} --drop label --row-weights w --n-lambdas 4",
        f"{TABLE} --drop label --solver group-lasso --orthonormalize --n-lambdas 4",
        f"{TABLE} --target label --drop y --loss logistic --lambdas 3,1",
        "wide.npz --standardize --n-lambdas 4",
        "wide.npz --solver group-lasso --group-size 2 --ridge 1 --l1 0.5 --n-lambdas 4",
        "sparse.npz --response y.npy --intercept --positive --n-lambdas 4",
        "wide.npz --solver mp -k 6",
        "wide.npz --solver omp -k 6 --intercept",
        "wide.npz --solver penalized-mp --standardize --lambdas 40,20",
        "huge.npz --n-lambdas 4",
        "tiny.npz --n-lambdas 4",
    ],
)
def test_a_true_curve_is_confirmed_and_one_a_few_percent_lower_fails(run, random, problem):
    A = random.standard_normal((24, 60))
    y = 3 * A[:, 0] + random.standard_normal(24)
    np.savez("wide.npz", A=A, y=y)
    np.savez("huge.npz", A=A[:, :5], y=y * 1e140)
    np.savez("tiny.npz", A=A[:, :5], y=y * 1e-140)
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(A * (A > 0.5)))
    np.save("y.npy", y)
    data = problem.split()[0]
    run(f"cv {problem} --folds 3 --out result")
    assert not {CURVE, "cv.csv:nonzeros", "cv.fold_fits_missed", "folds.csv:fold"} & set(unchecked(run, data))
    scale_curve(0.97)
    assert f"{CURVE} at point" in run(f"verify result {data}", code=1).err
    assert CURVE in unchecked(run, f"{data} --no-refit-folds")


def test_a_loose_tolerance_buys_no_silent_slack(run):
    run("cv matrix.npz --folds 3 --n-lambdas 4 --out result")
    scale_curve(0.97)
    set_options(tol=0.1)
    assert "the cv curve is unchecked" in run("verify result matrix.npz").err
    scale_curve(2**10)
    assert CURVE in run("verify result matrix.npz", code=1).err


def test_an_edit_too_small_to_refute_is_named(run):
    run("cv matrix.npz --folds 3 --n-lambdas 4 --out result")
    scale_curve(1 + 1e-5)
    assert CURVE in unchecked(run, "matrix.npz")


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("--algorithm proximal-gradient --tol 0.05", 0),
        ("--algorithm cd --abs-tol 5", 0),
        ("--algorithm cd --max-iter 1", 3),
        ("--time-limit 0", 3),
    ],
)
def test_a_curve_from_rough_fits_is_named_and_not_failed(run, options, code):
    run(f"cv matrix.npz --folds 3 --n-lambdas 4 {options} --out result", code=code)
    assert {CURVE, "cv.minimum", "cv.fold_fits_missed"} <= set(unchecked(run, "matrix.npz"))


def test_misses_in_the_folds_cannot_be_hidden(run):
    run("cv matrix.npz --folds 3 --n-lambdas 4 --time-limit 0 --out result", code=3)
    certificate = load("certificate.json")
    certificate["cv"]["fold_fits_missed"] = 0
    forge("certificate.json", certificate)
    assert run("verify result matrix.npz --json", code=1).json()["failures"]


def test_a_curve_is_confirmed_from_shards_on_disk(run, random):
    table = random.standard_normal((4000, 9))
    table[:, -1] += table[:, 0]
    table[::11, 0] = np.nan
    np.savetxt("long.csv", table, "%.6f", ",", header="a,b,c,d,e,f,g,h,y", comments="")
    run("cv long.csv --missing mean --standardize --folds 2 --n-lambdas 3 --threads 1 --out result")
    assert CURVE not in unchecked(run, "long.csv --memory-limit 400kB --threads 2")


@pytest.mark.parametrize("seed", [0, 5])
def test_folds_without_a_recorded_seed_are_recomputed_or_named(run, seed):
    run(f"cv matrix.npz --folds 3 --n-lambdas 3 --seed {seed} --out result")
    certificate = load("certificate.json")
    del certificate["cv"]["seed"]
    forge("certificate.json", certificate)
    names = unchecked(run, "matrix.npz")
    assert ("folds.csv:fold" in names, CURVE in names) == (seed != 0, False)
    folds = load_table("folds.csv")
    folds["fold"][0] = folds["fold"][0] % 3 + 1
    forge("folds.csv", folds)
    assert "folds.csv:fold" in run("verify result matrix.npz", code=1).err


def test_a_column_repeated_in_the_model_fails(run):
    run("omp matrix.npz -k 1 --out result")
    model = load("model.json")
    forge(
        "model.json",
        model | {"starts": [0, 2], "columns": model["columns"] * 2, "values": model["values"] * 2},
    )
    assert "model.json:columns" in run("verify result matrix.npz", code=1).err


def test_names_that_another_form_of_the_data_lacks_are_named(run):
    Path("named.csv").write_text("a,b,y\n1,0,3\n0,1,-1\n")
    np.savez("plain.npz", A=np.eye(2), y=[3, -1])
    run("lasso named.csv --lambda 1 --out result")
    assert {"model.json:features", "model.json:encoding"} <= set(unchecked(run, "plain.npz"))


def test_a_foreign_file_with_a_result_s_name_is_named(run):
    run("lasso matrix.npz --lambda 1 --format npz --out result")
    for name in ("coefficients.csv", "notes.txt"):
        Path("result", name).write_text("mine")
    names = unchecked(run, "matrix.npz")
    assert ("coefficients.csv" in names, "notes.txt" in names) == (True, False)
    assert f"unchecked: {', '.join(names)}." in run("verify result matrix.npz").err
