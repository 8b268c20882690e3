"""What becomes of any error that a saved file's contents cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sparsefit.errors import InputError


@contextmanager
def expecting_damage(path: Path) -> Iterator[None]:
    """Report whatever goes wrong while a saved file's contents are in use as damage to that file."""
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception as error:
        cause = (
            f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200] or type(error).__name__
        )
        raise InputError(f"{path}: is damaged ({cause}). Run the fit again.") from None
