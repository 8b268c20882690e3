import shutil
from pathlib import Path

import numpy as np
import pytest

from examples import certificate, coefficients, read_csv

pytestmark = pytest.mark.usefixtures("samples")
PENGUINS = "--target body_mass_g --standardize --lambda 500"


def write_csv(path, rows):
    Path(path).write_text("\n".join([",".join(rows[0]), *(",".join(row.values()) for row in rows)]) + "\n")


def predictions(ran):
    return [float(row["prediction"] or "nan") for row in ran.table()]


def test_one_row_alone_equals_that_row_among_all(run):
    run(f"group-lasso penguins.csv {PENGUINS} --missing mean --out result")
    everything = run("predict result penguins.csv")
    rows = read_csv("penguins.csv")
    errors = [
        (float(row["body_mass_g"]) - value) ** 2
        for row, value in zip(rows, predictions(everything), strict=True)
        if row["body_mass_g"] != "NA"
    ]
    assert sum(errors) == pytest.approx(certificate("result")["residual_energy"])
    assert f"mean squared error {np.mean(errors):.6g}" in everything.err
    shutil.move("result/model.json", "alone.json")
    for number in (3, 200):
        write_csv("one.csv", [{"extra": "x"} | dict(reversed(rows[number].items()))])
        assert predictions(run("predict alone.json one.csv")) == pytest.approx(
            [predictions(everything)[number]], rel=1e-14
        )


def test_order_and_level_names_do_not_matter(run):
    renamed = {"male": "a", "female": "b", "Adelie": "Z"}
    write_csv(
        "other.csv",
        [
            {name: renamed.get(cell, cell) for name, cell in reversed(row.items())}
            for row in reversed(read_csv("penguins.csv"))
        ],
    )
    for name in ("penguins", "other"):
        run(f"group-lasso {name}.csv {PENGUINS} --missing drop --out {name}")
    first, second = (predictions(run(f"predict {name} {name}.csv")) for name in ("penguins", "other"))
    assert first == pytest.approx(second[::-1], nan_ok=True)
    assert np.isnan(first[3])


def test_unseen_levels_and_absent_columns_are_named(run):
    run(f"lasso penguins.csv {PENGUINS} --missing drop --out result")
    row = read_csv("penguins.csv")[0]
    write_csv("new.csv", [row | {"island": "Atlantis"}])
    assert "Atlantis" in run("predict result new.csv", code=2).err
    del row["year"]
    write_csv("new.csv", [row])
    assert "year" in run("predict result new.csv", code=2).err


def test_a_point_of_a_path(run):
    run("path data.npz --lambdas 2,1 --out result")
    assert predictions(run("predict result data.npz --lambda 1")) == pytest.approx([2, 1 / 2])
    assert "never interpolated" in run("predict result data.npz --lambda 1.5", code=2).err
    assert "--lambda" in run("predict result data.npz", code=2).err


def test_probabilities_and_labels(run):
    run(
        "lasso penguins.csv --target sex --loss logistic --missing drop --standardize --lambda 1 --out result"
    )
    ran = run("predict result penguins.csv")
    assert [row["label"] for row in ran.table()[:4]] == ["male", "female", "female", ""]
    assert 0.5 < predictions(ran)[0] < 1
    assert "error rate 0.0" in ran.err


@pytest.mark.parametrize("verbatim", ["", "--verbatim"])
@pytest.mark.parametrize("job", ["lasso --lambda 0.1", "path --lambdas 0.1"])
def test_names_stay_text(run, job, verbatim):
    Path("odd.csv").write_text(
        'id,[red]x,=1+1,\'=1+1,"$a,\x1b[1m$",y\n@me,1,0,0,0,1\n-2,0,1,0,0,2\nc,0,0,1,0,3\nd,0,0,0,1,4\n'
    )
    ran = run(f"{job} odd.csv --id id --out result --plot plot.png {verbatim}")
    assert "[red]x" in ran.err
    assert "\x1b" not in ran.err
    assert ("leading '" in ran.err) != bool(verbatim)
    guard = "" if verbatim else "'"
    assert list(coefficients("result"))[:3] == ["[red]x", f"{guard}=1+1", f"{guard}'=1+1"]
    run("verify result odd.csv")
    predicted = run(f"predict result odd.csv {verbatim}" + " --lambda 0.1" * job.startswith("path"))
    assert [row["id"] for row in predicted.table()] == [f"{guard}@me", "-2", "c", "d"]
    assert predictions(predicted) == pytest.approx([0.9, 1.9, 2.9, 3.9])


def test_long_tables_are_written_alike(run, monkeypatch):
    monkeypatch.setattr("sparsefit.results.csv_text._ARROW_ROWS", 0)
    run("path penguins.csv --target body_mass_g --missing drop --standardize --lambdas 900,0.5 --out result")
    run("verify result penguins.csv")
    assert np.isnan(predictions(run("predict result penguins.csv --lambda 900"))).sum() == 11
