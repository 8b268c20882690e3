"""The fitting commands, from files to result folders."""

import json
import os
from math import sqrt
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import scipy.sparse

from examples import HARD_CASES, certificate, coefficients, hard_case, read_csv, regression

pytestmark = pytest.mark.usefixtures("samples")
SCHEMA = json.loads((Path(__file__).parents[2] / "docs/certificate.schema.json").read_text())
PENGUINS = "penguins.csv --target body_mass_g --standardize"


def test_the_main_job(run):
    ran = run("lasso data.npz --lambda 1 --out result")
    assert ran.out.split()[:6] == ["iteration", "primal", "dual", "gap", "nonzeros", "seconds"]
    assert ran.err.startswith("optimal")
    assert coefficients("result") == pytest.approx({"x1": 13 / 8, "x2": 5 / 8}, rel=1e-15)
    assert sorted(os.listdir("result")) == ["certificate.json", "coefficients.csv", "model.json"]


@pytest.mark.parametrize(
    "line",
    [
        "lasso diabetes.csv --alpha 1 --standardize --format parquet",
        "lasso diabetes.csv --l1-bound 30 --intercept --format npz",
        "lasso diabetes.csv --lambda-ratio 0.1 --standardize --smooth huber --delta 1 --row-weights age",
        "lasso penguins.csv --target sex --loss logistic --missing drop --standardize --lambda 2",
        "group-lasso groups.npz --lambda 1",
        f"group-lasso {PENGUINS} --missing mean --lambda-ratio 0.1 --orthonormalize "
        "--group-weights sqrt-size",
        "mp atoms.npz",
        "omp diabetes.csv --energy 1.5e6 --intercept",
        "penalized-mp data.npz --lambda 2",
        "path diabetes.csv --standardize --n-lambdas 12 --format npz",
        f"path {PENGUINS} --missing drop --solver group-lasso --lambdas 10,1000,100",
        "path diabetes.csv --solver omp --intercept",
        f"cv {PENGUINS} --missing mean --fold-column year --n-lambdas 12",
        "cv diabetes.csv --solver omp --intercept --select 1se",
        "lasso diabetes.csv --target y --target bmi --lambda-ratio 0.1 --standardize",
        "omp diabetes.csv --target y,bmi,bp --steps 2 --format parquet",
    ],
)
def test_every_kind_of_result_follows_the_schema_verifies_shows_and_plots(run, line):
    printed = run(f"{line} --json --quiet --plot plot.svg").json()
    jsonschema.validate(printed, SCHEMA)
    folder = printed.pop("out")
    assert folder.startswith("sparsefit-out/")
    assert printed == certificate(folder)
    run("verify", folder, line.split()[1])
    assert run("show", folder).out.startswith(printed["status"])
    assert "<svg" in Path("plot.svg").read_text()


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_case(run, name):
    (A, y, options), expected = hard_case(name), HARD_CASES[name]["expected"]
    data = "A.npz" if scipy.sparse.issparse(A) else "A.npy"
    scipy.sparse.save_npz(data, A) if scipy.sparse.issparse(A) else np.save(data, A)
    np.save("y.npy", y)
    words = [
        "lasso",
        data,
        "--response y.npy --out result --lambda",
        options["lam"],
        "--intercept" * options["intercept"],
    ]
    if "groups" in options:
        pairs = (
            f"x{column + 1},g{number}\n" for number, group in enumerate(options["groups"]) for column in group
        )
        Path("groups.csv").write_text("column,group\n" + "".join(pairs))
        words = ["group-lasso", *words[1:], "--groups groups.csv"]
    if "penalty_weights" in options:
        words += [
            "--group-weights" if "groups" in options else "--penalty-weights",
            ",".join(map(str, options["penalty_weights"])),
        ]
    if "row_weights" in options:
        np.save("w.npy", options["row_weights"])
        words.append("--row-weights w.npy")
    ran = run(" ".join(map(str, words)), code=2 if expected == "reject" else 0)
    if expected == "reject":
        assert any(
            cause in ran.err for cause in ("NaN", "empty", "no rows", "negative", "overlap", "incomplete")
        )
        assert not Path("result").exists()
    else:
        assert certificate("result")["primal"] == pytest.approx(expected["objective"], rel=2e-8, abs=0)
        run("verify result --exact", data)


