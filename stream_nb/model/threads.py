"""Using all cores. The kernels release the GIL, so threads are enough."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spread[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, on all cores if there are several items."""
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(min(cores(), len(items))) as pool:
        return list(pool.map(function, items))
