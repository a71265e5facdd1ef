"""Reviewing one CT in the scene: a `Reading` whose state is kept in the CT's nodes."""

import operator
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from LungCADLib.analysis.pipeline import is_analysis_of
from LungCADLib.analysis.progress import Progress, Stages
from LungCADLib.analysis.settings import Settings
from LungCADLib.errors import InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.types import Findings
from LungCADLib.followup.comparison import as_earlier
from LungCADLib.geometry.slabs import brightest_through
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports.pdf import render_pdf
from LungCADLib.reports.text import report_text
from LungCADLib.results.export import export_review
from LungCADLib.results.folder import PDF_FILE, prior_images, read_earlier
from LungCADLib.results.manifest import add_to_result, revision
from LungCADLib.review import steps
from LungCADLib.review.doubts import Doubt
from LungCADLib.review.identity import Identity
from LungCADLib.review.reading import (
    Ask,
    DeclinedError,
    Moment,
    Reading,
    Steps,
    Tell,
    Work,
    unless_grave,
)
from LungCADLib.review.steps import SignedError, Step, require_unsigned
from LungCADLib.review.waiting import Wait
from LungCADLib.scene import nodes, scans, segments
from LungCADLib.scene.filing import Filed
from LungCADLib.scene.nodes import Node, Scene
from LungCADLib.scene.results import ResultNodes, ResultStore
from LungCADLib.workflows.batch.summary import refresh_tables
from LungCADLib.workflows.batch.worklist import LoadedCase, load_case
from LungCADLib.workflows.job import analyze_scan

_HEAT_MAP, _HEAT_OF = "heat map", "LungCAD.Nodule"
_SIGNED_IN = "LungCAD.SignedIn"
_IN_QUESTION, _QUESTION_COLOR = "outline in question", (1.0, 1.0, 0.2)
_Result = TypeVar("_Result")


