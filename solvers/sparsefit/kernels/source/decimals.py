"""Lines of plain decimal numbers, the bulk of most large tables. Anything else is left to a full parser."""

import cython
import numpy as np
from cython.cimports.libc.float import LDBL_EPSILON
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.stdlib import strtod

from sparsefit.kernels.source.vectors import Index, IndexVector, Reals, reals

Bytes = cython.typedef(cython.p_uchar)
# Each power is exact: up to 1e22 in a double, and up to 1e27 with a 64-bit mantissa.
POWERS = cython.declare(cython.double[28])
LONG_POWERS = cython.declare(cython.longdouble[28])
for power in range(28):
    LONG_POWERS[power] = LONG_POWERS[power - 1] * 10 if power else 1
    POWERS[power] = LONG_POWERS[power]


@cython.cfunc
@cython.inline
@cython.nogil
def nearest_double(digits: cython.ulonglong, exponent: Index) -> float:
    """digits * 10^exponent, correctly rounded."""
    text = cython.declare(cython.char[48])
    if digits >> 53 == 0 and -22 <= exponent <= 22:
        # Both operands are exact, so the one rounding is the right one.
        return digits / POWERS[-exponent] if exponent < 0 else digits * POWERS[exponent]
    if -27 <= exponent <= 27:
        wide: cython.longdouble = (
            digits / LONG_POWERS[-exponent] if exponent < 0 else digits * LONG_POWERS[exponent]
        )
        # A second rounding is safe if the first one's error cannot change it.
        above: float = cython.cast(cython.double, wide + wide * (2 * LDBL_EPSILON))
        if above == cython.cast(cython.double, wide - wide * (2 * LDBL_EPSILON)):
            return above
    snprintf(text, 48, b"%llue%lld", digits, exponent)
    return strtod(text, cython.NULL)


@cython.cfunc
@cython.inline
@cython.nogil
def read_digits(at: Bytes, total: cython.p_ulonglong) -> Bytes:
    value = total[0]
    while ord("0") <= at[0] <= ord("9"):
        value = 10 * value + (at[0] - ord("0"))
        at += 1
    total[0] = value
    return at


@cython.cfunc
@cython.inline
@cython.nogil
def read_decimal(at: Bytes, point: cython.uchar, out: Reals) -> Bytes:
    """Read -12.5e-3 or the like; return where it ends, or NULL. The text must end in a line break."""
    digits: cython.ulonglong = 0
    scale: cython.ulonglong = 0
    exponent: Index = 0
    negative: cython.int = at[0] == ord("-")
    first: Bytes = at + negative
    at = read_digits(first, cython.address(digits))
    count: Index = at - first
    if at[0] == point:
        fraction: Bytes = at + 1
        at = read_digits(fraction, cython.address(digits))
        exponent = fraction - at
    count -= exponent
    # Nineteen digits fit in 64 bits, not counting leading zeros.
    while count > 19 and (first[0] == ord("0") or first[0] == point):
        count -= first[0] == ord("0")
        first += 1
    if not 0 < count <= 19:
        return cython.NULL
    if at[0] == ord("e") or at[0] == ord("E"):
        sign: Index = -1 if at[1] == ord("-") else 1
        first = at + 1 + (at[1] == ord("-") or at[1] == ord("+"))
        at = read_digits(first, cython.address(scale))
        if not 0 < at - first <= 3:
            return cython.NULL
        exponent += sign * cython.cast(Index, scale)
    out[0] = nearest_double(digits, exponent) * (1 - 2 * negative)
    return at


def read_decimal_lines(
    text: bytes, lines: Index, delimiter: cython.uchar, point: cython.uchar, places: IndexVector, width: Index
) -> object:
    """Return a table with cell i of each line in column `places[i]`, or nowhere if that is -1. Return None
    unless the text is exactly `lines` lines of that many plain decimals."""
    if (
        not text.endswith(b"\n")
        or delimiter == ord("\n")
        or point == ord("\n")
        or 2 * lines * places.shape[0] > len(text)
    ):
        return None
    result = np.empty((lines, width))
    out = reals(result.reshape(-1))
    unwanted: float = 0.0
    ignored: Reals = cython.address(unwanted)
    at: Bytes = text
    end: Bytes = at + len(text)
    last = places.shape[0] - 1
    with cython.nogil:
        for line in range(lines):
            for cell in range(last + 1):
                if at != cython.NULL and at < end:
                    at = read_decimal(
                        at, point, ignored if places[cell] < 0 else out + line * width + places[cell]
                    )
                    at = (
                        at + 1
                        if at != cython.NULL and at[0] == (ord("\n") if cell == last else delimiter)
                        else cython.NULL
                    )
                else:
                    at = cython.NULL
            if at == cython.NULL:
                break
    return result if at == end else None
