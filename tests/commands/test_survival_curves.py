"""A Cox model's baseline hazard: its predictions, its file, and its check."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sparsefit
from sparsefit.checker.statement import Statement
from sparsefit.design.in_memory import in_memory
from sparsefit.fit import documents_of
from sparsefit.rechecking.baseline_claims import baseline_failures
from sparsefit.results.baseline import QUANTUM

TABLE = pd.DataFrame(
    {
        "time": [1, 1, 2, 2, 2, 3, 4, 4, 1, 2, 2, 5],
        "died": [1, 1, 1, 1, 0, 0, 1, 1, 0, 1, 1, 0],
        "x": [0.5, -1, 2, 0, 1, -0.5, 1.5, -2, 1, 0.3, -0.7, 0.2],
        "site": list("bbbbbbbbaaaa"),
        "w": [1, 2, 0.5, 1.5, 1, 3, 1, 2, 1, 2, 0.5, 1],
        "o": [0, 0.1, -0.2, 0.3, 0, 0.5, -0.1, 0.2, 0, 0.4, -0.3, 0.1],
    }
)
TIMES = [0.5, 1, 2.5, 4, 9]
# Rows 1 and 10, by R's summary(survfit(coxph(Surv(time, died) ~ x + strata(site) + offset(o), weights = w),
# newdata), times, extend = TRUE).
FROM_R = {
    "efron": [[1, 0.7885397610, 0.6446731518, 0.1276143383, 0.1276143383], [1, 1, *[0.3316604971] * 3]],
    "breslow": [[1, 0.7993518381, 0.6617077070, 0.2255611321, 0.2255611321], [1, 1, *[0.4283291194] * 3]],
}
ROLES = {"loss": "cox", "event": "died", "strata": "site", "row_weights": "w", "offset": "o", "tol": 1e-13}
FIT = "lasso t.csv --loss cox --target time --event died --strata site --row-weights w --offset o"


@pytest.fixture
def saved(run):
    TABLE.to_csv("t.csv", index=False)
    run(f"{FIT} --lambda 0 --tol 1e-13 --out r")


def cohort(random, height, width=3, strata=3):
    A = random.normal(size=(height, width))
    times = np.round(random.exponential(np.exp(-A[:, 0])), 3)
    y = np.column_stack([times, random.random(height) < 0.7])
    return A, y, random.integers(strata, size=height)


def failures(fit, A, y, model=None):
    """Those of the baseline alone."""
    certificate, own = documents_of(fit)
    weights = np.ones(len(A)) if fit.row_weights is None else fit.row_weights
    statement = Statement(in_memory(A), y, weights, certificate["problem"]["options"], fit.offset)
    return list(baseline_failures(model or own, statement, fit.strata))


@pytest.mark.parametrize("shift", [0, 1e7, -1e7])
@pytest.mark.parametrize("ties", FROM_R)
def test_curves_equal_those_of_r_wherever_the_columns_are(ties, shift):
    table = TABLE.assign(x=TABLE.x + shift)
    fit = sparsefit.lasso(table, "time", lam=0, ties=ties, **ROLES | {"tol": 1e-9 if shift else 1e-13})
    assert fit.predict(table, times=TIMES)[[0, 9]] == pytest.approx(np.array(FROM_R[ties]), abs=1e-6)
    fitted = (TABLE.x * fit.coef[0] + TABLE.o).to_numpy()
    centre = np.average(fitted, weights=TABLE.w) if shift else 0.0
    assert fit.predict(table) == pytest.approx(np.exp(fitted - centre))
    assert not failures(fit, table[["x"]].to_numpy(), TABLE[["time", "died"]].to_numpy(float))


def test_the_command_adds_a_column_for_each_time(run, saved):
    ran = run("predict r t.csv --times 1,2.5,9")
    row = ran.table()[0]
    assert list(row) == ["prediction", "survival_1", "survival_2.5", "survival_9"]
    wanted = [np.exp(0.5 * 0.1351351344), 0.7885397610, 0.6446731518, 0.1276143383]
    assert list(map(float, row.values())) == pytest.approx(wanted)
    assert "in stratum 'b' were followed only to time 4" in ran.err
    assert "followed only" not in run("predict r t.csv --times 4").err
    TABLE.drop(columns="site").to_csv("bare.csv", index=False)
    TABLE[["site"]].to_csv("sites.csv", index=False)
    assert run("predict r bare.csv --times 1,2.5,9 --strata sites.csv").out == ran.out
    assert run("predict r bare.csv").table()[0]["prediction"] == row["prediction"]
    assert "lacks 'site', the model's strata" in run("predict r bare.csv --times 1", code=2).err


def test_a_row_needs_a_known_stratum(run, saved):
    TABLE[:3].assign(site=["a", "c", None]).to_csv("new.csv", index=False)
    assert "line 4, column 'site': the stratum is missing" in run("predict r new.csv --times 2", code=2).err
    line = "predict r new.csv --times 2 --missing drop"
    assert "line 3: the stratum 'c' was not in the fit" in run(line, code=2).err
    ran = run(f"{line} --unseen blank")
    assert [bool(row["survival_2"]) for row in ran.table()] == [True, False, False]
    assert "2 rows have a missing or unknown stratum" in ran.err


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"times": [1]}, "survival needs the new rows'"),
        ({"times": [1], "strata": [0, 1]}, "2 labels for 40 rows"),
        ({"times": [1], "strata": [7] * 40}, "the stratum '7' was not in the fit"),
        ({"times": [-1], "strata": [0] * 40}, "none negative"),
        ({"strata": [0] * 40}, "only for survival"),
    ],
)
def test_refusals(random, asked, message):
    A, y, strata = cohort(random, 40)
    with pytest.raises(sparsefit.InputError, match=message):
        sparsefit.lasso(A, y, lam=1, loss="cox", strata=strata).predict(A, **asked)


def test_strata_without_events_or_weight(random):
    A, y, strata = cohort(random, 60, strata=4)
    y[strata == 1, 1] = 0
    fit = sparsefit.lasso(A, y, lam=1, loss="cox", strata=strata, row_weights=1.0 * (strata != 0))
    survival = fit.predict(A, times=[9], strata=strata.astype(float), unseen="blank")[:, 0]
    assert np.isnan(survival[strata == 0]).all() and (survival[strata == 1] == 1).all()
    assert (survival[strata > 1] < 1).all()
    assert not failures(fit, A, y)


def test_offsets_may_span_more_than_an_exponential_can(random):
    A, y, _ = cohort(random, 30)
    offset = np.where(y[:, 0] > np.median(y[:, 0]), -1000.0, 0.0)
    fit = sparsefit.lasso(A, y, lam=1000, loss="cox", offset=offset, ties="breslow")
    late = offset < 0
    alone = sparsefit.lasso(A[late], y[late], lam=1000, loss="cox", ties="breslow")
    wanted = alone.predict(A[:1], times=y[late, 0])
    assert fit.predict(A[:1], offset=[-1000], times=y[late, 0]) == pytest.approx(wanted)
    assert not failures(fit, A, y)


def test_a_long_path_is_packed_and_loses_nothing_that_shows(random, tmp_path):
    A, y, strata = cohort(random, 4000)
    path = sparsefit.path(A, y, loss="cox", strata=strata, n_lambdas=60)
    path.save(tmp_path)
    saved = sparsefit.load(tmp_path)
    assert (tmp_path / "model.json").stat().st_size < 3 * 60 * len(saved.model_file.baseline.times)
    asked = {"times": [0.1, 1], "strata": strata[:9]}
    survival = saved.predict(A[:9], **asked)
    assert survival.shape == (9, 60, 2)
    assert np.array_equal(survival, pickle.loads(pickle.dumps(path)).predict(A[:9], **asked))
    lam = path.lambdas[20]
    assert np.allclose(saved.predict(A[:9], lam=lam, **asked), survival[:, 20], rtol=0, atol=1e-14)
    assert not failures(path, A, y, saved.model_file)
    curves = [curve.tolist() for curve in saved.model_file.baseline.curves()]
    curves[59][-1] += 4 * QUANTUM
    forged = replace(saved.model_file, baseline=replace(saved.model_file.baseline, stored=curves))
    assert "log_hazards" in failures(path, A, y, forged)[0]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("log_hazards", lambda old: {"stored": [[value + 1e-9 for value in old.stored[0]]]}),
        ("times", lambda old: {"times": old.times + 1e-3}),
        ("ends", lambda old: {"ends": old.ends + 1}),
        ("strata", lambda old: {"strata": [0, 1, 5]}),
        ("baseline", lambda old: {"strata": [1, 0, 2]}),
    ],
)
def test_a_forged_baseline_fails(random, name, change):
    A, y, strata = cohort(random, 50)
    fit = sparsefit.lasso(A, y, lam=1, loss="cox", strata=strata)
    model = documents_of(fit)[1]
    forged = replace(model, baseline=replace(model.baseline, **change(model.baseline)))
    assert name in failures(fit, A, y, forged)[0]
    moved = replace(model, linear=replace(model.linear, centres=np.array([1.0])))
    assert "centres" in failures(fit, A, y, moved)[0]


@pytest.mark.parametrize(
    "change", [{"starts": [0, 9, 4]}, {"log_hazards": ["AAAA"]}, {"times": [2, 4, 2, 1]}]
)
def test_a_misshapen_baseline_is_damage(run, saved, tmp_path, change):
    document = json.loads((tmp_path / "r/model.json").read_text())
    document["baseline"] |= change
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert "is damaged" in run("predict model.json t.csv", code=2).err


def test_the_baseline_is_never_taken_from_changed_data(random):
    A, y, _ = cohort(random, 40)
    fit = sparsefit.lasso(A, y, lam=1, loss="cox")
    A[:, 0] += random.normal(size=40)
    with pytest.raises(sparsefit.InputError, match="the matrix has changed"):
        fit.predict(A, times=[1])


def test_the_response_and_the_row_values_may_be_reused_at_once(random):
    A, y, strata = cohort(random, 40)
    y, weights, offset = np.asfortranarray(y), random.uniform(1, 2, 40), random.normal(size=40)
    asked = {"times": [0.5], "strata": strata.copy(), "offset": offset.copy()}
    early, late = (
        sparsefit.lasso(A, y, lam=1, loss="cox", strata=strata, row_weights=weights, offset=offset)
        for _ in range(2)
    )
    wanted = early.predict(A, **asked)
    for values in (y, weights, offset, strata):
        values[:] = values[::-1].copy()
    assert np.array_equal(late.predict(A, **asked), wanted)


def test_an_archive_brings_its_strata(run, random):
    A, y, strata = cohort(random, 40)
    names = np.array(["10", "9", "x"])[strata]
    fit = sparsefit.cv(A, y, loss="cox", strata=names, folds=3, n_lambdas=5)
    fit.save("r")
    np.savez("new.npz", A=A, strata=names)
    printed = [float(row["survival_1"]) for row in run("predict r new.npz --times 1").table()]
    assert printed == pytest.approx(fit.predict(A, times=[1], strata=names)[:, 0])
