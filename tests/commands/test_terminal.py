"""The trace and the progress bar, on a pseudo-terminal."""

import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest
from rich.cells import cell_len

pytestmark = pytest.mark.usefixtures("samples")
CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
# However quick the run, its bar is shown.
EAGER = """
from sparsefit_cli.display import progress
from sparsefit_cli.main import main
progress._DELAY_SECONDS = 0
main()
"""
PATH = "path diabetes.csv --standardize --n-lambdas 5"


@pytest.fixture
def on_terminal(tmp_path):
    """Return all that a command sends to a terminal of this width, from the streams named."""

    def call(line, width, streams):
        reader, writer = pty.openpty()
        termios.tcsetwinsize(writer, (24, width))
        inherited = ("PATH", "PYTHONPATH", "SPARSEFIT_KERNELS")
        environment = {name: os.environ[name] for name in inherited if name in os.environ}
        process = subprocess.Popen(
            [sys.executable, "-c", EAGER, *line.split(), "--out", "result"],
            cwd=tmp_path,
            env=environment | {"TERM": "xterm", "PYTHONUTF8": "1"},
            stdin=subprocess.DEVNULL,
            **{name: writer if name in streams else subprocess.DEVNULL for name in ("stdout", "stderr")},
        )
        os.close(writer)
        sent = b""
        with open(reader, "rb", buffering=0) as terminal, suppress(OSError):  # Linux ends it with EIO.
            while piece := terminal.read(1 << 16):
                sent += piece
        assert process.wait() == 0, sent
        return sent.decode()

    return call


def screen(sent):
    """The lines that remain once returns, moves up and erasures have been obeyed."""
    lines, row = [""], 0
    for token in re.split(rf"({CONTROL.pattern}|\r|\n)", sent):
        if token == "\n":
            row += 1
            lines += [""] * (row + 1 - len(lines))
        elif token == "\x1b[1A":
            row -= 1
        elif token == "\x1b[2K":
            lines[row] = ""
        elif token != "\r" and not CONTROL.fullmatch(token):
            lines[row] += token
    return [line.rstrip() for line in lines if line.strip()]


@pytest.mark.parametrize(("width", "digits", "dropped"), [(120, 1e-9, []), (56, 1e-5, ["dual", "lambda"])])
def test_the_trace_fits_the_terminal_and_keeps_its_values(run, on_terminal, width, digits, dropped):
    rows = run(f"{PATH} --trace csv").table()
    head, rule, *lines = screen(on_terminal(PATH, width, ["stdout"]))
    assert head.split() == [name for name in rows[0] if name not in dropped]
    assert set(rule) == {"─"}
    assert {len(line) for line in lines} == {len(head)}
    assert len(rule) <= width
    shown = [dict(zip(head.split(), line.split(), strict=True)) for line in lines]
    assert [row["nonzeros"] for row in shown] == [row["nonzeros"] for row in rows]
    assert [float(row["primal"]) for row in shown] == pytest.approx(
        [float(row["primal"]) for row in rows], rel=digits
    )


@pytest.mark.parametrize("width", [120, 50])
def test_names_are_cut_to_fit_and_never_obeyed(run, on_terminal, width):
    Path("names.csv").write_text(f"[red]x,a\x1b[2Jb,{'長' * 30},y\n1,0,0,3\n0,1,0,2\n0,0,1,1\n", "utf-8")
    sent = on_terminal("omp names.csv -k 3", width, ["stdout"])
    lines = screen(sent)
    assert "\x1b[2J" not in sent
    assert "[red]x" in lines[3]
    assert "長…" in lines[5].replace(" …", "…")
    assert len({cell_len(line) for line in lines[2:]}) == 1
    assert max(map(cell_len, lines)) <= width


@pytest.mark.parametrize("width", [120, 40])
def test_the_bar_is_drawn_and_then_leaves_no_mark(on_terminal, width):
    sent = on_terminal(PATH, width, ["stderr"])
    frames = [frame for frame in re.split(r"[\r\n]", CONTROL.sub("", sent)) if "━" in frame]
    assert any(re.match(r"path .*\d/5 ", frame) for frame in frames)
    assert max(map(cell_len, frames)) <= width
    assert sent.rindex(SHOW_CURSOR) > sent.rindex(HIDE_CURSOR)
    assert screen(sent)[0].startswith("optimal")
    assert not any("━" in line for line in screen(sent))


def test_the_bar_gives_way_to_the_trace(on_terminal):
    sent = on_terminal(PATH, 100, ["stdout", "stderr"])
    lines = screen(sent)
    assert "━" in sent
    assert not any("━" in line for line in lines)
    assert [len(line.split()) for line in lines[2:7]] == [len(lines[0].split())] * 5
    assert lines[7].startswith("optimal")


def test_a_quiet_run_draws_no_bar(on_terminal):
    assert on_terminal(f"{PATH} --quiet", 100, ["stderr"]) == ""


def test_a_long_path_shows_a_few_rows_unless_all_are_asked_for(run, on_terminal):
    line = "cv diabetes.csv --standardize --folds 3"
    _, _, *rows, count = screen(on_terminal(f"{line} --trace-file all.csv", 80, ["stdout"]))
    assert count.startswith(f"({len(rows)} of 100 rows") and len(rows) < 10
    errors = [float(row.split(",")[1]) for row in Path("all.csv").read_text().splitlines()[1:]]
    assert len(errors) == 100
    assert min(float(row.split()[1]) for row in rows) == pytest.approx(min(errors), rel=1e-5)
    assert len(screen(on_terminal(f"{line} --trace table", 80, ["stdout"]))) == 102


def test_the_summary_keeps_names_whole_and_obeys_none(run, on_terminal):
    names = ["[red]x", "a\x1b[2Jb", "長" * 50, *(f"income of region {letter}" for letter in "ABCDEFG")]
    rows = [[*(int(row == column) for column in range(10)), 10 - row] for row in range(10)]
    Path("names.csv").write_text(
        "\n".join(",".join(map(str, row)) for row in [[*names, "y"], *rows]), "utf-8"
    )
    sent = on_terminal("path names.csv --no-intercept --n-lambdas 9", 80, ["stderr"])
    lines = screen(sent)
    assert "\x1b[2J" not in sent
    assert [line.strip() for line in lines if cell_len(line) > 80] == [names[2] + ","]
    assert all(sum(name in line for line in lines) == 2 for name in (names[0], *names[3:]))
    bars = [line.count("█") for line in lines if "█" in line]
    assert len(bars) > 5 and bars == sorted(bars, reverse=True)
