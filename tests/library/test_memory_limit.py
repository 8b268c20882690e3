"""A run holds no more than its memory limit, gives the same answer, or says what limit it needs."""

import re
import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from sparsefit.checker.curve_claims import CurveCheck
from sparsefit.design import memory
from sparsefit.design.in_memory import in_memory
from sparsefit.design.layout import Layout
from sparsefit.design.standardized import Standardized

LIMIT = 4_000_000


@pytest.fixture(autouse=True)
def small_limits_count(monkeypatch):
    monkeypatch.setattr(memory, "LEAST_LIMIT", 0)


def problem(height, width):
    random = np.random.default_rng(0)
    A = random.standard_normal((height, width), dtype=np.float32)
    return A, A[:, :20].sum(axis=1) + 3 * random.standard_normal(height)


def mapped(A, folder):
    np.save(folder / "A.npy", A)
    return np.load(folder / "A.npy", mmap_mode="r")


def traced(job):
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def dense(coefficients):
    return coefficients.toarray() if scipy.sparse.issparse(coefficients) else coefficients


JOBS = {
    "lasso": lambda A, y, **options: sparsefit.lasso(A, y, lambda_ratio=0.01, standardize=True, **options),
    "path": lambda A, y, **options: sparsefit.path(A, y, n_lambdas=8, min_ratio=0.01, **options),
    "cv": lambda A, y, **options: sparsefit.cv(A, y, 3, n_lambdas=4, min_ratio=0.05, **options),
    "groups": lambda A, y, **options: sparsefit.group_lasso(
        A, y, lambda_ratio=0.1, group_size=5, orthonormalize=True, **options
    ),
    "logistic": lambda A, y, **options: sparsefit.lasso(
        A, y > 0, lambda_ratio=0.1, loss="logistic", **options
    ),
    "omp": lambda A, y, **options: sparsefit.omp(A, y, 60, **options),
    "responses": lambda A, y, **options: sparsefit.lasso(A, np.c_[y, -y], lambda_ratio=0.05, **options),
}


@pytest.mark.parametrize("is_on_disk", [False, True])
@pytest.mark.parametrize("name", JOBS)
def test_a_run_keeps_within_the_limit_and_gives_the_same_fit(name, is_on_disk, tmp_path):
    A, y = problem(1500, 500)
    free, free_peak = traced(lambda: JOBS[name](A, y))
    matrix = mapped(A, tmp_path) if is_on_disk else A
    fit, peak = traced(lambda: JOBS[name](matrix, y, memory_limit=LIMIT))
    assert peak <= LIMIT < free_peak
    assert np.all(fit.status == free.status)
    assert dense(fit.coef) == pytest.approx(dense(free.coef), abs=1e-3)


def test_a_wide_path_on_disk_spends_its_spare_room_on_fewer_reads(tmp_path):
    A, y = problem(150, 10_000)
    matrix, limit = mapped(A, tmp_path), 20_000_000
    job = partial(sparsefit.path, y=y, min_ratio=0.4, standardize=True, l1_ratio=0.9)
    fit, peak = traced(lambda: job(matrix, memory_limit=limit))
    assert peak <= limit
    assert fit.certificate.passes <= 14  # Temporary tables alone would hold 7 lambdas a pass.
    assert dense(fit.coef) == pytest.approx(dense(job(A).coef), abs=1e-6)


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((1000, 400), {"lam": 0.0}, "400 unpenalized columns"),
        ((200_000, 20), {"lambda_ratio": 0.1}, "200000 rows"),
        ((200, 4000), {"lambda_ratio": 0.5, "smooth": "huber", "delta": 0.1}, "4000 columns"),
    ],
)
def test_a_refusal_names_a_limit_that_does(shape, options, cause):
    A, y = problem(*shape)
    with pytest.raises(sparsefit.InputError, match=cause) as refusal:
        sparsefit.lasso(A, y, memory_limit=LIMIT, **options)
    least = int(re.search(r"(\d+)MB", str(refusal.value))[1]) * 10**6
    assert sparsefit.lasso(A, y, memory_limit=least, **options).status == "optimal"
    with pytest.raises(sparsefit.InputError, match="`memory_limit`"):
        sparsefit.lasso(A, y, memory_limit=least - 10**6, **options)


