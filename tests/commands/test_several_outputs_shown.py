"""What the command prints of fits with several outputs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sparsefit

SPECIES = "penguins.csv --target species --loss multinomial --standardize --missing drop"
TWO = "lasso diabetes.csv --target bmi --target bp --standardize --lambda-ratio 0.3"


def test_a_classifier_from_fit_to_prediction(run, samples):
    summary = run(f"lasso {SPECIES} --lambda-ratio 0.05 --out r").err
    assert "labels     Adelie, Chinstrap, Gentoo; each with its own support" in summary
    saved = sparsefit.load("r")
    line = next(line for line in run("show r").out.splitlines() if "bill_depth_mm  " in line)
    wanted = [named["bill_depth_mm"] for named in saved.named_coef.values()]
    assert list(map(float, line.split()[1:4])) == pytest.approx(wanted, rel=1e-4)
    rows = run("predict r penguins.csv").table()
    assert list(rows[0]) == ["probability_Adelie", "probability_Chinstrap", "probability_Gentoo", "label"]
    assert (rows[0]["label"], rows[3]["label"]) == ("Adelie", "")
    run("verify r penguins.csv")
    again = run(f"lasso {SPECIES} --lambda-ratio 0.05 --warm-start r --out again --json").json()
    assert again["iterations"] == 0


def test_an_unseen_level_gets_each_output_s_average_effect(run, samples):
    run(f"path {SPECIES} --joint --lambdas 50,5 --out r")
    run("verify r penguins.csv")
    saved, table = sparsefit.load("r"), pd.read_csv("penguins.csv").dropna()
    shares = table["island"].value_counts(normalize=True)
    mean = sum(share * np.log(saved.predict(table[:2].assign(island=name))) for name, share in shares.items())
    wanted = np.exp(mean) / np.exp(mean).sum(axis=2, keepdims=True)
    assert saved.predict(table[:2].assign(island="Ross"), unseen="average") == pytest.approx(wanted)


def test_the_summary_tells_joint_responses_from_those_fitted_apart(run, samples):
    assert "fitted apart" in run(f"{TWO} --out apart").err
    assert "responses  bmi, bp; with one support" in run(f"{TWO} --joint --out r").err
    assert list(run("predict r diabetes.csv").table()[0]) == ["prediction_bmi", "prediction_bp"]


def test_a_coefficient_under_another_response_fails(run, samples):
    run(f"{TWO} --joint --out r")
    path = Path("r/coefficients.csv")
    path.write_text(path.read_text().replace("bmi,", "_,").replace("bp,", "bmi,").replace("_,", "bp,"))
    ran = run("verify r diabetes.csv", code=1)
    assert "coefficients.csv:response in row 1" in ran.out + ran.err
