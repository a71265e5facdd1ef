"""The logic of LungCADFusion: readers' segments into fused segments and an agreement table."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from LungCADLib.errors import InputError
from LungCADLib.fusion import DEFAULT_METHOD
from LungCADLib.fusion.agreement import AGREEMENT_COLUMNS, agreement_rows
from LungCADLib.fusion.fused import FusedNodule, fuse_contours, notes_of
from LungCADLib.imaging.contours import Contour, require_inside
from LungCADLib.imaging.contours.contour import layered
from LungCADLib.scene import nodes
from LungCADLib.scene.nodes import Node, Scene

# Marks a fused segment, and lists its readers' segments as JSON pairs of node id and segment id.
FUSED_FROM_TAG = "LungCAD.FusedFrom"


@dataclass(frozen=True)
class FusionResult:
    """`segment_ids` are by nodule number, and lack a nodule for which the method left nothing."""

    segmentation: Node
    table: Node
    nodules: tuple[FusedNodule, ...]
    segment_ids: dict[int, str]
    warnings: tuple[str, ...]


class FusionLogic:
    """Fuses segments without ever changing them.

    result = FusionLogic(scene).fuse(segmentation, volume=ct)
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    @staticmethod
    def reader_ids(segmentation: Node) -> list[str]:
        """The segments that are not themselves the result of a fusion."""
        return [
            segment_id
            for segment_id in nodes.segment_ids(segmentation)
            if not segmentation.GetSegmentation().GetSegment(segment_id).HasTag(FUSED_FROM_TAG)
        ]

    def fuse(
        self,
        segmentation: Node,
        segment_ids: Sequence[str] | None = None,
        *,
        further: Sequence[Node] | Mapping[Node, Sequence[str]] = (),
        volume: Node | None = None,
        method: str = DEFAULT_METHOD,
        threshold: float | None = None,
        output: Node | None = None,
        table: Node | None = None,
    ) -> FusionResult:
        """Fuse the chosen segments, or all, with those of any `further` segmentations.

        As a mapping, `further` chooses among their segments. `output` and `table` are made if not
        given. `output` may be the readers' own node. An earlier result in it from any of the same
        segments is replaced. Raises InputError, and then leaves the scene as it was.
        """
        if segmentation is None:
            raise InputError("Choose a segmentation that holds the readers' segments")
        chosen = {node: self.reader_ids(node) for node in (segmentation, *further)}
        if isinstance(further, Mapping):
            chosen |= {node: list(ids) for node, ids in further.items()}
        if segment_ids is not None:
            chosen[segmentation] = list(dict.fromkeys(segment_ids))
        warnings: list[str] = []
        sources = dict(zip(_distinct_names(list(chosen)), chosen, strict=True))
        contours = [
            contour
            for source, node in sources.items()
            for contour in _contours(node, source, chosen[node], warnings)
        ]
        if not contours:
            raise InputError("There is nothing to fuse: no segment is chosen, or all are empty")
        grid = nodes.grid_from_node(volume) if volume else nodes.segmentation_grid(segmentation)
        if volume and grid:
            for contour in contours:
                require_inside(contour, grid)
        if any(nodes.is_warped(node) for node in (*chosen, volume) if node):
            warnings.append(
                "The input is under a non-linear transform, and was resampled. "
                "If it came from DICOM, slices may be missing."
            )
        nodules = fuse_contours(contours, method, threshold, grid)
        warnings += notes_of(nodules)
        rows = agreement_rows(nodules)

        made = []
        if output is None:
            output = nodes.new_segmentation(self._scene, self._name(segmentation, "fused"), grid)
            made.append(output)
        fused_ids = _write_segments(output, nodules, sources, chosen.get(output, []))
        if table is None:
            name = self._name(segmentation, "agreement")
            table = self._scene.AddNewNodeByClass("vtkMRMLTableNode", name)
            made.append(table)
        nodes.fill_table(table, rows, AGREEMENT_COLUMNS)
        for node in made if volume else ():
            nodes.file_under(self._scene, node, volume)
        return FusionResult(output, table, tuple(nodules), fused_ids, tuple(warnings))

    def _name(self, segmentation: Node, role: str) -> str:
        return self._scene.GenerateUniqueName(f"{segmentation.GetName()} {role}")


def _distinct_names(segmentations: Sequence[Node]) -> list[str]:
    names = [node.GetName() for node in segmentations]
    return [name if names.count(name) == 1 else f"{name} ({n})" for n, name in enumerate(names, 1)]


def _contours(node: Node, source: str, ids: Sequence[str], warnings: list[str]) -> list[Contour]:
    contours = []
    for segment_id in ids:
        mask = nodes.mask_from_segment(node, segment_id)
        name = node.GetSegmentation().GetSegment(segment_id).GetName()
        contour = Contour(name, mask, source, key=segment_id)
        if mask.is_empty:
            warnings.append(f"The segment {contour.title} is empty, and is left out")
        else:
            contours.append(contour)
    return layered(contours)


def _write_segments(
    output: Node, nodules: Sequence[FusedNodule], sources: dict[str, Node], inputs: Sequence[str]
) -> dict[int, str]:
    """Add the fused segments, and remove earlier fusions of them that are not among `inputs`."""
    origins = {
        nodule.number: {(sources[part.source].GetID(), part.key) for part in nodule.parts}
        for nodule in nodules
    }
    used = set().union(*origins.values())
    outdated = [
        segment_id
        for segment_id in nodes.segment_ids(output)
        if segment_id not in inputs and _origins(output, segment_id) & used
    ]
    fused_ids = {}
    with nodes.modifying(output):
        for nodule in nodules:
            if nodule.mask is not None:
                segment_id = nodes.set_segment(output, nodule.mask, "", nodule.name, nodule.color)
                segment = output.GetSegmentation().GetSegment(segment_id)
                segment.SetTag(FUSED_FROM_TAG, json.dumps(sorted(origins[nodule.number])))
                fused_ids[nodule.number] = segment_id
        for segment_id in outdated:
            output.RemoveSegment(segment_id)
    return fused_ids


def _origins(node: Node, segment_id: str) -> set[tuple[str, ...]]:
    text = nodes.segment_tag(node, segment_id, FUSED_FROM_TAG)
    return {tuple(pair) for pair in json.loads(text or "[]")}
