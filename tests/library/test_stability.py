"""Stability selection: the bound, the halves, and each half's fit against a fit of its own rows."""

from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import lars_path

import sparsefit
from sparsefit import InputError
from sparsefit.design.in_memory import in_memory
from sparsefit.model.data import Data
from sparsefit.options import Options
from sparsefit.selection import stability_rounds
from sparsefit.selection.stability_bound import Control
from sparsefit.selection.stability_halves import Halves
from sparsefit.selection.stability_search import Search

HEIGHT = 161
WIDTH = 120


@pytest.fixture(autouse=True)
def in_rounds(monkeypatch):
    """Problems this small would be fitted on all their columns, and never meet the shared check."""
    monkeypatch.setattr(stability_rounds, "_WORTH_ROUNDS", 0)
    monkeypatch.setattr(stability_rounds, "WORTH_SIDE_BY_SIDE", 0)


def problem(random, loss="squared", height=HEIGHT, width=WIDTH):
    A = random.standard_normal((height, width)) + 0.5 * random.standard_normal((height, 1))
    signal = A[:, :4] @ [1.5, -1.5, 1.0, -1.0]
    noise = random.standard_normal(height)
    y = {
        "logistic": signal + noise > 0.5,
        "poisson": random.poisson(np.exp(signal / 3)),
        "tweedie": np.exp((signal + noise) / 3),
        "multinomial": np.digitize(signal + noise, [-1, 1]),
        "cox": np.column_stack([np.exp(-signal + noise).round(1) + 0.1, random.random(height) < 0.7]),
        "joint": np.column_stack([signal + noise, signal - noise]),
    }.get(loss, signal + noise)
    return A * random.uniform(0.5, 2, width) + random.standard_normal(width), y


def halves_of(A, y, seed=0, **options):
    return Halves(Data.of(in_memory(A), y, Options(**options), False), seed)


def supports(result):
    return [fit.selected.tolist() for fit in result.tally.fits]


@pytest.mark.parametrize(
    ("expected", "cutoff", "width", "quota"),
    [(1, 0.75, 10000, 70), (1, 0.75, 200, 10), (1, 0.6, 500, 10), (1, 0.6, 499, 9), (0.1, 1, 10, 1)],
)
def test_the_quota_is_the_largest_within_the_bound(expected, cutoff, width, quota):
    control = Control.checked(expected, 50, cutoff, 0)
    assert control.quota(width) == quota
    assert control.bound(quota, width) <= expected < control.bound(quota + 1, width)


def test_the_cutoff_is_taken_as_typed():
    assert [Control.checked(1, 50, cutoff, 0).least_votes for cutoff in (0.55, 0.56, 0.751)] == [55, 56, 76]


def test_too_few_features_are_refused_with_a_remedy_that_works(random):
    A, y = problem(random, width=7)
    with pytest.raises(InputError, match=r"7 features are too few.*0\.286. or more"):
        sparsefit.stability(A, y, 0.1)
    assert sparsefit.stability(A, y, 0.286, pairs=1).quota == 1


def test_halves_are_disjoint_stratified_and_fixed_by_the_seed(random):
    A, y = problem(random, "multinomial")
    weights = (random.random(HEIGHT) < 0.9) * 2.0
    halves = halves_of(A, y, loss="multinomial", row_weights=weights)
    for pair in range(5):
        first, second = halves.mask(2 * pair), halves.mask(2 * pair + 1)
        assert not (first & second).any() and weights[first | second].all()
        for mask in (first, second):
            assert np.bincount(y[mask]).tolist() == (np.bincount(y[weights > 0]) // 2).tolist()
    # A saved result is checked by drawing its halves again, so these may never change.
    assert halves_of(A[:9], A[:9, 0]).rows(0).tolist() == [0, 1, 3, 4]
    assert halves_of(A[:9], A[:9, 0], seed=1).rows(3).tolist() == [1, 3, 4, 7]


@pytest.mark.parametrize("expected", [1, 9])
def test_each_half_selects_what_the_exact_path_has_at_its_lambda(random, expected):
    A, y = problem(random)
    result = sparsefit.stability(A, y, expected, pairs=6, standardize=True)
    halves, votes = halves_of(A, y), np.zeros(WIDTH)
    for half, fit in enumerate(result.tally.fits):
        rows = halves.rows(half)
        Z = (A[rows] - A[rows].mean(axis=0)) / A[rows].std(axis=0)
        path = lars_path(Z, y[rows] - y[rows].mean(), method="lasso", alpha_min=fit.lam / len(rows))[2]
        support = np.flatnonzero(np.abs(path[:, -1]) > 1e-12)
        assert fit.selected.tolist() == support.tolist() and len(support) == result.quota
        votes[support] += 1
    assert np.array_equal(result.frequency, votes / 12)
    assert np.array_equal(result.selected, votes >= 9)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"row_weights": np.arange(HEIGHT) % 4 / 2}])
