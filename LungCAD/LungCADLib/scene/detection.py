"""Detection on a volume node, and its results as nodes. This is LungCADDetect's logic."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungCADLib.detection.blobs import blob_response
from LungCADLib.detection.chain import Chain
from LungCADLib.findings.terminology import lung_segments, nodule_segments
from LungCADLib.findings.types import Analysis, Findings
from LungCADLib.imaging.contours.seg_nrrd import Segment
from LungCADLib.imaging.hounsfield import as_hounsfield
from LungCADLib.imaging.scan import Scan
from LungCADLib.imaging.thickness import thickness_warnings
from LungCADLib.imaging.volume import Mask
from LungCADLib.reports.nodule_table import COLUMNS, nodule_rows
from LungCADLib.scene import nodes
from LungCADLib.scene.nodes import Node, Scene
from LungCADLib.workflows.analysis import Settings, analyze
from LungCADLib.workflows.progress import Progress, Stages

_FINDINGS = "LungCAD.Findings"
_AS_MADE = "LungCAD.AsMade"
_POINT = "LungCAD"
_LUNG_OPACITY = 0.15
_WARPED = (
    "The volume is under a non-linear transform, as a series with missing, uneven or tilted "
    "slices is. It was resampled, and lung between its slices is unseen."
)


@dataclass(frozen=True)
class ResultNodes:
    segmentation: Node
    points: Node
    table: Node
    findings: Findings


@dataclass(frozen=True)
class StageNodes:
    """`lungs` has a segment for each lung, for the airways, and for what border repair added."""

    lungs: Node
    blob_response: Node
    candidates: Node


class DetectionLogic:
    """A volume refers to its result nodes, so a second run fills the same ones."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        nodes.enable_saving(scene)

    def run(
        self, volume: Node, settings: Settings | None = None, progress: Progress | None = None
    ) -> ResultNodes:
        """Analyse a CT. If that fails or is cancelled, the scene is left as it was."""
        stages = Stages(progress)
        with stages("reading"):
            scan = scan_from_node(volume)
        return self.show(volume, analyze(scan, settings, stages))

    def show(self, volume: Node, analysis: Analysis) -> ResultNodes:
        """Put an analysis in the scene. Segments and points that a user made or edited stay."""
        findings = analysis.findings
        segmentation = self._segmentation(volume, "nodules")
        lungs = lung_segments(analysis)
        _replace_segments(
            segmentation, [*lungs, *nodule_segments(findings.nodules, analysis.masks)]
        )
        for lung in lungs:
            segmentation.GetDisplayNode().SetSegmentOpacity2DFill(lung.id, 0)
            segmentation.GetDisplayNode().SetSegmentOpacity3D(lung.id, _LUNG_OPACITY)
        segmentation.SetAttribute(_FINDINGS, findings.model_dump_json())
        points = self._node(volume, "nodule centres", "vtkMRMLMarkupsFiducialNode")
        _replace_points(points, [(one.id, one.center_lps_mm) for one in findings.nodules])
        table = self._node(volume, "nodule table", "vtkMRMLTableNode")
        nodes.fill_table(table, nodule_rows(findings), COLUMNS)
        return ResultNodes(segmentation, points, table, findings)

    def results(self, volume: Node) -> ResultNodes | None:
        """The last run's nodes, also after the scene was saved and opened again."""
        segmentation, points, table = (
            volume.GetNodeReference(_role(name))
            for name in ("nodules", "nodule centres", "nodule table")
        )
        if segmentation is None:
            return None
        findings = Findings.model_validate_json(segmentation.GetAttribute(_FINDINGS))
        return ResultNodes(segmentation, points, table, findings)

    def show_stages(self, volume: Node) -> StageNodes:
        """Each stage of the paper's chain, to look at."""
        chain = Chain(scan_from_node(volume).volume)
        lungs, grid = chain.lungs, chain.lungs.grid
        added = Mask(chain.repaired.both.voxels & ~lungs.both.voxels, grid)
        parts = [
            Segment("right", "Right lung", lungs.right, (0.4, 0.6, 0.9)),
            Segment("left", "Left lung", lungs.left, (0.4, 0.8, 0.5)),
            Segment("airways", "Airways", lungs.airways, (0.9, 0.85, 0.4)),
            Segment("repaired", "Repaired border", added, (0.9, 0.4, 0.4)),
        ]
        response = blob_response(chain.lungs_hu)
        centers = [("", region.candidate.center_lps_mm) for region in chain.screened]

        segmentation = self._segmentation(volume, "lung stages")
        _replace_segments(segmentation, [part for part in parts if not part.mask.is_empty])
        response_node = self._node(volume, "blob response", "vtkMRMLScalarVolumeNode")
        nodes.node_from_volume(self.scene, response, "", response_node)
        candidates = self._node(volume, "candidates", "vtkMRMLMarkupsFiducialNode")
        _replace_points(candidates, centers)
        return StageNodes(segmentation, response_node, candidates)

    def _segmentation(self, volume: Node, name: str) -> Node:
        if volume.GetNodeReference(_role(name)) is None:
            grid = nodes.grid_from_node(volume)
            node = nodes.new_segmentation(self.scene, f"{volume.GetName()} {name}", grid)
            self._adopt(volume, name, node)
            if not nodes.is_warped(volume):
                node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        return volume.GetNodeReference(_role(name))

    def _node(self, volume: Node, name: str, class_name: str) -> Node:
        if volume.GetNodeReference(_role(name)) is None:
            node = self.scene.AddNewNodeByClass(class_name, f"{volume.GetName()} {name}")
            if node.IsA("vtkMRMLDisplayableNode"):
                node.CreateDefaultDisplayNodes()
            self._adopt(volume, name, node)
        return volume.GetNodeReference(_role(name))

    def _adopt(self, volume: Node, name: str, node: Node) -> None:
        volume.SetNodeReferenceID(_role(name), node.GetID())
        nodes.file_under(self.scene, node, volume)
        if node.IsA("vtkMRMLTransformableNode") and not nodes.is_warped(volume):
            node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())  # So it moves with it.


