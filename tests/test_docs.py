"""The manual's examples run, the output that it shows is real, and its command reference is current."""

import json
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
NUMBER = re.compile(r"(\d+\.?\d*(?:e[-+]\d+)?)")


@pytest.fixture
def clone(tmp_path):
    """A working folder in which the manual's paths hold."""
    (tmp_path / "sample_data").symlink_to(ROOT / "sample_data")
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, clone):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    }
    for language, code in EXAMPLE.findall(page.read_text()):
        if "jq " in code and not shutil.which("jq"):
            continue
        line = ["bash", "-e", "-c", code] if language == "sh" else [sys.executable, "-c", code]
        ran = subprocess.run(line, cwd=clone, env=environment, capture_output=True, text=True, check=False)
        assert ran.returncode == 0, f"{code}\n{ran.stderr}"


def test_the_readme_shows_real_output(run, clone):
    session = (ROOT / "README.md").read_text().partition("```console\n")[2].partition("```")[0]
    commands = session.split("$ sparsefit ")[1:]
    assert commands
    for command in commands:
        arguments, *shown = command.splitlines()
        ran = run(arguments)
        for expected, line in zip(shown, (ran.out + ran.err).splitlines(), strict=True):
            if expected.endswith("..."):
                assert line.startswith(expected.removesuffix("..."))
                continue
            expected_parts, parts = NUMBER.split(expected), NUMBER.split(line)
            assert parts[::2] == expected_parts[::2]
            # The gap is rounding, which differs between processors.
            figures = pytest.approx([float(part) for part in expected_parts[1::2]], rel=1e-7, abs=1e-7)
            assert [float(part) for part in parts[1::2]] == figures, line


@pytest.mark.parametrize(
    ("spoiled", "reason"),
    [
        ("(intercept)", "not proved optimal"),
        ("bmi", "not proved optimal"),
        ("age", "not proved optimal"),
        ("lambda", "not proved optimal"),
        ("primal", "not as claimed"),
        ("dual", "not as claimed"),
    ],
)
def test_the_numpy_check_rejects_a_spoiled_result(run, clone, spoiled, reason):
    (_, command), (_, check) = EXAMPLE.findall((ROOT / "docs/mathematics.md").read_text())
    run(command.removeprefix("sparsefit"))
    exec(check, {})

    certificate, table = Path("result/certificate.json"), Path("result/coefficients.csv")
    claims = json.loads(certificate.read_text())
    if spoiled in claims:
        claims[spoiled] *= 1.001
        certificate.write_text(json.dumps(claims))
    else:
        rows = dict(line.split(",") for line in table.read_text().splitlines())
        rows[spoiled] = float(rows[spoiled]) + 0.05
        table.write_text("".join(f"{name},{value}\n" for name, value in rows.items()))
    with pytest.raises(AssertionError, match=reason):
        exec(check, {})


@pytest.mark.parametrize("name", [*SOLVERS, *COMMANDS])
def test_each_command_s_help_has_an_example_that_works(run, clone, name):
    run("lasso sample_data/data.npz --lambda 1 --out result")
    example = run(name, "--help").out.partition("Example:")[2].split("\n")[1]
    run(*shlex.split(example)[1:])


def test_the_command_reference_is_current():
    pytest.importorskip("typer", "0.28", reason="an older Typer lays out --help otherwise")
    script = runpy.run_path(str(ROOT / "docs/make_commands.py"))
    assert script["PAGE"].read_text() == script["reference"](), "run: python docs/make_commands.py"


def anchors(page):
    """The names that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
