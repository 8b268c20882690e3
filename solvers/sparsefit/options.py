"""Every option of a fit, with the checks that need no data. The names follow the command's."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Literal, get_args

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.records import cached_property, record

Smoothing = Literal["huber", "pseudo-huber"]
Algorithm = Literal["auto", "cd", "proximal-gradient"]
Ties = Literal["efron", "breslow"]
MISSING_RULES = ("error", "drop", "mean")
UNSEEN_RULES = ("error", "average", "blank")
CHOICES = {
    "smooth": get_args(Smoothing),
    "loss": tuple(LOSSES),
    "algorithm": get_args(Algorithm),
    "ties": get_args(Ties),
}
_NON_NEGATIVE = (
    "lam",
    "alpha",
    "lambda_ratio",
    "l1_bound",
    "ridge",
    "l1",
    "l1_ratio",
    "tol",
    "abs_tol",
    "time_limit",
    "energy",
)
_SWITCHES = ("intercept", "standardize", "orthonormalize", "positive", "joint")
_POSITIVE = ("delta", "step", "power", "huber_delta")
_LEAST_COUNTS = {"max_iter": 0, "steps": 0, "threads": 1, "group_size": 1, "memory_limit": 1}
LEVELS = ("lam", "alpha", "lambda_ratio", "l1_bound")
# Each of these may be a vector, with a value for each of many responses.
PER_RESPONSE = (*LEVELS, "energy", "steps")
_CONFLICTS = [
    ("offset", "exposure", "an exposure is an offset already, through its logarithm"),
    ("groups", "group_size", "give the groups one way"),
    ("smooth", "ridge", "a smooth penalty already acts as a ridge near zero"),
    ("smooth", "l1_ratio", "a smooth penalty already acts as a ridge near zero"),
    ("l1_bound", "l1_ratio", "the bound replaces the whole penalty"),
    ("smooth", "positive", "the constraint would put back the corner that smoothing removes"),
    ("smooth", "l1_bound", "the bound is on the plain l1 norm"),
    ("l1_bound", "warm_start", "the search for the bound starts from zero"),
    ("l1_bound", "ridge", "the bound replaces the whole penalty"),
    ("orthonormalize", "positive", "an orthonormal basis has no natural signs"),
    ("orthonormalize", "l1", "an orthonormal basis has no natural coordinates"),
]
# What an energy bound cannot take, and why. To a pursuit an energy is only a place to stop.
_NOT_WITH_ENERGY = {
    **dict.fromkeys(LEVELS, "each sets the penalty's strength, so give only one"),
    **dict.fromkeys(("ridge", "l1", "l1_ratio", "smooth"), "what is minimized is the plain norm"),
    "loss": "the energy is a sum of squares",
    "warm_start": "the search for the bound starts from zero",
    "algorithm": "the textbook iterations need a lambda",
}
# The loss that each of these options belongs to.
OWNERS = {name: loss.name for loss in LOSSES.values() for name in loss.own_options}
# What a fit with several outputs cannot take, and why.
_ONE_OUTPUT_ONLY = {
    "orthonormalize": "its bases are for the groups of one output; use --standardize",
    "smooth": "it rounds each coefficient of one output on its own",
    "algorithm": "the textbook iterations are for one output",
}


def flag(name: str) -> str:
    """The command's option for a keyword."""
    return "--lambda" if name == "lam" else "--" + name.replace("_", "-")


def check_number(name: str, value: Any, positive: bool = False) -> float:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf) or (positive and not value):
        kind = "above zero" if positive else "that is not negative"
        raise InputError(f"{flag(name)} must be a finite number {kind}, not {value!r}.")
    return float(value)


