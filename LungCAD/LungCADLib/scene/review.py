"""Reviewing one CT in the scene. This is LungCAD's logic, and all that its panel calls."""

import operator
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from LungCADLib.analysis.pipeline import analyze, blank_analysis, is_analysis_of
from LungCADLib.analysis.progress import Progress, Stages
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.errors import InputError
from LungCADLib.findings.types import Analysis, Findings
from LungCADLib.followup.comparison import as_earlier, edited_outlines
from LungCADLib.geometry.slabs import brightest_through
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.models.loader import Model
from LungCADLib.reports.wording import plain_text
from LungCADLib.results.export import export_review
from LungCADLib.results.folder import prior_images, read_analysis, read_earlier, read_source
from LungCADLib.review.merging import merge
from LungCADLib.review.steps import Review
from LungCADLib.review.waiting import Wait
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
        wait: Wait = operator.call,
    ) -> None:
        nodes.enable_saving(scene)
        self.scene, self.volume, self.settings = scene, volume, settings or Settings()
        self.wait, self._file_for_instance = wait, file_for_instance
        self._filed = Filed(scene, volume)
        self._results = Results(self._filed)
        self._kept: tuple[object, Review] | None = None

    @classmethod
    def open_folder(
        cls,
        scene: Scene,
        folder: Path,
        volume: Node | None = None,
        wait: Wait = operator.call,
        **options: Any,
    ) -> "ReviewLogic":
        """Review what `analyze`, `batch` or `export` wrote. Without `volume`, its CT is loaded."""
        analysis, options = wait(read_analysis, folder), options | {"wait": wait}
        if volume is None:
            source = read_source(folder)
            scan = wait(read_scan, *source)
            _require_same_scan(analysis, scan, folder)
            logic = cls(scene, node_from_scan(scene, scan, folder.resolve().name), **options)
            remember_path(logic.volume, *source)
        else:
            logic = cls(scene, volume, **options)
            _require_same_scan(analysis, logic.scan, folder)
        if edited := edited_outlines(analysis.findings, analysis.masks):
            analysis = logic._review.set_outlines(analysis, edited).updated(reviewed=True)
        logic.show(analysis)
        return logic

    @property
    def scan(self) -> Scan:
        return self._review.scan

    @property
    def analysis(self) -> Analysis | None:
        """As of the last step."""
        return self._results.read()

    @property
    def other_segments(self) -> dict[str, str]:
        """The names, by id, of segments that the user painted and has not made nodules of."""
        return self._results.other_segments(self.analysis) if self.analysis else {}

    @property
    def has_heat_maps(self) -> bool:
        """It raises nothing, so a panel can ask at any time."""
        return self._kept is not None and self._kept[1].models.scorer.is_network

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
            analysis = self.wait(merge, self._review, self._current(), analysis)
        if is_from_dicom(self.volume) and not analysis.findings.scan.series_uid:
            analysis = self.wait(self._review.with_source, analysis)
        return self._write(analysis)

    def update(self) -> Findings:
        """Take in the edits, and nothing else. Call it when the segmentation was modified."""
        return self._current().findings

    def add_at(self, ras_mm: Sequence[float], slab_ras_mm: Sequence[float] | None = None) -> str:
        """Outline and accept the nodule at a click, and give its id. It needs no search first.

        For a click on a maximum-intensity view, `slab_ras_mm` runs from one face to the other.
        """
        point = nodes.ras_to_lps(ras_mm)
        if slab_ras_mm is not None:
            point = brightest_through(self.scan.volume, point, nodes.ras_to_lps(slab_ras_mm))
        analysis, id = self.wait(self._review.add_at, self._current(start=True), point)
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
        analysis, id = self.wait(self._review.add_drawn, analysis, mask, name)
        if own:
            source.GetSegmentation().RemoveSegment(segment_id)
        self._commit(analysis)
        return id

    def decide(self, id: str, **changes: Any) -> Findings:
        """Set fields of a nodule's `Decision`, such as `state="rejected"` or `lobe="upper"`."""
        return self._step(self._review.decide, self._current(), id, **changes)

    def set_facts(self, **changes: Any) -> Findings:
        """Set fields of the `Patient` and the `Exam`, such as `purpose="screening"`."""
        return self._step(self._review.set_facts, self._current(start=True), **changes)

    def set_threshold(self, threshold: float) -> Findings:
        """The sensitivity slider. It does not search again."""
        return self._step(self._review.set_threshold, self._current(), threshold)

    def reset_threshold(self) -> Findings:
        """Back to the detector's own operating point."""
        thresholds = Model("detector", self.settings.detector).card.thresholds
        classifier = self.update().versions.get("classifier")
        if classifier not in thresholds:
            raise InputError("These marks are not the chosen detector's; search again")
        return self.set_threshold(thresholds[classifier])

    def compare(
        self, prior: "Path | ReviewLogic", interval_days: int | None = None, trust: bool = False
    ) -> Findings:
        """Take an earlier result folder as the prior, or the review of an earlier CT."""
        analysis, outliner = self._current(start=True), self._review.models.outliner.version
        checks = (analysis.findings.scan, outliner, interval_days, trust)
        if isinstance(prior, ReviewLogic):
            before = prior._current()
            earlier = as_earlier(before.findings, prior_images(prior.scan, before), *checks)
        else:
            earlier = self.wait(read_earlier, prior, *checks)
        return self._step(self._review.compare, analysis, earlier)

    def drop_prior(self) -> Findings:
        return self._step(self._review.drop_prior, self._current())

    def set_match(self, id: str, prior_id: str | None) -> Findings:
        """Pair a nodule with one of the prior's or, with None, confirm that it is new."""
        return self._step(self._review.set_match, self._current(), id, prior_id)

    def settle(self, prior_id: str, settled: bool = True) -> Findings:
        """Confirm that a nodule of the prior is gone, or never was one."""
        return self._step(self._review.settle, self._current(), prior_id, settled)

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
        source = path_of(self.volume, scan)
        return self.wait(export_review, folder, scan, analysis, source, overwrite)

    def close(self) -> None:
        """Take the CT and all that belongs to it out of the scene."""
        for node in (*self._filed.everything(), self.volume):
            self.scene.RemoveNode(node)

    @property
    def _review(self) -> Review:
        """Made anew when the CT's voxels or place, or the settings, change."""
        key = (nodes.volume_state(self.volume), id(self.settings))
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
            return self.wait(blank_analysis, self.scan, self.settings, self._review.models)
        edits, prior_edits = self._results.edits(analysis), self._results.prior_edits(analysis)
        if edits:
            outlines = {edit.id: edit.mask for edit in edits if edit.mask}
            analysis = self.wait(self._review.set_outlines, analysis, outlines)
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

    def _step(self, step: Callable[..., Analysis], /, *arguments: Any, **options: Any) -> Findings:
        return self._commit(self.wait(step, *arguments, **options))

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
    if not is_analysis_of(analysis, scan):
        raise InputError(f"{folder} is the result of another CT, or this one has been moved")
