"""`stability` in the shell: its folder, and what the other commands make of it."""

import csv
import json
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest

import sparsefit
from sparsefit.results.folder import file_digest, seal_of

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/certificate.schema.json").read_text())
FIT = "stability diabetes.csv --standardize --expected-false 2 --pairs 4 --out result"
pytestmark = pytest.mark.usefixtures("samples")


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_the_folder_holds_what_python_gives(run):
    summary = run(FIT, "--plot", "plot.svg").err
    result = sparsefit.stability(pd.read_csv("diabetes.csv"), "y", 2, pairs=4, standardize=True)
    rows = rows_of("result/stability.csv")
    assert list(rows[0]) == ["feature", "frequency", "selected"]
    assert [row["feature"] for row in rows] == result.features
    assert [float(row["frequency"]) for row in rows] == result.frequency.tolist()
    assert pd.read_csv("result/stability.csv")["selected"].tolist() == result.selected.tolist()
    assert {"bmi", "s5"} <= set(result.selected_features)
    assert "false selections is at most 1.8, if" in summary and "bmi" in Path("plot.svg").read_text()
    assert run("show result").out in summary
    assert sparsefit.load("result").frequency.tolist() == result.frequency.tolist()
    assert run("show result --table csv").table()[0]["nonzeros"] == str(result.selected.sum())
    assert run("verify result diabetes.csv --json").json()["verified"]
    result.save("from-python")
    run("verify from-python diabetes.csv")
    for folder in ("result", "from-python"):
        certificate = json.loads(Path(folder, "certificate.json").read_text())
        jsonschema.validate(certificate, SCHEMA)
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(certificate | {"kind": "fit"})


@pytest.mark.parametrize(
    "line",
    [
        "penguins.csv --target species --loss multinomial --missing mean --solver group-lasso",
        "penguins.csv --target sex --loss logistic --missing drop --positive-label female --unpenalized year",
        "recurrence.csv --target time --event event --loss cox",
        "diabetes.csv --l1-ratio 0.5 --row-weights age --memory-limit 50MB",
    ],
)
def test_other_models_verify(run, line):
    run("stability", *line.split(), "--standardize", "--pairs", 2, "--out", "result")
    run("verify result", line.split()[0])


def test_it_is_no_model(run):
    run(FIT)
    assert "holds no model" in run("predict result diabetes.csv", code=2).err
    assert "holds no model" in run("lasso diabetes.csv --lambda 1 --warm-start result", code=2).err
    assert "not for the halves" in run("verify result diabetes.csv --exact", code=2).err


def test_it_replaces_a_result_and_nothing_else(run):
    run("lasso diabetes.csv --lambda 1 --out result")
    Path("result/halves.csv").write_text("mine")
    assert "did not write this" in run(FIT, code=2).err
    Path("result/halves.csv").rename("result/notes.csv")
    assert "belongs to a result" in run(FIT, "--plot", "result/stability.csv/a.png", code=2).err
    run(FIT)
    names = {"certificate.json", "stability.csv", "halves.csv", "stability.json", "notes.csv"}
    assert {path.name for path in Path("result").iterdir()} == names
    run("lasso diabetes.csv --lambda 1 --out result")
    assert not Path("result/stability.csv").exists()


def test_resume_skips_only_the_same_finished_run(run):
    assert "8 of 8 halves missed" in run(FIT, "--max-iter", 0, "-q", code=3).err
    assert "optimal" in run(FIT, "--resume").err
    assert "nothing to do" in run(FIT, "--resume").err
    assert "begins again" in run(FIT, "--resume", "--seed", 1).err


def test_names_stay_text(run, random):
    frame = pd.DataFrame(random.standard_normal((60, 4)), columns=["=1+1", "$\\frac$", "[red]a", "b"])
    frame.assign(y=frame["=1+1"]).to_csv("odd.csv", index=False)
    assert "leading '" in run("stability odd.csv --pairs 2 --out result --plot plot.png").err
    assert rows_of("result/stability.csv")[0]["feature"] == "'=1+1"
    assert sparsefit.load("result").selected_features == ["=1+1"]
    run("verify result odd.csv")


def test_bad_options_are_refused_before_the_data_is_read(run):
    assert "above 0.5" in run("stability absent.csv --cutoff 0.4", code=2).err
    assert "its own lambda" in run("stability absent.csv --lambda 1", code=2).err


def _swap_a_feature(tally):
    """A consistent story about the wrong column, which only the data can refute."""
    half = tally["halves"][0]
    half["columns"][0] = half["selected"][0] = 0


def _set(document, *keys, to):
    for key in keys[:-1]:
        document = document[key]
    document[keys[-1]] = to


FORGERIES = {
    "bound": (lambda certificate, tally: _set(certificate, "stability", "bound", to=0.1), "stability.bound"),
    "seed": (lambda certificate, tally: _set(certificate, "stability", "seed", to=1), "half 1"),
    "quota": (
        lambda certificate, tally: _set(certificate, "stability", "expected_false", to=1.0),
        "allows 2",
    ),
    "claim": (lambda certificate, tally: _set(certificate, "unique", to=True), "does not belong"),
    "vote": (lambda certificate, tally: _set(tally, "halves", 0, "selected", 0, to=0), "half 1: selected"),
    "feature": (lambda certificate, tally: _swap_a_feature(tally), "half 1: status"),
    "lambda": (lambda certificate, tally: _set(tally, "halves", 2, "lambda", to=10.0), "half 3: gap"),
    "name": (lambda certificate, tally: _set(tally, "features", 2, to="height"), "features, entry 3"),
    "idle": (lambda certificate, tally: _set(tally, "idle", to=[0]), "stability.json:idle"),
    "table": (None, "stability.csv:frequency"),
}


def test_forgeries_fail_though_sealed_anew(run):
    run(FIT)
    for name, (forge, failure) in FORGERIES.items():
        folder = shutil.copytree(Path("result"), Path(name))
        certificate, tally = (
            json.loads((folder / file).read_text()) for file in ("certificate.json", "stability.json")
        )
        if forge is None:
            table = folder / "stability.csv"
            table.write_text(table.read_text().replace("age,0.0", "age,0.5"))
            assert "edited" in run("show", folder, code=2).err
            assert "edited" in run("verify", folder, "diabetes.csv", code=1).err
        else:
            forge(certificate, tally)
        (folder / "stability.json").write_text(json.dumps(tally))
        certificate["files"] = {file: file_digest(folder / file) for file in certificate["files"]}
        certificate["seal"] = seal_of(certificate)
        (folder / "certificate.json").write_text(json.dumps(certificate))
        assert failure in run("verify", folder, "diabetes.csv", code=1).err, name


def test_other_data_and_a_changed_result_fail(run):
    frame = pd.read_csv("diabetes.csv")
    result = sparsefit.stability(frame, "y", pairs=1, standardize=True)
    assert "digest" in sparsefit.verify(result, frame.assign(y=np.roll(frame["y"], 1))).failures[0]
    result.selected[0] = True
    assert sparsefit.verify(result, frame).failures == ["selected: is not what the halves give"]


def test_a_result_from_arrays_verifies_against_their_table(run):
    table = pd.read_csv("diabetes.csv").to_numpy()
    sparsefit.stability(table[:, :-1], table[:, -1], pairs=1, standardize=True).save("result")
    assert "stability.json:features" in run("verify result diabetes.csv --json").json()["unchecked"]
