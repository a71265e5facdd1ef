"""Checking an image's header against the chest that it shows.

A header that lost its spacing or direction still reads without a fault. But a chest has a known
size, its spine at the back, its trachea above and its heart on the left.
"""

from collections.abc import Mapping

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.findings.measures import Side
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import overlay
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import AERATED_HU, Mask, Volume
from LungCADLib.imaging.lost_geometry import has_default_spacing, has_scanner_matrix

_STEP_MM = 4.0
# Sizes leave out the outermost 1% of lung at each end. In 29 adults, the lungs were 210 to 282 mm
# wide, 0.76 to 1.11 times as high and 0.55 to 0.91 times as deep.
_WIDTH_MM, _HEIGHT_SHARE, _DEPTH_SHARE = (150, 325), (0.55, 1.35), (0.38, 1.15)
# Outside this share of the right lung, disease or surgery has moved the middle of the chest.
_RIGHT_SHARE = (0.36, 0.7)
_CORTEX_HU, _MARROW_HU = 300, 150
_LEAST_SPINE_MM2 = 200
_HEART_ON_RIGHT_MM = 5.0
_CLEAR_OF_TOP_MM = 12.0
# Less of an organ than this is a scrap, or the network's mistake.
_LEAST_ORGAN_MM3 = {"airways": 1e4, "heart": 2e5, "aorta": 5e4, "bone": 2e5}

_REMEDY = "Check the image against the original series."


def geometry_warnings(
    volume: Volume,
    lungs: Mapping[Side, Mask],
    organs: Mapping[str, Mask] | None = None,
    cut_at_side: bool = False,
) -> list[str]:
    """Warn where the anatomy contradicts the spacing or the direction. A crop gives no warning.

    Without `organs`, a chest that is upside down or mirrored goes unnoticed. Where the field of
    view has the lungs `cut_at_side`, their proportions are not judged.
    Raises InputError where the spacing was surely lost, since every size would be wrong.
    """
    total_mm3 = sum(mask.volume_mm3 for mask in lungs.values())
    if "right" not in lungs or not total_mm3:
        return []
    lattice = Grid((1, 1, 1), np.full(3, _STEP_MM))
    stack, grid = overlay([mask.trimmed() for mask in lungs.values() if not mask.is_empty], lattice)
    both = Mask(np.logical_or.reduce(stack), grid)
    chest = both.cropped(_bulk(both.voxels))
    size_mm = np.array(chest.grid.shape) * _STEP_MM
    if size_mm.max() < _WIDTH_MM[0] and not has_scanner_matrix(volume.grid):
        return []

    areas = both.trimmed().voxels.sum(axis=(1, 2))
    whole = bool(max(areas[0], areas[-1]) < 0.2 * areas.max())
    balanced = _RIGHT_SHARE[0] < lungs["right"].volume_mm3 / total_mm3 < _RIGHT_SHARE[1]
    odd_size = _odd_size(size_mm, whole and not cut_at_side, balanced)
    if odd_size and has_default_spacing(volume.grid) and has_scanner_matrix(volume.grid):
        raise InputError(
            f"The image lost its voxel spacing: at the 1 mm in its header, {odd_size}. "
            "Convert the original series again."
        )
    # Without ribs, it is a test object and no chest.
    if np.mean(resample(volume, chest.grid, "linear").voxels > _CORTEX_HU) < 0.002:
        return []
    warnings = []
    if odd_size:
        warnings.append(
            f"The voxel spacing may be wrong, and with it every size: {odd_size}. {_REMEDY}"
        )
    if balanced and (turned := _odd_direction(volume, chest, organs or {}, whole)):
        warnings.append(f"{turned} {_REMEDY}")
    return warnings


def _bulk(lungs: np.ndarray) -> tuple[slice, ...]:
    """The box that holds all but the outermost 1% of the lungs on each side."""
    box = []
    for others in ((1, 2), (0, 2), (0, 1)):
        counts = lungs.sum(axis=others).cumsum()
        start, stop = np.searchsorted(counts, np.array([0.01, 0.99]) * counts[-1])
        box.append(slice(int(start), int(stop) + 1))
    return tuple(box)