def test_the_homotopy_selects_what_the_bracket_does(random, monkeypatch, storage, options):
    monkeypatch.setattr(stability_rounds, "_WORTH_ROUNDS", np.inf)
    A, y = problem(random)
    y = y + A[:, 4:14].sum(axis=1)  # so that the quota is reached under `positive` too
    fit = partial(sparsefit.stability, storage(A), y, pairs=3, standardize=True, **options)
    with patch.object(Search, "find", autospec=True, side_effect=Search.find) as bracket:
        followed = fit()
    assert bracket.call_count < 3  # of the six halves; a near tie is left to it
    monkeypatch.setattr(Search, "by_homotopy", lambda *_: None)
    assert supports(followed) == supports(fit())
    assert followed.status == "optimal" and sparsefit.verify(followed, A, y)


def test_sparse_columns_whose_means_round_are_still_centred(random):
    A = random.standard_normal((12, 60))
    y = A[:, :3].sum(axis=1)
    A[:, ::2] = 1e7 + 3e-7 * A[:, ::2]
    A[:, 1::2] += 5
    result = sparsefit.stability(sparse.csc_array(A), y, pairs=3, standardize=True)
    # An intercept near 1e13 is written to 1e-3, so the halves need not be optimal.
    assert sparsefit.verify(result, A, y) and all(fit.gap < 1e-3 * fit.primal for fit in result.tally.fits)
    gram = (
        Data.of(in_memory(sparse.csc_array(A)), y, Options(standardize=True), False)
        .problem()
        .design.whole_gram
    )
    Z = (A - A[0]) - (A - A[0]).mean(axis=0)
    np.testing.assert_allclose(gram, Z.T @ Z / np.outer(Z.std(axis=0), Z.std(axis=0)), atol=1e-10)


def test_the_homotopy_breaks_no_tie(monkeypatch):
    """Each column is one row's indicator, so those of nearly equal responses enter together."""
    monkeypatch.setattr(stability_rounds, "_WORTH_ROUNDS", np.inf)
    y = np.arange(40) // 20 + 1 + 1e-7 * np.arange(40)
    result = sparsefit.stability(np.eye(40), y, pairs=2)
    assert result.quota == 4 and supports(result) == [[]] * 4


GROUPS = np.arange(WIDTH) % 40
WEIGHTS = np.arange(HEIGHT) % 4 / 2
MODELS = {
    "plain": {"standardize": False},
    "centred": {"standardize": False, "intercept": True},
    "scaled": {"intercept": False},
    "weights": {"row_weights": WEIGHTS, "offset": WEIGHTS[::-1]},
    "unpenalized": {"unpenalized": [0, 50], "penalty_weights": np.where(np.arange(WIDTH) == 1, np.inf, 1.5)},
    "positive": {"positive": True, "unpenalized": [1]},
    "ridge": {"ridge": 30.0},
    "elastic": {"l1_ratio": 0.4},
    "groups": {"groups": GROUPS, "unpenalized": [2]},
    "sparse-groups": {"groups": GROUPS, "l1": 4.0},
    "orthonormal": {"groups": GROUPS, "orthonormalize": True},
    "logistic": {"loss": "logistic", "unpenalized": [7], "row_weights": WEIGHTS},
    "poisson": {"loss": "poisson", "exposure": WEIGHTS + 1},
    "tweedie": {"loss": "tweedie", "power": 1.5},
    "huber": {"loss": "huber", "huber_delta": 1.0},
    "cox": {"loss": "cox", "strata": np.arange(HEIGHT) % 3, "unpenalized": [9]},
    "multinomial": {"loss": "multinomial"},
    "multinomial-groups": {"loss": "multinomial", "joint": True, "groups": GROUPS, "row_weights": WEIGHTS},
    "joint": {"joint": True, "row_weights": WEIGHTS, "unpenalized": [5]},
}


