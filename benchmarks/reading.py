"""Time reading a file to a ready matrix, beside pandas, numpy.loadtxt and scikit-learn.

    python benchmarks/reading.py [--seed 0] [--scale 1] [--repeats 3] [--case tall]

Each reading runs in a fresh process, after its imports. Memory is the growth of that process's peak
resident size, as a multiple of the float64 matrix (for svmlight, of its stored entries). Linux only.
"""

import argparse
import importlib
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np

# Rows at scale 1, columns of numbers, columns of text, and the peers.
CASES = {
    "tall": (200_000, 100, 0, ("pandas", "numpy")),
    "tall-text": (200_000, 90, 10, ("pandas", "pandas.get_dummies")),
    "narrow-text": (1_000_000, 4, 2, ("pandas", "pandas.get_dummies")),
    "wide": (200, 50_000, 0, ("pandas", "numpy")),
    "wide-text": (200, 50_000, 10, ("pandas",)),
    "svmlight": (20_000, 100_000, 0, ("sklearn",)),
}
LEVELS = ["north", "south", "far east"]
ENTRIES_PER_ROW = 50


def write_csv(path: Path, random: np.random.Generator, rows: int, columns: int, texts: int) -> int:
    """Write a table with its text spread among the numbers, and return the size of its matrix in bytes."""
    width = columns + texts + 1
    places = np.linspace(0, width - 2, texts).astype(int)
    formats = np.full(width, "%.6f")
    formats[places] = "%s"
    step = max(1, 1_000_000 // width)
    with open(path, "w") as file:
        print(*(f"x{number}" for number in range(1, width)), "y", sep=",", file=file)
        for start in range(0, rows, step):
            cells = random.standard_normal((min(step, rows - start), width)).astype(object)
            cells[:, places] = random.choice(LEVELS, (len(cells), texts))
            np.savetxt(file, cells, ",".join(formats))
    return 8 * rows * (columns + len(LEVELS) * texts)


def write_svmlight(path: Path, random: np.random.Generator, rows: int, columns: int) -> int:
    with open(path, "w") as file:
        for _ in range(rows):
            indices = np.sort(random.choice(columns, ENTRIES_PER_ROW, replace=False)) + 1
            pairs = map("{}:{:.6f}".format, indices.tolist(), random.random(ENTRIES_PER_ROW).tolist())
            print(f"{random.standard_normal():.6f}", *pairs, file=file)
    return 12 * rows * ENTRIES_PER_ROW


def load_reader(name: str, has_text: bool) -> Callable[[str], object]:
    if name == "pandas":
        import pandas

        # With text it only reads, whereas sparsefit also makes the indicators.
        return pandas.read_csv if has_text else lambda path: pandas.read_csv(path).to_numpy()
    if name == "pandas.get_dummies":
        import pandas

        return lambda path: pandas.get_dummies(pandas.read_csv(path), dtype=float).to_numpy()
    if name == "numpy":
        return lambda path: np.loadtxt(path, delimiter=",", skiprows=1)
    if name == "sklearn":
        from sklearn.datasets import load_svmlight_file

        return load_svmlight_file
    from sparsefit.data.reading import read_dataset
    from sparsefit.dataset import InputOptions

    for module in (
        "tables.table_dataset",
        "tables.text_table",
        "matrices.matrix_dataset",
        "matrices.svmlight",
    ):
        importlib.import_module(f"sparsefit.data.{module}")
    return lambda path: read_dataset(path, InputOptions())


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(reader: str, path: str, has_text: bool) -> tuple[float, int]:
    read = load_reader(reader, has_text)
    before, start = resident_bytes("VmRSS"), time.perf_counter()
    read(path)
    return time.perf_counter() - start, resident_bytes("VmHWM") - before


def run_case(case: str, folder: Path, arguments: argparse.Namespace) -> None:
    rows, columns, texts, peers = CASES[case]
    rows = max(2, round(rows * arguments.scale))
    random = np.random.default_rng(arguments.seed)
    if case == "svmlight":
        path = folder / "data.svm"
        size = write_svmlight(path, random, rows, columns)
    else:
        path = folder / "data.csv"
        size = write_csv(path, random, rows, columns, texts)
    print(f"{case}: {rows} x {columns + texts}, a file of {path.stat().st_size / 1e6:.0f} MB", flush=True)
    readers = ["sparsefit", *(peer for peer in peers if find_spec(peer.partition(".")[0]))]
    runs: dict[str, list[tuple[float, int]]] = {reader: [] for reader in readers}
    # Interleaved, so that a busy spell of the machine does not fall on one reader alone.
    for reader in readers * arguments.repeats:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            runs[reader].append(process.submit(measure, reader, str(path), texts > 0).result())
    for reader, results in runs.items():
        seconds, peak = min(results)[0], max(peak for _, peak in results)
        ratio = seconds / min(runs["sparsefit"])[0]
        print(f"  {reader:<19}{seconds:8.3f} s {ratio:6.2f}x sparsefit's time {peak / size:6.2f}x the matrix")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")
    parser.add_argument("--repeats", type=int, default=3, help="the best time of this many is shown")
    parser.add_argument("--case", choices=CASES, action="append", help="repeatable; default: all")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for case in arguments.case or CASES:
            run_case(case, Path(folder), arguments)


if __name__ == "__main__":
    main()
