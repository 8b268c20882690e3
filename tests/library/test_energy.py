"""The energy bound: basis pursuit denoising, and basis pursuit."""

import numpy as np
import pytest
import scipy.fft
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import sparsefit
from oracle import reference_of
from sparsefit import InputError
from sparsefit.convex import engine

RANDOM = np.random.default_rng(0)
WIDE = RANDOM.standard_normal((40, 120))
PLANTED = np.append(RANDOM.uniform(0.5, 2, 6), np.zeros(114))
CLEAN = WIDE @ PLANTED
NOISY = CLEAN + 0.1 * RANDOM.standard_normal(40)
TALL, SCATTERED = WIDE[:, :8], RANDOM.standard_normal(40)
GROUPS = np.arange(120) // 3
MODELS = {
    "plain": {},
    "positive": {"positive": True},
    "rows": {"standardize": True, "row_weights": RANDOM.uniform(0.5, 2, 40), "offset": SCATTERED},
    "weights": {"penalty_weights": RANDOM.choice([0.5, 1, 2, np.inf], 120), "unpenalized": [0, 9]},
    "groups": {"groups": GROUPS, "intercept": True},
    "orthonormal": {"groups": GROUPS, "orthonormalize": True},
    "joint": {"joint": True},
    "joint-positive": {"joint": True, "positive": True},
}


def solved(A, y, **keywords):
    is_grouped = {"groups", "group_size"} & keywords.keys()
    fit = sparsefit.solve("group-lasso" if is_grouped else "lasso", A, y, **keywords)
    assert sparsefit.verify(fit, A, y).failures == []
    return fit


