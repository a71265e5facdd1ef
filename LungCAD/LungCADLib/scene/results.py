"""An analysis as nodes, and back. The scene holds all of it, so it survives saving."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from LungCADLib.anatomy.lungs import SPACING_MM
from LungCADLib.errors import InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.measures import Lobe, Side
from LungCADLib.findings.priors import PriorImages
from LungCADLib.findings.terminology import (
    ORGANS,
    lobe_segments,
    lung_segments,
    organ_segments,
    other_segments,
)
from LungCADLib.findings.types import OTHER_KINDS, Findings
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import covering, finest, place
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours.seg_nrrd import Segment
from LungCADLib.other_findings.shape import OtherFinding
from LungCADLib.reports.nodule_table import COLUMNS, nodule_rows
from LungCADLib.scene import nodes, segments
from LungCADLib.scene.filing import Filed, replace_points
from LungCADLib.scene.nodes import Node

_NODULES, _POINTS, _TABLE = "nodules", "nodule centres", "nodule table"
_ANATOMY, _PRIOR, _PRIOR_NODULES = "lungs", "prior", "prior nodules"
_FINDINGS, _CORNERS, _SAVED = "LungCAD.Findings", "LungCAD.Corners", "LungCAD.Saved"
_LUNG_IDS: dict[Side, str] = {side: f"{side}-lung" for side in get_args(Side)}
_LOBE_IDS: dict[tuple[Side, Lobe], str] = {
    (side, lobe): f"{side}-{lobe}-lobe" for side in get_args(Side) for lobe in get_args(Lobe)
}
_LUNG_OPACITY_3D, _LUNG_OUTLINE_OPACITY = 0.15, 0.5
_LABEL_RING_MM = 8


@dataclass(frozen=True)
class ResultNodes:
    """The nodes of one CT's results. `anatomy` holds the lungs, their lobes and the organs.

    `others` has, by its id, the segmentation that holds each finding that is no nodule.
    The table lists rejected nodules too. Their segments are hidden, and they have no point.
    """

    segmentation: Node
    points: Node
    table: Node
    findings: Findings
    prior_volume: Node | None = None
    prior_segmentation: Node | None = None
    anatomy: Node | None = None
    others: Mapping[str, Node] = field(default_factory=dict)


@dataclass(frozen=True)
class Edits:
    """What a user did to the segments since they were measured, by id."""

    outlines: dict[str, Mask]
    names: dict[str, str]
    prior_outlines: dict[str, Mask]


class ResultStore:
    """Writes the results of one CT into its nodes, and reads them from there."""

    def __init__(self, filed: Filed) -> None:
        self._filed = filed
        self._shown: Analysis | None = None
        self._shown_json = ""
        self._corners_at: tuple[object, list[list[float]]] | None = None

    @property
    def nodes(self) -> ResultNodes | None:
        find, stored = self._filed.find, self._attribute(_FINDINGS)
        if not stored:
            return None
        if self._shown and self._shown_json == stored:
            findings = self._shown.findings
        else:
            findings = Findings.model_validate_json(stored)
        made = (find(_NODULES), find(_POINTS), find(_TABLE))
        others = {
            other.id: node
            for other in findings.other_findings
            # A scene of 0.2.0 has dense lung among the anatomy.
            if (node := find(_node_name(type(other))) or find(_ANATOMY))
            and node.GetSegmentation().GetSegment(other.id)
        }
        priors = (find(_PRIOR), find(_PRIOR_NODULES))
        return ResultNodes(*made, findings, *priors, find(_ANATOMY), others)

    @property
    def revisions(self) -> dict[str, str]:
        """The `digest` at each opening of a folder and each export, by that folder's revision."""
        return json.loads(self._attribute(_SAVED) or "{}")

    @property
    def digest(self) -> str:
        """A text that changes with the findings or any outline."""
        text = self._attribute(_FINDINGS) + self._attribute(segments.AS_MEASURED)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def note_saved(self, revision: str, digest: str) -> None:
        saved = json.dumps(self.revisions | {revision: digest})
        self._filed.segmentation(_NODULES).SetAttribute(_SAVED, saved)

    def read(self) -> Analysis | None:
        """The analysis as last written. `edits` says what was done to the segments since.

        The prior's images are None if its volume was deleted. Its measurements stay.
        """
        results = self.nodes
        if results is None:
            return None
        if not np.allclose(self._corners(), json.loads(self._attribute(_CORNERS)), atol=0.05):
            raise InputError(
                "The CT was moved or resampled after it was analysed. Undo that, or delete "
                f"'{results.segmentation.GetName()}' to start again"
            )
        if self._shown is None or self._shown_json != self._attribute(_FINDINGS):
            self._shown, self._shown_json = _load(results), self._attribute(_FINDINGS)
        return self._shown

    def edits(self, analysis: Analysis) -> Edits:
        node, findings = self._filed.find(_NODULES), analysis.findings
        held = {*analysis.masks, *nodes.segment_ids(node)}  # An undo brings a deleted one back.
        nodules = [*findings.nodules, *(gone for gone in findings.unlisted if gone.id in held)]
        prior_node, prior_outlines = self._filed.find(_PRIOR_NODULES), {}
        if findings.prior and analysis.prior and prior_node:
            earlier = [was for was in findings.prior.nodules if was.id in analysis.prior.masks]
            prior_outlines = segments.edited_outlines(prior_node, earlier)
        return Edits(
            segments.edited_outlines(node, nodules),
            segments.edited_names(node, nodules),
            prior_outlines,
        )

    def drafts(self, findings: Findings) -> dict[str, Segment]:
        """The user's own segments, which are no nodules yet, by id."""
        node = self._filed.find(_NODULES)
        ours = {*(nodule.id for nodule in findings.every_nodule), *_LUNG_IDS.values()}
        ids = nodes.segment_ids(node) if node else []
        return {id: segments.read_segment(node, id) for id in ids if id not in ours}

    def write(self, analysis: Analysis, drafts: Mapping[str, Segment], grid: Grid) -> ResultNodes:
        """Bring the nodes up to date. A new segmentation is edited on `grid`."""
        filed, findings = self._filed, analysis.findings
        shown = self._shown if self._attribute(_FINDINGS) else None
        segmentation = filed.segmentation(_NODULES, grid)
        display = segmentation.GetDisplayNode()
        if shown is None:
            display.SetVisibility2DFill(False)  # A fill would hide the nodule's density.
        if not (shown and filed.find(_ANATOMY)) or _anatomy_of(shown) != _anatomy_of(analysis):
            self._write_anatomy(analysis)
        for kind in OTHER_KINDS:
            self._write_others(kind, analysis, shown)
        segments.write_nodules(segmentation, findings.every_nodule, analysis.masks)
        self._write_drafts(findings, drafts)
        was_rejected = {nodule.id for nodule in shown.findings.rejected} if shown else set()
        for id in was_rejected.symmetric_difference(nodule.id for nodule in findings.rejected):
            if id in analysis.masks:
                display.SetSegmentVisibility(id, id in was_rejected)
        self._write_prior(analysis, shown.prior if shown else None)

        points = filed.node(_POINTS, "vtkMRMLMarkupsFiducialNode")
        if shown is None:
            nodes.draw_thinly(points, "Vertex2D", _LABEL_RING_MM)
            points.SetLocked(True)  # Or a label would take the clicks that are meant for a tool.
        replace_points(points, [(nodule.name, nodule.center_lps_mm) for nodule in findings.nodules])
        table = filed.node(_TABLE, "vtkMRMLTableNode")
        nodes.fill_table(table, nodule_rows(findings, rejected=True), COLUMNS)
        self._shown, self._shown_json = analysis, findings.model_dump_json()
        segmentation.SetAttribute(_CORNERS, json.dumps(self._corners()))
        segmentation.SetAttribute(_FINDINGS, self._shown_json)
        results = self.nodes
        assert results is not None
        return results

    def _write_drafts(self, findings: Findings, drafts: Mapping[str, Segment]) -> None:
        node, present = self._filed.segmentation(_NODULES), self.drafts(findings)
        if not segments.are_same(present, drafts):
            for id in present.keys() - drafts.keys():
                node.RemoveSegment(id)
            for draft in drafts.values():
                segments.write_segment(node, draft)

    def _write_anatomy(self, analysis: Analysis) -> None:
        """Write lungs, lobes and organs on their coarse voxels; the CT's would be slow."""
        filed = self._filed
        filed.remove(_ANATOMY)
        for id in _LUNG_IDS.values():  # A scene of 0.1.0 has them among the nodules.
            if filed.segmentation(_NODULES).GetSegmentation().GetSegment(id):
                filed.segmentation(_NODULES).RemoveSegment(id)
        lungs, lobes = lung_segments(analysis), lobe_segments(analysis)
        parts = [*lungs, *lobes, *organ_segments(analysis)]
        if not parts:
            return
        display = self._new_outlines(_ANATOMY, parts).GetDisplayNode()
        with nodes.modifying(display):
            display.SetVisibility(False)  # Their lines would cross the nodules.
            for part in parts:
                display.SetSegmentVisibility(part.id, part in (lobes or lungs))
                display.SetSegmentOpacity2DOutline(part.id, _LUNG_OUTLINE_OPACITY)

    def _write_others(
        self, kind: type[OtherFinding], analysis: Analysis, shown: Analysis | None
    ) -> None:
        """Write the findings of one kind. Only those that could hide a nodule start out visible."""
        name, parts = _node_name(kind), other_segments(analysis, kind)
        if self._filed.find(name) and shown and parts == other_segments(shown, kind):
            return
        self._filed.remove(name)
        if not parts:
            return
        display, anatomy = (
            self._new_outlines(name, parts).GetDisplayNode(),
            self._filed.find(_ANATOMY),
        )
        for part in parts:
            other = analysis.findings.other_finding(part.id)
            is_kept = other.decision.state != "rejected"
            display.SetSegmentVisibility(part.id, is_kept and bool(other.warning))
            if anatomy and anatomy.GetSegmentation().GetSegment(part.id):  # As 0.2.0 kept it.
                anatomy.RemoveSegment(part.id)

    def _new_outlines(self, name: str, parts: Sequence[Segment]) -> Node:
        """A segmentation on the parts' own voxels. It has no fill, which would hide the CT."""
        filed, grids = self._filed, [part.mask.grid for part in parts]
        node = nodes.new_segmentation(
            filed.scene, filed.title(name), covering(finest(grids), grids)
        )
        display = node.GetDisplayNode()
        with nodes.modifying(node), nodes.modifying(display):
            display.SetVisibility2DFill(False)
            for part in parts:
                segments.write_segment(node, part)
                display.SetSegmentOpacity3D(part.id, _LUNG_OPACITY_3D)
        filed.adopt(name, node, moves_with_ct=False)
        return node

    def _write_prior(self, analysis: Analysis, shown: PriorImages | None) -> None:
        filed, prior, images = self._filed, analysis.findings.prior, analysis.prior
        if not (images and shown and images.volume is shown.volume):
            filed.remove(_PRIOR_NODULES)
            filed.remove(_PRIOR)
        if not (prior and images):
            return
        # The views show a volume's name, so this one must not be today's, with its series number.
        name = f"Prior of {prior.scan.study_date or f'{prior.interval_days} days earlier'}"
        if filed.find(_PRIOR) is None:
            volume = nodes.node_from_volume(filed.scene, images.volume, name)
            filed.adopt(_PRIOR, volume, moves_with_ct=False)
        if filed.find(_PRIOR_NODULES) is None:
            node = nodes.new_segmentation(filed.scene, f"{name}: nodules", images.volume.grid)
            node.SetReferenceImageGeometryParameterFromVolumeNode(filed.find(_PRIOR))
            node.GetDisplayNode().SetVisibility(False)  # It would be drawn over today's CT.
            node.GetDisplayNode().SetVisibility2DFill(False)
            filed.adopt(_PRIOR_NODULES, node, moves_with_ct=False)
        segments.write_nodules(filed.find(_PRIOR_NODULES), prior.nodules, images.masks)

    def _attribute(self, name: str) -> str:
        segmentation = self._filed.find(_NODULES)
        return (segmentation and segmentation.GetAttribute(name)) or ""

    def _corners(self) -> list[list[float]]:
        """The CT's corners in the world. They are cached, since a warped CT needs resampling."""
        volume = self._filed.volume
        if self._corners_at is None or self._corners_at[0] != nodes.volume_state(volume):
            corners = nodes.grid_from_node(volume).corners_lps_mm().round(3).tolist()
            self._corners_at = nodes.volume_state(volume), corners
        return self._corners_at[1]


