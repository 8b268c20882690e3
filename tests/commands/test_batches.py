"""Batches in a shell: the data's name, `show --table`, --resume, one-line JSON and the trace's folder."""

import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
import typer

import sparsefit
from sparsefit_cli import main
from sparsefit_cli.commands.resuming import NOT_ASKED, request_of
from sparsefit_cli.display.trace import Tracer

COLUMNS = ["out", "data", "solver", "status", "lambda", "nonzeros", "primal", "gap", "seconds"]
FORMAT_1 = Path(__file__).parents[1] / "saved_results/1"
SKIPPED = "nothing to do"


@pytest.fixture(autouse=True)
def data(tmp_path, random):
    A = random.standard_normal((60, 30)) + random.standard_normal((60, 1))
    responses = A[:, :6] @ random.standard_normal((6, 8)) + random.standard_normal((60, 8))
    np.savez(tmp_path / "one.npz", A=A, y=responses[:, 0])
    np.savez(tmp_path / "many.npz", A=A, y=responses)
    table = pandas.DataFrame(A[:, :4], columns=list("abcd")).assign(y=responses[:, 0], f=np.arange(60) % 3)
    table.to_csv(tmp_path / "table.csv", index=False)
    return table


def certificate(folder):
    return json.loads(Path(folder, "certificate.json").read_text())


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


def coefficients(folder):
    coef = sparsefit.load(folder).coef
    return coef if isinstance(coef, np.ndarray) else coef.toarray()


def interrupt_at(monkeypatch, rows):
    """As a signal would, once the trace has had that many rows."""
    seen = []

    def trace(self, row):
        seen.append(row)
        if len(seen) == rows:
            raise sparsefit.Interrupted

    monkeypatch.setattr(Tracer, "trace", trace)
    return seen


def test_the_data_is_recorded_as_it_was_typed(run, monkeypatch, tmp_path, data):
    run("lasso ./table.csv --lambda 1 --out typed")
    assert certificate("typed")["data"] == "./table.csv"
    assert str(tmp_path) not in "".join(path.read_text() for path in Path("typed").iterdir())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("table.csv").read_bytes())))
    assert run("lasso - --lambda 1 --json").json()["data"] == "-"
    assert sparsefit.lasso(sparsefit.read("table.csv"), lam=1).save("read").certificate.data == "table.csv"
    assert sparsefit.lasso(data, "y", 1).save("frame").certificate.data is None
    assert {"data", "request"} <= set(run("verify typed table.csv --json").json()["unchecked"])


def test_a_table_has_each_result_once(run):
    run("lasso one.npz --lambda 1 --out all/b")
    run("omp table.csv -k 2 --out all/a/deep")
    run("path one.npz --n-lambdas 3 --out all/b/inside")
    shutil.copytree(FORMAT_1, "all/old")
    Path("all/log.txt").write_text("not a result")
    Path("all/loop").symlink_to(".")
    rows = run("show all all/b all/log.txt all/b/certificate.json --table csv").table()
    old = [f"all/old/{folder.name}" for folder in sorted(FORMAT_1.iterdir())]
    assert [row["out"] for row in rows] == ["all/a/deep", "all/b", "all/b/inside", *old]
    assert list(rows[0]) == COLUMNS
    assert (rows[0]["data"], rows[0]["gap"], rows[-1]["data"]) == ("table.csv", "", "")
    [line] = run("show all/b/certificate.json --table jsonl").out.splitlines()
    assert json.loads(line) == {name: (certificate("all/b") | {"out": "all/b"})[name] for name in COLUMNS}
    assert float(rows[1]["primal"]) == certificate("all/b")["primal"]


def test_damaged_results_are_named_and_the_rest_are_listed(run):
    run("lasso one.npz --lambda 1 --out all/sound")
    damages = {"cut": ("certificate.json", "{"), "list": ("certificate.json", "[]")}
    damages |= {"edited": ("coefficients.csv", "feature,coefficient\n"), "lost": ("certificate.json", None)}
    for name, (file, text) in damages.items():
        path = Path(shutil.copytree("all/sound", f"all/{name}"), file)
        path.unlink() if text is None else path.write_text(text)
    Path("empty").mkdir()
    ran = run("show absent all empty --table csv", code=2)
    assert [row["out"] for row in ran.table()] == ["all/sound"]
    named = [line.split()[1].rstrip(":") for line in ran.err.splitlines()]
    assert set(named) == {"absent", "empty", *(f"all/{name}/{file}" for name, (file, _) in damages.items())}
    assert "is a file" in run("show one.npz --table csv", code=2).err


def test_a_table_s_text_stays_text(run):
    shutil.copy("table.csv", '=1+1,"x".csv')
    run('lasso =1+1,"x".csv --lambda 1 --out @out')
    [row] = run("show @out --table csv").table()
    assert (row["out"], row["data"]) == ("'@out", '\'=1+1,"x".csv')
    assert run("show @out --table csv --verbatim").table()[0]["out"] == "@out"


