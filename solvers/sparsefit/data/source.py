"""Where the bytes come from: a file, a pipe, or the files of a folder or a glob."""

from __future__ import annotations

import fnmatch
import glob
import importlib
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from sparsefit.data.identity import is_same_place, resolved
from sparsefit.data.messages import reason, size_text
from sparsefit.data.result_marks import result_files
from sparsefit.errors import InputError
from sparsefit.records import record

_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d(1AY&SY|\x17rE8P)", "lzma": rb"\xfd7zXZ\x00"}
_SHARD_NAME = re.compile(r"\.(parquet|parq|pq|arrow|feather|ipc|[ct]sv(\.gz|\.bz2|\.xz)?)$", re.IGNORECASE)


@record
class Source:
    """Bytes that can be read again and again: a file at `path`, or `data` saved from a pipe."""

    name: str
    path: str | None = None
    data: bytes = b""

    @property
    def size(self) -> int:
        return os.path.getsize(self.path) if self.path else len(self.data)

    def open_raw(self) -> IO[bytes]:
        return open(self.path, "rb") if self.path else io.BytesIO(self.data)

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Yield the content, decompressed if need be, and the stored bytes under it."""
        with self.reporting(), self.open_raw() as raw:
            start = raw.read(16)
            raw.seek(0)
            module = next((name for name, magic in _COMPRESSIONS.items() if re.match(magic, start)), None)
            with importlib.import_module(module).open(raw) if module else raw as content:
                yield content, raw

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Blame this file for a failure of the library that is decoding it."""
        try:
            yield
        except InputError:
            raise
        except MemoryError:
            raise self.too_large() from None
        except (FileNotFoundError, PermissionError) as error:
            raise InputError(f"{self.name}: {reason(error)}. Check the path and its permissions.") from None
        # Decoders raise a dozen unrelated types on damaged bytes, and document few of them.
        except Exception as error:
            # Parquet's decoder reports what it lacks as an OSError.
            if isinstance(error, NotImplementedError) or str(error).startswith("Not yet implemented"):
                raise InputError(
                    f"{self.name}: uses a feature that is not read ({reason(error)}). "
                    "Save it again with the writer's default settings."
                ) from None
            raise self.damaged(reason(error)) from error

    def too_large(self) -> InputError:
        return InputError(
            f"{self.name}: memory ran out while reading it. Lower --memory-limit, so that a table or an "
            "uncompressed array stays on disk."
        )

    def damaged(self, cause: str) -> InputError:
        return InputError(f"{self.name}: damaged or cut short ({cause}). Save or copy it again.")

    def require_room(self, size: float, limit: int, remedy: str = "") -> None:
        if size > limit:
            raise InputError(
                f"{self.name}: needs {size_text(size)} or more in memory, over the limit of "
                f"{size_text(limit)}. Raise --memory-limit{', or ' + remedy if remedy else ''}."
            )


def open_source(name: str, limit: int) -> Source:
    """Return one file, or all that a pipe holds."""
    if os.path.isfile(name) and name != "-":
        return Source(name, os.path.abspath(name))
    pipe = Source("stdin" if name == "-" else name)
    if name != "-" and os.path.isdir(name):
        raise InputError(f"{name}: is a folder. Name one file.")
    if name == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("stdin: nothing is piped in. Pipe a table to the command, or name a file.")
    data = io.BytesIO()
    with pipe.reporting(), nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream:
        while piece := stream.read(1 << 20):
            data.write(piece)
            pipe.require_room(data.tell(), limit, "save it to a file, which can stay on disk")
    return Source(pipe.name, data=data.getvalue())


def find_sources(name: str, limit: int) -> list[Source]:
    paths = find_paths(name)
    if not paths:
        raise InputError(f"{name}: no Parquet, Arrow or CSV files found. Check the path.")
    return [open_source(path, limit) for path in paths]


def find_paths(name: str) -> list[str]:
    """Return the files that a path, `-`, a folder or a glob stands for, with part-2 before part-10."""
    if _is_folder(name):
        found = glob.glob("**", root_dir=name, recursive=True)
        paths = _without_results([os.path.join(name, path) for path in found if _is_shard_name(path)])
    elif _is_glob(name):
        found = [path for path in glob.glob(name, recursive=True) if not os.path.isdir(path)]
        # A glob that matches nothing but results' files means them.
        paths = _without_results(found) or found
    else:
        return [name]
    return sorted((path for path in paths if not os.path.isdir(path)), key=_natural_order)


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
    """Writers of shards keep their own records under names that start with an underscore or a dot."""
    return _SHARD_NAME.search(relative_path) is not None and not re.search("(^|/)[_.]", relative_path)


def _without_results(paths: list[str]) -> list[str]:
    results = {folder: result_files(Path(folder)) for folder in set(map(os.path.dirname, paths))}
    return [path for path in paths if os.path.basename(path) not in results[os.path.dirname(path)]]


def _natural_order(path: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), path), path
