"""Bowel gas that joins a lung through a thin diaphragm. The stool in it would pass for masses."""

import numpy as np

from LungCADLib.geometry.morphology import components, dilate, erode
from LungCADLib.geometry.volume import Volume

# The diaphragm shows above this even where it is thinner than a voxel.
DIAPHRAGM_HU = -650
GAS_HU = -960
MIN_POCKET_MM3, MAX_POCKET_MM3 = 2_000, 300_000
MAX_SCRAP_MM3 = 100_000
_GROWTH_STEPS = 8


def without_bowel(chest: Volume, air: np.ndarray) -> np.ndarray:
    """`air` without the walled-off pockets of pure gas that lie below nearly all of the lungs."""
    labels, sizes = components(erode(air & (chest.voxels < DIAPHRAGM_HU)))
    sizes_mm3 = sizes * chest.grid.voxel_mm3
    lung = (sizes_mm3 > MAX_POCKET_MM3)[labels]
    from_below = np.cumsum(lung.sum(axis=(1, 2)))
    base = np.searchsorted(from_below, 0.01 * from_below[-1])
    below = np.bincount(labels[:base].ravel(), minlength=len(sizes))
    pockets = [
        label
        for label in np.flatnonzero((sizes_mm3 > MIN_POCKET_MM3) & (below > 0.7 * sizes))
        if np.median(chest.voxels[labels == label]) < GAS_HU
    ]
    if not pockets:
        return air
    gas = np.isin(labels, pockets)
    for _ in range(_GROWTH_STEPS):
        lung |= dilate(lung) & air & ~gas
        gas |= dilate(gas) & air & ~lung
    # Scraps that hung on the lungs only by way of the gas go with it.
    labels, sizes = components(air & ~gas)
    scraps = sizes * chest.grid.voxel_mm3 < MAX_SCRAP_MM3
    scraps &= np.bincount(labels[dilate(gas)], minlength=len(sizes)) > 0
    return air & ~gas & ~scraps[labels]
