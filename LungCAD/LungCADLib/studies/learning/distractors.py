"""Made-up opacities that are not nodules: scars, bands, thick pleura, haze and specks.

A few scans hold few of them, and a network that had only seen nodules implanted would learn
that anything added to a lung is one.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.studies.learning.implants import Graft

# Ranges of the three half-axes in mm, and of the HU above lung.
_KINDS = {
    "strand": (((0.6, 1.8), (0.6, 2.0), (9, 22)), (450, 900)),
    "band": (((0.5, 1.4), (3, 9), (10, 22)), (350, 900)),
    "sheet": (((0.4, 0.9), (12, 22), (12, 22)), (200, 700)),
    "haze": (((8, 20), (14, 22), (16, 22)), (40, 130)),
    "speck": (((0.5, 1.0),) * 3, (400, 900)),
}


def draw_distractor(rng: np.random.Generator) -> Graft:
    kind = rng.choice(list(_KINDS), p=(0.33, 0.3, 0.12, 0.1, 0.15))
    half_axes, contrast = _KINDS[kind]
    radii_mm = np.array([rng.uniform(*limits) for limits in half_axes])
    spacing_mm = np.clip(radii_mm / 5, 0.4, 1.2)
    bend_mm = 0.2 * radii_mm.max()
    reach_mm = 1.4 * radii_mm + np.array([1.5 * bend_mm, 1.5 * bend_mm, 0]) + 1.5
    shape = np.ceil(2 * reach_mm / spacing_mm).astype(int)
    u, v, w = np.ogrid[tuple(slice(-r, r, n * 1j) for r, n in zip(reach_mm, shape, strict=True))]

    def wave() -> np.ndarray:
        angle = w / radii_mm[2] * rng.uniform(1, 3.5) + rng.uniform(0, 2 * np.pi)
        return rng.uniform(0, bend_mm) * np.sin(angle)

    radius = np.sqrt(
        ((u - wave()) / radii_mm[0]) ** 2
        + ((v - wave()) / radii_mm[1]) ** 2
        + (w / radii_mm[2]) ** 2
    )
    roughness = ndimage.gaussian_filter(rng.normal(size=shape), 2 / spacing_mm, mode="wrap")
    radius *= 1 + rng.uniform(0, 0.2) * roughness / roughness.std()
    body = np.clip(1.2 - radius, 0, 1) if kind == "haze" else (radius < 1).astype(float)
    body = ndimage.gaussian_filter(body, 0.45 / spacing_mm).astype(np.float32)

    direction = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    grid = Grid(tuple(shape), 2 * reach_mm / (shape - 1), -direction @ reach_mm, direction)
    diameter_mm = float(ball_diameter_mm(body.sum() * grid.voxel_mm3))
    return Graft(
        "none", Volume(body * rng.uniform(*contrast), grid), Volume(body, grid), diameter_mm
    )
