"""Bringing masks from different grids onto one."""

from collections.abc import Iterable, Sequence

import numpy as np

from LungCADLib.geometry.grid import Box, Grid
from LungCADLib.geometry.resampling import resample_mask
from LungCADLib.geometry.volume import Mask


def finest(grids: Iterable[Grid]) -> Grid:
    """The grid with the smallest voxels; of those that differ only by rounding, the first."""
    grids = list(grids)
    smallest_mm3 = min(grid.voxel_mm3 for grid in grids)
    return next(grid for grid in grids if grid.voxel_mm3 <= 1.01 * smallest_mm3)


def covering(lattice: Grid, grids: Iterable[Grid], margin: int = 0) -> Grid:
    """The part of `lattice`, continued past its edges if need be, that covers all of `grids`."""
    index = lattice.to_index(np.concatenate([grid.corners_lps_mm() for grid in grids]))
    # A grid that is off by rounding must not claim a further voxel.
    start = np.floor(index.min(axis=0) + 0.75).astype(int)
    stop = np.maximum(np.ceil(index.max(axis=0) + 0.25).astype(int), start + 1)
    return lattice.cropped(
        tuple(slice(a - margin, b + margin) for a, b in zip(start, stop, strict=True))
    )


def place(mask: Mask, grid: Grid) -> Mask:
    """`mask` on `grid`. One that would fall between coarser voxels keeps the nearest."""
    placed = resample_mask(mask, grid)
    if placed.is_empty and placed.voxels.size and not mask.is_empty:
        inside = np.argwhere(mask.voxels)
        middle_lps_mm = mask.grid.to_lps(inside[len(inside) // 2])
        placed.voxels[grid.nearest_voxel(middle_lps_mm)] = grid.contains(middle_lps_mm)
    return placed


def place_in_box(mask: Mask, grid: Grid) -> tuple[Box, np.ndarray]:
    """The box of `grid` that `mask` reaches, and its voxels there."""
    box = grid.box_around(mask.grid.corners_lps_mm())
    return box, place(mask, grid.cropped(box)).voxels


def overlay(
    masks: Sequence[Mask], lattice: Grid | None = None, margin: int = 0
) -> tuple[np.ndarray, Grid]:
    """The masks stacked on one small grid, whose voxels are `lattice`'s or else the finest."""
    grids = [mask.grid for mask in masks]
    grid = covering(lattice or finest(grids), grids, margin)
    return np.stack([place(mask, grid).voxels for mask in masks]), grid


def unite(masks: Sequence[Mask]) -> Mask:
    if len(masks) == 1:
        return masks[0]
    stack, grid = overlay(masks)
    return Mask(np.logical_or.reduce(stack), grid)


def shared_mm3(first: Mask, second: Mask) -> float:
    """The volume that two masks have in common."""
    fine, other = (first, second)
    if finest([first.grid, second.grid]) is second.grid:
        fine, other = second, first
    return (
        int(np.count_nonzero(fine.voxels & resample_mask(other, fine.grid).voxels))
        * fine.grid.voxel_mm3
    )


def assign_layers(masks: Sequence[Mask]) -> list[int]:
    """For each mask the first layer in which it overlaps no earlier one, as Slicer packs them."""
    layers: list[int] = []
    for mask in masks:
        taken = {
            layer
            for layer, earlier in zip(layers, masks, strict=False)
            if shared_mm3(mask, earlier) > 0
        }
        layers.append(min(set(range(len(taken) + 1)) - taken))
    return layers
