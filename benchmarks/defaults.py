"""Race sparsefit against adelie and glmnet, each at its default tolerance, and print Markdown.

Exits with 1 if a fit of sparsefit's fails or is not optimal. For profiling, with this folder on the path:

problem = defaults.build("logistic-wide", seed=0)
run = cases.runner(problem, tol=None)
"""

import argparse
import json
import os
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from adapters import DEFAULT, OWN_GRID, Setting
from cases import Maker, add_problem_options, data, imdb, path, with_folds
from contender import Contender, ContenderError
from datasets import MissingDataError, Source
from gaps import threshold_violation
from machine import hardware
from peers import DEFAULT_TOLERANCES, PEERS, SPARSEFIT
from problem import Problem
from race import read_saved
from report import table
from timing import REPEATS

RIVALS = ("adelie", "glmnet")
CAP = 120.0  # seconds for one run
COVARIANCE_COLUMNS = 500  # below this, glmnet's default is type.gaussian = "covariance"

# Rows, columns, and the last lambda over the first.
SHAPES = {"wide": (500, 10_000, 0.01), "tall": (50_000, 200, 0.001), "square": (2000, 1000, 0.001)}
COX_WIDE_RATIO = 0.05
# The R package, the response's column, and its rarer value.
TABLES = {
    "lending_club": ("modeldata", "Class", "bad"),
    "Caravan": ("ISLR", "Purchase", "Yes"),
    "credit_data": ("modeldata", "Status", "bad"),
}


@dataclass(frozen=True)
class Case:
    make: Maker
    variant: str = DEFAULT


@dataclass(frozen=True)
class Outcome:
    seconds: float | None = None  # None if there is no answer, and `status` says why
    violation: float = 0.0
    status: str = ""
    curve: str = ""  # a cross-validation's grid and choice, in words


def synthetic(loss: str, shape: str, true: int = 30, group_size: int = 1) -> Maker:
    rows, columns, ratio = SHAPES[shape]
    if loss == "cox" and rows < columns:
        ratio = COX_WIDE_RATIO
    return path(
        data(Source.generalized, loss, rows, columns, true, group_size), ratio, intercept=loss != "cox"
    )


def real_table(name: str) -> Maker:
    package, target, event = TABLES[name]
    events = data(Source.events, package, name, target, event)
    return with_folds(path(events, 1e-4, intercept=True, standardize=True))


CASES = {
    "squared-wide": Case(synthetic("squared", "wide")),
    "squared-tall": Case(synthetic("squared", "tall")),
    "squared-square": Case(synthetic("squared", "square")),
    "squared-wide-groups": Case(synthetic("squared", "wide", true=5, group_size=10)),
    "logistic-wide": Case(synthetic("logistic", "wide")),
    "logistic-tall": Case(synthetic("logistic", "tall")),
    "logistic-square": Case(synthetic("logistic", "square")),
    "logistic-imdb": Case(path(imdb, 0.01, loss="logistic", intercept=True)),
    "logistic-wide-groups": Case(synthetic("logistic", "wide", true=5, group_size=10)),
    "poisson-wide": Case(synthetic("poisson", "wide")),
    "poisson-tall": Case(synthetic("poisson", "tall")),
    **{
        f"{loss}-{shape}": Case(synthetic(loss, shape))
        for loss in ("multinomial", "cox")
        for shape in ("wide", "tall")
    },
    "joint-wide": Case(synthetic("joint", "wide")),
    **{f"cv-{name}": Case(real_table(name), f"{DEFAULT} {OWN_GRID}") for name in TABLES},
    **{f"same-grid-{name}": Case(real_table(name)) for name in TABLES},
}


