"""The Poisson, Tweedie and Huber losses, offsets and exposures, through each command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sparsefit
from examples import certificate, coefficients

SAVED = Path(__file__).parents[1] / "saved_results"
POISSON = "--loss poisson --intercept"
LOSSES = {
    "--loss poisson --exposure e": {"loss": "poisson"},
    "--loss tweedie --power 1.5 --exposure e": {"loss": "tweedie", "power": 1.5},
    "--loss huber --huber-delta 0.7 --offset e": {"loss": "huber", "huber_delta": 0.7},
    "--offset e": {},
}


@pytest.fixture(autouse=True)
def frame(run, random):
    """The same rows as a table, an archive, and files apart."""
    A = random.standard_normal((60, 3))
    e = random.uniform(0.5, 3, 60)
    y = random.poisson(e * np.exp(0.6 * A[:, 0])).astype(float)
    frame = pd.DataFrame({"a": A[:, 0], "e": e, "b": A[:, 1], "y": y, "c": A[:, 2]})
    frame.to_csv("table.csv", index=False)
    frame.drop(columns="e").to_csv("bare.csv", index=False)
    frame[["e"]].to_csv("e.csv", index=False)
    np.savez("all.npz", A=A, y=y, e=e)
    np.save("e.npy", e)
    return frame


def predictions(ran):
    return np.array([float(row["prediction"] or "nan") for row in ran.table()])


@pytest.mark.parametrize(("line", "keywords"), LOSSES.items())
def test_a_fit_is_the_library_s_and_predicts_the_mean(run, frame, line, keywords):
    A, e, y = frame[["a", "b", "c"]].to_numpy(), frame.e.to_numpy(), frame.y.to_numpy()
    kind = "exposure" if "exposure" in line else "offset"
    fit = sparsefit.lasso(A, y, 2, intercept=True, **keywords, **{kind: e})
    problem = f"table.csv {line} --intercept --lambda 2"
    run(f"lasso {problem} --out result")
    found = coefficients("result")
    assert list(found) == ["(intercept)", "a", "b", "c"]
    assert list(found.values()) == pytest.approx([fit.intercept, *fit.coef], abs=1e-6)
    linear = found["(intercept)"] + A @ list(found.values())[1:]
    ran = run("predict result table.csv")
    assert predictions(ran) == pytest.approx(e * np.exp(linear) if kind == "exposure" else linear + e)
    loss = certificate("result")["primal"] - 2 * np.abs(list(found.values())[1:]).sum()
    assert f" {2 * loss / 60:.6g} " in ran.err.partition(",")[0] + " "
    run("verify result table.csv")
    assert kind.replace("exposure", "logarithm of e") in run("show result").out
    run(f"certify {problem} --coefficients result/coefficients.csv")
    run(f"certify {problem} --coefficients result/coefficients.csv --ridge 9", code=1)
    assert run(f"compare {problem} --json").json()["solvers"][0]["status"] == "optimal"


@pytest.mark.parametrize("line", LOSSES)
@pytest.mark.parametrize("job", ["path", "cv --folds 3"])
def test_paths_and_folds_with_groups_verify(run, line, job):
    run(f"{job} table.csv {line} --standardize --groups 1,1,2 --n-lambdas 4 --min-ratio 0.05 --out result")
    assert certificate("result")["solver"] == "group-lasso"
    assert "cv.csv:mean_error" not in run("verify result table.csv --json").json()["unchecked"]


@pytest.mark.parametrize(
    "data",
    [
        "all.npz --exposure e",
        "all.npz --exposure e.npy",
        "bare.csv --exposure e.csv",
        "table.parquet --exposure E",
        "shards --exposure e",
        "shards --drop e --exposure e.npy",
    ],
)
def test_an_exposure_is_the_same_from_anywhere(run, frame, data):
    frame.to_parquet("table.parquet")
    Path("shards").mkdir()
    frame[:25].to_csv("shards/1.csv", index=False)
    frame[25:].to_csv("shards/2.csv", index=False)
    run(f"lasso table.csv --exposure e {POISSON} --lambda 2 --out expected")
    run(f"lasso {data} {POISSON} --lambda 2 --out result")
    assert certificate("result")["problem"]["digest"] == certificate("expected")["problem"]["digest"]
    run(f"verify result {data.split()[0]}")
    found = predictions(run(f"predict result {data.replace('--drop e', '')}"))
    assert found == pytest.approx(predictions(run("predict expected table.csv")), rel=1e-6)


def test_a_moved_exposure_is_named_again_and_a_changed_one_fails(run, frame):
    run(f"lasso bare.csv --exposure e.npy {POISSON} --lambda 2 --out result")
    shutil.move("e.npy", "moved.npy")
    assert "e.npy" in run("verify result bare.csv", code=2).err
    run("verify result bare.csv --exposure moved.npy")
    np.save("moved.npy", frame.e[::-1])
    assert "digest" in run("verify result bare.csv --exposure moved.npy", code=1).err


def test_data_that_left_the_range_fails_to_verify(run, frame):
    run(f"lasso table.csv --exposure e {POISSON} --lambda 2 --out result")
    frame.assign(y=frame.y - 1).to_csv("table.csv", index=False)
    assert "digest" in run("verify result table.csv", code=1).err


def test_an_exposure_file_is_never_overwritten(run):
    ran = run(f"lasso bare.csv --exposure e.csv {POISSON} --lambda 2 --trace-file e.csv", code=2)
    assert "is an input of this run" in ran.err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("column bare.csv", "lacks 'e', the model's exposure"),
        ("file table.csv", "new rows need one too"),
        ("plain table.csv --exposure e", "Leave out --exposure"),
        ("file table.csv --exposure e --offset e", "cannot be combined"),
        ("file table.csv --exposure absent", "neither a file nor a column"),
        ("file bare.csv --exposure short.npy", "has 59 rows but bare.csv has 60"),
        ("file bare.csv --exposure long.npy", "has 61 rows but bare.csv has 60"),
        ("shifted table.csv --exposure e", "needs a log link"),
    ],
)
def test_nothing_is_predicted_without_the_right_offset(run, line, words):
    fits = {
        "column": f"table.csv {POISSON} --exposure e",
        "file": f"bare.csv {POISSON} --exposure e.npy",
        "plain": f"bare.csv {POISSON}",
        "shifted": "table.csv --offset e",
    }
    name = line.split()[0]
    run(f"lasso {fits[name]} --lambda 2 --out {name}")
    np.save("short.npy", np.ones(59))
    np.save("long.npy", np.ones(61))
    ran = run(f"predict {line}", code=2)
    assert (words in ran.err, ran.out) == (True, "")


def test_offsets_follow_their_rows_through_blocks(run, random):
    A, e = random.standard_normal((30_000, 2)), random.uniform(1, 2, 30_000)
    np.savez("long.npz", A=A, y=random.poisson(e), e=e)
    np.save("e.npy", e)
    run(f"lasso long.npz {POISSON} --exposure e --lambda-ratio 1 --out result")
    expected = e * np.exp(coefficients("result")["(intercept)"])
    for option in ("", "--exposure e.npy"):
        assert np.allclose(predictions(run(f"predict result long.npz --memory-limit 3MB {option}")), expected)


def test_a_row_with_no_exposure_is_never_filled(run, frame):
    frame.loc[4, "e"] = np.nan
    frame.to_csv("gap.csv", index=False)
    fit = f"{POISSON} --exposure e --lambda 2 --out result"
    assert "line 6, column 'e'" in run(f"lasso gap.csv {fit}", code=2).err
    run(f"lasso table.csv {fit}")
    assert "line 6, column 'e': the exposure is missing" in run("predict result gap.csv", code=2).err
    run(f"lasso gap.csv {fit} --missing mean")
    assert certificate("result")["problem"]["dropped"] == {"rows_dropped": 1}
    assert np.flatnonzero(np.isnan(predictions(run("predict result gap.csv")))).tolist() == [4]
    run("verify result gap.csv")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("odd.csv --loss poisson", "odd.csv, line 7, column 'y': the response is -2"),
        ("odd.csv --loss tweedie --power 2", "odd.csv, line 6, column 'y': the response is 0"),
        ("odd.csv --loss poisson --target z,y", "odd.csv, line 7, column 'y'"),
        ("odd.csv --loss poisson --target z --exposure y", "odd.csv, line 6, column 'y': the exposure is 0"),
        ("odd.csv --loss poisson --response y.csv", "y.csv, line 5, column 'count': the response is -7"),
        ("odd.csv --loss poisson --target z --exposure y.csv", "y.csv, line 5, column 'count'"),
        ("parts --loss poisson", "2.csv, line 7, column 'y'"),
    ],
)
def test_a_value_out_of_range_is_named_by_its_true_line(run, line, words):
    Path("odd.csv").write_text("Claims\nx,z,y\n1,1,3\nNA,2,-1\n\n2,2,0\n3,1,-2\n")
    Path("y.csv").write_text("count\n1\n1\n1\n-7\n")
    Path("parts").mkdir()
    Path("parts/1.csv").write_text("x,z,y\n1,1,3\n")
    shutil.copy("odd.csv", "parts/2.csv")
    assert words in run(f"lasso {line} --missing drop --lambda 1", code=2).err


def test_arrays_and_new_rows_out_of_range_are_named(run, frame):
    np.savez("odd.npz", A=np.eye(3), y=[1, 2, -3])
    assert "row 3: the response is -3" in run("lasso odd.npz --loss poisson --lambda 1", code=2).err
    run(f"lasso table.csv {POISSON} --exposure e --lambda 2 --out result")
    for column in ("y", "e"):
        frame.assign(**{column: frame[column].mask(frame.index == 2, -1)}).to_csv("new.csv", index=False)
        assert f"new.csv, line 4, column '{column}'" in run("predict result new.csv", code=2).err


def test_an_exposure_is_no_feature_and_no_response(run):
    line = f"lasso table.csv {POISSON} --lambda 2"
    assert "is the exposure" in run(f"{line} --exposure e --features a,e", code=2).err
    assert "both the response and the exposure" in run(f"{line} --exposure y", code=2).err


def test_a_level_with_no_counts_has_no_optimum(run):
    Path("rare.csv").write_text("rare,x,y\n1,1,0\n1,2,0\n0,1,2\n0,3,1\n0,2,4\n")
    ran = run(f"lasso rare.csv {POISSON} --penalty-weights 0,1 --lambda 1 --out result", code=3)
    assert "rare separates rows whose response is always 0" in ran.err
    run("verify result rare.csv")


def test_results_of_format_2_open_whole(run):
    data = SAVED / "2/claims.csv"
    for name, point in (("poisson", ""), ("tweedie-cv", ""), ("huber-path", "--lambda 2")):
        run("verify", SAVED / "2" / name, data)
        run("show", SAVED / "2" / name)
        assert len(run(f"predict {point}", SAVED / "2" / name, data).table()) == 40
    # With a free intercept, the Poisson means add up to the counts.
    total = predictions(run("predict", SAVED / "2/poisson", data)).sum()
    assert total == pytest.approx(pd.read_csv(data).claims.sum(), rel=1e-4)


def test_a_certificate_of_format_1_is_shown_as_it_was_sealed(run):
    shown = run("show --json", SAVED / "1/fit").json()
    assert shown == json.loads((SAVED / "1/fit/certificate.json").read_text()) | {"out": shown["out"]}


def test_a_cluster_gives_the_path_of_one_process(run):
    line = f"path table.csv --target y {POISSON} --exposure e --n-lambdas 12 --tol 1e-12"
    run(f"{line} --out alone")
    run(f"{line} --out shared --scheduler local --threads 1")
    run("verify shared table.csv")
    alone, shared = (sparsefit.load(name).coef.toarray() for name in ("alone", "shared"))
    assert np.count_nonzero(alone) > 12
    assert shared == pytest.approx(alone, abs=1e-6)
