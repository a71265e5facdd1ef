"""Reviewing one CT in the scene. This is LungCAD's logic, and all that its panel calls."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.findings.types import Analysis, Findings
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.imaging.volume import Mask
from LungCADLib.reports.wording import plain_text
from LungCADLib.scene import nodes
from LungCADLib.scene.filing import Filed
from LungCADLib.scene.nodes import Node, Scene
from LungCADLib.scene.results import ResultNodes, Results
from LungCADLib.scene.scans import (
    FileForInstance,
    is_from_dicom,
    node_from_scan,
    path_of,
    remember_path,
    scan_from_node,
)
from LungCADLib.workflows.analysis import analyze, blank_analysis, scan_facts
from LungCADLib.workflows.comparison import read_earlier
from LungCADLib.workflows.export import export_review
from LungCADLib.workflows.merging import merge
from LungCADLib.workflows.progress import Progress, Stages
from LungCADLib.workflows.results import edited_outlines, read_analysis, read_source
from LungCADLib.workflows.review import Review
from LungCADLib.workflows.settings import Models, Settings

_HEAT_MAP, _HEAT_OF = "heat map", "LungCAD.Nodule"


class ReviewLogic:
    """Each step first takes in what was painted, renamed or deleted in the Segment Editor.

    The state is in the scene, so a new instance carries on from an old one; keeping one only
    saves time. A step that fails changes nothing else.
    """

    def __init__(
        self,
        scene: Scene,
        volume: Node,
        settings: Settings | None = None,
        file_for_instance: FileForInstance | None = None,
    ) -> None:
        nodes.enable_saving(scene)
        self.scene, self.volume, self.settings = scene, volume, settings or Settings()
        self._file_for_instance = file_for_instance
        self._filed = Filed(scene, volume)
        self._results = Results(self._filed)
        self._kept: tuple[object, Review] | None = None

    @classmethod
    def open_folder(
        cls, scene: Scene, folder: Path, volume: Node | None = None, **options: Any
    ) -> "ReviewLogic":
        """Review what `analyze`, `batch` or `export` wrote. Without `volume`, its CT is loaded."""
        analysis = read_analysis(folder)
        if volume is None:
            source = read_source(folder)
            scan = read_scan(*source)
            _require_same_scan(analysis, scan, folder)
            logic = cls(scene, node_from_scan(scene, scan, folder.resolve().name), **options)
            remember_path(logic.volume, *source)
        else:
            logic = cls(scene, volume, **options)
            _require_same_scan(analysis, logic._review.scan, folder)
        if edited := edited_outlines(analysis.findings, analysis.masks):
            analysis = logic._review.set_outlines(analysis, edited).updated(reviewed=True)
        logic.show(analysis)
        return logic

    @property
    def results(self) -> ResultNodes | None:
        """The nodes, and the findings as of the last step."""
        return self._results.nodes

    def detect(self, progress: Progress | None = None) -> ResultNodes:
        """Analyse the CT in this process."""
        stages = Stages(progress)
        with stages("reading"):
            self._results.read()
            scan = self._review.scan
        return self.show(analyze(scan, self.settings, stages))

    def show(self, analysis: Analysis) -> ResultNodes:
        """Bring in an analysis of this CT. All that a clinician decided or edited stays."""
        if self.results:
            analysis = merge(self._review, self._current(), analysis)
        if is_from_dicom(self.volume) and not analysis.findings.scan.series_uid:
            analysis = self._review.with_source(analysis)
        return self._write(analysis)

    def update(self) -> Findings:
        """Take in the edits, and nothing else. Call it when the segmentation was modified."""
        return self._current().findings

    def add_at(self, ras_mm: Sequence[float]) -> str:
        """Outline and accept the nodule at a click, and give its id. It needs no search first."""
        analysis, id = self._review.add_at(self._current(start=True), nodes.ras_to_lps(ras_mm))
        self._commit(analysis)
        return id

    def add_segment(self, segment_id: str, segmentation: Node | None = None) -> str:
        """Make a nodule of a segment that the user painted. One among the results is replaced."""
        analysis, results = self._current(start=True), self.results
        source = segmentation or (results.segmentation if results else None)
        own = results is not None and source is results.segmentation
        if source is None or (own and segment_id not in self._results.other_segments(analysis)):
            raise InputError("Choose a segment of your own, which is not a lung or a nodule yet")
        mask = nodes.mask_from_segment(source, segment_id)
        name = source.GetSegmentation().GetSegment(segment_id).GetName()
        analysis, id = self._review.add_drawn(analysis, mask, name)
        if own:
            source.GetSegmentation().RemoveSegment(segment_id)
        self._commit(analysis)
        return id

    def decide(self, id: str, **changes: Any) -> Findings:
        """Set fields of a nodule's `Decision`, such as `state="rejected"` or `lobe="upper"`."""
        return self._commit(self._review.decide(self._current(), id, **changes))

    def set_facts(self, **changes: Any) -> Findings:
        """Set fields of the `Patient` and the `Exam`, such as `purpose="screening"`."""
        return self._commit(self._review.set_facts(self._current(start=True), **changes))

    def set_threshold(self, threshold: float) -> Findings:
        """The sensitivity slider. It does not search again."""
        return self._commit(self._review.set_threshold(self._current(), threshold))

    def compare(
        self, folder: Path, interval_days: int | None = None, trust: bool = False
    ) -> Findings:
        """Take an earlier result folder as the prior."""
        analysis, outliner = self._current(start=True), self._review.models.outliner.version
        earlier = read_earlier(folder, analysis.findings.scan, outliner, interval_days, trust)
        return self._commit(self._review.compare(analysis, earlier))

    def drop_prior(self) -> Findings:
        return self._commit(self._review.drop_prior(self._current()))

    def set_match(self, id: str, prior_id: str | None) -> Findings:
        """Pair a nodule with one of the prior's or, with None, confirm that it is new."""
        return self._commit(self._review.set_match(self._current(), id, prior_id))

    def settle(self, prior_id: str, settled: bool = True) -> Findings:
        """Confirm that a nodule of the prior is gone, or never was one."""
        return self._commit(self._review.settle(self._current(), prior_id, settled))

    def show_heat_map(self, id: str) -> Node | None:
        """Where a network looked, as a volume that follows the nodule. Feature models give None."""
        analysis = self._current()
        return self._heat_map(id, analysis.masks.get(analysis.findings.nodule(id).id))

    def report_text(self) -> str:
        return plain_text(self.update())

    def export(self, folder: Path, overwrite: bool = False) -> Findings:
        """Write a result folder, as `analyze` does, with the review in it."""
        analysis, scan = self._current(), self._review.scan
        warnings = [
            f"The segment '{name}' was not added as a nodule, and is left out."
            for name in self._results.other_segments(analysis).values()
        ]
        if scan.series is None and (
            analysis.findings.scan.series_uid or is_from_dicom(self.volume)
        ):
            warnings.append("The CT's DICOM images were not found, so no SEG or SR was written.")
        analysis = analysis.updated(warnings=(*analysis.findings.warnings, *warnings))
        return export_review(folder, scan, analysis, path_of(self.volume, scan), overwrite)

    @property
    def _review(self) -> Review:
        """Made anew when the CT's voxels or place, or the settings, change."""
        corners = nodes.grid_from_node(self.volume).corners_lps_mm().tolist()
        key = (self.volume.GetImageData().GetMTime(), corners, id(self.settings))
        if self._kept is None or self._kept[0] != key:
            scan = scan_from_node(self.volume, self._file_for_instance)
            self._kept = key, Review(scan, Models(self.settings, search=False), self.settings.lobes)
        return self._kept[1]

    def _current(self, start: bool = False) -> Analysis:
        """The analysis with the edits taken in or, if there is none and `start`, a blank one."""
        stored = analysis = self._results.read()
        if analysis is None:
            if not start:
                raise InputError("The CT has no results yet; detect, or click a nodule")
            return blank_analysis(self._review.scan, self.settings, self._review.models)
        edits, prior_edits = self._results.edits(analysis), self._results.prior_edits(analysis)
        if edits:
            outlines = {edit.id: edit.mask for edit in edits if edit.mask}
            analysis = self._review.set_outlines(analysis, outlines)
        for edit in edits:
            if edit.name is not None:
                analysis = self._review.decide(analysis, edit.id, name=edit.name)
        for edit in prior_edits:
            if edit.mask and not edit.mask.is_empty:
                analysis = self._review.set_prior_outline(analysis, edit.id, edit.mask)
        if analysis is not stored or prior_edits:
            analysis = analysis.updated(reviewed=True)
            self._write(analysis)
        return analysis

    def _commit(self, analysis: Analysis) -> Findings:
        return self._write(analysis.updated(reviewed=True)).findings

    def _write(self, analysis: Analysis) -> ResultNodes:
        results = self._results.write(analysis)
        if heat_map := self._filed.find(_HEAT_MAP):
            id = heat_map.GetAttribute(_HEAT_OF)
            self._heat_map(id, analysis.masks.get(id))
        return results

    def _heat_map(self, id: str, mask: Mask | None) -> Node | None:
        scorer = self._review.models.scorer
        if mask is None or not scorer.is_network:
            self._filed.remove(_HEAT_MAP)
            return None
        heat_map = scorer.score(self._review.scan.volume, mask).heat_map
        assert heat_map is not None
        node = self._filed.node(_HEAT_MAP, "vtkMRMLScalarVolumeNode")
        node.SetAttribute(_HEAT_OF, id)
        return nodes.node_from_volume(self.scene, heat_map, "", node)


def _require_same_scan(analysis: Analysis, scan: Scan, folder: Path) -> None:
    was, now = analysis.findings.scan, scan_facts(scan)
    off_mm = np.linalg.norm(np.subtract(was.center_lps_mm, now.center_lps_mm))
    # Slicer resamples a tilted or uneven series in its own way.
    resampled = scan.series and scan.series.resampled and was.series_uid == now.series_uid
    if not resampled and (was.signature != now.signature or off_mm > 0.1):
        raise InputError(f"{folder} is the result of another CT, or this one has been moved")
