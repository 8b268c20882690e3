"""Signals, kills, full disks, races and damaged folders."""

import errno
import fcntl
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import sparsefit
from examples import certificate
from sparsefit.data.reading import read_dataset
from sparsefit.results.loading import read_result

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


INTERRUPTED_FINALIZER = """
import signal
from sparsefit_cli.display.trace import Tracer
from sparsefit_cli.main import main
class Doomed:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
Tracer.trace = lambda self, row: row["iteration"] == 3 and Doomed()
main()
"""


def test_a_signal_that_lands_in_a_finalizer_is_not_lost(run):
    process = start([sys.executable, "-c", INTERRUPTED_FINALIZER], *ENDLESS, "--out", "result")
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == -signal.SIGINT
    assert certificate("result")["status"] == "interrupted"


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


NO_LOCKS = """
import fcntl, os, sys
def refuse(*arguments):
    raise OSError({0}, os.strerror({0}))
fcntl.flock = fcntl.lockf = refuse
from sparsefit_cli.main import main
main()
"""


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_a_file_system_without_locks_still_takes_runs_in_turn(run, number):
    command = [sys.executable, "-c", NO_LOCKS.format(number)]
    processes = [
        start(command, "lasso", "data.npz", "--lambda", lam, "-q", "--out", "result") for lam in "123"
    ]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [(b"", 0)] * 3
    run("verify result data.npz")
    assert len(os.listdir("result")) == 3


def test_threads_that_save_to_one_folder_take_turns():
    fits = [sparsefit.lasso(np.eye(2), [3.0, 4.0], lam) for lam in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda fit: fit.save("result"), 10 * fits))
    assert sparsefit.load("result").certificate.lam in (1, 2)
    assert len(os.listdir("result")) == 3


@pytest.mark.parametrize("out", ["new/result", "result", "."])
def test_other_people_s_locks_are_not_waited_for(run, command, out):
    Path("result").mkdir()
    descriptors = [os.open(folder, os.O_RDONLY) for folder in (".", "result")]
    for descriptor in descriptors:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    for words in (["lasso", "data.npz", "--lambda", "1", "--out", out], ["show", out]):
        assert subprocess.run([*command, *words], capture_output=True, timeout=60).returncode == 0
    for descriptor in descriptors:
        os.close(descriptor)


@pytest.mark.parametrize("damaged", [False, True])
def test_a_result_opens_where_nothing_can_be_written(run, monkeypatch, damaged):
    def refuse(*arguments, **keywords):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    run("lasso data.npz --lambda 1 --out result")
    if damaged:
        Path("result/coefficients.csv").write_text("feature,coefficient\n")
    monkeypatch.setattr("sparsefit.results.locking._acquire", refuse)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    written = os.stat("result").st_mtime_ns
    run("verify result data.npz", code=1 if damaged else 0)
    assert ("edited" in run("show result", code=2 if damaged else 0).err) == damaged
    assert os.stat("result").st_mtime_ns == written


def test_an_opened_result_outlives_its_folder(run):
    run("cv diabetes.csv --standardize --folds 3 --n-lambdas 4 --out result")
    saved = read_result(Path("result"))
    run("lasso data.npz --lambda 1 --out result")
    assert len(saved.table("cv.csv", ())["lambda"]) == 4
    assert len(saved.table("coefficients.csv", ("feature",))["feature"]) == 11


def test_verify_keeps_to_the_result_that_it_opened(run, command, monkeypatch):
    def replace_and_read(*arguments):
        subprocess.run([*command, "lasso", "data.npz", "--lambda", "1", "--out", "result"], check=True)
        return read_dataset(*arguments)

    run("path diabetes.csv --standardize --n-lambdas 4 --out result")
    monkeypatch.setattr("sparsefit.data.reading.read_dataset", replace_and_read)
    run("verify result diabetes.csv")
    assert certificate("result")["kind"] == "fit"


PAUSED_WRITER = """
import os, sys
from sparsefit_cli.main import main
def replace(source, target, rename=os.replace):
    if target.name == "certificate.json":
        print("paused", flush=True)
        sys.stdin.read()
    rename(source, target)
os.replace = replace
main()
"""


def test_a_reader_waits_out_a_replacement(run):
    run("lasso data.npz --lambda 1 --out result")
    words = ["lasso", "data.npz", "--lambda", "2", "--trace", "none", "-q", "--out", "result"]
    line = [sys.executable, "-c", PAUSED_WRITER, *words]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"paused\n"
        threading.Timer(0.3, writer.stdin.close).start()
        assert run("show result --json").json()["lambda"] == 2
    assert len(os.listdir("result")) == 3


def test_files_are_flushed_before_they_are_renamed_and_the_folder_after(run, monkeypatch):
    events = []
    rename = os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", lambda *paths: (events.append("rename"), rename(*paths)))
    run("lasso data.npz --lambda 1 --out result")
    assert set(events[:3]) == {path.stat().st_ino for path in Path("result").iterdir()}
    assert events[3:] == ["rename"] * 3 + [os.stat("result").st_ino]


INTERRUPTED_IMPORT = """
import os, sys
class Interrupter:
    def find_spec(self, name, *rest):
        if name == {!r}:
            os.kill(os.getpid(), 2)
sys.meta_path.insert(0, Interrupter())
"""


@pytest.mark.parametrize("as_module", [False, True])
@pytest.mark.parametrize("module", ["sparsefit_cli.main", "typer", "numpy", "zipfile"])
def test_ctrl_c_during_start_up_is_silent(run, command, monkeypatch, tmp_path, as_module, module):
    Path("sitecustomize.py").write_text(INTERRUPTED_IMPORT.format(module))
    Path("sparsefit").write_text("from sparsefit_cli.main import main\nmain()\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    process = start(
        command if as_module else [sys.executable, "sparsefit"], "lasso", "data.npz", "--lambda", "1"
    )
    assert (process.communicate()[1], process.returncode) == (b"", -signal.SIGINT)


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
    assert not imported & {"scipy", "pyarrow", "pandas", "matplotlib", "pydantic", "dask", "filelock"}
    assert not imported & {"rich", "numpy.ma", "logging"}
    assert not imported & {f"sparsefit.selection.{name}" for name in ("folds", "measures", "path")}
