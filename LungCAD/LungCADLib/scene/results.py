"""An analysis as nodes, and back. The scene holds all of it, so it survives saving."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from LungCADLib.anatomy.lungs import SPACING_MM
from LungCADLib.errors import InputError
from LungCADLib.findings.terminology import lung_segments, nodule_segments
from LungCADLib.findings.types import Analysis, Findings, Outlined, PriorImages, Side
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import place
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours.contour import empty_mask
from LungCADLib.imaging.contours.seg_nrrd import Segment
from LungCADLib.reports.nodule_table import COLUMNS, nodule_rows
from LungCADLib.scene import nodes
from LungCADLib.scene.filing import Filed, replace_points
from LungCADLib.scene.nodes import Node

_NODULES, _POINTS, _TABLE = "nodules", "nodule centres", "nodule table"
_PRIOR, _PRIOR_NODULES = "prior", "prior nodules"
_FINDINGS, _CORNERS = "LungCAD.Findings", "LungCAD.Corners"
# A fingerprint by segment id. It is on the node, since an undo would take back a segment's tag.
_AS_MEASURED = "LungCAD.AsMeasured"
_LUNG_OPACITY_3D, _LUNG_OUTLINE_OPACITY = 0.15, 0.4
_LABEL_RING_MM = 22
_SIDES: tuple[Side, ...] = ("right", "left")


@dataclass(frozen=True)
class ResultNodes:
    """The table lists rejected nodules too. Their segments are hidden, and they have no point."""

    segmentation: Node
    points: Node
    table: Node
    findings: Findings
    prior_volume: Node | None = None
    prior_segmentation: Node | None = None


@dataclass(frozen=True)
class Edit:
    """A segment that is not as it was measured. A deleted one has an empty mask."""

    id: str
    mask: Mask | None
    name: str | None


class Results:
    """The results of one CT. It writes only what changed, so that editing is not disturbed."""

    def __init__(self, filed: Filed) -> None:
        self._filed = filed
        self._shown: Analysis | None = None
        self._shown_json = ""

    @property
    def nodes(self) -> ResultNodes | None:
        find = self._filed.find
        if not self._stored_json():
            return None
        findings = Findings.model_validate_json(self._stored_json())
        made = (find(_NODULES), find(_POINTS), find(_TABLE))
        return ResultNodes(*made, findings, find(_PRIOR), find(_PRIOR_NODULES))

    def read(self) -> Analysis | None:
        """As last written. `edits` says what a user has done to the segments since.

        The prior's images are None if its volume was deleted. Its measurements stay.
        """
        results = self.nodes
        if results is None:
            return None
        corners = json.loads(results.segmentation.GetAttribute(_CORNERS))
        if not np.allclose(self._corners(), corners, atol=0.05):
            raise InputError(
                "The CT was moved or resampled after it was analysed. Undo that, or delete "
                f"'{results.segmentation.GetName()}' to start again"
            )
        if self._shown is None or self._shown_json != self._stored_json():
            self._shown, self._shown_json = _load(results), self._stored_json()
        return self._shown

    def edits(self, analysis: Analysis) -> list[Edit]:
        node = self._filed.find(_NODULES)
        held = {*analysis.masks, *nodes.segment_ids(node)}  # An undo brings a deleted one back.
        rejected = [one for one in analysis.findings.rejected if one.id in held]
        return list(_edits(node, [*analysis.findings.nodules, *rejected]))

    def prior_edits(self, analysis: Analysis) -> list[Edit]:
        prior, node = analysis.findings.prior, self._filed.find(_PRIOR_NODULES)
        if not (prior and analysis.prior and node):
            return []
        return list(_edits(node, [one for one in prior.nodules if one.id in analysis.prior.masks]))

    def other_segments(self, analysis: Analysis) -> dict[str, str]:
        """The names of the user's own segments, by their ids."""
        node = self._filed.segmentation(_NODULES)
        ours = {*analysis.masks, *(f"{side}-lung" for side in _SIDES)}
        name = node.GetSegmentation().GetSegment
        return {id: name(id).GetName() for id in nodes.segment_ids(node) if id not in ours}

    def write(self, analysis: Analysis) -> ResultNodes:
        filed, findings = self._filed, analysis.findings
        shown = self._shown if self._stored_json() else None
        segmentation = filed.segmentation(_NODULES)
        display = segmentation.GetDisplayNode()
        if shown is None:
            display.SetVisibility2DFill(False)  # A fill would hide the nodule's density.
        if shown is None or shown.lungs is not analysis.lungs:
            for lung in lung_segments(analysis):
                _set(segmentation, lung)
                display.SetSegmentOpacity2DFill(lung.id, 0)
                display.SetSegmentOpacity2DOutline(lung.id, _LUNG_OUTLINE_OPACITY)
                display.SetSegmentOpacity3D(lung.id, _LUNG_OPACITY_3D)
        _update(segmentation, findings.every_nodule, analysis.masks)
        was_rejected = {one.id for one in shown.findings.rejected} if shown else set()
        for id in was_rejected.symmetric_difference(one.id for one in findings.rejected):
            if id in analysis.masks:
                display.SetSegmentVisibility(id, id in was_rejected)
        self._write_prior(analysis, shown.prior if shown else None)

        points = filed.node(_POINTS, "vtkMRMLMarkupsFiducialNode")
        if shown is None:
            nodes.draw_thinly(points, "Vertex2D", _LABEL_RING_MM)
            points.SetLocked(True)  # Or a label would take the clicks that are meant for a tool.
        replace_points(points, [(one.name, one.center_lps_mm) for one in findings.nodules])
        table = filed.node(_TABLE, "vtkMRMLTableNode")
        nodes.fill_table(table, nodule_rows(findings, rejected=True), COLUMNS)
        self._shown, self._shown_json = analysis, findings.model_dump_json()
        segmentation.SetAttribute(_CORNERS, json.dumps(self._corners()))
        segmentation.SetAttribute(_FINDINGS, self._shown_json)
        results = self.nodes
        assert results is not None
        return results

    def _write_prior(self, analysis: Analysis, shown: PriorImages | None) -> None:
        filed, prior, images = self._filed, analysis.findings.prior, analysis.prior
        if not (images and shown and images.volume is shown.volume):
            filed.remove(_PRIOR_NODULES)
            filed.remove(_PRIOR)
        if not (prior and images):
            return
        if filed.find(_PRIOR) is None:
            volume = nodes.node_from_volume(filed.scene, images.volume, filed.title(_PRIOR))
            filed.adopt(_PRIOR, volume, moves_with_ct=False)
        if filed.find(_PRIOR_NODULES) is None:
            node = nodes.new_segmentation(
                filed.scene, filed.title(_PRIOR_NODULES), images.volume.grid
            )
            node.SetReferenceImageGeometryParameterFromVolumeNode(filed.find(_PRIOR))
            node.GetDisplayNode().SetVisibility(False)  # It would be drawn over today's CT.
            node.GetDisplayNode().SetVisibility2DFill(False)
            filed.adopt(_PRIOR_NODULES, node, moves_with_ct=False)
        _update(filed.find(_PRIOR_NODULES), prior.nodules, images.masks)

    def _stored_json(self) -> str:
        segmentation = self._filed.find(_NODULES)
        return (segmentation and segmentation.GetAttribute(_FINDINGS)) or ""

    def _corners(self) -> list[list[float]]:
        return nodes.grid_from_node(self._filed.volume).corners_lps_mm().round(3).tolist()


