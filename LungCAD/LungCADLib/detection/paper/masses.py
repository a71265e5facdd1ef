"""Candidates too large, or too broadly attached, for the blob filter.

A mass is a ball of tissue with lung around it. Against the wall or the mediastinum only part of
its shell is lung, so this filter does not rely on the repaired border. The heart, the aorta and
the domes of the diaphragm answer too, and are left for the classifiers to reject.
"""

import numpy as np
from scipy import fft, ndimage

from LungCADLib.anatomy.lungs import Lungs
from LungCADLib.detection.paper.candidates import Candidate, strongest
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume

SPACING_MM = 4.0
# Each diameter, with the most candidates that it may give.
DIAMETERS_MM = {22.0: 50, 32.0: 40, 46.0: 30, 66.0: 20, 92.0: 10}
# A ball that only rests against a flat wall has about this much lung in its shell.
MIN_RESPONSE = 0.1


def find_masses(chest: Volume, lungs: Lungs) -> list[Candidate]:
    """`lungs` are the aerated lungs, before their border is repaired."""
    grid = lungs.grid.with_spacing(SPACING_MM)
    lung = resample(lungs.both, grid, "area").voxels
    tissue = np.clip((resample(chest, grid, "linear").voxels + 700) / 500, 0, 1)
    margin = int(0.4 * max(DIAMETERS_MM) / SPACING_MM)
    shape = [fft.next_fast_len(size + 2 * margin, real=True) for size in grid.shape]
    lung_spectrum, tissue_spectrum = (fft.rfftn(part, shape) for part in (lung, tissue))
    offsets = np.meshgrid(
        *(fft.fftfreq(n, 1 / n).astype(np.float32) for n in shape), sparse=True, indexing="ij"
    )
    radius_mm = SPACING_MM * np.sqrt(sum(offset**2 for offset in offsets))

    def mean_within(spectrum: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        weights = kernel.astype(np.float32) / np.float32(kernel.sum())
        return fft.irfftn(spectrum * fft.rfftn(weights), shape)[tuple(map(slice, grid.shape))]

    masses = []
    for diameter_mm, limit in DIAMETERS_MM.items():
        core = radius_mm < 0.4 * diameter_mm
        shell = (radius_mm > 0.5 * diameter_mm) & (radius_mm < 0.75 * diameter_mm)
        solid = np.clip((mean_within(tissue_spectrum, core) - 0.55) / 0.4, 0, 1)
        response = mean_within(lung_spectrum, shell) * solid
        peaks = (response > MIN_RESPONSE) & (response == ndimage.maximum_filter(response, 3))
        found = [
            Candidate(grid.to_lps(index), diameter_mm, float(response[tuple(index)]), "mass")
            for index in np.argwhere(peaks)
        ]
        masses += strongest(found, limit)
    return masses