def test_piped_json_is_one_line(run):
    for line in (
        "lasso one.npz --lambda 1 --out result",
        "lasso one.npz --lambda 1 --out result --resume",
        "path one.npz --n-lambdas 3",
        "cv one.npz --n-lambdas 3",
        "compare one.npz --lambda 20 --steps 2",
        "verify result one.npz",
        "certify one.npz --lambda 1 --coefficients result/coefficients.csv",
        "show result",
    ):
        assert run(line, "--json").out.count("\n") == 1


def test_the_trace_makes_its_folder_and_replaces_nothing_by_it(run):
    run("lasso one.npz --lambda 1 --trace-file logs/today/trace.csv --out result")
    assert Path("logs/today/trace.csv").read_text().startswith("iteration,")
    before = Path("table.csv").read_bytes()
    for place in ("new/../table.csv", "table.csv/trace.csv", "other/model.json/trace.csv", "new/.."):
        run("lasso table.csv --lambda 1 --out other --trace-file", place, code=2)
    assert Path("table.csv").read_bytes() == before
    assert not Path("new").exists() and not Path("other").exists()


@pytest.mark.parametrize("out", ["--out result", ""])
@pytest.mark.parametrize(
    "line",
    ["lasso one.npz --lambda 1", "omp many.npz -k 2", "path one.npz --n-lambdas 4", "cv table.csv --folds 3"],
)
def test_a_finished_result_is_left_alone(run, line, out):
    first = run(f"{line} {out} --json").json()
    before = stamps(".")
    again = run(f"{line} {out} --resume --json --threads 1 --time-limit 60 --trace-file trace.csv")
    assert SKIPPED in again.err and again.json() == first
    assert stamps(".") == before
    assert run(f"{line} {out} --resume --quiet").err == ""


def test_the_same_numbers_are_the_same_data_in_any_storage(run, random):
    np.savez("tall.npz", A=random.standard_normal((3000, 20)), y=random.standard_normal(3000))
    shutil.copy("tall.npz", "moved.npz")
    run("lasso tall.npz --lambda 1 --out result")
    assert SKIPPED in run("lasso moved.npz --lambda 1 --out result --resume --memory-limit 200kB").err


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.assign(a=table.a + 1e-9 * (table.index == 7)),
        lambda table: table.assign(y=table.y[::-1].to_numpy()),
        lambda table: table.assign(f=table.f[::-1].to_numpy()),
        lambda table: table.rename(columns={"a": "z"}),
        lambda table: table.iloc[1:],
    ],
)
def test_other_data_under_the_same_name_is_fitted(run, data, change):
    line = "cv table.csv --fold-column f --n-lambdas 3 --out result --resume"
    run(line)
    change(data).to_csv("table.csv", index=False)
    assert "result of other data" in run(line).err
    run("verify result table.csv")


@pytest.mark.parametrize("option", ["--lambdas", "--penalty-weights", "--groups", "--row-weights"])
def test_a_side_file_counts_by_its_contents(run, option):
    values = np.arange(60 if option == "--row-weights" else 30) + 1
    line = f"path one.npz {option} side.txt --out result --resume"
    np.savetxt("side.txt", values, "%d")
    run(line)
    assert SKIPPED in run(line).err
    np.savetxt("side.txt", values + (values == values[-1]), "%d")
    assert "result of other" in run(line).err


def test_every_option_is_part_of_the_request_unless_it_is_listed():
    commands = typer.main.get_command(main.build_app()).commands.values()
    names = [{each.name for each in command.params} - {"data"} for command in commands]
    resumable = set().union(*(own for own in names if "resume" in own))
    assert resumable >= NOT_ASKED
    with sparsefit.Dataset(np.eye(2), np.ones(2)).open() as dataset:
        plain = request_of("fit", dataset, {}, {})
        same = {name for name in resumable if request_of("fit", dataset, {name: 0}, {}) == plain}
    assert same == NOT_ASKED


@pytest.mark.parametrize(
    "other",
    [
        *("--seed 1", "--folds 4", "--repeats 2", "--min-ratio 0.5", "--select 1se", "--format npz"),
        *("--tol 1e-4", "--intercept", "--l1-ratio 0.5,1", "--adaptive", "--refit"),
    ],
)
def test_other_options_are_fitted(run, other):
    run("cv one.npz --n-lambdas 3 --out result")
    assert "other options" in run(f"cv one.npz --n-lambdas 3 --out result --resume {other}").err


def test_a_grid_of_steps_that_a_budget_cut_short_is_not_finished(run):
    run("cv one.npz --solver omp --max-iter 2 --out result", code=3)
    assert "begins again" in run("cv one.npz --solver omp --out result --resume").err


def test_what_records_no_request_or_is_damaged_is_fitted(run):
    sparsefit.lasso(sparsefit.read("one.npz"), lam=1).save("result")
    assert "does not record" in run("lasso one.npz --lambda 1 --out result --resume").err
    Path("result/model.json").unlink()
    assert "damaged" in run("lasso one.npz --lambda 1 --out result --resume").err
    run("verify result one.npz")