def _load(results: ResultNodes) -> Analysis:
    findings, segmentation = results.findings, results.segmentation
    masks = _masks(segmentation, [one.id for one in findings.every_nodule])
    fine = _masks(segmentation, [f"{side}-lung" for side in _SIDES])
    lungs = {
        side: place(lung, lung.grid.with_spacing(SPACING_MM))
        for side in _SIDES
        if (lung := fine.get(f"{side}-lung"))
    }
    if findings.prior is None:
        return Analysis(findings, masks, lungs)
    ids = [one.id for one in findings.prior.nodules]
    prior_masks = _masks(results.prior_segmentation, ids) if results.prior_segmentation else {}
    if results.prior_volume is None:
        return Analysis(findings, masks, lungs)
    prior = PriorImages(nodes.volume_from_node(results.prior_volume), prior_masks)
    return Analysis(findings, masks, lungs, prior)


def _masks(node: Node, ids: Sequence[str]) -> dict[str, Mask]:
    masks = {id: nodes.mask_from_segment(node, id) for id in nodes.segment_ids(node) if id in ids}
    return {id: mask for id, mask in masks.items() if not mask.is_empty}


def _edits(node: Node, nodules: Sequence[Outlined]) -> Iterator[Edit]:
    measured = _as_measured(node)
    for nodule in nodules:
        segment = node.GetSegmentation().GetSegment(nodule.id)
        if segment is None:
            yield Edit(nodule.id, empty_mask(Grid((1, 1, 1), np.ones(3))), None)
            continue
        mask = nodes.mask_from_segment(node, nodule.id)
        same = _fingerprint(mask) == measured.get(nodule.id)
        renamed = segment.GetName() != nodule.name
        if renamed or not same:
            yield Edit(nodule.id, None if same else mask, segment.GetName() if renamed else None)


def _update(node: Node, nodules: Sequence[Outlined], masks: Mapping[str, Mask]) -> None:
    segmentation = node.GetSegmentation()
    ours, measured = {*_as_measured(node), *(one.id for one in nodules)}, {}
    for id in nodes.segment_ids(node):
        if id in ours and id not in masks:
            segmentation.RemoveSegment(id)
    for one in nodule_segments(nodules, masks):
        held = segmentation.GetSegment(one.id) and _fingerprint(
            nodes.mask_from_segment(node, one.id)
        )
        if held != _fingerprint(one.mask):
            _set(node, one)
            held = _fingerprint(nodes.mask_from_segment(node, one.id))
        segment = segmentation.GetSegment(one.id)
        segment.SetName(one.name)
        segment.SetColor(*one.color)
        segment.SetTag("TerminologyEntry", one.terminology)
        measured[one.id] = held
    node.SetAttribute(_AS_MEASURED, json.dumps(measured))


def _as_measured(node: Node) -> dict[str, str]:
    return json.loads(node.GetAttribute(_AS_MEASURED) or "{}")


def _set(node: Node, segment: Segment) -> None:
    nodes.set_segment(
        node, segment.mask, segment.id, segment.name, segment.color, segment.terminology
    )


def _fingerprint(mask: Mask) -> str:
    """Changes when a segment is painted or moved, but not when it is saved."""
    if mask.is_empty:
        return "empty"
    mask = mask.reoriented().trimmed()
    # The odd offset keeps round coordinates from lying where rounding could go either way.
    place_mm = np.floor((mask.grid.origin_lps_mm + 0.0137) * 5).astype(int)
    text = f"{mask.grid.shape} {place_mm.tolist()}"
    return str(zlib.crc32(text.encode() + np.packbits(mask.voxels).tobytes()))
