"""How often the lobe is right, and what finding the lobes costs.

python Testing/benchmarks/lobe_figures.py DATA

Scores the two scans that have a mask in DATA/check/lobes. Those masks are for scoring
only: set no parameter by them.
"""

import sys
import time
from pathlib import Path

import numpy as np

from LungCADLib.anatomy.chest import find_chest
from LungCADLib.anatomy.lobes import find_lobes, locate_lobe
from LungCADLib.imaging.image_files import read_volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.models.loader import Model

SCANS = ("LIDC-IDRI-0009", "LIDC-IDRI-0010")
PLACES = 2000
LOBES = {
    4: ("right", "upper"),
    5: ("right", "middle"),
    6: ("right", "lower"),
    7: ("left", "upper"),
    8: ("left", "lower"),
}


def random_places(path):
    """Points in the reference's lobes, each with its lobe."""
    reference = read_volume(path)
    labels = reference.voxels & 255
    filled = np.flatnonzero(np.isin(labels, list(LOBES)))
    index = np.unravel_index(np.random.default_rng(0).choice(filled, PLACES), labels.shape)
    points = reference.grid.to_lps(np.transpose(index))
    return [(point, LOBES[label]) for point, label in zip(points, labels[index], strict=True)]


def main(data):
    for name in SCANS:
        scan = read_scan(data / "scans" / name)
        places = random_places(data / "check" / "lobes" / f"{scan.name}_LobeSegmentation.nrrd")
        lungs = find_chest(scan.volume, Model("chest")).lungs.by_side
        # Slices that are said to be thick get the estimate from position.
        for thickness_mm in (scan.slice_thickness_mm, 5):
            start = time.process_time()
            found = find_lobes(scan.volume, lungs, thickness_mm)
            seconds = time.process_time() - start
            right = np.mean([locate_lobe(found.masks, point) == lobe for point, lobe in places])
            print(f"{name}, {found.sources}: {right:.1%} of {PLACES} right, {seconds:.2f} CPU s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