@pytest.mark.parametrize("name", MODELS)
def test_each_half_is_the_fit_of_its_own_rows(random, name):
    options = {"standardize": True} | MODELS[name]
    A, y = problem(random, options.get("loss", name))
    result = sparsefit.stability(A, y, 2, pairs=2, **options)
    assert result.status == "optimal"
    assert sparsefit.verify(result, A, y).failures == []
    halves = halves_of(
        A,
        y,
        **{
            key: options[key]
            for key in ("loss", "power", "huber_delta", "joint", "row_weights")
            if key in options
        },
    )
    solve = sparsefit.group_lasso if "groups" in options else sparsefit.lasso
    for half, fit in enumerate(result.tally.fits):
        rows = halves.rows(half)
        own = {
            key: options[key][rows] for key in {"row_weights", "offset", "exposure", "strata"} & set(options)
        }
        own |= {key: options[key] / 2 for key in {"ridge", "l1"} & set(options)}
        alone = solve(A[rows], y[rows], fit.lam, **options | own)
        assert np.flatnonzero(np.atleast_2d(alone.coef).any(axis=0)).tolist() == sorted(fit.columns)
        assert fit.primal == pytest.approx(alone.certificate.primal, rel=2e-8)
        # Under b >= 0 these columns, which share a factor, never all enter.
        assert len(fit.selected) == result.quota or (name == "positive" and len(fit.selected) < result.quota)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_threads_change_nothing_and_storage_no_selection(random, tmp_path, loss):
    A, y = problem(random, loss, 400, 3000)
    A[:, 4:] *= random.random((400, 2996)) < 0.2
    np.save(tmp_path / "A.npy", A)
    options = {"pairs": 3, "standardize": True, "loss": loss}
    one, two = (sparsefit.stability(A, y, threads=threads, **options) for threads in (1, 2))
    assert one.tally.document() == two.tally.document()
    mapped = np.load(tmp_path / "A.npy", mmap_mode="r")
    for matrix, limit in ((sparse.csr_array(A), None), (np.asfortranarray(A), None), (mapped, 20_000_000)):
        other = sparsefit.stability(matrix, y, memory_limit=limit, **options)
        assert other.status == "optimal" and supports(other) == supports(one)
    assert supports(sparsefit.stability(A, y, seed=1, **options)) != supports(one)


def test_features_that_enter_together_never_pass_the_quota(random):
    """Under a ridge, the six copies of a column share its coefficient."""
    A, y = problem(random)
    A[:, 4:9] = A[:, :1]
    result = sparsefit.stability(A, A[:, 0] + y / 100, 0.3, pairs=3, standardize=True, l1_ratio=0.5)
    assert result.quota == 4 and result.status == "optimal"
    assert supports(result) == [[]] * 6
    assert result.certificate.stability["halves_short"] == 6


def test_a_feature_that_shows_only_beside_another_is_found(random):
    """Alone it has no correlation with the response, so it is not in a half's first set."""
    A = random.standard_normal((400, 600))
    y = A[:, 0] + 0.05 * random.standard_normal(400)
    A[:, 0] += A[:, 599]
    assert sparsefit.stability(A, y, pairs=3, standardize=True).frequency[[0, 599]].tolist() == [1, 1]


@pytest.mark.parametrize("intercept", [True, False])
def test_awkward_columns_are_certified_in_every_half(random, intercept):
    A, y = problem(random)
    A[:, 0] += 1e9 if intercept else 1e3
    A[:, 1] *= 1e-40
    A[:, 10:30] = np.eye(HEIGHT)[:, :20]
    A[:, 30:40] = 1 - np.eye(HEIGHT)[:, 20:30]
    A[:, 40], A[:, 41] = 0.0, 0.1
    result = sparsefit.stability(A, y, pairs=3, standardize=True, intercept=intercept)
    assert result.tally.idle.tolist() == [40, 41][: 1 + intercept]
    assert result.certificate.stability["candidates"] == WIDTH - 1 - intercept
    assert result.status == "optimal" and sparsefit.verify(result, A, y).failures == []


@pytest.mark.parametrize("response", ["constant", "exact", "short"])
def test_a_path_that_cannot_reach_the_quota_stops_short(random, response):
    A, y = problem(random, height=10 if response == "short" else HEIGHT)
    y = {"constant": 0 * y + 3, "exact": 2 * A[:, 5], "short": y}[response]
    result = sparsefit.stability(A, y, pairs=2, standardize=True)
    assert max(map(len, supports(result))) == {"constant": 0, "exact": 1, "short": 4}[response]
    assert result.status == "optimal" and sparsefit.verify(result, A, y).failures == []


