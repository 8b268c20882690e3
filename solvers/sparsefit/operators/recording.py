"""A dictionary as a result records it. docs/results.md describes the fields."""

from __future__ import annotations

import base64
import math
from typing import Any

import numpy as np

from sparsefit.errors import InputError
from sparsefit.operators.dictionary import Dictionary
from sparsefit.operators.family import Values
from sparsefit.operators.shifts import Shifts
from sparsefit.operators.specs import parse_spec


def _parts(kernel: Values) -> dict[str, Any]:
    imaginary = {"imaginary": kernel.imag.tolist()} if np.iscomplexobj(kernel) else {}
    return {"real": kernel.real.tolist(), **imaginary}


def _kernel(parts: dict[str, Any]) -> Values:
    real = np.array(parts["real"], np.float64)
    return real + 1j * np.array(parts["imaginary"], np.float64) if "imaginary" in parts else real


def record_of(dictionary: Dictionary) -> dict[str, Any]:
    mask = dictionary.samples.mask
    return {
        "dictionary": dictionary.spec,
        "signal_shape": list(dictionary.signal_shape),
        "kernels": [_parts(family.kernel) for family in dictionary.families if isinstance(family, Shifts)],
        "mask": None if mask is None else base64.b64encode(np.packbits(mask).tobytes()).decode(),
        "measured_in": dictionary.samples.domain,
    }


def rebuilt(record: dict[str, Any]) -> Dictionary:
    """A damaged record raises ValueError or the like. Little is allocated, whatever its shape."""
    shape, kernels = tuple(record["signal_shape"]), list(map(_kernel, record["kernels"]))
    if len(shape) not in (1, 2) or not all(type(side) is int and side > 0 for side in shape):
        raise ValueError("its signal_shape is not that of a vector or an image")
    try:
        dictionary = parse_spec(record["dictionary"], shape, lambda _: kernels.pop(0))
        if record["mask"] is not None:
            bits = np.unpackbits(np.frombuffer(base64.b64decode(record["mask"], validate=True), np.uint8))
            dictionary = dictionary.masked(bits[: math.prod(shape)].reshape(shape))
        return dictionary if record["measured_in"] is None else dictionary.measured_in(record["measured_in"])
    except InputError as error:
        raise ValueError(str(error)) from None
