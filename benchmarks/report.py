"""The results as Markdown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np

from cases import HEADLINE
from timing import Timing, ranked


@dataclass(frozen=True)
class Result:
    case: str
    own: Timing | None
    peers: dict[str, Timing]

    @property
    def fastest(self) -> str | None:
        return next(iter(ranked(self.peers)), None)

    @property
    def ratio(self) -> float | None:
        """There is none unless sparsefit and a peer both reached the gap."""
        if self.own and self.own.reached and self.fastest:
            return self.peers[self.fastest].seconds / self.own.seconds
        return None


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])


def seconds(timing: Timing) -> str:
    if timing.status == "failed":
        return f"failed ({timing.note})"
    if timing.status == "capped":
        return f"> {timing.seconds:.3g}"
    return f"{timing.seconds:.3g}" + ("" if timing.reached else f" (misses: gap {timing.gap:.0e})")


def main_row(result: Result) -> list[str]:
    own, ratio = result.own, result.ratio
    return [
        result.case,
        seconds(own) if own else "-",
        f"{own.gap:.0e}" if own and own.gap is not None else "-",
        result.fastest or "-",
        seconds(result.peers[result.fastest]) if result.fastest else "-",
        f"{ratio:.2f}x" if ratio else "-",
    ]


def other_peers(result: Result) -> str:
    order = [*ranked(result.peers), *result.peers]
    names = [name for name in dict.fromkeys(order) if name != result.fastest]
    parts = [f"{name} {seconds(result.peers[name])}" for name in names]
    if result.ratio and result.own.curve:
        difference = np.abs(np.divide(result.own.curve, result.peers[result.fastest].curve) - 1).max()
        parts.append(f"sparsefit's curve is within {difference:.0e} of {result.fastest}'s")
    return ", ".join(parts) or "-"


def render(results: list[Result], notes: list[str]) -> str:
    header = ["Case", "sparsefit (s)", "Gap / P(0)", "Fastest peer", "Peer (s)", "Ratio"]
    parts = [table(header, map(main_row, results))]
    if any(result.peers for result in results):
        parts.append(table(["Case", "Other peers (s)"], ([row.case, other_peers(row)] for row in results)))
    if ratios := [result.ratio for result in results if result.case in HEADLINE and result.ratio]:
        counted = f"{len(ratios)} of the {len(HEADLINE)} headline cases"
        parts.append(f"Geometric mean over {counted}: **{geometric_mean(ratios):.2f}x**")
    return "\n\n".join([*parts, "\n".join(f"- {note}" for note in notes)])
