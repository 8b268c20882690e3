"""MATLAB and HDF5 files, and arrays that are chosen by name."""

import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import sparse

import sparsefit
from matlab_writing import WRITERS, object_variable, save_7_3, save_hdf5
from sparsefit import InputError
from sparsefit.data.reading import read_new_rows
from sparsefit.dataset import InputOptions
from sparsefit.design.shards import Shards

OCTAVE = Path(__file__).parent / "octave"
A = np.array([[1, 2, 0], [0, -1, 4], [2.5, 0, 1], [0, 3, 0]])
Y = np.array([1.0, 0, 2, 5])
MATLAB = ["v4.mat", "v6.mat", "v7.mat", "v73.mat"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, variables, **keywords):
    WRITERS[name](name, variables)
    return sparsefit.read(name, **keywords)


def refusal(name, variables=None, **keywords):
    with pytest.raises(InputError) as caught:
        sparsefit.read(name, **keywords) if variables is None else read(name, variables, **keywords)
    return str(caught.value)


@pytest.mark.parametrize("name", WRITERS)
def test_arrays_are_found_by_default_and_by_name(name):
    for shape in (4,), (4, 1), (1, 4):
        dataset = read(name, {"X": A, "b": Y.reshape(shape), "groups": np.array([[1, 1, 2]])})
        assert np.array_equal(dataset.matrix, A) and np.array_equal(dataset.response, Y)
        assert dataset.groups.tolist() == [1, 1, 2]
    rows = {"rhs": Y, "w": Y + 1, "o": -Y, "k": np.array([1.0, 2, 1, 2])}
    variables = {"A": -A, "y": -Y, "Phi": A} | {key: row[None] for key, row in rows.items()}
    dataset = read(name, variables, matrix="Phi", target="rhs", row_weights="w", offset="o", fold_column="k")
    assert np.array_equal(dataset.matrix, A)
    found = dataset.response, dataset.row_weights, dataset.offset, dataset.folds
    assert np.array_equal(found, list(rows.values()))
    several = sparsefit.read(name, "rhs, w")
    assert several.response_names == ["rhs", "w"] and np.array_equal(several.response.T, [Y, Y + 1])
    for keyword in ("matrix", "target", "row_weights"):
        assert "'Phi' (4 x 3)" in refusal(name, **{keyword: "absent"})


@pytest.mark.parametrize("name", WRITERS)
def test_a_transposed_array_is_named_as_the_cause(name):
    assert "matrix is probably transposed" in refusal(name, {"A": A.T, "y": Y})
    assert "a column for each response" in refusal(name, {"A": A, "y": np.array([Y, Y])})
    fit = sparsefit.lasso(A, Y[None], lam=1.0)
    assert np.array_equal(fit.coef, sparsefit.lasso(A, Y, lam=1.0).coef)
    WRITERS[name](name, {"A": A.T})
    with pytest.raises(InputError, match="probably transposed"):
        fit.predict(name)
    with pytest.raises(InputError, match="probably transposed"):
        sparsefit.lasso(A.T, Y, lam=1.0)


@pytest.mark.parametrize("name", ["v7.mat", "data.h5", "data.npz"])
def test_a_row_vector_in_a_side_file(name, files):
    WRITERS[name](name, {"rhs": Y[None], "other": A})
    np.save("w.npy", Y[None])
    np.save("A.npy", A)
    np.savetxt("A.csv", A, delimiter=",", header="a,b,c", comments="")
    for data in ("A.npy", "A.csv"):
        dataset = sparsefit.read(data, "rhs", response=name, row_weights="w.npy")
        assert np.array_equal(dataset.response, Y) and np.array_equal(dataset.row_weights, Y)
        (rows,) = read_new_rows(data, dataset.encoding, InputOptions(response="w.npy"))
        assert np.array_equal(rows.response, Y)
    # Beside a matrix of one row it is several responses.
    assert read(name, {"A": A[:1], "y": Y[None]}).response.shape == (1, 4)
    assert sparsefit.read(files.write("a,b\n1,2\n"), response="w.npy").response.shape == (1, 4)


@pytest.mark.parametrize("name", MATLAB[1:])
def test_every_numeric_class(name, files):
    kinds = ("i1", "u2", "i8", "f4")
    matrices = [A > 0, *(abs(2 * A).astype(kind) for kind in kinds)]
    for matrix in [*matrices, *map(sparse.csc_array, (A, A > 0, 0 * A))]:
        dataset = read(name, {"A": matrix, "y": sparse.csc_array(Y[:, None])})
        assert sparse.issparse(dataset.matrix) == sparse.issparse(matrix)
        assert np.array_equal(files.dense(dataset.matrix), files.dense(matrix))
        assert np.array_equal(dataset.response, Y)


