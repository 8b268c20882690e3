"""How much memory a run may plan to use."""

import os
import resource
from contextlib import suppress
from functools import cache

_CONTROL_GROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def available_memory() -> int:
    """Return the least of the physical memory, the container's limit and `ulimit -v` or `-d`, in bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CONTROL_GROUP_LIMITS:
        with suppress(OSError, ValueError), open(path) as file:
            limits.append(int(file.read()))
    return min(limit for limit in limits if limit > 0)


def default_memory_limit() -> int:
    return available_memory() // 2
