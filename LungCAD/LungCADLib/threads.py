"""Using a computer's cores within one analysis."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Result = TypeVar("_Result")
# More threads than this mostly wait for Python's interpreter, and each takes its own memory.
_MOST_THREADS = 2
# Within `map_in_threads`, `count` is the number of threads that work beside this one.
_siblings = threading.local()


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # Unlike cpu_count, it knows a cluster job's share.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_threads() -> int:
    """The cores that this thread may keep busy. Workers that share a machine are told theirs."""
    allowed = int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or 0) or usable_cores()
    return max(allowed - getattr(_siblings, "count", 0), 1)


def map_in_threads(work: Callable[..., _Result], *arguments: Iterable[object]) -> list[_Result]:
    """Like `map`, for work that is mostly done by numpy, SciPy, a network or the disk."""
    calls = list(zip(*arguments, strict=False))
    count = min(usable_threads(), _MOST_THREADS, len(calls))
    if count < 2:
        return [work(*call) for call in calls]

    def note_siblings() -> None:
        _siblings.count = count - 1

    with ThreadPoolExecutor(count, initializer=note_siblings) as pool:
        return list(pool.map(lambda call: work(*call), calls))
