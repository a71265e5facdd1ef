"""The lung that holds no air and is no marked nodule, where a nodule could hide."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from LungCADLib.anatomy.chest import Chest
from LungCADLib.findings.types import Opacity
from LungCADLib.geometry.morphology import components, dilate
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Mask

MIN_OPACITY_ML = 20
# Smaller patches count together, as in a viral pneumonia.
MIN_PATCH_ML = 2
# The network sees a nodule this many voxels of 2 mm larger than its outline.
_NODULE_MARGIN = 3


def find_opacities(chest: Chest, nodules: Iterable[Mask]) -> list[tuple[Opacity, Mask]]:
    """Each region with its mask, from the largest down."""
    grid, opaque = chest.opaque.grid, chest.opaque.voxels.copy()
    for nodule in nodules:
        box = grid.box_around(nodule.grid.corners_lps_mm(), _NODULE_MARGIN * grid.spacing_mm[0])
        if opaque[box].any():
            covered = resample(nodule, grid.cropped(box), "area", 0.0).voxels > 0.1
            opaque[box] &= ~dilate(covered, _NODULE_MARGIN)
    regions = [
        (side, region)
        for side, lung in chest.lungs.by_side.items()
        for region in _regions(Mask(opaque & lung.voxels, grid))
    ]
    regions.sort(key=lambda pair: -pair[1].volume_mm3)
    return [
        (
            Opacity(
                id=f"O{number}",
                side=side,
                volume_ml=round(region.volume_mm3 / 1000, 1),
                center_lps_mm=tuple(_deepest_point(region)),
            ),
            region,
        )
        for number, (side, region) in enumerate(regions, 1)
    ]


def _regions(opaque: Mask) -> list[Mask]:
    """Each large piece by itself, and then the patches as one."""
    if opaque.volume_mm3 < 1000 * MIN_OPACITY_ML:
        return []
    opaque = opaque.trimmed()
    pieces, sizes = components(opaque.voxels)
    sizes_ml = sizes * opaque.grid.voxel_mm3 / 1000
    is_patch = (sizes_ml >= MIN_PATCH_ML) & (sizes_ml < MIN_OPACITY_ML)
    regions = [pieces == piece for piece in np.flatnonzero(sizes_ml >= MIN_OPACITY_ML)]
    if sizes_ml[is_patch].sum() >= MIN_OPACITY_ML:
        regions.append(is_patch[pieces])
    return [Mask(voxels, opaque.grid).trimmed() for voxels in regions]


def _deepest_point(region: Mask) -> np.ndarray:
    """Where to look. The centre of a crescent of fluid would lie outside it."""
    fill = ndimage.uniform_filter(region.voxels.astype(np.float32), 9, mode="constant")
    deep = np.argwhere(region.voxels & (fill > 0.9 * fill[region.voxels].max()))
    return region.grid.to_lps(deep[np.linalg.norm(deep - deep.mean(axis=0), axis=1).argmin()])
