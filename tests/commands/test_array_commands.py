"""Arrays chosen by name, and coefficients as a plain array, through every command."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse

import sparsefit
from examples import certificate, coefficients
from matlab_writing import WRITERS, save_hdf5
from sparsefit.results import coefficient_arrays
from sparsefit.results.folder import file_digest, seal_of

NAMES = "--matrix Phi --target rhs"
RUNS = {
    "lasso data.npz --lambda 2": (5,),
    "lasso data.npz --lambda 2 --target many": (3, 5),
    "lasso data.npz --lambda 2 --target many --joint": (3, 5),
    "path data.npz --n-lambdas 4": (4, 5),
    "path data.npz --n-lambdas 4 --target many --joint": (4, 3, 5),
    "path data.npz --solver omp --steps 2": (3, 5),
    "cv data.npz --n-lambdas 4 --folds 3": (5,),
}


@pytest.fixture
def arrays(run, random):
    matrix = random.normal(size=(24, 5))
    many = matrix[:, :2] @ random.normal(size=(2, 3)) + 1 + random.normal(size=(24, 3)) / 10
    np.savez("data.npz", A=matrix, y=many[:, 0], many=many, label=many[:, 0] > 1)
    return matrix, many[:, 0]


def reseal(folder):
    document = certificate(folder)
    document["files"] = {name: file_digest(Path(folder, name)) for name in document["files"]}
    Path(folder, "certificate.json").write_text(json.dumps(document | {"seal": seal_of(document)}))


@pytest.mark.parametrize("name", ["v7.mat", "v73.mat", "data.h5"])
def test_the_names_are_recorded(run, arrays, name):
    matrix, response = arrays
    WRITERS[name](name, {"Phi": matrix, "rhs": response[None], "A": -matrix, "y": -response})
    run("lasso data.npz --lambda 2 --out plain")
    run(f"lasso {name} {NAMES} --lambda 2 --out named")
    assert coefficients("named") == pytest.approx(coefficients("plain"), abs=1e-12)
    run(f"verify named {name}")
    run(f"verify named {name} --matrix A", code=1)
    run(f"verify plain {name} {NAMES}")
    assert "encoding.arrays" in run("verify named data.npz").err
    assert run(f"predict named {name}").err == run("predict plain data.npz").err != ""
    assert sparsefit.load("named").predict(name) == pytest.approx(sparsefit.load("named").predict("data.npz"))
    assert sparsefit.verify("plain", name, matrix="Phi", target="rhs").verified
    run(f"certify {name} {NAMES} --lambda 2 --coefficients named/coefficients.csv")


def test_other_rows_do_not_take_the_fits_vectors(run, arrays):
    matrix, response = arrays
    train = {"A": matrix[:12], "y": response[:12], "o": np.zeros(12)}
    test = {"A": matrix[12:], "y": response[12:], "o": np.ones(12)}
    np.savez("test.npz", **test)
    io.savemat("both.mat", train | {f"{key}test": value for key, value in test.items()})
    save_hdf5(
        "both.h5", {f"{group}/{key}": own[key] for group, own in [("a", train), ("b", test)] for key in own}
    )
    run("lasso both.mat --offset o --lambda 1 --out flat")
    expected = run("predict flat test.npz")
    assert "goes with the fitted matrix" in run("predict flat both.mat --matrix Atest", code=2).err
    assert run("predict flat both.mat --matrix Atest --offset otest").err == ""
    assert run("predict flat both.mat --matrix Atest --offset otest --target ytest").err == expected.err
    run("lasso both.h5 --matrix a/A --target a/y --offset a/o --lambda 1 --out grouped")
    assert run("predict grouped both.h5 --matrix b/A").err == expected.err != ""


@pytest.mark.parametrize(("line", "shape"), RUNS.items())
def test_coefficients_as_plain_arrays(run, arrays, line, shape):
    for kind in ("npy", "mat"):
        run(f"{line} --intercept --format {kind} --out {kind}")
        run(f"verify {kind} data.npz --no-refit-folds")
    saved = sparsefit.load("npy")
    coef, intercept = np.load("npy/coefficients.npy"), np.load("npy/intercept.npy")
    assert coef.shape == shape and np.array_equal(intercept, saved.intercept)
    assert np.array_equal(coef.ravel(), sparse.csr_array(saved.coef.reshape(-1, 5)).toarray().ravel())
    variables = io.loadmat("mat/coefficients.mat")
    fitted = arrays[0] @ variables["coef"] + variables["intercept"]
    assert np.allclose(fitted, saved.predict(arrays[0]).reshape(24, -1))
    if line.startswith("path"):
        levels = variables["step" if "omp" in line else "lambda"]
        assert np.array_equal(levels.reshape(shape[0], -1)[:, -1], saved.model_file.levels)


@pytest.mark.parametrize("kind", ["npy", "mat"])
@pytest.mark.parametrize("options", ["--target label --loss logistic", "--target many --joint"])
def test_a_plain_array_starts_a_fit_and_is_certified(run, arrays, kind, options):
    problem = f"data.npz --lambda 1 {options} --intercept"
    run(f"lasso {problem} --format {kind} --out first")
    run(f"certify {problem} --coefficients first/coefficients.{kind}")
    refused = run(
        f"certify {problem.removesuffix('--intercept')} --coefficients first/coefficients.{kind}", code=2
    )
    assert "has an intercept" in refused.err
    Path(f"copy.{kind}").write_bytes(Path(f"first/coefficients.{kind}").read_bytes())
    for start in ("first", f"first/coefficients.{kind}", f"copy.{kind}"):
        again = run(f"lasso {problem} --warm-start {start} --out again --json").json()
        assert again["iterations"] == 0 or (start == "copy.npy" and again["status"] == "optimal")


@pytest.mark.parametrize("kind", ["npy", "mat"])
def test_complex_coefficients(run, arrays, kind):
    matrix = arrays[0] + 1j * arrays[0][::-1]
    many = matrix[:, :2] @ [[1, 2j], [1 - 1j, 3]] + 2j
    io.savemat("complex.mat", {"A": matrix, "y": many[:, 0], "many": many})
    for options in ("", "--target many --joint", "--target many"):
        problem = f"complex.mat --lambda 1 --intercept {options}"
        run(f"lasso {problem} --format {kind} --out result")
        run("verify result complex.mat")
        if kind == "npy":
            coef, intercept = np.load("result/coefficients.npy").T, np.load("result/intercept.npy")
        else:
            coef, intercept = map(io.loadmat("result/coefficients.mat").get, ("coef", "intercept"))
        assert np.allclose(
            (matrix @ coef + intercept).ravel(), sparsefit.load("result").predict(matrix).ravel()
        )
        if options != "--target many":
            run(f"certify {problem} --coefficients result/coefficients.{kind}")
            Path(f"copy.{kind}").write_bytes(Path(f"result/coefficients.{kind}").read_bytes())
            again = run(f"lasso {problem} --warm-start copy.{kind} --out again --json").json()
            assert again["iterations"] == 0 or (kind == "npy" and again["status"] == "optimal")
    run(f"path complex.mat --n-lambdas 3 --target many --joint --format {kind} --out path")
    run("verify path complex.mat")


def test_a_forged_array_fails(run, arrays):
    run("path data.npz --n-lambdas 4 --format mat --out mat")
    true = {name: io.loadmat("mat/coefficients.mat")[name] for name in ("coef", "intercept", "lambda")}
    changes = [{name: value + 1e-9} for name, value in true.items()]
    for change in [*changes, {"coef": true["coef"].T}, {"coef": "text"}, {"more": 1}]:
        io.savemat("mat/coefficients.mat", true | change)
        reseal("mat")
        assert "coefficients.mat" in run("verify mat data.npz", code=1).err
    for name in ("coefficients.npy", "intercept.npy"):
        run(f"lasso data.npz --lambda 1 --intercept --format npy --out {name}")
        np.save(f"{name}/{name}", np.load(f"{name}/{name}") * (1 + 1e-15))
        assert "edited" in run(f"show {name}", code=2).err
        reseal(name)
        assert "coefficients.npy" in run(f"verify {name} data.npz", code=1).err


def test_a_large_mat_file_is_sparse(run, arrays, monkeypatch):
    monkeypatch.setattr(coefficient_arrays, "_MOST_FULL_ENTRIES", 10)
    run("path data.npz --n-lambdas 4 --format mat --out mat")
    run("verify mat data.npz")
    assert (sparsefit.load("mat").coef != io.loadmat("mat/coefficients.mat")["coef"].T).nnz == 0
