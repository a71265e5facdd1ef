"""Placing and drawing the phantom's nodules."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.phantom_parts.body import coverage, paint
from LungCADLib.imaging.phantom_parts.lungs import LungTrees, depth_mm, with_walls
from LungCADLib.imaging.phantom_parts.trees import Tubes

Density = Literal["solid", "part-solid", "non-solid"]
Attachment = Literal["free", "wall", "vessel"]

SOLID_HU, GROUND_GLASS_HU = 35.0, -560.0
SOLID_PART_RATIO = 0.45

_SEARCH_MM = 12
_PLEURAL_MARGIN_MM = 4.0


@dataclass(frozen=True)
class NoduleSpec:
    """A nodule to draw. It moves from `near_lps_mm` to a spot that suits its attachment.

    The lungs' middles are near (-75, 10, 10) on the right and (80, 20, 10) on the left.
    """

    near_lps_mm: tuple[float, float, float]
    diameter_mm: float
    density: Density = "solid"
    attachment: Attachment = "free"


@dataclass(frozen=True)
class PhantomNodule:
    """A nodule as drawn: a gently lobulated ball, less what the chest wall cuts off."""

    center_lps_mm: np.ndarray
    diameter_mm: float
    density: Density
    attachment: Attachment
    mask: Mask


def place_nodule(spec: NoduleSpec, lungs_mm: Volume, trees: LungTrees) -> np.ndarray:
    near, radius_mm = np.array(spec.near_lps_mm, dtype=float), spec.diameter_mm / 2
    if radius_mm <= 0 or depth_mm(lungs_mm, near[None])[0] <= 0:
        raise ValueError(f"A nodule needs a size and a position inside the lungs: {spec}")
    if spec.attachment == "wall":
        outward = np.array([near[0], near[1], 0]) / np.hypot(near[0], near[1])
        ray = near + np.arange(-40, 150, 0.1)[:, None] * outward
        spots = ray[depth_mm(lungs_mm, ray) >= 0.7 * radius_mm][::-1]
    else:
        spots = _on_vessels(near, trees) if spec.attachment == "vessel" else _in_gaps(near, trees)
        spots = spots[depth_mm(lungs_mm, spots) >= radius_mm + _PLEURAL_MARGIN_MM]
    if not len(spots):
        raise ValueError(f"There is no room in the lung for {spec}")
    return spots[0]


def draw_nodule(
    spec: NoduleSpec,
    center_lps_mm: np.ndarray,
    chest: Volume,
    lung_share: np.ndarray,
    random: np.random.Generator,
) -> PhantomNodule:
    """Add a nodule to `chest`. Vessels stay visible through ground glass."""
    radius_mm, edge_mm = spec.diameter_mm / 2, float(chest.grid.spacing_mm.mean())
    box = chest.grid.box_around(center_lps_mm, 1.2 * radius_mm + 2 * edge_mm)
    grid, voxels_hu = chest.grid.cropped(box), chest.voxels[box]
    offsets = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)) - center_lps_mm
    from_center_mm = np.maximum(np.linalg.norm(offsets, axis=-1), 1e-6)
    waves = np.sin(offsets / from_center_mm[..., None] @ random.normal(0, 2.5, (3, 4)))
    from_center_mm /= 1 + 0.06 * waves.mean(axis=-1)

    inside = lung_share[box] > 0
    if spec.density != "solid":
        haze = coverage(from_center_mm - radius_mm, edge_mm + 1) * inside
        paint(voxels_hu, haze, np.maximum(voxels_hu, GROUND_GLASS_HU))
    if spec.density != "non-solid":
        solid_mm = radius_mm * (1 if spec.density == "solid" else SOLID_PART_RATIO)
        paint(voxels_hu, coverage(from_center_mm - solid_mm, edge_mm) * inside, SOLID_HU)
    mask = Mask((from_center_mm <= radius_mm) & (lung_share[box] >= 0.5), grid)
    return PhantomNodule(center_lps_mm, spec.diameter_mm, spec.density, spec.attachment, mask)


def _on_vessels(near: np.ndarray, trees: LungTrees) -> np.ndarray:
    """Points on the axes of vessels 2 to 3 mm wide, nearest first."""
    points, _ = trees.vessels.samples(2.0)
    points = points[(points[:, 3] > 1) & (points[:, 3] < 1.5), :3]
    return points[np.argsort(np.linalg.norm(points - near, axis=1))]


def _in_gaps(near: np.ndarray, trees: LungTrees) -> np.ndarray:
    """Points close by, first those farthest from any vessel or bronchus that CT shows well."""
    tubes = Tubes.joined([trees.vessels, with_walls(trees.bronchi)])
    points, _ = tubes.where(tubes.starts[:, 3] > 0.6).samples(2.0)
    steps = np.arange(-_SEARCH_MM, _SEARCH_MM + 1, 2)
    spots = near + np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    distances_mm, nearest = KDTree(points[:, :3]).query(spots)
    clearance_mm = distances_mm - points[nearest, 3] - 0.15 * np.linalg.norm(spots - near, axis=1)
    return spots[np.argsort(-clearance_mm, kind="stable")]
