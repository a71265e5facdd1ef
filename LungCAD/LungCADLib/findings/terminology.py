"""Names, colours and standard codes for segments."""

from collections.abc import Mapping, Sequence

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.measures import Lobe, Side
from LungCADLib.findings.nodule import Outlined
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours.seg_nrrd import Segment
from LungCADLib.other_findings.shape import OtherFinding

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
# The code and the colour of each organ that is kept with a result.
ORGANS = {
    "heart": ("SCT^80891009^Heart", (0.8, 0.45, 0.35)),
    "aorta": ("SCT^15825003^Aorta", (0.88, 0.38, 0.3)),
}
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


def organ_segments(analysis: Analysis) -> list[Segment]:
    """A segment each for the heart and the aorta, with "heart" and "aorta" as their keys."""
    return [
        Segment(name, name.title(), mask, ORGANS[name][1], _structure_entry(ORGANS[name][0]))
        for name, mask in analysis.organs.items()
    ]


def other_segments(analysis: Analysis, kind: type[OtherFinding]) -> list[Segment]:
    """A segment for each finding of this kind that has a mask, with its id as the key.

    The masks of one kind lie on one lattice, and those of two kinds need not.
    """
    return [
        Segment(
            other.id,
            other.label,
            analysis.other_masks[other.id],
            _REJECTED_COLOR if other.decision.state == "rejected" else kind.color,
            _finding_entry(kind.code, getattr(other, "side", None), kind.site_code),
        )
        for other in analysis.findings.other_findings
        if isinstance(other, kind) and other.id in analysis.other_masks
    ]


def nodule_color(nodule: Outlined) -> tuple[float, float, float]:
    rejected = nodule.decision.state == "rejected"
    return _REJECTED_COLOR if rejected else _NODULE_COLORS[nodule.density]


def _entry(nodule: Outlined) -> str:
    return _finding_entry(KINDS[nodule.kind], nodule.side)


def _finding_entry(finding: str, side: Side | None, site: str = LUNG) -> str:
    return "~".join((_TERMINOLOGY, _ABNORMAL, finding, _NONE, _REGIONS, site, SIDES[side]))


def _lung_entry(side: Side, lobe: Lobe | None = None) -> str:
    return _structure_entry(LOBES[lobe] if lobe else LUNG, None if lobe == "middle" else side)


def _structure_entry(structure: str, side: Side | None = None) -> str:
    codes = ("SCT^123037004^Anatomical Structure", structure, SIDES[side], _REGIONS, _NONE, _NONE)
    return "~".join((_TERMINOLOGY, *codes))
