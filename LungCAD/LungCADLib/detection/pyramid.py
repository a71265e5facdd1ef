"""The chest at several voxel sizes, from which the detector's networks take their patches.

A patch is a plain slice of one level, so thousands cost a few milliseconds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungCADLib.detection.candidates import Candidate
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.patches import DENSEST_HU, UNSEEN_HU
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume

STEPS_MM = 1.5 ** np.arange(7)
PADDING = 18
# Levels hold bytes: 0 is beyond the scan, and 1 to 255 span air to bone.
_HU_PER_CODE = (DENSEST_HU + 1100) / 254
HU_OF_CODE = np.array([UNSEEN_HU, *(-1100 + _HU_PER_CODE * np.arange(255))], dtype=np.float32)


@dataclass(frozen=True)
class View:
    """A network's patch size, and how many voxels a candidate should span in it."""

    size: int
    voxels_across: float


SCREENER_VIEW = View(12, 5.5)
RESCORER_VIEW = View(32, 10)


@dataclass(frozen=True)
class Pyramid:
    levels: tuple[np.ndarray, ...]
    grids: tuple[Grid, ...]

    @classmethod
    def of(cls, chest: Volume) -> "Pyramid":
        """`chest` has 1 mm voxels."""
        volumes = [chest]
        for step_mm in STEPS_MM[1:]:
            volumes.append(resample(volumes[-1], chest.grid.with_spacing(step_mm), "area"))
        return cls(
            tuple(_encode(one.voxels) for one in volumes), tuple(one.grid for one in volumes)
        )

    def locate(self, candidates: Sequence[Candidate], view: View) -> np.ndarray:
        """A row per candidate: its level, then its patch's first voxel there."""
        wanted_mm = np.array([one.diameter_mm for one in candidates]) / view.voxels_across
        centers = np.array([one.center_lps_mm for one in candidates]).reshape(-1, 3)
        places = np.zeros((len(candidates), 4), dtype=int)
        places[:, 0] = np.abs(np.log(wanted_mm[:, None] / STEPS_MM)).argmin(axis=1)
        for level, grid in enumerate(self.grids):
            rows = places[:, 0] == level
            # The tolerance settles a centre that falls on a voxel's middle the same way each time.
            index = np.floor(grid.to_index(centers[rows]) + 1e-3).clip(0, np.array(grid.shape) - 1)
            places[rows, 1:] = index + PADDING + 1 - view.size // 2
        return places

    def patches(self, places: np.ndarray, view: View) -> np.ndarray:
        """Bytes, shaped as a batch with one channel. HU_OF_CODE turns them into HU."""
        size = view.size
        cubes = [self.levels[n][k : k + size, j : j + size, i : i + size] for n, k, j, i in places]
        return np.stack(cubes)[:, None]


def _encode(hu: np.ndarray) -> np.ndarray:
    codes = np.zeros(np.add(hu.shape, 2 * PADDING), dtype=np.uint8)
    inside = codes[(slice(PADDING, -PADDING),) * 3]
    for plane, target in zip(hu, inside, strict=True):
        target[...] = ((plane + np.float32(1100)) / np.float32(_HU_PER_CODE) + 1.5).clip(1, 255)
    return codes
