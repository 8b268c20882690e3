"""Write commands.md from the commands' own --help. The tests fail when it is out of date."""

from pathlib import Path

from typer.testing import CliRunner

from sparsefit.registry import SOLVERS
from sparsefit_cli.main import COMMANDS, build_app

PAGE = Path(__file__).with_name("commands.md")


def reference() -> str:
    app, parts = build_app(), ["# Commands\n\nMade from `--help` by `python docs/make_commands.py`.\n"]
    for words in ([], *([name] for name in (*SOLVERS, *COMMANDS))):
        text = CliRunner().invoke(app, [*words, "--help"], prog_name="sparsefit", terminal_width=110).output
        parts.append(f"## {' '.join(['sparsefit', *words])}\n\n```text\n{text}```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference())
