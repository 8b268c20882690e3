"""NumPy, SciPy sparse, Matrix Market and svmlight files."""

import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from scipy import io as scipy_io
from scipy import sparse

A = np.array([[1.0, 0, 2], [0, 0, -3.5]])
Y = np.array([1.0, 2])
CSR = {
    "format": b"csr",
    "shape": [2, 3],
    "data": [1.0, 2, 3],
    "indices": [0, 2, 2],
    "indptr": [0, 2, 3],
    "y": Y,
}
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def saved(write, *arguments, **options):
    buffer = io.BytesIO()
    write(buffer, *arguments, **options)
    return buffer.getvalue()


def test_an_npz_keeps_its_dtype_order_and_groups(files):
    stored = np.asfortranarray(A, np.float32)
    dataset = files.read({"X": stored, "b": Y[:, None], "groups": [b"u", b"u", b"v"], "z": [None]}, "d.npz")
    assert dataset.matrix.dtype == np.float32 and dataset.matrix.flags.f_contiguous
    assert np.array_equal(dataset.matrix, A) and np.array_equal(dataset.response, Y)
    assert dataset.groups.tolist() == ["u", "u", "v"]


def test_a_dense_npz_imports_nothing_heavy_and_a_table_no_pandas(files):
    tables = [files.write("t,y\nu,1\n,2\n"), files.write({"t": ["u", None], "y": [1, 2]}, "d.parquet")]
    script = f"""
import sys
from sparsefit.data.reading import InputOptions, read_dataset
read_dataset({files.write({"A": A, "y": Y}, "d.npz")!r}, InputOptions())
assert not {{"scipy", "pyarrow", "charset_normalizer"}} & set(sys.modules)
for path in {tables!r}:
    read_dataset(path, InputOptions(missing="mean"))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("order", "CF")
def test_a_large_array_is_mapped_unless_compressed(files, order):
    matrix, y = np.arange(6000.0).reshape(2, -1).copy(order), files.write(Y, "y.npy")
    for content, name in ((matrix, "d.npy"), ({"y": Y, "A": matrix}, "d.npz")):
        mapped = files.read(content, name, 10000, response=y).matrix
        assert isinstance(mapped, np.memmap) and np.array_equal(mapped, matrix)
    compressed = saved(np.savez_compressed, A=matrix, y=Y)
    assert "uncompressed" in files.error(compressed, "c.npz", 10000)
    assert np.array_equal(files.read(compressed, "c.npz").matrix, matrix)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"A": np.array([[None]]), "y": Y}, "pickled"),
        ({"A": A.astype(str), "y": Y}, "text"),
        ({"A": A[:, :0], "y": Y}, "empty"),
        ({"A": Y, "y": Y}, "has shape (2,)"),
        ({"A": A, "y": [1, 2, 3]}, "has 3 rows"),
        ({"A": A, "y": [1, np.nan]}, "row 2: is missing"),
        ({"A": A}, "--response"),
        ({"M": A, "y": Y}, "holds 'M' (2 x 3), 'y' (2). Name the matrix with --matrix"),
        ({"A": A, "y": Y, "groups": [1, 2]}, "each of 3 columns"),
        (saved(np.savez, A=A, y=Y)[:-40], "cut short"),
        (saved(np.savez, A=A, y=Y).replace(A.tobytes(), (A + 1).tobytes()), "damaged"),
        (b"\x80\x04pickle", "pickle"),
        ({**CSR, "indices": [0, 3, 2]}, "must be < 3"),
        ({**CSR, "indices": [0, -1, 2]}, "must be >= 0"),
        ({**CSR, "indices": [0.0, 1, 2]}, "whole numbers"),
        ({**CSR, "shape": [3, 3], "indptr": [0, 3, 1, 3]}, "pointers"),
        ({**CSR, "indptr": [0, 3]}, "pointer"),
        ({**CSR, "shape": [2, 10**12]}, "memory limit"),
    ],
)
def test_a_bad_npz_is_refused(files, content, expected):
    assert expected in files.error(content, "d.npz")


def test_a_small_file_that_declares_a_huge_array_is_refused(files):
    header = saved(
        np.lib.format.write_array_header_1_0, {"descr": "<f8", "fortran_order": False, "shape": (10**6,) * 2}
    )
    assert "too small" in files.error(header, "d.npy")
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("A.npy", header)
    assert "too small" in files.error(archive.getvalue(), "d.npz")


def test_a_compression_bomb_is_refused(files):
    assert "expands to" in files.error(gzip.compress(b"a,y\n") + gzip.compress(b"0,0\n" * 4_000_000) * 1000)


def test_table_options_are_not_ignored_for_a_matrix(files):
    assert "--drop applies only to tables" in files.error({"A": A, "y": Y}, "d.npz", drop=["x1"])


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_scipy_sparse_files(files, layout):
    matrix = files.read(saved(sparse.save_npz, layout(A)), "d.npz", response=files.write(Y, "y.npy")).matrix
    assert matrix.format in ("csr", "csc") and np.array_equal(matrix.toarray(), A)


@pytest.mark.parametrize("matrix", [A, np.array([[1, 2], [2, 3]]), np.array([[0, 2.0], [-2, 0]])])
@pytest.mark.parametrize("storage", [np.asarray, sparse.coo_array])
def test_matrix_market_agrees_with_scipy(files, matrix, storage):
    dataset = files.read(saved(scipy_io.mmwrite, storage(matrix)), "d.mtx", response=files.write(Y, "y.npy"))
    assert np.array_equal(files.dense(dataset.matrix), matrix)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BANNER + "2 2 1\n3 1 1\n", "line 3: is outside"),
        (BANNER + "2 2 2\n1 1 1\n0 1 1\n", "line 4: is outside"),
        (BANNER + "2 2 1\n1 1\n", "line 3"),
        *(
            (BANNER + f"2 2 1\n1 {end}", "line 3")
            for end in ("1 1,5", "1 1D3", "1 1 7", "1.5 7", "1 1e", "1 1e999")
        ),
        (BANNER + "2 2 2\n1 1 1\n", "declares 2 entries"),
        (BANNER + f"2 {10**12} 1\n1 1 1\n", "memory limit"),
        (BANNER + f"2 2 {10**12}\n1 1 1\n", "--memory-limit"),
        (BANNER.replace("real", "complex") + "1 1 1\n1 1 1\n", "line 3: is not 4 numbers"),
    ],
)
def test_bad_matrix_market_is_refused(files, text, expected):
    assert expected in files.error(text, "d.mtx")


@pytest.mark.parametrize(
    "text",
    [
        "1 1:1 3:2\n2 3:-3.5\n",
        "+1 0:1 2:2 \r\n\r\n2\t2:-3.5",
        "# note\n1 qid:4 3:2 1:1 # more\n2 qid:4 3:-35e-1\n",
    ],
)
def test_svmlight_is_known_by_its_content(files, text):
    dataset = files.read(text, "no_suffix")
    assert np.array_equal(dataset.matrix.toarray(), A) and np.array_equal(dataset.response, Y)


@pytest.mark.parametrize(
    "line",
    [
        "1:2",
        "1 2",
        "1 2:",
        "1 :2",
        "1 2:3:4",
        "1 2:x",
        "1 -2:1",
        "1 1.5:1",
        "1 2:1 2:1",
        "1 2:nan",
        "1,2 3:1",
        f"1 {10**12}:1",
    ],
)
def test_a_bad_svmlight_line_is_named(files, line):
    assert "line 3:" in files.error(f"1 1:1\n\n{line}\n1 1:1\n", "d.svm")
