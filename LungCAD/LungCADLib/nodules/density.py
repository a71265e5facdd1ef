"""Whether a nodule is solid, part-solid or non-solid, and where its solid part is."""

import numpy as np
from scipy import ndimage

from LungCADLib.findings.types import Density
from LungCADLib.geometry.morphology import largest_component
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Mask, Volume

SOLID_HU = -350
MIN_SOLID_PART_MM = 2.5
# Opacity is 1 for soft tissue. The cuts were set against LIDC's texture ratings, on the
# outliner's training patients, and lean toward solid, which has the stricter follow-up.
SOLID_OPACITY = 0.75
SOLID_OPACITY_WITHOUT_CORE = 0.58
# Below this size, blur alone gives a solid nodule a hazy rim.
MIN_PART_SOLID_MM = 5.5


def classify_density(hu: Volume, mask: Mask) -> tuple[Density, Mask | None]:
    """The type and the solid part. `hu` and `mask` share one axial grid, with a margin."""
    measured = opacity(hu, mask)
    if measured >= SOLID_OPACITY:
        return "solid", mask
    core = _solid_core(hu, mask)
    if core and np.cbrt(6 / np.pi * mask.volume_mm3) >= MIN_PART_SOLID_MM:
        return "part-solid", core
    return (
        ("solid", mask) if core or measured >= SOLID_OPACITY_WITHOUT_CORE else ("non-solid", None)
    )


def opacity(hu: Volume, mask: Mask) -> float:
    """The density of the inner half, over what solid tissue of this shape would show.

    A small solid nodule on thick slices is as faint as ground glass, so HU alone would mislead.
    """
    around = hu.voxels[~mask.voxels & (hu.voxels < -600)]
    lung_hu = np.median(around) if around.size else -850.0
    fill = smooth(mask, np.hypot(0.8, 0.4 * mask.grid.spacing_mm)).voxels
    inner = mask.voxels & (fill >= np.median(fill[mask.voxels]))
    excess_hu = np.minimum(hu.voxels[inner], 100) - lung_hu
    return float(np.mean(excess_hu / (fill[inner] * -lung_hu)))


def _solid_core(hu: Volume, mask: Mask) -> Mask | None:
    """The largest solid piece. Vessels that cross ground glass are too thin to count."""
    solid = mask.voxels & (hu.voxels > SOLID_HU)
    width = np.maximum(np.rint(2.0 / mask.grid.spacing_mm[1:]).astype(int), 1)
    thick = ndimage.binary_opening(solid, np.ones((1, *width)))
    # The rim that opening took from the piece itself is given back.
    core = Mask(solid & ndimage.binary_dilation(largest_component(thick)), mask.grid)
    return core if core.volume_mm3 >= np.pi / 6 * MIN_SOLID_PART_MM**3 else None