def check_count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**62:
        raise InputError(f"{flag(name)} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def _checked_for_each(name: str, given: Any) -> Any:
    """A vector, or a number if there is only one."""
    try:
        values = np.array(list(given.values()) if isinstance(given, Mapping) else given)
    except ValueError:
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or values.dtype.kind not in "iuf":
        raise InputError(f"{flag(name)} must be a number, or a list of one for each response.")
    is_count = name in _LEAST_COUNTS
    is_valid = (values >= 0) & (
        (values < 2**62) & (values == np.round(values)) if is_count else values < np.inf
    )
    for response in np.flatnonzero(~is_valid)[:1]:
        kind = "a whole number" if is_count else "finite"
        raise InputError(
            f"{flag(name)} is {values[response]} for response {response + 1}. "
            f"It must be {kind}, and 0 or more."
        )
    values = values.astype(np.int64 if is_count else np.float64)
    return values if len(values) > 1 else values.item()


@record
class Options:
    """`keywords` says what each means, and which functions take it."""

    lam: float | None = None
    alpha: float | None = None
    lambda_ratio: float | None = None
    l1_bound: float | None = None
    intercept: bool | None = None
    standardize: bool = False
    orthonormalize: bool = False
    groups: Any = None
    group_size: int | None = None
    group_weights: Any = None
    penalty_weights: Any = None
    unpenalized: Any = None
    row_weights: Any = None
    ridge: float = 0.0
    l1: float = 0.0
    l1_ratio: float = 1.0
    positive: bool = False
    smooth: str | None = None
    delta: float | None = None
    loss: str = "squared"
    power: float | None = None
    huber_delta: float | None = None
    joint: bool = False
    positive_label: Any = None
    ties: str = "efron"
    strata: Any = None
    offset: Any = None
    exposure: Any = None
    tol: float | None = None
    abs_tol: float | None = None
    max_iter: int | None = None
    time_limit: float | None = None
    algorithm: str = "auto"
    step: float | None = None
    steps: int | None = None
    energy: float | None = None
    warm_start: Any = None
    threads: int | None = None
    memory_limit: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        given = self.given
        for name in given:
            value = getattr(self, name)
            if name in PER_RESPONSE and not isinstance(value, numbers.Real | str) and np.iterable(value):
                object.__setattr__(self, name, _checked_for_each(name, value))
                continue
            if name in CHOICES and value not in CHOICES[name]:
                raise InputError(f"{flag(name)} must be one of {', '.join(CHOICES[name])}, not {value!r}.")
            if name in _SWITCHES and value not in (True, False):
                raise InputError(f"{flag(name)} must be True or False, not {value!r}.")
            if name in _NON_NEGATIVE or name in _POSITIVE:
                object.__setattr__(self, name, check_number(name, value, name in _POSITIVE))
            if name in _LEAST_COUNTS:
                object.__setattr__(self, name, check_count(name, value, _LEAST_COUNTS[name]))
        levels = [name for name in LEVELS if name in given]
        if len(levels) > 1:
            raise InputError(
                f"{' and '.join(map(flag, levels))} each set the penalty's strength. Give only one."
            )
        for first, second, reason in _CONFLICTS:
            if first in given and second in given:
                raise InputError(f"{flag(first)} cannot be combined with {flag(second)}: {reason}.")
        if self.l1_ratio > 1:
            raise InputError(f"--l1-ratio must be from 0 to 1, not {self.l1_ratio!r}.")
        if not self.l1_ratio and self.lambda_ratio is not None:
            raise InputError("--l1-ratio 0 has no lambda_max to take a ratio of. Give --lambda or --alpha.")
        if (self.smooth is None) != (self.delta is None):
            raise InputError("--smooth and --delta go together: the kind of rounding, and its width.")
        if self.step is not None and self.algorithm != "proximal-gradient":
            raise InputError("--step applies only to --algorithm proximal-gradient.")
        self._check_loss()
        if self.algorithm != "auto" and self.l1_bound is not None:
            raise InputError(
                f"--algorithm {self.algorithm} cannot be combined with --l1-bound. Give a lambda."
            )
        if self.orthonormalize and self.intercept is False and LOSSES[self.loss].has_constant:
            raise InputError(
                "--orthonormalize centres each group, so it cannot be combined with --no-intercept."
            )

    def _check_loss(self) -> None:
        loss = LOSSES[self.loss]
        for other in LOSSES.values():
            name = other.parameter_name
            if name is not None and (getattr(self, name) is None) == (other is loss):
                raise InputError(f"{flag(name)} and --loss {other.name} go together. Give both, or neither.")
        if self.loss_parameter is not None:
            loss.check_parameter(self.loss_parameter)
        self._check_own_options()
        if self.l1_bound is not None and loss.has_output_for_each_label:
            raise InputError(
                f"--l1-bound cannot be combined with --loss {self.loss}: the search for the bound follows "
                "one intercept; use `path`."
            )
        if self.exposure is not None and not loss.has_log_link:
            raise InputError(f"--exposure needs a log link, which --loss {self.loss} lacks. Use --offset.")
        if self.algorithm == "cd" and not loss.is_quadratic:
            raise InputError(
                f"--algorithm cd cannot be combined with --loss {self.loss}, which has no exact update."
            )
        if self.algorithm == "proximal-gradient" and loss.smoothness is None:
            raise InputError(
                f"--algorithm proximal-gradient cannot be combined with --loss {self.loss}: its curvature "
                "has no bound, so no fixed step is safe."
            )

    def _check_own_options(self) -> None:
        loss = LOSSES[self.loss]
        if self.joint and not (loss.is_quadratic or loss.has_output_for_each_label):
            raise InputError(
                "--joint is for several responses of the squared loss, or for the labels of --loss "
                f"multinomial, and not for --loss {self.loss}."
            )
        for name in self.given:
            owner = OWNERS.get(name, self.loss)
            if owner != self.loss:
                raise InputError(f"{flag(name)} applies only to --loss {owner}.")
            if name in loss.refused_options and getattr(self, name) is not False:
                raise InputError(
                    f"{flag(name)} cannot be combined with --loss {self.loss}: {loss.refused_options[name]}."
                )
            if name in _ONE_OUTPUT_ONLY and self.has_outputs:
                other = "--joint" if self.joint else f"--loss {self.loss}"
                raise InputError(f"{flag(name)} cannot be combined with {other}: {_ONE_OUTPUT_ONLY[name]}.")

    def check_energy_bound(self) -> None:
        for name in self.given:
            if name in _NOT_WITH_ENERGY:
                raise InputError(f"--energy cannot be combined with {flag(name)}: {_NOT_WITH_ENERGY[name]}.")

    @property
    def bounds_energy(self) -> bool:
        """Whether, for a convex solver, the energy stands in the place of a lambda."""
        return self.energy is not None and all(getattr(self, name) is None for name in LEVELS)

    @cached_property
    def for_each(self) -> dict[str, Any]:
        """The options that have a value for each response."""
        values = self.__dict__
        return {name: values[name] for name in PER_RESPONSE if isinstance(values[name], np.ndarray)}

    def for_responses(self, first: int, end: int) -> Options:
        own = {name: values[first:end] for name, values in self.for_each.items()}
        return replace(self, **own) if own else self

    def lambdas(self, tops: Floats, alpha_unit: Floats | float) -> Floats:
        """The lambda that is asked for, given each response's lambda_max and the lambda of an alpha of 1."""
        if self.lambda_ratio is not None:
            lambdas = self.lambda_ratio * tops
        elif self.alpha is not None:
            lambdas = np.full(len(tops), self.alpha * alpha_unit)
        else:
            lambdas = np.full(len(tops), 0.0 if self.lam is None else self.lam)
        if not np.isfinite(lambdas).all():
            raise InputError("lambda overflows float64. Give a smaller --alpha or --lambda-ratio.")
        return lambdas

    def check_event(self, event: Any) -> None:
        """The events are no option of a fit, but a column of its response."""
        if event is not None and "event" not in LOSSES[self.loss].response_names:
            raise InputError(f"--event applies only to --loss cox, and not to --loss {self.loss}.")

    @property
    def loss_parameter(self) -> float | None:
        name = LOSSES[self.loss].parameter_name
        return None if name is None else getattr(self, name)

    @property
    def has_outputs(self) -> bool:
        """Whether one fit has coefficients for each response, or for each label."""
        return self.joint or LOSSES[self.loss].has_output_for_each_label

    @property
    def has_offset(self) -> bool:
        return self.offset is not None or self.exposure is not None

    @cached_property
    def given(self) -> list[str]:
        """The names of the options that differ from their defaults."""
        values = self.__dict__
        return [
            name
            for name, default in DEFAULTS.items()
            if values[name] is not None and (default is None or values[name] != default)
        ]

    @property
    def fits_intercept(self) -> bool:
        is_wanted = self.standardize or self.orthonormalize if self.intercept is None else self.intercept
        return bool(is_wanted) and LOSSES[self.loss].has_constant

    @property
    def absorbs_constants(self) -> bool:
        """Whether a constant added to a column changes nothing: through the intercept, or the loss itself."""
        return self.fits_intercept or not LOSSES[self.loss].has_constant


DEFAULTS = {field.name: field.default for field in fields(Options)}
