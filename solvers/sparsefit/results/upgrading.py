"""The one place that knows the result formats of earlier releases."""

from __future__ import annotations

from typing import Any


def upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """Return a certificate or a model file in today's format. One of any other version is left as it is.

    Format 1 had one output and two losses, with no parameter or offset. Its ridge fell on groups of weight 0.
    Fields are only added, so that `verify` still sees all that the file says.
    """
    if document["format_version"] != 1:
        return document
    document = document | {"format_version": 2}
    if "problem" not in document:
        loss = "squared" if document["labels"] is None else "logistic"
        return {"loss": loss, "loss_parameter": None, "has_offset": False} | document
    if "cv" in document:
        document["cv"] = {"measure": "deviance"} | document["cv"]
    problem = document["problem"]
    options: dict[str, Any] = {"power": None, "huber_delta": None, "offset": False}
    options |= {"joint": False, "ties": None, "strata": False, "positive_label": None}
    options |= {"unpenalized": None, "l1_ratio": 1.0} | problem["options"]
    options.setdefault("ridge_on_unweighted", bool(options["ridge"]) and 0 in (options["weights"] or ()))
    reading = {"offset": None, "exposure": None, "sheet": None, "event": None, "strata": None} | problem[
        "input"
    ]
    return document | {"problem": {"outputs": None} | problem | {"options": options, "input": reading}}