def test_a_missed_target_is_written_and_exits_3(run):
    ran = run(
        "group-lasso groups.npz --lambda 1 --algorithm proximal-gradient --max-iter 1 --out result --quiet",
        code=3,
    )
    assert ran.err.startswith("budget-exhausted")
    assert certificate("result")["dual_scale"] == pytest.approx(sqrt(69541) / 100)
    run("verify result groups.npz")


def test_traces(run):
    ran = run("mp atoms.npz -k 4 --trace csv --trace-file trace.jsonl")
    assert list(ran.table()[0].items()) == [
        ("step", "0"),
        ("atom", ""),
        ("feature", ""),
        ("increment", ""),
        ("energy", "1.0"),
    ]
    saved = [json.loads(line) for line in Path("trace.jsonl").read_text().splitlines()]
    assert [row["energy"] for row in saved] == [float(row["energy"]) for row in ran.table()]
    assert [row["feature"] for row in run("omp diabetes.csv --intercept -k 2 --trace csv").table()] == [
        "",
        "bmi",
        "s5",
    ]
    silent = run("lasso data.npz --lambda 1 --trace none --quiet")
    assert silent.out == silent.err == ""


def test_default_folders_differ_only_when_the_problem_does(run):
    lines = ["--lambda 1", "--lambda 1 --threads 1 --trace csv", "--lambda 2", "--lambda 1 --intercept"]
    folders = [run(f"lasso data.npz --json {line}").json()["out"] for line in lines]
    assert folders[0] == folders[1]
    assert len(set(folders)) == 3


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("lasso diabetes.csv --lambda 1", "--intercept?"),
        ("lasso data.npz --l1-bound 50", "not active"),
        ("lasso data.npz --lambda 1 --smooth huber --delta 1", "not zero"),
        ("cv diabetes.csv --standardize --lambdas 9000,8000", "edge of the grid"),
        (f"lasso {PENGUINS} --missing drop --lambda 1", "11 rows"),
    ],
)
def test_notes(run, line, words):
    assert words in run(line).err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("lasso data.npz", "--lambda"),
        ("lasso absent.npz --lambda 1", "absent.npz"),
        ("lasso pickled.npz --lambda 1", "pickle"),
        ("lasso cut.npz --lambda 1", "cut.npz"),
        ("lasso nan.npz --lambda 1", "nan.npz: the matrix has NaN in row 2, column 1"),
        ("omp data.npz --ridge 1", "--ridge does not apply to omp"),
        ("group-lasso data.npz --lambda 1 --groups 1+2,2", "overlapping"),
        ("lasso data.npz --lambda 1 --memory-limit lots", "500MB"),
        ("lasso data.npz --lambda 1 --trace-file data.npz", "would be overwritten"),
        ("lasso data.npz --lambda 1 --plot plot.doc", ".png"),
        ("path data.npz --lambda 1", "--lambdas"),
        ("cv data.npz", "--folds 10 is more"),
    ],
)
def test_bad_input_is_named_and_leaves_an_earlier_result_alone(run, line, words):
    np.savez("pickled.npz", A=np.array([[{}]]), y=[1])
    np.savez("nan.npz", A=[[1], [np.nan]], y=[1, 2])
    Path("cut.npz").write_bytes(Path("data.npz").read_bytes()[:200])
    run("lasso data.npz --lambda 1 --out result")
    before = {path: path.read_bytes() for path in Path("result").iterdir()}
    ran = run(f"{line} --out result", code=2)
    assert words in ran.err
    assert len(ran.err.splitlines()) <= 2
    assert {path: path.read_bytes() for path in Path("result").iterdir()} == before


def test_warm_start(run):
    run("lasso diabetes.csv --standardize --lambda 50 --out first")
    assert (
        run("lasso diabetes.csv --standardize --lambda 50 --warm-start first --json").json()["iterations"]
        == 0
    )


