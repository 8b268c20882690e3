"""The energy bound from the shell: what it says, and what `verify` will not be told."""

import json
from pathlib import Path

import numpy as np
import pytest

from sparsefit.results.folder import file_digest, seal_of


@pytest.fixture(autouse=True)
def data(run, random):
    A = random.standard_normal((20, 50))
    np.savez("wide.npz", A=A, y=A[:, :3] @ [1, -2, 3])
    np.savez("tall.npz", A=A.T, y=random.standard_normal(50))


def load(file):
    return json.loads(Path("result", file).read_text())


def forge(model=None, options=None, **fields):
    Path("result/model.json").write_text(json.dumps(load("model.json") | (model or {})))
    certificate = load("certificate.json") | fields
    certificate["problem"]["options"] |= options or {}
    certificate["files"]["model.json"] = file_digest(Path("result/model.json"))
    Path("result/certificate.json").write_text(json.dumps(certificate | {"seal": seal_of(certificate)}))


def test_basis_pursuit_is_saved_verified_and_certified(run):
    assert "subject to ||y - A b||^2 <= energy" in run("lasso wide.npz --energy 0 --out result").err
    assert load("model.json")["values"] == pytest.approx([1, -2, 3], abs=1e-13)
    run("verify result wide.npz")
    run("certify wide.npz --energy 0 --coefficients result/coefficients.csv")
    assert "only to rounding" in run("verify result wide.npz --exact", code=2).err


@pytest.mark.parametrize("stored", [{"points": [0], "values": [1.0] * 20}, None])
def test_basis_pursuit_is_not_verified_without_its_own_dual_point(run, stored):
    run("lasso wide.npz --energy 0 --out result")
    forge({"dual_vectors": stored})
    assert "status optimal" in run("verify result wide.npz", code=1).err


def test_an_excess_of_energy_beyond_rounding_is_not_verified(run):
    run("lasso wide.npz --energy 1 --out result")
    bound = 1 - 1e-10
    forge(options={"energy": bound}, energy_excess=load("certificate.json")["residual_energy"] - bound)
    assert "status optimal" in run("verify result wide.npz", code=1).err


def test_a_bound_out_of_reach_names_the_least_and_needs_its_proof(run):
    told = run("lasso tall.npz --energy 1 --out result", code=3).err
    assert f"No fit has less energy than this one, {load('certificate.json')['least_energy']:.10g}" in told
    run("verify result tall.npz")
    run("lasso tall.npz --energy 1 --max-iter 1 --out result", code=3)
    status = {"status": "energy-not-reached"}
    forge(status, **status, least_energy=load("certificate.json")["residual_energy"])
    assert "no proof that this is the least" in run("verify result tall.npz", code=1).err


def test_resuming_many_responses_keeps_their_dual_points(run, random):
    A = random.standard_normal((20, 400))  # Too wide for a batch, which would finish all in one iteration.
    np.savez("many.npz", A=A, y=np.column_stack([random.standard_normal(20), A[:, 0], A[:, 1]]))
    run("lasso many.npz --energy 0 --max-iter 2 --out result", code=3)
    finished = load("certificate.json")["counts"]["optimal"]
    assert f"{finished} responses finished" in run("lasso many.npz --energy 0 --out result --resume").err
    run("verify result many.npz")


def test_other_ways_of_asking_point_to_the_bound(run):
    assert "give its square as --energy" in run("lasso wide.npz --sigma 1", code=2).err
    assert "give --energy 0" in run("lasso wide.npz --lambda 0").err
    assert "--energy" not in run("lasso tall.npz --lambda 0").err
    assert "the empty fit meets the bound" in run("lasso wide.npz --energy 1e9").err
