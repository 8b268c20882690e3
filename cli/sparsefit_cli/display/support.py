"""Which features are in, which are surely out, and which could take one another's place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.results import Ranking, SavedModel
from sparsefit_cli.display.look import Line, counted, field, listed, whole


def _names(model: SavedModel, columns: Any, most: int, total: int | None = None) -> str:
    return listed([model.name_of(column) for column in columns[:most]], total or len(columns))


def features_in_use(model: SavedModel) -> str:
    """With several outputs, the nonzeros are not a count of features."""
    if model.linear.shown_outputs is None:
        return ""
    counts = np.diff(model.linear.by_feature().starts)
    return f", in {'up to ' * (len(counts) > 1)}{counts.max():,} of {model.linear.width:,} features"


def _state_text(model: SavedModel) -> str:
    selected, unproved, proved = np.bincount(Ranking(model).states(), minlength=len(Ranking.STATES)).tolist()
    facts = [f"{selected:,} of {selected + unproved + proved:,} selected"]
    if model.undecided is not None:
        if proved:
            facts.append(f"{proved:,} proved zero")
        if unproved:
            reason = (
                f" (the {model.loss.name} loss has no such proof)" if model.loss.smoothness is None else ""
            )
            facts.append(f"{unproved:,} zero, not proved{reason}")
    return "; ".join(map(whole, facts))


def _uniqueness_lines(certificate: dict[str, Any], model: SavedModel, most: int) -> Iterator[Line]:
    sets = model.stand_ins or []
    if certificate["unique"]:
        yield field("", "the optimum is unique")
    elif certificate["unique"] is False:
        cause = "" if sets else ": dependent columns can offset one another at no cost"
        yield field("", f"the optimum is not unique{cause}")
    if sets:
        doubt = "; whether the optimum is unique is not proved" * (certificate["unique"] is None)
        yield field(
            "stand-ins", f"these can stand in for one another, with the same fit and objective{doubt}:"
        )
    shown = sets[: max(most // 3, 1)]
    for members in shown:
        groups = (
            [] if model.groups is None else list(dict.fromkeys(Ranking(model).term_names(np.array(members))))
        )
        if 0 < len(groups) < len(members):
            yield field("", f"- the groups {listed(groups[: max(most, 2)], len(groups))}")
        else:
            yield field("", "- " + _names(model, members, max(most, 2)))
    if len(sets) > len(shown):
        yield field("", f"- and {counted(len(sets) - len(shown), 'more set')}")


def support_lines(certificate: dict[str, Any], model: SavedModel, most: int) -> Iterator[Line]:
    """Of one fit."""
    rows = model.linear.shown_rows
    if model.group_labels is None and model.linear.shown_outputs is None:
        yield field("nonzeros", _state_text(model))
    else:
        yield field("nonzeros", f"{len(rows.values):,} of {rows.width:,}{features_in_use(model)}")
        yield field("features" if model.group_labels is None else "groups", _state_text(model))
    yield from _uniqueness_lines(certificate, model, most)


def constant_lines(model: SavedModel, most: int) -> Iterator[Line]:
    profile = model.profile
    if profile is not None and profile.constant_count:
        yield field("constant", _names(model, profile.constants, most, profile.constant_count))


def zero_lines(model: SavedModel, most: int) -> Iterator[Line]:
    """The features, or the groups, that are not selected."""
    if model.undecided is None:
        return
    states, label = Ranking(model).states(), "zeros"
    for code, state in enumerate(Ranking.STATES[1:], 1):
        own = np.flatnonzero(states == code)
        if len(own):
            labels = model.group_labels
            names = [model.name_of(place) if labels is None else labels[place] for place in own[:most]]
            yield field(label, f"{state}: {listed(names, len(own))}")
            label = ""
