"""Other scanners, doses and patients, simulated on a real scan."""

import numpy as np

from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Volume


def thicken(volume: Volume, slice_mm: float) -> Volume:
    """Slices of `slice_mm`, unless they are that thick already."""
    spacing_mm = volume.grid.spacing_mm
    if spacing_mm[0] >= slice_mm:
        return volume
    return resample(volume, volume.grid.with_spacing([slice_mm, *spacing_mm[1:]]), "area")


def sharpen(volume: Volume, gain: float) -> Volume:
    """A harder kernel: in-plane detail, noise included, is raised by `gain`."""
    blurred = smooth(volume, np.array([0, 0.9, 0.9])).voxels
    return Volume(volume.voxels + gain * (volume.voxels - blurred), volume.grid)


def add_noise(volume: Volume, sd_hu: float, rng: np.random.Generator) -> Volume:
    """Noise with a grain in each slice, as reconstruction leaves it."""
    white = Volume(rng.standard_normal(volume.grid.shape, dtype=np.float32), volume.grid)
    grain = smooth(white, np.array([0, 0.5, 0.5])).voxels
    return Volume(volume.voxels + grain * np.float32(sd_hu / grain[::4].std()), volume.grid)


def vary_patient(volume: Volume, rng: np.random.Generator) -> Volume:
    """At random: contrast in the blood, patchy emphysema, or the haze of a shallow breath."""
    hu = volume.voxels.astype(np.float32)
    if rng.random() < 0.3:
        level = smooth(volume, 1.2).voxels
        hu += np.float32(rng.uniform(60, 220)) * np.clip((level + 20) / 60, 0, 1)
    if (kind := rng.random()) < 0.45:
        lung = np.clip((-600 - hu) / 180, 0, 1)
        if kind < 0.2:
            holes = np.clip(_field(volume, rng.uniform(4, 12), rng) + rng.uniform(-0.5, 0.7), 0, 1)
            hu -= lung * holes * np.maximum(hu + 990, 0) * 0.8
        else:
            hu += lung * np.maximum(rng.uniform(20, 120) + 35 * _field(volume, 25, rng), 0)
    return Volume(hu, volume.grid)


def vary_scanner(volume: Volume, rng: np.random.Generator) -> Volume:
    """At random: a softer or harder kernel, and a lower dose."""
    if (kind := rng.random()) < 0.35:
        volume = sharpen(volume, rng.uniform(0.3, 1.5))
    elif kind < 0.5:
        volume = smooth(volume, np.array([0, 1, 1]) * rng.uniform(0.4, 0.7))
    if rng.random() < 0.5:
        volume = add_noise(volume, rng.uniform(10, 70), rng)
    return volume


def _field(volume: Volume, grain_mm: float, rng: np.random.Generator) -> np.ndarray:
    coarse = volume.grid.with_spacing(grain_mm)
    return resample(Volume(rng.normal(size=coarse.shape), coarse), volume.grid, "linear").voxels
