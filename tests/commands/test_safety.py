"""Signals, kills, full disks, races and damaged folders."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from examples import certificate

pytestmark = pytest.mark.usefixtures("samples")
ENDLESS = ["lasso", "diabetes.csv", "--lambda", "1e-3", "--algorithm", "proximal-gradient", "--trace", "csv"]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def start(command, *arguments):
    def hear_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen(
        [*command, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=hear_interrupts
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("earlier", [False, True])
def test_a_signal_keeps_the_last_iterate_and_is_raised_again(run, command, number, earlier):
    if earlier:
        run("lasso data.npz --lambda 1 --out result")
    process = start(command, *ENDLESS, "--out", "result")
    for _ in range(20):  # These rows arrive while the solver is still at work.
        process.stdout.readline()
    process.send_signal(number)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == -number
    folder = "result/interrupted" if earlier else "result"
    assert certificate(folder)["status"] == "interrupted"
    assert certificate(folder)["iterations"] >= 18
    run("verify", folder, "diabetes.csv")
    if earlier:
        run("verify result data.npz")


def test_a_closed_pipe_does_not_cost_the_result(run, command):
    with start(command, *ENDLESS, "--max-iter", "3000", "--out", "result") as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 3
    run("verify result diabetes.csv")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("renames", range(3))
def test_a_kill_between_renames_leaves_no_mixture_that_loads(run, monkeypatch, renames):
    run("lasso data.npz --lambda 1 --out result")
    allowed = iter([os.replace] * renames)

    def replace(*paths):
        rename = next(allowed, None)
        if rename is None:
            raise Killed
        rename(*paths)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(os, "replace", replace)
        run("lasso data.npz --lambda 2 --out result")
    for line, refusal in (("verify result data.npz", 1), ("predict result data.npz", 2), ("show result", 2)):
        run(line, code=refusal if renames else 0)
    run("lasso data.npz --lambda 2 --out result")
    run("verify result data.npz")
    assert len(os.listdir("result")) == 3


def test_a_full_disk_replaces_nothing(run, command):
    run("lasso data.npz --lambda 1 --out result")
    before = contents("result")
    ran = subprocess.run(
        [*command, "lasso", "data.npz", "--lambda", "2", "--out", "result"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900)),
    )
    assert ran.returncode == 2
    assert "result: writing failed" in ran.stderr
    assert contents("result") == before
    assert len(os.listdir("result")) == 3


def test_runs_into_one_folder_leave_one_whole_result(run, command):
    processes = [
        start(command, "lasso", "data.npz", "--lambda", str(lam), "--out", "result")
        for lam in np.linspace(0.1, 2, 6)
    ]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0] * 6
    run("verify result data.npz")


@pytest.mark.parametrize("name", ["coefficients.csv", "model.json", "certificate.json"])
def test_other_people_s_files_are_never_replaced(run, name):
    Path("result").mkdir()
    Path("result/notes.txt").write_text("mine")
    run("lasso data.npz --lambda 1 --out result")
    Path("result", name).write_text("{}")
    before = contents("result")
    ran = run("lasso data.npz --lambda 2 --out result", code=2)
    assert (ran.out, contents("result")) == ("", before)
    assert "did not write" in ran.err


def test_an_unwritable_folder_is_reported_before_solving(run):
    ran = run("lasso data.npz --lambda 1 --out data.npz/result", code=2)
    assert ran.out == ""
    assert "cannot write" in ran.err


def damage(value, random):
    """Replace, or delete, one thing somewhere inside a JSON value."""
    if isinstance(value, dict | list) and value and random.uniform() < 0.9:
        key = (
            list(value)[random.integers(len(value))]
            if isinstance(value, dict)
            else random.integers(len(value))
        )
        if random.uniform() < 0.1:
            del value[key]
        else:
            value[key] = damage(value[key], random)
        return value
    return [None, -1, 0, 10**9, 1e308, "x", "../x", [], [[0]], {}, True][random.integers(11)]


@pytest.mark.parametrize("job", ["group-lasso --lambda 900", "path --lambdas 900,90", "omp -k 2"])
def test_damaged_results_never_crash(run, job, random):
    run(f"{job} penguins.csv --target body_mass_g --missing mean --standardize --out whole")
    codes = set()
    for _ in range(40):
        shutil.copytree("whole", "result", dirs_exist_ok=True)
        path = Path("result", random.choice(sorted(os.listdir("result"))))
        if path.suffix == ".json":
            path.write_text(json.dumps(damage(json.loads(path.read_text()), random)))
        else:
            text = bytearray(path.read_bytes())
            text[random.integers(len(text))] = random.integers(256)
            path.write_bytes(text[: random.integers(len(text) // 2, 2 * len(text))])
        for line in ("verify result penguins.csv", "show result", "predict result/model.json penguins.csv"):
            codes.add(run(line + " --lambda 90" * ("model" in line and "path" in job), code=None).code)
    assert codes == {0, 1, 2}


def test_a_dense_run_imports_no_heavy_library(tmp_path):
    line = [sys.executable, "-X", "importtime", "-m", "sparsefit_cli", "lasso", "data.npz", "--lambda", "1"]
    imported = {
        row.split("|")[-1].strip()
        for row in subprocess.run(
            line, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stderr.splitlines()
    }
    assert "numpy" in imported
    assert not imported & {"scipy", "pyarrow", "pandas", "matplotlib", "pydantic", "dask"}
