"""Analysing one scan in a process of its own, so that a window keeps drawing."""

from functools import partial
from typing import TYPE_CHECKING

from LungCADLib.files import recover_folder
from LungCADLib.jobs import worker
from LungCADLib.jobs.process import Failure, Launch, WorkerProcess

if TYPE_CHECKING:
    from LungCADLib.analysis.progress import Progress
    from LungCADLib.analysis.settings import Settings
    from LungCADLib.imaging.scan import Scan
    from LungCADLib.workflows.job import Request


class _SingleJob(WorkerProcess):
    """A worker that ends with its first job."""

    def _end(self, failure: Failure | None) -> None:
        self._stop_process()
        super()._end(failure)


class Worker(_SingleJob):
    """One request, running in a process of its own from the moment that this is made.

    If it ends without a `failure`, the result folder is in place. Otherwise an earlier result
    stays as it was.
    """

    def __init__(
        self, request: "Request", launch: Launch | None = None, progress: "Progress | None" = None
    ) -> None:
        from LungCADLib.workflows.job import run_request

        super().__init__(launch)
        self._out = request.out
        self.start(partial(run_request, request, worker.report_progress), progress)

    def _end(self, failure: Failure | None) -> None:
        super()._end(failure)
        recover_folder(self._out)


class ScanWorker(_SingleJob):
    """A worker for one scan that is already read. No folder is written: `result` is the analysis.

    It does its imports as soon as it is made, so a window can have one ready before its button.
    """

    def __init__(self, launch: Launch | None = None) -> None:
        super().__init__(launch)
        self._start_process("--import", "LungCADLib.workflows.job", "onnxruntime")

    def analyze(
        self, scan: "Scan", settings: "Settings", progress: "Progress | None" = None
    ) -> None:
        """Start the analysis, and return at once."""
        from LungCADLib.analysis.progress import Stages
        from LungCADLib.workflows.job import analyze_scan

        self.start(partial(analyze_scan, scan, settings, Stages(worker.report_progress)), progress)
