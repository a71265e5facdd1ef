"""Telling the caller which stage is running, and timing each."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Called with a stage's name and the share of the job done before it. It may raise to cancel.
Progress = Callable[[str, float], None]

_SHARE_BEFORE = {
    "reading": 0.0,
    "lungs": 0.15,
    "border": 0.3,
    "candidates": 0.35,
    "classifying": 0.65,
    "outlining": 0.78,
    "lobes": 0.81,
    "scoring": 0.82,
    "other findings": 0.84,
    "comparing": 0.86,
    "writing": 0.9,
}


class Stages:
    def __init__(self, progress: Progress | None = None) -> None:
        self.seconds: dict[str, float] = {}
        self._progress = progress

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        if self._progress:
            self._progress(name, _SHARE_BEFORE[name])
        start = time.perf_counter()
        yield
        self.seconds[name] = round(time.perf_counter() - start, 3)