def _odd_size(size_mm: np.ndarray, whole: bool, balanced: bool) -> str | None:
    height_mm, depth_mm, width_mm = size_mm
    in_proportion = (
        width_mm > _WIDTH_MM[0]
        and _HEIGHT_SHARE[0] < height_mm / width_mm < _HEIGHT_SHARE[1]
        and _DEPTH_SHARE[0] < depth_mm / width_mm < _DEPTH_SHARE[1]
    )
    if width_mm < _WIDTH_MM[1] and (in_proportion or not (whole and balanced)):
        return None
    return (
        f"the lungs are {width_mm:.0f} mm wide, {depth_mm:.0f} mm deep and {height_mm:.0f} mm "
        "high, unlike an adult's"
    )


def _odd_direction(
    volume: Volume, chest: Mask, organs: Mapping[str, Mask], whole: bool
) -> str | None:
    if not _has_spine_behind(volume, chest.grid):
        return (
            "The spine is not at the back: the image's direction seems wrong, so sides and lobes "
            "may be swapped."
        )
    # From the lungs' middle to each organ's, toward the left, the back and the head.
    offsets_mm = {
        name: organs[name].center_lps_mm - chest.center_lps_mm
        for name, least_mm3 in _LEAST_ORGAN_MM3.items()
        if name in organs and organs[name].volume_mm3 >= least_mm3
    }
    # The network labels an abdomen below any chest, but finds a trachea only above a true one.
    has_trachea = "airways" in offsets_mm and offsets_mm["airways"][2] > 0
    if organs and not has_trachea and _has_base_on_top(volume, chest):
        return (
            "The lungs are upside down: the slices' order seems reversed, so upper and lower "
            "lobes may be swapped."
        )
    if whole and offsets_mm.keys() >= {"heart", "aorta", "bone"}:
        to_left_mm = (offsets_mm["heart"] + offsets_mm["aorta"]) / 2 - offsets_mm["bone"]
        if to_left_mm[0] < -_HEART_ON_RIGHT_MM:
            return (
                "The heart and aorta lie on the right. Unless the patient has situs inversus or a "
                "shifted mediastinum, the image is mirrored, and left and right are swapped."
            )
    return None


def _has_base_on_top(volume: Volume, chest: Mask) -> bool:
    """Whether the aerated lungs end below the scan's top, and are wider there than further down."""
    air = chest.voxels & (resample(volume, chest.grid, "linear").voxels < AERATED_HU)
    lungs = Mask(air, chest.grid).cropped(_bulk(air))
    scan_top_mm, top_mm = (image.grid.corners_lps_mm()[:, 2].max() for image in (volume, lungs))
    eighth = len(lungs.voxels) // 8
    ends = (lungs.voxels[at].any(axis=0) for at in (eighth, -1 - eighth))
    lower, upper = (np.ptp(np.flatnonzero(end)) if end.any() else 0 for end in ends)
    return bool(scan_top_mm - top_mm > _CLEAR_OF_TOP_MM and upper > 1.1 * lower > 0)


def _has_spine_behind(volume: Volume, chest: Grid) -> bool:
    """Compare the bone in the midline at the lungs' back with that at their front."""
    levels, rows, columns = chest.shape
    midline, beyond = slice(columns // 2 - 10, columns // 2 + 10), 8
    front, back = (
        resample(volume, chest.cropped((slice(0, levels), part, midline)), "linear", -1000).voxels
        for part in (slice(-beyond, rows // 4), slice(rows - rows // 4, rows + beyond))
    )

    def bone_mm2(zone: np.ndarray, least_hu: float) -> float:
        # The spine is in every slice, unlike the sternum or a heart full of contrast.
        return float(np.quantile((zone > least_hu).sum(axis=(1, 2)), 0.25)) * _STEP_MM**2

    return (
        bone_mm2(back, _MARROW_HU) > _LEAST_SPINE_MM2
        and bone_mm2(front, _CORTEX_HU) < 1.7 * bone_mm2(back, _CORTEX_HU) + 50
    )
