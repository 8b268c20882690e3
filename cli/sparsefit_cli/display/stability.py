"""A stability selection in a few lines."""

from __future__ import annotations

from collections.abc import Iterator

from sparsefit import Stability
from sparsefit_cli.display.look import Line, Part, Table, counted, field, listed

_RUNNERS_UP = 5
_REMEDIES = {
    "budget-exhausted": "Raise --max-iter or --time-limit. A half that time did not reach selects nothing.",
    "precision-limit": "float64 cannot prove a smaller gap there. Loosen --tol, or rescale the columns.",
    "no-optimum": "The intercept or the unpenalized columns have no best fit there, so such a half selects "
    "nothing. Penalize or drop those columns, or merge rare levels.",
}


def _noun(result: Stability) -> str:
    return "feature" if result.written["solver"] == "lasso" else "group"


def status_lines(result: Stability) -> Iterator[Line]:
    certificate, halves = result.written, len(result.tally.fits)
    missed = certificate["stability"]["halves_missed"]
    if not missed:
        gap = certificate["relative_gap"]
        yield (
            f"optimal: all {halves:,} halves are certified; the largest relative gap is {gap:.3g}",
            "bold green",
        )
        return
    yield f"{result.status}: {missed:,} of {halves:,} halves missed their target; see halves.csv.", "bold red"
    yield from ((remedy, "") for status, remedy in _REMEDIES.items() if status in certificate["counts"])


def _table(result: Stability, top: int) -> Iterator[Part]:
    ranking, chosen = result.tally.ranking(), len(result.selected_features)
    shown = ranking[: min(chosen + _RUNNERS_UP, top)].tolist()
    # Enough digits that no frequency under the cutoff is shown as equal to it.
    digits = max(len(str(len(result.tally.fits) - 1)), 2)
    rows = [
        (
            result.features[unit],
            f"{result.frequency[unit]:.{digits}f}",
            "yes" if result.selected[unit] else "no",
        )
        for unit in shown
    ]
    if rows:
        yield Table(
            (_noun(result), "frequency", "selected"),
            rows,
            bars=result.frequency[shown].tolist(),
            styles=["" if result.selected[unit] else "dim" for unit in shown],
            text_columns=(2,),
        )
    if chosen > len(shown):
        yield f"  and {chosen - len(shown):,} more that are selected, in stability.csv", ""


def summary_parts(result: Stability, top: int = 20) -> Iterator[Part]:
    tally, claims, noun = result.tally, result.written["stability"], _noun(result)
    yield from status_lines(result)
    strata = ", stratified" * claims["stratified"]
    yield field(
        "halves",
        f"{counted(claims['pairs'], 'pair')}, of {claims['half_rows']:,} rows each{strata}, "
        f"seed {claims['seed']}; each selects up to {counted(result.quota, noun)}",
    )
    yield field(
        "selected",
        f"{len(result.selected_features):,} of {counted(tally.candidates, noun)}, "
        f"at a frequency of {claims['cutoff']:g} or more",
    )
    yield from _table(result, top)
    yield field(
        "bound",
        f"the expected number of false selections is at most {result.bound:.3g}, if the rows are "
        f"independent, the {noun}s with no effect are exchangeable, and a half does no worse than guessing. "
        "It may not cover close correlates of true ones",
    )
    for name, units, text in (
        ("always in", tally.unpenalized, "unpenalized, and outside the bound"),
        ("never in", tally.idle, "constant or excluded"),
    ):
        if len(units):
            names = [result.features[unit] for unit in units[:top]]
            yield field(name, f"{listed(names, len(units))} ({text})")
    yield field("work", f"{result.written['seconds']:.3f} s")


def advice(result: Stability) -> Iterator[str]:
    claims, options = result.written["stability"], result.written["problem"]["options"]
    noun, halves = _noun(result), len(result.tally.fits)
    if 2 * len(result.selected_features) > result.quota:
        yield (
            f"each half may select only {counted(result.quota, noun)}, so true ones may have crowded "
            "each other out. A larger --expected-false allows more."
        )
    if 2 * (claims["halves_short"] - claims["halves_missed"]) > halves:
        yield (
            f"{claims['halves_short']:,} halves selected fewer than {counted(result.quota, noun)}: "
            "several entered at once, or no more could. The bound still holds."
        )
    if not (options["standardize"] or options["orthonormalize"]):
        yield (
            "without --standardize a column's units decide how early it enters, and the bound assumes that "
            "none is favoured."
        )