def _anatomy_of(analysis: Analysis) -> tuple[object, ...]:
    return analysis.lungs, analysis.lobes, analysis.organs


def _node_name(kind: type[OtherFinding]) -> str:
    return kind.kind.replace("_", " ")


def _load(results: ResultNodes) -> Analysis:
    findings, segmentation = results.findings, results.segmentation
    masks = segments.read_masks(segmentation, [nodule.id for nodule in findings.every_nodule])
    # A scene of 0.1.0 has the lungs among the nodules, on the CT's voxels.
    fine = segments.read_masks(segmentation, _LUNG_IDS.values())
    parts = {id: place(lung, lung.grid.with_spacing(SPACING_MM)) for id, lung in fine.items()}
    if results.anatomy:
        parts = segments.read_masks(results.anatomy, nodes.segment_ids(results.anatomy))
    prior = None
    if findings.prior and results.prior_volume:
        ids, node = [before.id for before in findings.prior.nodules], results.prior_segmentation
        prior_masks = segments.read_masks(node, ids) if node else {}
        prior = PriorImages(nodes.volume_from_node(results.prior_volume), prior_masks)
    return Analysis(
        findings,
        masks,
        {side: parts[id] for side, id in _LUNG_IDS.items() if id in parts},
        prior,
        {id: nodes.mask_from_segment(node, id) for id, node in results.others.items()},
        {lobe: parts[id] for lobe, id in _LOBE_IDS.items() if id in parts},
        {name: parts[name] for name in ORGANS if name in parts},
    )