def test_a_half_fills_its_gaps_from_its_own_rows(random):
    A, y = problem(random, width=30)
    A[random.random(A.shape) < 0.1] = np.nan
    frame = pd.DataFrame(A).add_prefix("c").assign(y=y)
    result = sparsefit.stability(frame, "y", pairs=1, standardize=True, missing="mean")
    for half, fit in enumerate(result.tally.fits):
        rows = halves_of(np.nan_to_num(A), y).rows(half)
        alone = sparsefit.lasso(frame.iloc[rows], "y", fit.lam, standardize=True, missing="mean")
        assert fit.primal == pytest.approx(alone.certificate.primal, rel=2e-8)
    assert sparsefit.verify(result, frame).failures == []


def test_factors_are_selected_whole_by_the_group_lasso(random):
    frame = pd.DataFrame(random.standard_normal((200, 12))).add_prefix("c")
    frame["colour"] = random.choice(["red", "green", "blue"], 200)
    y = 3.0 * (frame["colour"] == "red") + random.standard_normal(200)
    result = sparsefit.stability(frame, y, pairs=10, standardize=True, solver="group-lasso")
    assert result.selected_features[0] == "colour" and len(result.features) == 13
    assert result.table()["feature"][0] == "colour"


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"max_iter": 0}, "budget-exhausted"),
        ({"time_limit": 0}, "budget-exhausted"),
        ({"unpenalized": [9]}, "no-optimum"),
    ],
)
def test_a_miss_is_reported_and_keeps_the_bound(random, options, status):
    A, y = problem(random, "logistic")
    A[:, 9] = y
    result = sparsefit.stability(A, y, pairs=2, loss="logistic", standardize=True, **options)
    assert result.status == status and result.certificate.stability["halves_missed"] == 4
    assert max(map(len, supports(result))) <= result.quota
    verdict = sparsefit.verify(result, A, y)
    assert verdict.failures == [] and "halves.csv:status" in verdict.unchecked


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoff": 0.5}, "above 0.5"),
        ({"cutoff": 75}, "at most 1"),
        ({"pairs": 0}, "whole number"),
        ({"pairs": 10**9}, "at most 10000"),
        ({"expected_false": 0}, "above zero"),
        ({"expected_false": WIDTH}, "bounds nothing"),
        ({"lam": 1.0}, "its own lambda"),
        ({"l1_ratio": 0}, "selects every feature"),
        ({"smooth": "huber", "delta": 1.0}, "no coefficient at zero"),
        ({"solver": "omp"}, "which omp cannot"),
        ({"unpenalized": list(range(1, WIDTH))}, "two features or more"),
        ({"row_weights": np.arange(HEIGHT) < 3}, "3 rows are too few"),
    ],
)
def test_refusals(random, options, message):
    with pytest.raises(InputError, match=message):
        sparsefit.stability(*problem(random), **options)


def test_data_that_cannot_be_halved_is_refused(random):
    A, y = problem(random)
    with pytest.raises(InputError, match="the label True on fewer than two rows"):
        sparsefit.stability(A, np.arange(HEIGHT) == 0, loss="logistic", intercept=True)
    with pytest.raises(InputError, match="one response"):
        sparsefit.stability(A, A[:, :2])
    A[3, 100] = np.nan
    with pytest.raises(InputError, match="NaN"):
        sparsefit.stability(A, y)


@pytest.mark.parametrize("options", [{}, {"group_size": 2, "orthonormalize": True}])
def test_a_half_with_no_counts_is_a_miss(random, options):
    A, _ = problem(random, height=160)
    y = 3.0 * (np.arange(160) == 0)
    result = sparsefit.stability(A, y, pairs=2, loss="poisson", standardize=True, **options)
    assert result.certificate.counts == {"optimal": 2, "no-optimum": 2}
    assert sparsefit.verify(result, A, y).failures == []


def test_halves_of_tall_data_are_solved_on_summaries(random):
    A, y = problem(random, height=8000, width=60)
    result = sparsefit.stability(A + 1e4, y, pairs=2, standardize=True, unpenalized=[9])
    assert result.status == "optimal" and sparsefit.verify(result, A + 1e4, y).failures == []
    assert set(result.selected_features) >= {"x1", "x2", "x3", "x4"} and result.frequency[9] == 1
