"""What --plot does."""

from __future__ import annotations

import warnings
from typing import Any

from sparsefit_cli.commands.inputs import Given
from sparsefit_cli.display import streams


def draw(result: Any, given: Given, **keywords: Any) -> None:
    """matplotlib warns of each letter that its font lacks, in two lines about its own code."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        result.plot(given["plot"], **keywords)
    lacks_letters = "the plot's font lacks some letters of the names. Set font.family in a matplotlibrc."
    texts = (str(warning.message) for warning in caught)
    for text in dict.fromkeys(lacks_letters if "missing from" in text else text for text in texts):
        if not given["quiet"]:
            streams.note(text)
