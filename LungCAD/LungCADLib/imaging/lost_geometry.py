"""Noticing that an image was saved without its spacing, origin or direction.

An array that is saved bare gets a spacing of 1 and an origin of 0, and nothing else marks it.
"""

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid

_PLAUSIBLE_VOXEL_MM = (0.02, 50.0)
_SCANNER_MATRICES = (512, 768, 1024)
# Scanners reconstruct a body on fields of about 100 to 850 mm, and tables move about 2 m.
_NARROWEST_FIELD_MM = 70.0
_LARGEST_SCAN_MM = (1000.0, 1000.0, 2500.0)


def spacing_warnings(grid: Grid, source: object) -> list[str]:
    """Refuse a spacing that no CT can have, and warn of one that looks left at its default."""
    low, high = _PLAUSIBLE_VOXEL_MM
    size_mm = np.sort(grid.spacing_mm * grid.shape)
    uncropped = has_scanner_matrix(grid)
    if (
        not np.all((grid.spacing_mm >= low) & (grid.spacing_mm <= high))
        or np.any(size_mm > _LARGEST_SCAN_MM)
        or (uncropped and size_mm[-1] < _NARROWEST_FIELD_MM)
    ):
        raise InputError(
            f"{source} has a voxel spacing of {_by(grid.spacing_mm)}, which cannot be a CT's in "
            f"mm: the scan would measure {_by(grid.spacing_mm * grid.shape)} mm. "
            "Convert the original series again"
        )
    if not (np.abs(grid.origin_lps_mm) < 1e5).all() or not abs(np.linalg.det(grid.direction)) > 0.1:
        raise InputError(f"{source} has an impossible origin or direction")
    if uncropped and has_default_spacing(grid):
        return [
            "The voxel spacing is exactly 1 mm on a scanner's own matrix, as when it was lost in "
            "saving. If so, every size is wrong and nodules may be missed: convert the original "
            "series again."
        ]
    return []


def mask_geometry_warnings(
    mask: Grid, ct: Grid, source: object, other: str = "its CT"
) -> list[str]:
    """Refuse a mask that has the CT's voxels but lost its geometry, and warn where that may be.

    Without a CT, the grid of some `other` mask can stand in for it.
    """
    corners = [grid.corners_lps_mm() for grid in (mask, ct)]
    ours, theirs = (np.array([points.min(axis=0), points.max(axis=0)]) for points in corners)
    voxel_mm = np.abs(ct.steps_lps_mm).sum(axis=1)
    if np.all(np.abs(ours - theirs) < voxel_mm):
        return []
    geometries = (
        f"spacing {_by(mask.spacing_mm)} and origin {point_text(mask.origin_lps_mm)}, where "
        f"{other} has {_by(ct.spacing_mm)} and {point_text(ct.origin_lps_mm)}"
    )
    if sorted(mask.shape) != sorted(ct.shape):
        if is_bare(mask) and not is_bare(ct):
            return [f"The mask {source} may have been saved without geometry: it has {geometries}"]
        return []
    if (
        is_bare(ct)
        or has_default_spacing(mask) > has_default_spacing(ct)
        or ct.origin_lps_mm.any() > mask.origin_lps_mm.any()
    ):
        raise InputError(
            f"The mask {source} or {other} was saved without geometry. They have the same number "
            f"of voxels, but the mask has {geometries}. Save both with the scan's spacing, "
            "origin and direction (in SimpleITK, with CopyInformation)"
        )
    return [f"The mask {source} has as many voxels as {other}, but another geometry: {geometries}"]


def has_scanner_matrix(grid: Grid) -> bool:
    """Whether the slices have a scanner's own size, as few cropped or resampled images do."""
    return sum(count in _SCANNER_MATRICES for count in grid.shape) > 1


def has_default_spacing(grid: Grid) -> bool:
    return bool(np.all(grid.spacing_mm == 1))


def point_text(lps_mm: np.ndarray) -> str:
    return "({:.0f}, {:.0f}, {:.0f})".format(*lps_mm)


def is_bare(grid: Grid) -> bool:
    return has_default_spacing(grid) and not grid.origin_lps_mm.any()


def _by(lengths_mm: np.ndarray) -> str:
    return " x ".join(f"{length:.4g}" for length in lengths_mm[::-1])
