"""A queue of names on disk, which outlives a kill or a power cut."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

from LungCADLib.files import force_to_disk

_RETRY_SECONDS = (2.0, 600.0)


@dataclass(eq=False)
class Turn:
    """A name's place in a queue. Times are those of `time.monotonic`."""

    name: str
    due: float
    failures: int = 0
    failing_since: float = 0.0
    last_reason: str = ""

    @property
    def failing_seconds(self) -> float:
        return time.monotonic() - self.failing_since if self.failures else 0.0


class Queue:
    """Names that wait for some work, each kept as an empty file in a folder.

    A name is due `wait_seconds` after it was last put in. It stays until its work is `done`, so
    that work must do no harm when it is repeated. Any thread may call these methods.
    """

    def __init__(self, folder: Path, wait_seconds: float = 0) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self.wait_seconds, self._lock = folder, wait_seconds, threading.Lock()
        left = sorted(folder.glob("[!.]*"), key=lambda path: path.stat().st_mtime)
        self._turns = {path.name: Turn(path.name, time.monotonic() + wait_seconds) for path in left}

    def __contains__(self, name: str) -> bool:
        return name in self._turns

    def put(self, name: str) -> None:
        with self._lock:
            if name not in self._turns:
                (self._folder / name).touch()
                force_to_disk(self._folder)
            self._turns[name] = Turn(name, time.monotonic() + self.wait_seconds)

    def turns(self) -> list[Turn]:
        """All that wait, the first that is due first."""
        with self._lock:
            return sorted(self._turns.values(), key=lambda turn: turn.due)

    def due(self, in_seconds: float = 0) -> list[Turn]:
        then = time.monotonic() + in_seconds
        return [turn for turn in self.turns() if turn.due <= then]

    def is_current(self, turn: Turn) -> bool:
        """False once its name has been put in again."""
        return self._turns.get(turn.name) is turn

    def done(self, turn: Turn) -> None:
        """Take the name out, unless it was put in again while its work was being done."""
        with self._lock:
            if self.is_current(turn):
                (self._folder / turn.name).unlink(missing_ok=True)
                del self._turns[turn.name]

    def try_later(self, turn: Turn, reason: str) -> bool:
        """Put a failed turn off by a quarter of the time that it has been failing.

        Returns whether it failed for a new reason, which is then worth logging.
        """
        now, (least, most) = time.monotonic(), _RETRY_SECONDS
        if not turn.failures:
            turn.failing_since = now
        turn.failures += 1
        turn.due = now + min(max(turn.failing_seconds / 4, least), most)
        is_new, turn.last_reason = reason != turn.last_reason, reason
        return is_new
