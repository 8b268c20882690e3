"""A run whose cluster dies under it, or is interrupted as it starts, ends with one line."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from examples import regression

# Each part of the cluster is a process of its own, which the run kills or stops once it has begun to solve.
RUN = """
import os, sys
from sparsefit.design import cluster
from sparsefit_cli.display.trace import Tracer
from sparsefit_cli.main import main
victim, number, cluster._WORKER_SECONDS = (int(sys.argv.pop(1)) for _ in range(3))
Tracer.trace = lambda self, row: row["iteration"] or os.kill(victim, number)
main()
"""


@pytest.mark.parametrize(
    ("victim", "number", "patience", "options", "message"),
    [
        ("worker", signal.SIGSTOP, 2, [], "no workers for"),
        ("worker", signal.SIGKILL, 600, ["--time-limit", "2"], "--time-limit has passed"),
        ("scheduler", signal.SIGKILL, 600, [], "scheduler has stopped answering"),
    ],
)
def test_a_dead_cluster_is_not_waited_for(tmp_path, victim, number, patience, options, message):
    def start(*words):
        private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        line = [sys.executable, "-m", "dask", *words, *private, "--scheduler-file", "address.json"]
        return subprocess.Popen(line, cwd=tmp_path, stderr=subprocess.PIPE, text=True)

    A, y = regression(columns=3000)
    np.savez(tmp_path / "data.npz", A=A, y=y)
    parts = {
        "scheduler": start("scheduler", "--port", "0"),
        "worker": start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", "."),
    }
    try:
        address = next(line for line in parts["worker"].stderr if "Registered to" in line).split()[-1]
        words = [
            str(parts[victim].pid),
            str(number.value),
            str(patience),
            "lasso",
            "data.npz",
            "--lambda",
            "5",
            *options,
        ]
        line = [sys.executable, "-c", RUN, *words, "--scheduler", address, "--out", "result"]
        ran = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    finally:
        for process in parts.values():
            process.kill()
            process.communicate()
    assert ran.returncode == 2
    assert message in ran.stderr
    assert len(ran.stderr.splitlines()) == 1, ran.stderr
    assert not (tmp_path / "result").exists()


def test_ctrl_c_while_local_workers_start_is_one_line(command, tmp_path):
    hook = "import os, sys\nif '--multiprocessing-fork' in sys.argv and not os.path.exists('sent'):\n"
    hook += "    os.mkdir('sent')\n    os.killpg(0, 2)\n"
    (tmp_path / "sitecustomize.py").write_text(hook)
    A, y = regression()
    np.savez(tmp_path / "data.npz", A=A, y=y)
    ran = subprocess.run(
        [*command, "lasso", "data.npz", "--lambda", "5", "--scheduler", "local", "--threads", "1"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])},
        capture_output=True,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        timeout=60,
    )
    assert (ran.returncode, ran.stderr) == (-2, "interrupted before there was a result to write.\n")
