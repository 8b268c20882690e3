"""Where the bytes come from: a file or a pipe."""

from __future__ import annotations

import importlib
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO

from sparsefit.data.messages import reason, size_text
from sparsefit.errors import InputError
from sparsefit.records import record

_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d(1AY&SY|\x17rE8P)", "lzma": rb"\xfd7zXZ\x00"}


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
