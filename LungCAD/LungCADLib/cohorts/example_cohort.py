"""A generated cohort with a study file, for trying studies out. It says nothing of real nodules."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from LungCADLib.cohorts.lidc_cohort import COHORT_FILE
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.tables import write_table

STUDY_FILE = "study.toml"
NODULES = 90
_SPACINGS_MM = {"A": (1.25, 0.8, 0.8), "B": (2.5, 0.9, 0.9)}
_FIELD_MM = 48
_STUDY = f"""\
# A first study, on generated nodules. docs/study-reference.md has every setting.
kind = "classification"
name = "Example on generated nodules"
folds = 5

[cohort]
table = "{COHORT_FILE}"

[external]
column = "centre"
values = ["B"]

[route_a]

[route_b]
classifiers = ["logistic", "lightgbm"]
"""


def write_example_cohort(folder: Path) -> None:
    """Write a generated cohort and a study file for it.

    Two centres and two readers. Malignant nodules tend to be larger, rougher and hazier.
    """
    rng, rows = np.random.default_rng(0), []
    for number in range(NODULES):
        is_malignant, centre = number % 2, "AAB"[number % 3]
        spacing_mm = np.array(_SPACINGS_MM[centre])
        grid = Grid(tuple(np.ceil(_FIELD_MM / spacing_mm)), spacing_mm)
        offsets_mm = (np.indices(grid.shape).T - (np.array(grid.shape) - 1) / 2) * spacing_mm
        radius_mm = min(rng.lognormal(1.45 + 0.2 * is_malignant, 0.25), 10)
        roughness_mm = radius_mm * rng.uniform(0.03, 0.13) * (1 + is_malignant)
        depth_mm = radius_mm - np.linalg.norm(offsets_mm, axis=-1).T
        depth_mm += roughness_mm * _waves(rng, grid, 3)
        dense_hu = rng.normal(20 - 90 * is_malignant, 50) + 25 * _waves(rng, grid, 1.5)
        hu = -850 + (dense_hu + 850) / (1 + np.exp(-2 * depth_mm)) + rng.normal(0, 30, grid.shape)
        images = {"image": Volume(hu.astype(np.int16), grid)}
        for reader in ("mask_1", "mask_2"):
            labels, _ = ndimage.label(depth_mm > rng.normal(0, 0.3))
            images[reader] = Mask(labels == labels.flat[depth_mm.argmax()], grid)
        files = {column: f"{number + 1}-{column}.nrrd" for column in images}
        for column, image in images.items():
            write_volume(image, folder / files[column])
        label, age = ("benign", "malignant")[is_malignant], rng.normal(60 + 5 * is_malignant, 8)
        ids = {"id": f"nodule-{number + 1}", "patient": f"patient-{number + 1}"}
        rows.append(ids | files | {"label": label, "centre": centre, "age": str(round(age))})
    write_table(folder / COHORT_FILE, rows)
    (folder / STUDY_FILE).write_text(_STUDY, encoding="utf-8")


def _waves(rng: np.random.Generator, grid: Grid, scale_mm: float) -> np.ndarray:
    """Smooth noise with a spread of 1."""
    noise = ndimage.gaussian_filter(
        rng.normal(size=grid.shape), scale_mm / grid.spacing_mm, mode="wrap"
    )
    return noise / noise.std()
