"""The chest at several voxel sizes, from which the cascade's networks take their patches.

A patch is a plain slice of one level, so thousands cost a few milliseconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungCADLib.detection.paper.candidates import Candidate
from LungCADLib.geometry.patches import encode_hu
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume


@dataclass(frozen=True)
class PatchView:
    """A network's patch size, and how many voxels a candidate should span in it."""

    size: int
    voxels_across: float


class Pyramid:
    def __init__(self, chest: Volume, steps_mm: Sequence[float], largest_patch: int) -> None:
        self._steps_mm, self._padding = np.array(steps_mm), largest_patch // 2 + 2
        self._levels, self._grids, level = [], [], chest
        for step_mm in steps_mm:
            if step_mm != level.grid.spacing_mm[0]:
                level = resample(level, chest.grid.with_spacing(step_mm), "area")
            codes = np.stack([encode_hu(plane) for plane in level.voxels])
            self._levels.append(np.pad(codes, self._padding))
            self._grids.append(level.grid)

    def locate(self, candidates: Sequence[Candidate], view: PatchView) -> np.ndarray:
        """A row per candidate: its level, then its patch's first voxel there."""
        wanted_mm = np.array([spot.diameter_mm for spot in candidates]) / view.voxels_across
        centers = np.array([spot.center_lps_mm for spot in candidates]).reshape(-1, 3)
        places = np.zeros((len(candidates), 4), dtype=int)
        places[:, 0] = np.abs(np.log(wanted_mm[:, None] / self._steps_mm)).argmin(axis=1)
        for level, grid in enumerate(self._grids):
            rows = places[:, 0] == level
            # The tolerance settles a centre that falls on a voxel's middle the same way each time.
            index = np.floor(grid.to_index(centers[rows]) + 1e-3).clip(0, np.array(grid.shape) - 1)
            places[rows, 1:] = index + self._padding + 1 - view.size // 2
        return places

    def patches(self, places: np.ndarray, view: PatchView) -> np.ndarray:
        """Bytes, shaped as a batch with one channel. HU_OF_CODE turns them into HU."""
        size = view.size
        cubes = [self._levels[n][k : k + size, j : j + size, i : i + size] for n, k, j, i in places]
        return np.stack(cubes)[:, None]
