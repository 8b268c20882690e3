"""The positive label, `cv --measure`, a threshold, and the measures on a test set."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import sparsefit

LOGISTIC = "t.csv --loss logistic --standardize"


@pytest.fixture
def table(run, random):
    frame = pd.DataFrame(random.normal(size=(80, 3)).round(1), columns=["a", "b", "c"])
    frame["y"] = np.where(frame.a - frame.b + random.logistic(size=80) > 0.5, "ill", "well")
    frame.to_csv("t.csv", index=False)
    return frame


def column(ran, name):
    return np.array([row[name] for row in ran.table()])


def test_the_positive_label_turns_the_model_round(run, table):
    run(f"lasso {LOGISTIC} --lambda 2 --out well")
    assert "ill is +1" in run(f"lasso {LOGISTIC} --lambda 2 --out ill --positive-label ill").err
    ill, well = sparsefit.load("ill"), sparsefit.load("well")
    assert ill.labels == ["well", "ill"]
    assert ill.coef[0] > 0
    np.testing.assert_allclose(ill.coef, -well.coef)
    first, second = run("predict ill t.csv"), run("predict well t.csv")
    np.testing.assert_allclose(column(first, "prediction").astype(float), 1 - well.predict(table))
    assert list(column(first, "label")) == list(column(second, "label"))
    assert first.err == second.err
    run("verify ill t.csv")
    assert sparsefit.verify("ill", table).verified
    run(f"certify {LOGISTIC} --lambda 2 --coefficients ill/coefficients.csv --positive-label ill")
    run(f"certify {LOGISTIC} --lambda 2 --coefficients ill/coefficients.csv", code=1)


@pytest.mark.parametrize("forged", [None, "well", "other"])
def test_a_false_positive_label_fails(run, table, forged):
    run(f"lasso {LOGISTIC} --lambda 2 --out r --positive-label ill")
    path = Path("r/certificate.json")
    certificate = json.loads(path.read_text())
    certificate["problem"]["options"]["positive_label"] = forged
    path.write_text(json.dumps(certificate))
    run("verify r t.csv", code=1)


@pytest.mark.parametrize(
    ("labels", "given"),
    [((False, True), False), ((False, True), "false"), ((-1.0, 1.0), "-1"), ((9, 10), 9.0)],
)
def test_a_positive_label_is_found_in_any_spelling(run, table, labels, given):
    A, y = table[["a", "b", "c"]], np.where(table.y == "ill", *labels)
    for matrix in A, A.to_numpy():
        fit = sparsefit.lasso(matrix, y, 2.0, loss="logistic", positive_label=given)
        assert fit.labels == list(labels[::-1])
        assert fit.coef[0] > 0
        assert sparsefit.verify(fit, matrix, y).verified
        assert sparsefit.verify(fit.save("r"), matrix, y).verified


def test_a_wrong_positive_label_is_refused(run, table):
    ran = run(f"lasso {LOGISTIC} --lambda 2 --positive-label sick", code=2)
    assert "t.csv: --positive-label 'sick' is not one of the labels, 'ill', 'well'" in ran.err
    assert "only to --loss logistic" in run("lasso t.csv --lambda 2 --positive-label ill", code=2).err


def test_cv_names_its_measure_and_keeps_its_folds_under_either_label(run, table):
    line = f"cv {LOGISTIC} --folds 4 --n-lambdas 8 --measure auc"
    assert "1 - AUC" in run(f"{line} --out well").err
    run(f"{line} --out ill --positive-label ill")
    pd.testing.assert_frame_equal(pd.read_csv("ill/cv.csv"), pd.read_csv("well/cv.csv"))
    assert "cv.csv:mean_error" not in run("verify ill t.csv --json").json()["unchecked"]
    assert sparsefit.load("ill").plot("cv.svg").get_ylabel() == "held-out 1 - AUC"
    assert "use one of deviance, mse, mae." in run("cv absent.csv --measure auc", code=2).err


def test_a_files_fold_and_label_are_named(run, table):
    table.assign(site=np.where(table.y == "ill", "north", "south")).to_csv("t.csv", index=False)
    ran = run(f"cv {LOGISTIC} --fold-column site", code=2)
    assert "t.csv: every row with the label 'ill' is in fold 1 ('north')" in ran.err


def figure(text, name):
    return float(re.search(rf"{name} ([-\d.e]+\d)", text)[1])


def test_a_test_set_gets_the_measures_of_scikit_learn(run, table):
    run(f"lasso {LOGISTIC} --lambda 2 --out r")
    table.assign(y=table.y.mask(table.index < 5)).to_csv("new.csv", index=False)
    ran = run("predict r new.csv")
    seen, chances = table.y[5:] == "well", column(ran, "prediction").astype(float)[5:]
    assert "on 75 known responses" in ran.err
    assert figure(ran.err, "AUC") == pytest.approx(metrics.roc_auc_score(seen, chances), 1e-5)
    assert figure(ran.err, "mean deviance") == pytest.approx(2 * metrics.log_loss(seen, chances), 1e-5)
    assert figure(ran.err, "Brier score") == pytest.approx(metrics.brier_score_loss(seen, chances), 1e-5)
    table[table.y == "ill"].to_csv("new.csv", index=False)
    assert "no AUC: the known responses have no row with the label 'well'" in run("predict r new.csv").err


@pytest.mark.parametrize("fitted", ["ill", "well"])
def test_a_threshold_cuts_the_positive_labels_probability(run, table, fitted):
    run(f"lasso {LOGISTIC} --lambda 2 --offset c --out r --positive-label {fitted}")
    saved = sparsefit.load("r")
    chances = saved.predict(table) if fitted == "ill" else 1 - saved.predict(table)
    expected = np.where(chances > 0.2, "ill", "well")
    ran = run("predict r t.csv --positive-label ill --threshold 0.2")
    np.testing.assert_allclose(column(ran, "prediction").astype(float), chances)
    assert list(column(ran, "label")) == list(expected) != list(column(run("predict r t.csv"), "label"))
    assert figure(ran.err, "error rate") == pytest.approx(np.mean(expected != table.y))
    assert figure(ran.err, "AUC") == pytest.approx(metrics.roc_auc_score(table.y == "ill", chances), 1e-5)
    assert list(saved.predict(table, positive_label="ill", threshold=0.2)) == list(expected)
    gappy = table.assign(a=table.a.mask(table.index == 0))
    assert saved.predict(gappy, threshold=0.2, missing="drop")[0] is None


def test_a_wrong_threshold_is_refused(run, table):
    run(f"lasso {LOGISTIC} --lambda 2 --out r")
    for threshold in "50", "-0.1", "nan":
        assert "must be a probability" in run(f"predict r t.csv --threshold {threshold}", code=2).err
    assert "not one of the labels" in run("predict r t.csv --positive-label sick", code=2).err
    run("lasso t.csv --loss multinomial --lambda 2 --out m")
    assert "is for a logistic model" in run("predict m t.csv --threshold 0.3", code=2).err


def test_several_labels_are_measured_each_against_the_rest(run, table):
    table["y"] = np.where(table.c + table.b > 0.8, "other", table.y)
    table.to_csv("t.csv", index=False)
    run("lasso t.csv --loss multinomial --standardize --lambda 2 --out r")
    ran, chances = run("predict r t.csv"), sparsefit.load("r").predict(table)
    area = metrics.roc_auc_score(table.y, chances, multi_class="ovr")
    assert figure(ran.err, "AUC") == pytest.approx(area, 1e-5)
    assert figure(ran.err, "mean deviance") == pytest.approx(2 * metrics.log_loss(table.y, chances), 1e-5)
    assert figure(ran.err, "error rate") == pytest.approx(np.mean(column(ran, "label") != table.y))


def test_the_c_index_of_a_test_set_is_that_of_r(run):
    """concordance(Surv(time, event) ~ risk + strata(site), reverse = TRUE), and without the strata."""
    rows = pd.DataFrame(
        {
            "time": [5, 3, 3, 8, 1, 3, 9, 5, 2, 7, 5, 8, 4, 6, 2, 9],
            "dead": [1, 1, 0, 1, 1, 1, 0, 0, 0, 1, 1, 0, 1, 1, 1, 1],
            "risk": [0.5, 1, 1, -1, 2, 1, -1, 0.5, 0, 2, -0.5, 0.5, 0, 0, 1, -2],
            "site": list("ababababaaabbccc"),
        }
    )
    rows.to_csv("t.csv", index=False)
    line = "lasso t.csv --loss cox --target time --event dead --features risk --lambda 0.1"
    run(f"{line} --out pooled")
    assert "C-index 0.758621 on 16 known" in run("predict pooled t.csv").err
    run(f"{line} --strata site --out r")
    Path("parts").mkdir()
    rows[:13].to_csv("parts/1.csv", index=False)
    rows[13:].to_csv("parts/2.csv", index=False)
    rows.drop(columns="site").to_csv("bare.csv", index=False)
    rows[["site"]].to_csv("sites.csv", index=False)
    for data in "t.csv", "parts", "t.csv --times 2", "bare.csv --strata sites.csv":
        assert "C-index 0.788462 on 16 known" in run(f"predict r {data}").err
    assert "no C-index: the model has strata" in run("predict r bare.csv").err
    rows.assign(site=rows.site.replace("c", "C")).to_csv("new.csv", index=False)
    assert re.search("never saw.*'C'.*\nC-index 0.788462", run("predict r new.csv").err)
    rows.assign(site=rows.site.replace("c", "")).to_csv("new.csv", index=False)
    assert re.search("leaves out 3 rows.*\n.* on 13 known", run("predict r new.csv").err)


def test_rows_too_many_to_rank_still_get_their_means(run, table, monkeypatch):
    run(f"lasso {LOGISTIC} --lambda 2 --out r")
    monkeypatch.setattr("sparsefit.results.evaluation._RANKED_BYTES", 1 << 30)
    report = run("predict r t.csv --memory-limit 200MB").err
    assert "error rate" in report
    assert "no AUC: the rows are too many to rank in memory" in report
