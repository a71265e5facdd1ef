"""Organ label maps: given ones, with a CT drawn where none is at hand, and a network's own."""

from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LungCADLib.anatomy.chest_labels import ORGANS, label_chest
from LungCADLib.errors import InputError
from LungCADLib.geometry.morphology import components
from LungCADLib.geometry.resampling import resample, resample_isotropic, resample_labels, smooth
from LungCADLib.geometry.volume import Volume, bounding_box
from LungCADLib.models.loader import Model
from LungCADLib.tables import read_table
from LungCADLib.training.packing import BODY_SPACING_MM

NAMES_FILE = "labels.csv"
_STEP_MM = 2.0
_BLOOD, _MUSCLE_HU, _FAT_HU = "blood", (25, 65), (-125, -75)
# TotalSegmentator's names of structures, the class that each belongs to, and its range of HU.
_STRUCTURES: tuple[tuple[str, str | None, tuple[int, int] | str], ...] = (
    ("lung_*_right", "right", (-900, -760)),
    ("lung_*_left", "left", (-900, -760)),
    ("trachea", "airways", (-1000, -940)),
    ("heart* atrial_*", "heart", _BLOOD),
    ("aorta", "aorta", _BLOOD),
    ("brachiocephalic_* *carotid* subclavian_* *vena_cava pulmonary_*", "vessels", _BLOOD),
    ("liver spleen pancreas kidney* adrenal* portal_* gallbladder", "abdomen", (25, 110)),
    ("stomach duodenum small_bowel colon", "abdomen", (-10, 50)),
    ("rib_* vertebrae_* sternum clavicula_* scapula_* humerus_*", "bone", (150, 420)),
    ("sacrum hip_* femur_* skull", "bone", (150, 420)),
    ("costal_*", None, (60, 150)),
    ("*", None, _MUSCLE_HU),
)
_BOWEL_ROW = 7
# A piece of an organ that is this much smaller than its largest is the labeller's mistake.
_LEAST_PIECE_SHARE = {"heart": 0.5, "aorta": 0.15, "abdomen": 0.02}


@dataclass(frozen=True)
class LabelMap:
    """A body whose voxels hold 1 + their row of `_STRUCTURES`, and 0 where nothing is labelled."""

    name: str
    rows: Volume

    def classes(self, *names: str) -> Volume:
        """A label map that holds 1 for the first of these classes, 2 for the second, and so on."""
        values = [names.index(kind) + 1 if kind in names else 0 for _, kind, _ in _STRUCTURES]
        return Volume(np.array([0, *values], np.uint8)[self.rows.voxels], self.rows.grid)

    @property
    def lungs(self) -> Volume:
        return self.classes("right", "left")

    @property
    def organs(self) -> Volume:
        return self.classes(*ORGANS)


def read_label_maps(folder: Path) -> list[LabelMap]:
    """Each NRRD or NIfTI file of a folder, whose `labels.csv` names the values."""
    row_of_value = np.zeros(2**16, np.uint8)
    for row in read_table(folder / NAMES_FILE, ["value", "structure"]):
        row_of_value[int(row.number("value"))] = 1 + next(
            number
            for number, (patterns, _, _) in enumerate(_STRUCTURES)
            if any(fnmatch(row.text("structure"), pattern) for pattern in patterns.split())
        )
    paths = sorted([*folder.glob("*.nrrd"), *folder.glob("*.nii*")])
    if not paths:
        raise InputError(f"{folder} holds no label map in NRRD or NIfTI")
    maps = []
    for path in paths:
        values = Volume.from_sitk(sitk.ReadImage(path, sitk.sitkUInt16)).reoriented()
        rows = Volume(row_of_value[values.voxels], values.grid)
        maps.append(LabelMap(path.name.partition(".")[0], rows))
    return maps


def drawn_ct(body: LabelMap, rng: np.random.Generator) -> Volume:
    """A CT that the map could belong to. Skin, fat and the lungs' vessels are made up."""
    source = body.rows.grid
    around_lungs = source.cropped(bounding_box(body.lungs.voxels)).corners_lps_mm()
    grid = source.cropped(source.box_around(around_lungs, 130)).with_spacing(_STEP_MM)
    rows = resample_labels(body.rows, grid).voxels

    def noise(grain_mm: float) -> np.ndarray:
        white = Volume(rng.standard_normal(grid.shape, np.float32), grid)
        values = smooth(white, grain_mm).voxels
        return values / values.std()

    blood_hu = rng.uniform(30, 55) + rng.uniform(60, 250) * (rng.random() < 0.4)
    levels_hu = [
        blood_hu + rng.normal(0, 0.12 * blood_hu) if isinstance(span, str) else rng.uniform(*span)
        for _, _, span in _STRUCTURES
    ]
    hu = np.array([0, *levels_hu], np.float32)[rows]
    apart_mm = ndimage.distance_transform_edt(rows == 0, _STEP_MM)
    inside = apart_mm < rng.uniform(18, 42) + 3 * noise(25)
    inside = ndimage.binary_fill_holes(inside, ndimage.generate_binary_structure(2, 1)[None])
    is_muscle = noise(rng.uniform(3, 7)) + rng.uniform(-0.3, 0.9) > np.abs(apart_mm - 8) / 10
    filling = np.where(is_muscle, rng.uniform(*_MUSCLE_HU), rng.uniform(*_FAT_HU))
    hu = np.where(rows > 0, hu, np.where(inside, filling, -1000))

    is_lung = (rows == 1) | (rows == 2)
    hu += is_lung * 500 * np.clip(1 - 3.5 * np.hypot(noise(6), noise(6)), 0, 1)
    hu += (hu > 140) * 70 * noise(3)
    hu[(rows == _BOWEL_ROW + 1) & (noise(9) > rng.uniform(0.6, 1.5))] = -950
    return Volume(hu + 6 * noise(4), grid)


def labelled_organs(labeller: Model, volume: Volume) -> Volume:
    """A label map of a scan's organs, as a chest network sees them."""
    coarse = resample_isotropic(volume, BODY_SPACING_MM, "area")
    chances = label_chest(coarse, labeller).organs
    labels = np.zeros(coarse.grid.shape, np.uint8)
    for name, chance in chances.items():
        pieces, sizes = components(resample(chance, coarse.grid, "linear", 0.0).voxels > 0.5)
        is_kept = sizes > _LEAST_PIECE_SHARE.get(name, 0) * sizes.max()
        labels[is_kept[pieces]] = 1 + ORGANS.index(name)
    return Volume(labels, coarse.grid)
