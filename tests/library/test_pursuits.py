import numpy as np
import pytest
import scipy.sparse

import sparsefit
from examples import Recorder, regression
from oracle import failures


def textbook(solver, A, y, steps, lam=0.0):
    lengths, coef, atoms = np.linalg.norm(A, axis=0), np.zeros(A.shape[1]), []
    for _ in range(steps):
        correlations = (y - A @ coef) @ A
        shrunk = np.sign(correlations) * np.maximum(np.abs(correlations) - lam / 2, 0)
        atoms.append(int(np.argmax(np.abs(shrunk) / lengths)))
        if solver == "omp":
            coef[atoms] = np.linalg.lstsq(A[:, atoms], y)[0]
        else:
            coef[atoms[-1]] += shrunk[atoms[-1]] / lengths[atoms[-1]] ** 2
    return atoms, coef


@pytest.mark.parametrize("shape", [(90, 70, 1), (120, 2500, 1), (300, 20_000, 0.03)])
@pytest.mark.parametrize(("solver", "options"), [("mp", {}), ("omp", {}), ("penalized-mp", {"lam": 0.1})])
def test_same_atoms_as_the_textbook_loop(solver, options, shape):
    A, y = regression(1, *shape)
    A = A[:, A.any(axis=0)]
    matrix, trace = A if shape[2] == 1 else scipy.sparse.csc_array(A), Recorder()
    fit = sparsefit.solve(solver, matrix, y, steps=50, monitor=trace, **options)
    atoms, coef = textbook(solver, A, y, 50, **options)
    assert [atom - 1 for atom in trace.column("atom")[1:]] == atoms
    assert fit.coef == pytest.approx(coef, abs=1e-9)
    assert not failures(fit, matrix, y)


@pytest.mark.parametrize("solver", ["mp", "omp"])
def test_ties_go_to_the_first_atom_and_zero_atoms_are_skipped(solver, random):
    atom = random.standard_normal(50)
    fit = sparsefit.solve(solver, np.column_stack([0 * atom, 0.3 * atom, -7 * atom, atom]), atom)
    assert fit.coef == pytest.approx([0, 1 / 0.3, 0, 0])
    assert (fit.status, fit.certificate.iterations) == ("orthogonal", 1)


def test_omp_skips_dependent_atoms_and_ends_at_least_squares(random):
    A, y = regression(columns=5)
    fit = sparsefit.omp(
        np.column_stack([A, A[:, :2].sum(axis=1), A[:, 3] + 1e-11 * random.standard_normal(40)]), y, steps=7
    )
    assert (fit.status, fit.certificate.nonzeros) == ("orthogonal", 5)
    assert fit.certificate.residual_energy == pytest.approx(np.linalg.lstsq(A, y)[1][0])


def test_omp_on_nearly_dependent_atoms(random):
    A, y = np.linspace(0, 1, 60)[:, None] ** np.arange(10), random.standard_normal(60)
    fit = sparsefit.omp(A, y)
    assert fit.certificate.residual_energy == pytest.approx(np.linalg.lstsq(A, y)[1][0], rel=1e-8)
    assert not failures(fit, A, y)


@pytest.mark.parametrize("solver", ["mp", "omp"])
def test_small_energies_survive_large_ones(solver):
    trace = Recorder()
    fit = sparsefit.solve(solver, np.eye(3), [1e9, 2, 1], energy=0.5, monitor=trace)
    assert (fit.status, trace.column("energy")[1:]) == ("energy-reached", [5, 1, 0])
    batch = sparsefit.solve(solver, np.eye(3), np.array([[1e9, 2, 1], [3, 2, 0.1]]).T, energy=0.5)
    assert batch.points["nonzeros"].tolist() == [3, 2]


@pytest.mark.parametrize(
    ("options", "status", "steps"),
    [
        ({"energy": 100}, "energy-reached", 0),
        ({"energy": 2}, "energy-reached", 2),
        ({"energy": 0.5}, "energy-not-reached", 2),
        ({"energy": 2, "steps": 1}, "energy-not-reached", 1),
        ({"steps": 0}, "steps-reached", 0),
        ({"steps": 5}, "orthogonal", 2),
        ({"max_iter": 1}, "budget-exhausted", 1),
    ],
)
def test_the_true_reason_for_stopping(options, status, steps):
    fit = sparsefit.mp(np.eye(3)[:, :2], [3, 2, 1], **options)
    assert (fit.status, fit.certificate.iterations) == (status, steps)
    assert not failures(fit, np.eye(3)[:, :2], [3, 2, 1])


def test_mp_has_a_default_budget():
    fit = sparsefit.mp([[1, 1], [0, 1e-3]], [0, 1])
    assert (fit.status, fit.certificate.iterations) == ("budget-exhausted", 10_000)
