"""Complex matrices and responses, against a conic solver in complex variables and against plain loops."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import sparsefit
from complex_oracle import ComplexReference, complex_normal, plain_pursuit
from oracle import dense
from sparsefit.convex import inner, working_set
from sparsefit.design import plan

RANDOM = np.random.default_rng(1)
A = complex_normal(RANDOM, 24, 30) * RANDOM.uniform(0.5, 2, 30) * (RANDOM.uniform(size=(24, 30)) < 0.7)
PLANTED = complex_normal(RANDOM, 30, 3) * (np.arange(30) % 10 == 1)[:, None]
Y = A @ PLANTED + 0.3 * complex_normal(RANDOM, 24, 3) + (1 - 2j)
y = Y[:, 0]
WEIGHTS = RANDOM.choice([0, 0.5, 2], 24)
STORAGES = {
    "rows": A,
    "columns": np.asfortranarray(A),
    "sparse": scipy.sparse.csr_array(A),
    "operator": aslinearoperator(A),
}
MODELS = {
    "plain": (A, y, {"lam": 3.0}),
    "real matrix": (A.real, y, {"lam": 3.0, "intercept": True}),
    "real response": (A, y.real, {"lam": 3.0}),
    "weighted": (STORAGES["sparse"], y, {"lam": 3.0, "standardize": True, "row_weights": WEIGHTS}),
    "uncentred": (A + 2j, y, {"lam": 3.0, "standardize": True, "intercept": False}),
    "mixed": (STORAGES["columns"], y, {"lam": 3.0, "l1_ratio": 0.5, "unpenalized": [4]}),
    "groups": (STORAGES["operator"], y, {"lam": 15.0, "groups": np.arange(30) % 7, "intercept": True}),
    "joint": (A, Y, {"lam": 5.0, "joint": True, "intercept": True}),
    "l1 bound": (A, y, {"l1_bound": 2.0, "intercept": True}),
    "joint l1 bound": (A, Y, {"l1_bound": 2.0, "joint": True}),
    "energy": (STORAGES["operator"], y, {"energy": 5.0, "intercept": True}),
    "joint energy": (A, Y, {"energy": 20.0, "joint": True}),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_conic_solver_agrees(name):
    matrix, response, options = MODELS[name]
    fit = sparsefit.solve("group-lasso" if "groups" in options else "lasso", matrix, response, **options)
    reference = ComplexReference(matrix, response, **options)
    rival = reference.solve()[0]
    assert fit.status == "optimal"
    assert fit.certificate.primal == pytest.approx(reference.objective(fit.coef, fit.intercept), rel=1e-11)
    assert fit.certificate.primal == pytest.approx(reference.objective(rival), rel=1e-7)
    assert fit.coef.shape == (*response.shape[1:], 30)
    assert np.atleast_2d(fit.coef) == pytest.approx(rival, abs=2e-3)
    assert fit.certificate.nonzeros == np.count_nonzero(fit.coef) < fit.coef.size
    assert fit.predict(matrix) == pytest.approx(dense(matrix) @ fit.coef.T + fit.intercept)
    assert sparsefit.verify(fit, matrix, response).failures == []


def test_on_orthonormal_columns_the_modulus_is_shrunk_and_the_phase_is_kept():
    fit = sparsefit.lasso(np.eye(3), np.array([3 + 4j, 0.6 - 0.6j, -2j]), lam=1.0)
    assert fit.coef == pytest.approx([2.4 + 3.2j, 0, -1j])
    assert (fit.certificate.lambda_max, fit.certificate.nonzeros) == (pytest.approx(5), 2)
    table = fit.table()
    assert (table["real"], table["imaginary"]) == (pytest.approx([2.4, 0]), pytest.approx([3.2, -1]))
    assert fit.named_coef["x3"] == pytest.approx(-1j)


def test_basis_pursuit_recovers_planted_coefficients_from_a_partial_fourier_transform(random):
    seen = random.choice(1024, 256, replace=False)

    def adjoint(residual):
        whole = np.zeros(1024, complex)
        whole[seen] = residual
        return np.fft.ifft(whole, norm="ortho")

    operator = SimpleNamespace(
        shape=(256, 1024), matvec=lambda b: np.fft.fft(b, norm="ortho")[seen], rmatvec=adjoint
    )
    planted = complex_normal(random, 1024) * (random.uniform(size=1024) < 0.02)
    fit = sparsefit.lasso(operator, operator.matvec(planted), energy=0)
    assert fit.status == "optimal"
    assert np.array_equal(fit.coef != 0, planted != 0)
    assert fit.coef == pytest.approx(planted, abs=1e-8)


@pytest.mark.parametrize("method", ["columns", "gram"])
@pytest.mark.parametrize("storage", ["rows", "sparse"])
@pytest.mark.parametrize("response", [y, Y], ids=["one", "joint"])
def test_descent_solves_it_on_columns_of_either_precision_and_on_the_gram_matrix(method, storage, response):
    options = {"lam": 1.0, "intercept": True, "joint": response.ndim == 2, "row_weights": WEIGHTS + 1}
    expected = sparsefit.lasso(A, response, **options).certificate.primal
    with (
        patch.object(working_set, "_CACHED_CELLS", 0),
        patch.object(inner.InnerSolver, "_choose", return_value=(method, np.inf)),
    ):
        fit = sparsefit.lasso(STORAGES[storage], response, max_iter=8, **options)
    assert (fit.status, fit.certificate.primal) == ("optimal", pytest.approx(expected, rel=2e-8))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    ("name", "response", "options"),
    [
        ("mp", y, {"steps": 25}),
        ("omp", y, {"steps": 12}),
        ("penalized-mp", y, {"steps": 6, "lam": 4.0}),
        ("mp", Y, {"steps": 25, "joint": True}),
        ("omp", Y, {"steps": 12, "joint": True}),
    ],
)
def test_a_pursuit_equals_a_plain_loop(storage, name, response, options):
    matrix = STORAGES[storage]
    with patch.object(plan.Plan, "is_gram_cheap", return_value=storage == "rows"):
        fit = sparsefit.solve(name, matrix, response, **options)
    coef, taken = plain_pursuit(name, A, response.reshape(24, -1), options["steps"], options.get("lam", 0))
    assert np.atleast_2d(fit.coef) == pytest.approx(coef, abs=1e-11)
    assert fit.certificate.last_atom == taken[-1] + 1
    assert sparsefit.verify(fit, matrix, response).failures == []


@pytest.mark.parametrize(("name", "lam"), [("omp", None), ("penalized-mp", 4.0)])
def test_real_atoms_take_complex_coefficients_and_trace_their_phase(name, lam):
    rows = []
    monitor = sparsefit.Monitor()
    monitor.trace = rows.append
    fit = sparsefit.solve(name, A.real, y, steps=5, lam=lam, monitor=monitor)
    assert fit.coef == pytest.approx(plain_pursuit(name, A.real, y[:, None], 5, lam or 0)[0][0])
    first = plain_pursuit(name, A.real, y[:, None], 1, lam or 0)[0].sum()
    assert rows[1]["increment"] * np.exp(1j * rows[1]["phase"]) == pytest.approx(first)
    assert lam is None or rows[-1]["objective"] == pytest.approx(fit.certificate.primal)


def test_omp_is_exact_on_nearly_parallel_atoms_and_skips_a_turned_copy(random):
    base = complex_normal(random, 12, 1)
    atoms = base * np.exp(1j * np.arange(4)) + 1e-5 * complex_normal(random, 12, 4)
    atoms = np.column_stack([atoms, 1j * atoms[:, 0]])
    response = complex_normal(random, 12)
    fit = sparsefit.omp(atoms, response)
    best = np.linalg.lstsq(atoms[:, :4], response)[0]
    assert (fit.status, fit.certificate.nonzeros) == ("orthogonal", 4)
    least = np.linalg.norm(response - atoms[:, :4] @ best) ** 2
    assert np.linalg.norm(response - atoms @ fit.coef) ** 2 == pytest.approx(least, rel=1e-9)


@pytest.mark.parametrize(("name", "options"), [("lasso", {"lam": 3.0}), ("omp", {"steps": 4})])
def test_many_responses_are_each_fitted_alone(name, options):
    fit = sparsefit.solve(name, A, Y, intercept=True, **options)
    for point, response in enumerate(Y.T):
        alone = sparsefit.solve(name, A, response, intercept=True, **options)
        assert dense(fit.coef)[point] == pytest.approx(alone.coef, abs=1e-4)
        assert fit.intercept[point] == pytest.approx(alone.intercept, abs=1e-4)
    assert sparsefit.verify(fit, A, Y).failures == []


@pytest.mark.parametrize(("measure", "power", "summarizes"), [("deviance", 2, True), ("mae", 1, False)])
def test_cv_scores_the_moduli_of_the_misses(measure, power, summarizes):
    matrix, folds, lambdas = A[:, :4], np.arange(24) % 2, [8.0, 2.0]
    with patch.object(plan, "_suits_summary", return_value=summarizes):
        fit = sparsefit.cv(matrix, y, folds, lambdas, standardize=True, measure=measure)
    for point, lam in enumerate(lambdas):
        misses = np.empty(24)
        for held in (folds == 0, folds == 1):
            alone = sparsefit.lasso(matrix[~held], y[~held], lam / 2, standardize=True)
            misses[held] = np.abs(y[held] - alone.predict(matrix[held]))
        assert fit.curve.mean_error[point] == pytest.approx(np.mean(misses**power), rel=1e-4)
    verdict = sparsefit.verify(fit, matrix, y)
    assert verdict.failures == []
    assert "curve.mean_error" not in verdict.unchecked


@pytest.mark.parametrize(
    "options", [{"solver": "omp", "steps": 4}, {"solver": "penalized-mp", "lambdas": [40, 20]}]
)
def test_the_folds_of_a_pursuit_are_proved(options):
    verdict = sparsefit.verify(sparsefit.cv(A, y, 3, intercept=True, **options), A, y)
    assert verdict.failures == []
    assert "curve.mean_error" not in verdict.unchecked


def test_a_refit_is_least_squares_and_a_criterion_counts_both_parts():
    fit = sparsefit.path(A, y, [30.0, 10.0], intercept=True, refit=True, select="bic")
    used = np.flatnonzero(dense(fit.coef)[1])
    best = np.linalg.lstsq(np.column_stack([A[:, used], np.ones(24)]), y)[0]
    assert np.append(dense(fit.coef)[1, used], fit.intercept[1]) == pytest.approx(best)
    assert fit.points["degrees_of_freedom"][1] == 2 * len(best)
    assert sparsefit.verify(fit, A, y).failures == []


def test_columns_are_dependent_over_the_complex_numbers():
    matrix = np.column_stack([A[:, :3], (2 + 1j) * A[:, 0]])
    fit = sparsefit.lasso(matrix, y, 1.0, unpenalized=[0, 3])
    assert (fit.status, fit.certificate.dependent_columns, fit.certificate.unique) == ("optimal", 1, False)
    assert sparsefit.verify(fit, matrix, y).failures == []


def test_a_warm_start_and_certify_take_complex_coefficients():
    fit = sparsefit.lasso(A, y, 3.0, intercept=True)
    assert sparsefit.lasso(A, y, 3.0, intercept=True, warm_start=fit).certificate.iterations == 0
    options = {"lam": 3.0, "intercept": True, "intercept_value": fit.intercept}
    assert sparsefit.certify(A, y, fit.named_coef, **options).status == "optimal"
    turned = fit.coef * np.exp(0.1j)
    report = sparsefit.certify(A, y, turned, **options)
    assert (report.status, report.suboptimal) == ("not-proved", True)
    assert report.primal == pytest.approx(ComplexReference(A, y, **options).objective(turned, fit.intercept))


def test_the_checker_sees_a_conjugate():
    fit = sparsefit.lasso(A, y, 3.0)
    assert not sparsefit.verify(fit, A.conj(), y).verified
    assert "complex" in sparsefit.verify(fit, A.real, y.real).failures[0]
    fit = sparsefit.lasso(A, y, 3.0)
    fit.detach()
    rows = fit.model.rows
    fit.model = replace(
        fit.model, rows=replace(rows, values=np.where(rows.columns < 30, 1, -1) * rows.values)
    )
    assert any(line.startswith("primal") for line in sparsefit.verify(fit, A, y).failures)


@pytest.mark.parametrize("order", "CF")
def test_a_matrix_that_changes_after_the_fit_is_noticed(random, order):
    matrix = np.array(complex_normal(random, 100, 200), order=order)
    fit = sparsefit.lasso(matrix, matrix[:, 3], lambda_ratio=0.5)
    matrix[50, 7] += 1j
    with pytest.raises(sparsefit.InputError, match="has changed"):
        fit.table()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"positive": True}, "no sign"),
        ({"loss": "huber", "huber_delta": 1.0}, "only the squared loss"),
        ({"loss": "logistic"}, "only the squared loss"),
        ({"smooth": "huber", "delta": 1.0}, "each real coefficient"),
        ({"algorithm": "cd"}, "real coefficients"),
        ({"offset": np.ones(24)}, "subtract it"),
        ({"group_size": 2, "l1": 1.0}, "not on moduli"),
        ({"group_size": 2, "orthonormalize": True}, "real groups"),
    ],
)
def test_what_has_no_meaning_is_refused(options, words):
    with pytest.raises(sparsefit.InputError, match=f"complex data: .*{words}"):
        sparsefit.solve("group-lasso" if "group_size" in options else "lasso", A.real, y, lam=1.0, **options)


@pytest.mark.parametrize(
    ("matrix", "response", "words"),
    [
        (np.where(np.eye(24, 30, 6), complex(1, np.nan), A), y, "NaN in row 1, column 7"),
        (A, np.where(np.arange(24) == 4, complex(0, np.inf), y), "an infinity in row 5"),
        (LinearOperator(A.shape, A.dot, A.T.dot, dtype=complex), y, "adjoint"),
        (
            LinearOperator(A.shape, lambda b: A @ b.real, lambda r: (r @ A.conj()).real, dtype=complex),
            y,
            "A\\(ix\\)",
        ),
        (LinearOperator(A.shape, A.dot, A.conj().T.dot, dtype=float), y, "real numbers"),
    ],
)
def test_bad_data_is_named(matrix, response, words):
    with pytest.raises(sparsefit.InputError, match=words):
        sparsefit.lasso(matrix, response, 1.0)


def test_a_real_model_refuses_complex_rows_and_starts():
    with pytest.raises(sparsefit.InputError, match="fitted to real data"):
        sparsefit.lasso(A.real, y.real, 1.0).predict(A)
    with pytest.raises(sparsefit.InputError, match="real numbers"):
        sparsefit.lasso(A.real, y.real, 1.0, warm_start=PLANTED[:, 0])
