"""The dense detector's first step: a network scores every cell of the lungs, at two scales."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from LungCADLib.detection.layout import CELL, decode_cells
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.patches import UNSEEN_HU, network_input
from LungCADLib.geometry.resampling import Interpolation, resample
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.models.loader import Model

LEAST_LOGIT = -2.0
# A lung is searched in bands of at most this height, which keeps the memory small.
BAND_VOXELS = 128
# A block reaches this many voxels past the lung, and past its band.
MARGIN_VOXELS, OVERLAP_VOXELS = 8, 12
_MULTIPLE = 2 * CELL


@dataclass(frozen=True)
class Level:
    """The CT at one voxel size, resampled piece by piece as it is needed."""

    source: Volume
    step_mm: float
    interpolation: Interpolation

    def cube(self, center_lps_mm: np.ndarray, shape: np.ndarray) -> Volume:
        direction = self.source.grid.direction
        origin = center_lps_mm - direction @ (self.step_mm * (shape - 1) / 2)
        grid = Grid(tuple(shape), np.full(3, self.step_mm), origin, direction)
        return resample(self.source, grid, self.interpolation, UNSEEN_HU)


@dataclass(frozen=True, eq=False)
class Proposal:
    center_lps_mm: np.ndarray
    diameter_mm: float
    logit: float
    level: Level


@dataclass(frozen=True)
class Block:
    """A piece of lung. It answers for the `band` of its height, in voxels from its middle."""

    level: Level
    center_lps_mm: np.ndarray
    shape: np.ndarray
    band: tuple[float, float]


def blocks_over(lung: Mask, level: Level) -> Iterator[Block]:
    """Blocks that cover a lung, each as narrow as the lung is at its height."""
    if lung.is_empty:
        return
    lung = lung.trimmed()
    depth, per_voxel = lung.grid.shape[0], lung.grid.spacing_mm / level.step_mm
    count = int(np.ceil(depth * per_voxel[0] / BAND_VOXELS))
    for start, stop in pairwise(np.linspace(0, depth, count + 1).astype(int)):
        band = lung.cropped((slice(start, stop), *(slice(0, size) for size in lung.grid.shape[1:])))
        if band.is_empty:
            continue
        grid = band.grid.cropped((slice(0, stop - start), *bounding_box(band.voxels)[1:]))
        size = grid.shape * per_voxel
        margins = 2 * np.array([OVERLAP_VOXELS, MARGIN_VOXELS, MARGIN_VOXELS])
        shape = _MULTIPLE * np.ceil((size + margins) / _MULTIPLE - 0.25).astype(int)
        reach = size[0] / 2 + CELL
        limits = (-np.inf if start == 0 else -reach, np.inf if stop == depth else reach)
        yield Block(level, grid.corners_lps_mm().mean(axis=0), shape, limits)


def propose(block: Block, model: Model) -> list[Proposal]:
    """A proposal for each cell of the block that scores above its neighbours."""
    level = block.level
    cube = level.cube(block.center_lps_mm, block.shape)
    inputs = network_input(cube.voxels)[None, None], np.log([[level.step_mm]])
    output = np.moveaxis(model.run("proposer", *inputs)[0][0], 0, -1)
    cells = np.argwhere(output[..., 0] > LEAST_LOGIT)
    around = np.pad(output[..., 0], 1, constant_values=-np.inf)
    for step in product(range(3), repeat=3):
        cells = cells[around[tuple((cells + 1).T)] >= around[tuple((cells + step).T)]]
    logits, moves, diameters = decode_cells(output[tuple(cells.T)], np.exp)
    middles = CELL * cells + (CELL - 1) / 2
    heights = middles[:, 0] - (block.shape[0] - 1) / 2
    centers = cube.grid.to_lps(middles + moves)
    return [
        Proposal(centers[row], float(diameters[row] * level.step_mm), float(logits[row]), level)
        for row in np.flatnonzero((heights > block.band[0]) & (heights < block.band[1]))
    ]
