"""A search in a worker process, whose result comes into the scene whole or not at all."""

from LungCADLib.analysis.progress import Progress
from LungCADLib.errors import InputError
from LungCADLib.scene import nodes
from LungCADLib.scene.results import ResultNodes
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.workflows.worker_process import ScanWorker

# Slicer runs Python's other threads only while this one waits, and one of them reads the worker.
_POLL_SECONDS = 0.005


class Search:
    """The command's own analysis of a review's CT. It starts when it is made.

    Once `has_ended`, call `finish`; or call `cancel` at any time. It uses up `worker`, which
    saves the imports' time if it was started earlier.
    """

    def __init__(
        self,
        review: ReviewLogic,
        worker: ScanWorker | None = None,
        progress: Progress | None = None,
    ) -> None:
        review.require_unsigned()
        self.review, scan = review, review.scan
        self._worker, self._state = worker or ScanWorker(), nodes.volume_state(review.volume)
        review.wait(self._worker.analyze, scan, review.settings, progress)

    def has_ended(self) -> bool:
        """Whether the worker is done. This also passes on its progress."""
        return self._worker.poll(_POLL_SECONDS)

    def finish(self) -> ResultNodes:
        """Wait for the worker, and show what it found. A failure raises InputError."""
        if failure := self._worker.wait():
            raise InputError(failure.message)
        if nodes.volume_state(self.review.volume) != self._state:
            raise InputError("The CT was changed or moved during the search; search again")
        return self.review.show(self._worker.result)

    def cancel(self) -> None:
        self._worker.cancel()
