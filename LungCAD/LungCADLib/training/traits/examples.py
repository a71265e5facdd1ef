"""Rated nodules with LungCAD's own outlines, which the trait models learn from."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from LungCADLib.errors import InputError
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import place
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.studies.cache import Arrays, Cache, digest, file_stamps
from LungCADLib.tables import Row
from LungCADLib.workflows.cohort import load_nodule, read_cohort

_RATINGS = ("texture", "calcification", "spiculation", "malignancy")
_SURROUNDINGS_MM = 10
# LIDC's codes for popcorn, laminated, solid and central calcium.
_BENIGN_CALCIUM = (1, 2, 3, 5)


@dataclass(frozen=True)
class RatedNodule:
    """A CT crop, the outliner's mask on it, and each reader's rating on LIDC's scales."""

    id: str
    patient: str
    ct: Volume
    mask: Mask
    ratings: dict[str, np.ndarray]

    @property
    def readers(self) -> int:
        return len(self.ratings["texture"])

    @property
    def texture(self) -> float:
        """The readers' mean, from 1 (non-solid) to 5 (solid)."""
        return float(self.ratings["texture"].mean())

    @property
    def density(self) -> int:
        """The place in `DENSITIES` of the readers' type."""
        return (self.texture >= 2.5) + (self.texture > 3.5)

    @property
    def spiculation(self) -> float:
        """The readers' mean, from 1 (none) to 5 (marked)."""
        return float(self.ratings["spiculation"].mean())

    @property
    def spiculation_is_contradicted(self) -> bool:
        """Whether one reader gave 1 and another 5, as when one has the scale upside down."""
        return bool(np.ptp(self.ratings["spiculation"]) == 4)

    @property
    def calcium_share(self) -> float:
        """The share of readers who saw a benign pattern of calcium."""
        return float(np.isin(self.ratings["calcification"], _BENIGN_CALCIUM).mean())

    @property
    def is_rated_malignant(self) -> bool:
        return bool(np.median(self.ratings["malignancy"]) > 3)


def rated_nodules(
    table: Path, outliner: Model, cache: Cache, left_out: Collection[str] = ()
) -> list[RatedNodule]:
    """The table's nodules, but for the patients that are `left_out`. Outlines are cached."""
    nodules = []
    for row in tqdm(read_cohort(table, ["patient", *_RATINGS]), "Outlining", disable=None):
        if row.text("patient") in left_out:
            continue
        key = digest("traits", outliner.version, row.text("id"), file_stamps(row.path("image")))
        try:
            stored = cache.load(key) or cache.store(key, _outline(row, outliner))
        except InputError as error:
            tqdm.write(f"Left out: {error}", file=sys.stderr)
            continue
        grid = Grid(stored["hu"].shape, stored["spacing"], stored["origin"], stored["direction"])
        ratings = {name: np.array(row.text(name).split(), dtype=float) for name in _RATINGS}
        ct, mask = Volume(stored["hu"], grid), Mask(stored["mask"], grid)
        nodules.append(RatedNodule(row.text("id"), row.text("patient"), ct, mask, ratings))
    return nodules


def _outline(row: Row, outliner: Model) -> Arrays:
    drawn = load_nodule(row)
    volume = drawn.volume.reoriented()
    guess_mm = ball_diameter_mm(drawn.mask.volume_mm3)
    mask = outline_nodule(volume, drawn.mask.center_lps_mm, outliner, guess_mm).mask
    ct = volume.cropped(volume.grid.box_around(mask.grid.corners_lps_mm(), _SURROUNDINGS_MM))
    return {
        "hu": ct.voxels,
        "mask": place(mask, ct.grid).voxels,
        "spacing": ct.grid.spacing_mm,
        "origin": ct.grid.origin_lps_mm,
        "direction": ct.grid.direction,
    }