@pytest.mark.parametrize("name", MATLAB[:3])
def test_what_octave_writes(name, files):
    expected = {"A": A, "S": A} | ({} if name == "v4.mat" else {"L": A > 0, "SL": A > 0, "I": 2 * A, "F": A})
    for key, matrix in expected.items():
        dataset = sparsefit.read(OCTAVE / name, matrix=key)
        assert np.array_equal(files.dense(dataset.matrix), matrix) and np.array_equal(dataset.response, Y)


@pytest.mark.parametrize("name", WRITERS)
def test_complex_arrays(name, files):
    matrix, response = A + 2j * A[::-1], Y * (1 - 1j)
    forms = [matrix, matrix.astype(np.complex64), *[sparse.csc_array(matrix)] * (name in MATLAB)]
    for form in forms:
        dataset = read(name, {"A": form, "y": response[None]})
        assert np.array_equal(files.dense(dataset.matrix), matrix)
        assert np.array_equal(dataset.response, response)
    for key in ("Z", "SZ") if (OCTAVE / name).exists() else ():
        assert np.array_equal(files.dense(sparsefit.read(OCTAVE / name, matrix=key).matrix), matrix)


def test_other_classes_are_refused_by_name():
    save_7_3("v73.mat", {"A": A, "y": Y, "c": [1.0], "s": {"A": A}, "t": "text", "groups": [1.0], "e": A[:0]})
    Path("v7.mat").write_bytes((OCTAVE / "v7.mat").read_bytes() + object_variable("T", "table"))
    for name in ("v7.mat", "v73.mat"):
        for key, kind in {"c": "a cell array", "s": "a struct", "t": "text"}.items():
            for keyword in ("matrix", "target", "row_weights"):
                message = refusal(name, **{keyword: key})
                assert f"array '{key}': is {kind}" in message and "'A' (4 x 3)" in message
                assert "#refs#" not in message
    assert "is a table" in refusal("v7.mat", matrix="T")
    assert "is an empty array" in refusal("v73.mat", matrix="e")
    assert "'groups' is not an array of labels" in sparsefit.read("v73.mat").notes[0]


def test_files_that_only_look_like_matlabs(files):
    assert "Save it with -v7" in refusal(files.write("# Created by Octave 7.3.0\n# name: A\n 1 2\n", "a.mat"))
    np.savetxt("ascii.mat", A)
    np.save("y.npy", Y)
    assert np.array_equal(sparsefit.read("ascii.mat", response="y.npy").matrix, A)
    assert "is a table" in refusal("ascii.mat", response="y.npy", matrix="A")
    assert "no named arrays" in refusal("y.npy", matrix="A")


def test_datasets_in_groups():
    labels = np.char.encode(["no", "sí", "sí", "no"], "utf-8")
    save_hdf5("data.h5", {"y": -Y, "train/A": A, "train/y": Y, "other/A": -A, "other/label": labels})
    with h5py.File("data.h5", "a") as file:
        file["words"] = list("abab")
        file["latest"], file["loop"] = h5py.SoftLink("train"), h5py.SoftLink("/loop")
    for matrix in ("train/A", "/train/A", "latest/A"):
        assert np.array_equal(sparsefit.read("data.h5", matrix=matrix).response, Y)
    assert np.array_equal(sparsefit.read("data.h5", "/y", matrix="train/A").response, -Y)
    assert np.array_equal(sparsefit.read("data.h5", matrix="other/A").response, -Y)
    assert sparsefit.read("data.h5", "label", matrix="other/A", loss="logistic").labels == ["no", "sí"]
    assert "'train/A' (4 x 3)" in refusal("data.h5")
    assert "is text of variable length" in refusal("data.h5", matrix="train/A", target="words")
    assert "is a group" in refusal("data.h5", matrix="train")
    assert "is a broken link" in refusal("data.h5", matrix="loop")


def test_no_other_file_is_read():
    save_hdf5("other.h5", {"A": A, "y": Y})
    A.tofile("values.bin")
    layout = h5py.VirtualLayout(A.shape, A.dtype)
    layout[:] = h5py.VirtualSource("other.h5", "A", A.shape)
    with h5py.File("data.h5", "w") as file:
        file["y"] = Y
        file["link"], file["root"] = h5py.ExternalLink("other.h5", "A"), h5py.ExternalLink("other.h5", "/")
        file["soft"] = h5py.SoftLink("/root/A")
        file.create_dataset("stored", A.shape, A.dtype, external="values.bin")
        file.create_virtual_dataset("virtual", layout)
    for name in ("link", "root/A", "soft"):
        assert "is a link to another file" in refusal("data.h5", matrix=name)
    for name in ("stored", "virtual"):
        assert "is a dataset whose values are in other files" in refusal("data.h5", matrix=name)
    save_7_3("v73.mat", {"A": sparse.csc_array(A), "y": Y})
    with h5py.File("v73.mat", "a") as file:
        del file["A/data"]
        file["A/data"] = h5py.ExternalLink("other.h5", "y")
    assert "is a link to another file" in refusal("v73.mat")


