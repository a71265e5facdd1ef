"""A chest CT turned into what else an archive holds: a whole body, one lung, a tilted gantry."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from LungCADLib.geometry.grid import AXIAL
from LungCADLib.geometry.resampling import resample_mask
from LungCADLib.geometry.volume import Volume

AIR_HU, TISSUE_HU = -1000, 35


def whole_body(chest, below_mm=800, above_mm=280, noise_hu=25):
    """With legs, a belly full of gas and stool, arms at its sides, and a head open to the air."""
    chest = chest.reoriented()
    grid, random = chest.grid, np.random.default_rng(0)
    step_mm, (count, rows, columns) = grid.spacing_mm[0], grid.shape
    below, above = round(below_mm / step_mm), round(above_mm / step_mm)
    margin = round(70 / grid.spacing_mm[2])
    voxels = np.pad(
        chest.voxels, [(below, above), (0, 0), (margin, margin)], constant_values=AIR_HU
    )
    top, belly = voxels[below + count - 1], _filled(voxels[below])
    center = np.argwhere(belly).mean(axis=0)
    y, x = (
        (axis - middle) * mm
        for axis, middle, mm in zip(
            np.ogrid[:rows, : columns + 2 * margin], center, grid.spacing_mm[1:], strict=True
        )
    )

    def disc(x_mm, y_mm, radius_mm):
        return (x - x_mm) ** 2 + (y - y_mm) ** 2 < radius_mm**2

    trachea = _filled(top) & (top < -800) & (np.abs(x) < 25)
    throat_y = np.broadcast_to(y, top.shape)[trachea].mean() if trachea.any() else -20
    arm_x = (
        np.abs(np.broadcast_to(x, top.shape)[_filled(voxels[below + count * 2 // 3])]).max() + 33
    )
    for at, plane in enumerate(voxels):
        down_mm, up_mm = (below - at) * step_mm, (at - below - count + 1) * step_mm
        if down_mm > 330:
            plane[disc(-85, 0, 70) | disc(85, 0, 70)] = TISSUE_HU
        elif down_mm > 0:
            plane[belly] = TISSUE_HU
            plane[disc(50, -35, 38) & (10 < down_mm < 80)] = AIR_HU
            stool = random.choice([AIR_HU, -850, -500], plane.shape, p=[0.6, 0.3, 0.1])
            colon = (disc(-95, 0, 28) | disc(95, 0, 28)) & (95 < down_mm < 260)
            plane[colon] = stool[colon]
        elif up_mm > 0:
            plane[_filled(top) if up_mm < 25 else disc(0, 0, 60 if up_mm < 100 else 95)] = TISSUE_HU
            plane[trachea & (up_mm < 30)] = AIR_HU
            plane[disc(0, throat_y, 9 if up_mm < 90 else 15) & (up_mm < 180)] = AIR_HU
            plane[(np.abs(x) < 14) & (y < throat_y) & (150 < up_mm < 190)] = AIR_HU
            plane[(disc(-28, -55, 16) | disc(28, -55, 16)) & (155 < up_mm < 190)] = AIR_HU
        if down_mm < 330 and up_mm < 0:
            plane[disc(-arm_x, 10, 36) | disc(arm_x, 10, 36)] = TISSUE_HU
        added = np.ones(plane.shape, bool)
        added[:, margin:-margin] = down_mm > 0 or up_mm > 0
        plane += (added * random.normal(0, noise_hu, plane.shape)).astype(np.int16)
    origin = grid.to_lps([-below, 0, -margin])
    return Volume(voxels, replace(grid, shape=voxels.shape, origin_lps_mm=origin))


def without_left_lung(chest, left_lung, shift_mm=45):
    """The cavity is filled, and the mediastinum and right lung are drawn over toward it."""
    chest = chest.reoriented()
    grid, voxels = chest.grid, chest.voxels.copy()
    voxels[resample_mask(left_lung, grid).voxels] = 15
    body = np.flatnonzero(_filled(voxels[len(voxels) // 2]).any(axis=0))
    middle, shift = body[[0, -1]].mean(), shift_mm / grid.spacing_mm[2]
    third = (middle - body[0]) / 3
    now = [0, middle - third, middle + shift, middle + 2.2 * third, grid.shape[2] - 1]
    before = [0, middle - third, middle, middle + 2.2 * third, grid.shape[2] - 1]
    source = np.rint(np.interp(np.arange(grid.shape[2]), now, before)).astype(int)
    return Volume(voxels[:, :, source], grid)


def tilted(chest, degrees):
    """As a tilted gantry samples it: each slice slopes, and lies straight above the last."""
    chest = chest.reoriented()
    grid, angle = chest.grid, np.radians(degrees)
    rise = np.tan(angle) * grid.spacing_mm[1] / grid.spacing_mm[0]
    heights = np.arange(grid.shape[0])[:, None] + rise * (
        np.arange(grid.shape[1]) - grid.shape[1] / 2
    )
    voxels = np.empty_like(chest.voxels)
    for row in range(grid.shape[1]):
        plane = chest.voxels[:, row].astype(np.float32)
        voxels[:, row] = ndimage.shift(plane, (-heights[0, row], 0), mode="nearest")
    direction = AXIAL.copy()
    direction[:, 1] = 0, np.cos(angle), np.sin(angle)
    return Volume(
        voxels,
        replace(
            grid,
            spacing_mm=grid.spacing_mm / [1, np.cos(angle), 1],
            origin_lps_mm=grid.to_lps([heights[0, 0], 0, 0]),
            direction=direction,
        ),
    )


def _filled(plane):
    labels, _ = ndimage.label(ndimage.binary_opening(plane > -500, iterations=2))
    return ndimage.binary_fill_holes(labels == np.bincount(labels[labels > 0]).argmax())
