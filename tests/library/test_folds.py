"""Folds by group, by time, repeated and given: each curve is that of a plain loop over copies of the rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)

import sparsefit
from sparsefit import InputError

RANDOM = np.random.default_rng(1)
ROWS = 90
A = RANDOM.standard_normal((ROWS, 6)) * [1, 10, 1, 0.1, 1, 1] + 3
y = A[:, 0] - 0.1 * A[:, 1] + RANDOM.standard_normal(ROWS)
WEIGHTS = RANDOM.integers(0, 4, ROWS).astype(float)
SITES = RANDOM.integers(0, 20, ROWS) ** 2 // 20
DAYS = RANDOM.integers(0, 30, ROWS)
LAMBDAS = np.array([40.0, 8.0, 1.0])


def plain_curve(matrix, response, pairs, separate, weights=None):
    weights = np.ones(len(response)) if weights is None else weights
    errors, sizes = [], []
    for train, test in pairs:
        lambdas = LAMBDAS * weights[train].sum() / weights.sum()
        path = sparsefit.path(
            matrix[train], response[train], lambdas, standardize=True, row_weights=weights[train], tol=1e-12
        )
        misses = response[test, None] - path.predict(matrix[test])
        errors.append(np.average(misses**2, axis=0, weights=weights[test]))
        sizes.append(weights[test].sum())
    mean = np.average(errors, axis=0, weights=sizes)
    return mean, np.sqrt(np.average((errors - mean) ** 2, axis=0, weights=sizes) / (separate - 1))


def assert_curve(fit, expected, *data):
    np.testing.assert_allclose([fit.curve.mean_error, fit.curve.standard_error], expected, rtol=1e-6)
    verdict = sparsefit.verify(fit, *data)
    assert verdict.failures == []
    assert "curve.mean_error" not in verdict.unchecked


def cv(matrix=A, response=y, **keywords):
    return sparsefit.cv(matrix, response, lambdas=LAMBDAS, standardize=True, **keywords)


def pairs_of(folds):
    return [(row != fold, row == fold) for row in np.atleast_2d(folds) for fold in np.unique(row)]


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("repeats", [1, 3])
def test_folds_of_whole_groups(weights, repeats):
    fit = cv(folds=4, fold_column=SITES, repeats=repeats, row_weights=weights)
    table = np.atleast_2d(fit.curve.folds)
    assert all(len(set(row[site == SITES])) == 1 for row in table for site in set(SITES))
    assert len({row.tobytes() for row in table}) == repeats
    assert_curve(fit, plain_curve(A, y, pairs_of(table), 4, weights), A, y)


def test_groups_are_balanced_in_rows_and_in_labels(random):
    sites = np.repeat(np.arange(60), random.integers(1, 30, 60))
    labels = sites % 12 == 0
    matrix = random.standard_normal((len(sites), 2))
    folds = sparsefit.cv(matrix, labels, 5, [9], fold_column=sites, loss="logistic").curve.folds
    assert np.ptp(np.bincount(folds)[1:]) < 0.25 * len(sites) / 5
    assert set(folds[labels]) == {1, 2, 3, 4, 5}
    folds = sparsefit.cv(matrix, matrix[:, 0], 5, [9], fold_column=sites).curve.folds
    assert np.ptp(np.bincount(folds)[1:]) <= 3


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_forward_folds(weights, form):
    fit = cv(form(A), folds=4, time_column=DAYS, row_weights=weights)
    runs = fit.curve.folds
    assert all(DAYS[runs == run].min() > DAYS[runs < run].max() for run in range(1, 5))
    pairs = [(runs < run, runs == run) for run in range(1, 5)]
    assert_curve(fit, plain_curve(A, y, pairs, 4, weights), form(A), y)


def test_runs_in_time_are_equal_and_never_empty():
    order = np.random.default_rng(0).permutation(ROWS)
    np.testing.assert_array_equal(cv(folds=4, time_column=order).curve.folds, order // 18)
    lopsided = np.maximum(np.arange(ROWS) - 86, 0)
    np.testing.assert_array_equal(cv(folds=3, time_column=lopsided).curve.folds, lopsided)


def test_later_rows_do_not_reach_an_earlier_fold():
    """With gaps to fill, and with Cox's loss, whose score is not a sum over the held-out rows."""
    frame = pd.DataFrame(A, columns=list("abcdef")).assign(t=np.exp(-y / 3), e=A[:, 5] < 4, day=range(ROWS))
    frame.loc[::7, "a"] = np.nan
    other = frame.copy()
    other.loc[60:, ["a", "b", "t"]] *= 3
    keywords = {"event": "e", "loss": "cox", "missing": "mean", "time_column": "day", "folds": 2}
    fit, changed = cv(frame, "t", **keywords), cv(other, "t", **keywords)
    np.testing.assert_allclose(fit.curve.fold_errors[0], changed.curve.fold_errors[0], rtol=1e-6)
    verdict = sparsefit.verify(fit, frame)
    assert verdict.failures == []
    assert not {"curve.mean_error", "curve.folds"} & set(verdict.unchecked)


