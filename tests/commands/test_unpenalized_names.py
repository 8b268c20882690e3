"""`--unpenalized` and weights by name, and results whose ridge fell on columns of weight 0."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("samples")
SAVED = Path(__file__).parents[1] / "saved_results/1-ridge-on-unweighted"
PENGUINS = "penguins.csv --target body_mass_g --missing drop --standardize"


def weights_by_name(folder):
    options = json.loads(Path(folder, "certificate.json").read_text())["problem"]["options"]
    return dict(zip(options["group_labels"], options["weights"], strict=True))


@pytest.mark.parametrize("job", ["lasso --lambda 900", "path --n-lambdas 4", "cv --n-lambdas 4 --folds 3"])
def test_a_factor_is_freed_by_its_name(run, job):
    run(f"{job} {PENGUINS} --ridge 50 --unpenalized species,sex --penalty-weights island=2 --out result")
    certificate = json.loads(Path("result/certificate.json").read_text())
    weights = certificate["problem"]["options"]["weights"]
    assert (weights.count(0), weights.count(2)) == (len(certificate["problem"]["options"]["unpenalized"]), 3)
    assert certificate["objective"].endswith("ridge/2*sum_(v_j > 0) |sd*b_j|^2")
    run("verify result penguins.csv --exact")


def test_groups_take_weights_of_both_kinds(run):
    Path("weights.csv").write_text("name,weight\nisland,3\n")
    problem = f"{PENGUINS} --lambda 900 --l1 50 --unpenalized sex --group-weights weights.csv"
    problem += " --penalty-weights island=2,species=0.5"
    run(f"group-lasso {problem} --out result")
    weighted = {name: weight for name, weight in weights_by_name("result").items() if weight != 1}
    assert weighted == {"species": 0.5, "island": 6, "sex": 0}
    run("verify result penguins.csv")
    run(f"certify {problem} --coefficients result/coefficients.csv")


def test_bad_names_are_refused(run):
    assert "Did you mean 'species'" in run(f"lasso {PENGUINS} --lambda 1 --unpenalized specis", code=2).err
    assert "list of pairs" in run(f"lasso {PENGUINS} --lambda 1 --penalty-weights sex=no", code=2).err
    assert "--unpenalized" in run(f"omp {PENGUINS} --steps 1 --unpenalized sex", code=2).err


def test_a_result_of_format_1_keeps_its_ridge_on_every_column(run):
    run("verify", SAVED, "diabetes.csv", "--exact", "--refit-folds")