def test_path_and_cv_tables(run):
    run("path diabetes.csv --standardize --lambdas 30000,15000 --out path")
    assert list(read_csv("path/path.csv")[0])[:4] == ["lambda", "nonzeros", "primal", "gap"]
    listed = [(row["lambda"], row["feature"]) for row in read_csv("path/coefficients.csv")]
    assert listed == [
        ("30000.0", "(intercept)"),
        *(("15000.0", name) for name in ("(intercept)", "bmi", "s5")),
    ]
    assert [row["feature"] for row in read_csv("path/events.csv")] == ["bmi", "s5"]
    run("cv diabetes.csv --standardize --lambdas 10,1000 --folds 4 --out path")
    assert [next(iter(row.items())) for row in read_csv("path/cv.csv")] == [
        ("lambda", "1000.0"),
        ("lambda", "10.0"),
    ]
    assert {row["fold"] for row in read_csv("path/folds.csv")} == set("1234")
    assert not Path("path/path.csv").exists()


def test_small_commands(run):
    assert run("prox --values 3,4 --threshold 2 --groups 1,1").out == "1.8,2.4\n"
    assert (
        run("prox --values 0.25,-1.5 --threshold 1 --smooth huber --delta 0.5").out
        == "0.0833333333333333,-0.5\n"
    )
    assert "disjoint" in run("prox --values 0,3,0 --threshold 1 --groups 1,1+2,2", code=2).err
    assert [line.split()[0] for line in run("solvers").out.splitlines()] == [
        "lasso",
        "group-lasso",
        "mp",
        "omp",
        "penalized-mp",
    ]
    assert run("--version").out.startswith("sparsefit 0.")
    assert "twice" in run("compare data.npz --lambda 1 --steps 2").out


@pytest.mark.parametrize(
    "job", ["lasso --lambda 50", "omp -k 3", "path --n-lambdas 5", "cv --n-lambdas 5 --folds 3"]
)
def test_shards_on_disk_give_the_in_memory_result(run, job):
    A, y = regression(rows=6000, columns=6)
    Path("shards").mkdir()
    for shard in range(3):
        rows = (
            f"{y[i]},{','.join(map(str, A[i]))},{'abc'[i % 3]},{i % 4}\n"
            for i in range(shard, 6000, 3)[: 2000 - shard]
        )
        Path(f"shards/{shard}.csv").write_text("y,a,b,c,d,e,f,kind,w\n" + "".join(rows))
    line = f"{job} shards --standardize --row-weights w --json"
    held, streamed = (
        run(f"{line} --out held").json(),
        run(f"{line} --out streamed --memory-limit 400kB").json(),
    )
    assert streamed["problem"]["digest"] == held["problem"]["digest"]
    assert streamed["passes"] <= 3
    values = [
        [float(row["coefficient"]) for row in read_csv(f"{out}/coefficients.csv")]
        for out in ("held", "streamed")
    ]
    assert values[1] == pytest.approx(values[0], abs=1e-7)
    run("verify streamed shards --memory-limit 400kB")
    run("verify streamed shards")


def test_results_inside_a_folder_of_shards_are_not_shards(run):
    Path("shards").mkdir()
    Path("shards/0.csv").write_text("a,y\n1,2\n2,3\n")
    run("lasso shards --lambda 1 --out shards/result")
    run("verify shards/result shards")


def test_other_folds_get_another_default_folder(run):
    folders = set()
    for count in (2, 3):
        np.save("folds.npy", np.arange(442) % count)
        folders.add(run("cv diabetes.csv --lambdas 1e9 --fold-column folds.npy --json").json()["out"])
    assert len(folders) == 2


@pytest.mark.parametrize("container", ["csv", "npz", "parquet"])
def test_certify_reads_every_container_and_guarded_names(run, container):
    Path("odd.csv").write_text("'=a,=a,y\n1,0,3\n0,1,5\n1,1,7\n")
    run(f"lasso odd.csv --lambda 0.1 --intercept --format {container} --out result")
    run(f"certify odd.csv --lambda 0.1 --intercept --coefficients result/coefficients.{container}")
