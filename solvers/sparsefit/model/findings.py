"""What solving learns of a problem, beside its solutions."""

from __future__ import annotations

from dataclasses import dataclass, field

from sparsefit.arrays import Floats, Indices
from sparsefit.records import record


@record
class Separation:
    """Adding any multiple of `direction`, on these columns of A, and of `intercepts` lowers the loss.

    Both have a row for each output, even if there is only one.
    """

    columns: Indices
    direction: Floats
    intercepts: Floats


@dataclass(eq=False, repr=False)
class Findings:
    # By whether lambda is above 0, which settles the columns that are unpenalized.
    separations: dict[bool, Separation | None] = field(default_factory=dict)
    # False if the unpenalized columns have no best fit, or time ran out before it was found.
    has_lambda_max: bool = True
    # Of many responses, noted as each is posed, since that takes a copy of it.
    null_deviances: Floats | None = None
    # Those of each fold or response, numbered from 0.
    parts: dict[int, Findings] = field(default_factory=dict)

    def part(self, number: int) -> Findings:
        return self.parts.setdefault(number, Findings())

    def first_separation(self) -> tuple[int | None, Separation] | None:
        """With the number of its part, or None if it is the whole problem's."""
        for number, findings in [(None, self), *sorted(self.parts.items())]:
            found = findings.separations.get(True) or findings.separations.get(False)
            if found is not None:
                return number, found
        return None
