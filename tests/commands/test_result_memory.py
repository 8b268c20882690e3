"""The commands that read a result or coefficients count them against --memory-limit."""

import re
import tracemalloc

import numpy as np
import pytest

from sparsefit.design import memory
from sparsefit_cli.commands import inputs


@pytest.fixture(autouse=True)
def small_limits_count(monkeypatch):
    monkeypatch.setattr(memory, "LEAST_LIMIT", 0)
    monkeypatch.setattr(inputs, "return_freed_blocks", lambda limit: None)  # It lasts for the process.


def traced(run, line, megabytes, code):
    tracemalloc.start()
    try:
        ran = run(f"{line} --memory-limit {megabytes}MB", code=code)
        return ran, tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def check_least_limit(run, line, small):
    """The run is refused within `small` megabytes, and the least limit that it names holds."""
    expected = run(line).out
    refusal, peak = traced(run, line, small, code=2)
    assert peak < small
    least = int(re.search(r"Raise it to (\d+)MB", refusal.err)[1])
    ran, peak = traced(run, line, least, code=0)
    assert peak < least
    assert ran.out == expected
    run(f"{line} --memory-limit {least - 1}MB", code=2)


@pytest.mark.parametrize("container", ["csv", "npz", "parquet"])
def test_a_long_path_is_counted_before_it_is_read(run, random, container):
    A = random.standard_normal((120, 100))
    np.savez("data.npz", A=A, y=A @ random.standard_normal(100))
    run(f"path data.npz --n-lambdas 400 --format {container} --out result")
    check_least_limit(run, "verify result data.npz", small=3)


def test_predict_counts_the_model_and_its_responses(run, random):
    np.savez("data.npz", A=random.standard_normal((6, 4)), y=random.standard_normal((6, 4000)))
    run("omp data.npz -k 2 --out result")
    np.savez("new.npz", A=np.eye(4))
    check_least_limit(run, "predict result new.npz", small=2)
    assert "Raise it to" in run("predict result/model.json new.npz --memory-limit 1MB", code=2).err


def test_a_cv_s_folds_and_refits_are_counted(run, random):
    A = random.standard_normal((30_000, 2))
    np.savez("data.npz", A=A, y=A[:, 0] + random.standard_normal(30_000))
    run("cv data.npz --n-lambdas 3 --folds 2 --out result")
    check_least_limit(run, "verify result data.npz", small=3)


@pytest.mark.parametrize("model", ["", "--loss logistic", "--loss multinomial", "--joint"])
def test_certify_is_refused_before_it_reads_the_coefficients(run, random, model):
    y = random.integers(2, size=(20_000, 2) if model == "--joint" else 20_000)
    np.savez("data.npz", A=random.standard_normal((20_000, 2)), y=y)
    problem = f"data.npz {model} --lambda 1"
    run(f"lasso {problem} --out result")
    check_least_limit(run, f"certify {problem} --coefficients result/coefficients.csv", small=2)


def test_certify_takes_a_tolerance_for_a_pursuit(run):
    np.savez("data.npz", A=np.eye(3), y=np.array([3.0, 0.0, 0.0]))
    np.save("b.npy", [2.0, 0.0, 0.0])
    run("certify data.npz --solver penalized-mp --lambda 2 --tol 1e-6 --coefficients b.npy")
