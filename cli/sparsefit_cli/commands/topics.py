"""A command's --help, by topic."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from typer.core import TyperCommand

from sparsefit_cli.commands import options

_COMMON = (
    *("lam", "alpha", "lambda_ratio", "steps", "energy", "folds", "select", "expected_false"),
    *("target", "standardize", "intercept", "loss", "groups", "out", "plot"),
)
_LOSS = (
    *("power", "huber_delta", "positive_label", "joint", "event", "ties", "strata", "row_weights"),
    *options.OFFSETS,
)
# In the order shown. The first to name an option has it, and the command's own are those that none names.
_TOPICS = {
    "Common options": _COMMON,
    "Options": (),
    "The grid of lambdas": options.GRID,
    "Loss and rows": _LOSS,
    "Penalty and groups": options.STRENGTH | options.PROBLEM | options.STAGES,
    "Signals": options.SIGNAL,
    "Reading the data": options.TABLE,
    "Solving and stopping": options.STOPPING,
    "Output": (*options.OUTPUT, "help"),
    "Resources": options.RESOURCES,
}
_FEW_OPTIONS = 12  # are read faster as one list


def _topic_of(name: str) -> str:
    return next((topic for topic, names in _TOPICS.items() if name in names), "Options")


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


class CommandByTopic(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer has no option whose value may be left out, and --adaptive must not take DATA for its own."""
        has_energy = any(parameter.name == "energy" for parameter in self.params)
        if has_energy and any(word.partition("=")[0] == "--sigma" for word in args):
            ctx.fail("there is no --sigma. For ||r|| <= sigma, give its square as --energy.")
        pairs = pairwise([*args, ""])
        words = [
            f"{word}=1" if word == "--adaptive" and not _is_number(after) else word for word, after in pairs
        ]
        return super().parse_args(ctx, words)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        entries = [(parameter, parameter.get_help_record(ctx)) for parameter in self.get_params(ctx)]
        entries = [(parameter, record) for parameter, record in entries if record is not None]
        fits = any(parameter.name == "standardize" for parameter, _ in entries)
        sections: dict[str, list[Any]] = {topic: [] for topic in ("Arguments", *_TOPICS)}
        for parameter, record in entries:
            topic = _topic_of(parameter.name or "") if len(entries) > _FEW_OPTIONS else "Options"
            if parameter.param_type_name == "argument":
                topic = "Arguments"
            elif not fits and topic in ("Common options", "Loss and rows"):
                topic = "Options"  # These names then pick from a result, and pose no problem.
            sections[topic].append(record)
        for topic, records in sections.items():
            if records:
                with formatter.section(f"Options of {self.name}" if topic == "Options" and fits else topic):
                    formatter.write_dl(records)
