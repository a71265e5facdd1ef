"""How often a wrong header is noticed from the anatomy, and a true one doubted.

python Testing/benchmarks/header_figures.py SCAN...
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np

from LungCADLib.anatomy.lungs import segment_lungs
from LungCADLib.anatomy.plausibility import geometry_warnings
from LungCADLib.errors import InputError
from LungCADLib.imaging.reading import read_scan


def scaled(image, scales):
    """The same voxels, under a header that scales x, y and z."""
    steps = np.diag(scales) @ image.grid.steps_lps_mm
    spacing_mm, origin = np.linalg.norm(steps, axis=0), image.grid.origin_lps_mm * scales
    grid = replace(
        image.grid, spacing_mm=spacing_mm, direction=steps / spacing_mm, origin_lps_mm=origin
    )
    return type(image)(image.voxels, grid)


def is_noticed(volume, lungs, scales):
    sides = ("right", "left") if scales[0] > 0 else ("left", "right")
    moved = {
        new: scaled(lungs[old], scales) for new, old in zip(("right", "left"), sides, strict=True)
    }
    try:
        return bool(geometry_warnings(scaled(volume, scales), moved))
    except InputError:
        return True


def main(paths):
    noticed = Counter()
    for path in paths:
        volume = read_scan(path).volume.reoriented()
        lungs = segment_lungs(volume).by_side
        headers = {
            "true": (1, 1, 1),
            "left and right swapped": (-1, 1, 1),
            "front and back swapped": (1, -1, 1),
            "both swapped": (-1, -1, 1),
            "upside down": (1, 1, -1),
            "spacing left at 1": 1 / volume.grid.spacing_mm[::-1],
        }
        for name, scales in headers.items():
            noticed[name] += is_noticed(volume, lungs, np.array(scales))
    for name, count in noticed.items():
        print(f"{name}: {count} of {len(paths)}")


if __name__ == "__main__":
    main(sys.argv[1:])
