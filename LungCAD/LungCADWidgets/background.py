"""Work in a thread, while the reader goes on with something else."""

from collections.abc import Callable
from concurrent import futures
from typing import Any, Generic, TypeVar

import qt

from LungCADWidgets.status import Status

_Result = TypeVar("_Result")
_TURN_MILLISECONDS = 25


class Background(Generic[_Result]):
    """Runs one piece of work at a time, which must touch no node and no widget.

    Slicer runs Python's other threads only while the main one waits, so that one waits for `share`
    of its time. `done` is then called with the finished work, on the main thread and between steps.
    """

    def __init__(
        self,
        owner: Any,
        share: float,
        done: Callable[[futures.Future[_Result]], object] | None = None,
    ) -> None:
        self._pool, self._share, self._done = futures.ThreadPoolExecutor(1), share, done
        self._work: futures.Future[_Result] | None = None
        self._timer = qt.QTimer(owner)
        self._timer.interval = _TURN_MILLISECONDS
        self._timer.timeout.connect(self._give_a_turn)

    @property
    def is_running(self) -> bool:
        return self._work is not None

    def start(self, work: Callable[..., _Result], *arguments: Any) -> futures.Future[_Result]:
        """Start this work in place of any other, whose result is then passed on to nobody."""
        if self._work:
            self._work.cancel()
        self._work = self._pool.submit(work, *arguments)
        self._timer.start()
        return self._work

    def _give_a_turn(self) -> None:
        work, seconds = self._work, self._share * _TURN_MILLISECONDS / 1000
        if work and futures.wait([work], seconds).done and not Status.busy:
            self._timer.stop()
            self._work = None
            if self._done:
                self._done(work)
