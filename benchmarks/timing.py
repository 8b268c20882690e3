"""Finding a peer's loosest sufficient tolerance and fastest variant, and timing it there."""

import math
from dataclasses import dataclass
from pathlib import Path

from adapters import Setting
from contender import Contender, ContenderError
from gaps import TOLERANCE, relative_gap
from peers import PEERS, SPARSEFIT
from problem import Problem

LOOSEST = 1.0
RESOLUTION = 3.2  # tolerances are bracketed to within half a decade
REPEATS = 3
LONG_RUN = 3.0  # seconds; runs longer than this vary little and are repeated less
HOPELESS = 4.0  # a peer this many times slower than the best so far is cut off
SHORTEST_CAP = 1.0


@dataclass(frozen=True)
class Timing:
    status: str  # "reached" the gap, "missed" it, "capped" after `seconds`, or "failed" with `note`
    seconds: float = 0.0
    gap: float | None = None
    variant: str = ""
    tolerance: float = 0.0
    curve: list[float] | None = None
    note: str = ""

    @property
    def reached(self) -> bool:
        return self.status == "reached"


def ranked(timings: dict[str, Timing]) -> list[str]:
    """The peers that reached the gap, fastest first."""
    names = [name for name, timing in timings.items() if name in PEERS and timing.reached]
    return sorted(names, key=lambda name: timings[name].seconds)


@dataclass
class Track:
    """One problem, saved in `folder`, on which contenders are timed."""

    problem: Problem
    folder: Path
    cap: float

    def measure(
        self, contender: Contender, variant: str, tolerance: float, repeats: int = 1, cap: float = math.inf
    ) -> Timing:
        cap = min(cap, self.cap)
        setting = Setting(variant, tolerance, contender.threads)
        try:
            seconds, answer = contender.run(self.folder, setting, repeats, cap)
        except TimeoutError:
            return Timing("capped", cap, None, variant, tolerance)
        except ContenderError as error:
            return Timing("failed", note=str(error))
        gap = relative_gap(self.problem, answer)
        # SPAMS' omp is orthogonal least squares: other atoms, but the same job, so still a rival.
        excused = contender.name == "spams-omp"
        status = "reached" if gap <= TOLERANCE or excused else "missed"
        curve = None if answer.curve is None else answer.curve.tolist()
        return Timing(status, seconds, gap, variant, tolerance, curve)

    def best_of_several(self, contender: Contender, variant: str = "", tolerance: float = 0.0) -> Timing:
        """For a setting that is already known. A peer's cross-validation is one run."""
        first = self.measure(contender, variant, tolerance)
        once = self.problem.folds is not None and contender.name != SPARSEFIT
        return first if once else self.repeat(contender, first)

    def repeat(self, contender: Contender, first: Timing) -> Timing:
        if first.gap is None:
            return first
        repeats = 1 if first.seconds > LONG_RUN else REPEATS
        again = self.measure(contender, first.variant, first.tolerance, repeats)
        return again if again.status == first.status and again.seconds < first.seconds else first

    def calibrate(self, contender: Contender, to_beat: float) -> Timing:
        """The peer's best time over its variants. Effort is spared once it cannot beat `to_beat`."""
        peer, best = PEERS[contender.name], None
        for variant in peer.variants(self.problem):
            cap = max(SHORTEST_CAP, HOPELESS * to_beat)
            if best and best.reached:
                cap = min(cap, 1.2 * best.seconds)
            start = best.tolerance if best and best.tolerance else peer.tolerance
            timing = self.loosest(contender, variant, start, cap, to_beat)
            if best is None or (timing.reached and (not best.reached or timing.seconds < best.seconds)):
                best = timing
        return self.repeat(contender, best) if best.reached and best.seconds < 2 * to_beat else best

    def loosest(self, contender: Contender, variant: str, start: float, cap: float, to_beat: float) -> Timing:
        """Bracket the tolerance between a run that reaches the gap and one that misses, then bisect."""
        peer, tolerance = PEERS[contender.name], start
        reached = missed = None
        while True:
            timing = self.measure(contender, variant, tolerance, cap=cap)
            if timing.gap is None or not tolerance:
                return reached or timing
            reached, missed = (timing, missed) if timing.reached else (reached, timing)
            if reached and missed:
                if missed.tolerance / reached.tolerance < RESOLUTION or missed.seconds > 1.5 * to_beat:
                    return reached
                tolerance = math.sqrt(missed.tolerance * reached.tolerance)
            elif missed and missed.seconds > cap:
                return Timing("capped", cap, None, variant, tolerance)
            else:
                tolerance = tolerance * peer.stride if reached else tolerance / peer.stride
            if not peer.tightest <= tolerance <= LOOSEST:
                return timing
