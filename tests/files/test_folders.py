"""Each file of a folder is read or named, and a file of a foreign kind is called by its name."""

import gzip
import io
import wave
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparsefit.data.reading import read_dataset
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError

TEXT = b"a,y\n3,4\n"
PARQUET = pd.DataFrame({"a": [3], "y": [4]}).to_parquet()


def folder_with(files, contents):
    for name, content in contents.items():
        (files.folder / "t" / name).parent.mkdir(parents=True, exist_ok=True)
        files.write(content, f"t/{name}")
    return files.folder / "t"


def read(path):
    return read_dataset(str(path), InputOptions())


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def zipped(member):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(member, "")

    return written(write)


def write_sound(buffer):
    with wave.open(buffer, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(range(200)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.parquet.gzip", PARQUET),
        ("b.snappy.parquet", PARQUET),
        ("000003_0", PARQUET),
        ("part-00001", TEXT),
        ("000003_0.gz", gzip.compress(TEXT)),
        ("c.CSV.gzip", gzip.compress(TEXT)),
        ("_day=3/c.csv", TEXT),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_shards_are_read_under_the_names_that_writers_give(files, name, content):
    folder = folder_with(files, {"part-0.csv": "a,y\n1,2\n", name: content, "_SUCCESS": "", ".a.crc": "?"})
    assert sorted(read(folder).response) == [2, 4]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("c.csv.zst", pa.compress(TEXT, "zstd", asbytes=True), "is compressed with Zstandard"),
        ("c.csv.lz4", pa.compress(TEXT, "lz4", asbytes=True), "is compressed with LZ4"),
        ("b.parquet.gz", gzip.compress(PARQUET), "is a binary file that was compressed as a whole"),
        ("b.parquet.bak", PARQUET, "seems to hold rows"),
        ("more.txt", TEXT, "seems to hold rows"),
        ("part-1.json", b'{"a": 3}', "seems to hold rows"),
        ("b.avro", b"Obj\x01", "seems to hold rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rows_that_are_not_read_are_refused_by_name(files, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: {cause}"):
        read(folder_with(files, {"part-0.csv": "a,y\n1,2\n", name: content}))


def test_other_files_and_every_key_are_named(files):
    shards = {f"year={year}/sales region=N/a=3/d.csv": TEXT for year in (2023, 2024)}
    notes = read(folder_with(files, {**shards, "README.md": "Sales"})).notes
    assert notes[0].endswith("did not read 'README.md'.")
    assert [note.partition(" in the folder names")[0] for note in notes[1:]] == ["'sales region'", "'year'"]


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-1", "Paimon"),
        ("delete_delta_02_02_0000/bucket_00000", "Hive"),
        ("_spark_metadata/0", "Spark"),
    ],
)
def test_a_table_with_a_log_is_refused_however_it_is_reached(files, log, kind):
    folder = folder_with(files, {"data/day=1/b.parquet": PARQUET, log: "{}"})
    for path in (folder, folder.parent, folder / "data/day=1", folder / "**/*.parquet"):
        with pytest.raises(InputError, match=kind):
            read(path)
    assert read(folder / "data/day=1/b.parquet").response == [4]


FOREIGN = {
    "Stata": written(lambda buffer: pd.DataFrame({"y": [1]}).to_stata(buffer, version=114)),
    "a Stata": written(lambda buffer: pd.DataFrame({"y": [1]}).to_stata(buffer, version=118)),
    "SPSS": b"$FL2@(#) IBM SPSS STATISTICS",
    "SAS": bytes(12) + b"\xc2\xea\x81\x60",
    "a SAS": b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!",
    "R data": gzip.compress(b"X\n\0\0\0\3"),
    "WAV": written(write_sound),
    "old Excel": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "xlsb": zipped("xl/workbook.bin"),
    "OpenDocument": zipped("mimetype"),
    "database": b"SQLite format 3\0",
    "a kind that is not read": np.random.default_rng(0).bytes(2000),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_named_as_such(files, kind):
    for name in ("data", "data.csv"):
        assert kind in files.error(FOREIGN[kind], name).removeprefix(str(files.folder))


@pytest.mark.parametrize("start", ["X", "ORC", "RIFF", "ID3", "CDF", "PARE", "Obj"])
def test_a_header_is_not_taken_for_a_signature(files, start):
    assert files.read(f"{start},y\n1,2\n").names == [start]
