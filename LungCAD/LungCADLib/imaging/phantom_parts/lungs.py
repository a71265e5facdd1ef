"""The phantom's vessels and airways."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.phantom_parts.body import FIELD_MM
from LungCADLib.imaging.phantom_parts.trees import Tubes, grow_tree

_TWIGS_PER_TREE = 2600
_SMALLEST_BRONCHUS_MM = 1.3
_CARINA = (-2.0, 10.0, 38.0, 8.0)


@dataclass(frozen=True)
class LungTrees:
    """The vessels and airways. `bronchi` and `central_airways` (with the trachea) are lumens."""

    vessels: Tubes
    bronchi: Tubes
    central_airways: Tubes


def grow_lung_trees(lungs_mm: Volume, random: np.random.Generator) -> LungTrees:
    vessels, bronchi = [], []
    central: list[tuple[Sequence[float], Sequence[float]]] = [
        ((0.0, -2.0, FIELD_MM[0] / 2 + 10, 8.5), _CARINA)
    ]
    for side in (-1, 1):
        artery_root, vein_root = np.array([side * 30, 0, 10.0]), np.array([side * 28, 14, -18.0])
        arteries = grow_tree(artery_root, _targets(lungs_mm, side, random), 6.0)
        vessels += [arteries, grow_tree(vein_root, _targets(lungs_mm, side, random), 5.5)]
        # The trunks reach back into the mediastinum, so that neither tree starts as a stump.
        trunks = np.array([[0, -14, 16, 9.0], [0, 0, -28, 8.0]])
        vessels.append(Tubes(trunks, np.array([[*artery_root, 6.0], [*vein_root, 5.5]])))
        large = arteries.where(arteries.starts[:, 3] > _SMALLEST_BRONCHUS_MM)
        bronchi.append(Tubes(_beside(large.starts), _beside(large.ends)))
        central.append((_CARINA, (*_beside(arteries.starts[:1])[0, :3], 5.5)))
    starts, ends = zip(*central, strict=True)
    return LungTrees(
        Tubes.joined(vessels), Tubes.joined(bronchi), Tubes(np.array(starts), np.array(ends))
    )


def with_walls(lumens: Tubes) -> Tubes:
    """The outer surface of airways."""
    starts, ends = lumens.starts.copy(), lumens.ends.copy()
    for rows in (starts, ends):
        rows[:, 3] += np.minimum(0.45 * rows[:, 3], 0.5 + 0.15 * rows[:, 3])
    return Tubes(starts, ends)


def depth_mm(lungs_mm: Volume, points_mm: np.ndarray) -> np.ndarray:
    """How far inside the lungs each point lies."""
    index = lungs_mm.grid.to_index(points_mm).T
    return -ndimage.map_coordinates(lungs_mm.voxels, index, order=1, mode="nearest")


def _targets(lungs_mm: Volume, side: int, random: np.random.Generator) -> np.ndarray:
    points = random.uniform(-0.5, 0.5, (12 * _TWIGS_PER_TREE, 3)) * FIELD_MM[::-1]
    points[:, 0] = side * np.abs(points[:, 0])
    return points[depth_mm(lungs_mm, points) > 2][:_TWIGS_PER_TREE]


def _beside(arteries: np.ndarray) -> np.ndarray:
    """The bronchi: each runs behind its artery, and narrows to nothing where CT would lose it."""
    rows, radii = arteries.copy(), arteries[:, 3]
    rows[:, 1] += 2.1 * radii
    rows[:, 3] = 0.8 * radii * np.clip((radii - _SMALLEST_BRONCHUS_MM) / 0.3, 0, 1)
    return rows
