"""Many signals, each with its own mask, level or start, against plain loops over them."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.optimize import nnls

import sparsefit
from oracle import claims_of, statement_of
from sparsefit.checker.check import check_claims
from sparsefit.selection.signals import Signals


def problem(rows=24, columns=40, count=12, seed=0):
    random = np.random.default_rng(seed)
    A = random.standard_normal((rows, columns)) * random.uniform(0.5, 3, columns) + 0.3
    B = random.standard_normal((columns, count)) * (random.uniform(size=(columns, count)) < 0.15)
    return A, A @ B + 0.1 * random.standard_normal((rows, count)), random


def bumps(rows, columns, width):
    """Atoms so alike that a refit often drops one."""
    return np.exp(
        -0.5 * (np.subtract.outer(np.linspace(0, 1, rows), np.linspace(0, 1, columns)) / width) ** 2
    )


@pytest.fixture
def redone(monkeypatch):
    """The responses that were solved alone."""
    responses, alone = [], Signals._alone
    monkeypatch.setattr(Signals, "_alone", lambda self, own: (responses.append(own), alone(self, own))[1])
    return responses


def assert_verified(fit, A, Y):
    verdict = sparsefit.verify(fit, A, Y)
    assert verdict.verified, verdict.failures


def assert_same(fit, response, alone):
    np.testing.assert_allclose(fit.coef[[response]].toarray()[0], alone.coef, atol=1e-6)
    assert fit.intercept[response] == pytest.approx(alone.intercept, abs=1e-6)
    assert fit.status[response] == alone.status


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("omp", {"steps": 5}),
        ("omp", {"steps": 5, "intercept": True, "offset": np.arange(24.0)}),
        ("omp", {"energy": 2.0, "standardize": True}),
        ("omp", {"steps": 7, "positive": True}),
        ("mp", {"steps": 30}),
        ("mp", {"steps": 30, "positive": True, "intercept": True}),
        ("penalized-mp", {"lambda_ratio": 0.3}),
        ("lasso", {"alpha": 0.2, "standardize": True}),
        ("lasso", {"l1_bound": 1.0}),
        ("lasso", {"energy": 1.0}),
        ("lasso", {"lam": 1.0, "loss": "huber", "huber_delta": 1.0}),
        ("group-lasso", {"lambda_ratio": 0.3, "group_size": 4}),
    ],
)
def test_a_masked_signal_gets_the_fit_of_its_own_rows(solver, options):
    A, Y, random = problem(count=4)
    weights = (random.uniform(size=Y.shape) < 0.7) * random.choice([1.0, 2.5], Y.shape)
    weights[:, 0] = 0
    Y[weights == 0] = np.nan
    fit = sparsefit.solve(solver, A, Y, row_weights=weights, **options)
    assert_verified(fit, A, Y)
    assert not fit.coef[[0]].nnz and fit.status[0] in ("optimal", "orthogonal", "stalled", "energy-reached")
    for response in range(1, 4):
        seen = weights[:, response] > 0
        own = options | {"row_weights": weights[seen, response]}
        own |= {"offset": options["offset"][seen]} if "offset" in options else {}
        assert_same(fit, response, sparsefit.solve(solver, A[seen], Y[seen, response], **own))


def test_masked_pursuits_tell_apart_atoms_that_single_precision_cannot(redone):
    A, Y, random = problem(count=40)
    A = np.column_stack([A, A * (1 + 1e-8 * random.standard_normal(A.shape))])
    masks = random.uniform(size=Y.shape) < 0.8
    fit = sparsefit.omp(scipy.sparse.csc_array(A), Y, 3, row_weights=masks)
    assert not redone
    for response, seen in enumerate(masks.T):
        assert_same(fit, response, sparsefit.omp(A[seen], Y[seen, response], 3))


@pytest.mark.parametrize("options", [{"steps": 36}, {"energy": 0.5, "intercept": True, "standardize": True}])
def test_a_batch_of_omp_tells_apart_atoms_that_single_precision_cannot(options, redone):
    A, Y, random = problem(rows=60, columns=70, count=8)
    A = np.column_stack([A, A[:, :30] * (1 + 1e-8 * random.standard_normal((60, 30)))])
    options = options | {"row_weights": random.uniform(0.5, 2, 60)}
    fit = sparsefit.omp(A, Y, **options)
    assert not redone
    assert_verified(fit, A, Y)
    for response, y in enumerate(Y.T):
        assert_same(fit, response, sparsefit.omp(A, y, **options))


@pytest.mark.parametrize("scale", [1.0, 1e-100, 1e100])
@pytest.mark.parametrize("shared", [0.0, 30.0])
def test_a_batch_of_omp_picks_rightly_while_the_residual_falls_and_coefficients_cancel(shared, scale, redone):
    """Sixteen bits hold neither the last correlations beside the first, nor coefficients far past ||y||."""
    random = np.random.default_rng(3)
    A = random.standard_normal((90, 300)) + shared * random.standard_normal((90, 1))
    sizes = np.geomspace(1, 1e-4, 20).repeat(2) * np.resize([1, -1], 40)
    Y = scale * np.column_stack([A[:, random.permutation(300)[:40]] @ sizes for _ in range(6)])
    fit = sparsefit.omp(A, Y, 34)
    assert not redone
    assert_verified(fit, A, Y)
    for response, y in enumerate(Y.T):
        alone = sparsefit.omp(A, y, 34).coef
        np.testing.assert_allclose(fit.coef[[response]].toarray()[0] / scale, alone / scale, atol=1e-9)


def test_a_batch_of_omp_stops_at_exact_fits_and_breaks_ties_for_the_first_atom(redone):
    A, _, random = problem(rows=40, columns=12)
    B = random.standard_normal((12, 10)) * (random.uniform(size=(12, 10)) < 0.2)
    fit = sparsefit.omp(np.column_stack([A, -3 * A]), A @ B, 9)
    assert not redone and set(fit.status) == {"orthogonal"}
    np.testing.assert_array_equal(fit.points["iterations"], np.count_nonzero(B, axis=0))
    np.testing.assert_allclose(fit.coef.toarray(), np.vstack([B, 0 * B]).T, atol=1e-13)


def test_a_batch_of_omp_gives_the_energy_as_written_where_large_terms_cancel():
    _, Y, _ = problem(rows=60, count=6)
    A, Y = bumps(60, 50, 0.05) + 1e3, Y + 1e9
    assert_verified(sparsefit.omp(A, Y, 12, intercept=True), A, Y)


@pytest.mark.parametrize(
    "options",
    [
        {"lam": 2.0, "penalty_weights": np.linspace(0.5, 2, 40)},
        {"lambda_ratio": 0.02, "intercept": True, "offset": np.arange(24.0)},
        {"alpha": 0.1, "positive": True},
        {"l1_bound": 0.7, "intercept": True},
        {"energy": 0.5},
    ],
)
def test_the_masked_lasso_is_a_batch(options, redone):
    A, Y, random = problem()
    weights = (random.uniform(size=Y.shape) < 0.7) * random.uniform(0.5, 3, Y.shape)
    fit = sparsefit.lasso(A, Y, row_weights=weights, **options)
    assert set(fit.status) == {"optimal"} and len(redone) <= 1
    assert_verified(fit, A, Y)
    for response in range(3):
        alone = sparsefit.lasso(A, Y[:, response], row_weights=weights[:, response], **options)
        assert fit.points["primal"][response] == pytest.approx(alone.certificate.primal, rel=2e-8)


@pytest.mark.parametrize("options", [{}, {"positive": True, "intercept": True}])
def test_basis_pursuit_is_a_batch(options, redone):
    A, _, random = problem(rows=30)
    B = random.uniform(1, 2, (40, 20)) * (random.uniform(size=(40, 20)) < 0.08)
    fit = sparsefit.lasso(A, A @ B, energy=0, **options)
    assert set(fit.status) == {"optimal"} and not redone
    np.testing.assert_allclose(fit.coef.toarray(), B.T, rtol=1e-12)
    assert_verified(fit, A, A @ B)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_signal_that_has_no_best_intercept_is_named(loss):
    A, Y, _ = problem(count=4)
    masks = (Y < 0) | (np.arange(4) != 2)
    with pytest.raises(sparsefit.InputError, match=r"response 3 .* no intercept is the best"):
        sparsefit.lasso(A, 1.0 * (Y > 0), 1.0, loss=loss, row_weights=masks, intercept=True)


def test_atoms_that_a_mask_hides_or_makes_constant_are_skipped(redone):
    _, Y, random = problem(rows=8, count=30)
    A = np.column_stack([np.eye(8), np.tri(8), np.full(8, 0.1)])
    masks = random.uniform(size=Y.shape) < 0.4
    for intercept in (False, True):
        assert_verified(sparsefit.omp(A, Y, 2, row_weights=masks, intercept=intercept), A, Y)
    assert not redone


def test_masks_serve_complex_signals_and_labels():
    A, Y, random = problem(count=3)
    masks = (random.uniform(size=Y.shape) < 0.8) & [False, True, True]
    for response, options in ((Y + 1j * Y[::-1], {}), (1.0 * (Y > 0), {"loss": "logistic"})):
        hidden = np.where(masks, response, np.nan)
        fit = sparsefit.lasso(A, hidden, [1.0, 2.0, 3.0], row_weights=masks, intercept=True, **options)
        assert_verified(fit, A, hidden)
        seen = masks[:, 2]
        assert_same(fit, 2, sparsefit.lasso(A[seen], response[seen, 2], 3.0, intercept=True, **options))


def test_one_signal_may_have_gaps_where_it_has_no_weight():
    A, Y, random = problem(count=1)
    seen = random.uniform(size=24) < 0.7
    y = np.where(seen, Y[:, 0], np.nan)
    fit = sparsefit.omp(A, y, 4, row_weights=seen)
    assert_verified(fit, A, y)
    assert_same(sparsefit.omp(A, y[:, None], 4, row_weights=seen[:, None]), 0, fit)


@pytest.mark.parametrize(
    ("solver", "name", "values", "options"),
    [
        ("lasso", "lam", [0.0, 1.0, 30.0, 1e9], {}),
        ("lasso", "lam", [0.0, 1.0, 30.0, 0.0], {"positive": True}),
        ("lasso", "alpha", [0.1, 0.2, 0.3, 0.4], {"l1_ratio": 0.5}),
        ("lasso", "l1_bound", [0.0, 0.5, 1.0, 1e3], {"penalty_weights": np.linspace(0.5, 2, 12)}),
        ("lasso", "l1_bound", [0.1, 0.5, 1.0, 1e3], {"positive": True, "standardize": True}),
        ("lasso", "energy", [1e9, 20.0, 5.0, 0.0], {"intercept": True}),
        ("group-lasso", "lambda_ratio", [0.1, 0.2, 0.5, 1.0], {"group_size": 3}),
        ("penalized-mp", "lam", [1.0, 5.0, 20.0, 1e9], {"steps": 20}),
        ("omp", "steps", [0, 1, 5, 3], {}),
        ("omp", "steps", [0, 1, 5, 3], {"row_weights": np.ones((24, 4))}),
        ("mp", "energy", [1e9, 5.0, 1.0, 0.0], {"steps": 25}),
    ],
)
def test_each_response_has_its_own_level(solver, name, values, options):
    A, Y, _ = problem(columns=12, count=4)
    fit = sparsefit.solve(solver, A, Y, **{name: values}, **options)
    assert_verified(fit, A, Y)
    options = {key: value for key, value in options.items() if key != "row_weights"}
    for response, value in enumerate(values):
        assert_same(fit, response, sparsefit.solve(solver, A, Y[:, response], **{name: value}, **options))


def test_levels_with_names_follow_the_responses():
    A, Y, _ = problem(count=2)
    frame = pd.DataFrame(Y, columns=["a", "b"])
    assert sparsefit.lasso(A, frame, pd.Series({"b": 2.0, "a": 1.0})).lambdas.tolist() == [1.0, 2.0]
    with pytest.raises(sparsefit.InputError, match="no value for the response 'b'"):
        sparsefit.lasso(A, frame, {"a": 1.0, "c": 2.0})
    with pytest.raises(sparsefit.InputError, match="another order"):
        sparsefit.lasso(A, frame, 1.0, row_weights=frame[["b", "a"]].abs())


@pytest.mark.parametrize(
    ("solver", "options", "message"),
    [
        ("lasso", {"lam": [1.0, 2.0]}, "2 values for 3 responses"),
        ("lasso", {"lam": [1.0, 2.0, 3.0], "joint": True}, "3 values for one fit"),
        ("lasso", {"lam": [1.0, np.nan, 2.0]}, "nan for response 2"),
        ("omp", {"steps": [1, 2.5, 2]}, "2.5 for response 2"),
        ("omp", {"row_weights": np.ones((3, 24))}, r"shape \(3, 24\)"),
        ("omp", {"row_weights": -np.eye(24, 3, -1)}, "row 2 of response 1"),
        ("omp", {"row_weights": np.ones((24, 3)), "joint": True}, "one fit"),
        ("omp", {"positive": True, "joint": True}, "share no support"),
        ("lasso", {"lam": 1.0, "warm_start": np.zeros((2, 40))}, "each of the 3 responses"),
    ],
)
def test_what_does_not_match_the_responses_is_refused(solver, options, message):
    with pytest.raises(sparsefit.InputError, match=message):
        sparsefit.solve(solver, *problem(count=3)[:2], **options)


def test_a_gap_that_is_not_masked_is_refused_by_its_place():
    A, Y, _ = problem()
    Y[3, 7] = np.nan
    with pytest.raises(sparsefit.InputError, match="response 8 has NaN in row 4"):
        sparsefit.omp(A, Y, 2, row_weights=np.ones(Y.shape))


def test_warm_starts_are_used_and_change_no_answer(redone):
    A, Y, _ = problem()
    cold = sparsefit.lasso(A, Y, 2.0, standardize=True)
    near = sparsefit.lasso(A, Y, 3.0, standardize=True)
    for start in (near, near.coef.toarray(), np.ones(40), np.full((12, 40), 1e200)):
        warm = sparsefit.lasso(A, Y, 2.0, standardize=True, warm_start=start)
        np.testing.assert_allclose(warm.coef.toarray(), cold.coef.toarray(), atol=1e-9)
    assert not redone
    assert set(sparsefit.lasso(A, Y, 2.0, standardize=True, warm_start=cold, max_iter=0).status) == {
        "optimal"
    }


def plain_non_negative_omp(A, y, steps):
    chosen, b = [], np.zeros(A.shape[1])
    for _ in range(steps):
        scores = A.T @ (y - A @ b) / np.linalg.norm(A, axis=0)
        if scores.max() < 1e-11:
            break
        chosen.append(scores.argmax())
        b[chosen] = nnls(A[:, chosen], y)[0]
    return b, len(chosen)


@pytest.mark.parametrize("A", [problem()[0], bumps(60, 50, 0.04), bumps(80, 200, 0.05)], ids=range(3))
def test_non_negative_omp_is_the_plain_loop(A):
    random = np.random.default_rng(1)
    B = random.uniform(size=(A.shape[1], 15)) * (random.uniform(size=(A.shape[1], 15)) < 0.3)
    Y = A @ B + 0.01 * random.standard_normal((len(A), 15))
    many = sparsefit.omp(A, Y, 22, positive=True)
    masked = sparsefit.omp(A, Y, 22, positive=True, row_weights=np.ones(Y.shape))
    assert (many.points["nonzeros"] < many.points["iterations"]).any()
    for response, y in enumerate(Y.T):
        expected, steps = plain_non_negative_omp(A, y, 22)
        one = sparsefit.omp(A, y, 22, positive=True)
        np.testing.assert_allclose(one.coef, expected, atol=1e-7)
        assert one.certificate.iterations == steps and (one.coef >= 0).all()
        assert_same(many, response, one)
        assert_same(masked, response, one)
    for fit, response in ((many, Y), (masked, Y), (one, y)):
        assert_verified(fit, A, response)
    path = sparsefit.path(A, y, solver="omp", steps=22, positive=True)
    for step, row in enumerate(path.coef.toarray()):
        np.testing.assert_allclose(row, plain_non_negative_omp(A, y, step)[0], atol=1e-7)


@pytest.mark.parametrize("solver", ["mp", "omp"])
def test_a_non_negative_pursuit_ends_at_non_negative_least_squares(solver):
    A, Y, _ = problem(rows=40, columns=12, count=1)
    A, y = A + 1, Y[:, 0] + A.sum(axis=1) / 4 + 3
    fit = sparsefit.solve(solver, A, y, positive=True)
    assert fit.status == "orthogonal"
    np.testing.assert_allclose(fit.coef, nnls(A, y)[0], atol=1e-9)
    assert_verified(fit, A, y)
    assert_verified(sparsefit.cv(A, y, 3, solver=solver, steps=15, positive=True), A, y)


@pytest.mark.parametrize(
    ("shape", "noise"), [((50, 8), 0.1), ((50, 8), 0.0), ((12, 30), 1.0), ((12, 30), 0.0)]
)
def test_non_negative_least_squares_is_a_batch(shape, noise, redone):
    random = np.random.default_rng(2)
    A = random.uniform(size=shape)
    Y = A @ np.maximum(random.standard_normal((shape[1], 60)), 0) + noise * random.standard_normal(
        (len(A), 60)
    )
    fit = sparsefit.lasso(A, Y, 0.0, positive=True)
    assert set(fit.status) == {"optimal"} and len(redone) <= 3
    expected = [nnls(A, y)[1] ** 2 / 2 for y in Y.T]
    np.testing.assert_allclose(fit.points["primal"], expected, rtol=1e-9, atol=1e-20)
    assert_verified(fit, A, Y)


@pytest.mark.parametrize("bound", [{"l1_bound": 1.5}, {"energy": 0.3}])
def test_a_bound_is_a_batch(bound, redone):
    A, Y, _ = problem(count=60)
    A = np.column_stack([A, A[:, :3], np.zeros(24)])
    fit = sparsefit.lasso(A, Y, **bound)
    assert set(fit.status) == {"optimal"} and len(redone) <= 3
    assert_verified(fit, A, Y)
    for response in range(5):
        alone = sparsefit.lasso(A, Y[:, response], **bound).certificate
        assert fit.points["primal"][response] == pytest.approx(alone.primal, rel=2e-8)


@pytest.mark.parametrize("options", [{"solver": "omp", "steps": 3}, {"solver": "lasso", "alpha": 0.1}])
def test_masked_signals_that_time_did_not_reach_have_true_figures(options):
    A, Y, random = problem(count=5)
    masks = (random.uniform(size=Y.shape) < 0.7) & (np.arange(5) != 2)
    fit = sparsefit.solve(A=A, y=Y, row_weights=masks, time_limit=0, **options)
    assert fit.certificate.status == "budget-exhausted"
    assert_verified(fit, A, Y)


def refutations(fit, A, Y, forge):
    statement, claimed = statement_of(fit, A, Y, fit.row_weights), claims_of(fit)
    table = claimed.coefficients(np.arange(Y.shape[1]))
    claimed.figures, claimed.coefficients = (
        {name: own.copy() for name, own in claimed.figures.items()},
        table.__getitem__,
    )
    forge(table, claimed.figures, statement)
    return " ".join(check_claims(statement, claimed).failures)


def test_forged_claims_are_found_in_a_batch():
    A, Y, random = problem(columns=10)
    masks = (random.uniform(size=Y.shape) < 0.7) & (np.arange(12) != 4)
    masked = sparsefit.omp(A, Y, np.arange(12) % 3 + 1, row_weights=masks)
    assert "coefficients at point 5" in refutations(masked, A, Y, lambda table, *_: table[4].fill(1))
    assert "residual_energy at point 8" in refutations(masked, A, Y, lambda *a: a[2].masks[:, 7].fill(1))
    assert "status at point 1" in refutations(masked, A, Y, lambda *a: a[2].options["steps"].reverse())

    free = sparsefit.omp(A, Y, 8)
    assert "feasibility" in refutations(free, A, Y, lambda *a: a[2].options.update(positive=True))

    bounded = sparsefit.lasso(A, Y, l1_bound=np.linspace(0.1, 0.2, 12))
    assert "feasibility at point" in refutations(bounded, A, Y, lambda *a: a[2].options["l1_bound"].reverse())


def test_a_fit_that_leaves_out_a_useful_column_is_not_optimal_among_many():
    A, Y, _ = problem(columns=10)
    best = sparsefit.lasso(A, Y, 0.0, positive=True)
    column = best.coef[[6]].indices[0]
    short = np.insert(nnls(np.delete(A, column, axis=1), Y[:, 6])[0], column, 0.0)

    def forge(table, figures, _):
        table[6], figures["nonzeros"][6] = short, np.count_nonzero(short)
        figures["residual_energy"][6] = np.sum((Y[:, 6] - A @ short) ** 2)
        figures["primal"][6] = figures["dual"][6] = figures["residual_energy"][6] / 2

    assert "status optimal: gap against its target at point 7" in refutations(best, A, Y, forge)


@pytest.mark.parametrize("shift", [-1.0, 1.0])
def test_many_short_residuals_keep_their_weights_and_intercepts(shift):
    """Enough responses for the loop of small matrices, with a support that is mostly empty or mostly full."""
    A, _, random = problem(rows=30, columns=7)
    Y = A @ (shift + random.standard_normal((7, 70))) + 5 + random.standard_normal((30, 70))
    weights = random.uniform(size=30)
    fit = sparsefit.lasso(A, Y, 0.0, positive=True, intercept=True, row_weights=weights)
    assert_verified(fit, A, Y)
    Z, centred = (np.sqrt(weights)[:, None] * (X - np.average(X, axis=0, weights=weights)) for X in (A, Y))
    np.testing.assert_allclose(fit.coef.toarray(), [nnls(Z, y)[0] for y in centred.T], atol=1e-10)
