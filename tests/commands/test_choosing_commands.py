"""Choosing a model from the shell: the options, the summary, and the point that `predict` and `show` use."""

import json
from pathlib import Path

import numpy as np
import pytest

import sparsefit

pytestmark = pytest.mark.usefixtures("samples")
DIABETES = "diabetes.csv --standardize"


def predictions(run, line):
    return [float(row["prediction"]) for row in run(f"predict {line} diabetes.csv").table()]


def test_one_cv_predicts_at_any_of_its_points(run):
    run(f"cv {DIABETES} --n-lambdas 12 --out least")
    chosen = run(f"cv {DIABETES} --n-lambdas 12 --select 1se --out simplest --json").json()
    assert predictions(run, "least --lambda min") == predictions(run, "least") != predictions(run, "simplest")
    for point in ("1se", f"{chosen['lambda']:.6g}"):
        assert predictions(run, f"least --lambda {point}") == pytest.approx(predictions(run, "simplest"))
    assert "never interpolated" in run("predict least diabetes.csv --lambda 77", code=2).err
    assert "min or 1se" in run("predict least diabetes.csv --lambda best", code=2).err


def test_a_cv_of_format_1_has_only_its_chosen_fit():
    saved = sparsefit.load(Path(__file__).parents[1] / "saved_results/1/cv")
    with pytest.raises(sparsefit.InputError, match="earlier release"):
        saved.table("1se")


def test_a_marked_point_is_the_default(run):
    selection = run(f"path {DIABETES} --select bic --out path --json").json()["selection"]
    assert predictions(run, "path") == predictions(run, f"path --lambda {selection['lambda']}")
    assert predictions(run, "path") != predictions(run, "path --lambda 19960.7")
    assert f"least BIC {selection['value']:.6g}" in run("show path").out
    [row] = run("show path --table csv").table()
    assert (float(row["lambda"]), int(row["nonzeros"])) == (selection["lambda"], selection["nonzeros"])


@pytest.mark.parametrize(
    ("words", "gamma"),
    [("--adaptive diabetes.csv", 1), ("diabetes.csv --adaptive 2", 2), ("diabetes.csv --adaptive", 1)],
)
def test_the_power_of_adaptive_may_be_left_out(run, words, gamma):
    assert run(f"lasso --lambda 9000 --standardize --json {words}").json()["adaptive"]["gamma"] == gamma


def test_everything_at_once(run):
    line = "--l1-ratio 0.5,1 --adaptive --refit --fold-column age --folds 3 --repeats 2 --n-lambdas 6"
    summary = run(f"cv {DIABETES} {line} --out result --plot curve.png").err
    for fact in (
        "3 folds of whole groups, 2 repeats",
        "is the best of 0.5, 1",
        "first fit",
        "unpenalized fit",
    ):
        assert fact in summary
    assert Path("result/cv.csv").read_text().startswith("lambda,l1_ratio,mean_error,")
    assert Path("result/folds.csv").read_text().startswith("repeat,row,fold\n")
    unchecked = run("verify result diabetes.csv --json").json()["unchecked"]
    assert not [name for name in unchecked if name.startswith(("cv.csv", "folds", "model", "refit"))]
    labels = [line.get_label() for line in sparsefit.load("result").plot("curve.png").lines]
    assert sum(label.startswith("l1_ratio") for label in labels) == 2
    assert sparsefit.load("result").plot("path.png", kind="path").get_xlabel() == "lambda"


def test_a_refit_that_separates_is_explained(run, random):
    matrix = random.standard_normal((30, 3))
    np.savez("apart.npz", A=matrix, y=matrix[:, 0] > 0)
    summary = run("lasso apart.npz --loss logistic --lambda 5 --refit --out result", code=3).err
    assert "x1 separates the labels in the refit" in summary
    assert "leave out --refit" in summary
    run("verify result apart.npz")


def test_an_unfinished_path_of_refits_is_resumed(run):
    line = f"path {DIABETES} --n-lambdas 8 --adaptive --refit --select aic"
    run(f"{line} --max-iter 0 --out result", code=3)
    run("verify result diabetes.csv")
    run(f"{line} --resume --out result")
    run("verify result diabetes.csv")
    run(f"{line} --out fresh")
    assert predictions(run, "result") == pytest.approx(predictions(run, "fresh"))


@pytest.mark.parametrize("line", ["compare --lambda 1 --refit", "stability --adaptive"])
def test_a_command_without_stages_says_why(run, line):
    assert "is a stage of a fit" in run(f"{line} diabetes.csv", code=2).err


def test_a_kept_path_is_packed(run):
    run(f"cv {DIABETES} --out result")
    assert len(json.dumps(json.loads(Path("result/model.json").read_text())["kept"])) < 20_000