def build(name: str, seed: int = 0, scale: float = 1.0, data: Path | str | None = None) -> Problem:
    return CASES[name].make(Source(np.random.default_rng(seed), scale, Path(data) if data else None))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], epilog=f"Cases: {', '.join(CASES)}."
    )
    add = parser.add_argument
    add("cases", nargs="*", default=["*"], metavar="CASE", help="names or globs; default: all")
    add_problem_options(parser)
    add("--adelie-python", default=sys.executable, metavar="PATH", help="an interpreter that has adelie")
    add("--threads", type=int, default=os.cpu_count())
    add("--cap", type=float, default=CAP, metavar="SECONDS", help="for one run (%(default)s)")
    add("--repeats", type=int, default=REPEATS, metavar="N", help="the best of N runs or more (%(default)s)")
    stored = parser.add_mutually_exclusive_group().add_argument
    stored("--save", type=Path, metavar="FILE", help="add the peers' times to this JSON file")
    stored("--peer-times", type=Path, metavar="FILE", help="time sparsefit alone, against a --save file")
    arguments = parser.parse_args()
    unknown = [pattern for pattern in arguments.cases if not any(fnmatch(name, pattern) for name in CASES)]
    if unknown:
        parser.error(f"unknown: {', '.join(unknown)}; --help lists the cases")
    if arguments.peer_times and not arguments.peer_times.exists():
        parser.error(f"no such file: {arguments.peer_times}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def default_setting(contender: Contender, case: Case, problem: Problem) -> Setting:
    variant = case.variant
    if contender.name == "glmnet" and problem.A.shape[1] < COVARIANCE_COLUMNS:
        variant += " covariance"
    return Setting(variant, DEFAULT_TOLERANCES.get(contender.name, 0.0), contender.threads)


def measure(
    contender: Contender, case: Case, problem: Problem, folder: Path, repeats: int, cap: float
) -> Outcome:
    try:
        seconds, answer = contender.run(folder, default_setting(contender, case, problem), repeats, cap)
    except TimeoutError:
        return Outcome(status=f"over {cap:g} s")
    except ContenderError as error:
        # An older sparsefit refuses a loss that it lacks.
        return Outcome(status=str(error).replace("InputError", "refused", 1))
    curve = ""
    if answer.curve is not None:
        least = f"least deviance {answer.curve.min():.5f} at number {answer.curve.argmin() + 1}"
        curve = f"{len(answer.curve)} lambdas, {least}"
    return Outcome(seconds, threshold_violation(problem, answer), answer.status, curve)


def enters(name: str, problem: Problem) -> bool:
    """Only glmnet's cross-validation is raced."""
    return name == SPARSEFIT or (PEERS[name].enters(problem) and (problem.folds is None or name == "glmnet"))


def row(name: str, outcomes: dict[str, Outcome]) -> list[str]:
    cells = [name]
    for contender in (SPARSEFIT, *RIVALS):
        outcome = outcomes.get(contender, Outcome(status="-"))
        if outcome.seconds is None:
            cells += [outcome.status, "-"]
        else:
            missed = "" if outcome.status in ("", "optimal") else f" **{outcome.status}**"
            cells += [f"{outcome.seconds:.3g}{missed}", f"{outcome.violation:.0e}"]
    own = outcomes[SPARSEFIT]
    times = [outcomes[rival].seconds for rival in RIVALS if rival in outcomes and outcomes[rival].seconds]
    if own.status != "optimal" or not times:
        return [*cells, "-"]
    return [*cells, f"{min(times) / own.seconds:.2f}x"]


def render(results: dict[str, dict[str, Outcome]], notes: list[str]) -> str:
    sides = [title for name in (SPARSEFIT, *RIVALS) for title in (f"{name} (s)", "Violation")]
    rows = [row(name, outcomes) for name, outcomes in results.items()]
    curves = [
        f"{name}, {contender}: {outcome.curve}"
        for name, outcomes in results.items()
        for contender, outcome in outcomes.items()
        if outcome.curve
    ]
    listed = "\n".join(f"- {line}" for line in curves + notes)
    return f"{table(['Case', *sides, 'Ratio'], rows)}\n\n{listed}"


class Race:
    def __init__(self, arguments: argparse.Namespace, stack: ExitStack) -> None:
        self.arguments = arguments
        self.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.saved = read_saved(arguments.peer_times or arguments.save)
        self.notes: list[str] = []
        self.contenders: list[Contender] = []
        for name in (SPARSEFIT,) if arguments.peer_times else (SPARSEFIT, *RIVALS):
            python = arguments.adelie_python if name == "adelie" else sys.executable
            contender = Contender(name, python, arguments.threads, self.scratch)
            stack.callback(contender.stop)
            try:
                self.saved["versions"][name] = contender.start()
            except ContenderError as error:
                if name == SPARSEFIT:
                    sys.exit(f"sparsefit did not start: {error}")
                self.notes.append(f"Skipped {name}: {error}")
            else:
                self.contenders.append(contender)

    def run(self, name: str) -> dict[str, Outcome]:
        arguments = self.arguments
        problem = build(name, arguments.seed, arguments.scale, arguments.data)
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            problem.save(Path(folder))
            outcomes = {
                contender.name: measure(
                    contender, CASES[name], problem, Path(folder), arguments.repeats, arguments.cap
                )
                for contender in self.contenders
                if enters(contender.name, problem)
            }
        key = f"defaults {name} seed={arguments.seed} scale={arguments.scale:g} threads={arguments.threads}"
        stored = self.saved["cases"].setdefault(key, {})
        if arguments.peer_times:
            return outcomes | {rival: Outcome(**outcome) for rival, outcome in stored.items()}
        if arguments.save:
            stored |= {rival: asdict(outcomes[rival]) for rival in RIVALS if rival in outcomes}
            arguments.save.write_text(json.dumps(self.saved, indent=1))
        return outcomes

    def conditions(self) -> list[str]:
        arguments = self.arguments
        lines = [
            hardware(),
            f"Seed {arguments.seed}, scale {arguments.scale:g}, {arguments.threads} threads",
            ", ".join(f"{name} {version}" for name, version in sorted(self.saved["versions"].items())),
        ]
        if arguments.peer_times:
            lines.append("Peers' times come from an earlier run")
        return lines


def main() -> None:
    arguments = parse_arguments()
    names = [name for name in CASES if any(fnmatch(name, pattern) for pattern in arguments.cases)]
    results = {}
    with ExitStack() as stack:
        race = Race(arguments, stack)
        for name in names:
            try:
                results[name] = race.run(name)
            except MissingDataError as error:
                race.notes.append(f"Skipped {name}: {error}")
            else:
                print(" | ".join(row(name, results[name])), file=sys.stderr)
    print(render(results, race.conditions() + race.notes))
    statuses = {name: outcomes[SPARSEFIT].status for name, outcomes in results.items()}
    missed = [name for name, status in statuses.items() if not status.startswith(("optimal", "refused"))]
    if missed:
        sys.exit(f"sparsefit is not optimal on: {', '.join(missed)}")


if __name__ == "__main__":
    main()
