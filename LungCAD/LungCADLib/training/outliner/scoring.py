"""How well outlines agree with readers whom the network never learnt from."""

from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.overlay import overlay
from LungCADLib.geometry.volume import dice
from LungCADLib.models.loader import Model
from LungCADLib.nodules.measuring import measure_nodule
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.studies.learning.outlined import OutlinedNodule
from LungCADLib.training.training_data import AnnotatedScan

DENSITIES = ("solid", "part-solid", "non-solid")
_FOLLOWED_MM = 5.0


def score_on_crops(model: Model, nodules: Sequence[OutlinedNodule]) -> dict[str, object]:
    """From a click at each nodule's centre, with no hint of its size. By the readers' type."""
    rows = []
    for nodule in tqdm(nodules, desc="Outlining held-out nodules", disable=None):
        mask = outline_nodule(nodule.image, nodule.center_lps_mm, model).mask
        measured = measure_nodule(nodule.image, mask)
        overlap = dice(*overlay([mask, nodule.majority], nodule.image.grid)[0])
        error_mm = measured.equivalent_diameter_mm - nodule.diameter_mm
        rows.append((nodule.density, measured.density, overlap, error_mm))

    def summary(group: Sequence[tuple[str, str, float, float]]) -> dict[str, object]:
        _, called, overlaps, errors_mm = zip(*group, strict=True)
        return {
            "nodules": len(group),
            "mean_dice": round(float(np.mean(overlaps)), 3),
            "median_diameter_error_mm": round(float(np.median(np.abs(errors_mm))), 2),
            "median_diameter_bias_mm": round(float(np.median(errors_mm)), 2),
            "called": {density: called.count(density) for density in DENSITIES},
        }

    groups = {density: [row for row in rows if row[0] == density] for density in DENSITIES}
    return {name: summary(group) for name, group in ({"all": rows} | groups).items() if group}


def diameter_bias(model: Model, nodules: Sequence[OutlinedNodule]) -> float:
    """The median share by which outlines are wider than the readers', from marks of the right size.

    Only nodules that are large enough to be followed up count, if there are any.
    """
    errors = []
    for nodule in [one for one in nodules if one.diameter_mm >= _FOLLOWED_MM] or nodules:
        mask = outline_nodule(nodule.image, nodule.center_lps_mm, model, nodule.diameter_mm).mask
        errors.append(ball_diameter_mm(mask.volume_mm3) / nodule.diameter_mm - 1)
    return float(np.median(errors))


def score_on_scans(model: Model, scans: Sequence[AnnotatedScan]) -> dict[str, object]:
    """Volume-equivalent diameters on whole scans, where no crop hints at a nodule's ends."""
    errors_mm = []
    for scan in scans:
        if scan.nodules:
            volume = scan.read()
            for nodule in scan.nodules:
                mask = outline_nodule(volume, nodule.center_lps_mm, model).mask
                errors_mm.append(ball_diameter_mm(mask.volume_mm3) - nodule.diameter_mm)
    return {
        "nodules": len(errors_mm),
        "median_diameter_error_mm": round(float(np.median(np.abs(errors_mm))), 2),
        "median_diameter_bias_mm": round(float(np.median(errors_mm)), 2),
        "worst_diameter_error_mm": round(float(np.max(np.abs(errors_mm))), 2),
    }