def partial_transform(columns, count, is_complex):
    """A quarter of the rows of a transform, which counts its products; and a planted signal."""
    random, kind = np.random.default_rng(1), complex if is_complex else float
    forward, inverse = (scipy.fft.fft, scipy.fft.ifft) if is_complex else (scipy.fft.dct, scipy.fft.idct)
    seen = random.choice(columns, columns // 4, replace=False)

    def adjoint(residual):
        A.products += 2
        whole = np.zeros(columns, kind)
        whole[seen] = residual
        return inverse(whole, norm="ortho")

    A = LinearOperator((len(seen), columns), lambda b: forward(b, norm="ortho")[seen], adjoint, dtype=kind)
    A.products, planted = 0, np.zeros(columns, kind)
    planted[random.choice(columns, count, replace=False)] = random.standard_normal(
        count * (1 + is_complex)
    ).view(kind)
    return A, planted


def test_a_worked_example():
    # Each coefficient shrinks by lambda, so the energy is 2*lambda^2 + 0.5^2.
    fit = solved(np.eye(3), np.array([3, -2, 0.5]), energy=2.25)
    assert fit.coef.tolist() == [pytest.approx(2), pytest.approx(-1), 0]
    assert (fit.certificate.lam, fit.certificate.primal) == pytest.approx((1, 3))
    assert (fit.certificate.energy_excess, fit.certificate.least_energy, fit.dual_vectors) == (0, None, {})
    assert fit.certificate.objective == "||b||_1 subject to ||y - A b||^2 <= energy"


@pytest.mark.parametrize("energy", [0, 0.4])
@pytest.mark.parametrize("model", MODELS)
def test_the_optimum_is_that_of_a_conic_solver(model, energy):
    keywords = MODELS[model] | {"energy": energy}
    y = np.column_stack([NOISY, CLEAN + WIDE[:, 7]]) if "joint" in keywords else NOISY
    fit, reference = solved(WIDE, y, **keywords), reference_of(WIDE, y, **keywords)
    norm, length = reference.norm_and_length(fit.coef.ravel(), fit.intercept)
    assert fit.status == "optimal" and length <= energy**0.5 + 1e-12
    assert fit.certificate.primal == pytest.approx(float(norm), rel=1e-13)
    assert fit.certificate.primal == pytest.approx(
        float(reference.norm_and_length(*reference.solve())[0]), 2e-8
    )


def test_the_reported_lambda_gives_the_same_solution():
    fit = solved(WIDE, NOISY, energy=0.4)
    assert sparsefit.lasso(WIDE, NOISY, fit.certificate.lam).coef == pytest.approx(fit.coef, abs=1e-7)


@pytest.mark.parametrize("store", [np.asarray, aslinearoperator])
@pytest.mark.parametrize("keywords", [{}, {"positive": True}, {"standardize": True}, {"group_size": 2}])
def test_basis_pursuit_recovers_a_planted_signal_with_exact_zeros(store, keywords):
    fit = solved(store(WIDE), CLEAN, energy=0, **keywords)
    assert fit.status == "optimal" and np.count_nonzero(fit.coef) == 6
    assert fit.coef == pytest.approx(PLANTED, abs=1e-12)


def test_the_stored_dual_point_is_a_proof_in_two_lines():
    fit = solved(WIDE, CLEAN, energy=0)
    [theta] = fit.dual_vectors.values()
    assert np.abs(WIDE.T @ theta).max() <= 1 + 1e-14
    assert CLEAN @ theta == pytest.approx(PLANTED.sum(), rel=1e-13)


def test_coefficients_of_very_different_sizes_are_all_recovered():
    planted = PLANTED * 10.0 ** -(2 * (np.arange(120) % 6))
    fit = solved(WIDE, WIDE @ planted, energy=0)
    assert fit.status == "optimal" and np.array_equal(fit.coef != 0, planted != 0)
    assert fit.coef == pytest.approx(planted, abs=1e-14)


def test_a_complex_fourier_operator_too_large_to_factor_gives_the_planted_signal():
    A, planted = partial_transform(2**18, 300, is_complex=True)
    fit = solved(A, A @ planted, energy=0)
    assert fit.status == "optimal" and np.array_equal(fit.coef != 0, planted != 0)
    assert np.abs(fit.coef - planted).max() < 1e-11


@pytest.mark.parametrize(
    ("count", "noise", "most"), [(500, 5e-3, 200), (500, 0, 260), (500, 1e-7, 800), (960, 0, 1500)]
)
def test_the_search_on_an_operator_takes_few_products(count, noise, most):
    A, planted = partial_transform(2**14, count, is_complex=False)
    errors = noise * np.random.default_rng(2).standard_normal(A.shape[0])
    fit = solved(A, A @ planted + errors, energy=errors @ errors)
    assert fit.status == "optimal" and A.products <= most
    assert np.abs(fit.coef - planted).max() < 30 * noise + 1e-11


@pytest.mark.parametrize("energy", [1e-30, 1e-20, 1e-14, 1e-8])
@pytest.mark.parametrize("keywords", [{}, {"group_size": 3}])
def test_a_tiny_energy_is_solved_too(keywords, energy):
    fit = solved(WIDE, CLEAN, energy=energy, **keywords)
    assert fit.status == "optimal" and fit.coef == pytest.approx(PLANTED, abs=energy**0.5 + 1e-13)


@pytest.mark.parametrize("energy", [0, 1e-40])
def test_a_tolerance_of_zero_ends_at_the_limit_of_precision(energy):
    fit = solved(np.eye(3), np.array([3, -2, 0.5]), energy=energy, tol=0)
    assert fit.status == "precision-limit" and fit.coef == pytest.approx([3, -2, 0.5], abs=1e-15)


def test_an_energy_that_the_empty_fit_meets_selects_nothing():
    fit = solved(WIDE, NOISY, energy=NOISY @ NOISY * 1.01)
    assert (fit.status, fit.certificate.primal, fit.certificate.gap, fit.coef.any()) == (
        "optimal",
        0,
        0,
        False,
    )


@pytest.mark.parametrize(("A", "keywords"), [(TALL, {}), (np.abs(WIDE), {"positive": True}), (0 * TALL, {})])
def test_an_energy_out_of_reach_is_reported_with_the_least(A, keywords):
    from scipy.optimize import lsq_linear

    least = 2 * lsq_linear(A, SCATTERED, (0 if keywords else -np.inf, np.inf), "bvls").cost
    certificate = solved(A, SCATTERED, energy=0.99 * least, **keywords).certificate
    assert (certificate.status, certificate.gap) == ("energy-not-reached", None)
    assert (certificate.least_energy, certificate.energy_excess) == pytest.approx((least, least / 100))
    assert solved(A, SCATTERED, energy=1.001 * least, **keywords).status == "optimal"


def test_each_of_many_responses_has_its_own_outcome_and_dual_point():
    Y = np.column_stack([SCATTERED, TALL @ PLANTED[:8], 0 * CLEAN, TALL[:, 3]])
    fit = solved(TALL, Y, energy=0)
    assert fit.status.tolist() == ["energy-not-reached", "optimal", "optimal", "optimal"]
    assert list(fit.dual_vectors) == [1, 3]


def test_a_fit_that_is_cut_short_claims_no_gap():
    certificate = solved(WIDE, NOISY, energy=0, max_iter=2).certificate
    assert (certificate.status, certificate.gap, certificate.least_energy) == ("budget-exhausted", None, None)
    assert certificate.energy_excess == certificate.residual_energy > 0


@pytest.mark.parametrize(("y", "energy"), [(CLEAN, 0), (NOISY, 0.4)])
def test_certify_judges_coefficients_under_the_bound(y, energy):
    best = sparsefit.lasso(WIDE, y, energy=energy)
    assert sparsefit.certify(WIDE, y, best.coef, energy=energy).status == "optimal"
    shortest = np.linalg.lstsq(WIDE, y)[0]
    report, excess = (
        sparsefit.certify(WIDE, y, shortest, energy=energy),
        np.abs(shortest).sum() - best.certificate.primal,
    )
    assert report.suboptimal and (report.excess_lower, report.excess_upper) == pytest.approx((excess, excess))
    assert len(report.unproved_in) == 120 - best.certificate.nonzeros
    report = sparsefit.certify(WIDE, y, best.coef * (1 - 1e-9), energy=energy * (1 - 1e-6))
    assert (report.status, report.feasible) == ("not-proved", False) and "exceeds the bound" in report.broken[
        0
    ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"lam": 1}, "give only one"),
        ({"l1_bound": 1}, "give only one"),
        ({"ridge": 1}, "plain norm"),
        ({"loss": "huber", "huber_delta": 1}, "sum of squares"),
        ({"warm_start": PLANTED}, "starts from zero"),
        ({"algorithm": "cd"}, "need a lambda"),
        ({"sigma": 1}, "Use `energy`. It is the square"),
    ],
)
def test_what_a_bound_cannot_take_is_refused_with_the_reason(keywords, message):
    with pytest.raises(InputError, match=message):
        sparsefit.lasso(WIDE, NOISY, energy=1, **keywords)


def test_a_cold_start_at_a_tiny_lambda_keeps_its_support_small(monkeypatch):
    random, sizes, observe = np.random.default_rng(3), [], engine.observe

    def counted(problem, groups, values, *others, **keywords):
        sizes.append(np.count_nonzero(values))
        return observe(problem, groups, values, *others, **keywords)

    monkeypatch.setattr(engine, "observe", counted)
    A = random.standard_normal((300, 1500))
    assert sparsefit.lasso(A, A[:, :30] @ random.standard_normal(30), lambda_ratio=1e-6).status == "optimal"
    assert max(sizes) < 80
