"""How steady the density type is under a rescan, and what the traits cost.

python Testing/benchmarks/trait_figures.py --nodules lesions.csv
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.closeup import Closeup
from LungCADLib.nodules.measuring import measure_closeup
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.nodules.traits import propose_traits
from LungCADLib.studies.learning.degradation import add_noise
from LungCADLib.workflows.cohort import load_nodule, read_cohort


def rescan(volume, center, rng):
    """The scan half a slice further on, turned by 2° about the nodule, with 20 HU of new noise."""
    grid, axis = volume.grid, rng.normal(size=3)
    turn = Rotation.from_rotvec(2 * axis / np.linalg.norm(axis), degrees=True).as_matrix()
    origin = center + turn @ (grid.to_lps([0.5, 0, 0]) - center)
    moved = resample(volume, replace(grid, origin_lps_mm=origin, direction=turn @ grid.direction))
    return add_noise(
        Volume(moved.voxels, replace(grid, origin_lps_mm=grid.to_lps([0.5, 0, 0]))), 20, rng
    )


def read(volume, center, diameter_mm, outliner):
    """The type, the proposals, and the CPU seconds that measuring and proposing took."""
    mask = outline_nodule(volume, center, outliner, diameter_mm).mask
    start = time.process_time()
    closeup = Closeup.of(volume, mask)
    measured = measure_closeup(closeup)
    proposed = propose_traits(volume, closeup, measured, lambda: 0)
    return measured.density, proposed, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodules", type=Path, required=True, help="a cohort table")
    rng, outliner, pairs = np.random.default_rng(0), Model("outliner"), []
    for row in read_cohort(parser.parse_args().nodules):
        nodule = load_nodule(row)
        center, diameter_mm = nodule.mask.center_lps_mm, ball_diameter_mm(nodule.mask.volume_mm3)
        volume = nodule.volume.reoriented()
        volume = volume.cropped(volume.grid.box_around(center, 12 + 1.5 * diameter_mm))
        scans = (volume, rescan(volume, center, rng))
        pairs.append([read(scan, center, diameter_mm, outliner) for scan in scans])
    print(f"Same type: {sum(first[0] == second[0] for first, second in pairs)} of {len(pairs)}")
    print("Types:", dict(Counter((first[0], second[0]) for first, second in pairs)))
    print("Proposed:", dict(Counter(trait for first, _ in pairs for trait in first[1])))
    print(f"Median CPU time: {1000 * np.median([first[2] for first, _ in pairs]):.0f} ms a nodule")


if __name__ == "__main__":
    main()
