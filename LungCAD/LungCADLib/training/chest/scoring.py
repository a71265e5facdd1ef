"""Scoring a chest network on scans that it never saw: as they are, and with dense lung added.

That dense lung is painted in another way than in training, on the scan's own shape.
"""

from collections.abc import Sequence

import numpy as np

from LungCADLib.anatomy.chest import find_chest
from LungCADLib.anatomy.chest_labels import label_chest
from LungCADLib.anatomy.lungs import SPACING_MM, NoLungsError, segment_lungs
from LungCADLib.geometry.morphology import dilate, erode
from LungCADLib.geometry.resampling import resample, resample_isotropic, resample_mask, smooth
from LungCADLib.geometry.volume import Mask, Volume, dice
from LungCADLib.models.loader import Model
from LungCADLib.other_findings.dense_lung import dense_regions
from LungCADLib.training.training_data import AnnotatedScan

VOLUMES_ML = (50, 800)
# The share of its air that the lung loses, and what takes the air's place.
KINDS = {"ground glass": (0.4, 30), "consolidation": (1, 40), "wedge": (1, 50), "fluid": (1, 10)}
REPEATS = 3


def score_chest(scan: AnnotatedScan, model: Model, rng: np.random.Generator) -> dict:
    """The lungs' Dice with a threshold's, the volumes of the opacities that hold no finding, and
    for each kind of dense lung whether it was reported.
    """
    volume = resample_isotropic(scan.read().reoriented(), SPACING_MM, "area")
    grown = segment_lungs(volume)
    lungs = [
        erode(dilate(resample_mask(lung, volume.grid).voxels, 3), 3)
        for lung in grown.by_side.values()
    ]
    # The network's own lungs are scored. `find_chest` would fall back on the threshold's.
    found = resample(label_chest(volume, model).lung, volume.grid, "linear", 0.0).voxels > 0.5
    opacities = _opacities(volume, model)
    findings = np.array([finding.center_lps_mm for finding in (*scan.nodules, *scan.excluded)])
    reported: dict[str, list[bool]] = {kind: [] for kind in KINDS}
    for kind in [*KINDS] * REPEATS:
        lung = lungs[rng.choice([side for side, lung in enumerate(lungs) if lung.any()])]
        region = Mask(_region(kind, lung, rng), volume.grid)
        share, tissue_hu = KINDS[kind]
        weight = share * smooth(Mask(dilate(region.voxels), volume.grid), 1.0).voxels
        sick = Volume(
            volume.voxels + weight * np.maximum(tissue_hu - volume.voxels, 0), volume.grid
        )
        shared = [
            resample_mask(mask, volume.grid).voxels & region.voxels
            for mask in _opacities(sick, model)
        ]
        reported[kind].append(bool(np.sum(shared) > 0.25 * region.voxels.sum()))
    return {
        "dice": dice(found, lungs[0] | lungs[1]),
        "false_opacities_ml": [
            round(mask.volume_mm3 / 1000)
            for mask in opacities
            if not any(map(mask.covers, findings))
        ],
        "reported": reported,
    }


def chest_figures(trials: Sequence[dict]) -> dict[str, object]:
    reported = {
        kind: [hit for trial in trials for hit in trial["reported"][kind]] for kind in KINDS
    }
    return {
        "scans": len(trials),
        "mean_lung_dice": round(float(np.mean([trial["dice"] for trial in trials])), 3),
        "least_lung_dice": round(min(trial["dice"] for trial in trials), 3),
        "false_opacities_ml": [ml for trial in trials for ml in trial["false_opacities_ml"]],
        "simulated_reported": {kind: f"{sum(hits)}/{len(hits)}" for kind, hits in reported.items()},
    }


def _opacities(volume: Volume, model: Model) -> list[Mask]:
    try:
        chest = find_chest(volume, model)
    except NoLungsError:
        return []
    return [mask for _, mask in dense_regions(chest.opaque, chest.lungs.by_side, [])]


def _region(kind: str, lung: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A ball, a wedge at any angle, or the part that fluid would fill, of a random volume."""
    points = np.argwhere(lung)
    order: np.ndarray
    if kind == "wedge":
        order = points @ rng.normal(size=3)
    elif kind == "fluid":
        order = points @ (rng.uniform(0, 0.6), -1, 0)
    else:
        order = np.square(points - rng.choice(points)).sum(axis=1)
    count = int(np.exp(rng.uniform(*np.log(VOLUMES_ML))) * 1000 / SPACING_MM**3)
    region = np.zeros_like(lung)
    region[tuple(points[np.argsort(order)[:count]].T)] = True
    return region
