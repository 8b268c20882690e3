import numpy as np
import pytest
import scipy.sparse

import sparsefit
from examples import Recorder, regression
from oracle import failures
from sparsefit.pursuit.shortlist import ShortlistPursuer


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


@pytest.mark.parametrize("shape", [(90, 70, 1), (120, 2500, 1), (150, 9000, 0.05)])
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


def bumps(random, height, width):
    centres, widths = random.uniform(0, height, width), random.uniform(1, 6, width)
    return np.exp(-(((np.arange(height)[:, None] - centres) / widths) ** 2))


@pytest.fixture
def shortlisted(monkeypatch):
    """Small matrices get a coarse copy too. This lists the steps that each round tried and kept."""
    rounds, count_proved = [], ShortlistPursuer._count_proved

    def counted(self, residuals, scores, listed):
        rounds.append((len(scores), count_proved(self, residuals, scores, listed)))
        return rounds[-1][1]

    monkeypatch.setattr("sparsefit.design.plan._WORTH_SHORTLISTING", 0)
    monkeypatch.setattr(ShortlistPursuer, "_count_proved", counted)
    return rounds


@pytest.mark.parametrize("layout", ["C", "F", "float32", "bumps", "weighted"])
@pytest.mark.parametrize(("solver", "charge"), [("mp", {}), ("omp", {}), ("penalized-mp", {"lam": 0.1})])
def test_a_shortlist_takes_the_textbook_atoms(shortlisted, random, layout, solver, charge):
    A = bumps(random, 130, 1500) if layout == "bumps" else random.standard_normal((130, 1500))
    A = np.asarray(A * random.uniform(0.1, 10, 1500), "f4" if layout == "float32" else "f8")
    A, y = np.asfortranarray(A) if layout == "F" else A, random.standard_normal(130)
    options, Z, z, trace = {}, A.astype(float), y, Recorder()
    if layout == "weighted":
        A, weights = A + 30 * np.cos(np.arange(1500)), np.arange(130.0) % 3
        options = {"row_weights": weights, "intercept": True}
        Z, z = (((own - weights @ own / weights.sum()).T * weights**0.5).T for own in (A, y))
    fit = sparsefit.solve(solver, A, y, steps=30, monitor=trace, **options, **charge)
    atoms, coef = textbook(solver, Z, z, 30, **charge)
    assert [atom - 1 for atom in trace.column("atom")[1:]] == atoms
    assert fit.coef == pytest.approx(coef, abs=1e-9)
    assert sparsefit.verify(fit, A, y).failures == []
    tried, kept = np.sum(shortlisted, axis=0)
    assert tried > kept == 30


@pytest.mark.parametrize("solver", ["mp", "omp"])
def test_a_shortlist_gives_every_point_of_a_path(shortlisted, random, solver):
    A, y = random.standard_normal((130, 1500)), random.standard_normal(130)
    fit = sparsefit.path(A, y, solver=solver, steps=40)
    plain = sparsefit.path(scipy.sparse.csc_array(A), y, solver=solver, steps=40)
    np.testing.assert_allclose(fit.coef.toarray(), plain.coef.toarray(), atol=1e-10)
    assert sparsefit.verify(fit, A, y).failures == []
    assert 1 < len(shortlisted) < 20


@pytest.mark.parametrize("lead", [1e-8, -1e-8, 0.0])
def test_a_rival_that_only_the_data_can_tell_from_the_pick(shortlisted, random, lead):
    """Atom 0 does not correlate with the signal, but does with its first residual, as well as atom 2."""
    basis = np.linalg.qr(random.standard_normal((130, 130)))[0]
    A = basis[:, 3:] @ random.standard_normal((127, 1500)) + basis[:, :1] * random.uniform(1, 2, 1500)
    y, A[:, 1] = basis[:, :2] @ [4, 1], basis[:, 0]
    share = 0.5 * (1 + lead)
    A[:, 0] = basis[:, :3] @ [-share / 4, share, -((1 - 17 / 16 * share**2) ** 0.5)]
    A[:, 2] = basis[:, :3] @ [0.5, 0.5, 0.5**0.5]
    assert np.flatnonzero(sparsefit.omp(A, y, 2).coef).tolist() == ([1, 2] if lead < 0 else [0, 1])
    assert shortlisted[0] == (2, 2 if lead < 0 else 1)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_a_shortlist_does_not_hide_a_column_out_of_range(shortlisted, random, scale):
    A = random.standard_normal((130, 1500))
    A[:, 6] *= scale
    with pytest.raises(sparsefit.InputError, match="column whose length is outside"):
        sparsefit.omp(A, A[:, 0], 3)


def test_a_shortlist_leaves_dependent_atoms_and_the_end_to_the_plain_loop(shortlisted, random):
    A = random.standard_normal((130, 6)) @ random.standard_normal((6, 1500))
    A[:, 7] += 1e-5 * random.standard_normal(130)
    A[:, 8], y = 0.0, random.standard_normal(130)
    fit = sparsefit.omp(A, y)
    assert (fit.status, fit.certificate.nonzeros) == ("orthogonal", 7)
    assert fit.coef[7] != 0
    assert not failures(fit, A, y)
    goal = (y @ y + fit.certificate.residual_energy) / 2
    steps = sparsefit.omp(scipy.sparse.csc_array(A), y, energy=goal).certificate.iterations
    assert sparsefit.omp(A, y, energy=goal).certificate.iterations == steps
    assert shortlisted
