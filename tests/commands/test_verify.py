import json
from pathlib import Path

import numpy as np
import pytest

from examples import certificate, coefficients
from sparsefit.results.folder import file_digest, seal_of

pytestmark = pytest.mark.usefixtures("samples")
LASSO = "lasso diabetes.csv --standardize --lambda 500"


def forge(name, edit):
    """Edit a file of the result and update its digest, so that only the arithmetic can tell."""
    path = Path("result", name)
    path.write_text(edit(path.read_text()))
    recorded = certificate("result")
    recorded["files"] |= {} if name == "certificate.json" else {name: file_digest(path)}
    Path("result/certificate.json").write_text(json.dumps(recorded | {"seal": seal_of(recorded)}))


def set_fields(name, **fields):
    forge(name, lambda text: json.dumps(json.loads(text) | fields))


@pytest.mark.parametrize(
    "fields",
    [
        {"lambda": 500.01},
        {"lambda_max": 1e5},
        {"gap": 1e-3},
        {"primal": 6e5},
        {"dual": 6e5},
        {"relative_gap": 0.5},
        {"dual_scale": 1.01},
        {"kkt_violation": 1.0},
        {"residual_energy": 1e6},
        {"nonzeros": 3},
        {"proved_zero": 9},
        {"unique": False},
        {"status": "budget-exhausted"},
    ],
    ids=str,
)
def test_a_changed_claim_fails(run, fields):
    run(f"{LASSO} --out result")
    set_fields("certificate.json", **fields)
    assert f"  {next(iter(fields))}" in run("verify result diabetes.csv", code=1).err


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("omp diabetes.csv -k 2", {"unique": True}),
        ("path diabetes.csv --n-lambdas 3", {"lambda_max": 1.0}),
        (f"{LASSO} --penalty-weights 0,1,1,1,1,1,1,1,1,1", {"lambda_max": 1.0}),
        ("lasso diabetes.csv --target y,bmi --lambda 5", {"lambda_max": 1.0}),
        ("lasso diabetes.csv --l1-bound 1", {"bound_active": False}),
    ],
)
def test_a_changed_claim_of_another_kind_fails(run, line, fields):
    run(f"{line} --out result")
    set_fields("certificate.json", **fields)
    assert f"  {next(iter(fields))}" in run("verify result diabetes.csv", code=1).err


def test_changed_cv_figures_and_any_unsealed_edit_fail(run):
    run("cv diabetes.csv --n-lambdas 4 --out result")
    recorded = certificate("result")
    set_fields("certificate.json", cv=recorded["cv"] | {"mean_error": 0.1})
    assert "cv mean_error" in run("verify result diabetes.csv", code=1).err
    Path("result/certificate.json").write_text(json.dumps(recorded | {"objective": "anything"}))
    assert "edited" in run("verify result diabetes.csv", code=1).err
    Path("result/certificate.json").write_text(json.dumps(recorded, indent=8, sort_keys=True))
    run("verify result diabetes.csv")


def test_a_consistent_forgery_of_optimal_fails(run):
    run(f"{LASSO} --algorithm cd --max-iter 3 --out result", code=3)
    set_fields("model.json", status="optimal")
    set_fields(
        "certificate.json",
        status="optimal",
        gap=0.0,
        relative_gap=0.0,
        dual=certificate("result")["primal"],
        rounding_floor=0.0,
    )
    assert "status optimal" in run("verify result diabetes.csv", code=1).err


def test_a_false_claim_of_uniqueness_fails(run):
    np.savez("twins.npz", A=[[1, 1]], y=[3])
    run("lasso twins.npz --lambda 1 --out result")
    set_fields("certificate.json", unique=True)
    assert "unique" in run("verify result twins.npz", code=1).err


@pytest.mark.parametrize(
    ("line", "claim"),
    [
        (LASSO, "gap"),
        ("mp diabetes.csv --intercept -k 5", "orthogonality"),
        ("omp diabetes.csv --intercept -k 5", "orthogonality"),
        ("path diabetes.csv --standardize --lambdas 9000,500,20", "at point 3"),
    ],
)
def test_a_changed_coefficient_fails(run, line, claim):
    run(f"{line} --out result")

    def edit(text):
        head, _, rest = text.rpartition("bmi,")
        value, _, tail = rest.partition("\n")
        return f"{head}bmi,{float(value) + 1e-3}\n{tail}"

    forge("coefficients.csv", edit)
    assert claim in run("verify result diabetes.csv", code=1).err


