"""Joint pursuits from tables, shards and arrays on disk."""

from pathlib import Path

import numpy as np
import pytest

import sparsefit


@pytest.mark.parametrize(
    "job", ["omp --steps 3", "mp --energy 2000", "path --solver omp --steps 4", "cv --solver mp --steps 6"]
)
def test_every_storage_gives_one_result_that_verifies(run, job, random):
    A = random.standard_normal((600, 12)) + 5
    Y = A[:, :3] @ random.standard_normal((3, 2)) + random.standard_normal((600, 2))
    header = ",".join([*(f"x{j}" for j in range(12)), "u", "v"])
    Path("parts").mkdir()
    for number, part in enumerate(np.split(np.c_[A, Y], 3)):
        np.savetxt(f"parts/{number}.csv", part, delimiter=",", header=header, comments="")
    np.savez("data.npz", A=A, y=Y)
    results = []
    for data, reading in [
        ("data.npz", ""),
        ("data.npz", "--memory-limit 500KB"),
        ("parts --target u,v", ""),
    ]:
        out = f"result{len(results)}"
        run(f"{job} {data} {reading} --joint --standardize --out {out}")
        run(f"verify {out} {data.split()[0]} {reading}")
        results.append(sparsefit.load(out).predict(A))
    np.testing.assert_allclose(results[1:], [results[0]] * 2, rtol=1e-9)
