"""Names, colours and standard codes for segments."""

from collections.abc import Mapping, Sequence

from LungCADLib.findings.types import Analysis, Outlined, Side
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours.seg_nrrd import Segment

_TERMINOLOGY = "Segmentation category and type - DICOM master list"
_REGIONS = "Anatomic codes - DICOM master list"
_NONE = "^^"
_LUNG = "SCT^39607008^Lung"
_SIDES = {"right": "SCT^24028007^Right", "left": "SCT^7771000^Left", None: _NONE}
_LUNG_COLOR = (0.55, 0.7, 0.85)
_REJECTED_COLOR = (0.6, 0.6, 0.6)
_NODULE_COLORS = {
    "solid": (1.0, 0.35, 0.25),
    "part-solid": (1.0, 0.65, 0.1),
    "non-solid": (1.0, 0.9, 0.2),
}


def nodule_segments(nodules: Sequence[Outlined], masks: Mapping[str, Mask]) -> list[Segment]:
    """Those that have a mask."""
    return [
        Segment(nodule.id, nodule.name, masks[nodule.id], _color(nodule), _nodule_entry(nodule))
        for nodule in nodules
        if nodule.id in masks
    ]


def lung_segments(analysis: Analysis) -> list[Segment]:
    return [
        Segment(f"{side}-lung", f"{side.title()} lung", mask, _LUNG_COLOR, _lung_entry(side))
        for side, mask in analysis.lungs.items()
    ]


def _color(nodule: Outlined) -> tuple[float, float, float]:
    rejected = nodule.decision.state == "rejected"
    return _REJECTED_COLOR if rejected else _NODULE_COLORS[nodule.density]


def _nodule_entry(nodule: Outlined) -> str:
    category = "SCT^49755003^Morphologically Altered Structure"
    codes = (category, "SCT^27925004^Nodule", _NONE, _REGIONS, _LUNG, _SIDES[nodule.side])
    return "~".join((_TERMINOLOGY, *codes))


def _lung_entry(side: Side) -> str:
    codes = ("SCT^123037004^Anatomical Structure", _LUNG, _SIDES[side], _REGIONS, _NONE, _NONE)
    return "~".join((_TERMINOLOGY, *codes))
