"""Keeping a segmentation's segments equal to a review's outlines, and noticing a user's edits."""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from LungCADLib.findings.nodule import Outlined
from LungCADLib.findings.terminology import nodule_segments
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours.contour import empty_mask
from LungCADLib.imaging.contours.seg_nrrd import Segment
from LungCADLib.scene import nodes
from LungCADLib.scene.nodes import Node

# A fingerprint by segment id. It is on the node, since an undo would take back a segment's tag.
AS_MEASURED = "LungCAD.AsMeasured"


def read_masks(node: Node, ids: Iterable[str]) -> dict[str, Mask]:
    """The masks of those of the segments that exist and are not empty."""
    present = nodes.segment_ids(node)
    masks = {id: nodes.mask_from_segment(node, id) for id in ids if id in present}
    return {id: mask for id, mask in masks.items() if not mask.is_empty}


def read_segment(node: Node, id: str) -> Segment:
    segment, mask = node.GetSegmentation().GetSegment(id), nodes.mask_from_segment(node, id)
    return Segment(id, segment.GetName(), mask, segment.GetColor())


def write_segment(node: Node, segment: Segment) -> None:
    nodes.set_segment(
        node, segment.mask, segment.id, segment.name, segment.color, segment.terminology
    )


def edited_outlines(node: Node, nodules: Sequence[Outlined]) -> dict[str, Mask]:
    """The segments that are no longer as they were measured. A deleted one is empty."""
    measured, present, edited = _as_measured(node), nodes.segment_ids(node), {}
    for nodule in nodules:
        if nodule.id not in present:
            edited[nodule.id] = empty_mask(Grid((1, 1, 1), np.ones(3)))
        elif fingerprint(mask := nodes.mask_from_segment(node, nodule.id)) != measured.get(
            nodule.id
        ):
            edited[nodule.id] = mask
    return edited


def edited_names(node: Node, nodules: Sequence[Outlined]) -> dict[str, str]:
    segments = ((nodule, node.GetSegmentation().GetSegment(nodule.id)) for nodule in nodules)
    return {
        nodule.id: segment.GetName()
        for nodule, segment in segments
        if segment and segment.GetName() != nodule.name
    }


def write_nodules(node: Node, nodules: Sequence[Outlined], masks: Mapping[str, Mask]) -> None:
    """Write only the voxels that changed, so that editing is not disturbed."""
    segmentation = node.GetSegmentation()
    ours, measured = {*_as_measured(node), *(nodule.id for nodule in nodules)}, {}
    for id in nodes.segment_ids(node):
        if id in ours and id not in masks:
            segmentation.RemoveSegment(id)
    # Only now: a removal that is held back leaves a dead item in the subject hierarchy.
    with nodes.modifying(node):
        for wanted in nodule_segments(nodules, masks):
            held = _held(node, wanted.id)
            if held != fingerprint(wanted.mask):
                write_segment(node, wanted)
                held = _held(node, wanted.id)
            segment = segmentation.GetSegment(wanted.id)
            segment.SetName(wanted.name)
            segment.SetColor(*wanted.color)
            segment.SetTag("TerminologyEntry", wanted.terminology)
            measured[wanted.id] = held
    node.SetAttribute(AS_MEASURED, json.dumps(measured))


def are_same(first: Mapping[str, Segment], second: Mapping[str, Segment]) -> bool:
    ours, theirs = (
        {id: (segment.name, fingerprint(segment.mask)) for id, segment in segments.items()}
        for segments in (first, second)
    )
    return ours == theirs


def fingerprint(mask: Mask) -> str:
    """A text that changes when a segment is painted or moved, but not when it is saved."""
    if mask.is_empty:
        return "empty"
    mask = mask.reoriented().trimmed()
    # The odd offset keeps round coordinates from lying where rounding could go either way.
    place_mm = np.floor((mask.grid.origin_lps_mm + 0.0137) * 5).astype(int)
    text = f"{mask.grid.shape} {place_mm.tolist()}"
    return str(zlib.crc32(text.encode() + np.packbits(mask.voxels).tobytes()))


def _held(node: Node, id: str) -> str | None:
    is_there = node.GetSegmentation().GetSegment(id) is not None
    return fingerprint(nodes.mask_from_segment(node, id)) if is_there else None


def _as_measured(node: Node) -> dict[str, str]:
    return json.loads(node.GetAttribute(AS_MEASURED) or "{}")
