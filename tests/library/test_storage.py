"""One conformance test for every storage, and what can go wrong on disk or on a cluster."""

import os
import socket
from contextlib import contextmanager
from dataclasses import dataclass

import distributed
import numpy as np
import pytest
import scipy.sparse

import sparsefit
from examples import regression
from sparsefit.design import dense, products
from sparsefit.design.shards import Shards
from sparsefit.design.storage import open_design
from sparsefit.threads import serial_blas

STORAGES = [
    "C",
    "F",
    "strided",
    "tiles-C",
    "tiles-F",
    "csr",
    "map-C",
    "map-F",
    "shards",
    "sparse-shards",
    "cluster",
]


@dataclass
class Held:
    matrix: object

    @property
    def rows(self):
        return self.matrix.shape[0]

    def blocks(self):
        yield from (self.matrix[:7], self.matrix[7:7], self.matrix[7:])


def start_cluster():
    return distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as started:
        yield started


@pytest.fixture(params=STORAGES)
def stored(request, tmp_path, monkeypatch):
    kind = request.param

    @contextmanager
    def store(A):
        scheduler = request.getfixturevalue("cluster").scheduler_address if kind == "cluster" else None
        matrix = np.array(A, order="F" if kind.endswith("F") else "C")
        if kind.startswith("tiles"):
            monkeypatch.setattr(dense, "TEMPORARY_CELLS", 100)
            monkeypatch.setattr(dense, "_TILE_CELLS", 2048)
            matrix = matrix.astype(np.float32)
        elif kind == "strided":
            matrix = np.repeat(A[::-1], 2, axis=1)[::-1, ::2]
        elif kind.startswith("map") or scheduler:
            np.save(tmp_path / "A.npy", matrix)
            matrix = np.load(tmp_path / "A.npy", mmap_mode="r")
        elif kind in ("csr", "sparse-shards"):
            matrix = scipy.sparse.csr_array(A)
        if kind.endswith("shards"):
            matrix = Shards([Held(matrix[:20]), Held(matrix[20:20]), Held(matrix[20:])], A.shape[1])
        with open_design(matrix, scheduler=scheduler) as design:
            yield design

    return store


def exact_in_float32(rows, columns):
    A, y = regression(3, rows, columns, density=0.7)
    A = np.round(16 * A) / 16
    A[:, 0], A[:, 1] = A[:, 0] + 1e4, 0.5
    return A, y


def test_operations(stored, random):
    A, _ = exact_in_float32(50, 70)
    weights, values, vectors = (
        random.choice([0.0, 1, 2], 50),
        random.standard_normal((3, 70)),
        random.standard_normal((11, 50)),
    )
    with stored(A) as design:
        assert design.shape == A.shape
        assert design.correlate(vectors) == pytest.approx(vectors @ A)
        for index in (np.array([9, 0, 4]), random.permutation(70)):
            part = values[:, : len(index)].copy()
            assert design.multiply(index, part) == pytest.approx(part @ A[:, index].T)
            assert np.array_equal(design.columns(index).dense(), A[:, index].T)
        moments, means = design.moments(weights), weights @ A / weights.sum()
        assert moments.means == pytest.approx(means)
        assert moments.squares == pytest.approx(weights @ (A - means) ** 2)
        assert np.flatnonzero(moments.spreads == 0).tolist() == [1]
        assert design.checksum() == dense.DenseDesign(A).checksum() != dense.DenseDesign(A[::-1]).checksum()
        assert design.shifted(means).correlate(vectors) == pytest.approx(vectors @ (A - means), abs=1e-9)
        patched = design.patched(np.array([30]), np.array([2]), np.array([5.0]))
        assert patched.columns(np.array([2])).dense()[0] == pytest.approx(A[:, 2] + 5 * (np.arange(50) == 30))


