"""What the command says of multinomial and Cox problems without an optimum, and what verify makes of it."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from examples import certificate
from sparsefit.results.folder import seal_of

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/certificate.schema.json").read_text())
MODELS = {
    "multinomial": "--loss multinomial --target y --features site,x",
    "cox": "--loss cox --target time --event y --features site,x",
}
SEPARATED = {"multinomial": "the labels", "cox": "events from others at risk at the time"}


def write_table(random, loss, rare):
    """The level `rare` has these labels or events, and the others have every one."""
    levels = np.append(["rare"] * len(rare), random.choice(["a", "b"], 90))
    y = np.append(rare, np.arange(90) % (2 if loss == "cox" else 3))
    times = np.append([50] * len(rare), random.integers(1, 100, 90))
    rows = zip(levels, random.standard_normal(len(y)), times, y, strict=True)
    Path("table.csv").write_text("site,x,time,y\n" + "".join(",".join(map(str, row)) + "\n" for row in rows))
    return f"table.csv {MODELS[loss]} --standardize --out result"


@pytest.mark.parametrize("loss", MODELS)
@pytest.mark.parametrize(
    "job",
    [
        "lasso --lambda 0",
        "group-lasso --lambda-ratio 0.1 --unpenalized site",
        "path --lambdas 1,0",
        "cv --n-lambdas 3 --folds 3 --unpenalized site",
    ],
)
def test_a_level_that_lacks_labels_or_events_is_named(run, loss, job, random):
    ran = run(f"{job} {write_table(random, loss, [0, 0, 0])} -q", code=3)
    assert f"no-optimum: site=rare separates {SEPARATED[loss]}.\n" in ran.err
    jsonschema.validate(certificate("result"), SCHEMA)
    assert run("verify result table.csv --json").json()["status"] == "no-optimum"


@pytest.mark.parametrize(("loss", "rare"), [("multinomial", [1, 0, 0, 0, 2, 2, 2]), ("cox", [1, 0, 0, 0])])
def test_the_fold_that_has_no_optimum_is_named(run, loss, rare, random):
    model = write_table(random, loss, rare)
    run(f"lasso {model} --lambda 1 --unpenalized site")
    ran = run(f"cv {model} --n-lambdas 2 --folds 6 --unpenalized site", code=3)
    fold = Path("result/folds.csv").read_text().split()[1].split(",")[1]
    assert f"site=rare separates {SEPARATED[loss]} in the training rows of fold {fold}." in ran.err
    run("verify result table.csv")


@pytest.mark.parametrize(
    ("loss", "change"),
    [
        ("multinomial", {"columns": [1]}),
        ("multinomial", {"direction": [[1.0], [1.0], [1.0]]}),
        ("multinomial", {"direction": [[1.0], [2.0], [0.0]]}),
        ("multinomial", {"direction": [[1.0], [0.0, 1.0], []]}),
        ("multinomial", {"direction": [1.0], "intercept": 0.0}),
        ("multinomial", {"intercept": [0.1, 0.0, 0.0]}),
        ("cox", {"columns": [1]}),
        ("cox", {"direction": [1.0]}),
        ("cox", {"columns": [1, 2, 3], "direction": [-1.0, -1.0, -1.0]}),
    ],
)
def test_a_false_proof_fails(run, loss, change, random):
    run(f"lasso {write_table(random, loss, [0, 0])} --lambda 1 --unpenalized site", code=3)
    forged = certificate("result")
    forged["separation"] |= change
    Path("result/certificate.json").write_text(json.dumps(forged | {"seal": seal_of(forged)}))
    assert "separation" in run("verify result table.csv", code=1).err
