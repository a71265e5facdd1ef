"""Dense lung: lung that holds no air and is no marked nodule, where a nodule could hide."""

from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np
from scipy import ndimage

from LungCADLib.geometry.morphology import components, dilate
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Mask
from LungCADLib.guidelines.facts import Point, Side
from LungCADLib.other_findings.shape import ChestImages, Measurement, OtherFinding

MIN_OPACITY_ML = 20
# Smaller patches count together, as in a viral pneumonia.
MIN_PATCH_ML = 2
# The network sees a nodule this many voxels of 2 mm larger than its outline.
_NODULE_MARGIN = 3


class Opacity(OtherFinding):
    """One region of dense lung. Ids are O1, O2 and so on, from the largest down."""

    kind = "opacities"
    title = "Dense lung"
    code = "DCM^112001^Opacity"
    color = (0.85, 0.3, 0.85)
    counts_unless_rejected = True

    center_lps_mm: Point
    side: Side
    volume_ml: float

    @classmethod
    def find(cls, chest: ChestImages) -> list[tuple[Self, Mask]]:
        regions = dense_regions(chest.opaque, chest.lungs, chest.nodules)
        return [
            (
                cls(
                    id=f"O{number}",
                    side=side,
                    volume_ml=round(region.volume_mm3 / 1000, 1),
                    center_lps_mm=tuple(_deepest_point(region)),
                ),
                region,
            )
            for number, (side, region) in enumerate(regions, 1)
        ]

    @property
    def label(self) -> str:
        return f"{self.id} dense lung"

    @property
    def sentence(self) -> str:
        return (
            f"Dense lung: {self.volume_ml:.0f} ml of the {self.side} lung holds no air, as in "
            "consolidation, collapse or fluid."
        )

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        return (Measurement("Volume", self.volume_ml, "mL"),)

    @property
    def warning(self) -> str:
        return (
            f"Dense lung {self.id} ({self.volume_ml:.0f} ml, {self.side} lung): a nodule or a "
            "mass could hide in this opacity."
        )


def dense_regions(
    opaque: Mask, lungs: Mapping[Side, Mask], nodules: Iterable[Mask]
) -> list[tuple[Side, Mask]]:
    """The regions of opaque lung outside the nodules, the largest first.

    `opaque` and `lungs` share one grid.
    """
    grid, voxels = opaque.grid, opaque.voxels.copy()
    for nodule in nodules:
        box = grid.box_around(nodule.grid.corners_lps_mm(), _NODULE_MARGIN * grid.spacing_mm[0])
        if voxels[box].any():
            covered = resample(nodule, grid.cropped(box), "area", 0.0).voxels > 0.1
            voxels[box] &= ~dilate(covered, _NODULE_MARGIN)
    regions = [
        (side, region)
        for side, lung in lungs.items()
        for region in _regions(Mask(voxels & lung.voxels, grid))
    ]
    return sorted(regions, key=lambda pair: -pair[1].volume_mm3)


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
