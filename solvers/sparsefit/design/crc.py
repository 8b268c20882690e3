"""The CRC-32 of a run of bytes, from those of its pieces taken in any order.

A CRC is a polynomial over GF(2), and crc(a + b) = crc(a) * x^(8 len b) + crc(b) modulo the generator. So the
whole is the exclusive or of each piece's CRC, `advanced` by the number of bytes after the piece.
"""

from functools import lru_cache

# As zlib holds them, with the coefficient of x^0 in the top bit.
_GENERATOR = 0xEDB88320
_ONE = 1 << 31
_X_TO_THE_8 = _ONE >> 8


def _product(left: int, right: int) -> int:
    product = 0
    for power in range(32):
        if left & (_ONE >> power):
            product ^= right
        right = (right >> 1) ^ (_GENERATOR if right & 1 else 0)
    return product


@lru_cache(maxsize=1024)
def _factor(length: int) -> int:
    """x^(8 length)."""
    if length == 0:
        return _ONE
    half = _factor(length // 2)
    square = _product(half, half)
    return _product(square, _X_TO_THE_8) if length % 2 else square


def advanced(crc: int, length: int) -> int:
    return _product(crc, _factor(length))
