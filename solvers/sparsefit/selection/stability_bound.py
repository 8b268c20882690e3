"""How many features a half may select, and what that promises.

If each half of some disjoint pairs selects at most q of p candidates, those selected by a share tau > 1/2 of
the halves include on average at most

    q^2 / ((2*tau - 1) * p)

of the candidates that one half selects with a probability of q/p or less (Shah and Samworth, "Variable
selection with error control", 2013). Those are all the false ones if these are exchangeable, and a half does
no worse than guessing (Meinshausen and Buhlmann, "Stability selection", 2010).
"""

from __future__ import annotations

import math
from fractions import Fraction

from sparsefit.errors import InputError
from sparsefit.options import check_count, check_number
from sparsefit.records import record

MOST_PAIRS = 10_000


def _as_typed(number: float) -> Fraction:
    """0.6 is 3/5, so that 60 halves of 100 reach it."""
    return Fraction(repr(number))


@record
class Control:
    expected_false: float
    pairs: int
    cutoff: float
    seed: int

    @classmethod
    def checked(cls, expected_false: float, pairs: int, cutoff: float, seed: int) -> Control:
        control = cls(
            check_number("expected_false", expected_false, positive=True),
            check_count("pairs", pairs, 1),
            check_number("cutoff", cutoff),
            check_count("seed", seed, 0),
        )
        if not 0.5 < control.cutoff <= 1:
            raise InputError(
                f"--cutoff must be above 0.5 and at most 1, not {cutoff!r}. No bound holds for a lower one."
            )
        if control.pairs > MOST_PAIRS:
            raise InputError(f"--pairs may be at most {MOST_PAIRS}.")
        return control

    @property
    def least_votes(self) -> int:
        """The halves that must select a feature."""
        return math.ceil(2 * self.pairs * _as_typed(self.cutoff))

    def _divisor(self, candidates: int) -> Fraction:
        return (2 * _as_typed(self.cutoff) - 1) * candidates

    def bound(self, quota: int, candidates: int) -> float:
        return float(quota**2 / self._divisor(candidates))

    def quota(self, candidates: int, noun: str = "feature") -> int:
        """The largest q whose bound is within `expected_false`. It must lie from 1 to p - 1."""
        if candidates < 2:
            raise InputError(
                f"stability selection needs two {noun}s or more to choose among, and there "
                f"{'is 1' if candidates else 'are 0'}. Constant, excluded and unpenalized ones do not count.",
                about_data=True,
            )
        if self.expected_false >= candidates:
            raise InputError(
                f"--expected-false {self.expected_false:g} allows all {candidates} {noun}s to be false, so "
                "it bounds nothing. Give a smaller one."
            )
        quota = math.isqrt(math.floor(_as_typed(self.expected_false) * self._divisor(candidates)))
        if not quota:
            least = 1 / self._divisor(candidates)
            unit = Fraction(10) ** (math.floor(math.log10(least)) - 2)
            rounded_up = float(math.ceil(least / unit) * unit)
            remedies = [f"--expected-false {rounded_up:g} or more"] * (rounded_up < candidates)
            remedies += ["a higher --cutoff"] * (self.cutoff < 1)
            raise InputError(
                f"{candidates} {noun}s are too few for --expected-false {self.expected_false:g} at --cutoff "
                f"{self.cutoff:g}: even one {noun} from each half gives a bound of {float(least):.3g}. Give "
                f"{', or '.join(remedies)}."
            )
        return quota
