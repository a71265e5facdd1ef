"""Lobes from another tool's segmentation, such as TotalSegmentator's or lungmask's."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from LungCADLib.anatomy.lobe_labels import air_share, read_labels, values_under
from LungCADLib.anatomy.lobes import Lobes
from LungCADLib.errors import InputError
from LungCADLib.files import is_litter
from LungCADLib.findings.measures import Lobe, Side
from LungCADLib.geometry.morphology import components
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours import Contour
from LungCADLib.imaging.image_files import image_suffix
from LungCADLib.imaging.scan import Scan

_log = logging.getLogger(__name__)

_Key = tuple[Side, Lobe]
_LUL: _Key = ("left", "upper")
_LLL: _Key = ("left", "lower")
_RUL: _Key = ("right", "upper")
_RML: _Key = ("right", "middle")
_RLL: _Key = ("right", "lower")
# Both tools number the lobes in this order: TotalSegmentator from 10, or 13 in its version 1,
# and lungmask from 1.
_IN_ORDER = (_LUL, _LLL, _RUL, _RML, _RLL)
_FIRST_LABELS = (10, 13, 1)
# The way, in LPS, from the second lobe of each pair to the first.
_LIES_TOWARDS = {
    (_LUL, _LLL): (0, -1, 1),
    (_RUL, _RLL): (0, -1, 1),
    (_RUL, _RML): (0, 0, 1),
    (_RML, _RLL): (0, -1, 0),
}
# A label, or an island of a larger lobe, that is smaller than this is stray.
_STRAY_MM3 = 2000
# In a scan of part of the chest, an upper lobe's middle may lie this far below the lower lobe's.
_MOST_SAG_MM = 30


def read_lobe_file(
    source: Path | sitk.Image, scan: Scan, warn: Callable[[str], None] = _log.warning
) -> Lobes:
    """The lobes in a segmentation of `scan`, or in a folder with a file named for each."""
    if isinstance(source, Path) and source.is_dir():
        contours = [
            replace(contour, name=path.name)
            for path in sorted(source.iterdir())
            if image_suffix(path) and not is_litter(path.name) and _lobe_named(path.name)
            for contour in read_labels(path, scan, warn)
        ]
        if not contours:
            raise InputError(
                f"{source} holds no mask of a lobe, with a name such as lung_upper_lobe_left.nii.gz"
            )
    elif not (contours := read_labels(source, scan, warn)):
        raise InputError("The lobe segmentation is empty: nothing is outlined in it")
    return identify_lobes(contours, scan.volume)


def check_sides(lobes: Lobes, lungs: Mapping[Side, Mask]) -> None:
    """Refuse another tool's lobes if they are mirrored or upside down in the `lungs` of the CT."""
    remedy = "Check its names and its direction, or leave it out"
    for (side, lobe), mask in lobes.items():
        shares = {name: values_under(mask, lung).mean() for name, lung in lungs.items()}
        own_share, other_share = shares.pop(side, 0), sum(shares.values())
        # After surgery, part of a lobe may well reach across the midline.
        if other_share > max(3 * own_share, 0.2):
            raise InputError(
                f"The {side} {lobe} lobe of the lobe segmentation lies in the "
                f"{next(iter(shares))} lung, so its left and right seem to be swapped. {remedy}"
            )
    for upper, lower in ((_LUL, _LLL), (_RUL, _RLL)):
        if upper in lobes and lower in lobes:
            rise_mm = lobes[upper].center_lps_mm[2] - lobes[lower].center_lps_mm[2]
            if rise_mm < -_MOST_SAG_MM:
                raise InputError(
                    f"The {upper[0]} upper lobe of the lobe segmentation lies below the lower "
                    f"lobe. {remedy}"
                )


def identify_lobes(contours: Sequence[Contour], ct: Volume) -> Lobes:
    """Tell lobes by their names, by a known numbering or, if there are five, by where they lie."""
    by_size = sorted(contours, key=lambda contour: contour.mask.volume_mm3)
    # Of two with one lobe's name, such as "RUL" and "RUL bronchus", the larger is the lobe.
    lobes = {key: contour.mask for contour in by_size if (key := _lobe_named(contour.name))}
    if not lobes:
        large = [contour for contour in contours if contour.mask.volume_mm3 >= _STRAY_MM3]
        lobes = _by_number(large, ct) or _by_position(contours if len(contours) == 5 else large)
    return {key: _without_strays(mask) for key, mask in lobes.items()}


def _by_number(contours: Sequence[Contour], ct: Volume) -> dict[_Key, Mask]:
    """The lobes under the first known numbering that puts them where lobes lie, if one does."""
    masks = {contour.key: contour.mask for contour in contours}
    for first in _FIRST_LABELS:
        numbered = enumerate(_IN_ORDER, first)
        lobes = {key: masks[str(label)] for label, key in numbered if str(label) in masks}
        if len(lobes) < 2 or not _lie_as_lobes(lobes, ct):
            continue
        # Among other labels, they could be organs that happen to lie so.
        if len(lobes) == len(contours) or max(air_share(mask, ct) for mask in lobes.values()) > 0.5:
            return lobes
    return {}


def _lie_as_lobes(lobes: dict[_Key, Mask], ct: Volume) -> bool:
    centers = {key: mask.center_lps_mm for key, mask in lobes.items()}
    right, left = (
        [center[0] for key, center in centers.items() if key[0] == side]
        for side in ("right", "left")
    )
    # Where one lung is gone, the scan's middle stands in for it.
    middle = ct.grid.corners_lps_mm()[:, 0].mean()
    if min(left, default=middle) - max(right, default=middle) < 20:
        return False
    for (first, second), way in _LIES_TOWARDS.items():
        if first in centers and second in centers:
            offset = centers[first] - centers[second]
            if offset @ way < abs(offset[0]) / 2:
                return False
    return True


def _by_position(contours: Sequence[Contour]) -> dict[_Key, Mask]:
    if len(contours) != 5:
        raise InputError(
            "A lobe segmentation needs five labels, the numbering of TotalSegmentator or of "
            "lungmask's LTRCLobes, or segments with names such as 'right upper lobe' or 'RUL'; "
            f"this one has {len(contours)} without such names"
        )
    centers = {contour.mask: contour.mask.center_lps_mm for contour in contours}
    across = sorted(centers, key=lambda mask: centers[mask][0])
    *right_rest, right_upper = sorted(across[:3], key=lambda mask: centers[mask][2])
    right_middle, right_lower = sorted(right_rest, key=lambda mask: centers[mask][1])
    left_lower, left_upper = sorted(across[3:], key=lambda mask: centers[mask][2])
    masks = (left_upper, left_lower, right_upper, right_middle, right_lower)
    return dict(zip(_IN_ORDER, masks, strict=True))


def _lobe_named(name: str) -> _Key | None:
    words = set(re.findall("[a-z]+", name.lower()))
    sides: tuple[Side, ...] = ("right", "left")
    lobes: dict[Lobe, str] = {"upper": "superior", "middle": "middle", "lower": "inferior"}
    for side in sides:
        for lobe, synonym in lobes.items():
            spelled = {side, "lobe"} <= words and words & {lobe, synonym}
            if spelled or f"{side[0]}{lobe[0]}l" in words:
                return side, lobe
    return None


def _without_strays(mask: Mask) -> Mask:
    labels, sizes = components(mask.voxels)
    kept = sizes >= min(_STRAY_MM3 / mask.grid.voxel_mm3, sizes.max())
    return Mask(kept[labels], mask.grid).trimmed()
