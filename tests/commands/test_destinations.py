"""No output replaces an input or a result, under any name."""

import os
import subprocess
from pathlib import Path

import pytest

TABLE = "a,b,y\n" + "".join(f"{i % 7},{i % 3},{i % 5}\n" for i in range(20))
FIT = "lasso data.csv --lambda 1"


@pytest.fixture(autouse=True)
def files(run):
    Path("shards/deep").mkdir(parents=True)
    for name in ("data.csv", "shards/a.csv", "shards/deep/b.csv"):
        Path(name).write_text(TABLE)
    Path("rows.csv").write_text("1\n2\n" * 10)
    Path("columns.csv").write_text("1\n2\n")


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(run, line):
    before = everything()
    ran = run(line, code=2)
    assert (ran.out, everything()) == ("", before)
    return ran.err


def spellings(name):
    os.symlink(name, "soft.svg")
    os.link(name, "hard.svg")
    os.symlink(".", "here")
    return [name, os.path.abspath(name), f"shards/../{name}", f"here/{name}", "soft.svg", "hard.svg"]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (FIT, "data.csv"),
        ("lasso shards --lambda 1", "shards/deep/b.csv"),
        ("lasso shards/*.csv --lambda 1", "shards/a.csv"),
        (f"{FIT} --response rows.csv", "rows.csv"),
        (f"{FIT} --row-weights rows.csv", "rows.csv"),
        (f"{FIT} --penalty-weights columns.csv", "columns.csv"),
        ("group-lasso data.csv --lambda 1 --groups columns.csv", "columns.csv"),
        ("group-lasso data.csv --lambda 1 --group-size 1 --group-weights columns.csv", "columns.csv"),
        ("path data.csv --lambdas columns.csv", "columns.csv"),
        ("cv data.csv --fold-column rows.csv", "rows.csv"),
        (f"{FIT} --warm-start start", "start/coefficients.csv"),
        (f"{FIT} --warm-start start/model.json", "start/model.json"),
    ],
)
def test_a_side_output_never_replaces_an_input(run, line, name):
    run(f"{FIT} --out start")
    for spelling in spellings(name):
        for option in ("--trace-file", "--plot"):
            assert "is an input" in refused(run, f"{line} {option} {spelling}")


def test_compare_guards_its_inputs_too(run):
    assert "is an input" in refused(run, "compare shards --lambda 1 --trace-file shards/a.csv")


def test_the_file_behind_stdin_is_an_input(command):
    with open("data.csv") as data:
        words = ["lasso", "-", "--lambda", "1", "--trace-file", "data.csv"]
        ran = subprocess.run([*command, *words], stdin=data, capture_output=True, text=True)
    assert (ran.returncode, Path("data.csv").read_text()) == (2, TABLE)
    assert "as stdin" in ran.stderr


@pytest.mark.parametrize("out", ["result", "new/../result"])
def test_a_result_never_replaces_or_removes_an_input(run, out):
    run("cv data.csv --folds 2 --n-lambdas 3 --out result")
    for spelling in spellings("result/folds.csv"):
        assert "is an input" in refused(run, f"lasso {spelling} --target fold --lambda 1 --out {out}")
    assert "is an input" in refused(run, f"{FIT} --penalty-weights result/coefficients.csv --out {out}")


def test_the_default_folder_never_replaces_an_input(run):
    # The response is orthogonal to the columns, so the coefficients are a copy of the weights.
    Path("weights.csv").write_text("feature,coefficient\na,0.0\nb,0.0\n")
    Path("data.csv").write_text("a,b,y\n1,0,0\n0,1,0\n0,0,1\n")
    line = f"{FIT} --penalty-weights weights.csv --json"
    folder = Path(run(line).json()["out"])
    os.remove("weights.csv")
    os.symlink(folder / "coefficients.csv", "weights.csv")
    assert "is an input" in refused(run, line)


def test_a_side_output_never_replaces_a_file_of_the_default_folder(run):
    folder = Path(run(f"{FIT} --json").json()["out"])
    os.link(folder / "coefficients.csv", "link.csv")
    assert "belongs to a result" in refused(run, f"{FIT} --trace-file link.csv")
    assert "belongs to a result" in refused(run, f"{FIT} --trace-file {folder}/model.json")


@pytest.mark.parametrize("container", ["csv", "npz"])
def test_a_side_output_never_replaces_a_result(run, container):
    line, name = f"{FIT} --format {container} --out result", f"result/coefficients.{container}"
    os.symlink(name, "dangling.csv")
    for spelling in (name, os.path.abspath(name), "dangling.csv", "result"):
        assert "belongs to a result" in refused(run, f"{line} --trace-file {spelling}")
    run(line)
    for spelling in spellings(name):
        assert "belongs to a result" in refused(run, f"{line} --trace-file {spelling}")
    assert "belongs to a result" in refused(run, f"{FIT} --out other --trace-file {name}")


def test_the_trace_and_the_plot_never_share_a_file(run):
    assert "different names" in refused(run, f"{FIT} --trace-file run.svg --plot shards/../run.svg")


@pytest.mark.parametrize(
    ("data", "inside", "outside"),
    [
        ("shards", "shards/deep/trace.csv", "shards/trace.jsonl"),
        ("shards/", "shards/trace.csv", "shards/_trace.csv"),
        ("shards/*.csv", "shards/deep/../trace.csv", "shards/deep/trace.csv"),
        ("shards/**/*.csv", "shards/trace.csv", "trace.csv"),
        ("shards/**", "shards/deep/trace.jsonl", "shards/.trace.csv"),
        ("d*.csv", "done.csv", "trace.csv"),
    ],
)
def test_a_side_output_never_becomes_a_shard(run, data, inside, outside):
    line = f"lasso {data} --lambda 1 --out result --trace-file"
    assert "one of the shards" in refused(run, f"{line} {inside}")
    run(f"{line} {outside}")
    run(f"verify result {data}")


@pytest.mark.parametrize("data", ["shards", "shards/**"])
def test_a_result_among_the_shards_neither_adds_one_nor_hides_one(run, data):
    Path("shards/cv.csv").write_text(TABLE)
    run(f"path {data} --n-lambdas 3 --out shards")
    run(f"verify shards {data}")


def test_a_result_may_replace_its_own_warm_start_and_hold_its_trace(run):
    run(f"{FIT} --out result --trace-file", os.path.abspath("result/trace.csv"))
    run("lasso data.csv --lambda 2 --warm-start result --out result --trace-file result/trace.csv")
    run("verify result data.csv")
