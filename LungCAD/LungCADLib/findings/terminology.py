"""Names, colours and standard codes for segments."""

from collections.abc import Mapping, Sequence

from LungCADLib.findings.measures import Lobe, Side
from LungCADLib.findings.types import Analysis, Outlined
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours.seg_nrrd import Segment

_TERMINOLOGY = "Segmentation category and type - DICOM master list"
_REGIONS = "Anatomic codes - DICOM master list"
_NONE = "^^"
# Codes are written as Slicer does: scheme, value and meaning.
LUNG = "SCT^39607008^Lung"
SIDES = {"right": "SCT^24028007^Right", "left": "SCT^7771000^Left", None: _NONE}
KINDS = {"nodule": "SCT^27925004^Nodule", "mass": "SCT^4147007^Mass"}
_ABNORMAL = "SCT^49755003^Morphologically Altered Structure"
LOBES = {
    "upper": "SCT^45653009^Upper lobe of lung",
    "middle": "SCT^72481006^Middle lobe of right lung",
    "lower": "SCT^90572001^Lower lobe of lung",
}
_LOBE_COLORS = {"upper": (0.55, 0.7, 0.85), "middle": (0.6, 0.8, 0.55), "lower": (0.75, 0.62, 0.85)}
OPACITY_COLOR = (0.85, 0.3, 0.85)
_LUNG_COLOR = (0.55, 0.7, 0.85)
_REJECTED_COLOR = (0.6, 0.6, 0.6)
_NODULE_COLORS = {
    "solid": (1.0, 0.35, 0.25),
    "part-solid": (1.0, 0.65, 0.1),
    "non-solid": (0.35, 0.95, 0.45),
}


def nodule_segments(nodules: Sequence[Outlined], masks: Mapping[str, Mask]) -> list[Segment]:
    """A segment for each of the nodules that have a mask."""
    return [
        Segment(nodule.id, nodule.name, masks[nodule.id], nodule_color(nodule), _entry(nodule))
        for nodule in nodules
        if nodule.id in masks
    ]


def lung_segments(analysis: Analysis) -> list[Segment]:
    return [
        Segment(f"{side}-lung", f"{side.title()} lung", mask, _LUNG_COLOR, _lung_entry(side))
        for side, mask in analysis.lungs.items()
    ]


def lobe_segments(analysis: Analysis) -> list[Segment]:
    """A segment for each lobe, with a key such as "right-upper-lobe"."""
    return [
        Segment(
            f"{side}-{lobe}-lobe",
            f"{side.title()} {lobe} lobe",
            mask,
            _LOBE_COLORS[lobe],
            _lung_entry(side, lobe),
        )
        for (side, lobe), mask in analysis.lobes.items()
    ]


def opacity_segments(analysis: Analysis) -> list[Segment]:
    """A segment for each opacity that has a mask, with its id as the key."""
    return [
        Segment(
            opacity.id,
            f"{opacity.id} dense lung",
            analysis.opacity_masks[opacity.id],
            OPACITY_COLOR,
            _finding_entry("DCM^112001^Opacity", opacity.side),
        )
        for opacity in analysis.findings.opacities
        if opacity.id in analysis.opacity_masks
    ]


def nodule_color(nodule: Outlined) -> tuple[float, float, float]:
    rejected = nodule.decision.state == "rejected"
    return _REJECTED_COLOR if rejected else _NODULE_COLORS[nodule.density]


def _entry(nodule: Outlined) -> str:
    return _finding_entry(KINDS[nodule.kind], nodule.side)


def _finding_entry(finding: str, side: Side | None) -> str:
    return "~".join((_TERMINOLOGY, _ABNORMAL, finding, _NONE, _REGIONS, LUNG, SIDES[side]))


def _lung_entry(side: Side, lobe: Lobe | None = None) -> str:
    part, modifier = LOBES[lobe] if lobe else LUNG, _NONE if lobe == "middle" else SIDES[side]
    codes = ("SCT^123037004^Anatomical Structure", part, modifier, _REGIONS, _NONE, _NONE)
    return "~".join((_TERMINOLOGY, *codes))
