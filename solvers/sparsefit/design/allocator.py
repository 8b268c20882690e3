"""Steering what the C library does with freed memory. Either choice lasts for the process."""

from contextlib import suppress
from functools import cache

import numpy as np

from sparsefit.design.memory import Budget

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@cache
def keep_freed_blocks() -> None:
    """glibc returns large freed blocks to the system, and each is then paged in anew, until it has seen one
    this large. That alone is a third of the time of a small path or a batch of signals."""
    np.empty(30 << 20, np.uint8)


def return_freed_blocks(limit: int) -> None:
    """Have glibc give back at once whatever is larger than a temporary table.

    Left to itself it keeps up to 64 MB of freed blocks for each thread. Other C libraries have no `mallopt`.
    """
    import ctypes

    table_bytes = 8 * Budget(limit).table_cells()
    with suppress(AttributeError):
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_MMAP_THRESHOLD, table_bytes)
        set_option(_M_TRIM_THRESHOLD, 2 * table_bytes)