class ReviewLogic(Steps):
    """The review of one CT in the scene, which is all that LungCAD's panel calls.

    It has the `Steps` of any review. Each first takes in what was painted, renamed or deleted in
    the Segment Editor. The state is in the scene, so a new instance carries on from an old one,
    though without its undo. `ask` and `tell` are as for a `Reading`.
    """

    def __init__(
        self,
        scene: Scene,
        volume: Node,
        settings: Settings | None = None,
        file_for_instance: scans.FileForInstance | None = None,
        wait: Wait = operator.call,
        ask: Ask = unless_grave,
        tell: Tell = str,
    ) -> None:
        nodes.enable_saving(scene)
        self.scene, self.volume, self.settings = scene, volume, settings or Settings()
        self.wait, self.ask, self.tell = wait, ask, tell
        self._file_for_instance = file_for_instance
        self._filed = Filed(scene, volume)
        self._store = ResultStore(self._filed)
        self._scan: tuple[object, Scan] | None = None
        self._reading: Reading | None = None

    @classmethod
    def open_folder(
        cls,
        scene: Scene,
        folder: Path | LoadedCase,
        volume: Node | None = None,
        wait: Wait = operator.call,
        **options: Any,
    ) -> "ReviewLogic":
        """Review what `analyze`, `batch` or `export` wrote. Without `volume`, its CT is loaded."""
        case = folder if isinstance(folder, LoadedCase) else wait(load_case, folder, not volume)
        if volume is None:
            assert case.scan
            assert case.source
            volume = scans.node_from_scan(scene, case.scan, case.folder.resolve().name)
            scans.remember_path(volume, *case.source)
        logic, analysis = cls(scene, volume, wait=wait, **options), case.analysis
        if case.scan:
            logic.take_scan(case.scan)
        elif not is_analysis_of(analysis, logic.scan):
            raise InputError(f"{folder} is the result of another CT, or this one has been moved")
        reading = Reading(logic.scan, analysis, logic.settings, wait)
        reading.measure_stored_edits()
        is_as_stored = logic.show(reading.analysis).findings == case.analysis.findings
        logic._store.note_saved(case.revision, logic._store.digest if is_as_stored else "")
        if analysis.findings.signed or analysis.findings.amending:
            logic._remember_signed_in(case.folder)
        return logic

    @property
    def scan(self) -> Scan:
        """The CT, which is read anew when its voxels or its place change."""
        state = nodes.volume_state(self.volume)
        if self._scan is None or self._scan[0] != state:
            self._scan = (
                state,
                scans.scan_from_node(self.volume, self._file_for_instance, self.wait),
            )
        return self._scan[1]

    @property
    def identity(self) -> Identity:
        return scans.identity_of(self.volume, self._file_for_instance)

    @property
    def analysis(self) -> Analysis | None:
        """The analysis as of the last step."""
        return self._store.read()

    @property
    def results(self) -> ResultNodes | None:
        """The nodes, and the findings as of the last step."""
        return self._store.nodes

    @property
    def other_segments(self) -> dict[str, str]:
        """The names, by id, of segments that the user painted and has not made nodules of."""
        drafts = self._store.drafts(self.results.findings) if self.results else {}
        return {id: draft.name for id, draft in drafts.items()}

    @property
    def has_heat_maps(self) -> bool:
        """Whether the suspicion model is a network; False if it can't be loaded."""
        with suppress(InputError):
            if self._reading and self.settings.suspicion_model:
                return self._reading.tools.models.scorer.is_network
        return False

    @property
    def to_undo(self) -> str:
        """What `undo` would take back, such as "rejecting N2", or nothing."""
        return self._reading.to_undo if self._reading and self.results else ""

    @property
    def to_redo(self) -> str:
        return self._reading.to_redo if self._reading and self.results else ""

    @property
    def signed_in(self) -> Path | None:
        """The folder in which this read was signed, if it is still there. Amendments go there."""
        folder = self.results and self.results.segmentation.GetAttribute(_SIGNED_IN)
        return Path(folder) if folder and Path(folder).is_dir() else None

    def take_scan(self, scan: Scan) -> None:
        """Remember the scan that the volume was just made from, so that it is not read again."""
        self._scan = nodes.volume_state(self.volume), scan

    def detect(self, progress: Progress | None = None) -> ResultNodes:
        """Analyse the CT in this process."""
        self.require_unsigned()
        stages = Stages(progress)
        with stages("reading"):
            self._store.read()
            scan = self.scan
        return self.show(analyze_scan(scan, self.settings, stages))

    def show(self, analysis: Analysis) -> ResultNodes:
        """Bring in an analysis of this CT. All that a clinician decided or edited stays."""
        findings, shown = analysis.findings, self.results
        if self.scan.series and not (findings.scan.series_uid or findings.signed):
            analysis = self.wait(self._new_reading(analysis).tools.with_source, analysis)
        # A signed read comes in whole, where there is no work of a reader's to keep.
        was_signed = findings.signed or findings.amending
        if shown and not (was_signed and not self.update().reviewed):
            self._current().merge(analysis)
        else:
            self._reading = self._new_reading(analysis)
        return self._write()

    def require_unsigned(self) -> None:
        """Refuse at once what would take long, and could then not come into a signed read."""
        if results := self.results:
            require_unsigned(results.findings)

    def take(self, work: Work) -> Step:
        return self.step(Reading.take, work)

    def step(self, step: Callable[..., _Result], /, *arguments: Any, **options: Any) -> _Result:
        """Call a method of the `Reading`, and show what follows. It needs no search first."""
        result = step(self._current(start=True), *arguments, **options)
        self._write()
        return result

    def update(self) -> Findings:
        """Take in the edits, and nothing else. Call it when the segmentation was modified."""
        return self._current().findings

    def undo(self) -> Moment:
        """Take back the last step, an edit in the Segment Editor included, and give that step."""
        return self.step(Reading.undo)

    def redo(self) -> Moment:
        return self.step(Reading.redo)

    def add_at(self, ras_mm: Sequence[float], slab_ras_mm: Sequence[float] | None = None) -> str:
        """Outline and accept the nodule at a click, and give its id. It needs no search first.

        For a click on a maximum-intensity view, `slab_ras_mm` runs from one face to the other.
        """
        point = nodes.ras_to_lps(ras_mm)
        if slab_ras_mm is not None:
            point = brightest_through(self.scan.volume, point, nodes.ras_to_lps(slab_ras_mm))
        return self.step(Reading.add_at, point)

    def add_segment(self, segment_id: str, segmentation: Node | None = None) -> str:
        """Make a nodule of a segment that the user painted. One among the results is replaced."""
        results = self.results
        source = segmentation or (results.segmentation if results else None)
        own = results is not None and source is results.segmentation
        if source is None or (own and segment_id not in self.other_segments):
            raise InputError("Choose a segment of your own, which is not a lung or a nodule yet")
        mask = nodes.mask_from_segment(source, segment_id)
        name = source.GetSegmentation().GetSegment(segment_id).GetName()
        return self.step(Reading.add_drawn, mask, name, segment_id if own else None)

    def compare(
        self, prior: "Path | ReviewLogic", interval_days: int | None = None, trust: bool = False
    ) -> Findings:
        """Take an earlier result folder as the prior, or the review of an earlier CT."""
        self.require_unsigned()
        reading = self._current(start=True)
        now, checks = (
            reading.findings.scan,
            dict[str, Any](interval_days=interval_days, trust=trust),
        )
        if isinstance(prior, ReviewLogic):
            before = prior._current().analysis
            earlier = as_earlier(before.findings, prior_images(prior.scan, before), now, **checks)
        else:
            earlier = self.wait(read_earlier, prior, now, **checks)
        reading.compare(earlier)
        return self._write().findings

    def sign_and_export(
        self,
        folder: Path,
        name: str,
        organization: str = "",
        reason: str = "",
        overwrite: bool = False,
    ) -> Findings:
        """Sign, and save the signed read. If it can't be saved, it is not signed either."""
        reading = self._current()
        try:
            with reading.all_or_nothing():
                self.sign(name, organization, reason)
                written = self.export(folder, overwrite)
        finally:
            self._write()
        self._remember_signed_in(folder)
        return written

    def show_heat_map(self, id: str) -> Node | None:
        """Show where a network looked, in a volume that follows edits. Other models give None."""
        analysis = self._current().analysis
        return self._heat_map(id, analysis.masks.get(analysis.findings.nodule(id).id))

    def report_text(self) -> str:
        """The text to paste into a report, under the patient and the date."""
        return report_text(self.update(), self.scan)

    def export(self, folder: Path, overwrite: bool = False) -> Findings:
        """Write a result folder, as `analyze` does, with the review in it.

        A review that is saved there is replaced only by its own continuation, or with `overwrite`.
        """
        analysis, scan = self._current().analysis, self.scan
        warnings = [
            f"The segment '{name}' was not added as a nodule, and is left out."
            for name in self.other_segments.values()
        ]
        was_dicom = analysis.findings.scan.series_uid or scans.is_from_dicom(self.volume)
        if was_dicom and scan.series is None:
            warnings.append("The CT's DICOM images were not found, so no SEG or SR was written.")
        analysis = analysis.updated(warnings=(*analysis.findings.warnings, *warnings))
        source, continues = scans.path_of(self.volume, scan), self._store.revisions
        written = self.wait(export_review, folder, scan, analysis, source, overwrite, continues)
        self._store.note_saved(revision(folder), self._store.digest)
        self.wait(refresh_tables, folder)
        return written

    def add_pdf(self, folder: Path) -> None:
        """Add the report's PDF to what was just exported. A signed read has one already."""
        if not (folder / PDF_FILE).exists():
            with tempfile.TemporaryDirectory(prefix=".lungcad-", dir=folder.parent) as scratch:
                pdf = Path(scratch, PDF_FILE)
                pdf.write_bytes(self.wait(render_pdf, self.scan, self._current().analysis))
                add_to_result(folder, pdf)

    def is_saved_in(self, folder: Path) -> bool:
        """Whether that folder holds this review as it is now."""
        with suppress(OSError):
            return self._store.revisions.get(revision(folder)) == self._store.digest
        return False

    def close(self) -> None:
        """Take the CT and all that belongs to it out of the scene."""
        for node in (*self._filed.everything(), self.volume):
            nodes.remove(node)

    def _remember_signed_in(self, folder: Path) -> None:
        assert self.results
        self.results.segmentation.SetAttribute(_SIGNED_IN, str(folder.resolve()))

    def _new_reading(self, analysis: Analysis | None) -> Reading:
        drafts = self._store.drafts(analysis.findings) if analysis else {}
        return Reading(self.scan, analysis, self.settings, self.wait, self._ask, drafts)

    def _ask(self, doubt: Doubt) -> bool:
        """Ask, with the outline that the question speaks of drawn in the scene meanwhile."""
        if doubt.outline is None:
            return self.ask(doubt)
        node = self._filed.segmentation(_IN_QUESTION, self.scan.volume.grid)
        try:
            node.GetDisplayNode().SetVisibility2DFill(False)
            nodes.set_segment(node, doubt.outline, name="This outline", color=_QUESTION_COLOR)
            return self.ask(doubt)
        finally:
            self._filed.remove(_IN_QUESTION)

    def _current(self, start: bool = False) -> Reading:
        """The reading with the edits taken in or, if there is none and `start`, a blank one."""
        stored, reading = self._store.read(), self._reading
        if stored is None and not start:
            raise InputError("The CT has no results yet; detect, or click a nodule")
        if not (reading and reading.analysis is stored and reading.scan is self.scan):
            reading = self._reading = self._new_reading(stored)
        reading.settings, reading.tell = self.settings, self.tell
        if stored is None:
            return reading
        edits, drafts = self._store.edits(stored), self._store.drafts(stored.findings)
        redrawn = None if segments.are_same(drafts, reading.now.drafts) else drafts
        if edits.outlines or edits.names or edits.prior_outlines or redrawn is not None:
            prior = {id: mask for id, mask in edits.prior_outlines.items() if not mask.is_empty}
            try:
                reading.take(
                    partial(
                        steps.edit, outlines=edits.outlines, names=edits.names, prior_outlines=prior
                    ),
                    redrawn,
                )
            except (DeclinedError, SignedError):
                self._write()  # This puts the segments back.
                raise
            self._write()
        return reading

    def _write(self) -> ResultNodes:
        assert self._reading
        now = self._reading.now
        results = self._store.write(now.analysis, now.drafts, self.scan.volume.grid)
        if heat_map := self._filed.find(_HEAT_MAP):
            id = heat_map.GetAttribute(_HEAT_OF)
            self._heat_map(id, now.analysis.masks.get(id))
        return results

    def _heat_map(self, id: str, mask: Mask | None) -> Node | None:
        assert self._reading
        scorer = self._reading.tools.models.scorer
        if mask is None or not scorer.is_network:
            self._filed.remove(_HEAT_MAP)
            return None
        heat_map = scorer.score(self.scan.volume, mask).heat_map
        assert heat_map is not None
        node = self._filed.node(_HEAT_MAP, "vtkMRMLScalarVolumeNode")
        node.SetAttribute(_HEAT_OF, id)
        return nodes.node_from_volume(self.scene, heat_map, "", node)
