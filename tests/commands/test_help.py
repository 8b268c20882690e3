"""--help, by topic."""

import re

import pytest
import typer.main

from sparsefit.registry import SOLVERS
from sparsefit_cli.main import COMMANDS, build_app


def sections(text):
    parts = re.split(r"^(\w[\w ]+):\n", text, flags=re.M)[1:]
    return {
        title: re.findall(r"^  (?:-\w, )?(--[\w-]+)", body, re.M)
        for title, body in zip(parts[::2], parts[1::2], strict=True)
    }


@pytest.mark.parametrize("name", [*SOLVERS, *COMMANDS])
def test_each_option_is_listed_once(run, name):
    declared = typer.main.get_command(build_app(name)).commands[name].params
    flags = [each.opts[0] for each in declared if each.param_type_name == "option" and not each.hidden]
    listed = [flag for own in sections(run(f"{name} --help").out).values() for flag in own]
    assert sorted(listed) == sorted([*flags, "--help"])


def test_common_options_come_first_and_the_rest_by_topic(run):
    lasso, cv = (sections(run(f"{name} --help").out) for name in ("lasso", "cv"))
    assert list(lasso)[:2] == ["Arguments", "Common options"]
    assert {"--lambda", "--standardize", "--target", "--out"} <= set(lasso["Common options"])
    assert "--delimiter" in lasso["Reading the data"]
    assert "--seed" in cv["Options of cv"]
