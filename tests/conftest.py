import csv
import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from sparsefit_cli import main


@dataclass
class Ran:
    code: int
    out: str
    err: str

    def table(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder, and require an exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")

    def call(line, *arguments, code=0):
        words = [*line.split(), *map(str, arguments)]
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main.run(main.build_app(words[0]), words)
        ran = Ran(ended.value.code or 0, *capsys.readouterr())
        assert code is None or ran.code == code, ran.err
        return ran

    return call


@pytest.fixture
def samples(tmp_path):
    """Put the sample data in the working folder."""
    for path in (Path(__file__).parents[1] / "sample_data").iterdir():
        (tmp_path / path.name).symlink_to(path)


@pytest.fixture
def command():
    """The start of a command line that runs sparsefit in its own process."""
    return [sys.executable, "-m", "sparsefit_cli"]


@pytest.fixture
def random():
    return np.random.default_rng(0)
