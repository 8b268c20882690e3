"""Time data larger than the memory limit, and measure the memory of very large runs. Linux only."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import scipy.sparse

TALL_LIMIT, WIDE_LIMIT = ["--memory-limit", "1GB"], ["--memory-limit", "500MB"]
TALL_COLUMNS, SHARD_ROWS, WIDE_ROWS = 100, 250_000, 2000


def private_bytes(process: int) -> int:
    """Resident memory that is not a mapped file, which the system could drop and read again."""
    with suppress(OSError, IndexError):
        return 1024 * int(Path(f"/proc/{process}/status").read_text().split("RssAnon:")[1].split()[0])
    return 0


def measure(name: str, *arguments: object) -> float:
    line = [sys.executable, "-m", "sparsefit_cli", *map(str, arguments), "--json", "--quiet"]
    with tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen(line, stdout=output)
        while process.poll() is None:
            peak = max(peak, private_bytes(process.pid))
            time.sleep(0.005)
        seconds = time.perf_counter() - started
        output.seek(0)
        report = json.loads(output.read() or "{}")
    outcome = "failed" if process.returncode else "verified" if report.get("verified") else report["status"]
    print(
        f"| {name} | {outcome} | {report.get('passes', '')} | {seconds:.1f} | {peak / 1e6:.0f} |", flush=True
    )
    return seconds


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def tall(folder: Path, size: float, random: np.random.Generator) -> Iterator[str]:
    data, out = folder / "tall", folder / "result"
    data.mkdir()
    coef = random.standard_normal(TALL_COLUMNS) * (random.uniform(size=TALL_COLUMNS) < 0.3)
    for shard in range(max(round(size / 8 / TALL_COLUMNS / SHARD_ROWS), 1)):
        block = random.standard_normal((TALL_COLUMNS, SHARD_ROWS))
        columns = {f"x{j + 1}": column for j, column in enumerate(block)}
        table = pyarrow.table(columns | {"y": coef @ block + 2 * random.standard_normal(SHARD_ROWS)})
        pyarrow.parquet.write_table(table, data / f"{shard}.parquet", use_dictionary=False)
    files = sorted(data.iterdir())
    read = min(timed(lambda: [pyarrow.parquet.read_table(file).num_rows for file in files]) for _ in range(2))
    # A path of 100 lambdas is certified by A @ B and A.T @ R.
    path = random.standard_normal((100, TALL_COLUMNS))
    products = len(files) * min(timed(lambda: (block @ block.T, path @ block @ block.T)) for _ in range(3))
    measure(
        "tall Parquet: lasso",
        "lasso",
        data,
        "--standardize",
        "--lambda-ratio",
        0.01,
        "--out",
        out,
        *TALL_LIMIT,
    )
    measure("tall Parquet: verify it", "verify", out, data, *TALL_LIMIT)
    seconds = measure("tall Parquet: path", "path", data, "--out", out, *TALL_LIMIT)
    measure("tall Parquet: verify it", "verify", out, data, *TALL_LIMIT)
    measure("tall Parquet: cv", "cv", data, "--standardize", "--out", out, *TALL_LIMIT)
    yield (
        f"A plain read of the tall data takes {read:.1f} s, "
        f"and the Gram and certifying products {products:.1f} s. "
        f"The path takes {seconds / (2 * read + products):.2f} times two reads and those products."
    )


def wide(folder: Path, size: float, random: np.random.Generator) -> Iterator[str]:
    data, response, out = folder / "wide.npy", folder / "y.npy", folder / "result"
    matrix = np.lib.format.open_memmap(data, "w+", np.float64, (WIDE_ROWS, int(size / 8 / WIDE_ROWS)))
    for row in matrix:
        random.standard_normal(out=row)
    np.save(response, matrix[:, :50].sum(axis=1) + 2 * random.standard_normal(WIDE_ROWS))
    matrix.flush()
    read = min(timed(lambda: np.ones(WIDE_ROWS) @ np.load(data, mmap_mode="r")) for _ in range(2))
    shared = [data, "--response", response, "--out", out, *WIDE_LIMIT]
    measure("wide npy: lasso", "lasso", *shared, "--lambda-ratio", 0.15)
    measure("wide npy: verify it", "verify", out, data, *WIDE_LIMIT)
    measure("wide npy: path", "path", *shared, "--min-ratio", 0.15)
    yield f"A plain pass over the wide data takes {read:.2f} s."


def millions(folder: Path, size: float, random: np.random.Generator) -> Iterator[str]:
    matrix = scipy.sparse.random_array((20_000, 1_000_000), density=5e-4, format="csc", rng=random)
    scipy.sparse.save_npz(folder / "sparse.npz", matrix, compressed=False)
    np.save(folder / "y.npy", matrix[:, :200].sum(axis=1) + 0.05 * random.standard_normal(20_000))
    out = ["--out", folder / "result"]
    shared = [folder / "sparse.npz", "--response", folder / "y.npy", *out]
    measure("a million sparse columns: path", "path", *shared, "--min-ratio", 0.05)
    np.savez(
        folder / "signals.npz", A=random.standard_normal((64, 256)), y=random.standard_normal((64, 10**6))
    )
    measure("a million signals: omp -k 5", "omp", folder / "signals.npz", "-k", 5, *out)
    yield "The sparse matrix is 124 MB and the signals 512 MB; dense coefficients would be 800 and 2048 MB."


def main() -> None:
    cases = {case.__name__: case for case in (tall, wide, millions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases), help=f"some of: {', '.join(cases)}")
    parser.add_argument("--gigabytes", type=float, default=4.0)
    parser.add_argument("--seed", type=int, default=0)
    arguments, notes = parser.parse_args(), []
    print("| Run | Outcome | Passes | Seconds | Peak private MB |\n|---|---|--:|--:|--:|")
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            notes += cases[name](
                Path(folder), 1e9 * arguments.gigabytes, np.random.default_rng(arguments.seed)
            )
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
