"""The manual's examples run, and its command reference is current."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sparsefit.registry import SOLVERS
from sparsefit_cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Blocks marked `bash` install things or need a cluster, and are not run.
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    (tmp_path / "sample_data").symlink_to(ROOT / "sample_data")
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    }
    for language, code in EXAMPLE.findall(page.read_text()):
        if "jq " in code and not shutil.which("jq"):
            continue
        line = ["bash", "-e", "-c", code] if language == "sh" else [sys.executable, "-c", code]
        ran = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert ran.returncode == 0, f"{code}\n{ran.stderr}"


@pytest.mark.parametrize("name", [*SOLVERS, *COMMANDS])
def test_each_command_s_help_has_an_example_that_works(run, tmp_path, name):
    (tmp_path / "sample_data").symlink_to(ROOT / "sample_data")
    run("lasso sample_data/data.npz --lambda 1 --out result")
    example = run(name, "--help").out.partition("Example:")[2].split("\n")[1]
    run(*shlex.split(example)[1:])


def test_the_command_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs/make_commands.py"))
    assert script["PAGE"].read_text() == script["reference"](), "run: python docs/make_commands.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
