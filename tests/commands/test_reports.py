"""What the summary, `show` and the notes say."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SAVED = Path(__file__).parents[1] / "saved_results/1"


@pytest.fixture
def table(run, random):
    frame = pd.DataFrame(random.standard_normal((120, 3)).round(3), columns=["a", "b", "noise"])
    frame["y"] = 2 * frame["a"] - frame["b"] + random.standard_normal(120)

    def save(**columns):
        frame.assign(**columns).to_csv("d.csv", index=False)

    save()
    return save


def notes(ran):
    return "".join(line for line in ran.err.splitlines() if line.startswith("note:"))


def rows(text):
    """Those of the table of features, as words."""
    lines = text[text.index("  feature ") :].splitlines()
    return [line.split() for line in lines if line.startswith("  ") and not line.startswith(" " * 11)]


def test_the_summary_ranks_by_effect_and_names_what_the_data_cannot_tell(run, table):
    kinds = ["rare", *["usual", "other"] * 59, "usual"]
    table(a=lambda d: 1000 * d["a"], again=lambda d: d["b"], flat=7, kind=kinds, y=lambda d: d["y"] > 0)
    said = run("lasso d.csv --loss logistic --standardize --lambda 2 --out r").err
    head, _, first, *rest = rows(said)
    assert (head[:4], first[0]) == (["feature", "coefficient", "odds", "ratio"], "a")
    assert float(first[2]) - 1 == pytest.approx(float(first[1]), rel=0.05)
    assert "the optimum is not unique" in said
    assert "- b, again\n" in said
    assert "constant   flat\n" in said
    assert all(row[3] in ("1", "59", "60") for row in rest if row[0].startswith("kind="))
    shown = run("show r").out
    assert rows(shown)[2] == first
    assert "proved zero: " in shown and "zero, not proved: " in shown
    assert "undecided" not in shown
    run("verify r d.csv")


@pytest.mark.parametrize("kind", ["fit", "path", "cv", "responses"])
def test_a_folder_of_format_1_says_how_it_is_ranked(run, kind):
    shown = run("show", SAVED / kind).out
    assert "ranked     by the size of the coefficients" in shown
    assert "explained" not in shown


def test_a_damaged_profile_is_refused(run, table):
    run("lasso d.csv --lambda 2 --out r")
    model = json.loads(Path("r/model.json").read_text())
    model["profile"]["columns"][-1] = 99
    Path("model.json").write_text(json.dumps(model))
    assert "is damaged" in run("predict model.json d.csv", code=2).err


def test_a_column_out_of_scale_is_named(run, table, random):
    assert not notes(run("cv d.csv --intercept --out r"))
    table(revenue=np.exp(random.normal(20, 1.5, 120)))
    said = notes(run("cv d.csv --intercept --out r"))
    assert "'revenue' has" in said and "--standardize" in said
    for options in ("--standardize", "--unpenalized revenue", "--solver omp"):
        assert "--standardize" not in notes(run(f"cv d.csv --intercept {options} --out r"))


def test_only_an_edge_with_something_beyond_it_is_noted(run, table, random):
    assert "smaller --lambdas" in notes(run("cv d.csv --lambdas 200,100 --out r"))
    assert "more --steps" in notes(run("cv d.csv --solver omp -k 1 --out r"))
    assert not notes(run("cv d.csv --lambdas 200,0 --out r"))
    assert not notes(run("cv d.csv --solver omp --drop noise --out r"))
    table(y=random.standard_normal(120))
    assert "empty" not in notes(run("cv d.csv --l1-ratio 0 --lambdas 1e9,1e-3 --out r"))
    table(y=3)
    for solver in ("lasso", "omp"):
        said = notes(run(f"cv d.csv --solver {solver} --intercept --out r"))
        assert "the empty one" in said and "beyond" not in said


def test_an_intercept_is_suggested_only_if_it_is_lacking(run, table):
    table(y=lambda d: d["y"] + 50)
    assert "--intercept" in notes(run("lasso d.csv --lambda 1 --out r"))
    assert not notes(run("lasso d.csv --lambda 1 --no-intercept --out r"))
    table(y=lambda d: d["y"] + 50, one=1)
    assert not notes(run("lasso d.csv --lambda 1 --out r"))


def test_figures_that_would_mislead_are_left_out(run, table, samples):
    assert "iteration" not in run("cv d.csv --out r").err
    assert "above lambda_max" in notes(run("lasso d.csv --lambda 1e6 --out r"))
    table(y=lambda d: d["a"] / 3 - d["b"])
    exact = run("lasso d.csv --lambda 0 --out r").err
    assert "exact to rounding" in exact and "relative" not in exact
    said = run("path diabetes.csv --standardize --out r").err
    entering = next(line for line in said.splitlines() if line.startswith("entering"))
    assert len(entering.split(", ")) == 10 and "more" not in entering
    assert "leaving    s3\n" in said


def test_compare_calls_optimal_only_what_its_gap_proves(run, table):
    ran = run("compare d.csv --groups 1,1,2 --lambda 20 -k 2 --json").json()
    statuses = {row["solver"]: row["status"] for row in ran["solvers"]}
    assert (statuses["lasso"], statuses["group-lasso"]) == ("optimal", "own-optimum")
    assert "own-optimum is" in ran["note"]


def test_letters_that_the_font_lacks_get_one_note(run, table):
    table(長さ=lambda d: d["y"] + d["noise"])
    assert notes(run("lasso d.csv --lambda 9 --out r --plot p.png")).count("font lacks") == 1
    assert Path("p.png").exists()