def test_datasets_whose_numbers_are_not_the_values():
    save_hdf5("data.h5", {"y": Y, "packed": A, "coded": A, "A": A, "rows": np.zeros(4, "f8,f8")})
    with h5py.File("data.h5", "a") as file:
        file["packed"].attrs["scale_factor"] = 0.1
        file["coded"].attrs["_FillValue"], file["A"].attrs["_FillValue"] = -999.0, np.nan
        file.create_dataset("blank", A.shape, "f8")
    expected = {"packed": "packed", "coded": "missing values", "rows": "records", "blank": "never written"}
    for name, words in expected.items():
        assert words in refusal("data.h5", matrix=name).partition("which is not read")[0]
    assert np.array_equal(sparsefit.read("data.h5").matrix, A)


def test_a_chunk_that_is_shorter_than_its_checksum():
    save_hdf5("data.h5", {"A": A, "y": Y}, A={"chunks": (2, 3), "fletcher32": True})
    assert np.array_equal(sparsefit.read("data.h5").matrix, A)
    with h5py.File("data.h5", "a") as file:
        file["A"].id.write_direct_chunk((0, 0), b"\x01")
    assert "damaged" in refusal("data.h5")


def test_without_h5py(monkeypatch):
    for name in ("v73.mat", "data.h5"):
        WRITERS[name](name, {"A": A, "y": Y})
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "sparsefit[hdf5]" in refusal("v73.mat") and "sparsefit[hdf5]" in refusal("data.h5")
    assert np.array_equal(read("v7.mat", {"A": A, "y": Y}).matrix, A)


@pytest.mark.parametrize(
    ("name", "storage"),
    [
        ("v6.mat", None),
        ("data.h5", {}),
        ("v73.mat", {}),
        ("data.h5", {"chunks": (7, 30), "compression": "gzip"}),
        ("v73.mat", {"chunks": (3, 250), "compression": "gzip"}),
    ],
)
@pytest.mark.parametrize("unit", [0, 1j])
def test_a_large_matrix_stays_on_disk(name, storage, unit, random):
    matrix, response = (
        random.normal(size=size) + unit * random.normal(size=size) for size in [(400, 60), 400]
    )
    WRITERS[name](name, {"A": matrix, "y": response}, **({"A": storage} if storage else {}))
    if unit and name == "v6.mat":
        assert "-v7.3" in refusal(name, memory_limit=150_000)  # Its two parts lie apart.
        return
    dataset = sparsefit.read(name, memory_limit=150_000)
    assert isinstance(dataset.matrix, Shards if storage or unit else np.memmap)
    fit, expected = (
        sparsefit.lasso(*data, lambda_ratio=0.5, standardize=True) for data in ([dataset], [matrix, response])
    )
    # A complex fit is found only to within its gap, so each is proved on the other's data.
    assert unit or np.allclose(fit.coef, expected.coef, rtol=0, atol=1e-10)
    assert fit.status == "optimal" and sparsefit.verify(fit, matrix, response).verified
    assert sparsefit.verify(expected, dataset).verified
    blocks = [rows.matrix for rows in read_new_rows(name, dataset.encoding, InputOptions(), 150_000)]
    assert len(blocks) > 1 and np.array_equal(np.vstack(blocks), matrix)


def test_a_compressed_matrix_past_the_limit_is_refused():
    assert "-v7.3" in refusal("v7.mat", {"A": np.zeros((400, 60)), "y": np.ones(400)}, memory_limit=150_000)


@pytest.mark.parametrize("name", [*MATLAB, "data.h5"])
def test_damage_is_an_error(name, files):
    for matrix in [A] if name == "data.h5" else [A, sparse.csc_array(A)]:
        WRITERS[name](name, {"A": matrix, "y": Y})
        whole = Path(name).read_bytes()
        for end in np.linspace(20, len(whole) - 1, 12, dtype=int):
            assert len(refusal(files.write(whole[:end], name))) < 500
        # These places include the tags on which SciPy's reader crashes.
        for place in range(128, min(len(whole), 210) if name in ("v6.mat", "v7.mat") else 0):
            try:
                found = sparsefit.read(files.write(whole[:place] + b"\xc8" + whole[place + 1 :], name))
            except InputError:
                continue
            assert name == "v6.mat" or np.array_equal(files.dense(found.matrix), A)
