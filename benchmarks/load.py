"""Default threads against one thread, on an idle machine and beside busy processes.

The two settings take turns, and each figure is a median. Prints Markdown.
"""

import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

import cases
import sparsefit

# Makes one run, given the threads to ask for; None is the default.
Job = Callable[[int | None], object]

LEAST_TURNS = 3
BATCH = 8  # commands at once
# Busy processes share a clock, and all rest in the first part of each period. They end if this process dies.
BUSY = """
import os, time
while os.getppid() == {parent}:
    phase = time.time() % {period}
    time.sleep({rest} - phase) if phase < {rest} else sum(range(100_000))
"""
PERIOD = 0.2  # seconds
FROM_CASES = (
    *("vary-tiny", "vary-fortran-order", "vary-float32", "vary-small-lambda", "vary-tall", "wide-one"),
    *("wide-path", "correlated-path", "sparse-one", "group-one", "omp-one", "omp-batch"),
    *("model-many-responses", "model-logistic-wide", "model-logistic-group"),
)


def from_case(name: str, folder: Path) -> Job:
    problem = cases.build(name)
    return lambda threads: cases.runner(problem, threads)()


def regression(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    problem = cases.Source(np.random.default_rng(0), 1.0, None).regression(height, width, 10)
    return problem.A, problem.y


def logistic_path(height: int, width: int, folder: Path) -> Job:
    A, y = regression(height, width)
    labels = y + y.std() * np.random.default_rng(0).standard_normal(height) > 0
    options = {"loss": "logistic", "intercept": True, "n_lambdas": 30, "min_ratio": 0.03}
    return lambda threads: sparsefit.path(A, labels, threads=threads, **options)


def cross_validation(height: int, width: int, folder: Path) -> Job:
    A, y = regression(height, width)
    return lambda threads: sparsefit.cv(A, y, threads=threads)


def group_path(folder: Path) -> Job:
    problem = cases.build("group-path", scale=0.5)
    problem = replace(problem, lambdas=problem.lambdas[:70])
    return lambda threads: cases.runner(problem, threads)()


def on_disk(folder: Path) -> Job:
    A, y = regression(200_000, 100)
    np.save(folder / "A.npy", A)
    mapped = np.load(folder / "A.npy", mmap_mode="r")
    return lambda threads: sparsefit.lasso(mapped, y, lambda_ratio=0.05, threads=threads)


def estimator(folder: Path) -> Job:
    from sparsefit.sklearn import LassoCV

    A, y = regression(300, 2000)
    return lambda threads: LassoCV(eps=0.02, n_jobs=threads).fit(A, y).predict(A)


def command(threads: int | None, *words: object) -> None:
    option = [] if threads is None else ["--threads", str(threads)]
    line = [sys.executable, "-m", "sparsefit_cli", *map(str, words), *option]
    subprocess.run(line, check=True, capture_output=True)


def path_command(folder: Path) -> Callable[[int | None, int], None]:
    A, y = regression(500, 5000)
    np.savez(folder / "data.npz", A=A, y=y > 0)
    words = "path", folder / "data.npz", "--loss", "logistic", "--n-lambdas", 30, "--min-ratio", 0.03
    return lambda threads, number=0: command(threads, *words, "--out", folder / f"result-{number}")


def verify_command(folder: Path) -> Job:
    path_command(folder)(None, 0)
    return lambda threads: command(threads, "verify", folder / "result-0", folder / "data.npz")


def shell_batch(folder: Path) -> Job:
    run = path_command(folder)

    def batch(threads: int | None) -> None:
        with ThreadPoolExecutor(BATCH) as pool:
            list(pool.map(partial(run, threads), range(BATCH)))

    return batch


JOBS: dict[str, Callable[[Path], Job]] = {
    **{name: partial(from_case, name) for name in FROM_CASES},
    "group-path-half": group_path,
    "logistic-path-wide": partial(logistic_path, 500, 10_000),
    "logistic-path-square": partial(logistic_path, 2000, 1000),
    "logistic-path-tall": partial(logistic_path, 50_000, 200),
    "cv-small": partial(cross_validation, 100, 40),
    "cv-medium": partial(cross_validation, 200, 2000),
    "cv-tall": partial(cross_validation, 50_000, 200),
    "on-disk": on_disk,
    "LassoCV": estimator,
    "command-path": path_command,
    "command-verify": verify_command,
    "command-batch": shell_batch,
}


@contextmanager
def busy_processes(count: int, bursts: bool) -> Iterator[None]:
    program = BUSY.format(parent=os.getpid(), period=PERIOD, rest=PERIOD / 2 if bursts else 0)
    line = [sys.executable, "-S", "-c", program]
    processes = [subprocess.Popen(line) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def turn(job: Job, threads: int | None, least: float) -> float:
    """The mean time of the runs that fill `least` seconds, since a short run may fit in one time slice."""
    start = perf_counter()
    runs = 0
    while not runs or perf_counter() - start < least:
        job(threads)
        runs += 1
    return (perf_counter() - start) / runs


def compare(job: Job, seconds: float) -> str:
    """The table's cells: one thread, the default, and their ratio."""
    one, default = [], []
    start = perf_counter()
    while len(one) < LEAST_TURNS or perf_counter() - start < seconds:
        one.append(turn(job, 1, seconds / 10))
        default.append(turn(job, None, seconds / 10))
    return f"{1e3 * median(one):.1f} | {1e3 * median(default):.1f} | {median(default) / median(one):.2f}"


def parse() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=["*"], help=f"patterns among: {', '.join(JOBS)}")
    parser.add_argument("--busy", type=int, nargs="+", default=[0, 6], help="counts of busy processes")
    parser.add_argument("--bursts", action="store_true", help="start and stop the load during the runs")
    parser.add_argument("--seconds", type=float, default=3.0, help="to spend on each comparison")
    return parser.parse_args()


def main() -> None:
    arguments = parse()
    heads = [f"{count} busy: one thread, ms | default, ms | ratio" for count in arguments.busy]
    print(f"| Job | {' | '.join(heads)} |\n|---|{'---:|' * 3 * len(heads)}")
    for name, make in JOBS.items():
        if not any(fnmatch(name, pattern) for pattern in arguments.jobs):
            continue
        with TemporaryDirectory() as folder:
            job = make(Path(folder))
            job(None)
            cells = []
            for count in arguments.busy:
                with busy_processes(count, arguments.bursts):
                    cells.append(compare(job, arguments.seconds))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