@pytest.mark.parametrize("shape", [(90, 12), (40, 300)])
def test_every_job_gives_the_in_memory_answer(stored, shape, random):
    A, y = exact_in_float32(*shape)
    shared, tight = (
        {"standardize": True, "row_weights": random.choice([0.0, 1, 1, 2], len(y))},
        {"tol": 1e-12},
    )
    jobs = [
        lambda A: sparsefit.lasso(A, y, lambda_ratio=0.1, **shared, **tight),
        lambda A: sparsefit.lasso(A, y, 9.0, penalty_weights=np.arange(shape[1]) != 3, **shared, **tight),
        lambda A: sparsefit.lasso(A, y > 1, lambda_ratio=0.3, loss="logistic", **shared, **tight),
        lambda A: sparsefit.group_lasso(A, y, lambda_ratio=0.3, group_size=3, orthonormalize=True, tol=1e-11),
        lambda A: sparsefit.mp(A, y, 8, **shared),
        lambda A: sparsefit.omp(A, np.column_stack([y, y**2]), 5, **shared),
        lambda A: sparsefit.penalized_mp(A, y, 20.0, **shared),
        lambda A: sparsefit.path(A, y, n_lambdas=8, min_ratio=0.1, **shared, **tight),
        lambda A: sparsefit.cv(A, y, 3, n_lambdas=4, min_ratio=0.1, **shared, **tight),
    ]
    expected = [job(A) for job in jobs]
    with stored(A) as design:
        for job, wanted in zip(jobs, expected, strict=True):
            fit = job(design)
            assert fit.certificate.status == wanted.certificate.status
            assert fit.model.rows.to_scipy().toarray() == pytest.approx(
                wanted.model.rows.to_scipy().toarray(), abs=1e-7
            )
            assert fit.certificate.problem == wanted.certificate.problem or fit.curve is not None


@pytest.mark.parametrize(
    "job", [sparsefit.path, sparsefit.cv, lambda A, y, **options: sparsefit.lasso(A, y, 5.0, **options)]
)
def test_tall_data_on_disk_takes_two_passes(job):
    A, y = regression(rows=400)
    assert job(Shards([Held(A[:100]), Held(A[100:])], 12), y, standardize=True).passes == 2


class Sabotage(sparsefit.Monitor):
    def __init__(self, act):
        self.act = act

    def trace(self, row):
        if row["iteration"] == 0:
            self.act()


@pytest.fixture
def mapped(tmp_path):
    A, y = regression(columns=3000)
    np.save(tmp_path / "A.npy", A)
    return np.load(tmp_path / "A.npy", mmap_mode="r"), y


def test_a_file_that_changes_between_passes_is_named(mapped):
    A, y = mapped
    with pytest.raises(sparsefit.InputError, match=r"A\.npy: changed"):
        sparsefit.lasso(A, y, 5.0, monitor=Sabotage(lambda: os.truncate(A.filename, 1000)))


def test_killing_a_worker_changes_nothing(mapped):
    A, y = mapped
    with start_cluster() as own:
        process = next(iter(own.workers.values())).pid
        fit = sparsefit.lasso(
            A, y, 5.0, scheduler=own.scheduler_address, monitor=Sabotage(lambda: os.kill(process, 9))
        )
    assert fit.status == "optimal"
    assert fit.coef == pytest.approx(sparsefit.lasso(np.array(A), y, 5.0).coef, abs=1e-9)


def test_an_unreachable_scheduler_is_named(mapped, monkeypatch):
    monkeypatch.setattr("sparsefit.design.cluster._CONNECT_SECONDS", 1)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(sparsefit.InputError, match=address):
            sparsefit.lasso(*mapped, 5.0, scheduler=address)


@pytest.mark.parametrize("architecture", ["SkylakeX", "Haswell"])
@pytest.mark.parametrize("order", "CF")
def test_products_shared_among_threads(monkeypatch, random, architecture, order):
    monkeypatch.setattr(products, "blas_architecture", lambda: architecture)
    matrix, vectors = (
        np.array(random.standard_normal((300, 4001)), order=order),
        random.standard_normal((5, 300)),
    )
    with serial_blas():
        assert np.allclose(products.threaded_product(vectors, matrix), vectors @ matrix)
