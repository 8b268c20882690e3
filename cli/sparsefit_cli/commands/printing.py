"""What --json prints."""

from __future__ import annotations

import json
import sys
from typing import Any

from sparsefit.results import json_text
from sparsefit_cli.display import streams


def print_json(document: dict[str, Any]) -> None:
    """A field to a line on a terminal. Anywhere else one line, so that the output of a loop is JSON Lines."""
    text = json_text(document) if sys.stdout.isatty() else json.dumps(document, allow_nan=False)
    streams.write_out(text + "\n")