@pytest.mark.parametrize("line", ["lasso one.npz --lambda 1 --tol 0", "omp one.npz -k 2 --energy 1e-3"])
def test_a_miss_that_would_be_repeated_keeps_its_exit_code(run, line):
    run(line, code=3)
    assert SKIPPED in run(line, "--resume", "--quiet", code=3).err


def test_a_pursuit_that_missed_its_energy_goes_on_with_a_larger_budget(run):
    run("omp one.npz --energy 100 --max-iter 1 --out result", code=3)
    assert "begins again" in run("omp one.npz --energy 100 --out result --resume").err


def test_a_fit_goes_on_from_its_last_iterate(run):
    line = "lasso one.npz --lambda 5 --intercept --algorithm cd"
    run(line, "--out", "twelve", "--max-iter", 12, code=3)
    for _ in range(3):
        last = run(line, "--max-iter", 4, "--resume", "--json", code=3).json()
    assert last["primal"] == pytest.approx(certificate("twelve")["primal"], rel=1e-12)
    assert run(line, "--resume", "--json").json()["out"] == last["out"]
    assert SKIPPED in run(line, "--resume").err
    run("verify", last["out"], "one.npz")


def test_a_budget_never_replaces_a_finished_default_folder(run):
    finished = run("lasso one.npz --lambda 1 --json").json()["out"]
    run("lasso one.npz --lambda 1 --max-iter 0", code=3)
    assert run("lasso one.npz --lambda 1 --max-iter 0 --resume --json").json()["out"] == finished


@pytest.mark.parametrize(
    "problem", ["one.npz", "one.npz --loss huber --huber-delta 1 --intercept", "many.npz --joint --intercept"]
)
def test_an_interrupted_path_keeps_its_points(run, monkeypatch, problem):
    line = f"path {problem} --lambdas 3,200,50,100,1,20,10,5 --resume --out"
    run(line, "whole")
    interrupt_at(monkeypatch, 3)
    run(line, "result", code=3)
    kept = certificate("result")["counts"]["optimal"]
    solved = interrupt_at(monkeypatch, -1)
    assert f"with {kept} points finished" in run(line, "result").err
    assert 0 < len(solved) == 8 - kept < 8
    assert sparsefit.load("result").model_file.levels == [3, 200, 50, 100, 1, 20, 10, 5]
    np.testing.assert_allclose(coefficients("result"), coefficients("whole"), atol=2e-3)
    run("verify result", problem.split()[0])


@pytest.mark.parametrize("budget", ["--time-limit 0", "--max-iter 1"])
@pytest.mark.parametrize(
    "line",
    [
        "path one.npz --n-lambdas 12 --loss huber --huber-delta 1",
        "lasso many.npz --lambda-ratio 0.2",
        "lasso many.npz --lambda-ratio 0.2 --unpenalized x1 --algorithm cd",
        "lasso many.npz --l1-bound 2",
        "omp many.npz --energy 250",
        "penalized-mp many.npz --lambda 300",
        "cv one.npz --n-lambdas 3 --folds 2 --algorithm cd",
    ],
)
def test_a_spent_budget_is_made_up(run, line, budget):
    run(line, "--out", "whole")
    run(f"{line} {budget} --out result", code=None)
    run(line, "--out", "result", "--resume")
    np.testing.assert_allclose(coefficients("result"), coefficients("whole"), atol=2e-3)
    assert certificate("result")["lambda_max"] == pytest.approx(certificate("whole")["lambda_max"])
    resumed, whole = (sparsefit.load(folder).model_file.profile for folder in ("result", "whole"))
    np.testing.assert_allclose(resumed.explained, whole.explained, atol=1e-4)
    run("verify result", line.split()[1])


def test_a_batch_solves_only_what_is_left_and_loses_nothing_to_an_interrupt(run, monkeypatch):
    line = "lasso many.npz --lambda 60 --algorithm cd --out result --resume"
    run(line)
    iterations = pandas.read_csv("result/responses.csv").iterations
    shutil.rmtree("result")
    run(line, "--max-iter", int(iterations.median()), code=3)
    before = pandas.read_csv("result/responses.csv")
    is_kept = before.status == "optimal"
    assert 0 < is_kept.sum() < 8
    interrupt_at(monkeypatch, 1)
    run(line, code=3)
    assert certificate("result/interrupted")["points"] == 8
    run("verify result/interrupted many.npz")
    interrupt_at(monkeypatch, -1)
    run(line)
    after = pandas.read_csv("result/responses.csv")
    assert after[is_kept].equals(before[is_kept])
    assert (after.iterations < iterations)[~is_kept].all()
    assert not Path("result/interrupted").exists()
    run("verify result many.npz")


def test_python_keeps_nothing_of_another_problem(run):
    dataset = sparsefit.read("one.npz")
    sparsefit.path(dataset, lambdas=[50, 10]).save("result")
    assert (
        sparsefit.path(dataset, lambdas=[50, 10], max_iter=0, resume="result").status.tolist()
        == ["optimal"] * 2
    )
    other = sparsefit.path(dataset, lambdas=[50, 10], ridge=5, resume="result")
    assert sparsefit.verify(other, dataset).verified
