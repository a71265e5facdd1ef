"""More to learn from: rated nodules as other scans would show them, and drawn plain cases."""

import numpy as np
from scipy import ndimage

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.nodules.closeup import Closeup
from LungCADLib.nodules.ratings import Ratings
from LungCADLib.studies.learning.degradation import add_noise, vary_scanner
from LungCADLib.training.traits.examples import RatedNodule

_DRAWN_TEXTURES = {"non-solid": 1.3, "part-solid": 2.8, "solid": 5.0}


def rescanned(nodule: RatedNodule, rng: np.random.Generator) -> Closeup:
    """The nodule with another kernel and dose, at times contrast, and another outline."""
    ct = nodule.ct
    if rng.random() < 0.3:
        soft_tissue = np.clip((smooth(ct, 1.0).voxels + 100) / 120, 0, 1)
        ct = Volume(ct.voxels + rng.uniform(30, 120) * soft_tissue, ct.grid)
    share = ndimage.gaussian_filter(nodule.mask.voxels.astype(float), 1, axes=(1, 2))
    inside = share > min(rng.uniform(0.25, 0.65), 0.9 * share.max())
    return Closeup.of(vary_scanner(ct, rng), Mask(inside, ct.grid))


def drawn(rng: np.random.Generator) -> tuple[Closeup, Ratings]:
    """A smooth ball whose type is beyond doubt, and its ratings.

    Readers rarely agree on "part-solid", and cavities and central calcium are rare, so real
    nodules alone would not teach the plain cases.
    """
    density = rng.choice(list(_DRAWN_TEXTURES), p=(0.25, 0.45, 0.3))
    least_mm = {"non-solid": 2.5, "part-solid": 4.5, "solid": 2.5}[density]
    radius_mm = np.exp(rng.uniform(np.log(least_mm), np.log(18)))
    step_mm = rng.uniform(0.6, 0.95)
    size = int(2 * (radius_mm + 7) / step_mm)
    fine = Grid((size,) * 3, np.full(3, step_mm), np.full(3, -step_mm * size / 2))
    offsets_mm = step_mm * (np.indices(fine.shape) - size / 2)
    distance_mm = np.linalg.norm(offsets_mm, axis=0)
    hu = np.full(fine.shape, rng.uniform(-920, -760))
    hu[distance_mm < radius_mm] *= rng.uniform(0.55, 0.88)
    for _ in range(rng.poisson(2)):  # Vessels pass through it.
        way, through_mm = rng.normal(size=3), rng.uniform(-radius_mm, radius_mm, (3, 1, 1, 1))
        aside = np.cross(offsets_mm - through_mm, way / np.linalg.norm(way), axisa=0)
        hu[np.linalg.norm(aside, axis=-1) < rng.uniform(0.4, 1.5)] = 30
    if density != "non-solid":
        core_mm = radius_mm if density == "solid" else rng.uniform(2, radius_mm - 2.2)
        aside_mm = rng.uniform(-0.4, 0.4, (3, 1, 1, 1)) * (radius_mm - core_mm)
        is_core = np.linalg.norm(offsets_mm - aside_mm, axis=0) < core_mm
        hu[is_core] = rng.uniform(-100, 220 if density == "solid" else 80)
    is_hollow = density == "solid" and radius_mm > 5 and rng.random() < 0.4
    if is_hollow:
        hu[distance_mm < radius_mm - rng.uniform(1.3, 0.5 * radius_mm)] = rng.uniform(-1000, -920)
    calcified = density == "solid" and not is_hollow and rng.random() < 0.35
    if calcified:
        hu[distance_mm < rng.uniform(0.45, 1) * radius_mm] = rng.uniform(800, 1600)
    grid = fine.with_spacing((rng.choice([0.8, 1.25, 2.0, 2.5, 3.0]), step_mm, step_mm))
    ct = resample(smooth(Volume(hu, fine), rng.uniform(0.2, 0.8)), grid, "area")
    outline = Volume(distance_mm < radius_mm + rng.uniform(-0.7, 0.5), fine)
    mask = Mask(resample(outline, grid, "area").voxels > 0.45, grid)
    ratings = Ratings(_DRAWN_TEXTURES[density], spiculation=1, calcium=float(calcified))
    return Closeup.of(add_noise(ct, rng.uniform(1, 50), rng), mask), ratings
