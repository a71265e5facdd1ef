"""The trachea and main bronchi, which join the two lungs."""

import numpy as np
from scipy import ndimage

from LungCADLib.geometry.morphology import components, dilate, erode
from LungCADLib.geometry.volume import Volume

LUMEN_HU = -850
TRACHEA_MM2 = (60, 900)
# Growth that spreads over this many trachea sections has broken into the parenchyma.
LEAK_RATIO = 4


def grow_airways(chest: Volume, air: np.ndarray, midline: float) -> np.ndarray:
    """The central airways within `air`. Empty where the scan shows no trachea.

    `midline` is the body's middle column, where the trachea still is when one lung is gone.
    """
    airways = np.zeros_like(air)
    lumen = air & (chest.voxels < LUMEN_HU)
    # Opening cuts the small bronchi, and the pinholes through which growth would leak.
    lumen &= dilate(erode(lumen))
    middle = np.flatnonzero(air.any(axis=(0, 1)))[[0, -1]].mean()
    found = _trachea_section(chest, air, middle) or _trachea_section(chest, air, midline)
    if found is None:
        return airways
    level, section = found
    airways[level] = section & lumen[level]

    free = np.pad(lumen & ~airways, 1)
    strides = np.array(free.strides) // free.itemsize
    neighbours = np.concatenate([strides, -strides])
    front = np.flatnonzero(np.pad(airways, 1))
    limit = LEAK_RATIO * np.count_nonzero(section)
    while 0 < len(front) <= limit:
        front = np.unique(front[:, None] + neighbours)
        front = front[free.flat[front]]
        free.flat[front] = False
    return air & dilate(lumen & ~free[1:-1, 1:-1, 1:-1], 2)


def _trachea_section(
    chest: Volume, air: np.ndarray, middle: float
) -> tuple[int, np.ndarray] | None:
    """The highest round, dark section near column `middle` that goes on for 10 mm below."""
    slice_mm, row_mm, column_mm = chest.grid.spacing_mm
    run = round(10 / slice_mm)
    levels = np.flatnonzero(air.any(axis=(1, 2)))
    for level in levels[: len(levels) // 3 : -1]:
        labels, sizes = components(air[level])
        best_offset_mm, best = 50.0, None
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            if not TRACHEA_MM2[0] < sizes[label] * row_mm * column_mm < TRACHEA_MM2[1]:
                continue
            section = labels == label
            offset_mm = abs((box[1].start + box[1].stop) / 2 - middle) * column_mm
            is_round = sizes[label] > 0.45 * max(section[box].shape) ** 2
            is_dark = np.percentile(chest.voxels[level][section], 25) < -900
            goes_on = air[max(level - run, 0)][section].mean() > 0.4
            # A lung's apex is round too, but widens at once.
            below = components(air[max(level - run, 0)])
            narrow = below[1][below[0][section]].max() < 2.5 * sizes[label]
            if is_round and is_dark and goes_on and narrow and offset_mm < best_offset_mm:
                best_offset_mm, best = offset_mm, section
        if best is not None:
            return int(level), best
    return None
