"""A Cox model's baseline hazard, as model.json keeps it. docs/results.md describes the format."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.records import record
from sparsefit.results.documents import LONGEST_LIST, array_of, json_array

# A packed curve holds whole multiples of this, which moves a survival probability by under 2e-10.
QUANTUM = 2.0**-30
_LARGEST_PACKED = 2.0**32  # so that the multiples fit in 64 bits
_FIELDS = {"strata", "ends", "starts", "times", "log_hazards"}


class _Packer:
    """Neighbouring points have nearly the same curve, and so the misses of a forecast are small numbers.

    Integers wrap around, so unpacking undoes packing whatever their size.
    """

    def __init__(self, length: int) -> None:
        self._last = np.zeros(length, np.int64)
        self._before_last = self._last

    def _forecast(self) -> Indices:
        return 2 * self._last - self._before_last

    def _advance(self, quanta: Indices) -> None:
        self._before_last, self._last = self._last, quanta

    def pack(self, curve: Floats) -> str:
        quanta = np.rint(curve / QUANTUM).astype(np.int64)
        misses = np.diff(quanta - self._forecast(), prepend=0)
        self._advance(quanta)
        folded = ((misses << 1) ^ (misses >> 63)).astype("<u8")
        planes = folded.view(np.uint8).reshape(-1, 8).T
        compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
        return base64.b64encode(compressor.compress(planes.tobytes()) + compressor.flush()).decode()

    def unpack(self, text: str) -> Floats:
        length = len(self._last)
        content = zlib.decompressobj().decompress(base64.b64decode(text), 8 * length + 1)
        planes = np.frombuffer(content, np.uint8).reshape(8, length)
        folded = np.ascontiguousarray(planes.T).view("<u8")[:, 0]
        misses = (folded >> 1).astype(np.int64) ^ -(folded & 1).astype(np.int64)
        quanta = np.cumsum(misses) + self._forecast()
        self._advance(quanta)
        return QUANTUM * quanta


def stored_curves(
    curves: Iterable[Floats], points: int, length: int, most: int = LONGEST_LIST
) -> list[list[float] | str]:
    """Each point's curve as a list, or packed if they have over `most` numbers in all."""
    if points * length <= most:
        return [curve.tolist() for curve in curves]
    packer = _Packer(length)
    return [
        packer.pack(curve) if np.abs(curve).max() < _LARGEST_PACKED else curve.tolist() for curve in curves
    ]


@record
class Baseline:
    """log H(t), for the cumulative hazard H of a row whose fitted value is 0.

    Stratum s has events at `times[starts[s]:starts[s + 1]]`, which rise, and was followed until `ends[s]`.
    `strata` are their labels; without them all rows are one stratum.
    """

    strata: list[Any] | None
    ends: Floats
    starts: Indices
    times: Floats
    stored: list[list[float] | str]

    def curves(self) -> Iterator[Floats]:
        """For each point, a value at each of `times`. A path's are never all held at once."""
        packer = _Packer(len(self.times))
        for curve in self.stored:
            yield packer.unpack(curve) if isinstance(curve, str) else np.array(curve, np.float64)

    @property
    def rounding(self) -> float:
        """The most by which storing has moved a value."""
        return QUANTUM / 2 * any(isinstance(curve, str) for curve in self.stored)

    def document(self) -> dict[str, Any]:
        return {
            "strata": self.strata,
            "ends": json_array(self.ends, "<f8"),
            "starts": json_array(self.starts, "<i8"),
            "times": json_array(self.times, "<f8"),
            "log_hazards": self.stored,
        }

    @classmethod
    def of(cls, document: dict[str, Any], points: int) -> Baseline:
        baseline = cls(
            document["strata"],
            array_of(document["ends"], "<f8"),
            array_of(document["starts"], "<i8"),
            array_of(document["times"], "<f8"),
            document["log_hazards"],
        )
        if document.keys() != _FIELDS or not all(baseline._conditions(points)):
            raise ValueError("its baseline does not fit its strata, times and points")
        return baseline

    def _conditions(self, points: int) -> Iterator[Any]:
        """Each may assume those before it."""
        count = 1 if self.strata is None else len(self.strata)
        yield self.ends.shape == (count,) and self.starts.shape == (count + 1,)
        yield self.starts[0] == 0 and (np.diff(self.starts) >= 0).all()
        yield self.times.shape == (self.starts[-1],) and np.isfinite(self.times).all()
        yield np.isin(np.flatnonzero(np.diff(self.times) <= 0) + 1, self.starts).all()
        yield len(self.stored) == points
        yield from (curve.shape == self.times.shape and np.isfinite(curve).all() for curve in self.curves())
