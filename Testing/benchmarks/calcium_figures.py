"""The estimated Agatston score beside the readers', and what it costs.

python Testing/benchmarks/calcium_figures.py DATA [CHEST_MODEL]

The scans of DATA/check/calcium are for scoring only: set no parameter by them.
"""

import plistlib
import sys
import time
from ast import literal_eval
from pathlib import Path

import numpy as np
from emphysema_figures import images_of

from LungCADLib.imaging.contours.polygons import fill_plane
from LungCADLib.imaging.reading import read_scan
from LungCADLib.models.loader import Model
from LungCADLib.other_findings.coronary_calcium import CoronaryCalcium

UNGATED_SCORES = {"ungated-1": 0, "ungated-2": 300, "ungated-3": 1043}


def outlined_score(volume, path):
    """Agatston's score within the readers' outlines, worked out apart from the product's code."""
    slice_mm, row_mm, column_mm = volume.grid.spacing_mm
    score = 0
    for image in plistlib.loads(path.read_bytes())["Images"]:
        for outline in image["ROIs"]:
            if len(outline["Point_mm"]) < 3:
                continue
            index = volume.grid.to_index([literal_eval(point) for point in outline["Point_mm"]])
            plane = volume.voxels[round(index[0, 0])]
            values_hu = plane[fill_plane([index[:, 1:]], plane.shape, exclusive=False)]
            area_mm2 = np.count_nonzero(values_hu >= 130) * row_mm * column_mm
            if area_mm2 >= 1:
                score += area_mm2 * min(int(values_hu.max()) // 100, 4) * slice_mm / 3
    return round(score)


def main(data, model_folder=None):
    model, folder = Model("chest", model_folder), data / "check" / "calcium"
    agreed = []
    for path in sorted(folder.glob("*gated-*")):
        scan = read_scan(path)
        outlines = folder / "outlines" / f"{path.name[-1]}.xml"
        is_gated = path.name not in UNGATED_SCORES
        score = outlined_score(scan.volume, outlines) if is_gated else UNGATED_SCORES[path.name]
        images = images_of(scan, model)
        start = time.process_time()
        found, _ = next(iter(CoronaryCalcium.find(images)), (CoronaryCalcium(), None))
        seconds = time.process_time() - start
        grade = CoronaryCalcium(agatston=score).grade
        agreed.append(found.grade == grade)
        print(
            f"{path.name}: readers {score} ({grade}), LungCAD {found.agatston} ({found.grade}), "
            f"{seconds:.3f} CPU s"
        )
    print(f"The readers' grade in {sum(agreed)} of {len(agreed)}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
