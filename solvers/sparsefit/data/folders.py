"""The files that a folder or a glob stands for. None that may hold rows is left out in silence."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from sparsefit.data.formats import holds_typed_rows
from sparsefit.data.identity import is_same_place, resolved
from sparsefit.data.messages import listed
from sparsefit.data.result_marks import result_files
from sparsefit.data.source import Source, open_source
from sparsefit.errors import InputError

# A table's suffix, or a number and no suffix, as in Hive's 000003_0; and then any codec's suffix.
_SHARD_NAME = (
    r"(?i)(\.(parquet|parq|pq|arrows?|feather|ipc|[ct]sv)|(^|/)[^./]*\d[^./]*)"
    r"(\.(gz|gzip|bz2|xz|lzma|zst|zstd|lz4|lzo|snappy|sz|br|brotli|deflate))?$"
)
# Writers keep their own records under such names. A partition such as _day=3 is none of them.
_HIDDEN = r"(^|/)(\.|_(?![^/]*=[^/]*/))"
# These keep deleted and uncommitted rows in their files, and only a log says which rows count.
_LOGS = {
    "a Delta Lake table": "_delta_log",
    "an Iceberg table": "metadata/*.metadata.json*",
    "a Hudi table": ".hoodie*",
    "a Paimon table": "snapshot/snapshot-[0-9]*",
    "a transactional Hive table": "*delta_[0-9]*_[0-9]*/bucket_*",
    "the output of a Spark stream": "_spark_metadata",
}


def find_sources(name: str, limit: int) -> list[Source]:
    paths = find_paths(name)
    others = _other_files(name)
    if paths != [name]:
        _refuse_logs(name, [*paths, *others])
    _refuse_stray_shards(name, paths, others)
    if not paths:
        found = f", only {listed([os.path.relpath(path, name) for path in others])}" if others else ""
        raise InputError(
            f"{name}: no Parquet, Arrow or CSV files found{found}. Check the path, or give a glob."
        )
    return [open_source(path, limit) for path in paths]


def find_paths(name: str) -> list[str]:
    """Return the files that a path, `-`, a folder or a glob stands for, with part-2 before part-10."""
    if _is_folder(name):
        return _files_below(name, shards=True)
    if not _is_glob(name):
        return [name]
    found = [path for path in glob.glob(name, recursive=True) if not os.path.isdir(path)]
    # A glob that matches nothing but results' files means them.
    return sorted(_without_results(found) or found, key=_natural_order)


def unread_notes(name: str, sources: Sequence[Source], columns: Collection[str]) -> list[str]:
    """Name the files of a folder that are no shards, and the keys in folder names that are no `columns`."""
    notes = []
    if others := _other_files(name):
        notes.append(f"{name}: did not read {listed([os.path.relpath(path, name) for path in others])}.")
    folders = {folder for source in sources for folder in Path(source.name).parent.parts}
    keys = {folder.partition("=")[0] for folder in folders if "=" in folder}.difference(columns)
    notes += [f"{key!r} in the folder names is not read as a column." for key in sorted(keys)]
    return notes


def _files_below(folder: str, shards: bool) -> list[str]:
    visible = (
        path for path in glob.glob("**", root_dir=folder, recursive=True) if not re.search(_HIDDEN, path)
    )
    paths = [os.path.join(folder, path) for path in visible if _is_shard_name(path) == shards]
    return sorted(_without_results([path for path in paths if not os.path.isdir(path)]), key=_natural_order)


def _other_files(name: str) -> list[str]:
    return list(filter(os.path.isfile, _files_below(name, shards=False))) if _is_folder(name) else []


def _refuse_stray_shards(name: str, shards: list[str], others: list[str]) -> None:
    """Refuse a file that seems to hold rows. It may as well be a backup, so to read it would be a guess."""

    def stem(path: str) -> str:
        return os.path.basename(path).partition(".")[0]

    def first_line(path: str) -> bytes:
        with Source(path, path).open() as (content, _):
            return content.readline(1 << 12).strip()

    stems = set(map(stem, shards))
    series = {re.sub(r"\d+", "0", text) for text in stems}
    for path in others if shards else ():
        is_in_series = stem(path) not in stems and re.sub(r"\d+", "0", stem(path)) in series
        if is_in_series or holds_typed_rows(Source(path, path)) or first_line(path) == first_line(shards[0]):
            raise InputError(
                f"{path}: seems to hold rows, but is not named as a Parquet, Arrow or CSV file. Rename or "
                f"convert it, move it out of {name}, or choose the files with a glob."
            )


def _refuse_logs(name: str, paths: list[str]) -> None:
    """Look in each folder down to the files, and above `name` while that is a partition or a table's data."""
    top = Path(os.path.abspath(name if _is_folder(name) else os.path.dirname(re.split(r"[*?[]", name)[0])))
    while "=" in top.name or top.name == "data":
        top = top.parent
    folders = {Path(os.path.abspath(folder)) for folder in set(map(os.path.dirname, paths))}
    folders |= {above for folder in folders for above in folder.parents}
    for folder in sorted(folders):
        for kind, log in _LOGS.items():
            if folder.is_relative_to(top) and glob.glob(log, root_dir=folder):
                raise InputError(
                    f"{folder}: is {kind}, whose files may hold rows that were deleted or never committed. "
                    "Export its current rows to Parquet."
                )


def would_be_shard(name: str, path: Path) -> bool:
    """Whether `find_paths(name)` would list a file written at `path`, in a folder that exists."""
    for place in (path, resolved(path)):
        if _is_folder(name):
            below = ["", *glob.glob("**/", root_dir=name, recursive=True)]
            folders = [os.path.join(name, folder) for folder in below if _is_shard_name(folder + place.name)]
        elif _is_glob(name):
            parent, pattern = os.path.split(name + "/*" if os.path.basename(name) == "**" else name)
            is_hidden = place.name.startswith(".") and not pattern.startswith(".")
            matches = fnmatch.fnmatch(place.name, pattern) and not is_hidden
            folders = glob.glob(os.path.join(".", parent, ""), recursive=True) if matches else []
        else:
            return False
        if any(is_same_place(place.parent, Path(folder)) for folder in folders):
            return True
    return False


def _is_folder(name: str) -> bool:
    return name != "-" and os.path.isdir(name)


def _is_glob(name: str) -> bool:
    return not os.path.exists(name) and re.search(r"[*?[]", name) is not None


def _is_shard_name(relative_path: str) -> bool:
    return bool(re.search(_SHARD_NAME, relative_path)) and not re.search(_HIDDEN, relative_path)


def _without_results(paths: list[str]) -> list[str]:
    results = {folder: result_files(Path(folder)) for folder in set(map(os.path.dirname, paths))}
    return [path for path in paths if os.path.basename(path) not in results[os.path.dirname(path)]]


def _natural_order(path: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), path), path
