"""The positive label, `cv --measure`, a threshold, and the measures on a test set."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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
