"""A generated chest CT with known nodules, for the demo and for tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.imaging.hounsfield import store_hounsfield
from LungCADLib.imaging.phantom_parts.body import BLOOD_HU, Torso, build_torso, coverage, paint
from LungCADLib.imaging.phantom_parts.lungs import LungTrees, grow_lung_trees, with_walls
from LungCADLib.imaging.phantom_parts.nodules import (
    NoduleSpec,
    PhantomNodule,
    draw_nodule,
    place_nodule,
)
from LungCADLib.imaging.phantom_parts.trees import Tubes, tube_coverage

__all__ = [
    "DEFAULT_NODULES",
    "WALL_MASS",
    "NoduleSpec",
    "Phantom",
    "PhantomNodule",
    "chest_phantom",
]

DEFAULT_NODULES = (
    NoduleSpec((-78, -10, 62), 9.0),
    NoduleSpec((74, 10, 66), 14.0, "non-solid"),
    NoduleSpec((-85, 45, -35), 16.0, "part-solid"),
    NoduleSpec((100, 45, -30), 11.0, attachment="wall"),
    NoduleSpec((-90, -30, 5), 8.0, attachment="vessel"),
)
WALL_MASS = NoduleSpec((-95, 25, 10), 50.0, attachment="wall")

_AIR_HU, _PARENCHYMA_HU, _MARROW_HU, _CORTEX_HU = -1000.0, -865.0, 190.0, 750.0
_CORTEX_MM = 1.6
_BLUR_MM = 0.55


@dataclass(frozen=True)
class Phantom:
    """A generated CT in int16 HU, its nodules, and all that lies inside the pleura (`lungs`)."""

    volume: Volume
    nodules: tuple[PhantomNodule, ...]
    lungs: Mask


def chest_phantom(
    seed: int = 0,
    nodules: Sequence[NoduleSpec] = DEFAULT_NODULES,
    spacing_mm: float | Sequence[float] = (1.5, 1.0, 1.0),
    noise_hu: float = 18.0,
) -> Phantom:
    """Generate a chest. The seed sets vessels and noise; `spacing_mm` is (slice, row, column)."""
    tree_random, texture_random, nodule_random, noise_random = np.random.default_rng(seed).spawn(4)
    torso = build_torso()
    grid = torso.lungs_mm.grid.with_spacing(spacing_mm)
    trees = grow_lung_trees(torso.lungs_mm, tree_random)

    chest = _body(torso, grid)
    lung_share = coverage(resample(torso.lungs_mm, grid).voxels, _edge_mm(grid))
    _add_lungs(chest, lung_share, trees, texture_random)
    drawn = tuple(
        draw_nodule(
            spec, place_nodule(spec, torso.lungs_mm, trees), chest, lung_share, nodule_random
        )
        for spec in nodules
    )
    return Phantom(_scanned(chest, noise_hu, noise_random), drawn, Mask(lung_share >= 0.5, grid))


def _edge_mm(grid: Grid) -> float:
    return float(grid.spacing_mm.mean())


def _body(torso: Torso, grid: Grid) -> Volume:
    body = resample(torso.soft_tissue_hu, grid, "linear")
    bones_mm, skins_mm = resample(torso.bone_mm, grid), resample(torso.skin_mm, grid, "linear")
    edge_mm = _edge_mm(grid)
    # Slice by slice, the work stays in the processor's cache.
    for plane, bone_mm, skin_mm in zip(body.voxels, bones_mm.voxels, skins_mm.voxels, strict=True):
        paint(plane, coverage(bone_mm, edge_mm), _CORTEX_HU)
        paint(plane, coverage(bone_mm + _CORTEX_MM, edge_mm), _MARROW_HU)
        paint(plane, coverage(-skin_mm, edge_mm), _AIR_HU)
    return body


def _add_lungs(
    chest: Volume, lung_share: np.ndarray, trees: LungTrees, random: np.random.Generator
) -> None:
    box = bounding_box(lung_share > 0)
    part = chest.cropped(box)
    coarse = part.grid.with_spacing(3.0)
    # Lung is mottled, and denser toward the back of a patient who lies supine.
    mottle_hu = random.normal(_PARENCHYMA_HU, 12, coarse.shape)
    mottle_hu += np.linspace(-20, 20, coarse.shape[1])[:, None]
    lung_hu = resample(Volume(mottle_hu, coarse), part.grid, "linear").voxels
    for tubes, value_hu in [
        (with_walls(trees.bronchi), BLOOD_HU),
        (trees.bronchi, _AIR_HU),
        (trees.vessels, BLOOD_HU),
    ]:
        paint(lung_hu, tube_coverage(tubes, part.grid), value_hu)
    paint(part.voxels, lung_share[box], lung_hu)

    airways = trees.central_airways
    part = chest.cropped(
        chest.grid.box_around(np.vstack([airways.starts, airways.ends])[:, :3], 40)
    )
    paint(part.voxels, tube_coverage(with_walls(airways), part.grid), BLOOD_HU)
    # The widest bronchi are opened again, through the wall that has just capped them.
    lumens = Tubes.joined([airways, trees.bronchi.where(trees.bronchi.starts[:, 3] > 4.2)])
    paint(part.voxels, tube_coverage(lumens, part.grid), _AIR_HU)


def _scanned(chest: Volume, noise_hu: float, random: np.random.Generator) -> Volume:
    """Add noise and then blur, which makes the noise grainy as a reconstruction does."""
    impulse = np.zeros((15, 15, 15), dtype=np.float32)
    impulse[7, 7, 7] = 1
    response = smooth(Volume(impulse, Grid(impulse.shape, chest.grid.spacing_mm)), _BLUR_MM)
    white_hu = noise_hu / float(np.linalg.norm(response.voxels))
    for plane in chest.voxels:
        plane += white_hu * random.standard_normal(plane.shape, dtype=np.float32)
    voxels = np.empty(chest.grid.shape, dtype=np.int16)
    for plane, target in zip(smooth(chest, _BLUR_MM).voxels, voxels, strict=True):
        store_hounsfield(plane, target)
    return Volume(voxels, chest.grid)
