"""Masks, levels and warm starts for each response, through the command and its folder."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pandas
import pytest

import sparsefit

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/certificate.schema.json").read_text())


@pytest.fixture(autouse=True)
def data(tmp_path, random):
    A = random.standard_normal((20, 8))
    Y = A @ random.uniform(size=(8, 3)) + 0.1 * random.standard_normal((20, 3))
    seen = (random.uniform(size=Y.shape) < 0.7) & [True, False, True]
    np.savez(tmp_path / "whole.npz", A=A, y=Y)
    np.savez(tmp_path / "gaps.npz", A=A, y=np.where(seen, Y, np.nan), seen=seen)
    return A, Y, seen


@pytest.mark.parametrize(
    "asked",
    ["omp --steps 2,0,4 --positive", "lasso --alpha 0.1,0.2,0.3 --standardize", "lasso --l1-bound 1,2,3"],
)
def test_masked_signals_go_through_the_folder(run, asked, data):
    line = f"{asked} gaps.npz --row-weights seen --out result --resume"
    run(line, "--time-limit", 0, code=3)
    run("verify result gaps.npz")
    assert "going on from" in run(line).err
    assert "nothing to do" in run(line).err
    run("verify result gaps.npz", *["--exact"] * ("--l1-bound" in asked))
    run("show result")
    jsonschema.validate(json.loads(Path("result/certificate.json").read_text()), SCHEMA)
    A, Y, seen = data
    assert sparsefit.verify("result", A, Y, row_weights=seen).verified
    assert not sparsefit.verify("result", A, Y, row_weights=~seen).verified
    assert sparsefit.load("result").predict(A).shape == Y.shape


def test_masks_and_levels_may_come_in_tables(run, data):
    A, Y, seen = data
    np.save("A.npy", A)
    pandas.DataFrame(np.where(seen, Y, np.nan), columns=list("abc")).to_csv(
        "y.csv", index=False, na_rep="NaN"
    )
    pandas.DataFrame(1 * seen, columns=list("abc"))[list("bca")].to_csv("seen.csv", index=False)
    pandas.DataFrame(1 * seen, columns=list("cbd")).to_csv("other.csv", index=False)
    Path("levels.csv").write_text("response,lambda\nc,3\na,1\nb,2\n")
    line = "lasso A.npy --response y.csv --lambda levels.csv --out result --row-weights"
    run(line, "seen.csv")
    run("verify result A.npy")
    expected = sparsefit.lasso(A, Y, [1, 2, 3], row_weights=seen)
    np.testing.assert_allclose(sparsefit.load("result").coef.toarray(), expected.coef.toarray())
    assert "the same names" in " ".join(run(line, "other.csv", code=2).err.split())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("omp gaps.npz --steps 2", "is missing (NaN)"),
        ("lasso whole.npz --lambda 1,2", "2 values for 3 responses"),
        ("lasso whole.npz --lambda some", "neither a number or a list"),
        ("omp whole.npz --steps 1,2.5,3", "2.5 for response 2"),
    ],
)
def test_mistakes_are_named(run, line, message):
    assert message in " ".join(run(line, code=2).err.split())


@pytest.mark.parametrize("container", ["csv", "npy"])
def test_a_batch_starts_from_an_earlier_one(run, container):
    run(f"lasso whole.npz --lambda 1,2,3 --format {container} --out first")
    run("lasso whole.npz --lambda 1,2,3 --max-iter 0 --warm-start first --out second")
    if container == "npy":
        Path("first/coefficients.npy").rename("start.npy")
        run("lasso whole.npz --lambda 1,2,3 --max-iter 0 --warm-start start.npy --out third")
