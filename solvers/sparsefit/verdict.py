"""What `verify` returns."""


class Verdict:
    """`failures` has a line for each claim that is false, and `unchecked` the name of each that the data
    cannot confirm. After a failure some tests are not run. A verdict is true if there is no failure.

    `exact_gap` is the bound from rational arithmetic, if asked for. It is for the problem without
    `exact_dependent_columns` columns, which depend on others up to rounding but not exactly.
    `status` and `points` are those that the result claims; a missed target can be claimed truly.
    """

    def __init__(self, failures: list[str], unchecked: list[str]) -> None:
        self.failures = failures
        self.unchecked = unchecked
        self.exact_gap: float | None = None
        self.exact_dependent_columns = 0
        self.status: str | None = None
        self.points = 0

    @property
    def verified(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.verified

    def __repr__(self) -> str:
        return f"Verdict(verified={self.verified}, failures={self.failures}, unchecked={self.unchecked})"