@pytest.mark.parametrize("keywords", [{"repeats": 2}, {"time_column": np.arange(6000) // 7}])
def test_folds_that_share_a_pass_over_tall_data(random, keywords):
    matrix = random.standard_normal((6000, 60))
    response = matrix[:, 0] + random.standard_normal(6000)
    fit = cv(matrix, response, folds=2, **keywords)
    runs = fit.curve.folds
    pairs = pairs_of(runs) if runs.ndim == 2 else [(runs < run, runs == run) for run in (1, 2)]
    assert_curve(fit, plain_curve(matrix, response, pairs, 2), matrix, response)


def test_repeats_do_not_shrink_the_standard_error():
    once, often = cv(folds=5), cv(folds=5, repeats=20)
    np.testing.assert_array_equal(often.curve.folds[0], once.curve.folds)
    assert_curve(often, plain_curve(A, y, pairs_of(often.curve.folds), 5), A, y)
    splits = list(KFold(5).split(A))
    np.testing.assert_allclose(
        cv(folds=splits * 4).curve.standard_error, cv(folds=splits).curve.standard_error
    )


@pytest.mark.parametrize(
    ("splitter", "separate"),
    [
        (KFold(3), 3),
        (GroupKFold(3), 3),
        (TimeSeriesSplit(3, gap=2), 3),
        (RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), 3),
        (ShuffleSplit(6, random_state=0), None),
    ],
)
def test_splitters_and_their_splits(splitter, separate, tmp_path):
    groups = SITES if isinstance(splitter, GroupKFold) else None
    pairs = list(splitter.split(A, y, groups))
    tested = np.concatenate([test for _, test in pairs])
    expected = plain_curve(A, y, pairs, separate or len(pairs) * len(set(tested)) / len(tested))
    for keywords in ({"folds": splitter, "fold_column": groups}, {"folds": pairs}, {"folds": iter(pairs)}):
        fit = cv(**keywords)
        assert_curve(fit, expected, A, y)
    verdict = sparsefit.verify(fit.save(tmp_path), A, y)
    assert verdict.failures == []
    assert "cv.csv:mean_error" not in verdict.unchecked


def test_listed_folds_that_leak_fail():
    fit = cv(folds=TimeSeriesSplit(3, gap=2))
    training, held_out = fit.curve.folding.splits.pairs[0]
    training[0] = held_out[0]
    assert "fold 1 must train on some rows" in sparsefit.verify(fit, A, y).failures[0]


def test_a_row_that_is_listed_twice_counts_twice():
    pairs = [(np.r_[0:40, 0:20], np.r_[40:70]), (np.r_[30:90], np.r_[0:30])]
    assert_curve(cv(folds=pairs), plain_curve(A, y, pairs, 2), A, y)


def test_a_stratified_splitter_sees_the_labels():
    labels = np.where(y > 3.5, "yes", "no")
    folds = cv(response=labels, loss="logistic", folds=StratifiedKFold(3)).curve.folds
    for fold, (_, test) in enumerate(StratifiedKFold(3).split(A, labels), 1):
        assert (folds[test] == fold).all()


DATES = pd.Timestamp("2023-12-20") + pd.to_timedelta(DAYS, "D")


@pytest.mark.parametrize(
    "times",
    [DATES, DATES.tz_localize("Europe/Oslo"), DATES.date, DATES.strftime("%Y-%m-%d"), (DAYS - 5).astype(str)],
)
def test_times_in_any_form_give_the_same_folds(times, tmp_path):
    frame = pd.DataFrame(A, columns=list("abcdef")).assign(y=y, day=times)
    frame.to_csv(tmp_path / "data.csv", index=False)
    frame.to_parquet(tmp_path / "data.parquet")
    fits = [cv(frame, "y", folds=3, time_column="day")]
    for name in ("data.csv", "data.parquet"):
        fits.append(cv(sparsefit.read(tmp_path / name, time_column="day", standardize=True), None, folds=3))
    if not str(times[0]).lstrip("-").isdigit():
        fits.append(cv(frame.drop(columns="day"), "y", folds=3, time_column=frame.day))
        fits.append(cv(folds=3, time_column=frame.day))
    for fit in fits:
        np.testing.assert_array_equal(fit.curve.folds, cv(folds=3, time_column=DAYS).curve.folds)


FIRST = np.arange(ROWS) < 30
LOGISTIC = {"loss": "logistic", "response": np.where(FIRST, "rare", "common")}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"time_column": DATES.strftime("%d/%m/%Y")}, "place in time is unclear"),
        ({"time_column": DATES.strftime("%d-%m-%y")}, "place in time is unclear"),
        ({"time_column": DATES.strftime("%Y-%d-%m")}, "cannot be read"),
        ({"time_column": DAYS, "folds": 40}, "needs 41 distinct times"),
        ({"time_column": DAYS[1:]}, "89 labels for 90 rows"),
        ({"time_column": DAYS, "fold_column": SITES}, "each decides the folds"),
        ({"time_column": DAYS, "repeats": 2}, "not shuffled"),
        ({"folds": SITES, "repeats": 2}, "not shuffled"),
        ({"folds": SITES, "fold_column": SITES}, "Leave one out"),
        ({"repeats": 0}, "1 or more"),
        ({"fold_column": FIRST, "folds": 3}, "the 2 groups"),
        ({"folds": GroupKFold(3)}, "those of `fold_column`"),
        ({"folds": PredefinedSplit(FIRST - 1)}, "no standard error"),
        ({"folds": [(range(50), range(49, 90)), (range(9), range(9, 20))]}, "position 49 among both"),
        ({"folds": [([], [1]), ([2], [3])]}, "fold 1 .* no training row"),
        ({"folds": [([0], [90])]}, "among the 90 rows"),
        (LOGISTIC | {"time_column": range(ROWS), "folds": 2}, "no row before fold 1 has the label 'common'"),
        (LOGISTIC | {"fold_column": SITES * ~FIRST, "folds": 3}, r"the label 'rare' is in fold \d"),
        (LOGISTIC | {"folds": TimeSeriesSplit(2)}, "no training row of fold 1 has the label 'common'"),
        (
            {"loss": "poisson", "response": FIRST * 2.0, "folds": FIRST},
            r"without fold 2 \(True\): the response is 0",
        ),
    ],
)
def test_folds_that_cannot_serve_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        cv(**keywords)


def test_listed_positions_are_refused_once_rows_are_dropped():
    frame = pd.DataFrame(A).assign(y=np.where(DAYS[0] == DAYS, np.nan, y))
    with pytest.raises(InputError, match="Drop those rows first"):
        cv(frame, "y", missing="drop", folds=list(KFold(3).split(A)))
    assert cv(frame, "y", missing="drop", folds=KFold(3)).curve.folds.max() == 3
