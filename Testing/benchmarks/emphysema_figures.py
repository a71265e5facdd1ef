"""How far emphysema depends on the kernel, and how exactly a bulla is measured.

python Testing/benchmarks/emphysema_figures.py DATA [CHEST_MODEL]
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from LungCADLib.anatomy.chest import find_chest
from LungCADLib.geometry.morphology import erode
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.hounsfield import AIR_HU
from LungCADLib.imaging.reading import read_scan
from LungCADLib.models.loader import Model
from LungCADLib.other_findings.emphysema import THRESHOLD_HU, Emphysema
from LungCADLib.other_findings.shape import ChestImages

REAL_KERNELS = ("masses/Lung_Dx-A0001", "pairs/Lung_Dx-A0001-second-kernel")
# The five scans of a standard kernel with the most emphysema: a clear lung is an easy test.
SIMULATED_ON = (
    "scans/LIDC-IDRI-0006",
    "scans/LIDC-IDRI-0028",
    "unmarked/QIN-LSC-0003",
    "unmarked/QIN-LSC-0009",
    "unmarked/TCGA-DE-A4MA",
)
PAINTED_ON = ("scans/LIDC-IDRI-0003", "scans/LIDC-IDRI-0306", "masses/Lung_Dx-A0001")
BULLAE_MM = (20, 40)
BLUR_MM = np.array([0, 0.7, 0.7])


def images_of(scan, model):
    chest = find_chest(scan.volume, model)
    return ChestImages(scan, chest.hu, chest.lungs.by_side, {}, chest.organs, chest.opaque, [])


def with_voxels(scan, voxels):
    return replace(scan, volume=Volume(voxels.clip(AIR_HU).astype(np.int16), scan.volume.grid))


def kernels(scan):
    """The scan, and its look with a soft kernel and with a sharp, noisy one."""
    yield "as scanned", scan
    voxels, blurred = scan.volume.voxels, smooth(scan.volume, BLUR_MM).voxels
    yield "soft", with_voxels(scan, blurred)
    noise = 40 * np.random.default_rng(0).standard_normal(voxels.shape, dtype=np.float32)
    yield "sharp", with_voxels(scan, voxels + 1.5 * (voxels - blurred) + noise)


def lung_voxels(images):
    return np.logical_or(*(lung.voxels for lung in images.lungs.values()))


def describe(images):
    """The measurement, beside a plain count of the scan's own voxels."""
    start = time.process_time()
    [(found, _)] = Emphysema.find(images)
    seconds = time.process_time() - start
    volume = images.scan.volume
    points = images.coarse_hu.grid.to_lps(np.argwhere(lung_voxels(images))[::7])
    plain = np.mean(volume.voxels[volume.grid.nearest_voxel(points)] < THRESHOLD_HU)
    return (
        f"{found.percent}%, 15th percentile {found.perc15_hu:.0f} HU "
        f"(plain count {plain:.1%}; {seconds:.3f} CPU s)"
    )


def with_bulla(images, diameter_mm):
    """The scan with a ball of air deep in a lung, and the ball's volume."""
    deep = lung_voxels(images)
    while (deeper := erode(deep)).any():
        deep = deeper
    center = images.coarse_hu.grid.to_lps(np.argwhere(deep)[0])
    volume = Volume(images.scan.volume.voxels.copy(), images.scan.volume.grid)
    part = volume.cropped(volume.grid.box_around(center, diameter_mm))
    points = part.grid.to_lps(np.moveaxis(np.indices(part.grid.shape), 0, -1))
    ball = np.linalg.norm(points - center, axis=-1) < diameter_mm / 2
    part.voxels[ball] = -1000
    return replace(images.scan, volume=volume), ball.sum() * volume.grid.voxel_mm3


def emphysema_mm3(images):
    [(_, mask)] = Emphysema.find(images)
    return mask.volume_mm3 if mask else 0


def main(data, model_folder=None):
    model = Model("chest", model_folder)
    for name in REAL_KERNELS:
        print(f"{name}: {describe(images_of(read_scan(data / name), model))}")
    for name in SIMULATED_ON:
        for kernel, scan in kernels(read_scan(data / name)):
            print(f"{name}, {kernel}: {describe(images_of(scan, model))}")
    for name in PAINTED_ON:
        images = images_of(read_scan(data / name), model)
        for diameter_mm in BULLAE_MM:
            scan, painted_mm3 = with_bulla(images, diameter_mm)
            added_mm3 = emphysema_mm3(images_of(scan, model)) - emphysema_mm3(images)
            print(f"{name}, bulla of {diameter_mm} mm: {added_mm3 / painted_mm3 - 1:+.1%}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
