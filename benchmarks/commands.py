"""Whole-process races, from a file to a written result, printed as Markdown."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy import sparse

from cases import add_problem_options, build
from datasets import MissingDataError, Source
from gaps import TOLERANCE, lambda_max, relative_gap
from machine import hardware
from problem import Answer, Problem
from report import table

SAMPLE = Path(__file__).resolve().parent.parent / "sample_data" / "data.npz"
IMPORT_NUMPY = [sys.executable, "-c", "import numpy"]
BATCH = 50

# Whole scripts pay for imports and compilation, so the fastest peer need not be that of race.py.
ESTIMATORS = {"celer": "celer", "skglm": "skglm", "scikit-learn": "sklearn.linear_model"}
PEER_SCRIPT = """
import numpy as np
from {module} import Lasso
{load}
model = Lasso(alpha={alpha!r}, fit_intercept=False, tol={tolerance!r}, max_iter=100000)
np.savetxt("peer.csv", model.fit(A, np.load("y.npy")).coef_)
"""

# A child's peak memory starts from its parent's, so the parent must be a small process.
PEAK_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""

Row = list[str]


def run(command: list[str], given: str = "") -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def elapsed(command: list[str], given: str = "") -> float:
    started = perf_counter()
    run(command, given)
    return perf_counter() - started


def best_times(commands: list[list[str]], repeats: int, given: str = "") -> list[float]:
    """The commands take turns, so that a busy moment does not fall on one of them alone."""
    return np.min(
        [[elapsed(command, given) for command in commands] for _ in range(repeats)], axis=0
    ).tolist()


def compared(name: str, own: float, against: str, other: float, unit: str = "s") -> Row:
    return [name, f"{own:.3g} {unit}", f"{against}: {other:.3g} {unit}", f"{own / other:.2f}x"]


def write(problem: Problem) -> list[str]:
    """Save the problem in the current folder and return the arguments that name its files."""
    np.save("y.npy", problem.y)
    if sparse.issparse(problem.A):
        sparse.save_npz("A.npz", problem.A, compressed=False)
        return ["A.npz", "--response", "y.npy"]
    np.save("A.npy", problem.A)
    return ["A.npy", "--response", "y.npy"]


def written_gap(problem: Problem, file: str, **layout: object) -> float:
    return relative_gap(problem, Answer(np.loadtxt(file, **layout)))


def peer_seconds(problem: Problem, module: str, to_beat: float) -> float:
    """The script's time at the loosest power of ten that reaches the gap; infinite if it cannot win."""
    load = "A = np.load('A.npy')"
    if sparse.issparse(problem.A):
        load = "from scipy.sparse import load_npz\nA = load_npz('A.npz')"
    script = partial(
        PEER_SCRIPT.format, module=module, load=load, alpha=float(problem.lambdas[0]) / len(problem.y)
    )
    for exponent in range(3, 13):
        command = [sys.executable, "-c", script(tolerance=10.0**-exponent)]
        if elapsed(command) > 2 * to_beat:
            break
        if written_gap(problem, "peer.csv") <= TOLERANCE:
            return best_times([command], 3)[0]
    return np.inf


