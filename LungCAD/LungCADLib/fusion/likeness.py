"""Telling readers of one nodule from different structures that overlap.

A treatment plan nests a tumour in its margins and in the lung. Fused as readers, they would give
a tumour many times too large. So outlines count as readers only if names and sizes allow it.
"""

import re
from pathlib import Path

import numpy as np
import scipy

from LungCADLib.geometry.islands import surface_lps_mm
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours import Contour

# Two contours are surely of one nodule when this much of the smaller lies in the larger.
SURE_OVERLAP = 0.25

# Outlines are unlike when their volumes differ by this factor, and by so many mm³. LIDC's readers
# differ up to 15-fold, by 2,600 mm³; but a margin of 3 mm makes an 8 mm tumour 5 times as large.
_UNLIKE_READERS = (10.0, 10_000.0)
_UNLIKE_SEGMENTS = (5.0, 500.0)
_UNLIKE_ANYWAY = 50.0
_GROWN_MARGIN_MM = 2.5

_READER = re.compile(r"reader|rater|observer|annotat|radiologist|expert|reviewer")
_LESION = re.compile(r"gtv|nodule|tumou?r|lesion|mass|cancer|neoplasm")
_TARGET = re.compile(r"(?<![a-z])(i?ctv|ptv|itv|igtv|prv)")
# Outlines that were made on a PET follow the tracer's uptake, and not the edge on the CT.
_UPTAKE = re.compile(r"(?<![a-z])(suv|pet(?![a-z])|fdg|mtv|btv)")
_AROUND_OR_WITHIN = re.compile(
    r"(?<![a-z])(margin|ring|shell|peri-?tumo|peri-?nod|(iso)?dose|core|necro|cavity"
    r"|solid[ _-](part|comp|port)|\d ?mm exp|exp(anded)?[ _\d])|\+ ?\d|^solid$"
)
_ORGAN = re.compile(
    r"(?<![a-z])(lung|lobe|heart|o?esoph|trachea|bronch|airway|vessel|arter|vein|aorta|cord"
    r"|spin(e|al)|rib|chest ?wall|liver|body|skin|external|atelect|effusion)"
)


def are_alike(
    first: Contour, second: Contour, share: float, wholes_mm3: tuple[float, float]
) -> bool:
    """Whether two overlapping pieces of contours may be two readers' views of one thing.

    `share` of the smaller lies in the larger, and `wholes_mm3` are the volumes of the contours
    that they are pieces of. Those in different files, or named as readers, get more leeway.
    """
    one_file = first.source == second.source
    if _structure(first, one_file) != _structure(second, one_file):
        return False
    declared = not one_file or all(_READER.search(c.name.lower()) for c in (first, second))
    factor, difference_mm3 = _UNLIKE_READERS if declared else _UNLIKE_SEGMENTS
    smaller, larger = sorted((first.mask, second.mask), key=lambda mask: mask.volume_mm3)
    if all(
        high > _UNLIKE_ANYWAY * low or (high > factor * low and high - low > difference_mm3)
        for low, high in ((smaller.volume_mm3, larger.volume_mm3), sorted(wholes_mm3))
    ):
        return False
    return declared or (share >= SURE_OVERLAP and not (share > 0.98 and _is_grown(larger, smaller)))


def is_of_plan(contour: Contour) -> bool:
    """Whether a contour is a treatment plan's, by its format or by a name such as GTV."""
    name = contour.name.lower()
    return contour.in_plan or "gtv" in name or bool(_TARGET.search(name))


def _structure(contour: Contour, one_file: bool) -> str:
    """What the name says that a contour is. Empty for a lesion, and where it does not say."""
    name = contour.name.lower()
    unnamed = name.startswith("label ")  # A label map's labels go by the file's name.
    if found := _TARGET.search(Path(contour.source).name.lower() if unnamed else name):
        return found[0]
    if _UPTAKE.search(name):
        return "uptake"
    if found := _AROUND_OR_WITHIN.search(name):
        return found[0]
    # In a file of their own, a reader may have named a nodule after its place.
    found = _ORGAN.search(name) if one_file and not _LESION.search(name) else None
    return found[0] if found else ""


def _is_grown(larger: Mask, smaller: Mask) -> bool:
    """Whether the larger keeps a margin all around the smaller, as no second reader does."""
    margins_mm = scipy.spatial.KDTree(surface_lps_mm(larger)).query(surface_lps_mm(smaller))[0]
    return bool(np.quantile(margins_mm, 0.1) >= _GROWN_MARGIN_MM)
