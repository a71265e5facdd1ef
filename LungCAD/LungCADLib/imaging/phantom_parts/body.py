"""The phantom's torso, as signed distances (negative inside) on a coarse grid."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume

FIELD_MM = np.array([318.0, 264.0, 348.0])
FAT_HU, MUSCLE_HU, BLOOD_HU, LIVER_HU = -100.0, 45.0, 40.0, 58.0

_STEP_MM = 3.0
Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Torso:
    skin_mm: Volume
    bone_mm: Volume
    lungs_mm: Volume
    soft_tissue_hu: Volume


def build_torso() -> Torso:
    shape = np.rint(FIELD_MM / _STEP_MM)
    grid = Grid(tuple(shape), np.full(3, _STEP_MM), -(shape[::-1] - 1) / 2 * _STEP_MM)
    z, y, x = np.meshgrid(
        *((np.arange(n, dtype=np.float32) - (n - 1) / 2) * _STEP_MM for n in grid.shape),
        indexing="ij",
        sparse=True,
    )

    def ellipsoid(center: Triple, radii: Triple, power: float = 2.0) -> np.ndarray:
        terms = (
            np.abs((axis - middle) / radius) ** power
            for axis, middle, radius in zip((x, y, z), center, radii, strict=True)
        )
        return _as_distance(reduce(np.add, terms) ** (1 / power) - 1)

    def column(center_x: float, center_y: float | np.ndarray, radius: float) -> np.ndarray:
        return np.hypot(x - center_x, y - center_y) - radius

    ribcage = _union(
        [ellipsoid((side * 54, 2, -95), (84, 90, 232), 2.4) for side in (-1, 1)], blend_mm=14
    )
    spine_y = 58 - 6e-4 * z**2
    vertebra = column(0, spine_y, 17)
    heart = ellipsoid((20, -30, -48), (62, 47, 56))
    # The aortic arch is half a ring, and its two limbs run down from it.
    along = 0.36 * (x - 8) + 0.93 * (y - 4)
    across = 0.93 * (x - 8) - 0.36 * (y - 4) - 5
    aorta = np.hypot(np.hypot(along, np.maximum(z - 38, 0)) - 36, across) - 13
    aorta = np.maximum(aorta, np.minimum(-along, -30 - z))
    abdomen = _union(
        [
            ellipsoid((-56, -14, -175), (98, 112, 104), 2.2),
            ellipsoid((60, -14, -182), (92, 112, 96), 2.2),
        ],
        blend_mm=10,
    )
    midline = np.abs(x) - (5 + 19 * np.exp(-(((y - 8) / 48) ** 2)))
    mediastinum = _union([midline, heart - 3, aorta - 2, vertebra - 4], blend_mm=10)
    lungs = -_union([-ribcage, mediastinum, abdomen, z + 138], blend_mm=7)

    from_rib = (z - 0.38 * y + 12.5) % 25 - 12.5
    ribs = np.maximum(np.hypot(ribcage - 7, 0.65 * from_rib) - 4.5, 14 - np.abs(x))
    ribs = np.maximum(ribs, np.minimum(-55 - y, 48 - np.abs(x)))  # Cartilage, in front.
    from_disc = np.abs(z % 25 - 12.5)
    arch = np.abs(column(0, spine_y + 26, 11)) - 3
    spinous = np.maximum(np.abs(x) - 3, np.abs(y - spine_y - 45) - 9)
    spine = np.maximum(_union([vertebra, arch, spinous], blend_mm=3), 2.5 - from_disc)
    sternum = np.maximum(
        np.hypot(0.4 * x, ribcage - 7) - 6, np.maximum(y + 30, np.abs(z - 15) - 85)
    )
    bone = reduce(np.minimum, [ribs, spine, sternum])

    skin = ellipsoid((0, 4, -40), (166, 121, 420), 2.6)
    soft_hu = np.full(grid.shape, FAT_HU, dtype=np.float32)
    for distance_mm, value_hu in [
        (skin + 11, MUSCLE_HU),
        (np.abs(ribcage - 17) - 1.2, FAT_HU),
        (np.maximum(ribcage + 1, np.abs(x) - 34), FAT_HU / 2),
        (np.maximum(abdomen, ribcage), LIVER_HU),
        (np.minimum(heart, aorta), BLOOD_HU),
        (vertebra, MUSCLE_HU + 30),
    ]:
        paint(soft_hu, coverage(distance_mm, _STEP_MM), value_hu)
    return Torso(
        *(Volume(field.astype(np.float32), grid) for field in (skin, bone, lungs, soft_hu))
    )


def coverage(distance_mm: np.ndarray, edge_mm: float) -> np.ndarray:
    """The share of each voxel that lies inside a surface."""
    share = distance_mm * (-1 / edge_mm)
    share += 0.5
    return np.clip(share, 0, 1, out=share)


def paint(voxels_hu: np.ndarray, share: np.ndarray, value_hu: float | np.ndarray) -> None:
    change = value_hu - voxels_hu
    change *= share
    voxels_hu += change


def _as_distance(level: np.ndarray) -> np.ndarray:
    slope = np.sqrt(sum(part**2 for part in np.gradient(level, _STEP_MM)))
    return level / np.maximum(slope, 1e-3)


def _union(distances_mm: list[np.ndarray], blend_mm: float) -> np.ndarray:
    """The shapes joined, with the creases between them rounded."""

    def join(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        closeness = np.maximum(blend_mm - np.abs(first - second), 0)
        return np.minimum(first, second) - closeness**2 / (4 * blend_mm)

    return reduce(join, distances_mm)
