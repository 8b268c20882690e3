"""Damaged files may be read or refused, but only ever with an InputError.

Set SPARSEFIT_FUZZ_ROUNDS for a longer run.
"""

import gzip
import os
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from sparsefit.data.group_files import read_groups
from sparsefit.data.keyed_files import read_keyed_numbers
from sparsefit.data.reading import read_dataset, read_new_rows
from sparsefit.data.side_files import read_columns
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError

ROUNDS = int(os.environ.get("SPARSEFIT_FUZZ_ROUNDS", "40"))
TABLE = 'a,t,b,y\n1.5,u,true,1\n-2,"v, w",false,0\nNA,u,true,1\n4e2,u,false,0\n5,u,true,1\n'
COLUMNS = {"a": [1.5, None, 3], "t": ["u", "v", "u"], "y": [1, 0, 1]}
Y = [1, 0]
SEEDS = {
    "d.csv": TABLE,
    "european.csv": "Title\n;a;y\n0;1,5;1\n1;1.200,5;0\n",
    "spaced.txt": "a  y\n1  1\n2  0\n",
    "pairs.csv": "a,1\nb,2\n",
    "d.csv.gz": gzip.compress(TABLE.encode(), mtime=0),
    "utf16.csv": TABLE.encode("utf-16"),
    "d.svm": "1 1:0.5 3:2 # note\n0 qid:1 2:-1e3\n",
    "d.mtx": "%%MatrixMarket matrix coordinate real symmetric\n% note\n2 2 2\n1 1 1.5\n2 1 -2\n",
    "d.npy": np.eye(2),
    "d.npz": {"A": np.eye(2), "y": Y, "groups": ["u", "v"]},
    "sparse.npz": {
        "format": "csr",
        "shape": [2, 2],
        "data": [1.0],
        "indices": [1],
        "indptr": [0, 1, 1],
        "y": Y,
    },
    "d.parquet": COLUMNS,
    "d.arrow": COLUMNS,
}
PIECES = [
    *(bytes([byte]) for byte in b',;\t "\n\n\r:#-+.e019\0\xff'),
    b"NA",
    b"inf",
    b"9" * 13,
    b"",
    b"\xc2\xa0",
]


def damage(data, chance):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(data) + 1)
        piece = chance.choice([*PIECES, chance.randbytes(1), data[chance.randrange(len(data) + 1) :][:12]])
        data[start : start + chance.choice([0, len(piece), len(piece), len(piece), 9])] = piece
    return bytes(data[: chance.randrange(len(data) + 1)] if chance.random() < 0.1 else data)


@pytest.mark.parametrize("name", SEEDS)
def test_only_input_errors_escape(files, name):
    chance = random.Random(name)
    original = Path(files.write(SEEDS[name], name)).read_bytes()
    models = [files.read(TABLE, missing="drop", labels=True), files.read("1 1:1 2:1\n", "model.svm")]
    is_table = not name.endswith(("svm", "mtx", "npy", "npz"))
    response = None if is_table else files.write(np.array(Y), "y.npy")
    for _ in range(ROUNDS):
        path = files.write(damage(original, chance), name)
        options = InputOptions(
            response=response,
            missing=chance.choice(["error", "drop", "mean"]) if is_table else "error",
            labels=chance.random() < 0.3,
            header=chance.choice([None, None, True, False]),
        )
        with suppress(InputError):
            dataset = read_dataset(path, options, 10**7, spread=chance.random() < 0.3)
            assert len(files.dense(dataset.matrix)) == len(dataset.response)
        with suppress(InputError):
            list(read_new_rows(path, chance.choice(models).encoding, InputOptions(), 10**7))
        with suppress(InputError):
            chance.choice([read_columns, read_keyed_numbers, lambda path: read_groups(path, ["a", "b"], 2)])(
                path
            )


def test_arrow_and_the_repairing_pass_agree(files, monkeypatch):
    def outcome(content):
        try:
            dataset = files.read(content, missing="mean")
        except InputError:
            return None
        return dataset.names, dataset.matrix.tolist(), dataset.response.tolist(), dataset.dropped

    chance = random.Random(0)
    contents = [damage(TABLE.encode(), chance) for _ in range(5 * ROUNDS)]
    by_column = [outcome(content) for content in contents]
    monkeypatch.setattr("sparsefit.data.tables.text_parser._WIDE", 0)
    as_wide = [outcome(content) for content in contents]
    monkeypatch.setattr("sparsefit.data.tables.text_parser._split", lambda records, width: None)
    for content, *by_arrow in zip(contents, by_column, as_wide, strict=True):
        assert by_arrow == [outcome(content)] * 2, content
