"""How hazy an outline is. An outliner's card can widen solid and hazy outlines differently."""

import numpy as np

from LungCADLib.geometry.morphology import erode
from LungCADLib.geometry.patches import UNSEEN_HU
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import AERATED_HU, Mask, Volume

# From the first fullness to the second, a nodule turns from ground glass to solid.
_HAZY_TO_SOLID = (0.55, 0.95)


def haziness(patch: Volume, votes: Volume, spacing_mm: np.ndarray) -> float:
    """1 for ground glass and 0 for a solid or hollow nodule, in a scan with this spacing.

    The outline's density is set against what solid tissue of its shape would show. HU alone would
    mislead: a small solid nodule on thick slices is as faint as ground glass.
    """
    hu, inside = patch.voxels, votes.voxels >= votes.voxels.max() / 2
    lung = hu[~inside & (hu < -600) & (hu > UNSEEN_HU)]
    lung_hu, core = np.median(lung) if lung.size else -850.0, hu[erode(inside, 2)]
    if np.quantile(hu[inside], 0.9) > AERATED_HU and core.size and np.quantile(core, 0.3) < lung_hu:
        return 0.0  # A cavity's thin wall is blurred by the view, and is no haze.
    solid = smooth(Mask(inside, patch.grid), np.hypot(0.8, 0.4 * spacing_mm)).voxels
    filled = inside & (hu > lung_hu)
    fullness = (np.minimum(hu[filled], 0) - lung_hu).sum() / max(solid[filled].sum() * -lung_hu, 1)
    return float(np.interp(fullness, _HAZY_TO_SOLID, (1, 0)))
