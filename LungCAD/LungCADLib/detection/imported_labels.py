"""Another detector's marks in a label map: outlines of nodules, or boxes and balls around them."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from LungCADLib.anatomy.lobe_labels import air_share
from LungCADLib.detection.marks import Mark
from LungCADLib.errors import InputError
from LungCADLib.findings.doubt import UNSCORED
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.islands import split_far_islands, surface_lps_mm
from LungCADLib.geometry.volume import AERATED_HU, Mask, Volume
from LungCADLib.imaging.contours import Contour
from LungCADLib.imaging.contours.contour import LARGEST_LESION_MM

_LESION_NAME = re.compile(r"(?<![a-z])(nodule|lesion|tumou?r|mass)(e?s)?(?![a-z])", re.IGNORECASE)
# A label that is larger than this and mostly air is lung.
_LUNG_MM3 = 100_000
# A blob that is smaller than this says where a nodule is, and not how far it reaches.
_DOT_MM = 2.5
# A ball fills 52% of its bounding box and a cylinder 79%. Resampling rounds a box's corners.
_BOX_SHARE = 0.9


def marks_of_labels(
    contours: Sequence[Contour], name: str, ct: Volume, warn: Callable[[str], None]
) -> list[Mark]:
    """A mark for each separate blob of the labels that are named as lesions, or are not lung."""
    lesions = [contour for contour in contours if _LESION_NAME.search(contour.name)]
    if lesions:
        others = [contour.name for contour in contours if contour not in lesions]
        if others := [other for other in others if other.casefold() != "lung"]:
            warn(f"Labels of {name} not named as nodules are left out, such as {others[0]!r}.")
    else:
        lesions = [
            contour
            for contour in contours
            if contour.mask.volume_mm3 < _LUNG_MM3 or air_share(contour.mask, ct) < 0.5
        ]
        if len(contours) - len(lesions) > 2:
            raise InputError(f"The marks in {name} are lobes or other organs, not nodules")
    if not lesions:
        warn(f"No nodule is labelled in {name}.")
    marks = []
    for contour in lesions:
        for blob in split_far_islands(contour.mask):
            if np.max(blob.grid.spacing_mm * blob.grid.shape) > LARGEST_LESION_MM:
                raise InputError(f"{contour.title} is too large for a nodule or a mass")
            marks.append(_mark_of(blob, name, ct))
    return marks


def _mark_of(blob: Mask, name: str, ct: Volume) -> Mark:
    """The blob as a mark, which keeps it as its outline only if it follows the nodule's edge."""
    diameter_mm = float(ball_diameter_mm(blob.volume_mm3))
    if diameter_mm < _DOT_MM or _is_box(blob) or _lies_in_clear_lung(blob, ct):
        return Mark(blob.center_lps_mm, None, UNSCORED, name)
    return Mark(blob.center_lps_mm, diameter_mm, UNSCORED, name, blob)


def _is_box(blob: Mask) -> bool:
    """Whether a trimmed blob is a box, filled or hollow, or a rectangle on one slice."""
    corners = blob.voxels[np.ix_([0, -1], [0, -1], [0, -1])]
    return bool(corners.all() or blob.voxels.mean() > _BOX_SHARE)


def _lies_in_clear_lung(blob: Mask, ct: Volume) -> bool:
    """Whether most of a blob's surface runs through plain lung, at a distance from the nodule."""
    around_hu = ct.voxels[ct.grid.box_around(blob.grid.corners_lps_mm(), 10)]
    lung_hu = around_hu[around_hu < AERATED_HU]
    if not lung_hu.size:
        return False
    surface_hu = ct.voxels[ct.grid.nearest_voxel(surface_lps_mm(blob))]
    # Half of plain lung is as dark as its median, and hardly any of a nodule's edge.
    return bool(np.mean(surface_hu <= np.median(lung_hu)) > 0.3)
