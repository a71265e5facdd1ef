"""A search in a worker process, whose result comes into the scene whole or not at all."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from LungCADLib.analysis.pipeline import is_analysis_of
from LungCADLib.analysis.progress import Progress
from LungCADLib.errors import InputError
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.types import Analysis
from LungCADLib.imaging.image_files import write_uncompressed
from LungCADLib.imaging.thickness import thickness_warnings
from LungCADLib.results.folder import read_analysis
from LungCADLib.scene.results import ResultNodes
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.workflows.job import Request
from LungCADLib.workflows.worker_process import Launch, Worker


class Search:
    """It starts when it is made. Once `has_ended`, call `finish`; or call `cancel` at any time.

    The worker reads a copy of the node's voxels, which has no patient details.
    """

    def __init__(
        self, review: ReviewLogic, launch: Launch | None = None, progress: Progress | None = None
    ) -> None:
        self.review, launch, settings = review, launch or Launch(), review.settings
        with ExitStack() as stack:
            scratch = tempfile.TemporaryDirectory(
                prefix="lungcad-", dir=launch.scratch, ignore_cleanup_errors=True
            )
            folder = Path(stack.enter_context(scratch))
            self._request = Request(
                scan=folder / "ct.nrrd",
                out=folder / "result",
                classifier=settings.classifier,
                threshold=settings.threshold,
                detector=settings.detector,
                outliner=settings.outliner,
                suspicion_model=settings.suspicion_model,
                patient=settings.patient,
                exam=settings.exam,
            )
            review.wait(write_uncompressed, review.scan.volume, self._request.scan)
            self._worker = stack.enter_context(Worker(self._request, launch, progress))
            self._resources = stack.pop_all()

    def has_ended(self) -> bool:
        """It also passes on any progress."""
        return self._worker.poll()

    def finish(self) -> ResultNodes:
        """Wait for the worker, and show what it found. A failure raises InputError."""
        with self._resources:
            if failure := self._worker.wait():
                raise InputError(failure.message)
            analysis = self.review.wait(read_analysis, self._request.out)
        if not is_analysis_of(analysis, self.review.scan):
            raise InputError("The CT was changed or moved during the search; search again")
        return self.review.show(self._with_what_the_node_knows(analysis))

    def cancel(self) -> None:
        self._resources.close()

    def _with_what_the_node_knows(self, analysis: Analysis) -> Analysis:
        scan, findings = self.review.scan, analysis.findings
        # The worker had only the spacing to judge the slices by.
        spacing_mm = float(scan.volume.grid.spacing_mm.max())
        guessed = thickness_warnings(spacing_mm, spacing_mm)
        own = [warning for warning in findings.scan_warnings if warning not in guessed]
        analysis = analysis.updated(
            scan=findings.scan.model_copy(update={"name": scan.name}),
            scan_warnings=(*scan.warnings, *own),
        )
        return replace(analysis, findings=interpret(analysis.findings))
