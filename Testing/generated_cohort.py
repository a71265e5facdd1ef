"""A small cohort on disk, whose malignant nodules are larger and less dense."""

import numpy as np

from drawing import ball
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.tables import write_table

_GRID = Grid((9, 28, 28), (2.0, 1.0, 1.0), (-13.5, -13.5, -8))


def write_cohort(folder):
    """36 labelled nodules with two readers, a third from centre B, and 4 with ratings alone."""
    rng, rows = np.random.default_rng(0), []
    for index in range(40):
        is_malignant = index % 2
        radius_mm = rng.uniform(3, 4.5) + 1.5 * is_malignant
        inside = ball(radius_mm=radius_mm, grid=_GRID).voxels
        hu = np.where(inside, 150 - 200 * is_malignant, -820) + rng.normal(0, 40, _GRID.shape)
        write_volume(Volume(hu.astype(np.int16), _GRID), folder / f"{index}.nrrd")
        for reader, more_mm in (("a", -0.4), ("b", 0.4)):
            write_volume(ball(0, radius_mm + more_mm, _GRID), folder / f"{index}{reader}.nrrd")
        rows.append(
            {
                "id": f"n{index}",
                "patient": f"p{index % 36}",
                "image": f"{index}.nrrd",
                "mask_a": f"{index}a.nrrd",
                "mask_b": f"{index}b.nrrd",
                "label": ("Benign", "MALIGNANT")[is_malignant] if index < 36 else "",
                "centre": "B" if 24 <= index < 36 else "A",
                "ratings": ("2 3", "5 4")[is_malignant],
            }
        )
    write_table(folder / "cohort.csv", rows)
    return folder / "cohort.csv"


def write_study(path, cohort, text, top="folds = 3"):
    """`text` goes on from the section [cohort]."""
    path.write_text(f"kind = 'classification'\n{top}\n[cohort]\ntable = '{cohort}'\n{text}")
    return str(path)
