"""How often a wrong header is noticed from the anatomy, and a true one doubted.

python Testing/benchmarks/header_figures.py SCAN...
"""

import sys
from collections import Counter

import numpy as np

from LungCADLib.anatomy.chest import find_chest
from LungCADLib.anatomy.quality import chest_warnings
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.models.loader import Model

SIGNS = ("exchanged", "spacing", "spine", "upside down", "on the right")


def faulty_copies(volume):
    """The voxels and the spacing that each fault leaves."""
    voxels, spacing_mm = volume.voxels, volume.grid.spacing_mm
    return {
        "true": (voxels, spacing_mm),
        "left and right swapped": (voxels[:, :, ::-1], spacing_mm),
        "front and back swapped": (voxels[:, ::-1], spacing_mm),
        "upside down": (voxels[::-1], spacing_mm),
        "spacing left at 1": (voxels, np.ones(3)),
        "axes in nibabel's order": (voxels.T, spacing_mm),
    }


def sign_of_fault(voxels, spacing_mm, model):
    try:
        volume = read_scan(Volume(voxels, Grid(voxels.shape, spacing_mm)).to_sitk()).volume
        said = " ".join(chest_warnings(volume, find_chest(volume, model)))
    except InputError as error:
        said = str(error)
    return next((sign for sign in SIGNS if sign in said), "nothing")


def main(paths):
    model, signs = Model("chest"), {}
    for path in paths:
        for fault, copy in faulty_copies(read_scan(path).volume.reoriented()).items():
            signs.setdefault(fault, Counter())[sign_of_fault(*copy, model)] += 1
    for fault, counts in signs.items():
        print(f"{fault}: {dict(counts)} of {len(paths)}")


if __name__ == "__main__":
    main(sys.argv[1:])
