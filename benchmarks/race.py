"""Race sparsefit against its peers at equal duality gap, and print the results as Markdown."""

import argparse
import json
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path

import report
from cases import CASES, FOLDS, HEADLINE, add_problem_options, build
from contender import Contender, ContenderError
from datasets import MissingDataError
from machine import Machine, hardware
from peers import DEFAULT_TOLERANCES, PEERS, SPARSEFIT
from timing import Timing, Track, ranked

CROSS_VALIDATED_PEERS = 2  # only the fastest on the path are worth ten more paths


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Cases: {', '.join(CASES)}.")
    add = parser.add_argument
    add("cases", nargs="*", default=["*"], metavar="CASE", help="names, globs or 'headline'; default: all")
    add_problem_options(parser)
    add("--adelie-python", default=sys.executable, metavar="PATH", help="an interpreter that has adelie")
    add("--threads", type=int, default=os.cpu_count())
    add("--peers", default=",".join(PEERS), help="'none', or some of: %(default)s")
    add("--cap", type=float, default=20.0, metavar="SECONDS", help="for one fit or path (%(default)s)")
    add("--save", type=Path, metavar="FILE", help="add the times and tolerances to this JSON file")
    add("--peer-times", type=Path, metavar="FILE", help="reuse the peers' times from a --save file")
    add("--retime", type=int, default=0, metavar="N", help="with --peer-times, time its N fastest again")
    arguments = parser.parse_args()
    arguments.peers = [] if arguments.peers == "none" else arguments.peers.split(",")
    unknown = [name for name in arguments.peers if name not in PEERS]
    unknown += [pattern for pattern in arguments.cases if not matching(pattern)]
    if unknown:
        parser.error(f"unknown: {', '.join(unknown)}; --help lists the cases and peers")
    if arguments.peer_times and not arguments.peer_times.exists():
        parser.error(f"no such file: {arguments.peer_times}")
    if arguments.retime and not arguments.peer_times:
        parser.error("--retime needs --peer-times")
    return arguments


def matching(pattern: str) -> list[str]:
    return list(HEADLINE) if pattern == "headline" else [name for name in CASES if fnmatch(name, pattern)]


def read_saved(file: Path | None) -> dict[str, dict]:
    """{"versions": {package: version}, "cases": {key: {contender: timing}}}."""
    return json.loads(file.read_text()) if file and file.exists() else {"versions": {}, "cases": {}}


class Race:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch
        saved = read_saved(arguments.peer_times)
        self.versions: dict[str, str] = saved["versions"]
        self.known = {
            key: {name: Timing(**timing) for name, timing in timings.items() if name != SPARSEFIT}
            for key, timings in saved["cases"].items()
        }
        self.contenders: dict[str, Contender | None] = {}
        self.notes: list[str] = []
        self.machine = Machine.measure(arguments.threads)

    def key(self, case: str) -> str:
        return "{} seed={seed} scale={scale:g} threads={threads}".format(case, **vars(self.arguments))

    def contender(self, name: str) -> Contender | None:
        """Started on first use and kept, so that compilation is paid once; None if absent or not wanted."""
        if name not in self.contenders and name in (SPARSEFIT, *self.arguments.peers):
            python = self.arguments.adelie_python if name == "adelie" else sys.executable
            contender = self.contenders[name] = Contender(name, python, self.arguments.threads, self.scratch)
            try:
                self.versions[PEERS[name].package if name in PEERS else name] = contender.start()
            except ContenderError as error:
                contender.stop()
                self.contenders[name] = None
                self.notes.append(f"Skipped {name}: {error}")
        return self.contenders.get(name)

    @contextmanager
    def track(self, case: str) -> Iterator[Track]:
        arguments = self.arguments
        problem = build(case, arguments.seed, arguments.scale, arguments.data)
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        problem.save(folder)
        yield Track(problem, folder, arguments.cap * (1 if problem.folds is None else FOLDS + 1))
        shutil.rmtree(folder)

    def run(self, case: str) -> report.Result:
        with self.track(case) as track:
            contender = self.contender(SPARSEFIT)
            own = track.best_of_several(contender) if contender else None
            if saved := self.known.get(self.key(case)):
                saved |= self.time_again(track, saved, self.arguments.retime)
            elif self.arguments.peers:
                self.known[self.key(case)] = self.time_peers(case, track)
        return report.Result(case, own, self.known.get(self.key(case), {}))

    def time_again(self, track: Track, calibrated: dict[str, Timing], count: int) -> dict[str, Timing]:
        """The fastest peers of an earlier calibration, at its settings."""
        return {
            name: track.best_of_several(contender, calibrated[name].variant, calibrated[name].tolerance)
            for name in ranked(calibrated)[:count]
            if (contender := self.contender(name))
        }

    def time_peers(self, case: str, track: Track) -> dict[str, Timing]:
        if model := CASES[case].calibrated_on:
            if not self.known.get(self.key(model)):
                with self.track(model) as model_track:
                    self.known[self.key(model)] = self.time_peers(model, model_track)
            return self.time_again(track, self.known[self.key(model)], CROSS_VALIDATED_PEERS)
        timings: dict[str, Timing] = {}
        for name, peer in PEERS.items():
            if peer.enters(track.problem) and (contender := self.contender(name)):
                to_beat = min((timings[name].seconds for name in ranked(timings)), default=math.inf)
                timings[name] = track.calibrate(contender, to_beat)
                print(f"  {case}: {name} {report.seconds(timings[name])}", file=sys.stderr)
                if CASES[case].defaults and name in DEFAULT_TOLERANCES:
                    timings[f"{name} at its default"] = track.best_of_several(
                        contender, "", DEFAULT_TOLERANCES[name]
                    )
        return timings

    def save(self, result: report.Result) -> None:
        """Add to the file after every case, so that an interrupted race keeps what it measured."""
        saved = read_saved(self.arguments.save)
        saved["versions"] |= self.versions
        timings = result.peers | ({SPARSEFIT: result.own} if result.own else {})
        entry = saved["cases"].setdefault(self.key(result.case), {})
        entry |= {name: asdict(timing) for name, timing in timings.items()}
        self.arguments.save.write_text(json.dumps(saved, indent=1))

    def conditions(self) -> list[str]:
        arguments, machine = self.arguments, self.machine
        lines = [
            hardware(),
            f"Bandwidth {machine.bandwidth / 1e9:.0f} GB/s, Gram rate {machine.gram_rate / 1e9:.0f} GFLOP/s",
            f"Seed {arguments.seed}, scale {arguments.scale:g}, {arguments.threads} threads",
            ", ".join(f"{package} {version}" for package, version in sorted(self.versions.items())),
        ]
        if arguments.peer_times:
            again = f", except the {arguments.retime} fastest of each case" if arguments.retime else ""
            lines.append(f"Peers' times come from an earlier run where it had them{again}")
        return [line for line in lines if line]


def main() -> None:
    arguments = parse_arguments()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(arguments, Path(scratch))
        try:
            for case in dict.fromkeys(name for pattern in arguments.cases for name in matching(pattern)):
                try:
                    results.append(race.run(case))
                except MissingDataError as error:
                    race.notes.append(f"Skipped {case}: {error}")
                    continue
                print(" | ".join(report.main_row(results[-1])), file=sys.stderr)
                if arguments.save:
                    race.save(results[-1])
        except KeyboardInterrupt:
            race.notes.append("Interrupted")
        finally:
            for contender in filter(None, race.contenders.values()):
                contender.stop()
    print(report.render(results, race.conditions() + race.notes))


if __name__ == "__main__":
    main()
