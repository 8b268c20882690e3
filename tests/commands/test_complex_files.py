"""Complex data through the files that the command reads and writes."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import sparsefit
from complex_oracle import complex_normal

RANDOM = np.random.default_rng(2)
A = complex_normal(RANDOM, 12, 8)
Y = A[:, :2] @ complex_normal(RANDOM, 2, 2) + 0.1 * complex_normal(RANDOM, 12, 2) + 1j
y = Y[:, 0]
FIT = "--lambda 2 --intercept --out result"
WRITERS = {
    "A.npy": lambda name: np.save(name, np.asfortranarray(A)),
    "sparse.npz": lambda name: scipy.sparse.save_npz(name, scipy.sparse.coo_array(A)),
    "array.mtx": lambda name: scipy.io.mmwrite(name, A),
    "coordinate.mtx": lambda name: scipy.io.mmwrite(name, scipy.sparse.coo_array(A)),
    "A.mat": lambda name: scipy.io.savemat(name, {"A": A}),
}


def numbers(rows, prefix=""):
    return [complex(float(row[f"{prefix}real"]), float(row[f"{prefix}imaginary"])) for row in rows]


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_problem(run, name):
    WRITERS[name](name)
    np.save("y.npy", y)
    expected = sparsefit.lasso(A, y, 2.0, intercept=True)
    certificate = run(f"lasso {name} --response y.npy --json {FIT}").json()
    assert certificate["problem"]["digest"] == expected.certificate.problem["digest"]
    assert numbers(run(f"predict result {name}").table(), "prediction_") == pytest.approx(
        expected.predict(A), abs=1e-4
    )


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["hermitian", "symmetric", "skew-symmetric"])
def test_matrix_market_mirrors_a_complex_triangle(run, form, symmetry):
    matrix = A[:8] + {"hermitian": A[:8].conj(), "symmetric": A[:8], "skew-symmetric": -A[:8]}[symmetry].T
    scipy.io.mmwrite("A.mtx", form(matrix), symmetry=symmetry)
    np.save("y.npy", y[:8])
    read = sparsefit.read("A.mtx", response="y.npy").matrix
    assert np.array_equal(scipy.sparse.coo_array(read).toarray(), matrix)


@pytest.mark.parametrize("container", ["csv", "npz", "npy"])
@pytest.mark.parametrize(("response", "joint"), [(y, ""), (Y, "--joint")])
def test_a_result_verifies_certifies_and_starts_another(run, container, response, joint):
    np.savez("data.npz", A=A, y=response)
    assert "imaginary" in run(f"lasso data.npz {joint} --format {container} {FIT}").err
    run("verify result data.npz")
    run(f"certify data.npz {joint} --coefficients result/coefficients.{container} --lambda 2 --intercept")
    assert run(f"lasso data.npz {joint} --warm-start result --json {FIT}").json()["iterations"] == 0


def test_the_table_of_many_responses_has_each_number_s_two_parts(run):
    np.savez("data.npz", A=A, y=Y)
    run(f"lasso data.npz {FIT}")
    run("verify result data.npz")
    header, first, *_ = Path("result/coefficients.csv").read_text().splitlines()
    intercept = sparsefit.load("result").intercept[0].item()
    assert header == "response,feature,real,imaginary"
    assert first == f"1,(intercept),{intercept.real},{intercept.imag}"
    predicted = run("predict result data.npz")
    misses = np.abs(Y - np.transpose([numbers(predicted.table(), f"prediction_{k}_") for k in (1, 2)]))
    assert f"mean absolute error {misses.mean():.6g}" in predicted.err


def test_a_table_of_features_takes_a_complex_response_whole(run):
    np.savetxt("table.csv", A.real, delimiter=",", header=",".join("abcdefgh"), comments="")
    np.save("y.npy", y)
    found = run(f"lasso table.csv --response y.npy --json {FIT}").json()["primal"]
    assert found == pytest.approx(sparsefit.lasso(A.real, y, 2.0, intercept=True).certificate.primal)


def test_a_result_that_is_said_to_be_real_does_not_verify(run):
    np.savez("data.npz", A=A, y=y)
    run(f"lasso data.npz {FIT}")
    path = Path("result/certificate.json")
    certificate = json.loads(path.read_text())
    del certificate["problem"]["complex"]
    path.write_text(json.dumps(certificate))
    assert "problem.complex" in run("verify result data.npz", code=1).err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("lasso data.npz --lambda 1 --row-weights y", "array 'y': holds complex numbers"),
        ("lasso data.npz --lambda 1 --loss poisson", "--loss poisson is not defined"),
        ("stability data.npz", "cannot be combined with complex data"),
    ],
)
def test_refusals(run, line, words):
    np.savez("data.npz", A=A, y=y)
    assert words in run(line, code=2).err


def test_the_plot_shows_moduli_and_both_parts_of_the_fit(tmp_path):
    fit = sparsefit.lasso(A, y, 2.0, standardize=True)
    bars, agreement = fit.plot(tmp_path / "fit.png").figure.axes
    assert [bar.get_width() for bar in bars.patches] == pytest.approx(fit.table()["effect"][1:])
    assert [text.get_text() for text in agreement.get_legend().get_texts()] == ["real", "imaginary"]