def scan_from_node(volume: Node) -> Scan:
    """A volume node's CT, where it lies in the world."""
    hu = as_hounsfield(nodes.volume_from_node(volume), overwrite=True)
    slice_mm = float(hu.grid.spacing_mm.max())
    warnings = thickness_warnings(slice_mm, slice_mm) + [_WARPED] * nodes.is_warped(volume)
    return Scan(hu, volume.GetName(), slice_mm, warnings=tuple(warnings))


def _role(name: str) -> str:
    return "lungcad" + name.title().replace(" ", "")


def _replace_segments(node: Node, segments: Sequence[Segment]) -> None:
    segmentation = node.GetSegmentation()
    for segment_id in nodes.segment_ids(node):
        made = nodes.segment_tag(node, segment_id, _AS_MADE)
        if made and made != _fingerprint(node, segment_id):
            segment = segmentation.GetSegment(segment_id)
            mask = nodes.mask_from_segment(node, segment_id)
            nodes.set_segment(node, mask, "", f"{segment.GetName()} (edited)", segment.GetColor())
        if made:
            segmentation.RemoveSegment(segment_id)
    for one in segments:
        nodes.set_segment(node, one.mask, one.id, one.name, one.color, one.terminology)
        segmentation.GetSegment(one.id).SetTag(_AS_MADE, _fingerprint(node, one.id))


def _fingerprint(node: Node, segment_id: str) -> str:
    """Changes when a segment is painted or renamed."""
    voxels = np.packbits(nodes.mask_from_segment(node, segment_id).voxels)
    name = node.GetSegmentation().GetSegment(segment_id).GetName()
    return str(zlib.crc32(name.encode() + voxels.tobytes()))


def _replace_points(node: Node, points: Sequence[tuple[str, Sequence[float] | np.ndarray]]) -> None:
    with nodes.modifying(node):
        for index in reversed(range(node.GetNumberOfControlPoints())):
            if node.GetNthControlPointDescription(index) == _POINT:
                node.RemoveNthControlPoint(index)
        for label, lps_mm in points:
            index = node.AddControlPointWorld(nodes.lps_to_ras(lps_mm).tolist(), label)
            node.SetNthControlPointLabel(index, label)
            node.SetNthControlPointDescription(index, _POINT)
            node.SetNthControlPointLocked(index, True)
