"""Stage 4: the paper's 25 features, with standard definitions in place of its Table 1."""

import numpy as np

from LungCADLib.detection.paper.screening import Region, axis_lengths
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.morphology import erode

_SHAPE = ("radius_mm", "centroid_offset_mm", "minor_axis_mm", "major_axis_mm", "elongation")
_INTENSITY = ("mean_hu", "sd_hu", "skewness", "kurtosis")
FEATURE_NAMES = (
    *(f"2d_{name}" for name in ("area_mm2", "perimeter_mm", *_SHAPE, *_INTENSITY)),
    *(f"3d_{name}" for name in ("surface_mm2", "border_mm3", *_SHAPE, *_INTENSITY)),
    *("3d_volume_mm3", "3d_sphericity", "3d_compactness"),
)


def region_features(region: Region) -> np.ndarray:
    """In the order of FEATURE_NAMES. The 2D ones are of the axial slice with the largest area."""
    step_mm, voxels, hu = region.step_mm, region.voxels, region.patch.voxels
    level = voxels.sum(axis=(1, 2)).argmax()
    pixels = voxels[level]
    area_mm2, volume_mm3 = pixels.sum() * step_mm**2, voxels.sum() * step_mm**3
    # Counting exposed faces overstates a smooth boundary by 4/π in a plane and 3/2 in space.
    perimeter_mm = _exposed_faces(pixels) * step_mm * np.pi / 4
    surface_mm2 = _exposed_faces(voxels) * step_mm**2 / 1.5
    return np.array(
        [
            area_mm2,
            perimeter_mm,
            np.sqrt(area_mm2 / np.pi),
            *_shape(pixels, step_mm),
            *_moments(hu[level][pixels]),
            surface_mm2,
            np.count_nonzero(voxels & ~erode(voxels)) * step_mm**3,
            ball_diameter_mm(volume_mm3) / 2,
            *_shape(voxels, step_mm),
            *_moments(hu[voxels]),
            volume_mm3,
            np.cbrt(36 * np.pi * volume_mm3**2) / surface_mm2,
            volume_mm3 / (np.sqrt(np.pi) * surface_mm2**1.5),
        ],
        dtype=np.float32,
    )


def _exposed_faces(voxels: np.ndarray) -> int:
    return sum(int(np.count_nonzero(np.diff(voxels, axis=axis))) for axis in range(voxels.ndim))


def _shape(voxels: np.ndarray, step_mm: float) -> tuple[float, ...]:
    """The centroid counts from the candidate's centre; its place in the scanner says nothing."""
    offset = np.argwhere(voxels).mean(axis=0) - len(voxels) // 2
    minor, major = axis_lengths(voxels)
    return float(np.linalg.norm(offset)) * step_mm, minor * step_mm, major * step_mm, minor / major


def _moments(hu: np.ndarray) -> tuple[float, ...]:
    mean, sd = hu.mean(), hu.std()
    standard = (hu - mean) / max(sd, 1e-3)
    return mean, sd, np.mean(standard**3), np.mean(standard**4)
