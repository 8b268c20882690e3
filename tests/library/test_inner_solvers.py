"""Each inner solver on its own, against optimality conditions and Gram matrices written in plain NumPy."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from sparsefit.convex import inner, working_set
from sparsefit.convex.descents import Model
from sparsefit.convex.inner import InnerSolver
from sparsefit.convex.working_set import WorkingSet
from sparsefit.design.in_memory import in_memory
from sparsefit.design.sparse_columns import SparseColumns
from sparsefit.kernels import compiled
from sparsefit.losses.curvature import Curvature
from sparsefit.model.data import Data
from sparsefit.model.penalty import Penalty
from sparsefit.options import Options

HEIGHT, WIDTH = 150, 120  # wider than the sets that always go to a direct method
LAMBDAS = np.array([30.0, 12.0, 5.0, 2.0])
SINGLES = Penalty(np.arange(WIDTH + 1), np.ones(WIDTH))
GROUPS = Penalty(np.array([0, 1, 3, 8, *range(20, WIDTH + 1, 4)]), np.linspace(1, 3, 29))
EXACTLY_SOLVED = {
    "lasso": SINGLES,
    "weighted": replace(SINGLES, weights=np.r_[0, 0, np.linspace(0.5, 2, WIDTH - 2)]),
    "elastic-net": replace(SINGLES, ridges=np.full(WIDTH, 3.0)),
    "positive": replace(SINGLES, positive=True),
}
PENALTIES = EXACTLY_SOLVED | {
    "group": GROUPS,
    "sparse-group": replace(GROUPS, l1s=np.ones(29), ridges=np.full(29, 0.5)),
    "positive-group": replace(GROUPS, positive=True),
    "huber": replace(SINGLES, smooth="huber", delta=0.05),
    "pseudo-huber": replace(SINGLES, smooth="pseudo-huber", delta=0.05),
}
GAP = 1e-13  # asked of descent, as a share of the objective
SINGLE_EPSILON = float(np.finfo(np.float32).eps)


@pytest.fixture
def data(random):
    """Correlated columns, half zeros, with means."""
    A = random.standard_normal((HEIGHT, WIDTH)) + random.standard_normal((HEIGHT, 1)) + 0.3
    A *= random.random(A.shape) < 0.5
    return A, A[:, ::9] @ random.standard_normal(14) + random.standard_normal(HEIGHT)


def violation(Z, y, b, penalty, lam):
    """The largest entry of b - prox(b + Z'r), or of a smooth objective's gradient: zero at optima alone."""
    ridge = 0 if penalty.ridges is None else penalty.ridges.repeat(np.diff(penalty.starts))
    l1 = 0 if penalty.l1s is None else penalty.l1s.repeat(np.diff(penalty.starts))
    pull = Z.T @ (y - Z @ b) - ridge * b
    if penalty.smooth == "huber":
        return np.abs(pull - lam * np.clip(b / penalty.delta, -1, 1)).max()
    if penalty.smooth == "pseudo-huber":
        return np.abs(pull - lam * b / np.hypot(b, penalty.delta)).max()
    moved = np.maximum(b + pull, 0) if penalty.positive else b + pull
    moved = np.sign(moved) * np.maximum(np.abs(moved) - l1, 0)
    for (first, end), weight in zip(pairwise(penalty.starts), penalty.weights, strict=True):
        length = np.linalg.norm(moved[first:end])
        moved[first:end] *= 1 - lam * weight / length if length > lam * weight else 0
    return np.abs(b - moved).max()


def assert_exact(Z, y, b, penalty, lam):
    assert violation(Z, y, b, penalty, lam) <= 1e-12 * np.abs(Z.T @ y).max()


def assert_within_gap(Z, y, b, penalty, lam):
    """An objective within g of the least puts each correlation within ||z||*sqrt(2g) of its optimal value."""
    assert violation(Z, y, b, penalty, lam) <= np.linalg.norm(Z, axis=0).max() * np.sqrt(GAP * y @ y)


def model_at(Z, y, b):
    residual = y - Z @ b
    return Model(b, Z.T @ residual, float(residual @ residual), float(np.linalg.norm(y)))


def active_set_on(Z, penalty):
    solver = compiled.ActiveSet()
    solver.attach(Z.T @ Z, penalty.terms, np.arange(Z.shape[1]))
    return solver


def active_set_making_rows(Z, penalty):
    """A row that is read before it is made spoils the answer."""
    solver, width = compiled.ActiveSet(), Z.shape[1]
    solver.attach_columns(Z.T.copy(), np.full((width, width), np.nan), penalty.terms, np.arange(width))
    return solver


def solve_path(solver, Z, y, start, lambdas=LAMBDAS, work=np.inf):
    model, out = model_at(Z, y, start.copy()), np.empty((len(lambdas), len(start)))
    done = solver.solve_path(lambdas, model.values, model.gradient, model.size, out, work)
    assert model.gradient == pytest.approx(Z.T @ (y - Z @ model.values), abs=1e-9)
    return out[:done]


@pytest.mark.parametrize("columns", ["independent", "repeated", "more-than-rows"])
@pytest.mark.parametrize("name", EXACTLY_SOLVED)
@pytest.mark.parametrize("attached", [active_set_on, active_set_making_rows])
def test_active_set_follows_a_path(attached, name, columns, data):
    Z, y = (part[:20] for part in data) if columns == "more-than-rows" else data
    if columns == "repeated":
        Z[:, 10:13] = np.column_stack([Z[:, 9], -Z[:, 18], np.zeros(HEIGHT)])
    path = solve_path(attached(Z, PENALTIES[name]), Z, y, np.zeros(WIDTH))
    for lam, b in zip(LAMBDAS, path, strict=True):
        assert_exact(Z, y, b, PENALTIES[name], lam)


def test_active_set_keeps_its_factor_when_columns_move_or_leave(data, random):
    Z, y = data
    solver = active_set_on(Z, SINGLES)
    b = solve_path(solver, Z, y, np.zeros(WIDTH))[-1]
    assert solver.size == np.count_nonzero(b)
    kept = random.permutation(WIDTH)[:80]
    positions = np.full(WIDTH, -1)
    positions[kept] = np.arange(80)
    Z, penalty = Z[:, kept], SINGLES.restricted(kept)
    solver.attach(Z.T @ Z, penalty.terms, positions)
    assert solver.size == np.count_nonzero(b[kept]) < np.count_nonzero(b)
    assert_exact(Z, y, solve_path(solver, Z, y, b[kept], LAMBDAS[-1:])[0], penalty, LAMBDAS[-1])


@pytest.mark.parametrize("attached", [active_set_on, active_set_making_rows])
def test_active_set_stops_when_its_work_is_spent_and_goes_on_from_any_start(attached, data, random):
    Z, y = data
    solver = attached(Z, SINGLES)
    assert len(solve_path(solver, Z, y, np.zeros(WIDTH), work=1.0)) == 1
    assert_exact(Z, y, solve_path(solver, Z, y, random.standard_normal(WIDTH))[-1], SINGLES, LAMBDAS[-1])


@pytest.mark.parametrize("options", [{}, {"standardize": True, "row_weights": np.arange(23) % 3}])
def test_a_small_wide_path_takes_one_round_and_no_gram_matrix(options, random, monkeypatch):
    A, y = random.standard_normal((23, 203)) + 1, random.standard_normal(23)
    monkeypatch.setattr(WorkingSet, "gram", None)
    fit = sparsefit.path(A, y, n_lambdas=20, **options)
    assert set(fit.status) == {"optimal"}
    assert fit.points["iterations"].max() == 1
    assert sparsefit.verify(fit, A, y)


def test_active_set_solves_each_response_afresh(data, random):
    Z, y = data
    responses = np.array([y, -2 * y, 0 * y, random.standard_normal(HEIGHT)])
    out = np.empty((4, WIDTH))
    sizes = np.linalg.norm(responses, axis=1)
    active_set_on(Z, SINGLES).solve_each(LAMBDAS, responses @ Z, sizes, out, np.inf, False)
    for response, b, lam in zip(responses, out, LAMBDAS, strict=True):
        assert_exact(Z, response, b, SINGLES, lam)


def descend(quadratic, direct, model, penalty, lam):
    descent = compiled.Descent(penalty.terms, quadratic, direct)
    descent.start(model.values, model.gradient, model.energy)
    descent.solve(lam, GAP, 0.0, np.inf, -1)
    b, correlation = np.empty((2, len(model.values)))
    descent.write(b, correlation)
    return b, correlation, descent.reached


@pytest.mark.parametrize("start", ["zero", "anywhere"])
@pytest.mark.parametrize("form", ["gram", "gram-direct", "dense", "sparse", "sparse-centred"])
@pytest.mark.parametrize("name", PENALTIES)
def test_descent(name, form, start, data, random):
    A, y = data
    means = A.mean(axis=0) * (form == "sparse-centred")
    Z = A - means
    if form.startswith("gram"):
        quadratic = compiled.Quadratic.dense(Z.T @ Z, True)
    elif form == "dense":
        quadratic = compiled.Quadratic.dense(Z.T.copy(), False)
    else:
        quadratic = SparseColumns(scipy.sparse.csc_array(A), means, HEIGHT).quadratic()
    model = model_at(Z, y, random.random(WIDTH) * (start == "anywhere"))
    b, correlation, reached = descend(quadratic, form == "gram-direct", model, PENALTIES[name], 5.0)
    if start == "anywhere":
        # The gradient so far away is rounded by more than GAP allows. A new anchor corrects that.
        assert_within_gap(Z, y, b, PENALTIES[name], 5.0)
        b, correlation, reached = descend(quadratic, False, model_at(Z, y, b), PENALTIES[name], 5.0)
    assert reached
    assert correlation == pytest.approx(Z.T @ (y - Z @ b), abs=1e-9)
    assert_within_gap(Z, y, b, PENALTIES[name], 5.0)


@pytest.mark.parametrize(
    "penalty",
    [
        GROUPS,
        replace(GROUPS, l1s=np.ones(29)),
        replace(GROUPS, positive=True),
        replace(GROUPS, weights=np.r_[1, 1, 0, np.ones(26)]),
        Penalty(np.array([0, 70, *range(75, WIDTH + 1, 5)]), np.ones(11)),
    ],
    ids=["plain", "sparse", "positive", "unpenalized", "large"],
)
def test_descent_that_is_costly_enough_to_finish_on_the_lengths_of_groups(penalty, data):
    # Rows of zeros add work, and no rounding.
    Z, y = (np.concatenate([part, *[0 * part] * 63]) for part in data)
    quadratic = compiled.Quadratic.dense(Z.T.copy(), False)
    b, _, reached = descend(quadratic, False, model_at(Z, y, np.zeros(WIDTH)), penalty, 5.0)
    assert reached
    assert_within_gap(*data, b, penalty, 5.0)


@pytest.mark.parametrize("name", PENALTIES)
def test_descent_on_float32_columns_is_corrected_by_a_fresh_gradient(name, data):
    Z, y = data
    quadratic = compiled.Quadratic.single(Z.T.astype(np.float32, order="C"))
    rough = descend(quadratic, False, model_at(Z, y, np.zeros(WIDTH)), PENALTIES[name], 5.0)[0]
    blur = SINGLE_EPSILON * (np.abs(Z).T @ np.abs(Z) @ np.abs(rough)).max()
    assert violation(Z, y, rough, PENALTIES[name], 5.0) <= blur
    fine = descend(quadratic, False, model_at(Z, y, rough), PENALTIES[name], 5.0)[0]
    assert_within_gap(Z, y, fine, PENALTIES[name], 5.0)


def problem_of(A, y, **options):
    return Data.of(in_memory(A), y, Options(**options), "group_size" in options).problem()


def plain_gram(columns, weights, centre):
    columns = columns - centre * np.average(columns, axis=0, weights=weights)
    return columns.T @ (weights[:, None] * columns)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("storage", ["dense", "sparse", "gram-alone", "in-steps"])
def test_a_working_set_keeps_its_gram_matrix_right(storage, centre, weighted, data, random, monkeypatch):
    A, y = data
    weights = random.uniform(0.5, 2, HEIGHT) if weighted else np.ones(HEIGHT)
    stored = scipy.sparse.csc_array(A) if storage == "sparse" else A
    options = {"row_weights": weights} if weighted else {}
    if storage == "gram-alone":
        monkeypatch.setattr(WorkingSet, "_columns_fit", lambda self, extra: False)
    if storage == "in-steps":
        monkeypatch.setattr(working_set, "_LONGEST_PRODUCT", 1.0)
    working = WorkingSet(problem_of(stored, y, group_size=2, intercept=centre, **options))
    lengths = np.sqrt(plain_gram(A, weights, centre).diagonal())

    def check(groups, weights):
        index = (2 * np.array(groups)[:, None] + [0, 1]).ravel()
        assert working.groups.tolist() == list(groups)
        assert np.flatnonzero(working.contains).tolist() == sorted(groups)
        assert working.index.tolist() == index.tolist()
        assert len(working.penalty.weights) == len(groups)
        assert working.norms == pytest.approx(lengths[index])
        assert np.allclose(working.gram(), plain_gram(A[:, index], weights, centre), rtol=0, atol=1e-10)
        assert (working.columns is None) == (storage == "gram-alone")

    working.change(np.array([7, 2, 30]))
    check([7, 2, 30], weights)
    working.change(np.array([4]))  # It is dropped before the Gram matrix has been extended to it.
    positions = working.change(np.array([59, 0]), np.array([False, True, True, False]))
    assert positions.tolist() == [-1, -1, 0, 1, 2, 3, -1, -1]
    check([2, 30, 59, 0], weights)
    assert working.spread(np.array([60, 14, 1]), np.array([1.0, 2, 3])).tolist() == [0, 0, 1, 0, 0, 0, 0, 3]
    if storage != "gram-alone":  # It would take every column at this size.
        working.change(np.arange(8, 30))
        working.change(np.arange(31, 50))
    groups = working.groups.tolist()
    check(groups, weights)
    curvature = random.uniform(0.01, 0.25, HEIGHT)
    working.reweight(Curvature(curvature))
    check(groups, curvature)
    working.change(np.array([5]), np.arange(len(groups)) > 0)
    check([*groups[1:], 5], curvature)


def forced_solver(monkeypatch, A, y, penalty, method):
    """The solver on an empty working set, and that set."""
    stored = scipy.sparse.csc_array(A) if method == "sparse-columns" else A
    working = WorkingSet(replace(problem_of(stored, y), penalty=penalty))
    if method == "float32-columns":
        monkeypatch.setattr(working_set, "_CACHED_CELLS", 0)
    if method == "paired-columns":
        monkeypatch.setattr(inner, "_WORTH_A_THREAD", 0)
        monkeypatch.setenv("OMP_NUM_THREADS", "2")
    chosen = "columns" if method.endswith("columns") else method
    monkeypatch.setattr(InnerSolver, "_choose", lambda *arguments: (chosen, np.inf))
    return InnerSolver(working), working


DESCENTS = ("direct", "gram", "columns", "float32-columns", "sparse-columns", "paired-columns")
FORCED = [("active-set", name) for name in EXACTLY_SOLVED]
FORCED += [(method, name) for method in DESCENTS for name in PENALTIES]


@pytest.mark.parametrize(("method", "name"), FORCED)
def test_each_method_solves_a_path_as_its_set_changes(method, name, data, monkeypatch):
    A, y = data
    penalty = PENALTIES[name]
    solver, working = forced_solver(monkeypatch, A, y, penalty, method)
    solver.moved(working.change(penalty.everything[::2].copy()))
    b = np.zeros(len(working.index))
    for is_last in (False, True):
        Z = A[:, working.index]
        path = solver.solve(model_at(Z, y, b), LAMBDAS, len(LAMBDAS), GAP, 0.0, False)
        for row, (lam, b) in enumerate(zip(LAMBDAS, path, strict=True)):
            if method == "float32-columns":
                b = solver.solve(model_at(Z, y, b), LAMBDAS[row : row + 1], 1, GAP, 0.0, False)[0]
            (assert_exact if method == "active-set" else assert_within_gap)(Z, y, b, working.penalty, lam)
        if not is_last:
            index = working.index
            solver.moved(working.change(penalty.everything[1::2].copy(), np.arange(len(working.groups)) != 1))
            b = working.spread(index, b)


def test_descent_that_overruns_its_allowance_hands_over(data, monkeypatch):
    Z, y = data
    solver, working = forced_solver(monkeypatch, Z, y, SINGLES, "columns")
    choices = iter([("columns", 1.0), ("active-set", np.inf)])
    monkeypatch.setattr(InnerSolver, "_choose", lambda *arguments: next(choices))
    working.change(SINGLES.everything)
    b = solver.solve(model_at(Z, y, np.zeros(WIDTH)), LAMBDAS[-1:], 1, GAP, 0.0, False)[0]
    assert next(choices, None) is None
    assert_exact(Z, y, b, SINGLES, LAMBDAS[-1])
