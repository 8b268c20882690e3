"""Arrays that stay on disk: their checksums, and how much of them is ever resident."""

import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from sparsefit.design import mapped
from sparsefit.design.crc import advanced

PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.mark.parametrize("length", [0, 1, 7, 4096, 100_003])
def test_the_crcs_of_two_pieces_give_that_of_the_whole(random, length):
    head, tail = random.bytes(50), random.bytes(length)
    assert advanced(zlib.crc32(head), length) ^ zlib.crc32(tail) == zlib.crc32(head + tail)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(900, 12), (30, 400)])
@pytest.mark.parametrize("share", [1, 4])
def test_a_mapped_member_has_its_crc_checked(run, random, monkeypatch, order, shape, share):
    monkeypatch.setattr(mapped, "_BLOCK_ROWS", 400)
    monkeypatch.setattr(mapped, "_LIMIT_PER_BLOCK_BYTE", share)
    A = np.array(random.standard_normal(shape), order=order)
    np.savez("data.npz", A=A, y=A[:, 0])
    lines = [
        "lasso data.npz --lambda-ratio 0.5 --out result",
        "verify result data.npz",
        "predict result data.npz",
    ]
    on_disk = ["--memory-limit", "170KB"]
    for line in lines:
        run(line, *on_disk)
    whole = Path("data.npz").read_bytes()
    for entry in (A[0, 0], A[20, 7], A[-1, -1]):
        damaged = bytearray(whole)
        damaged[whole.index(entry.tobytes())] ^= 1
        Path("data.npz").write_bytes(damaged)
        for line in lines:
            ran = run(line, *on_disk, code=2)
            assert (ran.out, ran.err) == ("", run(line, code=2).err)
            assert "CRC" in ran.err


def test_a_member_with_a_shrunken_shape_is_refused(run, random):
    np.savez("data.npz", A=random.standard_normal((900, 12)), y=np.ones(900))
    Path("data.npz").write_bytes(Path("data.npz").read_bytes().replace(b"(900, 12)", b"(900, 10)"))
    assert "damaged" in run("lasso data.npz --lambda 1", code=2).err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count resident pages differently")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(40_000, 400), (1000, 16_000)])
def test_a_mapped_file_is_never_resident_whole(command, tmp_path, random, order, shape):
    def peak(*words):
        line = [sys.executable, "-c", PEAK, *command, *words]
        return int(subprocess.run(line, cwd=tmp_path, capture_output=True, check=True).stdout)

    limit = 50_000_000  # The file takes 128 MB.
    A = random.random(shape) if order == "C" else random.random(shape[::-1]).T
    np.savez(tmp_path / "data.npz", A=A, y=A[:, 0])
    options = ["data.npz", "--memory-limit", str(limit)]
    bare = peak("solvers")
    assert peak("omp", *options, "-k", "2", "--out", "result") < bare + limit
    assert peak("predict", "result", *options) < bare + 2 * limit  # It also loads Arrow.
    (tmp_path / "data.npz").unlink()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count resident pages differently")
def test_a_loaded_matrix_and_its_solver_share_the_limit(command, tmp_path, random):
    def peak(*words):
        line = [sys.executable, "-c", PEAK, *command, *words]
        return int(subprocess.run(line, cwd=tmp_path, capture_output=True, check=True).stdout)

    limit = 50_000_000
    A = random.standard_normal((2400, 1200))
    np.savez(tmp_path / "data.npz", A=A, y=random.standard_normal(2400))
    options = ["data.npz", "--memory-limit", str(limit)]
    # The limit leaves out the interpreter and its libraries, which is what a fit of next to no data takes.
    np.savez(tmp_path / "small.npz", A=A[:8, :4], y=A[:8, 4])
    libraries = peak("lasso", "small.npz", "--lambda-ratio", "0.05", "--out", "small")
    assert peak("lasso", *options, "--lambda-ratio", "0.05", "--out", "result") < libraries + limit


def test_predictions_do_not_depend_on_the_limit(run, random):
    np.savez("data.npz", A=random.standard_normal((300, 4)), y=random.standard_normal((300, 500)))
    run("omp data.npz -k 1 --out result")
    assert run("predict result data.npz --memory-limit 2MB").out == run("predict result data.npz").out