def test_a_growing_need_is_called_a_lower_bound():
    A, y = problem(1200, 2000)
    with pytest.raises(sparsefit.InputError, match="lower bound") as refusal:
        sparsefit.lasso(A, y, lambda_ratio=0.03, memory_limit=LIMIT)
    most = int(re.findall(r"(\d+)MB", str(refusal.value))[-1]) * 10**6
    assert sparsefit.lasso(A, y, lambda_ratio=0.03, memory_limit=most).status == "optimal"


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("centre", [False, True])
def test_a_gram_matrix_built_in_place_is_the_same(centre, is_sparse):
    A = problem(700, 300)[0].astype(np.float64)
    A[:, 3] += 1e9
    weights = np.r_[np.zeros(100), np.linspace(0.1, 2, 600)]
    layout = Layout(centre=centre, standardize=centre)
    design = Standardized(in_memory(scipy.sparse.csc_array(A) if is_sparse else A), weights, layout)
    index = np.arange(1, 290)
    with memory.within(memory.Budget(10**6, threads=2)):
        gram = design.gram(index)
    expected = design.gram(index)
    lengths = np.sqrt(expected.diagonal())
    assert np.abs((gram - expected) / np.outer(lengths, lengths)).max() < 1e-12


@pytest.mark.parametrize(
    "options",
    [{"solver": "omp", "steps": 40}, {"solver": "penalized-mp", "n_lambdas": 30, "min_ratio": 0.7}],
)
def test_the_proof_of_a_pursuit_s_folds_keeps_within_the_limit(options, monkeypatch):
    A, y = problem(60, 3000)
    fit = sparsefit.cv(A, y, 2, **options)
    prove = CurveCheck._prove
    peaks = []

    def traced_proof(*arguments):
        proof, peak = traced(lambda: prove(*arguments))
        peaks.append(peak)
        return proof

    monkeypatch.setattr(CurveCheck, "_prove", traced_proof)
    free = sparsefit.verify(fit, A, y)
    assert max(peaks) > LIMIT / 2
    peaks.clear()
    verdict = sparsefit.verify(fit, A, y, memory_limit=LIMIT)
    assert max(peaks) < LIMIT / 2
    assert verdict.verified
    assert verdict.unchecked == free.unchecked


def test_compare_counts_the_problem_that_scores_the_others():
    A, y = problem(8, 40_000)
    options = {"lambda_ratio": 0.5, "max_iter": 20, "steps": 2}
    with pytest.raises(sparsefit.InputError, match="second problem") as refusal:
        sparsefit.compare(A, y, memory_limit=18_000_000, **options)
    least = int(re.search(r"(\d+)MB", str(refusal.value))[1]) * 10**6
    assert traced(lambda: sparsefit.compare(A, y, memory_limit=least, **options))[1] <= least


@pytest.mark.parametrize("job", ["path", "cv"])
@pytest.mark.parametrize("model", ["joint", "multinomial", "cox"])
def test_outputs_and_risk_sets_on_disk_keep_within_the_limit_that_is_asked_for(model, job, tmp_path, random):
    A = random.standard_normal((12_000, 8), dtype=np.float32)
    scores = A[:, :6] + random.gumbel(size=(len(A), 6))
    y, options = {
        "joint": (scores, {"joint": True}),
        "multinomial": (scores.argmax(axis=1), {"loss": "multinomial"}),
        "cox": (np.c_[np.exp(scores[:, 0]), scores[:, 1] > 0], {"loss": "cox"}),
    }[model]
    options |= {"folds": 2, "n_lambdas": 3} if job == "cv" else {"n_lambdas": 10}
    solve = partial(getattr(sparsefit, job), y=y, min_ratio=0.6, standardize=True, **options)
    matrix = mapped(A, tmp_path)
    free = solve(A)
    with pytest.raises(sparsefit.InputError, match="12000 rows") as refusal:
        solve(matrix, memory_limit=LIMIT // 2)
    # The least limit is for the vectors, and the working set and the path's coefficients need some more.
    limit = (int(re.search(r"(\d+)MB", str(refusal.value))[1]) + 2) * 10**6
    fit, peak = traced(lambda: solve(matrix, memory_limit=limit))
    assert peak <= limit
    assert fit.certificate.status == "optimal"
    assert dense(fit.coef) == pytest.approx(dense(free.coef), abs=1e-3)