def test_a_false_natural_end_fails(run):
    run("mp diabetes.csv -k 2 --out result")
    for name in ("model.json", "certificate.json"):
        set_fields(name, status="orthogonal")
    assert "status" in run("verify result diabetes.csv", code=1).err


def test_a_changed_datum_fails_and_another_format_does_not(run):
    run("lasso identity.npz --lambda 1 --out result")
    np.savez_compressed("same.npz", X=np.eye(2, dtype=np.int8, order="F"), y=[3, -1])
    run("verify result same.npz")
    np.savez("changed.npz", A=[[1, 1e-300], [0, 1]], y=[3, -1])
    assert "digest" in run("verify result changed.npz", code=1).err
    assert "rows" in run("verify result groups.npz", code=1).err


def test_side_files_are_recorded_and_may_move(run, monkeypatch):
    np.save("A.npy", np.eye(2))
    np.save("y.npy", [3, 1])
    run("lasso A.npy --response y.npy --lambda 1 --out result")
    monkeypatch.chdir("result")
    run("verify . ../A.npy")
    Path("../y.npy").rename("../moved.npy")
    assert "y.npy" in run("verify . ../A.npy", code=2).err
    assert run("verify . ../A.npy --response ../moved.npy --exact --json").json()["exact_gap"] == 0


@pytest.mark.parametrize(
    "problem",
    [
        "diabetes.csv --standardize --lambda-ratio 0.1",
        "diabetes.csv --intercept --l1-bound 5",
        "penguins.csv --target sex --missing drop --loss logistic --standardize --lambda 2",
    ],
)
def test_certify_accepts_an_optimum(run, problem):
    run(f"lasso {problem} --out result")
    report = run(f"certify {problem} --coefficients result/coefficients.csv --json").json()
    assert report["primal"] == pytest.approx(certificate("result")["primal"])


def test_certify_names_the_worst_violations(run):
    run("penalized-mp data.npz --lambda 2 --out result")
    ran = run("certify data.npz --lambda 1 --coefficients result/coefficients.csv --json", code=1)
    assert "not optimal: 0.045 above the optimum" in ran.err
    assert ran.json()["own_gap"] == pytest.approx(12 / 25)
    assert [(item["name"], item["violation"]) for item in ran.json()["violated"]] == [
        ("x1", pytest.approx(6 / 25))
    ]
    run("certify data.npz --lambda 1 --coefficients result/coefficients.csv --tol 0.2")
    np.save("vector.npy", [3, 4, 0])
    run("certify groups.npz --lambda 1 --groups 1,1,2 --coefficients vector.npy")
    np.save("vector.npy", [-1, *coefficients("result").values()])
    assert (
        "x1 must not be negative"
        in run("certify groups.npz --lambda 1 --positive --coefficients vector.npy", code=1).err
    )


def test_a_result_of_format_1_opens_whole(run):
    for folder in sorted((Path(__file__).parents[1] / "saved_results/1").iterdir()):
        run("verify", folder, "penguins.csv")
        run("show", folder)
        point = ["--lambda", 1000] if folder.name == "path" else []
        assert len(run("predict", folder, "penguins.csv", *point).table()) == 344


def test_certify_s_verdicts_and_exit_codes(run):
    np.savez("plain.npz", A=np.eye(3), y=[3.0, 0.5, 2.0])
    np.save("b.npy", [2.0, 0.1, 0.0])
    line = "certify plain.npz --lambda 1 --coefficients b.npy"
    told = run(line, code=1).err
    assert "not optimal: 0.555 above the optimum" in told
    assert "(zero in every optimum): x2" in told and "(nonzero in every optimum): x3" in told
    assert "ran out of budget" in run(line, "--max-iter", 0, code=1).err
    assert all("must be fixed" in run(line, stage, code=2).err for stage in ("--refit", "--adaptive"))
    np.savez("apart.npz", A=np.eye(3), y=[1, 0, 1])
    told = run("certify apart.npz --loss logistic --lambda 0 --coefficients b.npy", code=3).err
    assert told.startswith("no-optimum: x1")
