"""One conformance test for every storage, and what can go wrong on disk or on a cluster."""

import operator
import os
import re
import socket
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import distributed
import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import sparsefit
from examples import regression
from sparsefit.design import dense, products
from sparsefit.design import mapped as mapped_module
from sparsefit.design.complex_outputs import ComplexOutputs, StandardizedParts
from sparsefit.design.layout import Layout
from sparsefit.design.operator import Operator
from sparsefit.design.shards import Shards
from sparsefit.design.sparse import SparseDesign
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
    "pages-C",
    "pages-F",
    "pages-view",
    "shards",
    "sparse-shards",
    "cluster",
    "products",
    "views",
    "operator",
]


class Products(Operator):
    """The least that an operator must give."""

    def __init__(self, matrix):
        self._matrix, self.shape, self.pass_cost = matrix, matrix.shape, matrix.size

    def correlate(self, vectors):
        return vectors @ self._matrix

    def multiply(self, index, values):
        return values @ self._matrix[:, index].T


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
            matrix = matrix.astype(np.complex64 if np.iscomplexobj(A) else np.float32)
        elif kind == "strided":
            matrix = np.repeat(A[::-1], 2, axis=1)[::-1, ::2]
        elif kind == "pages-view":
            np.save(tmp_path / "A.npy", np.repeat(A[::-1], 2, axis=1).T.copy())
            matrix = np.load(tmp_path / "A.npy", mmap_mode="r").T[::-1, 1::2]
        elif kind.startswith(("map", "pages")) or scheduler:
            np.save(tmp_path / "A.npy", matrix)
            matrix = np.load(tmp_path / "A.npy", mmap_mode="r")
        elif kind in ("csr", "sparse-shards"):
            matrix = scipy.sparse.csr_array(A)
        elif kind == "products":
            matrix = Products(matrix)
        elif kind == "operator":
            matrix = aslinearoperator(matrix)
        elif kind == "views":
            ends = np.array([0, A.shape[1] - 1])
            matrix[:, ends] = 0.0
            matrix = Products(matrix).replaced(ends[:1], A.T[:1]).replaced(ends[1:], A.T[-1:])
        if kind.endswith("shards"):
            matrix = Shards(
                [Held(matrix[:20]), Held(matrix[20:20]), Held(matrix[20:])],
                A.shape[1],
                is_complex=np.iscomplexobj(A),
            )
        limit = None
        if kind.startswith("pages"):
            # Room for a third of the matrix, under a limit that leaves the solvers as they are.
            limit = 10**9
            monkeypatch.setattr(mapped_module, "_LIMIT_PER_BLOCK_BYTE", limit // (6 * A.size))
        with open_design(matrix, limit, scheduler) as design:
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


@pytest.mark.parametrize("responses", [1, 2])
@pytest.mark.parametrize(
    "stored", [kind for kind in STORAGES if kind not in ("products", "views")], indirect=True
)
def test_the_view_of_complex_numbers_as_pairs(stored, random, responses):
    A = exact_in_float32(50, 70)[0]
    A = A + 1j * np.roll(A, 1, axis=1)[::-1]
    weights, order = random.choice([0.0, 1, 2], 50), random.permutation(70)
    centred = A - weights @ A / weights.sum()
    Z = (centred / np.sqrt(weights @ np.abs(centred) ** 2 / weights.sum()))[:, order]
    blocks = np.kron(np.eye(responses), np.block([[Z.real, -Z.imag], [Z.imag, Z.real]]))
    pairs = blocks.reshape(-1, responses, 2, 70).transpose(0, 3, 2, 1).reshape(len(blocks), -1)
    vectors, tiled = random.standard_normal((3, len(pairs))), np.tile(weights, 2 * responses)
    with stored(A) as design:
        assert design.shape == A.shape
        assert design.checksum() == dense.DenseDesign(A.view(float)).checksum()
        parts = StandardizedParts(design, weights, Layout(centre=True, standardize=True, order=order), None)
        view = ComplexOutputs(parts, responses)
        assert view.shape == pairs.shape
        assert view.correlate(vectors) == pytest.approx(vectors @ pairs)
        assert view.exact_norms == pytest.approx(np.sqrt(tiled @ pairs**2))
        for index in (np.array([9, 0, 4]), np.arange(8), random.permutation(view.shape[1])):
            values, own = random.standard_normal((3, len(index))), pairs[:, index]
            assert view.multiply(index, values) == pytest.approx(values @ own.T)
            assert view.columns(index).correlate(vectors) == pytest.approx(vectors @ own)
            residuals = vectors - values @ own.T
            energies, correlations = view.fresh_products(index, values, vectors)
            assert energies == pytest.approx(residuals**2 @ tiled)
            assert correlations == pytest.approx(residuals * tiled @ pairs)
        gram, factor = pairs[:, :8].T * tiled @ pairs[:, :8], view.span(np.arange(8)).factor
        assert view.gram(np.arange(8)) == pytest.approx(gram, abs=1e-9)
        assert factor.T @ factor == pytest.approx(gram, abs=1e-9)


def test_shifts_and_patches_compose(stored):
    A, _ = exact_in_float32(50, 70)
    shift = np.where(np.arange(70) < 3, 0.25, 0.0)
    expected = A - 2 * shift
    expected[30, 2] += 5
    with stored(A) as design:
        view = design.shifted(shift).patched(np.array([30]), np.array([2]), np.array([5.0])).shifted(shift)
        assert np.array_equal(view.columns(np.arange(70)).dense().T, expected)


def test_only_the_design_package_reads_a_storage():
    package = Path(sparsefit.__file__).parent
    costs = re.compile(r"(design|raw|operator)\.(is_sparse|pass_cost|memory_limit|matrix)\b")
    outside = [path for path in package.rglob("*.py") if path.parent.name != "design"]
    assert len(outside) > 100
    assert [path.name for path in outside if costs.search(path.read_text())] == []


@pytest.mark.parametrize("height", [None, 1, 16])
def test_reduce_sees_every_row_once_in_order_with_its_slices(stored, random, height):
    def keep(block, numbers, absent, pairs):
        assert absent is None
        return [(block.toarray() if scipy.sparse.issparse(block) else np.array(block), numbers, pairs)]

    A, _ = exact_in_float32(50, 70)
    pairs = random.standard_normal((2, 50))
    with stored(A) as design:
        parts = design.reduce(keep, operator.add, np.arange(50), None, pairs, height=height)
        patched = design.patched(np.array([3, 44]), np.array([69, 2]), np.array([5.0, 7.0]))
        patched_parts = patched.reduce(keep, operator.add, np.arange(50), None, pairs, height=height)
    assert np.concatenate([numbers for _, numbers, _ in parts]).tolist() == list(range(50))
    for block, numbers, part in parts:
        assert np.array_equal(block, A[numbers])
        assert np.array_equal(part, pairs[:, numbers])
    A[[3, 44], [69, 2]] += [5, 7]
    assert np.array_equal(np.vstack([block for block, _, _ in patched_parts]), A)


@pytest.mark.parametrize(("shape", "count"), [((50, 70), 3), ((2100, 5), 130)])
@pytest.mark.parametrize("weighted", [False, True])
def test_residual_products(stored, random, shape, count, weighted):
    A, _ = exact_in_float32(*shape)
    index = np.array([4, 0, 2])
    values = random.standard_normal((count, 3))
    intercepts = random.standard_normal(count)
    weights = random.choice([0.0, 1, 2], len(A)) if weighted else None
    with stored(A) as design:
        for responses in (random.standard_normal((1, len(A))), random.standard_normal((count, len(A)))):
            residuals = responses - intercepts[:, None] - values @ A[:, index].T
            scaled = residuals * (weights if weighted else 1)
            energies, sums, products = design.residual_products(index, values, intercepts, responses, weights)
            assert energies == pytest.approx((scaled * residuals).sum(axis=1), rel=1e-10)
            assert sums == pytest.approx(scaled.sum(axis=1), rel=1e-10)
            assert (np.abs(products - scaled @ A) <= 1e-12 * (np.abs(scaled) @ np.abs(A))).all()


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
            if design.has_entries and fit.curve is None:
                assert fit.certificate.problem == wanted.certificate.problem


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


def replace_file(path, array):
    np.save("new.npy", array)
    os.replace("new.npy", path)


VIEWS = [lambda A: A, lambda A: A[5:, ::-2], lambda A: np.asarray(A)[::2], lambda A: A.T[:40]]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("during", [False, True])
@pytest.mark.parametrize("event", ["replace", "unlink", "move away"])
def test_a_map_is_what_gets_certified_whatever_becomes_of_its_name(
    tmp_path, monkeypatch, view, during, event
):
    monkeypatch.chdir(tmp_path)
    A = regression(columns=300)[0]
    y = view(A)[:, :3].sum(axis=1)
    np.save("A.npy", A)
    os.mkdir("other")
    np.save("other/A.npy", -A)
    matrix = view(np.load("A.npy", mmap_mode="r"))
    act = {
        "replace": lambda: replace_file("A.npy", -A),
        "unlink": lambda: os.remove("A.npy"),
        "move away": lambda: os.chdir("other"),
    }[event]
    if not during:
        act()
    fit = sparsefit.lasso(matrix, y, 1.0, memory_limit=10**8, monitor=Sabotage(act) if during else None)
    expected = sparsefit.lasso(view(A), y, 1.0)
    assert fit.passes > 0
    assert fit.certificate.problem["digest"] == expected.certificate.problem["digest"]
    assert fit.coef == pytest.approx(expected.coef, abs=1e-6)


@pytest.mark.parametrize("view", VIEWS)
def test_workers_read_a_map_only_while_its_name_holds_the_same_matrix(cluster, tmp_path, monkeypatch, view):
    monkeypatch.chdir(tmp_path)
    A = regression(columns=300)[0]
    np.save("A.npy", A)
    matrix = view(np.load("A.npy", mmap_mode="r"))
    replace_file("A.npy", A)
    with open_design(matrix, scheduler=cluster.scheduler_address) as design:
        assert design.checksum() == dense.DenseDesign(view(A)).checksum()
    for spoil in (
        lambda: replace_file("A.npy", -A),
        lambda: replace_file("A.npy", A[:2]),
        lambda: os.remove("A.npy"),
    ):
        spoil()
        with pytest.raises(sparsefit.InputError, match=r"A\.npy: is not a file that holds"):
            sparsefit.lasso(matrix, np.ones(len(matrix)), 1.0, scheduler=cluster.scheduler_address)


def test_a_map_whose_file_was_cut_short_is_refused(mapped):
    A, y = mapped
    os.truncate(A.filename, 1000)
    with pytest.raises(sparsefit.InputError, match="cut short"):
        sparsefit.lasso(A, y, 5.0)


def test_a_worker_s_copy_must_have_the_same_bytes_and_nothing_more(cluster, mapped, tmp_path):
    def look_in(folder):
        """Stand in for another machine, where the same path leads to another file."""
        from sparsefit.design.stamps import FileStamp

        def find(path):
            return FileStamp.of(folder / "A.npy") if (folder / "A.npy").exists() else None

        FileStamp.own_find = getattr(FileStamp, "own_find", FileStamp.find)
        FileStamp.find = FileStamp.own_find if folder is None else staticmethod(find)

    def fit():
        return sparsefit.lasso(A, y, lambda_ratio=0.9, scheduler=cluster.scheduler_address)

    A, y = mapped
    copy = tmp_path / "elsewhere" / "A.npy"
    copy.parent.mkdir()
    with distributed.Client(cluster, set_as_default=False) as client:
        client.run(look_in, copy.parent)
        try:
            with pytest.raises(sparsefit.InputError, match="copy is missing or differs"):
                fit()
            np.save(copy, A)
            os.utime(copy, (1, 1))
            assert fit().status == "optimal"
            np.save(copy, A[::-1])
            for modified in (10**9, os.stat(A.filename).st_mtime_ns):
                os.utime(copy, ns=(modified, modified))
                with pytest.raises(sparsefit.InputError, match="copy is missing or differs"):
                    fit()
        finally:
            client.run(look_in, None)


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


@pytest.mark.parametrize("count", [1, 2, 8, 11])
def test_sparse_products_of_columns_of_every_length(random, count):
    A = np.triu(random.integers(1, 9, (13, 14)), 1).astype(float)
    vectors = random.integers(-9, 9, (count, len(A))).astype(float)
    assert np.array_equal(SparseDesign(scipy.sparse.csc_array(A)).correlate(vectors), vectors @ A)


@pytest.mark.parametrize("standardize", [False, True])
def test_blocks_far_from_zero_merge_without_losing_digits(standardize):
    generator = np.random.default_rng(0)
    A, y = 1e12 + generator.normal(size=(60, 2)), generator.normal(size=60)
    options = {"lambda_ratio": 0.1, "intercept": True, "standardize": standardize}
    whole = sparsefit.lasso(A - 1e12, y, **options).certificate.lambda_max
    shards = Shards([Held(A[:25]), Held(A[25:])], 2)
    assert sparsefit.lasso(shards, y, **options).certificate.lambda_max == pytest.approx(whole, rel=1e-12)