@dataclass
class Races:
    """Each public method is a race. They run in a scratch folder."""

    program: str
    seed: int
    scale: float
    data: Path | None

    def wide(self) -> Iterator[Row]:
        yield self._against_script("wide-one")

    def imdb(self) -> Iterator[Row]:
        yield self._against_script("imdb-one")

    def sample(self) -> Iterator[Row]:
        yield self._against_import("sample_data/data.npz", self._lasso(str(SAMPLE), "--lambda", "1"))

    def leukemia(self) -> Iterator[Row]:
        files = write(self._build("leukemia-path"))
        yield self._against_import("leukemia", self._lasso(*files, "--lambda-ratio", "0.05"))

    def trace(self) -> Iterator[Row]:
        """The problem grows until the command takes about a second."""
        for rows in (1000, 1400, 2000, 2800, 4000):
            files = write(self._source().regression(rows, 10 * rows, rows // 5))
            command = self._lasso(*files, "--lambda-ratio", "0.01")
            if elapsed(command) > 0.8:
                break
        traced, silent = best_times([command, [*command, "--trace", "none"]], 7)
        yield compared("default trace", traced, "--trace none", silent)

    def parallel(self) -> Iterator[Row]:
        files = write(self._build("vary-fortran-order"))
        command = [self.program, "lasso", *files, "--lambda-ratio"]  # each run has its own default folder
        ratios = "\n".join(map(str, np.geomspace(0.5, 0.02, BATCH)))
        both, single = best_times([["xargs", "-n", "1", "-P", jobs, *command] for jobs in "21"], 1, ratios)
        yield compared(f"{BATCH} runs, xargs -P 2", both, "in sequence", single)

    def memory(self) -> Iterator[Row]:
        problem = self._source().regression(2500, 50_000, 100)
        for order in "CF":
            files = write(Problem(np.asarray(problem.A, order=order), problem.y))
            command = self._lasso(*files, "--lambda", repr(0.05 * lambda_max(problem)))
            peak = int(run([sys.executable, "-c", PEAK_SCRIPT, *command]))
            yield compared(f"peak memory, order {order}", peak / 1e9, "matrix", problem.A.nbytes / 1e9, "GB")

    def _source(self) -> Source:
        return Source(np.random.default_rng(self.seed), self.scale)

    def _build(self, case: str) -> Problem:
        return build(case, self.seed, self.scale, self.data)

    def _lasso(self, *arguments: str) -> list[str]:
        return [self.program, "lasso", *arguments, "--out", "result"]

    def _against_import(self, name: str, command: list[str]) -> Row:
        own, bare = best_times([command, IMPORT_NUMPY], 10)
        return compared(name, own, "import numpy", bare)

    def _against_script(self, case: str) -> Row:
        problem = self._build(case)
        command = self._lasso(*write(problem), "--lambda", str(problem.lambdas[0]), "--tol", str(TOLERANCE))
        (own,) = best_times([command], 5)
        gap = written_gap(problem, "result/coefficients.csv", delimiter=",", skiprows=1, usecols=1)
        times: dict[str, float] = {}
        for name, module in ESTIMATORS.items():
            if find_spec(module.partition(".")[0]):
                times[name] = peer_seconds(problem, module, min(times.values(), default=np.inf))
        measured = f"{own:.3g} s, gap {gap:.0e}"
        if not np.isfinite(best := min(times.values(), default=np.inf)):
            return [case, measured, "no peer", "-"]
        against = f"{min(times, key=times.__getitem__)} script: {best:.3g} s"
        return [case, measured, against, f"{best / own:.2f}x faster"]


def main() -> None:
    names = [name for name in vars(Races) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", default=names, metavar="RACE", help=f"default: {' '.join(names)}")
    parser.add_argument("--program", default="sparsefit", help="the command to time")
    add_problem_options(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.races) - set(names):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    if not (program := shutil.which(arguments.program)):
        parser.error(f"no such command: {arguments.program}")
    data = arguments.data and arguments.data.resolve()
    races = Races(os.path.abspath(program), arguments.seed, arguments.scale, data)
    rows, notes = [], [hardware(), f"Seed {arguments.seed}, scale {arguments.scale:g}"]
    for name in arguments.races:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            try:
                rows += getattr(races, name)()
            except MissingDataError as error:
                notes.append(f"Skipped {name}: {error}")
            except subprocess.CalledProcessError as error:
                reason = error.stderr.strip().rpartition("\n")[2]
                rows.append([name, f"a command exited with {error.returncode}: {reason}", "-", "-"])
    print(table(["Race", "sparsefit", "Against", "Ratio"], rows), end="\n\n")
    print("\n".join(f"- {note}" for note in notes))


if __name__ == "__main__":
    main()
