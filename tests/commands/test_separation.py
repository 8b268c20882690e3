"""Logistic problems that have no optimum, and those that only look so."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import sparsefit
from examples import certificate
from oracle import failures
from sparsefit.results.folder import seal_of

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/certificate.schema.json").read_text())
LOGISTIC = "table.csv --loss logistic --standardize --out result"


def write_table(random, rare_labels):
    """The level `rare` has these labels, and the others have both."""
    levels = np.append(["rare"] * len(rare_labels), random.choice(["a", "b"], 80))
    y = np.append(rare_labels, np.arange(80) % 2)
    rows = zip(levels, random.standard_normal(len(y)) + y, y, strict=True)
    Path("table.csv").write_text("site,x,y\n" + "".join(f"{level},{x},{label}\n" for level, x, label in rows))


@pytest.mark.parametrize(
    "job",
    [
        "lasso --lambda 0",
        "lasso --lambda-ratio 0.1 --penalty-weights 0,0,0,1",
        "lasso --l1-bound 1 --penalty-weights 0,0,0,1",
        "lasso --lambda 1 --penalty-weights 0,0,0,1 --algorithm proximal-gradient",
        "group-lasso --lambda 1 --group-weights 0,1 --orthonormalize",
        "path --n-lambdas 3 --penalty-weights 0,0,0,1",
        "path --lambdas 1,0",
        "cv --n-lambdas 3 --folds 3 --penalty-weights 0,0,0,1",
    ],
)
def test_a_level_with_one_label_is_named(run, job, random):
    write_table(random, [1, 1, 1])
    ran = run(f"{job} {LOGISTIC} -q", code=3)
    assert "no-optimum: site=rare separates the labels.\n" in ran.err
    assert "Penalize" in ran.err
    jsonschema.validate(certificate("result"), SCHEMA)
    assert run("verify result table.csv --json").json()["status"] == "no-optimum"
    assert "site=rare separates" in run("show result").out


def test_the_fold_that_is_separated_is_named(run, random):
    write_table(random, [1, 1, 1, 0])
    run(f"lasso {LOGISTIC} --lambda 1 --penalty-weights 0,0,0,1")
    ran = run(f"cv {LOGISTIC} --n-lambdas 3 --penalty-weights 0,0,0,1", code=3)
    fold = Path("result/folds.csv").read_text().split()[4].split(",")[1]
    assert f"site=rare separates the labels in the training rows of fold {fold}." in ran.err
    run("verify result table.csv")


@pytest.mark.parametrize(
    ("job", "rare", "change"),
    [
        ("lasso --lambda 1", [1, 1], {"columns": [1]}),
        ("lasso --lambda 1", [1, 1], {"columns": [4]}),
        ("lasso --lambda 1", [1, 1], {"direction": [-1.0]}),
        ("lasso --lambda 1", [1, 1], {"direction": [0.0]}),
        ("cv --n-lambdas 2 --folds 2", [1, 1, 1, 1, 1, 0], {"fold": 3}),
    ],
)
def test_a_false_proof_of_separation_fails(run, job, rare, change, random):
    write_table(random, rare)
    run(f"{job} {LOGISTIC} --penalty-weights 0,0,0,1", code=3)
    forged = certificate("result")
    forged["separation"] |= change
    Path("result/certificate.json").write_text(json.dumps(forged | {"seal": seal_of(forged)}))
    assert "separation" in run("verify result table.csv", code=1).err


def separated(A, y, **options):
    fit = sparsefit.lasso(A, y, 0.0, loss="logistic", **options)
    assert not failures(fit, A, y, options.get("row_weights"))
    return fit.certificate.separation["columns"] if fit.status == "no-optimum" else fit.status


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_only_the_columns_that_separate_are_named(offset, random):
    A = random.integers(-5, 6, (3000, 6)).astype(float)
    total = A[:, 1] + 2 * A[:, 4]
    y = np.where(total == 1, random.integers(2, size=3000), total > 1)
    assert separated(A + offset, y, intercept=True) == [2, 5]
    assert separated(A + offset, A[:, 2] > 0.5, intercept=True) == [3]


def test_an_empty_reference_level_separates_with_the_intercept():
    A, y = np.array([[0.0], [0], [1], [1], [1]]), np.array([0, 0, 0, 1, 1])
    assert separated(A, y, intercept=True) == [1]
    assert separated(A, y) == "optimal"


@pytest.mark.parametrize("overlap", [1e-3, 1e-6, 1e-9])
def test_labels_that_barely_overlap_are_not_blamed(overlap, random):
    x = np.append(random.uniform(-1, 1, 100), [overlap, -overlap])
    y = np.append(x[:100] > 0, [0, 1])
    assert separated(x[:, None] + 0.25, y, intercept=True) == "optimal"
    assert separated(x[:, None] + 0.25, y, intercept=True, row_weights=np.arange(102) < 100) == [1]


def test_what_holds_the_coefficients_back_leaves_an_optimum(random):
    A = random.standard_normal((50, 2))
    y = A[:, 0] < 0
    assert separated(A, y) == [1]
    assert separated(A, y, positive=True) == separated(A, y, ridge=0.1) == "optimal"
    assert separated(A, y, penalty_weights=[np.inf, 1]) == "optimal"
    assert sparsefit.lasso(A, y, l1_bound=20.0, loss="logistic").status == "optimal"
