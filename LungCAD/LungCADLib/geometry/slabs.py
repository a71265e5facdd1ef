"""Finding the depth of what a click on a maximum-intensity view points at."""

import numpy as np

from LungCADLib.geometry.volume import Volume

# A nodule's inside is about level, so the middle of all within this of the brightest is taken.
_LEVEL_HU = 100


def brightest_through(volume: Volume, lps_mm: np.ndarray, slab_lps_mm: np.ndarray) -> np.ndarray:
    """The middle of the brightest stretch of the line `slab_lps_mm`, centred on the point."""
    count = int(2 * np.linalg.norm(slab_lps_mm) / volume.grid.spacing_mm.min()) + 1
    line = lps_mm + np.outer(np.linspace(-0.5, 0.5, count), slab_lps_mm)
    hu = volume.voxels[volume.grid.nearest_voxel(line)].astype(float)
    stretches = np.cumsum(np.diff(hu >= hu.max() - _LEVEL_HU, prepend=False))
    return line[stretches == stretches[hu.argmax()]].mean(axis=0)
