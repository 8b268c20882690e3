"""The text of --dictionary."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from sparsefit.errors import InputError
from sparsefit.operators.bases import Cosines, Exponentials, Spikes
from sparsefit.operators.dictionary import Dictionary
from sparsefit.operators.family import Family, Shape, Values
from sparsefit.operators.frames import Gabor
from sparsefit.operators.shifts import Shifts
from sparsefit.operators.wavelets import Wavelets, usual_levels

_BASES: dict[str, Callable[[Shape], Family]] = {"identity": Spikes, "dct": Cosines, "fourier": Exponentials}
# A plus sign within a file's name joins nothing.
_JOIN = re.compile(rf"\s*\+\s*(?=(?:{'|'.join(_BASES)})\s*(?:\+|$)|(?:wavelet|gabor|convolve)\b)")
_FORMS = "identity, dct, fourier, wavelet:NAME, wavelet:NAME:LEVELS, gabor:LENGTHS or convolve:FILE"


def kernel_files(spec: str) -> list[str]:
    return [
        part.removeprefix("convolve:") for part in _JOIN.split(spec.strip()) if part.startswith("convolve:")
    ]


def _families(part: str, shape: Shape, find_kernel: Callable[[str], Values]) -> Iterator[Family]:
    if part in _BASES:
        yield _BASES[part](shape)
    elif found := re.fullmatch(r"wavelet:([\w.]+)(?::([0-9]{1,9}))?", part):
        yield Wavelets(shape, found[1], int(found[2]) if found[2] else usual_levels(shape, found[1]))
    elif found := re.fullmatch(r"gabor:([0-9]{1,9}(?:, *[0-9]{1,9})*)", part):
        yield from (Gabor(shape, int(length)) for length in found[1].split(","))
    elif found := re.fullmatch(r"convolve(?::(.+))?", part):
        yield Shifts(shape, find_kernel(found[1] or ""))
    else:
        raise InputError(f"--dictionary {part!r:.60}: choose {_FORMS}, or several joined by +.")


def parse_spec(spec: str, shape: Shape, find_kernel: Callable[[str], Values]) -> Dictionary:
    """`find_kernel` is given each convolution's file in turn, or "" if it names none."""
    parts = _JOIN.split(spec.strip())
    return Dictionary([family for part in parts for family in _families(part, shape, find_kernel)])
