"""Runs share work among threads of their own, and leave the caller's process as they found it."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import sparsefit
from examples import regression
from sparsefit import threads
from sparsefit.design.dense import DenseDesign
from sparsefit.design.dense_columns import DenseColumns
from sparsefit.design.packed import extend_gram
from sparsefit.design.products import threaded_product
from sparsefit.threads import blas
from sparsefit.threads.workers import Task, workers

CALLERS = 3  # BLAS threads: a number that nothing would restore by chance
PATIENCE = 30  # seconds, after which a test that would hang fails


def blas_threads():
    """A solver that other tests load brings a BLAS that was built without threads."""
    libraries = ThreadpoolController().select(user_api="blas").info()
    return {library["num_threads"] for library in libraries if library.get("threading_layer") != "disabled"}


def on_a_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def assert_as_found():
    assert blas_threads() == on_a_thread(blas_threads) == {CALLERS}


class Calling(sparsefit.Monitor):
    def __init__(self, function):
        self.function = function

    def trace(self, row):
        self.function()


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with threadpool_limits(CALLERS, "blas"):
        yield


@contextmanager
def run_under_way(job=sparsefit.cv, **options):
    """A run on another thread, which is kept inside its monitor until the block ends."""
    inside, may_end = threading.Event(), threading.Event()

    def wait():
        inside.set()
        assert may_end.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(job, *regression(), monitor=Calling(wait), **options)
        try:
            assert inside.wait(PATIENCE)
            yield
        finally:
            may_end.set()
        assert future.result().status == "optimal"


def in_new_process(script):
    line = [sys.executable, "-c", textwrap.dedent(script)]
    environment = {name: value for name, value in os.environ.items() if name != "KMP_DUPLICATE_LIB_OK"}
    ran = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE, env=environment, check=False)
    assert (ran.returncode, ran.stderr) == (0, "")
    return ran.stdout.split()


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_overlapping_runs_restore_blas_when_the_last_ends(first_to_end):
    runs = [run_under_way(), run_under_way(threads=1)]
    for run in runs:
        run.__enter__()
    runs.pop(first_to_end).__exit__(None, None, None)
    between = blas_threads()
    runs.pop().__exit__(None, None, None)
    assert between == {1}
    assert_as_found()


@pytest.mark.parametrize("error", [KeyboardInterrupt, sparsefit.Interrupted, ZeroDivisionError])
def test_a_run_that_fails_restores_blas_while_its_workers_go_on(error):
    started, may_end = threading.Event(), threading.Event()

    def work(first, end):
        if not first:
            assert started.wait(PATIENCE)
            raise error
        with threads.limit_threads(None):
            started.set()
            may_end.wait(PATIENCE)

    with pytest.raises(error), threads.limit_threads(None):
        threads.split_among_threads(work, 2, np.inf)
    assert_as_found()
    may_end.set()


@pytest.mark.parametrize("fatal_call", [1, 2])
def test_an_interrupt_while_blas_is_being_set(monkeypatch, fatal_call):
    one_library = [library for library in blas._libraries() if library.num_threads == CALLERS][:1]
    set_threads, calls = blas._set_threads, []

    def interrupted(library, count):
        calls.append(count)
        if len(calls) == fatal_call:
            raise KeyboardInterrupt
        set_threads(library, count)

    monkeypatch.setattr(blas, "_libraries", lambda: one_library)
    monkeypatch.setattr(blas, "_set_threads", interrupted)
    with pytest.raises(KeyboardInterrupt):
        sparsefit.lasso(*regression(), 1.0)
    assert_as_found()


def test_an_unfinished_map_holds_nothing():
    results = threads.threaded_map(abs, range(100))
    assert next(results) == 0
    assert_as_found()
    assert threads.thread_count() == 2


def test_the_caller_s_own_change_during_a_run_stands():
    with run_under_way():
        threadpool_limits(CALLERS + 1, "blas")
    assert blas_threads() == {CALLERS + 1}


def test_a_setting_of_each_thread_is_restored_on_each(monkeypatch):
    class Library(threading.local):
        internal_api = filepath = "mkl"
        num_threads = CALLERS

        def set_num_threads(self, count):
            self.num_threads = count

    library, inside = Library(), []
    monkeypatch.setattr(blas, "_libraries", lambda: [library])
    with run_under_way():
        sparsefit.lasso(*regression(), 1.0, monitor=Calling(lambda: inside.append(library.num_threads)))
        assert (set(inside), library.num_threads) == ({1}, CALLERS)
    assert workers.__wrapped__(1).submit(Task(lambda: library.num_threads)).result() == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_another_thread_s_run():
    with run_under_way():
        child = os.fork()
        if not child:
            try:
                assert_as_found()
                assert on_a_thread(sparsefit.cv, *regression()).status == "optimal"
                assert_as_found()
                os._exit(0)
            finally:
                os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert_as_found()


def test_blas_has_one_thread_in_deferred_fields_and_predictions(monkeypatch):
    A, y = regression()
    fit, seen = sparsefit.lasso(A, y, 1.0), {}

    def spy(name):
        method = getattr(DenseDesign, name)

        def spying(*arguments):
            seen.setdefault(name, set()).update(blas_threads())
            return method(*arguments)

        monkeypatch.setattr(DenseDesign, name, spying)

    spy("checksum")
    spy("multiply")
    fit.detach()
    fit.predict(A)
    assert seen == {"checksum": {1}, "multiply": {1}}
    assert_as_found()


def test_results_are_the_same_if_no_worker_gets_a_processor(random):
    A = random.standard_normal((400, 3000))
    y = A[:, :20].sum(axis=1)
    shared = sparsefit.lasso(A, y, lambda_ratio=0.05)
    may_end = threading.Event()
    blockers = [workers(2).submit(Task(may_end.wait, PATIENCE)) for _ in range(2)]
    alone = sparsefit.lasso(A, y, lambda_ratio=0.05)
    may_end.set()
    assert all(blocker.result() for blocker in blockers)
    assert np.array_equal(shared.coef, alone.coef)


def test_work_is_done_if_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert workers.__wrapped__(2).submit(Task(abs, -3)).result() == 3


@pytest.mark.parametrize("warmed", [False, True])
def test_fits_after_the_main_thread_has_ended(warmed):
    """The second one, in an exit handler, runs after the workers have been stopped."""
    printed = in_new_process(f"""
        import atexit, threading, numpy as np, sparsefit
        A = np.random.default_rng(0).standard_normal((400, 3000))
        def fit():
            chosen = sparsefit.cv(A, A[:, 5] - A[:, 9], 3, n_lambdas=3, min_ratio=0.1)
            print(chosen.status, chosen.certificate.unique, *np.flatnonzero(chosen.coef))
        atexit.register(fit)
        if {warmed}:
            fit()
        threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()
    """)
    assert printed == ["optimal", "True", "5", "9"] * (2 + warmed)


def test_a_blas_loaded_later_is_held_and_nothing_else_changes():
    printed = in_new_process("""
        import gc, os, signal, sys, numpy as np
        def state():
            settings = np.geterr(), np.get_printoptions(), np.random.get_state()[1].tolist(), gc.isenabled()
            return settings, dict(os.environ), signal.getsignal(signal.SIGINT), sys.getswitchinterval()
        before = state()
        import sparsefit
        A = np.random.default_rng(0).standard_normal((400, 3000))
        sparsefit.lasso(A, A[:, 0], 1.0).detach()
        print(state() == before)
        import scipy.linalg, threadpoolctl
        threadpoolctl.threadpool_limits(3)
        def counts():
            return {library["num_threads"] for library in threadpoolctl.threadpool_info()}
        with sparsefit.threads.limit_threads(None):
            print(counts())
        print(counts())
    """)
    assert printed == ["True", "{1}", "{3}"]


@pytest.mark.parametrize("count", [1, 2, 7])
@pytest.mark.parametrize("work", [1.1e6, 5e6, np.inf])
@pytest.mark.parametrize("length", [1, 2, 3, 1000])
def test_shares_cover_the_range_once_and_none_is_empty(length, work, count, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(count))
    shares = threads.split_among_threads(range, length, work)
    assert [item for share in shares for item in share] == list(range(length))
    assert all(shares)
    assert len(shares) <= count


@pytest.mark.parametrize(
    "layout", [np.array, np.asfortranarray, lambda A: np.hstack([A, A])[:, : A.shape[1]]]
)
@pytest.mark.parametrize(("shape", "count"), [((30_000, 40), 1), ((40, 30_000), 3), ((700, 700), 30)])
def test_shared_products(shape, count, layout, random, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    matrix = layout(random.standard_normal(shape))
    vectors = random.standard_normal((count, shape[0]))
    with threads.limit_threads(None):
        assert np.allclose(threaded_product(vectors, matrix), vectors @ matrix)


@pytest.mark.parametrize("centre", [False, True])
def test_shared_weighting_and_gram_matrix(centre, random):
    table = random.standard_normal((300, 2000)) + 1
    weights = random.random(2000)
    centred = table - centre * np.average(table, axis=1, weights=weights)[:, None]
    gram = np.empty((300, 300))
    with threads.limit_threads(None):
        columns = DenseColumns(table).weighted(weights, centre)
        extend_gram(columns, gram, 0, 130)
        extend_gram(columns, gram, 130, 300)
        assert np.allclose(gram, centred * weights @ centred.T)
